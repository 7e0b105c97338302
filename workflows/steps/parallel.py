"""The `parallel` step: run branches at the same time."""

from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from plumbing.errors import Problem
from plumbing.validation import Identifier
from workflows.checks.scopes import Known, Scope, record
from workflows.editor_forms import Editor
from workflows.engine.attempts import Attempt
from workflows.engine.branches import run_in_parallel
from workflows.engine.flow import run_steps
from workflows.engine.frames import Frame
from workflows.runs.outcomes import Outcome
from workflows.schemas import Shape
from workflows.specs import Branch, Step, Steps


class ParallelStep(Step, kw_only=True):
    key = "parallel"
    editor = Editor(
        label="Parallel",
        icon="call_split",
        group="Flow",
        help="Run branches at the same time",
        initial={"first": [], "second": []},
        color="blue",
        nesting="branches",
    )

    parallel: dict[Identifier, Steps]

    def problems(self) -> Iterator[Problem]:
        if not self.parallel:
            yield Problem("Needs at least one branch.", ("parallel",))

    def output_shape(self, scope: Scope, known: Known) -> Shape:
        return scope.shape(record({name: {} for name in self.parallel}))

    def branches(self) -> Iterator[Branch]:
        for name, steps in self.parallel.items():
            yield Branch(("parallel", name), name, steps)

    def width(self, branch_widths: list[int]) -> int:
        return sum(branch_widths)

    def run(self, attempt: Attempt, frame: Frame) -> Outcome:
        inner = replace(frame, answering=False)
        outputs = dict.fromkeys(self.parallel)

        def run_branch(name: str) -> None:
            outputs[name] = run_steps(attempt, self.parallel[name], inner, f"{name}/").output

        run_in_parallel(attempt, [partial(run_branch, name) for name in self.parallel])
        return Outcome(outputs)
