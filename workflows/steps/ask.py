"""The `ask` step: ask the caller a question."""

from typing import Any

from msgspec import Struct

from plumbing.errors import Problem
from workflows.checks.scopes import Known, Scope
from workflows.editor_forms import Editor, Field
from workflows.engine import asking
from workflows.engine.attempts import Attempt
from workflows.engine.frames import Frame
from workflows.runs.outcomes import Outcome
from workflows.schemas import Shape, Validator, schema_problems
from workflows.specs import Schema, Step


class Ask(Struct, forbid_unknown_fields=True):
    message: str
    schema: Schema | None = None


class AskStep(Step, kw_only=True):
    key = "ask"
    editor = Editor(
        label="Ask",
        icon="contact_support",
        group="People",
        help="Ask the caller a question",
        initial={"message": ""},
        summary=(("ask", "message"),),
        color="amber",
        fields=(Field(("ask", "message"), "Question", "template"), Field(("ask", "schema"), "Answer", "schema")),
    )
    is_external = True
    is_to_a_person = True

    ask: Ask

    def templates(self) -> dict[str, Any]:
        return {"ask": {"message": self.ask.message}}

    def problems(self) -> list[Problem]:
        return schema_problems(self.ask.schema, ("ask", "schema"))

    def output_shape(self, scope: Scope, known: Known) -> Shape:
        return scope.shape(self.ask.schema)

    def terms(self) -> dict[str, Any]:
        return {"schema": self.ask.schema}

    def run(self, attempt: Attempt, frame: Frame) -> Outcome:
        question = frame.text("ask.message", self.ask.message)
        return asking.ask(attempt, question, Validator(self.ask.schema), frame.hops)
