"""Reading an inbound request and writing its replies, in the caller's binding and dialect."""

import re
from abc import ABC, abstractmethod
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from plumbing.json_text import MAX_DEPTH, encode, loads
from plumbing.text import storable
from protocol.a2a.operations import Operation, Send
from protocol.a2a.reading import read_dialect
from protocol.a2a.requests import METHODS
from protocol.a2a.writing import WRITERS, Json, with_optional
from protocol.errors import HTTP_LEVEL_ERROR, Code, ProtocolError, RelayedError
from protocol.event_stream import EVENT_STREAM, write_event
from protocol.fields import Fields
from protocol.types import Dialect, Event, Message, PushConfig, Task, TaskPage

Result = Task | Message | TaskPage | PushConfig | list[PushConfig] | Json | None

_CONFIGS = r"tasks/(?P<taskId>.+)/pushNotificationConfigs"
_ROUTES = [
    (verbs, re.compile(pattern, re.DOTALL), method)
    for verbs, pattern, method in [
        ({"POST"}, r"message:send", "SendMessage"),
        ({"POST"}, r"message:stream", "SendStreamingMessage"),
        ({"GET"}, r"tasks", "ListTasks"),
        ({"POST"}, r"tasks/(?P<id>.+):cancel", "CancelTask"),
        ({"GET", "POST"}, r"tasks/(?P<id>.+):subscribe", "SubscribeToTask"),
        ({"POST"}, _CONFIGS, "CreateTaskPushNotificationConfig"),
        ({"GET"}, _CONFIGS, "ListTaskPushNotificationConfigs"),
        ({"GET"}, _CONFIGS + r"/(?P<id>.+)", "GetTaskPushNotificationConfig"),
        ({"DELETE"}, _CONFIGS + r"/(?P<id>.+)", "DeleteTaskPushNotificationConfig"),
        ({"GET"}, r"tasks/(?P<id>.+)", "GetTask"),
        ({"GET"}, r"extendedAgentCard", "GetExtendedAgentCard"),
        ({"GET"}, r"agent/authenticatedExtendedCard", "GetExtendedAgentCard"),  # 0.2 has no method for it
    ]
]
# A request that is refused unread is parsed for its id only if that is cheap.
_SMALL_BODY_BYTES = 64 * 1024
_LEGACY_STREAMS = ("message/stream", "tasks/sendSubscribe", "tasks/resubscribe")


class Refusal(NamedTuple):
    status: int
    body: bytes
    content_type: str


def _quoted(text: str) -> str:
    return repr(storable(text[:80]))


def _parse(body: bytes, max_depth: int) -> Json:
    try:
        value = loads(body, max_depth)
    except ValueError as error:
        raise ProtocolError(Code.PARSE_ERROR, f"{error}.") from None
    if type(value) is not dict:
        raise ProtocolError(Code.INVALID_REQUEST, "The request must be one JSON object.")
    return value


def _error_details(error: ProtocolError) -> list[Json]:
    if isinstance(error, RelayedError) and isinstance(error.original.data, list):
        return error.original.data
    kind = "type.googleapis.com/google.rpc."
    details: list[Json] = [{"@type": kind + "ErrorInfo", "reason": error.code.name, "domain": "a2a-protocol.org"}]
    if error.field:
        violation = {"field": error.field, "description": error.message}
        details.append({"@type": kind + "BadRequest", "fieldViolations": [violation]})
    return details


