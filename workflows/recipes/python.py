"""The `python` recipe: a function that the operator has installed."""

from typing import Self

from msgspec import UNSET
from msgspec.structs import replace

from plumbing.validation import Name
from workflows.catalog import Runnable
from workflows.editor_forms import Editor
from workflows.engine.attempts import Attempt
from workflows.engine.frames import Frame
from workflows.functions import functions_of
from workflows.recipes.python_call import call_function
from workflows.runs.outcomes import Outcome, StepError
from workflows.specs import Recipe, Reference


class PythonRecipe(Recipe, kw_only=True):
    key = "python"
    editor = Editor(
        label="Run a Python function",
        icon="code",
        help="Runs a function that the operator has installed",
        initial="",
        empty_messages={("python",): "Choose a function."},
    )

    python: Name

    def references(self) -> list[Reference]:
        return [Reference(("python",), "function", self.python)]

    def for_account(self, slug: str) -> Self:
        """The function's docstring and annotations stand in for what the recipe leaves out."""
        function = functions_of(slug).get(self.python)
        if function is None:
            return self
        return replace(
            self,
            description=self.description or function.description,
            input_schema=self.input_schema or function.input_schema,
            output_schema=self.output_schema or (function.output_schema if self.output is UNSET else None),
        )

    def run(self, attempt: Attempt, runnable: Runnable, frame: Frame) -> Outcome:
        function = functions_of(attempt.execution.catalog.account.slug).get(self.python)
        if function is None:
            message = (
                f"The Python function of {runnable.name} is not installed for this account. "
                "The server and every worker must be started with it in PYTHON_RECIPES."
            )
            raise StepError("unknown_function", message)
        return call_function(attempt, function, frame)
