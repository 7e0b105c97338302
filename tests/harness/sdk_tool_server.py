"""An MCP server on the official SDK, for workflows to call."""

from typing import Annotated

import anyio
from mcp.server.mcpserver import Context, Elicit, Image, MCPServer, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.request_state import RequestStateSecurity
from mcp.types import EmbeddedResource, ResourceLink, TextResourceContents
from pydantic import BaseModel, Field
from starlette.responses import JSONResponse

from tests.harness.servers import Asgi
from tests.harness.tool_servers import HANDSHAKE, STATELESS


class Customer(BaseModel):
    id: int
    name: str


class Booking(BaseModel):
    guests: int
    window: bool = False


class SdkServer(Asgi):
    """A small CRM. With the version HANDSHAKE, it refuses the stateless version as the SDK's 1.x releases do."""

    def __init__(self, version=STATELESS, state_seconds=600, **transport):
        self.version = version
        self.requests = []  # the HTTP method and the headers of each
        self.calls = []
        self.canceled = []
        security = RequestStateSecurity.ephemeral(ttl=state_seconds)
        self.mcp = MCPServer("CRM", version="3.1", log_level="CRITICAL", request_state_security=security)
        self._add_tools()
        self.app = self.mcp.streamable_http_app(**transport)
        super().__init__(self._serve, interface="asgi3")
        self.url += "/mcp"

    async def _serve(self, scope, receive, send):
        app = self.app
        if scope["type"] == "http":
            headers = {name.decode(): value.decode() for name, value in scope["headers"]}
            self.requests.append((scope["method"], headers))
            if self.version == HANDSHAKE and headers.get("mcp-protocol-version") == STATELESS:
                error = {"code": -32600, "message": "Bad Request: Missing session ID"}
                app = JSONResponse({"jsonrpc": "2.0", "id": "server-error", "error": error}, 400)
        await app(scope, receive, send)

    def _add_tools(self):
        tool = self.mcp.tool

        @tool()
        def find_customer(
            name: str, region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})] = "eu"
        ) -> Customer:
            """Find a customer by name."""
            self.calls.append((name, region))
            if name == "nobody":
                raise ToolError("There is no such customer.")
            return Customer(id=7, name=name)

        @tool(structured_output=False)
        def report():
            """A report, with its files."""
            notes = TextResourceContents(uri="file:///reports/q%201.csv", mime_type="text/csv", text="a,é")
            return [
                "Here it is.",
                Image(data=b"PNG", format="png"),
                EmbeddedResource(resource=notes),
                ResourceLink(uri="https://example.com/full.pdf", name="full.pdf"),
            ]

        def ask_for_details(place: str):
            return Elicit(f"How many guests at {place}?", Booking)

        @tool()
        def book(place: str, booking: Annotated[Booking, Resolve(ask_for_details)]) -> str:
            """Book a table."""
            self.calls.append((place, booking.guests, booking.window))
            return f"{booking.guests} at {place}"

        @tool()
        def session(ctx: Context) -> str:
            """The id of the call's session."""
            return ctx.headers.get("mcp-session-id", "")

        @tool()
        async def hang() -> str:
            """Never answers."""
            self.calls.append("hang")
            try:
                await anyio.sleep(60)
            finally:
                self.canceled.append("hang")
            return ""
