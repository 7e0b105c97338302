"""Putting a tool's questions to a person, and making the tool's responses from the answers."""

from functools import partial
from itertools import chain, count
from typing import Any

from msgspec import UNSET
from uuid_utils.compat import uuid4

from protocol.a2a.questions import read_yes_or_no
from protocol.mcp.client.open_calls import OpenQuestion
from protocol.mcp.elicitation import Elicitation
from protocol.mcp.names import Json
from protocol.types import Part, text_of
from workflows.engine import human_input
from workflows.engine.agents.questions import ask_as_configured
from workflows.engine.attempts import Attempt, Interrupted
from workflows.engine.cleanup import cancel_steps
from workflows.inputs import gathering, routing
from workflows.inputs.prose import read_prose
from workflows.models import InboxItem
from workflows.runs.outcomes import Outcome, StepError
from workflows.runs.step_state import OPEN_CALL_STEP, TO_CALLER_STEP
from workflows.schemas import Validator, describe, lenient

OPEN_CALL_SECONDS = 15 * 60  # that a question may keep a call open, unless the step's timeout is longer
DECLINED = object()


class Questioner:
    def __init__(self, attempt: Attempt, server: str, on_input: str) -> None:
        self.attempt = attempt
        self.server = server
        self.on_input = on_input

    def ask(self, name: str, question: Elicitation, parent: Attempt | None = None) -> Json:
        """The response to a question. `name` is that of its step."""
        parent = parent or self.attempt
        if question.url:
            prompt = human_input.Prompt(f"{question.message}\n\n{self.server} asks you to open: {question.url}".strip())
            human_input.ask_member(parent, name, InboxItem.Kind.AUTHENTICATION, self.server, prompt)
            return {"action": "accept"}
        content = self._fill_in(parent, name, question)
        return {"action": "decline"} if content is DECLINED else {"action": "accept", "content": content}

    def _fill_in(self, parent: Attempt, name: str, question: Elicitation) -> Any:
        """Ask until the form is complete or declined."""
        validator = lenient(question.schema)
        message = question.message or f"{self.server} needs more input."
        text = message if validator.shape.names else f"{message}\nAnswer yes or no."
        known = None
        names = chain([name], (f"{name}-{turn}" for turn in count(2)))
        while True:
            schema = gathering.remaining_schema(validator.schema, known) if validator.shape.names else None
            prompt = human_input.Prompt(text, schema)
            answer = ask_as_configured(parent, next(names), self.server, prompt, self.on_input)
            value = _read_answer(answer.parts, validator, known)
            if value is DECLINED or (isinstance(value, dict) and not validator.problems(value)):
                return value
            known = gathering.valid_part(value, validator) or known
            if validator.shape.names:
                missing = describe(validator.schema, known if value is UNSET else value)
                text = f"{message}\n{missing}\nAnswer with a JSON object, as text or as data."

    # In a session, a tool keeps its call open while it waits for an answer.

    def ask_during_call(self, question: OpenQuestion) -> Json | None:
        """The run keeps its thread, since no other worker could read the rest of the call's reply."""
        attempt = self.attempt
        name = OPEN_CALL_STEP + uuid4().hex[:8]
        seconds = max(OPEN_CALL_SECONDS, attempt.state.question_timeout or 0)
        with attempt.execution.staying(), attempt.waiting_for_a_person():
            try:
                return attempt.do(name, "question", partial(self._ask_until_withdrawn, question), seconds).output
            except Interrupted:
                attempt.check()
                if not question.withdrawn.done():
                    raise
                self.withdraw_open_questions()
                return None
            except StepError as error:
                if error.failure.code != "timeout":
                    raise
                raise StepError("expired", f"Nobody answered while {self.server} kept the call open.") from None

    def _ask_until_withdrawn(self, question: OpenQuestion, step: Attempt) -> Outcome:
        question.withdrawn.add_done_callback(lambda _: step.stop())
        goes_to_caller = self.on_input == "caller" and not question.elicitation.url
        return Outcome(self.ask(TO_CALLER_STEP if goes_to_caller else "to-inbox", question.elicitation, step))

    def withdraw_open_questions(self) -> None:
        cancel_steps(self.attempt.execution, self.attempt.path_of(OPEN_CALL_STEP))


def _read_answer(parts: list[Part], validator: Validator, known: Json | None) -> Any:
    """What is known of the form with this answer, DECLINED, or UNSET if the answer says nothing about the form."""
    data = routing.data_for(parts, validator, known)
    if isinstance(data, dict):
        return data
    text = text_of(parts)
    agrees = data if isinstance(data, bool) else read_yes_or_no(text)
    shape = validator.shape
    if shape.names:
        # A form's only field takes the whole answer, even if that field is optional.
        wanted = shape.names if len(shape.names) == 1 else []
        missing = [name for name in wanted or shape.required if name not in (known or {})]
        if agrees is not None and len(missing) == 1 and "boolean" in shape.field(missing[0]).types:
            return validator.normalise((known or {}) | {missing[0]: agrees})
        value = read_prose(text, validator, known, wanted) if text else UNSET
        if value is not UNSET:
            return value
    if agrees is None:
        return UNSET
    return validator.normalise(known or {}) if agrees else DECLINED
