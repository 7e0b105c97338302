"""The `prompt` recipe: a question to a model, which may call tools on the way."""

from collections.abc import Iterator
from typing import Any

from msgspec import UNSET

from plumbing.errors import Problem
from workflows.catalog import Runnable
from workflows.editor_forms import Editor
from workflows.engine.attempts import Attempt
from workflows.engine.frames import Frame
from workflows.recipes.prompt_run import PromptRun
from workflows.recipes.prompt_spec import Prompt, ToolSpec
from workflows.runs.outcomes import Outcome
from workflows.schemas import Validator
from workflows.specs import Recipe, Reference


class PromptRecipe(Recipe, kw_only=True):
    key = "prompt"
    editor = Editor(
        label="Prompt a model",
        icon="chat",
        help="Asks a language model, which may use tools",
        initial={},
        empty_messages={("prompt", "tools"): "Choose a recipe."},  # a step's messages cover a tool's keys
    )

    prompt: Prompt

    def templates(self) -> dict[str, Any]:
        tools = [tool.templates() if isinstance(tool, ToolSpec) else {} for tool in self.prompt.tools]
        return {"prompt": {"system": self.prompt.system, "user": self.prompt.user, "tools": tools}}

    def problems(self) -> Iterator[Problem]:
        for index, tool in enumerate(self.prompt.tools):
            if isinstance(tool, ToolSpec):
                for problem in tool.problems():
                    yield problem._replace(path=("prompt", "tools", index, *problem.path))

    def references(self) -> Iterator[Reference]:
        yield Reference(("prompt", "model"), "model", self.prompt.model)
        for index, tool in enumerate(self.prompt.tools):
            path = ("prompt", "tools", index)
            references = [Reference((), "definition", tool)] if isinstance(tool, str) else tool.references()
            for reference in references:
                yield reference._replace(path=path + reference.path)

    def run(self, attempt: Attempt, runnable: Runnable, frame: Frame) -> Outcome:
        # If `output` maps the answer, the schema describes the mapped value, so the model need not follow it.
        wanted = runnable.output if self.output is UNSET else Validator(None)
        return PromptRun(attempt, self.prompt, frame, wanted).run()
