"""A run in memory. Whatever would come from outside is taken from a script, and timers take no time."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from msgspec import UNSET

from protocol.types import Message
from workflows import specs
from workflows.catalog import Catalog, Runnable
from workflows.engine.attempts import Attempt, Body, Interrupted
from workflows.engine.checkpoints import Writes
from workflows.engine.execution import Execution
from workflows.engine.frames import Frame
from workflows.engine.journal import Journal
from workflows.engine.leases import History, Lease, StepRecord
from workflows.engine.running import attempt_run
from workflows.recipes.prompt import PromptRecipe
from workflows.runs.outcomes import Failure, Outcome, StepError
from workflows.steps.definition import DefinitionStep
from workflows.steps.wait import WaitStep

Definitions = Callable[[str], Runnable]


@dataclass
class Visit:
    """One time that a step began. The run's own recipe has a visit with no `step`."""

    path: str
    workflow: str
    key: str  # the step's id, after those of the steps that called its workflow: `order/pay`
    step: specs.Step | None
    sent: dict[str, Any] = field(default_factory=dict)  # its rendered templates
    runnable: Runnable | None = None  # that it calls
    passed_on: dict[str, Any] = field(default_factory=dict)  # what that can read besides its input
    record: StepRecord | None = None
    is_answered: bool = False  # by the script, in place of being run


class Unanswered(BaseException):
    """The script has nothing for a step. No `on_error` can pass over this."""

    def __init__(self, path: str, reason: str) -> None:
        self.path = path
        self.reason = reason


class Script(ABC):
    """What the outside world does in a rehearsal."""

    @abstractmethod
    def answer(self, visit: Visit) -> Outcome:
        """The step's outcome. Raises StepError for its failure, and Unanswered if there is neither."""

    def stands_in_for(self, visit: Visit) -> bool:
        """Whether the script also answers a step that could be run."""
        return False

    def time_of(self, path: str, stage: str) -> float | None:
        """What `now()` gives there, unless that is left to the rehearsal's clock."""
        return None

    def failure_that_stopped(self, path: str) -> Failure | None:
        """The failure of this step, if that is what interrupts the steps inside it."""
        return None


class _NoJournal(Journal):
    def edit(self) -> Writes:
        return Writes(0)

    def put_step(self, record: StepRecord, shown_input: object = None) -> None:
        pass

    def store_payloads(self, value: object) -> None:
        pass

    def save(self) -> None:
        pass

    def save_if_behind(self) -> None:
        pass


