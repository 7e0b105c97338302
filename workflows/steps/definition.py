"""The `recipe` and `workflow` steps: run one of the account's own definitions inside this run."""

from collections.abc import Iterable
from typing import Any, ClassVar

from msgspec import UNSET
from msgspec.structs import replace

from plumbing.errors import Problem
from plumbing.validation import Name
from workflows.checks.scopes import Known, Scope, output_schema_of
from workflows.editor_forms import Editor
from workflows.engine.agents.call import check_hops
from workflows.engine.attempts import Attempt
from workflows.engine.flow import call
from workflows.engine.frames import CALL_TIMEOUT, Frame, Sent
from workflows.inputs.prose import read_prose
from workflows.runs.outcomes import Outcome
from workflows.schemas import Shape
from workflows.specs import Reference
from workflows.steps.call import CallStep


class DefinitionStep(CallStep, kw_only=True):
    is_external = False  # that depends on the definition
    hops: ClassVar[int]  # what the call counts toward LIMIT_HOPS

    @property
    def target(self) -> str:
        return getattr(self, self.key)

    def type_problems(self, scope: Scope, known: Known) -> Iterable[Problem]:
        target = known.definitions.get(self.target)
        return self.input_problems(scope, target.input_schema) if target else ()

    def output_shape(self, scope: Scope, known: Known) -> Shape:
        target = known.definitions.get(self.target)
        return scope.shape(output_schema_of(target) if target else None)

    def run(self, attempt: Attempt, frame: Frame) -> Outcome:
        runnable = attempt.execution.runnable(self.target)
        given = self.render(attempt, frame)
        value = given.output
        if value is UNSET and self.text is not None:
            value = given.text if runnable.input.schema is None else read_prose(given.text, runnable.input)
        check_hops(frame.hops + self.hops)
        return call(attempt, runnable, {} if value is UNSET else value, self._outer_frame(frame, given))

    def _outer_frame(self, frame: Frame, given: Outcome) -> Frame:
        overrides: dict[str, Any] = {}
        if self.text is not None:
            overrides["text"] = given.text
        if self.files is not UNSET:
            overrides["files"] = given.files
        # A step may build its own input to hide the caller's message from a model, so the message is then withheld.
        forwards_input = given.output is UNSET or given.output is frame.names["input"]
        sent = frame.sent if forwards_input else Sent()
        names = frame.names
        if overrides:
            sent = replace(sent, **overrides)
            names = names | {"message": names["message"] | overrides}
        return replace(frame, names=names, hops=frame.hops + self.hops, sent=sent)


class RecipeStep(DefinitionStep, kw_only=True):
    key = "recipe"
    editor = Editor(
        label="Recipe",
        icon="function",
        group="Call",
        help="Run one of your recipes",
        initial="",
        summary=(("recipe",),),
        color="teal",
        empty_messages={("recipe",): "Choose a recipe."},
    )
    default_timeout = CALL_TIMEOUT
    hops = 0

    recipe: Name

    def references(self) -> list[Reference]:
        return [Reference(("recipe",), "recipe", self.recipe)]


class WorkflowStep(DefinitionStep, kw_only=True):
    key = "workflow"
    editor = Editor(
        label="Workflow",
        icon="account_tree",
        group="Call",
        help="Run another workflow",
        initial="",
        summary=(("workflow",),),
        color="teal",
        empty_messages={("workflow",): "Choose a workflow."},
    )
    hops = 1

    workflow: Name

    def references(self) -> list[Reference]:
        return [Reference(("workflow",), "workflow", self.workflow)]
