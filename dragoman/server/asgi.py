"""The web application. It answers the probes, and gives every other request to a mount."""

from collections.abc import Awaitable, Callable
from typing import Any

from django.conf import settings
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from dragoman.server import django_handler, lifespan
from dragoman.server.access_log import AccessLog
from dragoman.server.probes import PROBES
from dragoman.server.stalled_readers import dropping_if_stalled
from hosted.asgi import Body, Gone, Receive, Scope, Send, UrlconfHandler, read_body, send_response

# A handler gets the request's whole body, or None if that passes LIMIT_REQUEST_BYTES. It refuses
# such a request itself, in the format of its own protocol.
Handler = Callable[[Scope, Body | None, Receive, Send], Awaitable[None]]

# The first prefix that matches a request's path decides. The empty one matches every path.
MOUNTS: dict[str, Handler] = {
    "/a2a/": UrlconfHandler("hosted.a2a.urls"),
    "/openai/": UrlconfHandler("hosted.chat.urls"),
    "/hooks/": UrlconfHandler("hosted.triggers.urls"),
    "/mcp/": UrlconfHandler("hosted.mcp.urls"),
    "/.well-known/oauth-protected-resource/": UrlconfHandler("hosted.mcp.urls"),
    "": django_handler.handle,
}


def handler_for(path: str) -> Handler:
    return next(handler for prefix, handler in MOUNTS.items() if path.startswith(prefix))


async def route(scope: Scope, receive: Receive, send: Send) -> None:
    if scope["type"] == "lifespan":
        await lifespan.serve(receive, send)
        return

    probe = PROBES.get(scope["path"].removesuffix("/"))
    if probe:
        await send_response(await probe(scope), send)
        return

    access_log = AccessLog(scope, dropping_if_stalled(send))
    try:
        await _dispatch(scope, receive, access_log.send)
    finally:
        access_log.write()


async def _dispatch(scope: Scope, receive: Receive, send: Send) -> None:
    try:
        body = await read_body(scope, receive)
    except Gone:
        return
    handler = handler_for(scope["path"])
    try:
        await handler(scope, body, receive, send)
    finally:
        if body:
            body.file.close()


application: Any = route
if settings.TRUSTED_PROXIES:
    application = ProxyHeadersMiddleware(application, settings.TRUSTED_PROXIES)
