"""The A2A endpoints."""

from urllib.parse import parse_qsl

from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from django.utils.cache import get_conditional_response
from rest_framework.request import Request

from hosted.a2a import cards, operations
from hosted.a2a.calls import Call
from hosted.views import ANY_ORIGIN, InboundView, base_url_of, event_stream_response
from plumbing import memory
from plumbing.database import in_thread
from protocol.a2a.extensions import extensions_header
from protocol.a2a.operations import Send
from protocol.a2a.server import Binding, HttpJson, JsonRpc
from protocol.errors import Code, ProtocolError


def not_found(request: HttpRequest) -> HttpResponse:
    error = {"code": 404, "status": "NOT_FOUND", "message": "An agent's address is /a2a/ACCOUNT/AGENT."}
    return JsonResponse({"error": error}, status=404)


class AgentView(InboundView[Call]):
    """JSON-RPC at an agent's address, and HTTP+JSON beneath it."""

    def new_call(self, request: HttpRequest, agent: str, body: bytes) -> Call:
        call = Call(request, agent, body)
        call.binding = self.binding(request, body)
        return call

    def binding(self, request: HttpRequest, body: bytes) -> Binding:
        path = self.path
        version = request.META.get("HTTP_A2A_VERSION", "")
        if not path and request.method == "POST":
            return JsonRpc(body, version, settings.LIMIT_NESTING)
        query = dict(parse_qsl(request.META["QUERY_STRING"]))
        return HttpJson(request.method or "", path, query, body, version, settings.LIMIT_NESTING)

    async def respond(self, request: Request) -> HttpResponseBase:
        call = self.call
        await self.admit(request)
        if len(call.body) > memory.SMALL:
            call.binding = self.binding(call.request, call.body)
        call.operation = call.binding.read()
        if isinstance(call.operation, Send):
            call.message = call.operation.message
        reply = await operations.perform(call)
        response: HttpResponseBase
        if isinstance(reply, bytes):
            call.forget_request()
            response = HttpResponse(reply, call.binding.content_type, headers=ANY_ORIGIN)
        else:
            response = event_stream_response(reply)
        if call.extensions:
            name = extensions_header(call.binding.dialect)
            response[name] = ",".join(call.extensions)
            response["Access-Control-Expose-Headers"] = name
        return response

    def refusal(self, error: ProtocolError) -> HttpResponse:
        refusal = self.call.binding.refuse(error)
        response = HttpResponse(refusal.body, refusal.content_type, refusal.status)
        if error.code == Code.UNAUTHENTICATED:
            response["WWW-Authenticate"] = 'Bearer realm="a2a"'
        return response


class CardView(AgentView):
    """The public card, and the key that it is signed with."""

    authentication_classes = []

    async def respond(self, request: Request) -> HttpResponseBase:
        self.check_permissions(request)
        if request.method not in ("GET", "HEAD"):
            raise ProtocolError(Code.METHOD_NOT_FOUND, "A card is read with GET. Send messages to the agent's address.")
        headers = ANY_ORIGIN | {"Cache-Control": "public, max-age=300"}
        if request.path.endswith("/jwks.json"):
            return JsonResponse(await in_thread(cards.public_keys), headers=headers)
        card = await in_thread(cards.card_of, self.call.snapshot, base_url_of(request))
        response = HttpResponse(card.body, "application/json", headers=headers | card.validators)
        if unchanged := get_conditional_response(request, etag=response["ETag"], response=response):
            unchanged["Access-Control-Allow-Origin"] = "*"
        return unchanged or response

    def binding(self, request: HttpRequest, body: bytes) -> Binding:
        return HttpJson("GET", self.path, {}, b"", "")
