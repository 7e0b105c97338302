"""What every step goes through: its record, its deadline, its retries, and replay."""

import math
import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy

from plumbing.errors import Problem
from plumbing.ids import new_id
from plumbing.json_text import encode
from protocol.errors import CallError
from workflows.engine import as_caller, clock
from workflows.engine.cleanup import clean_up
from workflows.engine.execution import Execution, Parked
from workflows.engine.journal import LeaseLost
from workflows.engine.leases import OPEN_STATUSES, StepRecord
from workflows.expressions import ExpressionError
from workflows.expressions.recorded import current_source
from workflows.runs.outcomes import Failure, Outcome, StepError, within_limits
from workflows.runs.step_state import RetryState, StepState
from workflows.specs import AnyStep, Retry

LONGEST_BACKOFF = 3600
LONGEST_RETRY_AFTER = 86_400
LONGEST_SHOWN_INPUT = 100_000
LONGEST_PATH = 2000  # bytes: a path is part of a key, and PostgreSQL indexes no more than 2,704
ONCE = Retry()

Body = Callable[["Attempt"], Outcome]


class Interrupted(BaseException):
    """The run was canceled, a sibling failed, or a deadline passed. The step that it concerns catches this."""


class Attempt:
    """One try at a step, while it is in progress."""

    def __init__(
        self, execution: Execution, record: StepRecord, parent: "Attempt | None" = None, is_new: bool = True
    ) -> None:
        self.execution = execution
        self.record = record
        self.state = record.state
        self.is_new = is_new  # rather than left open by an earlier lease
        self.parents = parent.lineage if parent else ()  # the innermost first
        # The epoch tells a failure inside this attempt from one that an earlier attempt or run left behind.
        self.epoch: str = f"{parent.epoch}.{record.attempt}" if parent else execution.lease.run_id.hex[:8]
        self.stopped_at: float | None = None
        self._people_awaited: set[object] = set()  # a token for each step inside it that waits for a person

    @property
    def lineage(self) -> tuple["Attempt", ...]:
        return (self, *self.parents)

    # What is stored

    @property
    def retry_state(self) -> RetryState:
        if self.state.retry_state is None:
            self.state.retry_state = RetryState()
        return self.state.retry_state

    def reset_retry_state(self) -> None:
        """What this attempt sent is over, so the next attempt starts afresh."""
        self.state.retry_state = None

    @property
    def idempotency_key(self) -> str:
        retry_state = self.retry_state
        if not retry_state.idempotency_key:
            retry_state.idempotency_key = new_id()
        return retry_state.idempotency_key

    def save(self, status: str = "") -> None:
        """Put the step's record into the next commit."""
        self.record.status = status or self.record.status
        self.execution.journal.put_step(self.record)

    def show_input(self, value: object) -> None:
        shown = encode(value)
        if len(shown) > LONGEST_SHOWN_INPUT:
            value = f"{shown[:2000].decode(errors='ignore')}… ({len(shown)} bytes)"
        self.execution.journal.put_step(self.record, value)

    # Time

    def deadline(self, grace: float = 0) -> float:
        """When to give up. After a cancel, that is in `grace` seconds."""
        canceled_at = self.execution.canceled_at
        limit = math.inf if canceled_at is None else canceled_at + grace
        for attempt in (self, *self.parents):  # Each step asks several times, and `lineage` would cost a call.
            own_deadline = attempt.state.deadline
            if own_deadline is not None and own_deadline < limit:
                limit = own_deadline
            if attempt.stopped_at is not None:
                limit = min(limit, attempt.stopped_at + grace)
        return limit

    def check(self) -> float:
        """Raise if the step must stop, and otherwise give its deadline."""
        if self.execution.journal.lost:
            raise LeaseLost
        deadline = self.deadline()
        if deadline <= time.time():
            raise Interrupted
        return deadline

    @property
    def timed_out(self) -> bool:
        return self.state.deadline is not None and self.state.deadline <= time.time()

    def restart_clock(self) -> None:
        for attempt in self._pausable():
            if not attempt._people_awaited:
                attempt.state.deadline = time.time() + (attempt.state.timeout or 0)
                attempt.save()

    @contextmanager
    def waiting_for_a_person(self) -> Iterator[None]:
        try:
            with self._clocks_stopped():
                yield
        except StepError:
            self.restart_clock()
            raise
        self.restart_clock()

    @contextmanager
    def _clocks_stopped(self) -> Iterator[None]:
        token = object()
        for attempt in self._pausable():
            attempt._people_awaited.add(token)
            if attempt.state.deadline is not None:
                attempt.state.deadline = None
                attempt.save()
        try:
            yield
        finally:
            for attempt in self._pausable():
                attempt._people_awaited.discard(token)

    def _pausable(self) -> Iterator["Attempt"]:
        """This attempt and those around it, as far as their clocks stop for a person."""
        for attempt in self.lineage:
            kind = AnyStep.kinds().get(attempt.record.kind)
            if kind and kind.default_timeout and attempt.state.timeout is not None:
                yield attempt

    def wait(self, ready: Callable[[], bool] | None = None, until: float = math.inf) -> bool:
        """Whether `ready()` came to hold before the time `until`."""
        return self.execution.wait(self, ready, until)

    def stop(self) -> None:
        """Interrupt whatever is going on inside this step."""
        self.stopped_at = self.stopped_at or time.time()
        self.execution.wake_threads()

    # Steps inside this one

    def path_of(self, name: str) -> str:
        path = f"{self.record.path}/{name}" if self.record.path else name
        if len(path.encode()) > LONGEST_PATH:
            problem = f"The ids of a step and of those around it pass the limit of {LONGEST_PATH} bytes together."
            raise StepError("too_deep", f"{problem} Shorten them, or nest less.")
        return path

    def skip(self, name: str, kind: str, before: StepRecord | None) -> StepRecord:
        number = before.attempt + 1 if before else 1
        path = self.path_of(name)
        state = StepState(times=clock.first_times(self.execution, path, before))
        state.spending = before.state.spending if before else None
        record = StepRecord(path, number, kind, "skipped", state)
        self.execution.records[record.path] = record
        self.execution.journal.put_step(record)
        return record

    def do(self, name: str, kind: str, body: Body, timeout: float | None = None) -> Outcome:
        """Perform a step once, and give its outcome or raise its failure."""
        record = self.perform(name, kind, body, timeout=timeout)
        if record.error:
            raise StepError.of(record.error)
        return record.outcome or Outcome()

    def perform(
        self,
        name: str,
        kind: str,
        body: Body,
        *,
        retry: Retry = ONCE,
        timeout: float | None = None,
        tolerated: bool = False,
    ) -> StepRecord:
        """Take a step to its end, from wherever an earlier lease left it. A step that has ended is not run again."""
        execution = self.execution
        path = self.path_of(name)
        record = execution.records.get(path)
        while True:
            is_new = record is None or record.status not in OPEN_STATUSES
            if record is None or is_new:
                if record and not self._needs_another_try(record):
                    return record
                execution.keep_pace()
                self.check()
                if execution.leaving:
                    raise Parked
                record = self._begin(path, kind, record, retry, timeout)
            record.error = Attempt(execution, record, self, is_new)._run(body)
            if record.error:
                self._plan_after_failure(record.state, record.error, retry, tolerated)
            record.status = "failed" if record.error else "completed"
            record.shortcut = None
            del execution.open[path]
            execution.journal.put_step(record)
            if not record.error:
                return record

    def _plan_after_failure(self, state: StepState, failure: Failure, retry: Retry, tolerated: bool) -> None:
        if failure.retryable and state.tries < retry.attempts:
            state.retry_at = time.time() + _backoff(retry.backoff, state.tries, failure.retry_after)
        else:
            state.tolerated = tolerated
        state.epoch = self.epoch

    def _needs_another_try(self, record: StepRecord) -> bool:
        """Waits out the back-off, if there is one."""
        if record.status in ("completed", "skipped") or record.state.tolerated:
            return False
        if record.state.epoch != self.epoch:
            return True
        if record.state.retry_at is None:
            return False
        self.wait(until=record.state.retry_at)
        return True

    def _begin(
        self, path: str, kind: str, before: StepRecord | None, retry: Retry, timeout: float | None
    ) -> StepRecord:
        state = StepState(epoch=self.epoch, times=clock.first_times(self.execution, path, before))
        if before:
            state.retry_state = deepcopy(before.state.retry_state)
            state.spending = deepcopy(before.state.spending)
            if before.state.epoch == self.epoch:
                state.tries = before.state.tries + 1
            if state.retry_state and state.retry_state.outcome_unknown:
                has_own_retry = retry.attempts > 1 and not state.retry_state.remote_outcome_unknown
                state.may_repeat = has_own_retry or before.state.reported
        if timeout is not None:
            state.timeout = float(timeout)
            state.deadline = time.time() + timeout
        record = StepRecord(path, before.attempt + 1 if before else 1, kind, "running", state)
        self.execution.records[path] = record
        self.execution.open[path] = record
        self.execution.journal.put_step(record)
        return record

    def _run(self, body: Body) -> Failure | None:
        outer_source = current_source.set(clock.StepClock(self.execution, self.record))
        try:
            outcome = within_limits(as_caller.run(self, body) if self.execution.caller_token else body(self))
            self.execution.check_size()
            self.record.outcome = outcome
            return None
        except Interrupted:
            if not self.timed_out:
                raise
            failure = Failure("timeout", f"It did not finish within {self.state.timeout:g}s.", retryable=True)
        except (StepError, CallError, ExpressionError) as error:
            failure = failure_of(error)
        finally:
            current_source.reset(outer_source)
        failure.step = failure.step or self.record.path
        clean_up(self.execution, self.record, failure)
        return failure


def failure_of(error: StepError | CallError | ExpressionError) -> Failure:
    if isinstance(error, CallError):
        return Failure(error.code, error.message, error.retryable, error.retry_after)
    if isinstance(error, ExpressionError):
        return Failure("expression_error", str(Problem(error.message, error.path)))
    return error.failure


def _backoff(base: float, tries: int, retry_after: float | None) -> float:
    doubled = min(base * 2 ** (tries - 1), max(base, LONGEST_BACKOFF))
    return max(doubled * random.uniform(1, 1.25), min(retry_after or 0, LONGEST_RETRY_AFTER))
