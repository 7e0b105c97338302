"""What a signed delivery to a webhook leads to: a run, an event, or only an audit record."""

import time
from dataclasses import dataclass
from typing import Any, NamedTuple
from uuid import UUID, uuid5

from django.db.models import QuerySet
from django.utils import timezone
from uuid_utils.compat import uuid4

from audit import records
from audit.changes import last_removed_at
from audit.models import ERASED, IGNORED, Invocation
from audit.previews import preview
from hosted.models import Trigger
from hosted.triggers.bodies import read_body, read_fields
from hosted.triggers.firing import FILTERED, Firing
from plumbing.errors import Invalid, Problem, errors_at
from plumbing.json_text import dumps
from plumbing.sql import execute
from protocol.types import Part
from protocol.webhooks.schemes import SCHEMES
from registry.authorizers import decrypt_secret
from registry.specs import SECRET_HEADERS
from workflows.catalog import Catalog
from workflows.event_specs import EventAddress
from workflows.models import Run
from workflows.runs import external_events
from workflows.runs.intake import PendingRun
from workflows.runs.starting import Origin

REPEATED = "It repeats an earlier delivery."
HANDSHAKE = "The sender tested the address."


class Reply(NamedTuple):
    status: int
    body: dict[str, Any]


def recorded_deliveries(trigger: Trigger) -> QuerySet[Invocation]:
    """A trigger's deliveries and firings are the inbound calls that it made. Another trigger may have had its name."""
    calls = Invocation.objects.filter(direction=Invocation.Direction.INBOUND, caller=trigger.caller)
    removed_at = last_removed_at("trigger", trigger.name)
    return calls.filter(started_at__gte=removed_at) if removed_at else calls


@dataclass
class Delivery:
    """Its methods may use the database, so call them on a thread, in the account's scope."""

    catalog: Catalog
    trigger: Trigger
    origin: Origin
    headers: dict[str, str]  # with names in lower case
    query_string: str
    body_preview: str = ""  # once the body has been read

    def __post_init__(self) -> None:
        assert self.trigger.spec.webhook
        self.webhook = self.trigger.spec.webhook
        self.scheme = SCHEMES[self.webhook.signature]

    def verify(self) -> None:
        """Raises BadSignature."""
        secret = decrypt_secret(self.catalog.credentials[self.webhook.credential])
        self.scheme.verify(secret, self.headers, self.origin.body, time.time())

    def receive(self) -> Reply | PendingRun:
        """Do what the delivery asks, except that a run is left to the caller to start. Raises Invalid."""
        body = read_body(self.origin.body, self.headers.get("content-type", ""), self.scheme.json_form_field)
        # Expressions see the delivery as it came. What they make of it is screened, and may leave a value out.
        self.body_preview = preview(self.catalog.guard().requests.parts([Part(data=body.value), *body.files]))
        handshake = self.scheme.handshake(self.headers, body.value)
        if handshake is not None:
            self._record_ignored(HANDSHAKE)
            return Reply(200, handshake)

        firing = Firing(self.trigger, uuid4(), timezone.now(), self._request(body.value))
        # An id of the trigger's own may not be in the deliveries that its condition leaves out.
        if not firing.condition_holds():
            self._record_ignored(FILTERED)
            return Reply(200, {"run_id": None, "ignored": FILTERED})
        delivery_id = self._delivery_id(firing, body.value)
        if delivery_id:
            firing.id = uuid5(self.trigger.namespace, f"delivery {dumps(delivery_id)}")

        if self.trigger.spec.event:
            return self._send_event(firing, body.files)
        if Run.objects.filter(pk=firing.id).exists():
            return self.repeat_of(firing.id)
        return firing.pending_run(self.catalog, self.origin, body.files)

    def repeat_of(self, run_id: UUID) -> Reply:
        is_erased = Run.objects.filter(pk=run_id, erasure__isnull=False).exists()
        self._record_ignored(REPEATED, run_id, with_body=not is_erased)
        return Reply(202, {"run_id": run_id})

    def _request(self, body: Any) -> dict[str, Any]:
        """What expressions see as `request`. It holds no secret, since a run's input can be read by members."""
        withheld = (*SECRET_HEADERS, *self.scheme.proof_headers)
        headers = {name: value for name, value in self.headers.items() if name not in withheld}
        return {"body": body, "headers": headers, "query": read_fields(self.query_string)}

    def _delivery_id(self, firing: Firing, body: Any) -> Any:
        if self.webhook.id is None:
            return self.scheme.delivery_id(self.headers, self.origin.body, body)
        value = firing.value(self.webhook.id, "webhook", "id")
        if value in (None, ""):
            raise Invalid(Problem("It is empty for this delivery.", ("webhook", "id")))
        return [value]  # so that an id of 0 counts

    def _send_event(self, firing: Firing, files: list[Part]) -> Reply:
        assert self.trigger.spec.event
        if files:
            raise Invalid("An event cannot carry files.")
        given = firing.value(self.trigger.spec.event.templates(), "event")
        with errors_at("event"):
            address = EventAddress.read(**given)
        caller = self.trigger.caller
        receipt = external_events.send(self.catalog, caller, address, firing.input(), self.origin, firing.id)
        if receipt.is_repeat:
            is_erased = Invocation.objects.filter(ERASED, pk=receipt.event_id).exists()
            self._record_ignored(REPEATED, receipt.run_id, with_body=not is_erased)
        return Reply(202, {"event_id": receipt.event_id, "run_id": receipt.run_id})

    def invocation(self, **columns: Any) -> records.NewInvocation:
        """The record of a delivery that leads to nothing."""
        trigger = self.trigger
        kind = Invocation.Kind.EVENT if trigger.spec.event else Invocation.Kind.RUN
        columns |= {"kind": kind, "input_preview": self.body_preview}
        return self.origin.invocation(self.catalog.account, trigger.target[:64], trigger.caller, **columns)

    def _record_ignored(self, reason: str, run_id: UUID | None = None, *, with_body: bool = True) -> None:
        invocation = self.invocation(status=IGNORED, output_preview=reason, run_id=run_id)
        if not with_body:
            invocation.input_preview = ""
        elif records.keeps_exchange(self.catalog.account, IGNORED):
            invocation.request = self.origin.request_copy(self.catalog.account)
        execute(records.INSERT_ENDED, [records.ended_row(invocation)])
