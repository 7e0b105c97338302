"""The chat completions call of an OpenAI-compatible endpoint, and the reading of its reply.

The `openai` client is not used: it fills in keys, organisations and headers from the process's environment,
which would lend the operator's identity to a tenant.
"""

from collections.abc import Callable
from typing import Any

import httpx
import msgspec
from msgspec import Struct

from plumbing import json_text
from protocol.chat.errors import details_in, error_for_response, error_in_reply
from protocol.chat.reasoning import CLOSING_TAGS, ReasoningFilter, TextStart, after_lone_tag, without_blocks
from protocol.errors import CallError
from protocol.event_stream import is_event_stream, read_event_stream
from protocol.failures import excerpt

# The values of `finish_reason`. Any other one is taken for a failure.
FINISHED = ("", "stop", "eos", "eos_token", "stop_sequence", "end_turn", "complete", "completed")
CALLED_A_TOOL = ("tool_calls", "tool_call", "tool_use", "function_call")
OUT_OF_TOKENS = ("length", "max_tokens", "model_length", "model_context_window_exceeded")
FILTERED = ("content_filter", "refusal", "safety", "recitation", "prohibited_content")

# The fields that reasoning models add to a turn. They must be sent back unchanged with a tool's result.
REASONING_TEXTS = ("reasoning_content", "reasoning")
REASONING_LISTS = ("reasoning_details", "thinking_blocks")
REASONING_KEYS = (*REASONING_TEXTS, *REASONING_LISTS, "extra_content")

_TEXT_BLOCKS = ("text", "output_text")
_FILE_BLOCKS = ("image", "image_url", "audio", "file", "document_url")
_STREAMED_FIELDS = ("text", "summary", "thinking")  # of a block of reasoning

Block = dict[str, Any]


class _Function(Struct):
    name: str | None = None
    arguments: str | dict[str, Any] | None = None


class _ToolCall(Struct):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    extra_content: dict[str, Any] | None = None


class _Message(Struct):
    content: str | list[Block] | None = None
    refusal: str | None = None
    tool_calls: list[_ToolCall] | None = None
    reasoning_content: Any = None
    reasoning: Any = None
    reasoning_details: list[Block] | None = None
    thinking_blocks: list[Block] | None = None
    extra_content: dict[str, Any] | None = None
    images: Any = None
    audio: Any = None


class _Choice(Struct):
    message: _Message | None = None
    delta: _Message | None = None
    finish_reason: str | None = None
    error: Any = None


class Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: Any = None
    prompt_tokens_details: Any = None


class _GroqFields(Struct):
    usage: Usage | None = None
    error: Any = None


class _Reply(Struct):
    """A whole reply, or one chunk of a stream."""

    choices: list[_Choice] | None = None
    usage: Usage | None = None
    error: Any = None
    x_groq: _GroqFields | None = None


