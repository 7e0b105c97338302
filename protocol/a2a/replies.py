"""Reading the events in an agent's HTTP response, which is one JSON document or a stream."""

from collections.abc import Callable, Iterator
from typing import Any

import httpx

from plumbing.json_text import loads
from protocol.a2a.reading import read_event
from protocol.errors import CallError, ProtocolError
from protocol.event_stream import is_event_stream, read_event_stream
from protocol.failures import error_for_refusal, error_for_reply, excerpt
from protocol.types import Event

Adapter = Callable[[Any], Any]  # brings a result into a shape that `read_event` knows

_ENVELOPE_DEPTH = 8  # A reply may repeat the deepest request inside a few more levels.


def _parse(text: bytes | str, max_depth: int) -> Any:
    try:
        return loads(text, max_depth + _ENVELOPE_DEPTH)
    except ValueError as error:
        head = text[:100]
        start = excerpt(head if isinstance(head, str) else head.decode(errors="replace"))
        raise CallError("bad_reply", f"The agent's reply cannot be read. {error}. It starts: {start!r}") from None


def _event_in(reply: Any, response: httpx.Response, adapt: Adapter | None) -> Event | None:
    if type(reply) is not dict:
        return None
    if reply.get("error") and reply.get("result") is None and "status" not in reply:
        raise error_for_reply(reply["error"], response)
    try:
        result = reply.get("result", reply)
        return read_event(adapt(result) if adapt else result)
    except ProtocolError as error:
        raise CallError("bad_reply", f"The agent's reply cannot be read: {error.message}") from None


def _streamed_events(response: httpx.Response, max_depth: int, adapt: Adapter | None) -> Iterator[Event]:
    for frame in read_event_stream(response):
        data = frame.data.strip()
        if not data.startswith("{"):  # pings, empty events and end marks
            if frame.event == "error":
                raise error_for_reply(data, response)
            continue
        reply = _parse(data, max_depth)
        event = _event_in(reply, response, adapt)
        if event:
            yield event
        elif frame.event == "error":
            raise error_for_reply(reply, response)


def read_events(response: httpx.Response, max_depth: int, adapt: Adapter | None = None) -> Iterator[Event]:
    """Yield the events of a response, skipping anything else. Raises CallError for an error in any form."""
    if not response.is_success:
        raise error_for_refusal(response, error_for_reply)
    if is_event_stream(response):
        yield from _streamed_events(response, max_depth, adapt)
        return
    body = response.read()
    if body:
        event = _event_in(_parse(body, max_depth), response, adapt)
        if event:
            yield event
