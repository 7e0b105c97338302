"""Reading a message that a client has posted, and writing the replies to it, in either generation of MCP."""

import re
import secrets
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from plumbing.json_text import MAX_DEPTH, loads
from plumbing.text import storable
from protocol.errors import Code, ProtocolError
from protocol.fields import Fields
from protocol.mcp import names
from protocol.mcp.names import HANDSHAKE_VERSIONS, STATELESS_VERSION, ErrorCode, Json

VERSIONS = (STATELESS_VERSION, *HANDSHAKE_VERSIONS)
VERSION_WITHOUT_HEADER = "2025-03-26"
_SESSION_ID = re.compile(rf"(?P<version>{'|'.join(HANDSHAKE_VERSIONS)})\.(?P<forms>[01])\.[0-9a-f]{{32}}")
_JSON_RPC_CODES = {
    Code.PARSE_ERROR: ErrorCode.PARSE_ERROR,
    Code.INVALID_REQUEST: ErrorCode.INVALID_REQUEST,
    Code.METHOD_NOT_FOUND: ErrorCode.METHOD_NOT_FOUND,
    Code.INVALID_PARAMS: ErrorCode.INVALID_PARAMS,
    Code.TASK_NOT_FOUND: ErrorCode.INVALID_PARAMS,
    Code.TASK_NOT_CANCELABLE: ErrorCode.INVALID_PARAMS,
    Code.UNSUPPORTED_OPERATION: ErrorCode.INVALID_PARAMS,
    Code.INTERNAL_ERROR: ErrorCode.INTERNAL_ERROR,
}
# A request that is refused unread is parsed for its id only if that is cheap.
_SMALL_BODY_BYTES = 64 * 1024


class BadRequest(ProtocolError):
    """A request that MCP refuses with HTTP 400 and an error code of its own."""

    def __init__(self, rpc_code: ErrorCode, message: str, data: Json | None = None) -> None:
        super().__init__(Code.INVALID_REQUEST, message)
        self.rpc_code = rpc_code
        self.data = data


class Client(NamedTuple):
    """What is known of the client that sent a message."""

    version: str
    takes_forms: bool = False
    takes_tasks: bool = False  # it has declared the extension. In 2025-11-25, each call asks for its task instead
    session_id: str = ""

    @property
    def is_stateless(self) -> bool:
        return self.version == STATELESS_VERSION


def start_session(initialize: Fields) -> Client:
    """The session's id holds all that the handshake agreed on, so that any process can serve it and nothing is stored.

    The id needs no signature, since it grants nothing.
    """
    wanted = initialize.text("protocolVersion")
    version = wanted if wanted in HANDSHAKE_VERSIONS else HANDSHAKE_VERSIONS[0]
    takes_forms = _takes_forms(initialize.mapping("capabilities"))
    return Client(version, takes_forms, session_id=f"{version}.{takes_forms:d}.{secrets.token_hex(16)}")


def _takes_forms(capabilities: Json) -> bool:
    modes = capabilities.get("elicitation")
    return type(modes) is dict and ("form" in modes or "url" not in modes)


def _quoted(value: Any) -> str:
    return repr(storable(str(value)[:80]))


def _unsupported(version: str) -> BadRequest:
    message = f"MCP version {_quoted(version)} is not supported. Use one of {', '.join(VERSIONS)}."
    return BadRequest(ErrorCode.UNSUPPORTED_VERSION, message, {"supported": VERSIONS, "requested": version})


def check_header(headers: Mapping[str, str], name: str, expected: str | None) -> None:
    """Refuse a request whose header differs from its body, since a proxy may have routed it by the header."""
    header = headers.get(name)
    with suppress(ValueError):
        if (header and names.decode_header(header.strip())) == expected:
            return
    problem = "is missing" if header is None else "does not match the request's body"
    raise BadRequest(ErrorCode.HEADER_MISMATCH, f"The header {name} {problem}.")


