"""The base class of steps that call an agent, recipe or workflow with an input, text and files."""

from collections.abc import Iterable
from typing import Any

from msgspec import UNSET

from plumbing.errors import Problem
from workflows.checks.scopes import Scope
from workflows.engine.attempts import Attempt
from workflows.engine.frames import Frame
from workflows.runs.outcomes import File, Outcome, checked_files, within_limits
from workflows.specs import Schema, Step


class CallStep(Step, kw_only=True):
    is_call = True
    is_external = True

    input: Any = UNSET
    text: str | None = None
    files: Any = UNSET

    def templates(self) -> dict[str, Any]:
        return {"input": self.input, "text": self.text, "files": self.files}

    def input_problems(self, scope: Scope, schema: Schema | None) -> Iterable[Problem]:
        wanted = scope.validator(schema)
        given = {} if self.input is UNSET and wanted.shape.required else self.input
        # The target may read missing fields from the text or the files.
        has_text_or_files = self.text is not None or self.files is not UNSET
        return scope.mismatches(given, wanted, ("input",), partial=has_text_or_files)

    def render(self, attempt: Attempt, frame: Frame) -> Outcome:
        """Render the call's input, text and files. The result's `output` is UNSET if the step has no `input`."""
        given = Outcome(
            UNSET if self.input is UNSET else frame.value("input", self.input),
            "" if self.text is None else frame.text("text", self.text),
            self._files(frame),
        )
        within_limits(given)
        if attempt.is_new:
            attempt.show_input(_shown(given))
        if self.timeout and self.default_timeout:
            attempt.state.question_timeout = float(self.timeout)
        return given

    def _files(self, frame: Frame) -> list[File]:
        return [] if self.files is UNSET else checked_files(frame.value("files", self.files))


def _shown(given: Outcome) -> dict[str, Any]:
    """The call's input as the run's page shows it, with file names in place of contents."""
    shown = {} if given.output is UNSET else {"input": given.output}
    if given.text:
        shown["text"] = given.text
    if given.files:
        shown["files"] = [file["name"] or file["media_type"] for file in given.files]
    return shown
