"""Detecting a message that a caller has sent before."""

from uuid_utils.compat import uuid4

from hosted.a2a.calls import Call
from hosted.following import state_of
from hosted.repeats import has_received, refuse_if_erased
from plumbing.text import storable
from protocol.a2a.extensions import skill_hint
from protocol.a2a.operations import Send
from protocol.types import INTERRUPTED, Dialect, Message, same_parts, text_of
from workflows.inputs.prose import read_prose
from workflows.runs.reading import EventLog
from workflows.schemas import Validator

MAX_REQUEST_ID_LENGTH = 150
YES_OR_NO = Validator({"type": "boolean"})


def legacy_message_id(call: Call, message: Message) -> str:
    """An id for an A2A 0.1 message, which has no id. It includes the request's id, which a retry may repeat."""
    request_id = message.id or call.binding.request_id
    prefix = "" if request_id is None else storable(str(request_id)[:MAX_REQUEST_ID_LENGTH])
    return f"{prefix}#{uuid4().hex}"


def _request_id_of(message: Message) -> str:
    return message.id.rpartition("#")[0]


def is_repeat(call: Call, request: Send, event_log: EventLog) -> bool:
    """Whether the task has already received this message. Reusing an id for a different message is refused."""
    message = request.message
    if call.binding.dialect == Dialect.V01 and message.task_id:
        refuse_if_erased(call, event_log)
        return _is_legacy_repeat(message, event_log)
    hint = skill_hint(request, call.snapshot.card_skills)
    return has_received(call, hint, message, event_log)


def _is_legacy_repeat(message: Message, event_log: EventLog) -> bool:
    """Detect a repeat in A2A 0.1, which has no message ids, by the parts, the request's id and the task's state."""
    earlier = event_log.messages
    request_id = _request_id_of(message)
    with_this_id = [other for other in earlier if request_id and _request_id_of(other) == request_id]
    # An id that several messages share proves nothing, because some clients give every request the same id.
    if len(with_this_id) == 1 and same_parts(with_this_id[0], message):
        return True
    if not same_parts(earlier[-1], message):
        return False
    if state_of(event_log.entries) not in INTERRUPTED:
        return True
    # Two questions may have the same answer, so only the task's first message counts as a repeat here.
    return len(earlier) == 1 and not _is_yes_or_no(message)


def _is_yes_or_no(message: Message) -> bool:
    return isinstance(read_prose(text_of(message.parts), YES_OR_NO), bool)