class Posted:
    """One message from a client: a request, a notification, or a response to a request of ours."""

    def __init__(self, headers: Mapping[str, str], max_depth: int = MAX_DEPTH) -> None:
        self.headers = headers  # by name, in any case
        self.id: str | float | None = None  # a notification has none
        self.method = ""  # a response has none
        self.params = Fields({}, strict=True)  # of a response, the result
        self.meta: Json = {}
        self.client = Client(VERSION_WITHOUT_HEADER)
        self._max_depth = max_depth
        self._is_parsed = False

    def read(self, body: bytes) -> None:
        message = self._parse(body)
        if message.get("jsonrpc") != "2.0":
            raise ProtocolError(Code.INVALID_REQUEST, 'jsonrpc must be "2.0".')
        if self.method:
            self.params = Fields(Fields(message, strict=True).mapping("params"), strict=True)
        elif self.id is not None and "method" not in message and ("result" in message or "error" in message):
            self.params = Fields(Fields(message).mapping("result"), strict=True)
        else:
            raise ProtocolError(Code.INVALID_REQUEST, "method must be the name of an MCP method.")
        self.meta = self.params.mapping("_meta")
        self.client = self._read_client()

    def _parse(self, body: bytes) -> Json:
        self._is_parsed = True
        try:
            message = loads(body, self._max_depth)
        except ValueError as error:
            raise ProtocolError(Code.PARSE_ERROR, f"{error}.") from None
        if type(message) is not dict:
            raise ProtocolError(Code.INVALID_REQUEST, "Post one JSON-RPC message at a time, as an object.")
        if "id" in message and type(message["id"]) not in (str, int, float):
            raise ProtocolError(Code.INVALID_REQUEST, "id must be a string or a number.")
        self.id = message.get("id")
        self.method = storable(Fields(message).text("method"), 80)
        return message

    def _read_client(self) -> Client:
        in_header = self.headers.get(names.VERSION_HEADER)
        in_body = self.meta.get(names.VERSION_KEY)
        if in_body is None or in_body in HANDSHAKE_VERSIONS:
            if self.method == "initialize":
                return start_session(self.params)
            if in_header is None or in_header in HANDSHAKE_VERSIONS:
                return self._client_of_session(in_header or VERSION_WITHOUT_HEADER)
        if in_body is None and in_header and in_header != STATELESS_VERSION:
            raise _unsupported(in_header)
        if self.id is None or not self.method:
            return Client(STATELESS_VERSION)
        return self._stateless_client(in_body)

    def _client_of_session(self, version: str) -> Client:
        session_id = self.headers.get(names.SESSION_HEADER)
        if not session_id:
            return Client(version)
        session = _SESSION_ID.fullmatch(session_id)
        if session is None:
            raise ProtocolError(Code.AGENT_NOT_FOUND, "This server did not start that session. Initialize again.")
        return Client(session["version"], session["forms"] == "1", session_id=session_id)

    def _stateless_client(self, version: Any) -> Client:
        capabilities = self.meta.get(names.CLIENT_CAPABILITIES_KEY)
        if type(version) is not str or type(capabilities) is not dict:
            message = f"params._meta must have {names.VERSION_KEY} and {names.CLIENT_CAPABILITIES_KEY}."
            raise BadRequest(ErrorCode.INVALID_PARAMS, message)
        check_header(self.headers, names.VERSION_HEADER, version)
        if version != STATELESS_VERSION:
            raise _unsupported(version)
        check_header(self.headers, names.METHOD_HEADER, self.method)
        name = self.params.raw.get(names.NAME_PARAMS.get(self.method, ""))
        if type(name) is str:
            check_header(self.headers, names.NAME_HEADER, name)
        extensions = capabilities.get("extensions")
        takes_tasks = type(extensions) is dict and names.TASKS_EXTENSION in extensions
        return Client(version, _takes_forms(capabilities), takes_tasks)

    @property
    def progress_token(self) -> str | float | None:
        token = self.meta.get("progressToken")
        return token if type(token) in (str, int, float) else None

    def input_responses(self) -> dict[str, Fields]:
        responses = self.params.mapping("inputResponses")
        if not all(type(response) is dict for response in responses.values()):
            raise self.params.invalid("inputResponses", "must hold only objects")
        return {key: Fields(response, strict=True) for key, response in responses.items()}

    def result(self, result: Json) -> Json:
        if self.client.is_stateless:
            result.setdefault("resultType", "complete")
        return {"jsonrpc": "2.0", "id": self.id, "result": result}

    def progress(self, count: int, text: str) -> Json:
        params = {"progressToken": self.progress_token, "progress": count, "message": text}
        return {"jsonrpc": "2.0", "method": "notifications/progress", "params": params}

    def read_id(self, body: bytes) -> None:
        """Find the id of a request that is refused before it was read."""
        if not self._is_parsed and len(body) <= _SMALL_BODY_BYTES:
            with suppress(ProtocolError):
                self._parse(body)

    def error(self, error: ProtocolError) -> Json:
        """An error that JSON-RPC has no code for, such as a missing key, takes its HTTP status as its code."""
        written: Json = {"code": _JSON_RPC_CODES.get(error.code, error.code.http), "message": error.message}
        if isinstance(error, BadRequest):
            written["code"] = error.rpc_code
            if error.data:
                written["data"] = error.data
        return {"jsonrpc": "2.0", "id": self.id, "error": written}

    def status_of(self, error: ProtocolError) -> int:
        if error.code not in _JSON_RPC_CODES or error.code in (Code.PARSE_ERROR, Code.INVALID_REQUEST):
            return error.code.http
        if self.id is None or not self.method:
            return 400
        # In the handshake's generation, 404 would tell the client that its session is over.
        if error.code == Code.METHOD_NOT_FOUND and self.client.is_stateless:
            return 404
        return 200