class Rehearsal(Execution):
    has_row = False

    def __init__(self, lease: Lease, catalog: Catalog, definitions: Definitions, script: Script, clock: float) -> None:
        """`clock` is the time at which it begins. Only timers move it."""
        super().__init__(lease, _NoJournal)
        self._catalog = catalog
        self._definitions = definitions
        self._script = script
        self._clock = clock
        self.visits: list[Visit] = []
        self._visit_at: dict[str, Visit] = {}

    def run(self, message: Message, finished: Sequence[StepRecord] = ()) -> Outcome | Failure:
        """Raises Unanswered. The `finished` steps are taken as they are."""
        self.restore(History(message, {record.path: record for record in finished}))
        return attempt_run(self)

    @property
    def catalog(self) -> Catalog:
        return self._catalog

    def runnable(self, name: str) -> Runnable:
        return self._definitions(name)

    # Steps

    def body_of(self, step: specs.Step, frame: Frame) -> Body:
        return partial(self._visit, step, frame)

    def _visit(self, step: specs.Step, frame: Frame, attempt: Attempt) -> Outcome:
        outer = (self._visit_at.get(each.record.path) for each in attempt.parents)
        caller = next((visit for visit in outer if visit and visit.runnable), None)
        key = f"{caller.key}/{step.id}" if caller else step.id
        visit = self._begin(Visit(attempt.record.path, frame.name, key, step, record=attempt.record))
        if step.is_external or step.is_call or isinstance(step, WaitStep):
            visit.sent = _rendered(step, frame)
        if step.is_external:
            step.check(frame)
        # A recipe or a workflow is answered in `outcome_of_call`, once its input has been checked.
        if step.is_external or (self._script.stands_in_for(visit) and not isinstance(step, DefinitionStep)):
            return self._answer(visit)
        try:
            return step.run(attempt, frame)
        except Interrupted:
            failure = self._script.failure_that_stopped(visit.path)
            if failure is None:
                raise
            raise StepError.of(failure) from None

    def _answer(self, visit: Visit) -> Outcome:
        visit.is_answered = True
        return self._script.answer(visit)

    def _begin(self, visit: Visit) -> Visit:
        self.visits.append(visit)
        self._visit_at[visit.path] = visit
        return visit

    def outcome_of_call(self, attempt: Attempt, runnable: Runnable, frame: Frame) -> Outcome | None:
        path = attempt.record.path
        if not path:
            return None
        visit = self._visit_at.get(path) or self._begin(Visit(path, runnable.name, path, None, record=attempt.record))
        visit.runnable = runnable
        visit.passed_on = _passed_on(runnable, frame)
        if visit.step is None:
            visit.sent = {"input": frame.names["input"]}
        is_external = isinstance(runnable.spec, specs.Recipe) and not runnable.spec.is_pure
        if is_external or self._script.stands_in_for(visit):
            return self._answer(visit)
        return None

    def before_send(self, attempt: Attempt) -> None:
        raise Unanswered(attempt.record.path, "would make a call")

    def fork(self, branches: Sequence[Callable[[], None]]) -> list[BaseException]:
        """Branches run one after another, so that each rehearsal is the same. Each has the clock from the start."""
        began = self._clock
        ended = began
        raised: list[BaseException] = []
        for branch in branches:
            self._set_clock(began)
            try:
                branch()
            except Interrupted as error:
                raised.append(error)
            ended = max(ended, self._clock)
        self._set_clock(ended)
        return raised

    # Time

    def now(self, path: str = "", stage: str = "") -> float:
        recorded = self._script.time_of(path, stage)
        return self._clock if recorded is None else recorded

    def _set_clock(self, moment: float) -> None:
        """Deadlines go by the real clock, so they come nearer by as much as this one moves on."""
        for record in self.open.values():
            if record.state.deadline is not None:
                record.state.deadline -= moment - self._clock
        self._clock = moment

    def wait(self, attempt: Attempt, ready: Callable[[], bool] | None, until: float) -> bool:
        """Move the clock on to `until`, or to a deadline that comes first."""
        if ready:
            raise Unanswered(attempt.record.path, "would wait for a person")
        seconds = max(0.0, until - (self._clock if until == attempt.state.wake_at else time.time()))
        deadlines = [outer.state.deadline or math.inf for outer in attempt.lineage]
        seconds = min(seconds, max(0.0, min(deadlines) - time.time()) + 0.002)
        self._set_clock(self._clock + round(seconds, 3))
        attempt.check()
        return False


def _passed_on(runnable: Runnable, frame: Frame) -> dict[str, Any]:
    """The steps around a call can change these, although its own step stays as it is."""
    passed_on = {"message": frame.names["message"]}
    if isinstance(runnable.spec, PromptRecipe):
        passed_on["for_the_model"] = {"text": frame.sent.text, "files": frame.sent.files}
    return passed_on


def _rendered(step: specs.Step, frame: Frame) -> dict[str, Any]:
    """What a step sends, by key. The keys beneath the one that names its kind, such as `message`, are brought up."""
    sent: dict[str, Any] = {}
    for key, template in step.templates().items():
        if key == step.key and isinstance(template, dict):
            given = {inner: value for inner, value in template.items() if value is not None}
            sent |= {inner: _render(frame, f"{key}.{inner}", value) for inner, value in given.items()}
        elif template is not UNSET and template is not None:
            sent[key] = _render(frame, key, template)
    return sent


def _render(frame: Frame, key: str, template: Any) -> Any:
    is_text = isinstance(template, str) and key.endswith(("text", "message", "subject"))
    return frame.text(key, template) if is_text else frame.value(key, template)
