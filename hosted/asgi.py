"""The ASGI handler of the routes that callers use.

Django's own runs every middleware and signal for each request, and keeps a thread and a connection for as long as
the request is open. This one only reads the body, finds the view, and sends what it returns.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from io import BytesIO
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from django.conf import settings
from django.core.handlers.asgi import ASGIRequest
from django.http import HttpResponseBase
from django.urls import Resolver404, get_resolver

from plumbing import affinity, memory

Scope = dict[str, Any]
Receive = Callable[[], Awaitable[dict[str, Any]]]
Send = Callable[[dict[str, Any]], Awaitable[None]]


LARGEST_BODY_IN_MEMORY = 256 * 1024  # a larger one waits in a temporary file until its caller is known
PIECE_BYTES = 64 * 1024


class Gone(Exception):
    """The caller hung up before its request was whole."""


@dataclass
class Body:
    file: IO[bytes]
    size: int = 0

    def take(self) -> bytes:
        """The content. It can be taken once."""
        with self.file:
            self.file.seek(0)
            return self.file.read()


async def read_body(scope: Scope, receive: Receive) -> Body | None:
    """None as soon as it is known to pass the limit."""
    limit = settings.LIMIT_REQUEST_BYTES
    if any(name == b"content-length" and int(value) > limit for name, value in scope["headers"]):
        return None
    body = Body(SpooledTemporaryFile(LARGEST_BODY_IN_MEMORY))  # noqa: SIM115
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            body.file.close()
            raise Gone
        body.size += body.file.write(message.get("body", b""))
        if body.size > limit:
            body.file.close()
            return None
        if not message.get("more_body"):
            return body


class UrlconfHandler:
    """Serves one URLconf of async views. Its `handler404` takes the request alone, and answers the other paths.

    A view finds the body in `request.META["dragoman.body"]`. It is None if it passed LIMIT_REQUEST_BYTES.
    """

    def __init__(self, urlconf: str) -> None:
        self.resolver = get_resolver(urlconf)
        # This imports the views too, so that the first caller does not wait for them.
        self.not_found = self.resolver.resolve_error_handler(404)

    async def __call__(self, scope: Scope, body: Body | None, receive: Receive, send: Send) -> None:
        affinity.share_core()
        request = _request_of(scope, body)
        # When the caller goes away, only the waiting stops: what has been handed to the database goes on.
        task = asyncio.current_task()
        assert task
        disconnect = asyncio.ensure_future(receive() if body is not None else asyncio.Event().wait())
        disconnect.add_done_callback(lambda waited: waited.cancelled() or task.cancel())
        reservation = memory.Reservation(memory.requests)
        try:
            with memory.charging(reservation):
                await send_response(await self._respond(request), send, disconnect.cancel)
        except asyncio.CancelledError:
            if not disconnect.done():
                raise
        finally:
            disconnect.cancel()
            reservation.release()

    async def _respond(self, request: ASGIRequest) -> HttpResponseBase:
        try:
            match = self.resolver.resolve(request.path_info)
        except Resolver404:
            return self.not_found(request)
        return await match.func(request, **match.kwargs)


def _request_of(scope: Scope, body: Body | None) -> ASGIRequest:
    # Django raises on a malformed content type, so the header is put back only after Django has read the others.
    headers = []
    content_type = b""
    for header in scope["headers"]:
        if header[0] == b"content-type":
            content_type = header[1]
        else:
            headers.append(header)
    request = ASGIRequest(scope | {"headers": headers}, BytesIO())
    request.META["CONTENT_TYPE"] = content_type.decode("latin-1")
    request.META["dragoman.body"] = body
    return request


async def send_response(response: Any, send: Send, on_last: Callable[[], object] = bool) -> None:
    headers = [(name.encode(), value.encode()) for name, value in response.items()]
    start = {"type": "http.response.start", "status": response.status_code, "headers": headers}
    last = b""
    if response.streaming:
        await send(start)
        async for frames in response.streaming_content:
            await _send_in_pieces(frames, send)
            del frames  # the wait for the next ones may be long
    else:
        last = response.content
        headers.append((b"Content-Length", b"%d" % len(last)))
        await send(start)
        if len(last) > PIECE_BYTES:
            await _send_in_pieces(last, send)
            last = b""
    on_last()
    await send({"type": "http.response.body", "body": last})


async def _send_in_pieces(content: bytes, send: Send) -> None:
    """The server takes each piece only when the caller has read enough of the one before."""
    for start in range(0, len(content), PIECE_BYTES):
        piece = {"type": "http.response.body", "body": content[start : start + PIECE_BYTES], "more_body": True}
        await send(piece)
