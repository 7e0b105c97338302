"""The `event` step: wait for an event from a webhook or the API."""

from collections.abc import Iterable
from typing import Any

from plumbing.errors import Invalid, Problem, errors_at
from workflows.editor_forms import Editor, Field
from workflows.engine import event_waits
from workflows.engine.attempts import Attempt
from workflows.engine.frames import Frame
from workflows.event_specs import EventAddress, EventSpec
from workflows.runs.outcomes import Outcome, StepError
from workflows.specs import Step


class EventStep(Step, kw_only=True):
    key = "event"
    editor = Editor(
        label="Event",
        icon="sensors",
        group="Flow",
        help="Wait for an event from a webhook or the API",
        initial={"name": "", "key": ""},
        summary=(("event", "name"),),
        color="amber",
        empty_messages={("event", "name"): "Name the event.", ("event", "key"): "Give the key to wait for."},
        fields=(
            Field(("event", "name"), "Name", "code", placeholder="paid"),
            Field(("event", "key"), "Key", "template", help="What the event must be about, such as an order's id."),
        ),
    )
    is_external = True

    event: EventSpec

    def templates(self) -> dict[str, Any]:
        return {"event": self.event.templates()}

    def problems(self) -> Iterable[Problem]:
        return self.event.problems()

    def check(self, frame: Frame) -> None:
        self._address(frame)

    def run(self, attempt: Attempt, frame: Frame) -> Outcome:
        return event_waits.receive(attempt, self._address(frame))

    def _address(self, frame: Frame) -> EventAddress:
        try:
            with errors_at("event"):
                return EventAddress.read(**frame.value("event", self.event.templates()))
        except Invalid as error:
            raise StepError("invalid_input", str(error)) from None
