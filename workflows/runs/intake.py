"""Accepting new runs, many to a transaction."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from django.db import transaction
from msgspec import Struct
from uuid_utils.compat import uuid4

from audit import records
from audit.trace import Trace
from plumbing.ids import new_id
from plumbing.json_text import encode
from plumbing.sql import write_runs
from protocol.ceilings import Amounts
from protocol.claims import Person, name_of
from protocol.types import Message, SendOptions, State
from registry.delegation import PersonToken
from workflows.catalog import Catalog
from workflows.runs import caller_tokens, events, payload_storage, queue, statements
from workflows.runs.events import Entry
from workflows.runs.payloads import Payloads


class RunOptions(Struct, omit_defaults=True):
    """What a run is started with, besides its message."""

    trace: Trace
    started_at: str
    skills: list[str] = []  # those to choose from, if it has no name yet
    model: str | None = None  # reads the caller's prose
    draft: tuple[str, Any] | None = None  # the kind and definition to run in place of the released one
    gateway: str = ""  # the registered agent that gets the caller's messages, in place of any recipe or workflow
    skill: str | None = None  # of that agent, if the caller has named one
    inspected: bool = False  # someone is watching, so the exchanges of calls that succeed are kept too
    person: Person | None = None  # behind its caller
    hosted: str = ""  # the hosted agent whose budgets hold for it, also after it is resumed
    ceiling: Amounts = {}  # that came with its message
    has_token: bool = False  # its caller's token is stored: see `caller_tokens`
    first_run: UUID | None = None  # of a resumed run: the run that began the work, whose `uuid()` values it keeps
    guardrails: list[str] = []  # its hosted agent's
    is_blocking: bool = False  # as in `Origin`. If such a run is quick, it never says that it is working


class Gateway(NamedTuple):
    """What a run needs in order to pass its message on to a registered agent."""

    agent: str
    skill: str | None
    options: SendOptions


class NewRun(Struct, kw_only=True):
    id: UUID
    account_id: int
    name: str
    as_of: int
    options: str
    caller: str
    person: str = ""
    task_id: str
    context_id: str
    agent: str = ""
    namespace: UUID | None = None
    resumed_from: UUID | None = None
    size: int = 0
    created_at: datetime


class _Inserted(Struct):
    id: UUID | str


class PendingRun:
    """A run that is about to be stored, with its first event and its audit record."""

    def __init__(
        self,
        catalog: Catalog,
        message: Message,
        *,
        name: str,
        caller: str,
        hosted: str = "",
        person: Person | None = None,
        run_id: UUID | None = None,
        task_id: str = "",
        trace: Trace | None = None,
        skills: list[str] | None = None,
        model: str | None = None,
        draft: tuple[str, Any] | None = None,
        gateway: Gateway | None = None,
        inspected: bool = False,
        first_run: UUID | None = None,
        token: PersonToken | None = None,
        guardrails: Sequence[str] = (),
        is_blocking: bool = False,
    ) -> None:
        run_id = run_id or uuid4()
        message.id = message.id or new_id()
        submitted = events.status_entry(State.SUBMITTED)
        assert submitted.status
        options = RunOptions(
            trace or Trace(),
            submitted.status.timestamp,
            skills or [],
            model,
            draft,
            inspected=inspected,
            person=person,
            hosted=hosted,
            has_token=token is not None,
            first_run=first_run,
            guardrails=list(guardrails),
            is_blocking=is_blocking,
        )
        if gateway:
            options.gateway = gateway.agent
            options.skill = gateway.skill
        self.catalog = catalog
        self.options = options
        self.is_refusable = bool(hosted)  # by a budget that is used up. Any other run fails, and can be resumed
        self.token = token
        self.queue = catalog.account.queue
        self.entries = [Entry(message=message, options=gateway.options if gateway else None), submitted]
        self.payloads = Payloads(catalog.account.pk, run_id)
        self._event_rows: list[events.Row] = []
        self.invocation: records.NewInvocation | None = None
        self.extra: Callable[[], object] | None = None  # more to write in the same transaction
        self.run = NewRun(
            id=run_id,
            account_id=catalog.account.pk,
            name=name,
            as_of=catalog.as_of,
            options=encode(options).decode(),
            caller=caller,
            person=name_of(person),
            task_id=task_id or str(run_id),
            context_id=message.context_id or new_id(),
            created_at=events.changed_at(submitted.status),
        )

    def set_ceiling(self, ceiling: Amounts) -> None:
        self.options.ceiling = ceiling
        self.run.options = encode(self.options).decode()

    def pack(self) -> list[events.Row]:
        """This stores the message's large parts, so call it beforehand if `insert_runs` is to run in a shared batch."""
        if not self._event_rows:
            packed = events.pack(self.payloads, self.entries)
            self.run.size += self.payloads.added
            self._event_rows = events.rows(self.run.account_id, self.run.id, 0, packed)
        return self._event_rows


def insert_runs(pending_runs: list[PendingRun]) -> list[bool]:
    """Store runs, and say of each whether it is new. One whose id exists already changes nothing."""
    firsts = {pending_run.run.id: pending_run for pending_run in reversed(pending_runs)}
    distinct = [firsts[run_id] for run_id in sorted(firsts)]
    rows = [row for pending_run in distinct for row in pending_run.pack()]
    invocations = [pending_run.invocation for pending_run in distinct if pending_run.invocation]
    # Alone, the write is its own transaction, which saves PostgreSQL two round trips.
    has_more = any(pending_run.extra or pending_run.token or pending_run.payloads.unwritten for pending_run in distinct)
    with transaction.atomic() if has_more else nullcontext():
        new = write_runs(
            _Inserted,
            (statements.INSERT_RUNS, [pending_run.run for pending_run in distinct]),
            (statements.INSERT_EVENTS, rows),
            (records.INSERT_INVOCATIONS, invocations),
        )
        stored = [pending_run for pending_run in distinct if pending_run.run.id in new]
        payloads = [payload for pending_run in stored for payload in pending_run.payloads.unwritten or ()]
        if payloads:
            payload_storage.write_small(payloads)
        for pending_run in stored:
            if pending_run.token:
                caller_tokens.store(pending_run.run.account_id, pending_run.run.id, pending_run.token)
            if pending_run.extra:
                pending_run.extra()
    due = [queue.DueRun(pending_run.run.id, pending_run.queue) for pending_run in distinct]
    transaction.on_commit(lambda: queue.enqueue(due))
    return [pending_run.run.id in new and pending_run is firsts[pending_run.run.id] for pending_run in pending_runs]