class Completion:
    """A model's turn, put together from a reply or from the chunks of one."""

    def __init__(self, on_text: Callable[[str], None], opening: TextStart) -> None:
        self.usage = Usage()
        self.finish_reason = ""
        self.has_choice = False
        self._opening = opening
        self._filter = ReasoningFilter(on_text, opening)
        self._refusal = ""
        self._has_file = False
        self._texts: list[str] = []
        self._thinking: list[Block] = []  # blocks of the content
        self._reasoning: dict[str, Any] = {}
        self._has_separate_reasoning = False
        self._calls: list[dict[str, Any]] = []
        self._calls_by_index: dict[int | None, dict[str, Any]] = {}

    def answer(self) -> str:
        """The text without its reasoning."""
        text = "".join(self._texts)
        if self.opening() is TextStart.IN_REASONING:
            return after_lone_tag(text, self._opening) or ""
        return without_blocks(text)

    def opening(self) -> TextStart:
        """Whether the text began inside reasoning. If the text does not tell, the initial guess stands."""
        text = "".join(self._texts)
        if self._has_separate_reasoning or text.lstrip().startswith(tuple(CLOSING_TAGS)):
            return TextStart.PLAIN
        if after_lone_tag(text, self._opening) is not None:
            return TextStart.IN_REASONING
        if text.strip() and self._finish_kind in FINISHED:
            return TextStart.PLAIN
        return self._opening

    def message(self) -> dict[str, Any]:
        """The assistant's turn: its answer, or else its tool calls with all that the next request must repeat."""
        if not self._calls:
            return {"role": "assistant", "content": self.answer()}
        text = "".join(self._texts)
        text_blocks = [{"type": "text", "text": text}] if text else []
        content = [*self._thinking, *text_blocks] if self._thinking else text
        return {"role": "assistant", "content": content, "tool_calls": self._calls} | self._reasoning

    @property
    def size(self) -> int:
        """The bytes that the model has written so far, with its reasoning and its tool calls."""
        reasoning = max((self._reasoning.get(key, "") for key in REASONING_TEXTS), key=len)
        calls = [call["function"]["name"] + call["function"]["arguments"] for call in self._calls]
        thinking = json_text.dumps(self._thinking) if self._thinking else ""
        return len("".join([*self._texts, self._refusal, reasoning, thinking, *calls]).encode(errors="replace"))

    def failure(self, may_be_cut: bool) -> CallError | None:
        """Why this turn cannot be used. `may_be_cut` accepts a text that stops at the limit on tokens."""
        if self._refusal or self._finish_kind in FILTERED:
            return CallError("refused", f"The model refused to answer. {self._refusal[:2000]}".strip())
        if self._finish_kind in OUT_OF_TOKENS:
            if self._calls:
                return CallError("truncated", "The model ran out of tokens while it was calling a tool.")
            if not self.answer().strip():
                return CallError("truncated", "The model ran out of tokens before it began its answer.")
            if not may_be_cut:
                return CallError("truncated", "The model's answer was cut off at its server's limit on tokens.")
        elif self._finish_kind not in FINISHED and not (self._finish_kind in CALLED_A_TOOL and self._calls):
            message = f"The model stopped without a whole answer: {excerpt(self.finish_reason)}"
            return CallError("model_error", message, retryable=True)
        if self._has_file:
            return CallError("bad_reply", "The model answered with a file, which a prompt cannot pass on.")
        reasoned = self._filter.saw_reasoning or "".join(self._texts).strip()
        if reasoned and not self._calls and not self.answer().strip():
            return CallError("model_error", "The model gave its reasoning, and no answer.", retryable=True)
        return None

    @property
    def _finish_kind(self) -> str:
        """The finish reason without the detail that Gemini adds, as in `content_filter: RECITATION`."""
        return self.finish_reason.partition(":")[0].lower()

    def add(self, text: str | bytes) -> None:
        """Add a whole reply, or one chunk of a stream."""
        try:
            reply = msgspec.convert(json_text.loads(text), _Reply)
        except ValueError as error:
            raise CallError("bad_reply", f"The model's reply cannot be read: {error}") from None
        groq = reply.x_groq or _GroqFields()
        choice = reply.choices[0] if reply.choices else _Choice()
        details = reply.error or choice.error or groq.error
        if details:
            raise error_in_reply(details)
        self.usage = reply.usage or groq.usage or self.usage
        if self._finish_kind in FINISHED:  # a later `stop` must not hide a bad ending
            self.finish_reason = choice.finish_reason or self.finish_reason
        if choice.delta and _is_marked_as_thought(choice.delta):
            self._mark_separate_reasoning()
            choice.delta.content = None
        message = choice.message or choice.delta
        if message:
            self._add_message(message)
        if message or self._finish_kind not in FINISHED:
            self.has_choice = True

    def _add_message(self, message: _Message) -> None:
        self._refusal += message.refusal or ""
        self._has_file |= bool(message.images or message.audio)
        self._add_reasoning(message)
        if isinstance(message.content, str):
            self._add_text(message.content)
        else:
            for block in message.content or []:
                self._add_block(block)
        for call in message.tool_calls or []:
            self._add_call(call)

    def _add_text(self, text: str) -> None:
        self._texts.append(text)
        self._filter.write(text)

    def _add_block(self, block: Block) -> None:
        kind = block.get("type", "text")
        if kind in _TEXT_BLOCKS:
            self._add_text(str(block.get("text") or ""))
        elif kind == "refusal":
            self._refusal += str(block.get("refusal") or "")
        elif kind in _FILE_BLOCKS:
            self._has_file = True
        elif kind in ("thinking", "reasoning"):
            self._mark_separate_reasoning()
            _append_block(self._thinking, block)

    def _add_reasoning(self, message: _Message) -> None:
        for key in REASONING_TEXTS:
            text = getattr(message, key)
            if isinstance(text, str):  # Servers want even empty reasoning sent back.
                self._reasoning[key] = self._reasoning.get(key, "") + text
            if text:
                self._mark_separate_reasoning()
        for key in REASONING_LISTS:
            for block in getattr(message, key) or []:
                self._mark_separate_reasoning()
                _append_block(self._reasoning.setdefault(key, []), block)
        if message.extra_content:
            self._reasoning["extra_content"] = message.extra_content

    def _mark_separate_reasoning(self) -> None:
        self._has_separate_reasoning = True
        self._filter.end_reasoning()

    def _add_call(self, piece: _ToolCall) -> None:
        call = self._calls_by_index.get(piece.index)
        function = piece.function or _Function()
        if call is None or _begins_another_call(piece, function, call):
            call = {"id": "", "type": "function", "function": {"name": "", "arguments": ""}}
            self._calls_by_index[piece.index] = call
            self._calls.append(call)
        arguments = function.arguments or ""
        call["id"] = piece.id or call["id"]
        call["function"]["name"] = function.name or call["function"]["name"]
        call["function"]["arguments"] += arguments if isinstance(arguments, str) else json_text.dumps(arguments)
        if piece.extra_content:
            call["extra_content"] = piece.extra_content


