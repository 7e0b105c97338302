"""The base view of a hosted agent's endpoints. Its dispatch is async, so that a waiting caller holds no thread."""

import logging
from collections.abc import AsyncIterator, Sequence
from typing import Any, Generic, TypeVar

from django.conf import settings
from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from rest_framework.authentication import BaseAuthentication
from rest_framework.permissions import BasePermission
from rest_framework.request import Request
from rest_framework.views import APIView

from hosted import admission, bursts, oidc, snapshots
from hosted.asgi import Body
from hosted.calls import Call
from hosted.snapshots import Principal
from plumbing import memory
from plumbing.database import DB_UNAVAILABLE
from protocol.errors import Code, ProtocolError
from protocol.event_stream import EVENT_STREAM
from workflows.catalog import Catalog
from workflows.runs.payload_storage import PayloadLost

logger = logging.getLogger(__name__)
ANY_ORIGIN = {"Access-Control-Allow-Origin": "*"}  # safe, since no cookie opens anything here
STREAM_TYPE = f"{EVENT_STREAM}; charset=utf-8"  # some clients read any other text as Latin-1
STREAM_HEADERS = {"Cache-Control": "no-store", "X-Accel-Buffering": "no", **ANY_ORIGIN}
PREFLIGHT_HEADERS = {
    "Access-Control-Allow-Methods": "GET, POST, DELETE",
    "Access-Control-Allow-Headers": "*, Authorization",
    "Access-Control-Max-Age": "86400",
    **ANY_ORIGIN,
}
# The parts of a URL pattern that name an account, and one of its hosted agents.
ACCOUNT_PATTERN = r"(?P<account>[-a-zA-Z0-9_]{1,64})"
AGENT_PATTERN = ACCOUNT_PATTERN + r"/(?P<agent>[-a-zA-Z0-9_]{1,64})"

CallT = TypeVar("CallT", bound=Call)


class CallerAuthentication(BaseAuthentication):
    """From memory alone: the view has read the configuration, and verified any token, beforehand."""

    def authenticate(self, request: Request) -> tuple[Principal, None]:
        view: InboundView[Call] = request.parser_context["view"]
        identity = admission.identify(view.call.snapshot, view.call.request, view.token)
        view.call.expires_at = identity.expires_at
        if view.token:
            view.call.origin.token = view.token.for_exchange
        return identity.principal, None


class InboundIsOn(BasePermission):
    def has_permission(self, request: Request, view: Any) -> bool:
        admission.check_inbound(view.call.account)
        return True


class InboundView(APIView, Generic[CallT]):
    """An endpoint of a hosted agent. Each protocol's subclass gives `new_call`, `respond` and `refusal`."""

    authentication_classes: Sequence[type[BaseAuthentication]] = [CallerAuthentication]
    permission_classes = [InboundIsOn]
    parser_classes = []  # the protocol package reads and writes the bodies
    throttle_classes = []  # limits are counted across processes, without blocking: see `rates`
    view_is_async = True
    schema = None
    token: oidc.Token | None = None

    async def dispatch(self, request: HttpRequest, account: str, agent: str, path: str = "") -> HttpResponseBase:  # type: ignore[override]
        if request.method == "OPTIONS":
            return HttpResponse(status=204, headers=PREFLIGHT_HEADERS)
        self.path = path
        self.body: Body | None = request.META["dragoman.body"]
        content = self.body.take() if self.body and self.body.size <= memory.SMALL else b""
        call = self.new_call(request, agent, content)
        self.call = call
        try:
            catalog = await self.find_account(account)
            call.account = catalog.account
            memory.current().owner = catalog.account.pk
            await self.find_target(catalog, agent)
            await bursts.take_turn(account)
            return await self.respond(self.initialize_request(request))
        except ProtocolError as error:
            refusal = self._refuse(error)
            await call.refused(error, refusal.content)
            return refusal
        except PayloadLost as error:
            logger.error("%s", error)
            return self._refuse(ProtocolError(Code.INTERNAL_ERROR, str(error)))
        except DB_UNAVAILABLE as error:
            logger.warning("A call is turned away because the database is away: %s", error)
            return self._refuse(ProtocolError(Code.UNAVAILABLE, "The service is briefly unavailable.", retry_after=2))
        except Exception:
            logger.exception("A call to %s/%s met a fault", account, agent)
            return self._refuse(ProtocolError(Code.INTERNAL_ERROR, "Something went wrong on our side."))

    def initialize_request(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Request:
        initialized = super().initialize_request(request, *args, **kwargs)
        del initialized.parser_context["request"]  # This cycle would keep each call in memory until a collection.
        return initialized

    async def find_account(self, slug: str) -> Catalog:
        return await snapshots.catalog_of(slug)

    def new_call(self, request: HttpRequest, agent: str, body: bytes) -> CallT:
        """The request's call. A large body is empty here: `admit` reads it into `call.body`."""
        raise NotImplementedError

    async def find_target(self, catalog: Catalog, name: str) -> None:
        """Look up what the address names, or raise ProtocolError."""
        snapshot = await snapshots.snapshot_of(catalog, name)
        self.call.snapshot = snapshot
        if snapshot.is_guarded:
            self.call.origin.guard = snapshot.catalog.guard(snapshot.spec.guardrails)

    async def respond(self, request: Request) -> HttpResponseBase:
        """Answer a request to an agent that exists. It starts with `admit`, unless anyone may read the answer."""
        raise NotImplementedError

    def refusal(self, error: ProtocolError) -> HttpResponse:
        """An error in the protocol's own format. The headers that all protocols share are added afterwards."""
        raise NotImplementedError

    async def admit(self, request: Request) -> None:
        """Identify the caller and read the whole body, or raise ProtocolError."""
        call = self.call
        self.check_size()
        self.token = await admission.verified_token(call.snapshot, call.request, call.resource)
        call.principal = request.user  # type: ignore[assignment]
        self.check_permissions(request)
        await self.read_large_body()  # only a caller that has been let in may take memory

    def check_size(self) -> None:
        if self.body is None:
            raise ProtocolError(
                Code.REQUEST_TOO_LARGE, f"The request passes the limit of {settings.LIMIT_REQUEST_BYTES} bytes."
            )

    async def read_large_body(self) -> None:
        if self.body and self.body.size > memory.SMALL:
            await memory.current().grow_async(self.body.size)
            self.call.body = self.body.take()
            self.call.origin.body = self.call.body

    def _refuse(self, error: ProtocolError) -> HttpResponse:
        response = self.refusal(error)
        response["Access-Control-Allow-Origin"] = "*"
        if error.retry_after:
            response["Retry-After"] = error.retry_after
            response["Access-Control-Expose-Headers"] = "Retry-After"
        if error.code == Code.UNAUTHENTICATED:
            response.setdefault("WWW-Authenticate", "Bearer")
        return response


def event_stream_response(frames: AsyncIterator[bytes]) -> StreamingHttpResponse:
    return StreamingHttpResponse(frames, content_type=STREAM_TYPE, headers=STREAM_HEADERS)


def base_url_of(request: HttpRequest) -> str:
    try:
        return settings.PUBLIC_URL or f"{request.scheme}://{request.get_host()}"
    except DisallowedHost:
        message = "This server does not know itself by that host name. The operator can set PUBLIC_URL."
        raise ProtocolError(Code.INVALID_REQUEST, message) from None
