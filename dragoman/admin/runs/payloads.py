"""The inputs and outputs of runs and steps: shortened for a page, or whole as a download."""

import base64
import json
from dataclasses import dataclass
from typing import Any

import msgspec
from django import forms
from django.http import Http404, HttpResponse
from django.urls import reverse
from django.utils.http import content_disposition_header

from plumbing.text import storable
from protocol.a2a.answers import parts_of
from protocol.types import INTERRUPTED, SCHEMA_MEDIA_TYPE, Message, Part, State, Status, part_of, text_of
from workflows.models import InboxItem, Run, Step
from workflows.runs import actions, events
from workflows.runs.outcomes import Outcome
from workflows.runs.payloads import unpacked

MAX_PARTS_SHOWN = 50


class PayloadQuery(forms.Form):
    """A query string that names a step of a run, one of its payloads (`of`), and a part of that."""

    step = forms.CharField(required=False)
    attempt = forms.IntegerField(required=False)
    of = forms.CharField(required=False)
    part = forms.IntegerField(required=False, min_value=0)


@dataclass
class Payload:
    title: str
    parts: list[Part]
    run: Run
    query: dict[str, Any]  # the `PayloadQuery` that names it
    is_from_caller: bool = False

    @property
    def url(self) -> str:
        return reverse("admin:workflows_run_download", args=[self.run.pk], query=self.query)

    @property
    def shown_parts(self) -> list[dict[str, Any]]:
        return [_part_context(part) for part in self.parts[:MAX_PARTS_SHOWN]]

    @property
    def left_out(self) -> int:
        return max(len(self.parts) - MAX_PARTS_SHOWN, 0)


def _part_context(part: Part) -> dict[str, Any]:
    if not part.is_file:
        return {"is_data": part.is_data, "value": part.data if part.is_data else part.text}
    context: dict[str, Any] = {
        "file": storable(part.filename, 200) or "file",
        "type": storable(part.media_type, 100),
    }
    if part.raw is not None:
        padding = part.raw[-2:].count("=")
        context["size"] = len(part.raw) * 3 // 4 - padding  # The content is in base64.
    else:
        context["url"] = storable(part.url or "", 8000)
        context["is_link"] = context["url"].lower().startswith(("http://", "https://"))
    return context


class Dialogue:
    """A run as its caller saw it: the input, the questions and their answers, and the output."""

    def __init__(self, run: Run, *, with_output: bool = True) -> None:
        self.run = run
        self.payloads: list[Payload] = []
        self.question: dict[str, Any] | None = None  # the question that the run waits on
        event_log = actions.event_log_of(run, artifacts=with_output)
        refusal = None  # of the latest answer, by the agent behind a gateway
        for entry in event_log.entries:
            if entry.message:
                title = "Answer" if self.payloads else "Input"
                self._add_message(title, entry.message.parts, is_from_caller=True)
                refusal = None
            elif entry.relayed and entry.relayed.error and not entry.relayed.answers_cancel:
                refusal = entry.relayed.error
            elif entry.status and entry.status.state in INTERRUPTED:
                if refusal:
                    self._add_message("Refusal", [Part(text=refusal.message)])
                self._add_question(entry.status, is_relayed=event_log.is_gateway and not entry.asks_for_token)

        is_complete = run.state == State.COMPLETED
        parts = event_log.result_parts() if is_complete else parts_of(event_log.task().artifacts or [])
        output = [part for part in parts if part.text != ""]
        if output:
            title = "Output" if is_complete else "Output so far"
            self.payloads.append(Payload(title, output, run, {"of": "output"}))

    def _add_message(self, title: str, parts: list[Part], is_from_caller: bool = False) -> None:
        query = {"of": str(len(self.payloads))}
        self.payloads.append(Payload(title, parts, self.run, query, is_from_caller))

    def _add_question(self, status: Status, is_relayed: bool) -> None:
        """The agent behind a gateway may ask with no message, and takes an answer to `auth-required` too."""
        message = status.message or Message("agent", [], id=status.timestamp)
        parts = [part for part in message.parts if part.media_type != SCHEMA_MEDIA_TYPE]
        if status.message:
            self._add_message("Question" if status.state == State.INPUT_REQUIRED else "Request to authenticate", parts)
        self.question = None
        if status.state == self.run.state and (status.state == State.INPUT_REQUIRED or is_relayed):
            schema = events.schema_in(message.parts)
            self.question = {"id": message.id, "text": text_of(parts), "schema": schema}


def step_payloads(run: Run, step: Step) -> list[Payload]:
    query = {"step": step.path, "attempt": step.attempt}
    payloads = []
    if step.input:
        part = part_of(_unwrap_input(unpacked(step, step.input)))
        payloads.append(Payload("Input", [part], run, query | {"of": "input"}))
    if step.outcome is not None:
        payloads.append(Payload("Output", _output_parts(step), run, query | {"of": "output"}))
    return payloads


def _output_parts(step: Step) -> list[Part]:
    outcome = Outcome.load(unpacked(step, step.outcome))
    if step.kind == "question":  # Its output is the message that answered it.
        return msgspec.convert(outcome.output, Message).parts
    return outcome.parts()


def _unwrap_input(value: Any) -> Any:
    """An input that is only `{"text": TEXT}` or the like is shown without that key."""
    if isinstance(value, dict) and len(value) == 1 and value.keys() <= {"input", "text", "message"}:
        return next(iter(value.values()))
    return value


@dataclass
class Attachments(Payload):
    """The parts that came with a question in the inbox. Whoever may answer may download them."""

    @property
    def url(self) -> str:
        path = reverse("admin:workflows_inboxitem_download", args=[self.query["item"]])
        return f"{path}?of=question"


def item_attachments(item: InboxItem) -> Payload:
    return Attachments("Attachments", item.parts, item.run, {"item": item.pk})


def download(payload: Payload, number: int | None) -> HttpResponse:
    """One part, or all parts as JSON. The content type is never one that a browser would render."""
    if number is None:
        part = Part(data=msgspec.to_builtins(payload.parts))
    elif number < len(payload.parts) and payload.parts[number].url is None:
        part = payload.parts[number]
    else:
        raise Http404("There is no such part.")
    if part.raw is not None:
        basename = part.filename.rpartition("/")[2][-200:]
        name = "".join(filter(str.isprintable, basename)) or "file"
        content = base64.b64decode(part.raw)
    else:
        text = part.text if part.text is not None else json.dumps(part.data, ensure_ascii=False)
        name = f"{payload.title.lower()}.{'json' if part.is_data else 'txt'}"
        content = text.encode(errors="backslashreplace")
    headers = {"Content-Disposition": content_disposition_header(as_attachment=True, filename=name)}
    return HttpResponse(content, "application/octet-stream", headers=headers)
