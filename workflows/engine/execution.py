"""One lease of one run: what its threads share, and how they wait.

Step code is written as if it could simply wait. Once every thread of a run is waiting, and for more than a moment,
they all unwind with `Parked`. The next lease replays the finished steps from their records and waits on.
"""

import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import wait
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Any
from uuid import UUID

from django.conf import settings
from django.utils.functional import cached_property

from accounts.scope import scope
from audit.records import InboundUpdate
from plumbing import cpu, memory
from plumbing.database import release_connection, releasing_connection
from plumbing.threads import spawn
from protocol.ceilings import Amounts
from protocol.guardrails.rules import Finding, findings_text
from protocol.guardrails.screens import NO_GUARD, Guard
from protocol.types import SETTLED, TERMINAL, Message, State
from registry.delegation import PersonToken
from workflows import specs
from workflows.catalog import Catalog, Runnable, catalog_at
from workflows.engine import parked
from workflows.engine.journal import Journal, LeaseLost
from workflows.engine.leases import OPEN_STATUSES, History, Lease, StepRecord, read_history, read_open_steps
from workflows.models import ExternalEvent, InboxItem, Slot
from workflows.runs import caller_tokens, events
from workflows.runs.events import Entry
from workflows.runs.outcomes import Outcome, StepError
from workflows.runs.payload_storage import PayloadLost
from workflows.runs.payloads import Payloads
from workflows.runs.reading import EventQuery, read_event_logs
from workflows.runs.spending import report_of

if TYPE_CHECKING:
    from workflows.engine.attempts import Attempt, Body
    from workflows.engine.frames import Frame

STEPS_PER_SECOND_STAYED = 200


class Parked(BaseException):
    """Unwinds a run's threads, so that its lease can be given up."""


