"""The mount for the admin and the management API: Django's own handler, with all its middleware."""

import asyncio
from typing import Any

from django.conf import settings
from django.core.handlers.asgi import ASGIHandler

from dragoman.server.deferred import DeferredResponse
from dragoman.server.errors import error_response
from hosted.asgi import Body, Receive, Scope, Send, send_response

IS_HTTPS = settings.PUBLIC_URL.startswith("https://")
DEFERRED = "dragoman.deferred"  # a type of message that never reaches the server
LENGTH_HEADERS = (b"content-length", b"transfer-encoding")


class _Handler(ASGIHandler):
    async def send_response(self, response: Any, send: Any) -> None:
        if isinstance(response, DeferredResponse):
            await send({"type": DEFERRED, "response": response})
        else:
            await super().send_response(response, send)


_django: Any = _Handler()


async def handle(scope: Scope, body: Body | None, receive: Receive, send: Send) -> None:
    if body is None:
        message = f"The request passes the limit of {settings.LIMIT_REQUEST_BYTES} bytes."
        await send_response(error_response(413, "too_large", message), send)
        return
    scope = _with_public_scheme(_with_content_length(scope, body.size))
    deferred: list[DeferredResponse] = []

    async def send_or_defer(message: Scope) -> None:
        if message["type"] == DEFERRED:
            deferred.append(message["response"])
        else:
            await send(message)

    # Django cancels a request whose client has left. A write must finish, and record that it did.
    after_body = receive if scope["method"] in ("GET", "HEAD") else _never
    await _django(scope, _replay_body(body.take(), after_body), send_or_defer)
    for response in deferred:
        await response.send_when_ready(receive, send)


def _with_public_scheme(scope: Scope) -> Scope:
    """Count a request as HTTPS unless the proxy says that its client spoke plain HTTP.

    TLS ends at the proxy. Redirecting the requests of a proxy that says nothing would loop.
    """
    if IS_HTTPS and (b"x-forwarded-proto", b"http") not in scope["headers"]:
        return scope | {"scheme": "https"}
    return scope


def _with_content_length(scope: Scope, length: int) -> Scope:
    """Add Content-Length, without which Django and DRF read a chunked body as empty."""
    headers = [(name, value) for name, value in scope["headers"] if name not in LENGTH_HEADERS]
    headers.append((b"content-length", b"%d" % length))
    return scope | {"headers": headers}


async def _never() -> Scope:
    return await asyncio.Future()


def _replay_body(body: bytes, receive: Receive) -> Receive:
    """A `receive` that first gives the body that has been read already."""
    unread = [{"type": "http.request", "body": body}]

    async def replay() -> Scope:
        if unread:
            return unread.pop()
        return await receive()

    return replay
