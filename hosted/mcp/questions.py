"""A run's questions as elicitations, and the client's answers to them."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from hosted import gateways, repeats, submission
from hosted.following import status_of
from hosted.mcp import runs
from hosted.mcp.calls import Call
from hosted.mcp.forms import Form
from plumbing.ids import new_id
from plumbing.json_text import loads
from protocol.errors import Code, ProtocolError
from protocol.fields import Fields
from protocol.mcp.elicitation import form_request
from protocol.mcp.names import Json
from protocol.types import SCHEMA_MEDIA_TYPE, Message, Part, State, Status, words_of
from workflows.runs import events
from workflows.runs.questions import held_answers, open_questions, rounds_of
from workflows.runs.reading import EventLog
from workflows.schemas import Schema, Validator

Responses = dict[str, Fields]  # the results of elicitations, by key


class Question(NamedTuple):
    task_id: str
    round: int  # how often the task has stopped to ask, counting this time
    position: int  # among the questions of its round
    is_alone: bool  # in its round
    parts: list[Part]  # without the schema
    schema: Schema | None
    reply: Callable[[list[Part]], list[Part] | None]  # puts an answer as the asker wants it, or finds it unusable

    @property
    def id(self) -> str:
        """Unique within the task. An answer names it, so a late one answers no other question."""
        return str(self.round) if self.is_alone else f"{self.round}-{self.position + 1}"

    @property
    def reference(self) -> str:
        """Names the round for the client to send back. It grants nothing, since a task is found only by its caller."""
        return f"{self.task_id}/{self.round}"

    @property
    def key_in_task(self) -> str:
        """The question's name among a task's input requests, which may never be used twice."""
        return f"question-{self.id}"

    @property
    def key(self) -> str:
        """The question's name among a call's input requests."""
        if not self.is_alone:
            return self.key_in_task
        return (self.schema or {}).get("title") or "answer"

    def elicitation(self, version: str) -> Json:
        return form_request(words_of(self.parts), Form(self.schema, version).requested_schema())


def questions_in(event_log: EventLog) -> list[Question]:
    """What the task is asking now, after any error with which the agent behind a gateway refused the last answer."""
    asked = open_questions(event_log)
    if not asked:
        return []
    round_number = len(rounds_of(event_log))
    is_alone = len(asked) == 1 and not held_answers(event_log)
    errors = filter(None, map(gateways.send_error, gateways.last_turn(event_log)))
    refusals = [Part(text=error.message) for error in errors]
    questions = []
    for index, question in asked.items():
        parts = refusals + [part for part in question.parts if part.media_type != SCHEMA_MEDIA_TYPE]
        shown = parts or [Part(text="More is needed.")]
        schema = events.schema_in(question.parts)
        questions.append(Question(event_log.task_id, round_number, index, is_alone, shown, schema, question.reply))
    return questions


def can_elicit(call: Call, status: Status) -> bool:
    """Whether the client can be sent what a status asks as a form. MCP forbids asking for credentials in one."""
    return call.client.takes_forms and status.state == State.INPUT_REQUIRED


def questions_to_elicit(call: Call, event_log: EventLog) -> list[Question]:
    return questions_in(event_log) if can_elicit(call, status_of(event_log.entries)) else []


async def find_referenced(call: Call, reference: str) -> tuple[EventLog, list[Question]]:
    """The task that a `Question.reference` names, and the questions of that round that still stand."""
    task_id, _, number = reference.partition("/")
    event_log = await runs.find(call, task_id)
    if number not in map(str, range(1, len(rounds_of(event_log)) + 1)):
        raise ProtocolError(Code.INVALID_PARAMS, "The task has asked no such question.")
    return event_log, [question for question in questions_in(event_log) if question.reference == reference]


async def answer_with_forms(call: Call, event_log: EventLog, asked: list[Question], responses: Responses) -> EventLog:
    """A question that has no usable response stays open."""
    for question in asked:
        if question.key in responses:
            event_log = await answer_with_form(call, event_log, question, responses[question.key]) or event_log
    return event_log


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
        return all(standing.id != question.id for standing in questions_in(current))

    parts = question.reply([part])
    if parts is None:
        return None
    call.message = Message("user", parts, new_id())
    await submission.count_message(call.principal, call.origin)
    return await repeats.answer_once(call, call.message, event_log, is_too_late, question_index=question.position)


async def take_response(call: Call) -> None:
    """Take the response to an elicitation that a stream sent. The stream may be open on another process."""
    reference, _, question_id = str(call.posted.id).rpartition("/")
    event_log, asked = await find_referenced(call, reference)
    question = next((question for question in asked if question.id == question_id), None)
    if question is None:
        return
    response = call.posted.params
    # The client will not respond again, so after an error or an empty form the call would wait in vain.
    if not response.raw or await answer_with_form(call, event_log, question, response) is None:
        await runs.cancel(call, event_log)