class Execution:
    max_idle_seconds = 0.3  # a shorter wait costs less in a thread than parking and replaying would
    has_row = True  # a recipe's test has none

    def __init__(self, lease: Lease, journal: Callable[[Lease, Callable[[], None]], Journal] = Journal) -> None:
        self.lease = lease
        self.journal = journal(lease, self._on_row_change)
        self.reservation = memory.Reservation(memory.runs, lease.account_id, self._must_stop)
        self.history = History()
        self.records = self.history.records
        self.open: dict[str, StepRecord] = {}
        self.decisions: dict[str, InboxItem] = {}  # members', by the id of the item
        self.condition_times: dict[str, float] = {}  # see `clock.ConditionClock`
        self.dequeued: set[str] = set()  # the tokens of slots that have stopped waiting
        self.paired_waits: set[UUID] = set()  # the ids of the waits whose event has come
        self.active_question: str | None = None  # the caller is asked one question at a time
        self.caller_token: PersonToken | None = None  # for calls that are made as the caller
        self.died_sending = False  # on the lease before this one
        self.streamed: dict[int, list[str]] = {}  # the chunks that the caller has had of each artifact
        self.findings: set[Finding] = set()  # for the inbound record, besides those of `guard`
        self.is_crowded: Callable[[], bool] = lambda: False  # whether other runs may be waiting for a thread
        self.canceled_at = time.time() if lease.state in TERMINAL else None
        self.is_unread = False  # what the run has stored could not be read
        self.is_undoing = False  # the run has failed or is canceled, and its `undo` and `on_failure` steps run
        self.has_ended = False  # this lease has given the run its last status
        self.is_silent = lease.state == State.SUBMITTED and not lease.options.gateway  # it has yet to report
        self.own_thread: int | None = None  # that a worker has given it
        self.replace_thread: Callable[[], object] = bool  # has the worker advance it again, on a new thread
        self.leaving = False  # the worker is stopping, so the run should be handed over
        self.wake_at: float | None = 0  # once it is parked. None leaves it to a signal
        self.signals_read = 0
        self.admission_lock = threading.Lock()  # so that two branches are not both given the rest of a ceiling
        self._condition = threading.Condition()
        self._signals_lock = threading.Lock()  # so that one thread reads a signal for all
        self._threads = 1
        self._sleepers: dict[int, float] = {}  # when each waiting thread has to look again
        self._parking = False
        self._steps_seen = 0
        self._stay_until = 0.0
        self._most_bytes: int = settings.LIMIT_RUN_BYTES
        self._reserved = 0  # of the bytes that this lease has stored

    def load(self) -> None:
        """Read what the run has stored, once there is memory for it."""
        self.reservation.grow(self.lease.size)
        if self.leaving:
            self.died_sending = True  # it is not known, so the run's crashes must stay counted
            raise Parked
        self.journal.patiently(self._read_caller_token)
        if kept := parked.take(self.lease):
            self.journal.payloads = kept.payloads
            self.restore(kept.history)
            return
        try:
            self.restore(self.journal.patiently(read_history, self.lease, self.journal.payloads))
        except PayloadLost:
            # The run fails, and must still close its questions, remote tasks and audit records.
            self.open = self.journal.patiently(read_open_steps, self.lease, self.journal.payloads)
            self.records = dict(self.open)
            raise

    def _read_caller_token(self) -> None:
        if self.lease.options.has_token:
            with releasing_connection():
                self.caller_token = caller_tokens.read(self.lease.account_id, self.lease.run_id)

    def restore(self, history: History) -> None:
        self.history = history
        self.records = history.records
        self.open = {path: record for path, record in self.records.items() if record.status in OPEN_STATUSES}
        states = [record.state for record in self.open.values()]
        self.active_question = next((state.active_question for state in states if state.active_question), None)
        self.died_sending = any(state.sending for state in states)
        self._steps_seen = len(self.records)

    @property
    def message(self) -> Message:
        return self.history.message

    def remember(self) -> None:
        """Call this once the run is parked and all of it is committed."""
        if not self.leaving and parked.keep(self.lease, self.history, self.journal.payloads):
            self.journal.payloads = Payloads(self.lease.account_id, self.lease.run_id)  # `close` must not empty them

    def keep_pace(self, *, is_mid_step: bool = False) -> None:
        """Wait for the database, for the processor and, between steps, for memory. Do not hold the journal's lock."""
        self.check_size()
        self.journal.save_if_behind()
        added = self.journal.payloads.added
        unreserved = added - self._reserved
        if unreserved > memory.SMALL:
            self._reserved = added
            if is_mid_step:  # the step's timeout is running
                self.reservation.grow_at_once(unreserved)
            else:
                self.reservation.grow(unreserved)
        cpu.take_turn()

    def check_size(self, unstored: int = 0) -> None:
        limit = self._most_bytes * (2 if self.is_undoing else 1)  # the limit may be why it is being undone
        if self.lease.size + self.journal.payloads.added + unstored > limit:
            raise StepError("too_large", f"The run has stored more than the limit of {self._most_bytes} bytes.")

    def close(self) -> None:
        """The lease is over. This breaks its reference cycles, and frees what is large in case any are left."""
        self.journal.close()
        self.reservation.close()
        self.restore(History())
        self.caller_token = None
        self.replace_thread = bool

    def _must_stop(self) -> bool:
        return self.leaving or self.canceled_at is not None

    @property
    def catalog(self) -> Catalog:
        return catalog_at(self.lease.account_id, self.lease.revision)

    @cached_property
    def guard(self) -> Guard:
        """The guardrails between the run and its caller. A test or a rehearsal has no caller."""
        return self.catalog.guard(self.lease.options.guardrails) if self.has_row else NO_GUARD

    def runnable(self, name: str) -> Runnable:
        draft = self.lease.options.draft
        if draft and name == self.lease.name:
            return Runnable(self.catalog.account, name, *draft)
        return self.catalog.runnable(name, self.lease.as_of)

    # A rehearsal, which sends nothing, overrides these

    def body_of(self, step: specs.Step, frame: "Frame") -> "Body":
        return partial(step.run, frame=frame)

    def outcome_of_call(self, attempt: "Attempt", runnable: Runnable, frame: "Frame") -> Outcome | None:
        """What a recipe or a workflow gives, if it is not to be run."""
        return None

    def before_send(self, attempt: "Attempt") -> None:
        """Called before anything is done outside."""

    def now(self, path: str = "", stage: str = "") -> float:
        """The time for a step's expressions, or for a timer."""
        return time.time()

    # What the caller sees

    def set_status(self, entry: Entry, **invocation_columns: Any) -> None:
        assert entry.status
        state = entry.status.state
        # An agent's clock must not decide the order of our rows.
        changed_at = datetime.now(UTC) if entry.relayed else events.changed_at(entry.status)
        with self.journal.lock:
            self.is_silent = False
            self.has_ended = state in TERMINAL
            if self.has_ended:
                entry.spent = self.spending_report()
            writes = self.journal.edit()
            writes.entries.append(entry)
            writes.run |= {"state": state, "changed_at": changed_at}
            if state in TERMINAL:
                writes.run["ended_at"] = changed_at
            writes.inbound_update = InboundUpdate(
                run_id=self.lease.run_id,
                status=state,
                skill=self.lease.name or None,
                ended_at=changed_at if state in SETTLED else None,
                guardrails=self._take_findings() if state in SETTLED else None,
                **invocation_columns,
            )

    def spending_report(self) -> Amounts | None:
        """What the run has spent, if its caller gave it a ceiling."""
        ceiling = self.lease.options.ceiling
        if not ceiling:
            return None
        return report_of((record.state.spending for record in list(self.records.values())), ceiling)

    def _take_findings(self) -> str | None:
        findings: set[Finding] = set()
        for noted in (self.findings, self.guard.requests.findings, self.guard.replies.findings):
            findings |= noted
            noted.clear()
        return findings_text(findings) or None

    def report(self, text: str = "") -> None:
        """Say that the run is working, unless a question to the caller stands."""
        if text:
            text = self.guard.replies.only_redacting().text(text)
        with self.journal.lock:
            if self.active_question is None:
                self.set_status(events.status_entry(State.WORKING, text or self.waiting_for()))

    def report_if_silent(self) -> None:
        with self.journal.lock:
            if self.is_silent:
                self.report()

    def activate_question(self, question_id: str) -> bool:
        """Make this the question that the caller is asked, unless another stands. Call it from a wait's `ready`."""
        self.active_question = self.active_question or question_id
        return self.active_question == question_id

    def waiting_for(self) -> str:
        kinds = {record.kind for record in list(self.open.values()) if record.state.inbox_item}
        if "approval" in kinds:
            return "Waiting for approval."
        return "Waiting for a person." if kinds else ""

    # Waiting

    def wait(self, attempt: "Attempt", ready: Callable[[], bool] | None, until: float) -> bool:
        """Wait until `ready()`, or else until a time. Raises if the step must stop."""
        thread = threading.get_ident()
        while True:
            release_connection()
            with self._signals_lock:
                self.read_signals()
            with self._condition:
                self._sleepers.pop(thread, None)
                if self._parking:
                    raise Parked
                if self.signals_read != self.lease.signals:
                    continue
                if self.canceled_at is None and ready and ready():
                    return True
                limit = min(until, attempt.check())
                now = time.time()
                if until <= now:
                    return False
                if self.leaving:
                    raise Parked
                self._sleepers[thread] = limit
                self._park_if_idle(now)
                self._condition.wait(min(limit - now, 3600))

    def _park_if_idle(self, now: float) -> None:
        all_wait = len(self._sleepers) == self._threads
        soonest = min(self._sleepers.values()) if all_wait else now
        if soonest > self._worth_staying_until(now):
            self._parking = True
            self.wake_at = None if soonest == math.inf else soonest
            self._condition.notify_all()
            raise Parked

    def _worth_staying_until(self, now: float) -> float:
        """A replay costs more with each step taken, so a long run that keeps taking steps sits out longer waits."""
        steps = len(self.records)
        if steps > self._steps_seen:
            self._steps_seen = steps
            self._stay_until = now + steps / STEPS_PER_SECOND_STAYED
        return max(now + self.max_idle_seconds, self._stay_until)

    @contextmanager
    def staying(self) -> Iterator[None]:
        """Keep the run from parking, for a step that holds something which no other lease could take over."""
        with self._condition:
            self._threads += 1  # one that never waits
        try:
            yield
        finally:
            with self._condition:
                self._threads -= 1

    def wake_threads(self) -> None:
        """Make every waiting thread look again. The run cannot park until they all have."""
        with self._condition:
            self._sleepers.clear()
            self._condition.notify_all()

    def leave(self) -> None:
        self.leaving = True
        self.wake_threads()

    def fork(self, branches: Sequence[Callable[[], None]]) -> list[BaseException]:
        """Run branches at the same time, and return what they raised."""
        left = len(branches)

        def run(branch: Callable[[], None]) -> None:
            nonlocal left
            try:
                with memory.charging(self.reservation):
                    branch()
            finally:
                with self._condition:
                    left -= 1
                    if left:  # the last one's place goes back to the thread that forked
                        self._threads -= 1
                        if len(self._sleepers) == self._threads:
                            self._condition.notify()

        with self._condition:
            self._threads += left - 1
        release_connection()
        futures = [spawn(partial(run, branch)) for branch in branches]
        wait(futures)
        return [error for future in futures if (error := future.exception())]

    # Signals

    def _on_row_change(self) -> None:
        with self._condition:
            is_canceled = self.lease.state in TERMINAL and not self.is_undoing
            if self.canceled_at is None and (self.journal.lost or is_canceled):
                self.canceled_at = time.time()
        self.wake_threads()

    def begin_undoing(self) -> None:
        """From here on, a cancel interrupts nothing."""
        with self._condition:
            self.is_undoing = True
            if not self.journal.lost:
                self.canceled_at = None

    def read_signals(self) -> None:
        """Read the answers, decisions, grants and events that have been stored for the run since it last looked."""
        if self.journal.lost:
            raise LeaseLost
        signals = self.lease.signals
        if signals <= self.signals_read:
            return
        query = EventQuery(self.lease.run_id, self.history.last_event, artifacts=False)
        items = [record.state.inbox_item for record in list(self.open.values()) if record.state.inbox_item]
        slots = {record.state.slot for record in list(self.open.values()) if record.state.slot}
        waits = [record.state.event_wait for record in list(self.open.values()) if record.state.event_wait]
        with scope(self.lease.account_id), releasing_connection():
            [event_log] = read_event_logs([query], self.journal.payloads)
            decided = list(InboxItem.objects.by_keys(pk__in=items, decided_at__isnull=False))
            queued = set(Slot.objects.filter(token__in=slots, granted=False).values_list("token", flat=True))
            paired = list(ExternalEvent.objects.filter(wait__in=waits).values_list("wait", flat=True))
        self._read_caller_token()
        with self._condition:
            self.paired_waits.update(paired)
            self.dequeued |= slots - queued
            self.decisions |= {str(item.pk): item for item in decided}
            if query.after == self.history.last_event:
                self.history.add_events(event_log.entries, event_log.last)
                self.signals_read = max(self.signals_read, signals)
                self.wake_threads()  # or this thread could park the run before another has seen its answer
