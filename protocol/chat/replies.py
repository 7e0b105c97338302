"""Writing the replies of a chat completions endpoint: a completion, its chunks, the models and errors."""

import re
import time
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from plumbing import json_text
from plumbing.content_types import BYTES
from protocol.errors import Code, ProtocolError
from protocol.event_stream import write_event
from protocol.types import SCHEMA_MEDIA_TYPE, Part, data_of

DONE = b"data: [DONE]\n\n"
PARAGRAPH = "\n\n"
MAX_CHUNK_CHARACTERS = 8000  # Some clients refuse a long line in an event stream.
ERROR_TYPES = {
    Code.UNAUTHENTICATED: "authentication_error",
    Code.PERMISSION_DENIED: "permission_error",
    Code.RATE_LIMITED: "rate_limit_error",
    Code.BUDGET_EXCEEDED: "insufficient_quota",
    Code.UNAVAILABLE: "server_error",
    Code.INTERNAL_ERROR: "server_error",
}
ERROR_CODES = {
    Code.UNAUTHENTICATED: "invalid_api_key",
    Code.RATE_LIMITED: "rate_limit_exceeded",
    Code.BUDGET_EXCEEDED: "insufficient_quota",
}
_INLINE_FILE = re.compile(r"\]\(data:[^()\s]*\)")


class ChatError(ProtocolError):
    """An error with a `code` of its own in the reply."""

    def __init__(self, code: Code, name: str, message: str, *, field: str = "") -> None:
        super().__init__(code, message, field=field)
        self.name = name


class TaskFailed(ChatError):
    """The message was taken, and its task did not complete.

    Its status is 400, because many clients repeat a request after any 5xx, which would run the task again.
    """

    def __init__(self, state: str, message: str) -> None:
        super().__init__(Code.INVALID_REQUEST, f"task_{state}", message)


@dataclass
class Completion:
    """Writes one reply, whole or in chunks."""

    id: str
    model: str
    created: int = field(default_factory=lambda: int(time.time()))

    def whole(self, content: str, finish_reason: str = "stop") -> bytes:
        message = {"role": "assistant", "content": content, "refusal": None}
        return json_text.encode(self._with_choice("chat.completion", {"message": message}, finish_reason))

    def opening(self) -> bytes:
        return self._chunk({"role": "assistant", "content": ""})

    def chunks(self, text: str, key: str = "content") -> bytes:
        starts = range(0, len(text), MAX_CHUNK_CHARACTERS)
        return b"".join(self._chunk({key: text[start : start + MAX_CHUNK_CHARACTERS]}) for start in starts)

    def ending(self, finish_reason: str = "stop") -> bytes:
        return self._chunk({}, finish_reason) + DONE

    def _chunk(self, delta: dict[str, str], finish_reason: str | None = None) -> bytes:
        return write_event(self._with_choice("chat.completion.chunk", {"delta": delta}, finish_reason))

    def _with_choice(self, kind: str, content: dict[str, Any], finish_reason: str | None) -> dict[str, Any]:
        choice = {"index": 0, **content, "logprobs": None, "finish_reason": finish_reason}
        return {
            "id": f"chatcmpl-{self.id}",
            "object": kind,
            "created": self.created,
            "model": self.model,
            "choices": [choice],
        }


def error_body(error: ProtocolError) -> dict[str, Any]:
    name = error.name if isinstance(error, ChatError) else ERROR_CODES.get(error.code, error.code.name.lower())
    kind = "agent_error" if isinstance(error, TaskFailed) else ERROR_TYPES.get(error.code, "invalid_request_error")
    is_a2a_field = error.field.startswith("message.")
    param = "messages" if is_a2a_field else error.field or None
    return {"error": {"message": error.message, "type": kind, "param": param, "code": name}}


def text_in(parts: list[Part]) -> str:
    return PARAGRAPH.join(part.text for part in parts if part.text)


def content_of(parts: list[Part], *, wants_json: bool = False) -> str:
    """Parts as the Markdown of a reply: the text, then the data, then the files. Data alone is bare JSON."""
    data = [part for part in parts if part.is_data and part.media_type != SCHEMA_MEDIA_TYPE]
    text = text_in(parts)
    files = [_link_to(part) for part in parts if part.is_file]
    shown_data = json_text.encode(data_of(data)).decode() if data else ""
    if data and (wants_json or not (text or files)):
        return shown_data
    if data:
        shown_data = f"```json\n{shown_data}\n```"
    return PARAGRAPH.join(filter(None, [text, shown_data, *files]))


def without_inline_files(content: str) -> str:
    """An earlier reply without the bytes of its files."""
    return _INLINE_FILE.sub("]()", content)


def _link_to(file: Part) -> str:
    media_type = quote(file.media_type.partition(";")[0].strip() or BYTES, safe="/+", errors="replace")
    name = re.sub(r"([\\\[\]])", r"\\\1", " ".join(file.filename.split())) or "file"
    if file.raw is None:
        # A linked picture is not shown in place, since the reader's browser would fetch it unasked.
        return f"[{name}]({quote(file.url or '', safe=':/?#@!$&*+,;=%', errors='replace')})"
    mark = "!" if media_type.startswith("image/") else ""
    return f"{mark}[{name}](data:{media_type};base64,{file.raw})"
