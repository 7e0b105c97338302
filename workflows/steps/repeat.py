"""The `repeat` step: run steps again and again, until a condition holds."""

from collections import ChainMap
from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any

from django.conf import settings
from msgspec import Meta, Struct
from msgspec.structs import replace

from plumbing.errors import Path, Problem
from workflows.checks.scopes import Scope, record
from workflows.editor_forms import Editor, Field
from workflows.engine.attempts import Attempt
from workflows.engine.flow import run_steps
from workflows.engine.frames import Frame, views_of_steps
from workflows.engine.leases import StepRecord
from workflows.runs.outcomes import Outcome, StepError
from workflows.specs import Branch, Step, Steps


class Rounds(Struct, forbid_unknown_fields=True):
    steps: Steps
    until: str | bool
    max: Annotated[int, Meta(ge=1)] = 100


class RepeatStep(Step, kw_only=True):
    key = "repeat"
    editor = Editor(
        label="Repeat",
        icon="autorenew",
        group="Flow",
        help="Repeat steps until a condition holds",
        initial={"steps": [], "until": ""},
        color="blue",
        nesting="rounds",
        empty_messages={
            ("repeat", "until"): "Give the condition that ends the loop.",
            ("repeat", "steps"): "Add a step to repeat.",
        },
        fields=(
            Field(
                ("repeat", "until"),
                "Until",
                "condition",
                placeholder="Such as steps.poll.output.done",
                help="Looked at after each round. It sees that round's steps.",
            ),
            Field(("repeat", "max"), "Most rounds", "number", placeholder="100"),
        ),
    )
    is_loop = True

    repeat: Rounds

    def closing_conditions(self) -> list[tuple[Path, str | bool]]:
        return [(("repeat", "until"), self.repeat.until)]

    def problems(self) -> Iterator[Problem]:
        if not self.repeat.steps:
            yield Problem("Needs at least one step.", ("repeat", "steps"))
        if self.repeat.max > settings.LIMIT_LOOP_ITEMS:
            yield Problem(f"A loop has at most {settings.LIMIT_LOOP_ITEMS} rounds.", ("repeat", "max"))

    def branches(self) -> list[Branch]:
        return [Branch(("repeat", "steps"), "", self.repeat.steps)]

    def visible_branches(self, record: StepRecord | None) -> list[Branch]:
        """Later steps see the last round."""
        index = record.state.round if record else 0
        return [branch._replace(name=str(index)) for branch in self.branches()]

    def inner_scope(self, scope: Scope) -> Scope:
        previous = record({step_id: {} for step_id in views_of_steps({}, "", self.repeat.steps)})
        return scope.adding(index=scope.shape({"type": "integer"}), previous=scope.shape(previous))

    def run(self, attempt: Attempt, frame: Frame) -> Outcome:
        loop = self.repeat
        state = attempt.state
        while True:
            index = state.round
            previous = views_of_steps(attempt.execution.records, attempt.path_of(f"{index - 1}/"), loop.steps)
            steps: ChainMap[str, Any] = ChainMap({}, frame.steps)
            names = frame.names | {"index": index, "previous": previous, "steps": steps}
            inner = replace(frame, names=names, answering=False, steps=steps)
            outcome = run_steps(attempt, loop.steps, inner, f"{index}/")
            # A step of its own keeps the verdict for a replay, and gives each round its own `now()`.
            if attempt.do(f"{index}/_until", "until", partial(self._verdict, inner)).output:
                return outcome
            if index + 1 >= loop.max:
                raise StepError("too_many_rounds", f"The condition still did not hold after {loop.max} rounds.")
            state.round += 1
            attempt.save()

    def _verdict(self, frame: Frame, _: Attempt) -> Outcome:
        return Outcome(frame.holds("repeat.until", self.repeat.until))
