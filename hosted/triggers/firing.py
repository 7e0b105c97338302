"""One firing of a trigger, by its schedule or by a delivery: its expressions, and the run that it starts."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any
from uuid import UUID

from msgspec import UNSET

from hosted.models import Trigger
from plumbing.errors import Invalid, Problem, errors_at
from protocol.types import Message, Part
from workflows import expressions
from workflows.catalog import Catalog
from workflows.engine import clock
from workflows.expressions import ExpressionError
from workflows.expressions.times import time_text
from workflows.runs import actions, screening, starting
from workflows.runs.intake import PendingRun
from workflows.runs.outcomes import Outcome, StepError, within_limits
from workflows.runs.starting import Origin

FILTERED = "The condition did not hold."


class Firing:
    """The methods that evaluate an expression raise Invalid. This is also their source of `now()` and `uuid()`."""

    def __init__(
        self, trigger: Trigger, firing_id: UUID, time: datetime, request: dict[str, Any] | None = None
    ) -> None:
        self.trigger = trigger
        self.id = firing_id  # of the run or the event that it leads to
        self.time = time
        self.request = request
        self.names: dict[str, Any] = {"trigger": {"name": trigger.name, "time": time_text(time)}}
        if request is not None:
            self.names["request"] = request

    def now(self) -> float:
        return self.time.timestamp()

    def seed(self) -> str:
        return str(self.id)

    def condition_holds(self) -> bool:
        with self._evaluating("if"):
            return expressions.render_condition(self.trigger.spec.condition, self.names, ("if",))

    def value(self, template: Any, *path: str) -> Any:
        with self._evaluating(*path):
            return within_limits(Outcome(expressions.render(template, self.names, path))).output

    def input(self) -> Any:
        """The run's input, or the event's data."""
        if self.trigger.spec.input is not UNSET:
            return self.value(self.trigger.spec.input, "input")
        return {} if self.request is None else self.request["body"]

    def pending_run(self, catalog: Catalog, origin: Origin, files: Sequence[Part] = ()) -> PendingRun:
        name = self.trigger.target
        # A resumed run keeps its context, so the context finds every run that carries this firing's work.
        message = Message("user", [Part(data=self.input()), *files], context_id=str(self.id))
        screening.screen_message(catalog, message, origin)
        screening.raise_if_blocked(origin.guard)
        with errors_at("input"):
            actions.check_data(message.parts, catalog.runnable(name).input)
        return starting.direct_run(catalog, message, origin, name=name, caller=self.trigger.caller, run_id=self.id)

    @contextmanager
    def _evaluating(self, *path: str) -> Iterator[None]:
        try:
            with clock.using(self):
                yield
        except ExpressionError as error:
            raise Invalid(Problem(error.message, (*path, *error.path))) from None
        except StepError as error:
            raise Invalid(Problem(str(error), path)) from None
