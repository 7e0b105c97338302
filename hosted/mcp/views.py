"""The MCP endpoint, and the metadata that leads a client to the agent's issuer."""

import time
from typing import cast
from urllib.parse import urlsplit

import httpx
from django.conf import settings
from django.core.handlers.asgi import ASGIRequest
from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from rest_framework.request import Request

from audit.trace import Trace
from hosted import oidc
from hosted.admission import is_named_host
from hosted.mcp import methods, results
from hosted.mcp.calls import Call, ToolError
from hosted.views import ANY_ORIGIN, InboundView, base_url_of, event_stream_response
from plumbing.json_text import encode
from protocol.errors import Code, ProtocolError
from protocol.fields import Fields
from protocol.mcp.names import SESSION_HEADER
from protocol.mcp.server import Posted

METADATA_PREFIX = "/.well-known/oauth-protected-resource"
JSON = "application/json"


def not_found(request: HttpRequest) -> HttpResponse:
    error = ProtocolError(Code.AGENT_NOT_FOUND, "An agent's MCP address is /mcp/ACCOUNT/AGENT.")
    return JsonResponse(Posted({}).error(error), status=404)


class McpView(InboundView[Call]):
    def new_call(self, request: HttpRequest, agent: str, body: bytes) -> Call:
        call = Call(request, agent, body)
        # Django drops a header whose name has an underscore, which that of an `Mcp-Param-*` header may have.
        headers = httpx.Headers(cast(ASGIRequest, request).scope["headers"], encoding="latin-1")
        call.posted = Posted(headers, settings.LIMIT_NESTING)
        call.deadline = time.monotonic() + settings.MCP_WAIT_SECONDS
        return call

    async def respond(self, request: Request) -> HttpResponseBase:
        call = self.call
        await self.admit(request)
        if not call.principal.is_authenticated:
            _check_origin(call.request)
        if call.request.method != "POST":  # there is no stream to open, and no stored session to delete
            return HttpResponse(status=405, headers={"Allow": "POST", **ANY_ORIGIN})
        call.posted.read(call.body)
        _adopt_trace(call)
        reply = await methods.perform(call)
        if reply is None:
            return HttpResponse(status=202, headers=ANY_ORIGIN)
        if not isinstance(reply, dict):
            return event_stream_response(reply)
        response = HttpResponse(encode(call.posted.result(reply)), JSON, headers=ANY_ORIGIN)
        call.is_answered = True
        call.forget_request()
        if call.method == "initialize":
            response[SESSION_HEADER] = call.client.session_id
            response["Access-Control-Expose-Headers"] = SESSION_HEADER
        return response

    def refusal(self, error: ProtocolError) -> HttpResponse:
        call = self.call
        posted = call.posted
        call.is_answered = True
        if isinstance(error, ToolError):
            return HttpResponse(encode(posted.result(results.tool_error(error.message))), JSON)
        posted.read_id(call.body)
        response = HttpResponse(encode(posted.error(error)), JSON, posted.status_of(error))
        if error.code == Code.UNAUTHENTICATED:
            response["WWW-Authenticate"] = _challenge(call)
            response["Access-Control-Expose-Headers"] = "WWW-Authenticate"
        return response


def _check_origin(request: HttpRequest) -> None:
    """A page of another site must not use a browser's place on a private network to call without a key."""
    origin = request.META.get("HTTP_ORIGIN")
    if origin is None:
        return
    if not is_named_host(origin.partition("://")[2]):
        raise ProtocolError(Code.PERMISSION_DENIED, "A page of another site needs a key to call this agent.")


def _adopt_trace(call: Call) -> None:
    """MCP carries a trace in `_meta`. It takes the place of the header, which may be the transport's own."""
    meta = Fields(call.posted.meta)
    if "traceparent" in meta.raw:
        headers = {"HTTP_TRACEPARENT": meta.text("traceparent"), "HTTP_TRACESTATE": meta.text("tracestate")}
        call.origin.trace = Trace.read(call.request.META | headers)


def _challenge(call: Call) -> str:
    if call.resource:
        address = urlsplit(call.resource)
        return f'Bearer resource_metadata="{address._replace(path=METADATA_PREFIX + address.path).geturl()}"'
    return 'Bearer realm="mcp"'


class MetadataView(McpView):
    """The protected-resource metadata of RFC 9728."""

    authentication_classes = []

    async def respond(self, request: Request) -> HttpResponseBase:
        self.check_permissions(request)
        snapshot = self.call.snapshot
        if snapshot.spec.oidc is None:
            error = ProtocolError(Code.AGENT_NOT_FOUND, "This agent has no issuer. Send one of its keys.")
            return JsonResponse(self.call.posted.error(error), status=404, headers=ANY_ORIGIN)
        metadata = {
            "resource": base_url_of(request) + snapshot.agent.mcp_path,
            "resource_name": snapshot.spec.title or snapshot.agent.name,
            "authorization_servers": [await oidc.issuer_identifier(snapshot)],
            "bearer_methods_supported": ["header"],
        }
        return JsonResponse(metadata, headers=ANY_ORIGIN)
