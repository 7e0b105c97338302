"""The messages that a prompt recipe sends: its templates, what the caller sent, earlier turns and tool calls."""

from contextlib import suppress
from typing import Any

from django.conf import settings

from plumbing import json_text
from protocol.types import Message, Part, all_data, text_of
from workflows.engine.attempts import Attempt
from workflows.engine.frames import Frame
from workflows.engine.history import earlier_turns
from workflows.engine.models.files import Chat, is_media
from workflows.engine.models.linked_files import with_bytes
from workflows.recipes.prompt_spec import Prompt
from workflows.runs.outcomes import files_of

MAX_HISTORY_CHARACTERS = 50_000  # a conversation that outgrew the model's context could never continue
MAX_HISTORY_MEDIA_BYTES = 10_000_000


def talks_to_caller(attempt: Attempt, frame: Frame) -> bool:
    """Whether the prompt is the skill that was called, or gives that skill's answer."""
    return frame.answering or frame.name == attempt.execution.lease.name


def first_messages(attempt: Attempt, prompt: Prompt, frame: Frame) -> Chat:
    system = frame.text("prompt.system", prompt.system)
    user = _default_user_message(frame) if prompt.user is None else frame.text("prompt.user", prompt.user)
    wants_history = talks_to_caller(attempt, frame) if prompt.history is None else prompt.history

    messages: Chat = [{"role": "system", "content": system}] if system else []
    if wants_history:
        messages += _history(earlier_turns(attempt.execution.lease, attempt.execution.message))
    files = with_bytes(attempt, frame.sent.files, frame.name)
    return [*messages, {"role": "user", "content": user, "files": files}]


def message_of(role: str, parts: list[Part]) -> dict[str, Any]:
    """The chat message for an earlier turn or a tool's result."""
    data = [json_text.encode(part.data).decode() for part in parts if part.is_data]
    content = "\n".join(filter(None, [*data, text_of(parts)]))
    return {"role": role, "content": content, "optional_files": files_of(parts)}


def tool_message(parts: list[Part]) -> dict[str, Any]:
    """MCP servers give a structured result as text too, and the model needs it only once."""
    data = all_data(parts)
    return message_of("tool", [part for part in parts if not (part.text and _only_repeats(part.text, data))])


def _only_repeats(text: str, data: list[Any]) -> bool:
    if not data:
        return False
    values: list[Any] = [text]
    with suppress(ValueError):
        values.append(json_text.loads(text))
    return any(value in data or {"result": value} in data for value in values)


def _default_user_message(frame: Frame) -> str:
    """The caller's text and the input. The text is left out if the input already contains it."""
    text = frame.sent.text.strip()
    value = frame.names["input"]
    if value in (None, "", {}) and (text or frame.sent.files):
        return frame.sent.text
    shown = frame.text("prompt.user", "{{ input }}")
    if not text or _contains_text(value, text):
        return shown
    return f"{text}\n\n{shown}"


def _contains_text(value: Any, text: str) -> bool:
    """Whether the input `value` contains everything that `text` says."""
    if isinstance(value, str):
        return f" {' '.join(text.split())} " in f" {' '.join(value.split())} "
    with suppress(ValueError):
        parsed = json_text.loads(text)
        if isinstance(parsed, dict) and isinstance(value, dict):
            return parsed.items() <= value.items()  # the input may have gained defaults
        if parsed == value:
            return True
    return isinstance(value, dict) and any(isinstance(item, str) and item.strip() == text for item in value.values())


def _history(turns: list[Message]) -> Chat:
    """The newest turns that fit. A file that does not fit keeps only its name."""
    chat: Chat = []
    characters_left = MAX_HISTORY_CHARACTERS
    media_bytes_left = MAX_HISTORY_MEDIA_BYTES
    for turn in reversed(turns):
        message = message_of("user" if turn.role == "user" else "assistant", turn.parts)
        characters_left -= len(message["content"])
        if characters_left < 0:
            break
        for file in message["optional_files"]:
            size = len(file.get("bytes", "")) * 3 // 4
            if is_media(file) and size <= media_bytes_left:
                media_bytes_left -= size
            elif not is_media(file) and size <= characters_left:
                characters_left -= size
            else:
                del file["bytes"]
        chat.insert(0, message)
    while chat and chat[0]["role"] != "user":
        del chat[0]
    return chat


def repeated_turn(reply: dict[str, Any], turn: int, earlier: Chat) -> dict[str, Any]:
    """A reply with tool calls, as later requests repeat it. Servers require unique ids and object arguments."""
    used_ids = {message["tool_call_id"] for message in earlier if message["role"] == "tool"}
    calls = []
    for number, call in enumerate(reply["tool_calls"], 1):
        call_id = call["id"]
        if call_id in ("", "null") or call_id in used_ids:
            call_id = f"call{turn:03}{number:02}"  # Mistral takes only nine letters and digits
        used_ids.add(call_id)
        function = call["function"] | {"arguments": _as_object(call["function"]["arguments"])}
        calls.append(call | {"id": call_id, "function": function})
    return reply | {"tool_calls": calls}


def _as_object(arguments: str) -> str:
    with suppress(ValueError):
        if isinstance(json_text.loads(arguments, settings.LIMIT_NESTING), dict):
            return arguments
    return "{}"
