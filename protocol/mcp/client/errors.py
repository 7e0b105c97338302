"""Turning an MCP server's error into a CallError, which says whether to retry and whether anything ran."""

from typing import Any

import httpx

from protocol.errors import CallError
from protocol.failures import error_for_refusal, excerpt, status_error
from protocol.fields import Fields
from protocol.mcp.names import ErrorCode

SERVER_ERROR = "server_error"
# The errors that a server returns before it does any work, each with the step's error code.
_REFUSALS: dict[int | None, str] = {
    ErrorCode.PARSE_ERROR: "invalid_input",
    ErrorCode.INVALID_PARAMS: "invalid_input",
    ErrorCode.INVALID_REQUEST: SERVER_ERROR,
    ErrorCode.METHOD_NOT_FOUND: SERVER_ERROR,
    ErrorCode.HEADER_MISMATCH: SERVER_ERROR,
    ErrorCode.MISSING_CLIENT_CAPABILITY: SERVER_ERROR,
    ErrorCode.UNSUPPORTED_VERSION: SERVER_ERROR,
    ErrorCode.URL_ELICITATION_REQUIRED: SERVER_ERROR,
}


class RpcError(CallError):
    """A JSON-RPC error, with its `data`."""

    data: Fields


def error_for_message(value: Any, response: httpx.Response) -> CallError:
    """The failure that the `error` member of a response stands for."""
    error = Fields(value if isinstance(value, dict) else {"message": value})
    text = error.text("message") or "no reason given"
    rpc_code = error.integer("code", -(2**31))
    status = response.status_code
    is_known_code = rpc_code in _REFUSALS or rpc_code == ErrorCode.INTERNAL_ERROR
    if status in (401, 403, 429, 503) or (status >= 300 and not is_known_code):
        return status_error(status, text, response)
    failure = RpcError(
        _REFUSALS.get(rpc_code, SERVER_ERROR),
        f"The server answered with error {rpc_code}: {excerpt(text)}",
        retryable=rpc_code == ErrorCode.INTERNAL_ERROR,
        nothing_ran=rpc_code in _REFUSALS,
        rpc_code=rpc_code,
        http_status=status,
    )
    failure.data = error.section("data")
    return failure


def error_for_response(response: httpx.Response) -> CallError:
    """The failure that a response with an error status stands for."""
    error = error_for_refusal(response, error_for_message)
    if error.code == "agent_error":
        error.code = SERVER_ERROR
    return error
