"""A run's questions as elicitations, and the client's answers to them."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple
from uuid import uuid4

from hosted import gateways, repeats, submission
from hosted.following import status_of
from hosted.mcp import runs
from hosted.mcp.calls import Call
from hosted.mcp.forms import Form
from plumbing.json_text import loads
from protocol.a2a.answers import artifact_fingerprints
from protocol.a2a.questions import Question as AgentQuestion
from protocol.a2a.questions import questions_in, reply_to_all
from protocol.errors import Code, ProtocolError
from protocol.fields import Fields
from protocol.mcp.elicitation import form_request
from protocol.mcp.names import Json
from protocol.types import INTERRUPTED, SCHEMA_MEDIA_TYPE, Message, Part, State, words_of
from workflows.runs import events
from workflows.runs.reading import EventLog
from workflows.schemas import Schema, Validator


class Question(NamedTuple):
    task_id: str
    number: int  # its place among the task's questions, from 1. An answer names it, so a late one answers no other
    parts: list[Part]  # without the schema
    schema: Schema | None
    fits_a_form: bool  # MCP forbids asking for credentials in a form
    reply: Callable[[list[Part]], list[Part] | None]  # puts an answer as the asker wants it, or finds it unusable

    @property
    def reference(self) -> str:
        """What the client sends back with its answer. It grants nothing, since a task is found only by its caller."""
        return f"{self.task_id}/{self.number}"

    @property
    def key(self) -> str:
        """The question's name among a call's input requests."""
        return (self.schema or {}).get("title") or "answer"

    def elicitation(self, version: str) -> Json:
        return form_request(words_of(self.parts), Form(self.schema, version).requested_schema())


def _places_of_questions(event_log: EventLog) -> list[int]:
    entries = enumerate(event_log.entries)
    return [index for index, entry in entries if entry.status and entry.status.state in INTERRUPTED]


def question_in(event_log: EventLog) -> Question | None:
    """What the task is asking now."""
    status = status_of(event_log.entries)
    if status.state not in INTERRUPTED:
        return None
    places = _places_of_questions(event_log)
    if event_log.is_gateway:
        asked = _relayed_questions(event_log, places)
    else:
        asked = [AgentQuestion(status.message.parts if status.message else [])]
    schemas = [events.schema_in(question.parts) for question in asked]
    return Question(
        event_log.task_id,
        len(places),
        _parts_to_show(asked) or [Part(text="More is needed.")],
        schemas[0] if all(schema == schemas[0] for schema in schemas) else None,
        fits_a_form=status.state == State.INPUT_REQUIRED,
        reply=partial(reply_to_all, asked),
    )


def _parts_to_show(asked: list[AgentQuestion]) -> list[Part]:
    """An agent's questions may all start with the same words, which are shown once."""
    shown: list[Part] = []
    for question in asked:
        shown += [part for part in question.parts if part.media_type != SCHEMA_MEDIA_TYPE and part not in shown]
    return shown


def _relayed_questions(event_log: EventLog, places: list[int]) -> list[AgentQuestion]:
    """The questions of the agent behind a gateway, after any error with which it refused the last answer."""
    seen = []
    if len(places) > 1:
        earlier = event_log.entries[: places[-2] + 1]
        seen = artifact_fingerprints(events.task_of(earlier, event_log.task_id, event_log.context_id))
    asked = questions_in(event_log.task(), seen)
    errors = filter(None, map(gateways.send_error, gateways.last_turn(event_log)))
    asked[0].parts = [*(Part(text=error.message) for error in errors), *asked[0].parts]
    return asked


def question_to_elicit(call: Call, event_log: EventLog) -> Question | None:
    """The task's question, if the client can show it as a form."""
    question = question_in(event_log) if call.client.takes_forms else None
    return question if question and question.fits_a_form else None


async def find_referenced(call: Call, reference: str) -> tuple[EventLog, Question | None]:
    """The task that a `Question.reference` names, and the question if it still stands."""
    task_id, _, number = reference.partition("/")
    event_log = await runs.find(call, task_id)
    if number not in map(str, range(1, len(_places_of_questions(event_log)) + 1)):
        raise ProtocolError(Code.INVALID_PARAMS, "The task has asked no such question.")
    question = question_in(event_log)
    return event_log, question if question and question.reference == reference else None


async def answer_with_form(call: Call, event_log: EventLog, question: Question, response: Fields) -> EventLog | None:
    """Act on an elicitation's result, or return None if it holds no answer. Declining cancels the task."""
    action = response.text("action")
    if action in ("decline", "cancel"):
        return await runs.cancel(call, event_log)
    if action != "accept":
        raise response.invalid("action", "must be accept, decline or cancel")
    part = Form(question.schema, call.client.version).read(response.mapping("content"))
    if part is None:
        return None
    return await _answer(call, event_log, question, part)


async def answer_with_text(call: Call, event_log: EventLog, question: Question, text: str) -> EventLog | None:
    part = Part(text=text)
    if question.schema is not None:
        with suppress(ValueError):
            value = loads(text)
            if not Validator(question.schema).problems(value):
                part = Part(data=value)
    return await _answer(call, event_log, question, part)


async def _answer(call: Call, event_log: EventLog, question: Question, part: Part) -> EventLog | None:
    def is_too_late(current: EventLog) -> bool:
        standing = question_in(current)
        return standing is None or standing.number != question.number

    parts = question.reply([part])
    if parts is None:
        return None
    call.message = Message("user", parts, str(uuid4()))
    await submission.count_message(call.principal, call.origin)
    return await repeats.answer_once(call, call.message, event_log, is_too_late)


async def take_response(call: Call) -> None:
    """Take the response to an elicitation that a stream sent. The stream may be open on another process."""
    event_log, question = await find_referenced(call, str(call.posted.id))
    if question is None:
        return
    response = call.posted.params
    # The client will not respond again, so after an error or an empty form the call would wait in vain.
    if not response.raw or await answer_with_form(call, event_log, question, response) is None:
        await runs.cancel(call, event_log)