def _begins_another_call(piece: _ToolCall, function: _Function, call: dict[str, Any]) -> bool:
    """Whether a streamed piece starts a new tool call.

    Some servers give every call the same index and id, or none. Others repeat the name in every piece.
    """
    if not (function.name and call["function"]["name"]):
        return False
    if function.name != call["function"]["name"] or (piece.id and piece.id != call["id"]):
        return True
    if piece.index is None and not piece.id:
        return True
    try:
        json_text.loads(call["function"]["arguments"])
    except ValueError:
        return False
    return bool(function.arguments)  # Arguments that follow complete JSON belong to a new call.


def _is_marked_as_thought(delta: _Message) -> bool:
    google = (delta.extra_content or {}).get("google")
    return isinstance(google, dict) and google.get("thought") is True


def _append_block(blocks: list[Block], piece: Block) -> None:
    """Add a block of reasoning, or the next piece of the last one. A signature holds only for the whole block."""
    last = blocks[-1] if blocks else {}
    same_block = all(last.get(key) == piece.get(key) for key in ("type", "index"))
    if not same_block or last.get("signature") or last.keys().isdisjoint(_STREAMED_FIELDS):
        blocks.append(dict(piece))
        return
    for key, value in piece.items():
        if key in _STREAMED_FIELDS and isinstance(value, str | list) and type(last.get(key)) is type(value):
            last[key] += value
        elif value:
            last[key] = value


def complete(http: httpx.Client, base_url: str, request: dict[str, Any], completion: Completion) -> Completion:
    """Send a request, and read its reply into `completion`."""
    base = httpx.URL(base_url)
    path = base.raw_path.decode().partition("?")[0]  # Kept escaped, or %2F would become a slash.
    url = base.copy_with(path=f"{path.rstrip('/')}/chat/completions")
    headers = {"Content-Type": "application/json"}
    with http.stream("POST", url, content=json_text.encode(request), headers=headers) as reply:
        if not reply.is_success:
            raise error_for_response(reply)
        if is_event_stream(reply):
            _read_stream(reply, completion)
        else:
            completion.add(reply.read())
    if not completion.has_choice:
        raise CallError("bad_reply", "The model's reply holds no choice.")
    return completion


def _read_stream(reply: httpx.Response, completion: Completion) -> None:
    for event in read_event_stream(reply):
        if event.data == "[DONE]":
            return
        if event.event == "error":
            raise error_in_reply(details_in(event.data))
        if event.data:
            completion.add(event.data)
    if not completion.finish_reason:
        raise CallError("disconnected", "The model's reply was cut short.", retryable=True)
