"""Claiming due runs, and reading what they have stored."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

import msgspec
from django.conf import settings
from django.db.models import Sum
from msgspec import Struct

from accounts.scope import all_accounts
from plumbing import cpu, memory
from plumbing.batching import reader
from plumbing.json_text import decode
from plumbing.sql import as_uuid, execute, fetch
from protocol.types import Message, State
from workflows.models import Takeovers
from workflows.runs import events, statements
from workflows.runs.events import Entry
from workflows.runs.intake import RunOptions
from workflows.runs.outcomes import Failure, Outcome
from workflows.runs.payloads import Payloads
from workflows.runs.reading import EventQuery, load, peek_at_events
from workflows.runs.step_state import StepState, state_of

OPEN_STATUSES = ("running", "waiting")


@dataclass(slots=True)
class StepRecord:
    """The latest attempt at a step."""

    path: str
    attempt: int
    kind: str
    status: str
    state: StepState
    outcome: Outcome | None = None
    error: Failure | None = None
    shortcut: Any = None  # what its kind remembers in order to replay it faster. It is never stored


@dataclass(slots=True)
class Lease:
    run_id: UUID
    account_id: int
    name: str
    state: str
    as_of: int
    options: RunOptions
    caller: str = ""
    namespace: UUID | None = None
    context_id: str = ""
    resumed: bool = False
    fence: int = 0
    commits: int = 0
    signals: int = 0
    crashes: int = 0
    revision: int = 0
    task_id: str = ""
    taken_over: bool = False
    queue: str = ""
    size: int = 0
    last_event: int = 1
    only_event: str | None = None  # a new run has no other, so it needs no second query


@dataclass(slots=True)
class History:
    """What a run has stored so far."""

    message: Message = field(default_factory=lambda: Message("user", []))  # that started the run
    records: dict[str, StepRecord] = field(default_factory=dict)
    answers: dict[str, Message] = field(default_factory=dict)  # the caller's, by the id of the question
    last_event: int = 0  # that has been read
    last_question: str = ""
    last_order: int = 0  # of the plans for undoing
    turns: list[Entry] = field(default_factory=list)  # the caller's messages, if the run is a gateway's
    cancel_requests: int = 0  # likewise

    def add_events(self, entries: list[Entry], last_event: int) -> None:
        if not self.last_event:
            self.message = next(entry.message for entry in entries if entry.message)
        self.last_event = max(self.last_event, last_event)
        for entry in entries:
            self.cancel_requests += entry.asks_to_cancel
            if entry.options:
                self.turns.append(entry)
            elif entry.status and entry.status.message and _is_question(entry):
                self.last_question = entry.status.message.id
            elif entry.message and self.last_question:
                self.answers[self.last_question] = entry.message


def _is_question(entry: Entry) -> bool:
    return entry.asks_for_token or (entry.status is not None and entry.status.state == State.INPUT_REQUIRED)


class StoredStep(Struct):
    run_id: UUID | str
    path: str
    attempt: int
    kind: str
    status: str
    memo: str
    outcome: str | None
    error: str | None

    def record(self, payloads: Payloads) -> StepRecord:
        record = StepRecord(self.path, self.attempt, self.kind, self.status, state_of(decode(self.memo)))
        if self.outcome:
            record.outcome = Outcome.load(payloads.unpack(decode(self.outcome)))
        if self.error:
            record.error = msgspec.convert(decode(self.error), Failure)
        return record


def _lease_of(row: dict[str, Any]) -> Lease:
    resumed_from = row.pop("resumed_from")
    row["run_id"] = as_uuid(row["run_id"])
    row["namespace"] = row["namespace"] and as_uuid(row["namespace"])
    row["options"] = msgspec.convert(decode(row["options"]), RunOptions)
    return Lease(**row, resumed=bool(resumed_from))


def claim(statement: str, *params: Any, queues: Collection[str], limit: int) -> list[Lease]:
    """Run one of the claiming statements. With no `queues`, it takes from all."""
    queue_rows = [{"queue": queue} for queue in queues]
    rows = fetch(dict, statement, *params, not queues, queue_rows, limit, settings.LEASE_SECONDS)
    leases = [_lease_of(row) for row in rows]
    _count_takeovers(leases)
    return leases


def _count_takeovers(leases: Collection[Lease]) -> None:
    counts = Counter(lease.account_id for lease in leases if lease.taken_over)
    if counts:
        rows = [{"account_id": account_id, "count": counts[account_id]} for account_id in sorted(counts)]
        execute(statements.COUNT_TAKEOVERS, rows)


def read_history(lease: Lease, payloads: Payloads) -> History:
    """A small run is read in a batch with others. A large one is read here, so that they need not wait for it."""
    history = History()
    if lease.only_event:
        history.add_events(events.read(payloads, decode(lease.only_event)), 1)
    else:
        query = EventQuery(lease.run_id, artifacts=False)
        event_log = load(reader.call(peek_at_events, query), query, payloads)
        history.add_events(event_log.entries, event_log.last)
    if lease.commits or lease.resumed:
        is_large = lease.size > memory.SMALL
        rows = read_steps([lease.run_id])[0] if is_large else reader.call(read_steps, lease.run_id)
        for row in rows:
            cpu.take_turn()
            record = row.record(payloads)
            history.records[row.path] = record
            history.last_order = max(history.last_order, record.state.order)
    return history


def read_open_steps(lease: Lease, payloads: Payloads) -> dict[str, StepRecord]:
    """These have no outcome yet, so they can be read even if a payload is lost."""
    latest = {row.path: row for row in read_steps([lease.run_id])[0]}
    return {path: row.record(payloads) for path, row in latest.items() if row.status in OPEN_STATUSES}


def read_steps(run_ids: list[UUID]) -> list[list[StoredStep]]:
    by_run = defaultdict(list)
    for row in fetch(StoredStep, statements.READ_STEPS, [{"run_id": run_id} for run_id in set(run_ids)]):
        by_run[as_uuid(row.run_id)].append(row)
    return [by_run[run_id] for run_id in run_ids]


def takeovers() -> int:
    with all_accounts():
        return Takeovers.objects.aggregate(total=Sum("count", default=0))["total"]
