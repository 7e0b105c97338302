"""Calling an agent, in whichever dialect it turns out to speak."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from itertools import chain
from typing import TypeGuard
from urllib.parse import quote, urlsplit

import httpx
from msgspec.structs import replace

from plumbing.ids import new_id
from plumbing.json_text import MAX_DEPTH, encode
from protocol.a2a import rest03
from protocol.a2a.card import Interface
from protocol.a2a.extensions import extensions_header, extensions_in
from protocol.a2a.replies import read_events
from protocol.a2a.rest03 import is_rest03
from protocol.a2a.writing import WRITERS, Json, with_optional
from protocol.errors import CallError, Code
from protocol.event_stream import is_event_stream, read_rest
from protocol.http import Http
from protocol.types import (
    INTERRUPTED,
    SETTLED,
    ArtifactUpdate,
    Dialect,
    Event,
    Message,
    SendOptions,
    State,
    Status,
    StatusUpdate,
    Task,
)

_NOT_UNDERSTOOD = {Code.METHOD_NOT_FOUND.rpc, Code.INVALID_REQUEST.rpc, Code.VERSION_NOT_SUPPORTED.rpc}
_NOT_UNDERSTOOD_STATUSES = {400, 404, 405, 406, 415, 422, 501}


def _may_accept_another_form(error: CallError, stream: bool) -> bool:
    """Whether the agent did nothing, and might accept the same request in another form."""
    if not error.nothing_ran:
        return False
    if error.rpc_code is None:
        return error.http_status in _NOT_UNDERSTOOD_STATUSES
    return error.rpc_code in _NOT_UNDERSTOOD or (stream and error.rpc_code == Code.UNSUPPORTED_OPERATION.rpc)


def _path_segment(text: str) -> str:
    if not text.strip("."):
        return "%2E" * len(text)  # A bare "." or ".." would be resolved as a relative path.
    return quote(text, safe="", errors="replace")


def _rest_url(interface: Interface, path: str) -> str:
    prefix = ""
    if is_rest03(interface):
        prefix = "/v1"
    elif interface.tenant:
        prefix = f"/{_path_segment(interface.tenant)}"
    base = urlsplit(interface.url)
    return base._replace(path=f"{base.path.rstrip('/')}{prefix}/{path}").geturl()


def _with_task_ids(events: Iterator[Event], sent: Message) -> Iterator[Event]:
    """Fill in the ids that 0.1 events lack. Its servers often give every artifact the index 0, so names count too."""
    artifact_ids_by_index: dict[int, str] = {}
    for event in events:
        if isinstance(event, Task):
            event.id = event.id or sent.task_id
        else:
            event.task_id = event.task_id or sent.task_id
        event.context_id = event.context_id or sent.context_id
        if isinstance(event, ArtifactUpdate):
            artifact = event.artifact
            if not event.append:
                artifact_ids_by_index[event.index] = f"{artifact.id}:{artifact.name}" if artifact.name else artifact.id
            artifact.id = artifact_ids_by_index.get(event.index, artifact.id)
        yield event


def _adds_to_the_answer(event: Event) -> bool:
    return isinstance(event, ArtifactUpdate) or (isinstance(event, Task) and event.status.state in SETTLED)


def _is_interrupted_task(event: Event, task_id: str) -> TypeGuard[Task]:
    return isinstance(event, Task) and event.id == task_id and event.status.state in INTERRUPTED


def _until_settled(events: Iterator[Event], response: httpx.Response, sent: Message) -> Iterator[Event]:
    """Yield a stream's events until the task ends or asks for input."""
    for position, event in enumerate(events):
        if position == 0 and _is_interrupted_task(event, sent.task_id):
            # A stream starts with the task as it stands, which is still asking what we have just answered.
            event.status = Status(State.WORKING)
        if isinstance(event, Task | StatusUpdate) and event.status.state in SETTLED:
            # Our caller may stop at this event, so any artifacts or snapshot that follow it are yielded first.
            yield from filter(_adds_to_the_answer, read_rest(events, response))
            yield event
            return
        yield event


