"""One request to an MCP endpoint."""

import time
from collections.abc import AsyncIterator

from hosted import calls
from hosted.views import base_url_of
from protocol.errors import ProtocolError
from protocol.mcp.names import Json
from protocol.mcp.server import Client, Posted

# A result, the events of a stream, or None for a message that needs no answer.
Reply = Json | AsyncIterator[bytes] | None


class Call(calls.Call):
    MESSAGE_ID_NAME = "idempotency key"

    posted: Posted
    deadline: float  # by `time.monotonic`: when the call stops waiting for its run
    is_answered = False  # the client has been given a result or an error

    @property
    def dialect(self) -> str:
        return "mcp"

    @property
    def method(self) -> str:
        return self.posted.method

    @property
    def resource(self) -> str:
        if self.snapshot.spec.oidc is None:
            return ""
        try:
            return base_url_of(self.request) + self.snapshot.agent.mcp_path
        except ProtocolError:
            return ""

    @property
    def client(self) -> Client:
        return self.posted.client

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def forget_request(self) -> None:
        super().forget_request()
        self.posted.params.raw = {}


class ToolError(ProtocolError):
    """A refusal that goes back as the tool's result, so that a model can read it and correct its call."""
