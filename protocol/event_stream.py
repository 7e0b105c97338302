"""Reading and writing server-sent events."""

from collections.abc import Iterator
from typing import Any

import httpx
from httpx_sse import EventSource, ServerSentEvent

from plumbing.json_text import encode

EVENT_STREAM = "text/event-stream"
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
