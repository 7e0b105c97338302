"""The errors that we return to callers, and the errors of our own outbound calls."""

from enum import Enum
from typing import Any

from msgspec import Struct

HTTP_LEVEL_ERROR = -32000  # the JSON-RPC code of the errors that the specification leaves to HTTP


class Code(Enum):
    """Each error's JSON-RPC code, HTTP status and gRPC status. A member's name is its `ErrorInfo` reason."""

    PARSE_ERROR = (-32700, 400, "INVALID_ARGUMENT")
    INVALID_REQUEST = (-32600, 400, "INVALID_ARGUMENT")
    METHOD_NOT_FOUND = (-32601, 404, "NOT_FOUND")
    INVALID_PARAMS = (-32602, 400, "INVALID_ARGUMENT")
    INTERNAL_ERROR = (-32603, 500, "INTERNAL")
    TASK_NOT_FOUND = (-32001, 404, "NOT_FOUND")
    TASK_NOT_CANCELABLE = (-32002, 400, "FAILED_PRECONDITION")
    PUSH_NOTIFICATION_NOT_SUPPORTED = (-32003, 400, "FAILED_PRECONDITION")
    UNSUPPORTED_OPERATION = (-32004, 400, "FAILED_PRECONDITION")
    CONTENT_TYPE_NOT_SUPPORTED = (-32005, 400, "INVALID_ARGUMENT")
    INVALID_AGENT_RESPONSE = (-32006, 500, "INTERNAL")
    EXTENSION_SUPPORT_REQUIRED = (-32008, 400, "FAILED_PRECONDITION")
    VERSION_NOT_SUPPORTED = (-32009, 400, "FAILED_PRECONDITION")
    # The specification leaves these to HTTP, so JSON-RPC replies carry their status too.
    UNAUTHENTICATED = (HTTP_LEVEL_ERROR, 401, "UNAUTHENTICATED")
    PERMISSION_DENIED = (HTTP_LEVEL_ERROR, 403, "PERMISSION_DENIED")
    AGENT_NOT_FOUND = (HTTP_LEVEL_ERROR, 404, "NOT_FOUND")
    REQUEST_TOO_LARGE = (HTTP_LEVEL_ERROR, 413, "RESOURCE_EXHAUSTED")
    RATE_LIMITED = (HTTP_LEVEL_ERROR, 429, "RESOURCE_EXHAUSTED")
    BUDGET_EXCEEDED = (HTTP_LEVEL_ERROR, 429, "RESOURCE_EXHAUSTED", "budget")
    UNAVAILABLE = (HTTP_LEVEL_ERROR, 503, "UNAVAILABLE")

    def __init__(self, rpc: int, http: int, grpc: str, _variant: str = "") -> None:
        """`_variant` keeps a member from being an alias of another that has the same codes."""
        self.rpc = rpc
        self.http = http
        self.grpc = grpc


class ProtocolError(Exception):
    """An error to return to the caller of a hosted agent."""

    def __init__(self, code: Code, message: str, *, field: str = "", retry_after: int | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.field = field
        self.retry_after = retry_after


class AgentError(Struct, omit_defaults=True):
    """An A2A error as an agent gave it. Runs store it by field name."""

    code: int
    message: str
    data: Any = None


class RelayedError(ProtocolError):
    """An error of the agent behind a gateway, to return as it came. The caller's message was accepted."""

    def __init__(self, error: AgentError) -> None:
        known = (code for code in Code if code.rpc == error.code and code.rpc != HTTP_LEVEL_ERROR)
        super().__init__(next(known, Code.INTERNAL_ERROR), error.message)
        self.original = error


class CallError(Exception):
    """An outbound call failed.

    `code` is what a step's `error.code` shows. `retryable` says that another try can help, and `nothing_ran`
    that the failure proves the other side did no work. `rpc_code` is the peer's JSON-RPC code, if it gave one.
    """

    def __init__(
        self,
        code: str,
        message: str,
        *,
        retryable: bool = False,
        nothing_ran: bool = False,
        retry_after: float | None = None,
        rpc_code: int | None = None,
        http_status: int | None = None,
    ) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.retryable = retryable
        self.nothing_ran = nothing_ran
        self.retry_after = retry_after
        self.rpc_code = rpc_code
        self.http_status = http_status
        self.agent_error: AgentError | None = None
