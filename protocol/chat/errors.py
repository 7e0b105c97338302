"""Reading a model server's errors, in the shapes that the providers use."""

import re
from collections.abc import Iterator
from typing import Any

import httpx

from plumbing import json_text
from protocol.errors import CallError
from protocol.failures import error_for_status, excerpt, read_start

LONGEST_BODY = 64 * 1024
LONGEST_EXPLANATION = 4000
OVERLOADED = 529  # Anthropic's status for a request that it turns away
BUSY_STATUSES = (429, 503, OVERLOADED)
# These keys repeat the request or the model's text, where any word may occur.
_ECHOED_KEYS = ("input", "failed_generation", "flagged_input")
_FILE_BYTES = re.compile(r"(?<=base64,)[\w+/=]+|(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{200,}=*")
_RETRY_DELAY = re.compile(r"\d{1,5}(\.\d+)?s")
# Codes in the body that say more than the status: the step's code, and whether another try can help.
_MEANING_BY_CODE = {
    "insufficient_quota": ("insufficient_quota", False),
    "content_filter": ("refused", False),
    "json_validate_failed": ("model_error", True),
    "tool_use_failed": ("model_error", True),
}


def without_file_bytes(text: str) -> str:
    return _FILE_BYTES.sub("...", text)


class ModelError(CallError):
    """An error that a model's server sent. `explanation` is the server's own words."""

    def __init__(self, base: CallError, details: Any) -> None:
        super().__init__(
            base.code,
            base.message,
            retryable=base.retryable,
            nothing_ran=base.nothing_ran,
            retry_after=base.retry_after,
            http_status=base.http_status,
        )
        self.explanation = _explanation(details)
        if self.http_status == 402:
            self.code, self.retryable = _MEANING_BY_CODE["insufficient_quota"]
        for key, text in _texts_in(details):
            if key in ("code", "type") and text in _MEANING_BY_CODE:
                self.code, self.retryable = _MEANING_BY_CODE[text]
            elif key == "retryDelay" and _RETRY_DELAY.fullmatch(text):  # Gemini's Retry-After
                self.retry_after = float(text.removesuffix("s"))

    @property
    def is_busy(self) -> bool:
        return self.retryable and self.http_status in BUSY_STATUSES

    @property
    def is_bad_request(self) -> bool:
        """Whether the server refused the request's content before the model ran."""
        return self.code == "invalid_input"


def details_in(text: str) -> Any:
    """Parse an error's body as JSON, or keep it as the plain text that a proxy sends."""
    try:
        return json_text.loads(text)
    except ValueError:
        return text


def error_for_response(response: httpx.Response) -> ModelError:
    body = read_start(response, LONGEST_BODY).decode(errors="replace")
    details = details_in(body)
    summary = excerpt(_explanation(details))
    explained = httpx.Response(response.status_code, headers=response.headers, content=summary)
    error = ModelError(error_for_status(explained), details)
    error.nothing_ran |= response.status_code == OVERLOADED
    return error


def error_in_reply(details: Any) -> ModelError:
    """An error that came after HTTP 200. OpenRouter and vLLM give the status that it stands for as its `code`."""
    code = details.get("code") if isinstance(details, dict) else None
    status = code if isinstance(code, int) and 400 <= code < 600 else None
    retryable = status is None or error_for_status(httpx.Response(status)).retryable
    message = f"The model failed: {excerpt(_explanation(details)) or 'no reason given'}"
    return ModelError(CallError("model_error", message, retryable=retryable, http_status=status), details)


def _explanation(details: Any) -> str:
    texts = dict.fromkeys(text for _, text in _texts_in(details) if text)
    return without_file_bytes("; ".join(texts)[:LONGEST_EXPLANATION])


def _texts_in(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Each string in an error, with the key that it is under."""
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, list):
        for item in value:
            yield from _texts_in(item, key)
    elif isinstance(value, dict):
        for name, item in value.items():
            if name not in _ECHOED_KEYS:
                yield from _texts_in(item, name)