class Binding(ABC):
    """One inbound request. `read` parses it, and the other methods write replies to it."""

    # 1.0 suggests application/a2a+json for HTTP+JSON, but its conformance kit requires plain JSON.
    content_type = "application/json"

    def __init__(self, body: bytes, version_header: str, max_depth: int) -> None:
        self.dialect = Dialect.V10
        self.method = ""
        self.request_id: str | float | None = None  # only JSON-RPC has one
        self._body = body
        self._version = version_header.strip()
        self._max_depth = max_depth
        self._is_send = False
        self._may_be_01 = False

    @abstractmethod
    def _params(self) -> Json:
        """Set the method and dialect, and return the method's parameters."""

    @abstractmethod
    def _wrap(self, result: Any) -> Json: ...

    @abstractmethod
    def error(self, error: ProtocolError) -> tuple[int, bytes]:
        """The HTTP status and the JSON of an error."""

    @abstractmethod
    def error_event(self, error: ProtocolError) -> bytes:
        """The last event of a stream that cannot go on."""

    def refuse(self, error: ProtocolError) -> Refusal:
        """Build an error reply. 0.x clients read a streaming method's reply only as events; 1.0 clients prefer JSON."""
        status, body = self.error(error)
        if self.method in _LEGACY_STREAMS:
            return Refusal(status, self.error_event(error), EVENT_STREAM)
        return Refusal(status, body, self.content_type)

    def read(self) -> Operation:
        params = Fields(self._params(), strict=True)
        operation = METHODS[self.dialect][self.method](params, self.dialect)
        self._is_send = isinstance(operation, Send)
        return operation

    def forget_body(self) -> None:
        """Free the request's bytes, once it has been read."""
        self._body = b""

    def adopt(self, dialect: Dialect) -> None:
        """Answer in the dialect that began the task, if the request left that open.

        0.1 and 0.3 spell `tasks/get`, `tasks/cancel` and `tasks/resubscribe` alike, but cannot read each other's parts.
        """
        if self._may_be_01 and dialect == Dialect.V01:
            self.dialect = Dialect.V01

    def result(self, value: Result) -> bytes:
        return encode(self._wrap(self._write(value)))

    def events(self, events: Iterable[Event]) -> bytes:
        writer = WRITERS[self.dialect]
        results = [result for event in events for result in writer.stream(event)]
        return b"".join([write_event(self._wrap(result)) for result in results])

    def _write(self, value: Result) -> Any:
        writer = WRITERS[self.dialect]
        is_10 = self.dialect == Dialect.V10
        match value:
            case Task() if not self._is_send:
                return writer.task(value)
            case Task() | Message():
                return writer.event(value)
            case TaskPage():
                return {
                    "tasks": [writer.task(task) for task in value.tasks],
                    "nextPageToken": value.next_page_token,
                    "pageSize": value.page_size,
                    "totalSize": value.total_size,
                }
            case PushConfig():
                return writer.push_config(value)
            case list():
                configs = [writer.push_config(config) for config in value]
                return {"configs": configs, "nextPageToken": ""} if is_10 else configs
            case None:
                return {} if is_10 else None
        return value

    def _check_version(self, served: Container[Dialect], names: str) -> None:
        if self._version and read_dialect(self._version) not in served:
            message = f"A2A version {_quoted(self._version)} is not supported here. Use {names}."
            raise ProtocolError(Code.VERSION_NOT_SUPPORTED, message)


class JsonRpc(Binding):
    """The method's name decides the dialect; the version header only settles names that two dialects share."""

    def __init__(self, body: bytes, version_header: str, max_depth: int = MAX_DEPTH) -> None:
        super().__init__(body, version_header, max_depth)
        self.dialect = read_dialect(self._version) or Dialect.V10
        self._envelope_read = False

    def _read_envelope(self) -> Json:
        self._envelope_read = True
        request = _parse(self._body, self._max_depth)
        request_id = request.get("id")
        method = request.get("method")
        if request_id is not None and type(request_id) not in (str, int, float):
            raise ProtocolError(Code.INVALID_REQUEST, "id must be a string or a number.")
        self.request_id = request_id
        if type(method) is not str or not method:
            raise ProtocolError(Code.INVALID_REQUEST, "method must be the name of an A2A method.")
        self.method = storable(method[:80])
        if method not in METHODS[self.dialect]:
            guess = Dialect.V03 if "/" in method and not self._version else self.dialect
            self.dialect = next((dialect for dialect, names in METHODS.items() if method in names), guess)
        self._may_be_01 = not self._version and method in METHODS[Dialect.V01]
        return request

    def _params(self) -> Json:
        request = self._read_envelope()
        # Only 0.1 lets a request leave out `jsonrpc`.
        default = "2.0" if self.dialect == Dialect.V01 or self._may_be_01 else None
        if request.get("jsonrpc", default) != "2.0":
            raise ProtocolError(Code.INVALID_REQUEST, 'jsonrpc must be "2.0".')
        self._check_version(METHODS, "1.0, 0.3, 0.2 or 0.1")
        if self.method not in METHODS[self.dialect]:
            raise ProtocolError(Code.METHOD_NOT_FOUND, f"There is no method {_quoted(self.method)}.")
        return Fields(request, strict=True).mapping("params")

    def _wrap(self, result: Any) -> Json:
        return {"jsonrpc": "2.0", "id": self.request_id, "result": result}

    def _error_body(self, error: ProtocolError) -> Json:
        if not self._envelope_read and len(self._body) <= _SMALL_BODY_BYTES:
            with suppress(ProtocolError):
                self._read_envelope()
        if isinstance(error, RelayedError):
            written = with_optional({"code": error.original.code, "message": error.message}, data=error.original.data)
        else:
            details = _error_details(error) if self.dialect == Dialect.V10 else None
            written = with_optional({"code": error.code.rpc, "message": error.message}, data=details)
        return {"jsonrpc": "2.0", "id": self.request_id, "error": written}

    def error(self, error: ProtocolError) -> tuple[int, bytes]:
        status = error.code.http if error.code.rpc == HTTP_LEVEL_ERROR else 200
        return status, encode(self._error_body(error))

    def error_event(self, error: ProtocolError) -> bytes:
        return write_event(self._error_body(error))


