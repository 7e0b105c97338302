"""Listing and calling the tools of an MCP server, in whichever generation it turns out to speak."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from plumbing.json_text import encode
from protocol.errors import CallError
from protocol.failures import excerpt
from protocol.fields import Fields
from protocol.mcp.client.connection import CAPABILITIES, CLIENT_INFO, Connection, Request, Session
from protocol.mcp.client.errors import RpcError
from protocol.mcp.client.open_calls import Answerer, OpenCall
from protocol.mcp.client.results import InputRequired, Reply, ToolResult, ToolTask, read_reply, read_result, read_task
from protocol.mcp.client.tools import Tool, ToolList, argument_headers, read_listing
from protocol.mcp.elicitation import read_elicitation
from protocol.mcp.names import HANDSHAKE_VERSIONS, SERVER_INFO_KEY, STATELESS_VERSION, ErrorCode, Json

T = TypeVar("T")

MAX_PAGES = 200
# A server that gives one of these has understood the request, so its generation and the session are not in doubt.
_UNDERSTOOD = (ErrorCode.INVALID_PARAMS, ErrorCode.HEADER_MISMATCH, ErrorCode.MISSING_CLIENT_CAPABILITY)


class Client:
    """The connection's session starts as what is known of the server, and changes to what works.

    `has_session` says that the handshake, if the version needs one, has been made.
    """

    def __init__(self, connection: Connection, *, has_session: bool = False) -> None:
        self.connection = connection
        self.has_session = has_session or connection.session.is_stateless

    @property
    def session(self) -> Session:
        return self.connection.session

    # Listing

    def list_tools(self, max_bytes: int) -> ToolList:
        greeting = self._connect()
        try:
            entries = self._tool_entries(max_bytes)
        finally:
            self.connection.end_session()
        info = greeting.section("_meta").child(SERVER_INFO_KEY) or greeting.section("serverInfo")
        return read_listing(self.session.version, info, greeting.text("instructions")[:10_000], entries)

    def _tool_entries(self, max_bytes: int) -> list[Fields]:
        entries: list[Fields] = []
        params: Json = {}
        size = 0
        for _ in range(MAX_PAGES):
            try:
                page = self.connection.request(Request("tools/list", params))
            except RpcError as error:
                if error.rpc_code == ErrorCode.METHOD_NOT_FOUND and not params:
                    return []
                raise
            size += len(encode(page.raw))
            if size > max_bytes:
                raise CallError("reply_too_large", f"The list of tools passes the limit of {max_bytes} bytes.")
            entries += page.children("tools")
            if not page.text("nextCursor"):
                return entries
            params = {"cursor": page.text("nextCursor")}
        raise CallError("bad_reply", f"The list of tools goes on for more than {MAX_PAGES} pages.")

    # Calling

    def call_tool(
        self, tool: Tool, arguments: Json, answer: Answerer, responses: Json, request_state: str | None
    ) -> Reply:
        """`responses` and `request_state` follow an `InputRequired`. `answer` is for questions in a session."""

        def send() -> Fields:
            params = {"name": tool.name, "arguments": arguments}
            request = Request("tools/call", params, is_call=True)
            if not self.session.is_stateless:
                if tool.supports_tasks and self.session.has_tasks:
                    request.params["task"] = {}
                return OpenCall(self.connection, request, answer).run()
            request.headers = argument_headers(tool, arguments)
            if responses:
                request.params["inputResponses"] = responses
            if request_state is not None:
                request.params["requestState"] = request_state
            return self.connection.request(request)

        try:
            return read_reply(self._in_session(send))
        except RpcError as error:
            pages = error.data.children("elicitations")
            if error.rpc_code != ErrorCode.URL_ELICITATION_REQUIRED or not pages:
                raise
            return InputRequired({str(number): read_elicitation(page) for number, page in enumerate(pages)})

    def get_task(self, task_id: str, answer: Answerer | None = None) -> ToolResult | ToolTask:
        """The task's result, or else the task as it stands. With no `answer`, it never waits."""
        fields = self._task_request("tasks/get", {"taskId": task_id})
        task = read_task(Fields(fields.raw | {"taskId": task_id}))
        if self.session.is_stateless:
            return read_result(fields.section("result")) if task.status == "completed" else task
        is_over = task.status in ("completed", "failed")
        if not (is_over or (answer and task.status == "input_required")):
            return task
        # In a session, a task's result and its questions both come in reply to `tasks/result`.
        request = Request("tasks/result", {"taskId": task_id}, is_call=True)
        try:
            if answer and not is_over:
                return read_result(OpenCall(self.connection, request, answer).run())
            return read_result(self.connection.request(request))
        except RpcError as error:
            if task.status == "completed":
                raise
            task.message = task.message or error.message
            return task

    def answer_task(self, task_id: str, responses: Json) -> None:
        self._task_request("tasks/update", {"taskId": task_id, "inputResponses": responses})

    def cancel_task(self, task_id: str) -> None:
        self._task_request("tasks/cancel", {"taskId": task_id})

    def _task_request(self, method: str, params: Json) -> Fields:
        return self._in_session(partial(self.connection.request, Request(method, params, is_call=True)))

    # Sessions

    def _in_session(self, send: Callable[[], T]) -> T:
        """Send a request. If it is refused since the session has ended or the server has changed, connect again."""
        if self.has_session:
            try:
                return send()
            except CallError as error:
                if not (error.nothing_ran and error.http_status in (400, 404) and error.rpc_code not in _UNDERSTOOD):
                    raise
        try:
            self._reconnect()
        except CallError as error:
            error.nothing_ran = True
            raise
        return send()

    def _reconnect(self) -> None:
        if self.session.version in HANDSHAKE_VERSIONS:
            try:
                self._shake_hands()
                return
            except CallError as error:
                if not _may_speak_the_other_generation(error):
                    raise
        self._connect()

    def _connect(self) -> Fields:
        """Find out what the server speaks. Returns what it says of itself."""
        try:
            greeting = self._discover()
        except CallError as error:
            if not _may_speak_the_other_generation(error):
                raise
        else:
            if STATELESS_VERSION in greeting.texts("supportedVersions"):
                self.has_session = True
                return greeting
        try:
            return self._shake_hands()
        except CallError as error:
            if error.rpc_code is None and (error.code == "bad_reply" or error.http_status in (404, 405)):
                error.message = f"No MCP server answers here over Streamable HTTP. {error.message}"
            raise

    def _discover(self) -> Fields:
        self.has_session = False
        self.connection.session = Session(STATELESS_VERSION)
        try:
            return self.connection.request(Request("server/discover"))
        except RpcError as error:
            # Behind one address, some instances may be older than others.
            if STATELESS_VERSION not in error.data.texts("supported"):
                raise
        return self.connection.request(Request("server/discover"))

    def _shake_hands(self) -> Fields:
        self.has_session = False
        self.connection.session = Session("")
        params = {"protocolVersion": HANDSHAKE_VERSIONS[0], "capabilities": CAPABILITIES, "clientInfo": CLIENT_INFO}
        greeting = self.connection.request(Request("initialize", params))
        version = greeting.text("protocolVersion")
        if version not in HANDSHAKE_VERSIONS:
            raise CallError("bad_reply", f"It answers with the unknown version {excerpt(version)!r}.")
        self.session.version = version
        task_requests = greeting.section("capabilities").section("tasks").section("requests")
        self.session.has_tasks = task_requests.section("tools").child("call") is not None
        with suppress(RpcError):  # Some servers that keep no session do not know this notification.
            self.connection.notify("notifications/initialized")
        self.has_session = True
        return greeting


def _may_speak_the_other_generation(error: CallError) -> bool:
    """Whether the server did answer, and its answer was not about the credential or its load."""
    has_answered = error.http_status is not None or error.code in ("bad_reply", "disconnected")
    return has_answered and error.code not in ("unauthorized", "rate_limited", "unavailable")
