"""Committing the checkpoints of many runs at once.

Nothing is locked or read first. Whatever changes a leased run from outside raises its `signals`, so a checkpoint is
written only if that number and the lease's `fence` are still as the worker knows them.
"""

import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext
from datetime import datetime
from itertools import takewhile
from typing import Any, NamedTuple
from uuid import UUID

from django.conf import settings
from django.db import transaction
from msgspec import Struct

from accounts.scope import scope
from audit import records
from plumbing.sql import as_uuid, execute, fetch, write_runs
from protocol.types import SETTLED, TERMINAL, State
from workflows.engine.leases import Lease
from workflows.runs import events, pubsub, queue, statements
from workflows.runs.events import Entry

# A worker has other things to do while its notifications wait, if this many of its runs are committing.
BUSY_RUNS = 8
ACTIVE_SECONDS = 0.1  # since a run's last commit

# The runs that went on after their last commit, with its time, oldest first. A UUID's number is quicker to look up.
_active_runs: dict[int, float] = {}


class StepRow(Struct, omit_defaults=True):
    account_id: int
    run_id: UUID
    path: str
    attempt: int
    kind: str
    started_at: datetime
    status: str = ""
    ended_at: datetime | None = None
    input: str | None = None
    memo: str = ""
    outcome: str | None = None
    error: str | None = None


class Release(NamedTuple):
    """The run gives up its lease."""

    signals_read: int  # if more have come meanwhile, the run is due again at once
    wake_at: float | None  # None leaves the run until a signal comes


class Writes(Struct):
    """What one checkpoint of one run holds."""

    number: int
    steps: dict[tuple[str, int], StepRow] = {}
    entries: list[Entry] = []
    invocations: list[records.NewInvocation] = []
    outbound_updates: dict[str, records.OutboundUpdate] = {}
    extras: list[Callable[[], object]] = []
    inbound_update: records.InboundUpdate | None = None
    run: dict[str, Any] = {}  # columns that a cancel overrides
    clears_crashes: bool = False
    packed_events: list[events.Packed] = []  # the entries, once they are taken
    size: int = 0  # the bytes that the run has stored since its last commit
    release: Release | None = None
    empty: bool = True


class RunRow(Struct):
    id: UUID | str
    fence: int
    commits: int
    state: str
    signals: int
    last_event: int
    revision: int


class _Written(Struct):
    id: UUID | str
    revision: int


def read_runs(leases: list[Lease]) -> dict[UUID, RunRow]:
    rows = fetch(RunRow, statements.READ_RUNS, [{"id": lease.run_id} for lease in leases])
    return {as_uuid(row.id): row for row in rows}


def renew(leases: list[Lease]) -> None:
    rows = [{"id": lease.run_id, "fence": lease.fence} for lease in sorted(leases, key=lambda lease: lease.run_id.int)]
    execute(statements.RENEW, settings.LEASE_SECONDS, rows)


def write(checkpoints: list[tuple[Lease, Writes]]) -> list[bool]:
    """Say for each checkpoint whether it was committed. The leases of those that were are brought up to date."""
    batch = _Batch()
    for lease, writes in sorted(checkpoints, key=lambda checkpoint: checkpoint[0].run_id.int):
        batch.add(lease, writes)
    revisions = {run_id.int: row.revision for run_id, row in batch.write().items()}
    by_channel = defaultdict(list)
    due_again = []
    for lease, run in batch.runs:
        if lease.run_id.int not in revisions:
            continue
        lease.revision = revisions[lease.run_id.int]
        if run["last_event"] > lease.last_event:
            lease.last_event = run["last_event"]
            channel = pubsub.EVENTS if run.get("state") in SETTLED or not run["leased"] else pubsub.PROGRESS
            by_channel[channel].append(lease.run_id)
        if run.get("delay") == 0:
            due_again.append(queue.DueRun(lease.run_id, lease.queue))
    is_busy = _count_active_runs(checkpoints) >= BUSY_RUNS
    for channel, run_ids in by_channel.items():
        pubsub.publish(channel, run_ids, paced=is_busy)
    if due_again:
        queue.enqueue(due_again)
    return [lease.run_id.int in revisions for lease, _ in checkpoints]


def _count_active_runs(checkpoints: list[tuple[Lease, Writes]]) -> int:
    now = time.monotonic()
    for lease, writes in checkpoints:
        _active_runs.pop(lease.run_id.int, None)
        if writes.release is None:
            _active_runs[lease.run_id.int] = now
    for run_id in list(takewhile(lambda run_id: _active_runs[run_id] < now - ACTIVE_SECONDS, _active_runs)):
        del _active_runs[run_id]
    return len(_active_runs)


class _Batch:
    def __init__(self) -> None:
        self.runs: list[tuple[Lease, dict[str, Any]]] = []
        self.steps: list[StepRow] = []
        self.events: list[events.Row] = []
        self.invocations: list[records.NewInvocation] = []
        self.outbound_updates: list[records.OutboundUpdate] = []
        self.inbound_updates: list[records.InboundUpdate] = []
        self.extras: list[tuple[Lease, Callable[[], object]]] = []

    def add(self, lease: Lease, writes: Writes) -> None:
        run = {
            "id": lease.run_id,
            "fence": lease.fence,
            "signals": lease.signals,
            "commits": writes.number,
            "last_event": lease.last_event,
            "size": writes.size,
            "leased": writes.release is None,
        }
        if lease.state not in TERMINAL:  # the first terminal state wins
            run |= writes.run
            if writes.packed_events:
                self.events += events.rows(lease.account_id, lease.run_id, lease.last_event, writes.packed_events)
                run["last_event"] = lease.last_event + len(writes.packed_events)
            if writes.inbound_update:
                self.inbound_updates.append(writes.inbound_update)
        if writes.clears_crashes:
            run["crashes"] = 0
        if writes.release:
            run["delay"] = _delay(lease, writes.release, writes.run.get("state"))
        self.runs.append((lease, run))
        self.steps += writes.steps.values()
        self.invocations += writes.invocations
        self.outbound_updates += writes.outbound_updates.values()
        for extra in writes.extras:
            self.extras.append((lease, extra))

    def write(self) -> dict[UUID, _Written]:
        # A call may be opened and brought up to date in one batch, and the update must then come after.
        opened = {invocation.id.hex for invocation in self.invocations}
        updates = [update for update in self.outbound_updates if update.id not in opened]
        later_updates = [update for update in self.outbound_updates if update.id in opened]
        with transaction.atomic() if later_updates or self.extras else nullcontext():
            written = write_runs(
                _Written,
                (statements.UPDATE_RUNS, [run for _, run in self.runs]),
                (statements.UPSERT_STEPS, self.steps),
                (statements.INSERT_EVENTS, self.events),
                (records.INSERT_INVOCATIONS, self.invocations),
                (records.UPDATE_OUTBOUND, updates),
                (records.UPDATE_INBOUND, self.inbound_updates),
            )
            if later_updates:
                execute(records.UPDATE_OUTBOUND, [update for update in later_updates if update.run_id in written])
            for lease, extra in self.extras:
                if lease.run_id in written:
                    with scope(lease.account_id):
                        extra()
        return written


def _delay(lease: Lease, release: Release, state: State | None) -> float | None:
    """The seconds until a run that gives up its lease is due again. None is never."""
    if (
        state == State.COMPLETED and lease.state == State.CANCELED
    ):  # the cancel came first, so its steps may need undoing
        return 0
    if release.signals_read != lease.signals and state not in TERMINAL:
        return 0
    return None if release.wake_at is None else max(0, release.wake_at - time.time())
