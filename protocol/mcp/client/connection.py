"""JSON-RPC over Streamable HTTP, in either generation of MCP."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import httpx
from msgspec import Struct

from plumbing.ids import new_id
from plumbing.json_text import encode, loads
from plumbing.version import installed_version
from protocol.errors import CallError
from protocol.event_stream import EVENT_STREAM, is_event_stream, read_event_stream, read_rest
from protocol.failures import excerpt
from protocol.fields import Fields
from protocol.http import Http
from protocol.mcp import names
from protocol.mcp.client.errors import error_for_message, error_for_response
from protocol.mcp.names import Json

CLIENT_INFO = {"name": "Dragoman", "version": installed_version()}
CAPABILITIES: Json = {"elicitation": {"form": {}, "url": {}}}
_STATELESS_META = {
    names.VERSION_KEY: names.STATELESS_VERSION,
    names.CLIENT_INFO_KEY: CLIENT_INFO,
    names.CLIENT_CAPABILITIES_KEY: CAPABILITIES | {"extensions": {names.TASKS_EXTENSION: {}}},
}
_ENVELOPE_DEPTH = 8  # A reply may repeat the deepest request inside a few more levels.
MAX_FRUITLESS_RESUMPTIONS = 2
SHORTEST_PAUSE = 0.05
LONGEST_PAUSE = 86_400


class Session(Struct, omit_defaults=True):
    """What is agreed with a server. Runs store it by field name."""

    version: str
    id: str = ""  # only after a handshake, and only if the server gives one
    has_tasks: bool = False  # whether it runs a call as a task when it is asked to, as in 2025-11-25

    @property
    def is_stateless(self) -> bool:
        return self.version == names.STATELESS_VERSION


@dataclass
class Request:
    method: str
    params: Json = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict)
    is_call: bool = False  # whether it is the call itself, and not just what the protocol needs around it
    id: str = field(default_factory=new_id)


@dataclass
class _StreamPosition:
    """Where a stream can be resumed, and how long the server wants us to wait first."""

    event_id: str = ""
    pause: float = 0.5


MessageHandler = Callable[[Fields], None]


@dataclass
class Connection:
    url: str
    call_http: Http  # for the call itself, so that its exchange can be kept
    side_http: Http  # for everything else
    headers: Mapping[str, str]  # of every request
    deadline: Callable[[], float]
    max_depth: int
    session: Session = field(default_factory=lambda: Session(""))

    def request(self, request: Request, on_message: MessageHandler | None = None) -> Fields:
        """The request's result. `on_message` gets the server's own requests and notifications."""
        on_message = on_message or self.answer_routine_request
        position = _StreamPosition()
        try:
            with self._post_request(request) as response:
                if request.method == "initialize":
                    self.session.id = _session_id_in(response)
                return self._result_in(response, request, position, on_message)
        except CallError as error:
            if error.code != "disconnected" or not position.event_id or self.session.is_stateless:
                raise
            result = self._resume(request, position, on_message)
            if result is None:
                raise
            return result

    def notify(self, method: str, params: Json | None = None) -> None:
        self._post_message({"method": method} | ({"params": params} if params else {}))

    def respond(self, request_id: Any, result: Json) -> None:
        self._post_message({"id": request_id, "result": result})

    def answer_routine_request(self, message: Fields) -> None:
        """Answer a ping, refuse any other request, and ignore a notification."""
        request_id = message.get("id")
        if request_id is None or self.session.is_stateless:
            return
        with suppress(CallError):
            if message.text("method") == "ping":
                self.respond(request_id, {})
            else:
                error = {"code": names.ErrorCode.METHOD_NOT_FOUND.value, "message": "Method not found"}
                self._post_message({"id": request_id, "error": error})

    def end_session(self) -> None:
        if self.session.id:
            with suppress(CallError), self._open(self.side_http, "DELETE", {}) as response:
                response.read()

    @contextmanager
    def open_stream(self, last_event_id: str = "") -> Iterator[httpx.Response]:
        """The session's own stream, or the rest of a stream that broke off."""
        headers = {"Accept": EVENT_STREAM} | ({"Last-Event-ID": last_event_id} if last_event_id else {})
        with self._open(self.side_http, "GET", headers) as response:
            yield response

    def messages_in(self, response: httpx.Response, position: _StreamPosition | None = None) -> Iterator[Fields]:
        if not is_event_stream(response):
            yield from self._parse(response.read())
            return
        for event in read_event_stream(response):
            if position and event.id.isascii() and event.id.isprintable():
                position.event_id = event.id
            if position and event.retry is not None:
                milliseconds = min(max(event.retry, 0), LONGEST_PAUSE * 1000)
                position.pause = max(milliseconds / 1000, SHORTEST_PAUSE)
            if event.event == "message" and event.data.strip():
                yield from self._parse(event.data)

    def _result_in(
        self, response: httpx.Response, request: Request, position: _StreamPosition, on_message: MessageHandler
    ) -> Fields:
        messages = self.messages_in(response, position)
        for message in messages:
            if message.text("method"):
                on_message(message)
            elif message.get("id") in (request.id, None):
                read_rest(messages, response)
                return _result_of(message, response)
        if is_event_stream(response):
            raise CallError("disconnected", "The server ended its reply without a result.", retryable=True)
        raise CallError("bad_reply", "The server's reply does not answer the request.")

    def _resume(self, request: Request, position: _StreamPosition, on_message: MessageHandler) -> Fields | None:
        """The result, from the rest of its stream. None if the server does not go on with that stream."""
        fruitless = 0
        while fruitless < MAX_FRUITLESS_RESUMPTIONS:
            self._pause(position.pause)
            event_id = position.event_id
            is_resumed = False
            try:
                with self.open_stream(event_id) as response:
                    is_resumed = True
                    return self._result_in(response, request, position, on_message)
            except CallError as error:
                # The refusal of a stream says nothing of the request, which the server has.
                if is_resumed and error.code != "disconnected":
                    raise
            fruitless = fruitless + 1 if position.event_id == event_id else 0
        return None

    def _pause(self, seconds: float) -> None:
        end = time.time() + seconds
        while time.time() < end:
            if self.deadline() <= time.time():
                raise CallError("timeout", "The server did not answer in time.", retryable=True)
            time.sleep(max(0, min(end - time.time(), 1)))

    def _parse(self, text: bytes | str) -> list[Fields]:
        try:
            value = loads(text, self.max_depth + _ENVELOPE_DEPTH)
        except ValueError as error:
            head = text[:100]
            start = excerpt(head if isinstance(head, str) else head.decode(errors="replace"))
            raise CallError("bad_reply", f"The server's reply cannot be read. {error}. It starts: {start!r}") from None
        batch = value if isinstance(value, list) else [value]
        return [Fields(message) for message in batch if isinstance(message, dict)]

    @contextmanager
    def _post_request(self, request: Request) -> Iterator[httpx.Response]:
        params = request.params
        headers = dict(request.headers)
        if self.session.is_stateless:
            params = params | {"_meta": _STATELESS_META}
            headers[names.METHOD_HEADER] = request.method
            if request.method in names.NAME_PARAMS:
                headers[names.NAME_HEADER] = names.encode_header(params[names.NAME_PARAMS[request.method]])
        http = self.call_http if request.is_call else self.side_http
        message = {"id": request.id, "method": request.method, "params": params}
        with self._open(http, "POST", headers, message) as response:
            yield response

    def _post_message(self, message: Json) -> None:
        """Send a notification or a response, to which there is no reply."""
        with self._open(self.side_http, "POST", {}, message) as response:
            if not is_event_stream(response):
                response.read()

    @contextmanager
    def _open(
        self, http: Http, verb: str, own_headers: Mapping[str, str], message: Json | None = None
    ) -> Iterator[httpx.Response]:
        headers = {**self.headers, "Accept": f"application/json, {EVENT_STREAM}", **own_headers}
        if self.session.version:
            headers[names.VERSION_HEADER] = self.session.version
        if self.session.id:
            headers[names.SESSION_HEADER] = self.session.id
        content = None
        if message is not None:
            headers["Content-Type"] = "application/json"
            content = encode({"jsonrpc": "2.0"} | message)
        with http.stream(verb, self.url, content=content, headers=headers) as response:
            if not response.is_success:
                raise error_for_response(response)
            yield response


def _session_id_in(response: httpx.Response) -> str:
    session_id = response.headers.get(names.SESSION_HEADER, "")
    if not (session_id.isascii() and session_id.isprintable()):
        raise CallError("bad_reply", "The server's session id is not printable ASCII.")
    return session_id


def _result_of(message: Fields, response: httpx.Response) -> Fields:
    result = message.child("result")
    if result is not None:
        return result
    if message.get("error") is not None:
        raise error_for_message(message.get("error"), response)
    raise CallError("bad_reply", "The server's reply holds neither a result nor an error.")
