"""Reading a chat completions request that a client sends to a hosted agent."""

from collections.abc import Mapping
from dataclasses import dataclass
from mimetypes import guess_type
from urllib.parse import unquote_to_bytes, urlsplit

import pybase64
from w3lib.url import parse_data_uri

from plumbing import json_text
from protocol.errors import Code, ProtocolError
from protocol.fields import Fields
from protocol.types import Message, Part, text_of

SYSTEM_ROLES = ("system", "developer")
TOOL_ROLES = ("tool", "function")
ROLES = {"user": "user", "assistant": "agent"}
AUDIO_TYPES = {"mp3": "audio/mpeg"}
PERSON_HEADER = "X-OpenWebUI-User-Id"
LONGEST_DATA_URL_HEAD = 1000


@dataclass
class ChatRequest:
    model: str
    system: str
    messages: list[Message]  # what the person and the assistant have said, without empty messages
    person: str  # who is chatting, if the client says
    stream: bool
    wants_json: bool
    is_retry: bool  # whether the client says that it has tried this request before
    idempotency_key: str


def read_request(body: bytes, headers: Mapping[str, str], max_depth: int) -> ChatRequest:
    """Settings for sampling are ignored, and so are tools that the model is free not to call."""
    try:
        data = json_text.loads(body, max_depth)
    except ValueError as error:
        raise ProtocolError(Code.PARSE_ERROR, f"{error}.") from None
    if not isinstance(data, dict):
        raise ProtocolError(Code.INVALID_REQUEST, "The body must be a JSON object.")
    fields = Fields(data, strict=True)
    _refuse_unsupported(fields)
    system, messages = _read_messages(fields)
    return ChatRequest(
        model=fields.text("model"),
        system=system,
        messages=messages,
        person=headers.get(PERSON_HEADER, "").strip() or fields.id("user") or fields.id("safety_identifier"),
        stream=fields.flag("stream"),
        wants_json=fields.section("response_format").text("type") in ("json_object", "json_schema"),
        is_retry=headers.get("X-Stainless-Retry-Count", "").strip() not in ("", "0"),
        idempotency_key=headers.get("Idempotency-Key", "").strip(),
    )


def _refuse_unsupported(fields: Fields) -> None:
    if fields.integer("n", low=1) not in (None, 1):
        raise fields.invalid("n", "must be 1: an agent gives one answer")
    for name in ("tool_choice", "function_call"):
        if fields.get(name) not in (None, "auto", "none"):
            raise fields.invalid(name, "cannot force a call: an agent uses only its own tools")


def _read_messages(fields: Fields) -> tuple[str, list[Message]]:
    system: list[Part] = []
    messages = []
    ends_with_person = False
    for given in fields.children("messages"):
        role = given.text("role")
        if role in SYSTEM_ROLES:
            system += _read_content(given)
        elif role in TOOL_ROLES:
            ends_with_person = False
        elif role in ROLES:
            parts = _read_content(given)
            ends_with_person = role == "user" and bool(parts)
            if parts:
                name = given.text("name") if role == "user" else ""
                messages.append(Message(ROLES[role], parts, metadata={"name": name} if name else {}))
        else:
            raise given.invalid("role", "must be system, developer, user, assistant or tool")
    if not ends_with_person:
        raise fields.invalid("messages", "must end with a user's message that is not empty")
    return text_of(system), messages


def _read_content(message: Fields) -> list[Part]:
    content = message.get("content")
    parts = [Part(text=content)] if isinstance(content, str) else map(_read_part, message.children("content"))
    return [part for part in parts if part.is_file or (part.text or "").strip()]


def _read_part(part: Fields) -> Part:
    kind = part.text("type")
    if kind in ("text", "refusal"):
        return Part(text=part.text(kind))
    if kind in ("image_url", "video_url"):
        if isinstance(part.get(kind), str):
            return _read_link(part, kind)
        return _read_link(part.section(kind), "url")
    if kind == "input_audio":
        audio = part.section(kind)
        name = audio.text("format")
        return _read_bytes(audio, "data", AUDIO_TYPES.get(name, f"audio/{name}") if name else "")
    if kind == "file":
        file = part.section(kind)
        if file.get("file_id") and not file.get("file_data"):
            raise file.invalid("file_id", "cannot be used, since no files are stored here. Send file_data")
        filename = file.text("filename")
        read = _read_bytes(file, "file_data", guess_type(filename)[0] or "")
        read.filename = filename
        return read
    if kind in ("thinking", "reasoning"):  # as some clients send an earlier reply's progress back
        return Part(text="")
    raise part.invalid("type", "must be text, image_url, input_audio, video_url or file")


def _read_link(holder: Fields, name: str) -> Part:
    url = holder.text(name).strip()
    if _is_data_url(url):
        return _read_bytes(holder, name, "")
    try:
        address = urlsplit(url)
    except ValueError:
        address = None
    if not address or address.scheme not in ("http", "https"):
        raise holder.invalid(name, "must be a data URL, or an http or https address")
    return Part(url=url, media_type=guess_type(address.path)[0] or "")


def _read_bytes(holder: Fields, name: str, media_type: str) -> Part:
    """A data URL, or bare base64 of this media type."""
    text = holder.text(name).strip()
    if not text:
        raise holder.invalid(name, "is required")
    try:
        if _is_data_url(text):
            content, media_type = _read_data_url(text)
        else:
            content = _from_base64(text.encode())
    except ValueError:
        raise holder.invalid(name, "must be base64, or a data URL") from None
    return Part(raw=pybase64.b64encode_as_string(content), media_type=media_type)


def _read_data_url(url: str) -> tuple[bytes, str]:
    """The content and its media type. w3lib gets only the head, since it takes seconds for a photograph."""
    head, comma, data = url.partition(",")
    if len(head) > LONGEST_DATA_URL_HEAD:
        raise ValueError("The head of the data URL is too long.")
    media_type = parse_data_uri(head + comma).media_type
    content = unquote_to_bytes(data)
    if head.endswith(";base64"):
        content = _from_base64(content)
    return content, media_type


def _from_base64(encoded: bytes) -> bytes:
    """As in browsers, spaces are ignored and the padding may be missing."""
    digits = b"".join(encoded.split())
    return pybase64.b64decode(digits + b"=" * (-len(digits) % 4), validate=True)


def _is_data_url(text: str) -> bool:
    return text[:5].lower() == "data:"
