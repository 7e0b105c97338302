"""The endpoint of a webhook trigger."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from django.http import HttpRequest, HttpResponse, JsonResponse
from rest_framework.request import Request

from accounts.scope import scope
from audit import records
from hosted import rates
from hosted.calls import Call
from hosted.models import Trigger
from hosted.triggers.deliveries import Delivery, Reply
from hosted.views import InboundView
from plumbing import log_ids, memory
from plumbing.database import in_bulk_thread, in_thread
from plumbing.errors import Invalid
from protocol.errors import Code, ProtocolError
from protocol.webhooks.signatures import BadSignature
from workflows.catalog import Catalog, cached_catalog, catalog_at
from workflows.runs import starting
from workflows.runs.actions import Overloaded
from workflows.runs.intake import PendingRun

T = TypeVar("T")
NO_SUCH_WEBHOOK = "There is no webhook at this address. A webhook's address is /hooks/ACCOUNT/TRIGGER."
FULL_RETRY_SECONDS = 60


@dataclass
class HookCall(Call):
    delivery: Delivery | None = None
    is_verified: bool = False

    @property
    def dialect(self) -> str:
        return ""

    @property
    def method(self) -> str:
        return ""

    @property
    def is_identified(self) -> bool:
        return self.is_verified

    def refusal_record(self, **columns: Any) -> records.NewInvocation:
        if self.delivery:
            return self.delivery.invocation(**columns)
        return super().refusal_record(**columns)


class HookView(InboundView[HookCall]):
    """A trigger's signature takes the place of a caller's key."""

    authentication_classes = []
    catalog: Catalog
    trigger: Trigger

    def new_call(self, request: HttpRequest, agent: str, body: bytes) -> HookCall:
        return HookCall(request, agent, body)

    async def find_target(self, catalog: Catalog, name: str) -> None:
        trigger = await self._in_scope(Trigger.objects.select_related("account").filter(name=name).first)
        if trigger is None or not trigger.spec.webhook:
            raise ProtocolError(Code.AGENT_NOT_FOUND, NO_SUCH_WEBHOOK)
        self.trigger = trigger
        # The trigger may be newer than the catalog, and name what that lacks.
        revision = (trigger.account_id, trigger.account.revision)
        self.catalog = cached_catalog(*revision) or await in_thread(catalog_at, *revision)
        self.call.origin.guard = await self._in_scope(self.catalog.guard)

    async def respond(self, request: Request) -> HttpResponse:
        call = self.call
        headers = {name.lower(): value for name, value in call.request.headers.items()}
        delivery = Delivery(self.catalog, self.trigger, call.origin, headers, call.request.META["QUERY_STRING"])
        call.delivery = delivery
        if request.method != "POST":
            raise ProtocolError(Code.INVALID_REQUEST, "A webhook takes POST.")
        self.check_size()
        await self.read_large_body()  # the signature is of the whole body
        call.origin.body = call.body
        try:
            await self._in_scope(delivery.verify)
        except BadSignature as error:
            raise ProtocolError(Code.UNAUTHENTICATED, str(error)) from None
        call.is_verified = True
        self.check_permissions(request)
        spec = self.trigger.spec
        if not spec.enabled:
            raise ProtocolError(Code.PERMISSION_DENIED, "This trigger is switched off.")
        if spec.rate_limit:
            await rates.check_rate(call.account.pk, self.trigger.namespace, spec.rate_limit, "messages")
        reply = await self._receive(delivery)
        call.forget_request()
        return JsonResponse(reply.body, status=reply.status)

    async def _receive(self, delivery: Delivery) -> Reply:
        try:
            result = await self._in_scope(delivery.receive)
        except Overloaded as error:
            raise ProtocolError(Code.RATE_LIMITED, str(error), retry_after=FULL_RETRY_SECONDS) from None
        except Invalid as error:
            raise ProtocolError(Code.INVALID_PARAMS, "; ".join(map(str, error.problems[:10]))) from None
        if not isinstance(result, PendingRun):
            return result
        run_id = result.run.id
        log_ids.add(run_id=run_id, trace_id=delivery.origin.trace.id)
        if await starting.start(self.catalog.account, result, delivery.origin):
            return Reply(202, {"run_id": run_id})
        return await self._in_scope(lambda: delivery.repeat_of(run_id))

    async def _in_scope(self, work: Callable[[], T]) -> T:
        run = in_bulk_thread if len(self.call.body) > memory.SMALL else in_thread
        with scope(self.call.account.pk):
            return await run(work)

    def refusal(self, error: ProtocolError) -> HttpResponse:
        return _error_response(error)


def _error_response(error: ProtocolError) -> HttpResponse:
    if error.code == Code.AGENT_NOT_FOUND:
        return JsonResponse({"error": {"code": "not_found", "message": NO_SUCH_WEBHOOK}}, status=error.code.http)
    return JsonResponse({"error": {"code": error.code.name.lower(), "message": error.message}}, status=error.code.http)


def not_found(request: HttpRequest) -> HttpResponse:
    return _error_response(ProtocolError(Code.AGENT_NOT_FOUND, NO_SUCH_WEBHOOK))