class HttpJson(Binding):
    """The HTTP+JSON binding, which we serve in 1.0 only. `path` is decoded, and relative to the agent's base."""

    def __init__(
        self,
        method: str,
        path: str,
        query: Mapping[str, str],
        body: bytes,
        version_header: str,
        max_depth: int = MAX_DEPTH,
    ) -> None:
        super().__init__(body, version_header or query.get("A2A-Version", ""), max_depth)
        self._verb = method.upper()
        self._path = path.strip("/")
        self._query = query
        self._path_ids: Json = {}
        for verbs, pattern, name in _ROUTES:
            match = pattern.fullmatch(self._path)
            if match and self._verb in verbs:
                self.method = name
                self._path_ids = match.groupdict()
                break

    def _params(self) -> Json:
        self._check_version([Dialect.V10], "1.0, or JSON-RPC for older versions")
        if not self.method:
            raise ProtocolError(
                Code.METHOD_NOT_FOUND,
                f"There is no operation {_quoted(f'{self._verb} /{self._path}')}. An agent's address takes JSON-RPC "
                "by POST. Beneath it are /message:send and the agent's card, /.well-known/agent-card.json.",
            )
        if self._verb == "POST":
            params = _parse(self._body, self._max_depth) if self._body else {}
        else:
            params = {name: value for name, value in self._query.items() if value}
        if self._path_ids:  # The ids in the path override any in the parameters.
            params.pop("taskId", None)
            params.pop("task_id", None)
            if self._verb != "POST":
                params.pop("id", None)
            params.update(self._path_ids)
        return params

    def _wrap(self, result: Any) -> Json:
        return result

    def _error_body(self, error: ProtocolError) -> Json:
        status = {
            "code": error.code.http,
            "status": error.code.grpc,
            "message": error.message,
            "details": _error_details(error),
        }
        return {"error": status}

    def error(self, error: ProtocolError) -> tuple[int, bytes]:
        return error.code.http, encode(self._error_body(error))

    def error_event(self, error: ProtocolError) -> bytes:
        return b"event: error\n" + write_event(self._error_body(error))


def push_request(config: PushConfig, dialect: Dialect, event: Event, task: Task) -> tuple[dict[str, str], bytes]:
    """The headers and body of a webhook delivery. `task` is the task as it stands after the event."""
    is_10 = dialect == Dialect.V10
    headers = {"Content-Type": "application/a2a+json" if is_10 else "application/json"}
    if config.token:
        headers["X-A2A-Notification-Token"] = config.token
    if config.credentials:
        headers["Authorization"] = f"{config.scheme or 'Bearer'} {config.credentials}"
    # 1.0 pushes the event itself. The older dialects push the whole task.
    payload = WRITERS[dialect].event(event if is_10 else task)
    return headers, encode(payload)
