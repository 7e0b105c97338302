"""How an `event` step waits. `workflows.runs.external_events` pairs its wait with an event, and signals the run."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import TypeVar

from accounts.scope import scope
from plumbing.database import releasing_connection
from workflows.engine.attempts import Attempt, Interrupted
from workflows.engine.journal import LeaseLost
from workflows.event_specs import EventAddress
from workflows.models import EventWait, ExternalEvent
from workflows.runs import external_events
from workflows.runs.outcomes import Outcome

T = TypeVar("T")


def receive(attempt: Attempt, address: EventAddress) -> Outcome:
    """Wait for an event, and give its data."""
    if not attempt.state.event_wait:
        _begin_waiting(attempt, address)
    event = None
    if not attempt.state.has_sought_event:
        event = _take_kept_event(attempt, address)
    event = event or _await_event(attempt)
    attempt.state.event = event.pk
    return Outcome(event.data)


def _begin_waiting(attempt: Attempt, address: EventAddress) -> None:
    """The wait is written with the step's checkpoint, so a worker that has lost its lease cannot leave one behind."""
    execution = attempt.execution
    deadline = attempt.state.deadline
    wait = EventWait(
        account_id=execution.lease.account_id,
        run_id=execution.lease.run_id,
        step=attempt.record.path,
        attempt=attempt.record.attempt,
        name=address.name,
        key=address.key,
        expires_at=None if deadline is None else datetime.fromtimestamp(deadline, UTC),
        is_undoing=execution.is_undoing,
    )
    with execution.journal.lock:
        attempt.state.event_wait = wait.pk
        execution.journal.edit().extras.append(lambda: wait.save(force_insert=True))
        attempt.record.status = "waiting"
        attempt.show_input(address._asdict())


def _take_kept_event(attempt: Attempt, address: EventAddress) -> ExternalEvent | None:
    attempt.execution.journal.save()
    _query(attempt, partial(external_events.pair_kept_events, attempt.execution.lease.account_id, address))
    attempt.state.has_sought_event = True
    attempt.save()
    return _paired_event(attempt)


def _await_event(attempt: Attempt) -> ExternalEvent:
    try:
        attempt.wait(lambda: attempt.state.event_wait in attempt.execution.paired_waits)
    except Interrupted:
        # An event that came at the last moment stands, even if its signal is still on the way.
        if not (attempt.timed_out and _paired_event(attempt)):
            raise
    event = _paired_event(attempt)
    if event is None:
        raise LeaseLost  # another worker has ended the step
    return event


def _paired_event(attempt: Attempt) -> ExternalEvent | None:
    return _query(attempt, ExternalEvent.objects.filter(wait=attempt.state.event_wait).first)


def _query(attempt: Attempt, work: Callable[[], T]) -> T:
    with scope(attempt.execution.lease.account_id), releasing_connection():
        return attempt.execution.journal.patiently(work)
