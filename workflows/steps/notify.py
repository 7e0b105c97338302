"""The `notify` step: put a message for a channel into the outbox, and go on."""

from typing import Any

import httpx
from msgspec import Struct

from plumbing.errors import Invalid
from plumbing.validation import Name
from registry.channel_models import Topic
from registry.channels.notices import Notice
from registry.specs import origin_at
from workflows.checks.scopes import Known, Scope, record
from workflows.editor_forms import Editor, Field
from workflows.engine import notifying
from workflows.engine.attempts import Attempt
from workflows.engine.frames import Frame
from workflows.runs.outcomes import Outcome, StepError
from workflows.schemas import Shape
from workflows.specs import Reference, Step


class Notify(Struct, forbid_unknown_fields=True):
    channel: Name
    message: str
    subject: str = ""
    link: str = ""


class NotifyStep(Step, kw_only=True):
    key = "notify"
    editor = Editor(
        label="Notify",
        icon="notifications",
        group="People",
        help="Send a message to a channel",
        initial={"channel": "", "message": ""},
        summary=(("notify", "channel"), ("notify", "message")),
        color="amber",
        fields=(
            Field(("notify", "channel"), "Channel", "channel"),
            Field(("notify", "message"), "Message", "template", help="Plain text. It cannot mention anyone."),
            Field(("notify", "subject"), "Subject", "template", placeholder="Message from this workflow"),
            Field(("notify", "link"), "Link", "template", placeholder="The run's page"),
        ),
        empty_messages={("notify", "channel"): "Choose a channel."},
    )
    is_call = True
    is_external = True
    needs_answer = False
    is_to_a_person = True
    usual_output = {"id": "00000000-0000-0000-0000-000000000000"}

    notify: Notify

    def templates(self) -> dict[str, Any]:
        return {"notify": {"message": self.notify.message, "subject": self.notify.subject, "link": self.notify.link}}

    def references(self) -> list[Reference]:
        return [Reference(("notify", "channel"), "channel", self.notify.channel)]

    def output_shape(self, scope: Scope, known: Known) -> Shape:
        return scope.shape(record({"id": {"type": "string"}}))

    def check(self, frame: Frame) -> None:
        self._url(frame)

    def _url(self, frame: Frame) -> httpx.URL | None:
        link = frame.text("notify.link", self.notify.link).strip()
        return _checked_url(link) if link else None

    def run(self, attempt: Attempt, frame: Frame) -> Outcome:
        execution = attempt.execution
        url = self._url(frame)
        if url:
            link = str(url)
            link_label = f"Open {url.raw_host.decode()}"  # The address may come from a caller, so readers see its host.
        else:
            link = notifying.run_page(execution.catalog.account, execution.lease.run_id)
            link_label = "Open the run"
        notice = Notice(
            subject=frame.text("notify.subject", self.notify.subject).strip() or f"Message from {frame.name}",
            text=frame.text("notify.message", self.notify.message),
            link=link,
            link_label=link_label,
            details={"name": frame.name, "step": attempt.record.path},
            run_id=execution.lease.run_id,
            step=attempt.record.path,
        )
        attempt.show_input({"channel": self.notify.channel, "subject": notice.subject, "message": notice.text})
        return Outcome({"id": notifying.send(attempt, self.notify.channel, Topic.NOTIFY, notice)})


def _checked_url(link: str) -> httpx.URL:
    try:
        origin_at("link", link)
    except Invalid as error:
        raise StepError("invalid_input", f"notify.{error}") from None
    return httpx.URL(link)
