"""The chat completions call of an OpenAI-compatible endpoint.

The `openai` client is not used: it fills in keys, organisations and headers from the process's environment,
which would lend the operator's identity to a tenant.
"""

from collections.abc import Callable
from typing import Any

import httpx2
import msgspec
from msgspec import Struct, field

from protocol import jsontext
from protocol.errors import CallError
from protocol.failures import error_for_status


class _Function(Struct):
    name: str | None = None
    arguments: str | dict[str, Any] | None = None


class _ToolCall(Struct):
    index: int | None = None
    id: str | None = None
    function: _Function = field(default_factory=_Function)


class _Said(Struct):
    content: str | None = None
    refusal: str | None = None
    tool_calls: list[_ToolCall] | None = None


class _Choice(Struct):
    message: _Said | None = None
    delta: _Said | None = None
    finish_reason: str | None = None


class Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Reply(Struct):
    """A whole reply, or one chunk of a stream."""

    choices: list[_Choice] = []
    usage: Usage | None = None
    error: Any = None


class Completion:
    def __init__(self, on_text: Callable[[str], None]) -> None:
        self.usage, self.finish_reason = Usage(), ""
        self.refusal = ""
        self._on_text = on_text
        self._texts: list[str] = []
        self._calls: list[dict[str, Any]] = []
        self._by_index: dict[int | None, dict[str, Any]] = {}

    def message(self) -> dict[str, Any]:
        """The assistant's turn, as the next request repeats it."""
        calls = {"tool_calls": self._calls} if self._calls else {}
        return {"role": "assistant", "content": "".join(self._texts)} | calls

    def add(self, text: str | bytes) -> bool:
        """Take a reply or a chunk, and say whether it held a choice."""
        try:
            reply = msgspec.convert(jsontext.loads(text), _Reply)
        except ValueError as error:
            raise CallError("bad_reply", f"The model's reply cannot be read: {error}") from None
        if reply.error:
            raise CallError("model_error", f"The model failed: {jsontext.dumps(reply.error)[:500]}", retryable=True)
        self.usage = reply.usage or self.usage
        for choice in reply.choices[:1]:
            self.finish_reason = choice.finish_reason or self.finish_reason
            said = choice.message or choice.delta or _Said()
            self.refusal += said.refusal or ""
            if said.content:
                self._texts.append(said.content)
                self._on_text(said.content)
            for call in said.tool_calls or []:
                self._add_call(call)
        return bool(reply.choices)

    def _add_call(self, piece: _ToolCall) -> None:
        call = self._by_index.get(piece.index)
        # Some servers give every call the same index, or none. A name under another id then begins the next.
        begins = piece.function.name and (piece.id or piece.index is None)
        if call is None or (begins and call["function"]["name"] and piece.id != call["id"]):
            call = {"id": f"call_{len(self._calls)}", "type": "function", "function": {"name": "", "arguments": ""}}
            self._by_index[piece.index] = call
            self._calls.append(call)
        arguments = piece.function.arguments or ""
        call["id"] = piece.id or call["id"]
        call["function"]["name"] = piece.function.name or call["function"]["name"]
        call["function"]["arguments"] += arguments if isinstance(arguments, str) else jsontext.dumps(arguments)


def complete(http: httpx2.Client, base_url: str, request: dict[str, Any], on_text: Callable[[str], None]) -> Completion:
    base, completion = httpx2.URL(base_url), Completion(on_text)
    path = base.raw_path.decode().partition("?")[0]  # still escaped, or a %2F in it would become a slash
    url = base.copy_with(path=f"{path.rstrip('/')}/chat/completions")
    with http.stream(
        "POST", url, content=jsontext.dumps(request), headers={"Content-Type": "application/json"}
    ) as reply:
        if not reply.is_success:
            raise error_for_status(reply)
        if not reply.headers.get("content-type", "").startswith("text/event-stream"):
            if not completion.add(reply.read()):
                raise CallError("bad_reply", "The model's reply holds no choice.")
            return completion
        for event in httpx2.EventSource(reply, max_event_size=None):
            if event.data == "[DONE]":
                return completion
            if event.data:
                completion.add(event.data)
    if not completion.finish_reason:
        raise CallError("disconnected", "The model's reply was cut short.", retryable=True)
    return completion
