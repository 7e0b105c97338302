"""The `wait` step: wait on a stored timer."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from plumbing import validation
from plumbing.errors import Invalid, Problem
from plumbing.validation import Duration
from workflows.editor_forms import Editor
from workflows.engine.attempts import Attempt
from workflows.engine.frames import Frame
from workflows.expressions import ExpressionError, templates
from workflows.expressions.times import as_duration, as_time
from workflows.runs.outcomes import Outcome
from workflows.specs import Step


class Until(Struct, forbid_unknown_fields=True):
    until: int | float | str


class WaitStep(Step, kw_only=True):
    key = "wait"
    editor = Editor(
        label="Wait",
        icon="schedule",
        group="Flow",
        help="Pause for a while, or until a time",
        initial="1m",
        summary=(("wait",), ("wait", "until")),
        empty_messages={("wait",): "Say how long to wait.", ("wait", "until"): "Give the time to wait until."},
    )

    wait: int | float | str | Until

    def templates(self) -> dict[str, Any]:
        return {"wait": {"until": self.wait.until} if isinstance(self.wait, Until) else self.wait}

    def problems(self) -> Iterator[Problem]:
        if any(templates(self.templates())):
            return
        try:
            if isinstance(self.wait, Until):
                as_time(self.wait.until)
            else:
                validation.read(self.wait, Duration)
        except ExpressionError as error:
            yield Problem(error.message, ("wait", "until"))
        except Invalid as error:
            yield Problem(error.problems[0].message, ("wait",))

    def _wake_time(self, frame: Frame, now: float) -> float:
        if isinstance(self.wait, Until):
            return as_time(frame.value("wait.until", self.wait.until)).timestamp()
        return now + as_duration(frame.value("wait", self.wait))

    def run(self, attempt: Attempt, frame: Frame) -> Outcome:
        if attempt.state.wake_at is None:
            attempt.state.wake_at = self._wake_time(frame, attempt.execution.now())
            attempt.save("waiting")
        attempt.wait(until=attempt.state.wake_at)
        return Outcome()
