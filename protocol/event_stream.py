"""Reading and writing server-sent events."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import httpx
from httpx_sse import EventSource, ServerSentEvent

from plumbing.json_text import encode
from protocol.errors import CallError

T = TypeVar("T")

EVENT_STREAM = "text/event-stream"
_GRACE_SECONDS = 0.05
# An SSE comment. Our streams have no `id:` lines: after one, the 0.3 Python client takes a comment for an event.
KEEP_ALIVE = b": keep-alive\n\n"
# JSON allows these in a string, but some readers of event streams take them for the end of a line.
_LINE_BREAKS = {"\x85".encode(): rb"\u0085", "\u2028".encode(): rb"\u2028", "\u2029".encode(): rb"\u2029"}


def is_event_stream(response: httpx.Response) -> bool:
    media_type = response.headers.get("content-type", "").partition(";")[0]
    return media_type.strip().lower() == EVENT_STREAM


def read_event_stream(response: httpx.Response) -> Iterator[ServerSentEvent]:
    """Iterate over the events of a response for which `is_event_stream` is true."""
    response.headers["content-type"] = EVENT_STREAM  # httpx-sse accepts only lower case.
    response.encoding = "utf-8-sig"  # A stream is UTF-8, whatever its header says.
    return EventSource(response).iter_sse()


def write_event(value: Any) -> bytes:
    """An event whose data is the value, as one line of JSON."""
    data = encode(value)
    if not data.isascii():
        for character, escape in _LINE_BREAKS.items():
            data = data.replace(character, escape)
    return b"data: %s\n\n" % data


@contextmanager
def interruptible(response: httpx.Response) -> Iterator[Callable[[], None]]:
    """Gives a function with which another thread can end the reading of a response. After the block it does nothing."""
    connection = _socket_of(response)
    lock = threading.Lock()
    reading = True

    def shut_down_socket() -> None:
        # The read timeout is fixed when the body starts, so only a shutdown can end a read sooner.
        with lock, suppress(OSError):
            if reading and connection and not response.is_closed:
                socket.socket.shutdown(connection, socket.SHUT_RDWR)

    try:
        yield shut_down_socket
    finally:
        with lock:
            reading = False


def read_rest(events: Iterator[T], response: httpx.Response) -> list[T]:
    """Read a stream to its end, so that its connection can be reused. Gives up after a short grace period."""
    rest: list[T] = []
    if response.is_closed or _socket_of(response) is None:
        return rest
    with interruptible(response) as interrupt:
        timer = threading.Timer(_GRACE_SECONDS, interrupt)
        timer.start()
        try:
            with suppress(CallError, httpx.RequestError):
                rest.extend(events)
        finally:
            timer.cancel()
    return rest


def _socket_of(response: httpx.Response) -> socket.socket | None:
    network = response.extensions.get("network_stream")
    return network.get_extra_info("socket") if network else None