class Client:
    """An A2A client. `interface` and `streaming` start as the card announces them, and change to what works."""

    def __init__(
        self,
        http: Http,
        interface: Interface,
        *,
        streaming: bool,
        headers: Mapping[str, str] = {},
        extensions: Sequence[str] = (),
        max_depth: int = MAX_DEPTH,
    ) -> None:
        self.http = http
        self.interface = interface
        self.streaming = streaming
        self.headers = headers
        self.extensions = list(extensions)
        self.max_depth = max_depth
        self.activated: list[str] = []  # the extensions that the agent says it has switched on

    def send(
        self, message: Message, *, new_task_id: str, options: SendOptions | None = None
    ) -> Generator[Event, None, None]:
        """Send a message and yield at least one event. If the events end before the task settles, call `get`.

        `new_task_id` names a new task and a new conversation in 0.1, where the caller chooses those ids.
        """
        message = replace(
            message,
            id=message.id or new_id(),
            extensions=message.extensions or self.extensions,
        )
        options = options or SendOptions()
        self.extensions += [uri for uri in options.extensions if uri not in self.extensions]
        stream_modes = (True, False) if self.streaming else (False,)
        refusals: list[CallError] = []
        for interface in self._interfaces_to_try():
            for stream in stream_modes:
                with closing(self._send(interface, stream, message, options, new_task_id)) as events:
                    try:
                        first = next(events)
                    except CallError as error:
                        if not _may_accept_another_form(error, stream):
                            raise
                        refusals.append(error)
                        if error.rpc_code == Code.VERSION_NOT_SUPPORTED.rpc:
                            break
                        continue
                    self.interface = interface
                    self.streaming = stream
                    try:
                        yield first
                        yield from events
                    except CallError as error:
                        error.nothing_ran = False
                        raise
                    return
        # The most useful refusal is one from a dialect in which the agent knew the method.
        raise min(refusals, key=lambda error: error.rpc_code == Code.METHOD_NOT_FOUND.rpc)

    def get(self, task_id: str) -> Task:
        task = self._get_or_cancel(task_id, cancel=False)
        if task is None:
            raise CallError("bad_reply", "The agent was asked for a task, and answered with something else.")
        return task

    def cancel(self, task_id: str) -> Task:
        """Ask the agent to cancel a task, and return the task. It may still be working."""
        return self._get_or_cancel(task_id, cancel=True) or self.get(task_id)

    def _interfaces_to_try(self) -> Iterator[Interface]:
        first = self.interface
        yield first
        dialects = list(WRITERS) if first.binding == "JSONRPC" else [Dialect.V10, Dialect.V03]
        for dialect in dialects:
            if dialect != first.dialect:
                yield replace(first, dialect=dialect)

    def _events(self, interface: Interface, response: httpx.Response) -> Iterator[Event]:
        adapt = rest03.as_json_rpc if is_rest03(interface) else None
        return read_events(response, self.max_depth, adapt)

    def _send(
        self, interface: Interface, stream: bool, message: Message, options: SendOptions, new_task_id: str
    ) -> Generator[Event, None, None]:
        writer = WRITERS[interface.dialect]
        is_01 = interface.dialect == Dialect.V01
        sent = message
        if is_01 and not message.task_id:
            sent = replace(message, task_id=new_task_id, context_id=message.context_id or new_task_id)
        method = writer.stream_method if stream else writer.send_method
        path = "message:stream" if stream else "message:send"
        write_params = rest03.send_params if is_rest03(interface) else writer.send_params
        params = write_params(sent, options, stream=stream)
        with self._request(interface, method, path, params, stream) as response:
            self.activated = extensions_in(response.headers)
            events = self._events(interface, response)
            if is_01:
                events = _with_task_ids(events, sent)
            first = next(events, None)
            if first is None:
                problem = "The agent's reply holds neither a task nor a message."
                raise CallError("bad_reply", problem, retryable=is_event_stream(response))
            if isinstance(first, Task) and not first.id and first.status.state not in SETTLED:
                raise CallError("bad_reply", "The agent's reply holds an unfinished task with no id.")
            if is_event_stream(response):
                yield from _until_settled(chain([first], events), response, message)
            else:
                yield first

    def _get_or_cancel(self, task_id: str, *, cancel: bool) -> Task | None:
        path = f"tasks/{_path_segment(task_id)}"
        if cancel:
            path += ":cancel"
        refusals: list[CallError] = []
        for interface in self._interfaces_to_try():
            writer = WRITERS[interface.dialect]
            method = writer.cancel_method if cancel else writer.get_method
            try:
                with self._request(interface, method, path, {"id": task_id}) as response:
                    event = next(self._events(interface, response), None)
            except CallError as error:
                if interface.binding != "JSONRPC" and error.http_status == 404 and error.rpc_code is None:
                    error.code = "task_not_found"
                if not _may_accept_another_form(error, stream=False):
                    raise
                refusals.append(error)
                continue
            self.interface = interface
            if isinstance(event, StatusUpdate):
                event = Task(event.task_id, event.context_id, event.status)
            if not isinstance(event, Task):
                return None
            event.id = event.id or task_id
            return event
        raise refusals[0]

    @contextmanager
    def _request(
        self, interface: Interface, method: str, path: str, params: Json, stream: bool = False
    ) -> Iterator[httpx.Response]:
        """Send `params` to the JSON-RPC `method` or the HTTP+JSON `path`, whichever the interface takes."""
        url = interface.url
        body: Json | None = params
        if interface.dialect == Dialect.V10:
            with_optional(params, tenant=interface.tenant)
        if interface.binding == "JSONRPC":
            body = {"jsonrpc": "2.0", "id": new_id(), "method": method, "params": params}
        else:
            url = _rest_url(interface, path)
            if method == WRITERS[interface.dialect].get_method:
                body = None
        headers = self._headers(interface, stream)
        verb = "GET"
        content = None
        if body is not None:
            verb = "POST"
            content = encode(body)
            headers["Content-Type"] = "application/json"
        try:
            with self.http.stream(verb, url, content=content, headers=headers) as response:
                yield response
        except (httpx.DecodingError, httpx.InvalidURL) as error:
            raise CallError("bad_reply", f"The agent's reply cannot be used: {error}") from error
        except httpx.RequestError as error:
            unsent = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            raise CallError("unavailable", f"The call failed: {error}", retryable=True, nothing_ran=unsent) from error

    def _headers(self, interface: Interface, stream: bool) -> dict[str, str]:
        headers = dict(self.headers)
        headers["A2A-Version"] = str(interface.dialect)
        if stream:
            headers["Accept"] = "text/event-stream, application/json"
        else:
            headers["Accept"] = "application/json, application/a2a+json"
        if self.extensions:
            headers[extensions_header(interface.dialect)] = ",".join(self.extensions)
        return headers
