"""Turning a peer's error reply into a CallError, which says whether to retry and whether anything ran."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

from plumbing.json_text import loads
from plumbing.text import storable
from protocol.errors import AgentError, CallError, Code
from protocol.fields import Fields

_EXCERPT_LENGTH = 500
_MAX_ERROR_BYTES = 64 * 1024
_MAX_RETRY_AFTER = 86_400.0

_CODE_BY_STATUS = {
    **dict.fromkeys((400, 413, 415, 422), "invalid_input"),
    **dict.fromkeys((401, 403, 407), "unauthorized"),
    **dict.fromkeys((408, 425, 502, 503, 504), "unavailable"),
    429: "rate_limited",
}
# Envoy, Varnish, Heroku and Cloud Run also answer 503 when they lose a request that they have passed on.
_LOST_BY_PROXY = re.compile(r"reset|backend fetch|application error|connection to the instance|timed? ?out", re.I)
# The JSON-RPC errors that an agent returns before it does any work, each with the step's error code.
_REFUSALS = {
    Code.PARSE_ERROR.rpc: "invalid_input",
    Code.INVALID_REQUEST.rpc: "invalid_input",
    Code.INVALID_PARAMS.rpc: "invalid_input",
    Code.CONTENT_TYPE_NOT_SUPPORTED.rpc: "invalid_input",
    Code.TASK_NOT_FOUND.rpc: "task_not_found",
    Code.METHOD_NOT_FOUND.rpc: "agent_error",
    Code.TASK_NOT_CANCELABLE.rpc: "agent_error",
    Code.PUSH_NOTIFICATION_NOT_SUPPORTED.rpc: "agent_error",
    Code.UNSUPPORTED_OPERATION.rpc: "agent_error",
    Code.VERSION_NOT_SUPPORTED.rpc: "agent_error",
    Code.EXTENSION_SUPPORT_REQUIRED.rpc: "agent_error",
}


def read_start(response: httpx.Response, size: int) -> bytes:
    """Up to `size` bytes of the body, without waiting for the rest."""
    body = bytearray()
    for chunk in response.iter_bytes():
        body += chunk
        if len(body) >= size:
            break
    return bytes(body[:size])


def excerpt(text: str) -> str:
    """Shorten a peer's text to one line that can be stored."""
    return storable(" ".join(text[: 4 * _EXCERPT_LENGTH].split())[:_EXCERPT_LENGTH])


def _error_body(response: httpx.Response, size: int) -> bytes:
    try:
        return read_start(response, size)
    except (CallError, httpx.RequestError, httpx.StreamError):  # The status alone is then reported.
        return b""


def _retry_after(response: httpx.Response) -> float | None:
    text = response.headers.get("retry-after", "").strip()
    try:
        if text.replace(".", "", 1).isdecimal():
            seconds = float(text)
        else:
            moment = parsedate_to_datetime(text)
            seconds = (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
    except (ValueError, OverflowError):
        return None
    return min(max(seconds, 0.0), _MAX_RETRY_AFTER)


def _is_refusal(status: int, text: str) -> bool:
    """Whether this reply proves that the request was not acted on."""
    if status == 503:
        return not _LOST_BY_PROXY.search(text)
    return 400 <= status < 500 or status in (307, 308, 501, 505)


def status_error(status: int, text: str, response: httpx.Response) -> CallError:
    text = excerpt(text)
    default_code = "bad_reply" if status < 400 else "agent_error"
    return CallError(
        _CODE_BY_STATUS.get(status, default_code),
        f"HTTP {status}: {text}" if text else f"HTTP {status}",
        retryable=status in (408, 425, 429) or (status >= 500 and status not in (501, 505)),
        nothing_ran=_is_refusal(status, text),
        retry_after=_retry_after(response),
        http_status=status,
    )


def error_for_status(response: httpx.Response) -> CallError:
    """The failure that an HTTP status stands for, with the start of the body."""
    body = _error_body(response, 4 * _EXCERPT_LENGTH)
    return status_error(response.status_code, body.decode(errors="replace"), response)


def error_for_refusal(response: httpx.Response, explain: Callable[[Any, httpx.Response], CallError]) -> CallError:
    """Like `error_for_status`, but an `error` in the body says more than the status. `explain` reads that error."""
    body = _error_body(response, _MAX_ERROR_BYTES)
    with suppress(ValueError):
        reply = loads(body)
        if type(reply) is dict and type(reply.get("error")) is dict:
            return explain(reply["error"], response)
    return status_error(response.status_code, body.decode(errors="replace"), response)


def _rpc_code(error: Fields) -> int | None:
    for detail in error.children("details"):  # HTTP+JSON gives the error's name, not its number.
        code = Code.__members__.get(detail.text("reason"))
        if code:
            return code.rpc
    return error.integer("code", -(2**31), -1)


def error_for_reply(value: Any, response: httpx.Response) -> CallError:
    """The failure that the `error` member of a reply or an event stands for, in either binding."""
    error = Fields(value if type(value) is dict else {"message": value})
    text = error.text("message") or "no reason given"
    rpc_code = _rpc_code(error)
    status = response.status_code
    # In an HTTP+JSON stream, the error carries its own HTTP status.
    if response.is_success and error.text("status"):
        status = error.integer("code", 400, 599) or status
    is_known_code = rpc_code in _REFUSALS or rpc_code == Code.INTERNAL_ERROR.rpc
    if status in (401, 403, 429) or (status >= 300 and not is_known_code):
        failure = status_error(status, text, response)
        failure.rpc_code = rpc_code
        return failure
    summary = f"The agent answered with error {rpc_code}" if rpc_code else "The agent failed"
    failure = CallError(
        _REFUSALS.get(rpc_code or 0, "agent_error"),
        f"{summary}: {excerpt(text)}",
        retryable=rpc_code == Code.INTERNAL_ERROR.rpc,
        nothing_ran=rpc_code in _REFUSALS,
        retry_after=_retry_after(response),
        rpc_code=rpc_code,
        http_status=status,
    )
    code = rpc_code or error.integer("code", 1, 2**31 - 1) or Code.INTERNAL_ERROR.rpc
    failure.agent_error = AgentError(code, text, error.get("data") or error.get("details"))
    return failure
