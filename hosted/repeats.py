"""Taking a caller's message once, however often it is sent.

A run's id is derived from the caller's namespace and the message's id. The primary key therefore makes a repeated
message one task, and keeps two callers' ids apart.
"""

from collections.abc import Callable
from contextlib import suppress
from uuid import UUID, uuid5

from django.db import transaction
from uuid_utils.compat import uuid4

from accounts.scope import scope
from hosted import rates, submission
from hosted.calls import Call
from hosted.snapshots import Principal
from plumbing.database import in_thread
from plumbing.errors import Conflict, Invalid
from protocol.errors import Code, ProtocolError
from protocol.types import Message, same_parts
from workflows.models import Run
from workflows.runs import actions
from workflows.runs.reading import EventLog, EventQuery, read_event_log


class ReusedId(ProtocolError):
    """A message has the id of a different one."""


def run_id_for(principal: Principal, message: Message) -> UUID:
    """The id of the run that a message starts. It is random without a key, since such callers share a namespace."""
    if not principal.is_authenticated:
        return uuid4()
    return uuid5(principal.namespace, f"message {message.id}")


def note_if_erased(call: Call, event_log: EventLog) -> None:
    """A request about an erased run may repeat one of its answers, so the record of its refusal keeps no content."""
    if event_log.is_erased and event_log.account_id == call.account.pk:
        call.repeats_erased = True


def refuse_if_erased(call: Call, event_log: EventLog) -> None:
    """Refuse a message whose id leads to an erased run."""
    note_if_erased(call, event_log)
    if event_log.is_erased:
        text = f"This {call.MESSAGE_ID_NAME} belongs to a task that has been erased, so it does not run again."
        raise ProtocolError(Code.INVALID_PARAMS, text, field="message.messageId")


def has_received(call: Call, skill: str | None, message: Message, event_log: EventLog) -> bool:
    """Whether the task has this message already. An id that is reused for a different message is refused."""
    refuse_if_erased(call, event_log)
    earlier = next((other for other in event_log.messages if other.id == message.id), None)
    if earlier is None:
        return False
    if not same_parts(earlier, message):
        raise _reused_id_error(call, event_log, "with other parts")
    if message.context_id not in ("", event_log.context_id):
        raise _reused_id_error(call, event_log, "in another context")
    if skill is not None and earlier is event_log.messages[0] and not event_log.is_gateway:
        with scope(call.account.pk):
            if not Run.objects.filter(pk=event_log.run_id, name=skill).exists():
                raise _reused_id_error(call, event_log, "for another skill")
    return True


def _reused_id_error(call: Call, event_log: EventLog, difference: str) -> ProtocolError:
    text = f"This {call.MESSAGE_ID_NAME} was used {difference}, in the task {event_log.task_id}."
    return ReusedId(Code.INVALID_PARAMS, f"{text} Give each message an id of its own.", field="message.messageId")


async def submit_once(call: Call, skill: str | None, message: Message, run_id: UUID) -> EventLog:
    """Like `submit`, but a repeat gets the task that the first copy started, even where a new one would be refused."""
    try:
        return await submission.submit(call.principal, skill, message, call.origin, run_id=run_id)
    except submission.AlreadySubmitted:
        event_log = await read_event_log(EventQuery(run_id))
        await in_thread(has_received, call, skill, message, event_log)
        return event_log
    except ProtocolError:
        # A refusal tells its caller that nothing ran, which is untrue of a message that we took before.
        with suppress(ProtocolError):
            await rates.check(call.principal, call.address, "repeats")
            event_log = await read_event_log(EventQuery(run_id))
            if await in_thread(has_received, call, skill, message, event_log):
                return event_log
        raise


async def answer_once(
    call: Call,
    message: Message,
    on_arrival: EventLog,
    is_repeat: Callable[[EventLog], bool] | None = None,
    also_store: Callable[[EventLog], object] | None = None,
    question_index: int | None = None,
) -> EventLog:
    """Answer a task's question, unless the task has the message already. `on_arrival` is the task as it was found.

    `is_repeat` takes the place of `has_received`. It and `also_store` run while the run is locked. With
    `question_index`, the message answers only that one of the open questions.
    """
    await submission.screen(call.principal, message, call.origin)
    try:
        return await in_thread(_answer_locked, call, message, on_arrival, is_repeat, also_store, question_index)
    except Conflict as error:
        raise ProtocolError(Code.UNSUPPORTED_OPERATION, str(error)) from None
    except Invalid as error:
        raise submission.data_refusal(error) from None


@transaction.atomic
def _answer_locked(
    call: Call,
    message: Message,
    on_arrival: EventLog,
    is_repeat: Callable[[EventLog], bool] | None,
    also_store: Callable[[EventLog], object] | None,
    question_index: int | None,
) -> EventLog:
    """The run is locked first, since copies of a message may come together."""
    with scope(call.account.pk):
        run = actions.lock_run(on_arrival.run_id)
        event_log = on_arrival if run.last_event == on_arrival.last else actions.event_log_of(run)
        was_received = is_repeat(event_log) if is_repeat else has_received(call, None, message, event_log)
        if was_received:
            return event_log
        if also_store:
            also_store(event_log)
        return submission.answer(call.principal, event_log, message, call.origin, question_index)
