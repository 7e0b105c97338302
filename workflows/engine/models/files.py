"""Putting files into the messages of a chat completions request.

Until it is sent, a message has its text as `content` and may have two lists of files. `files` are the caller's, and
the call fails without them. `optional_files` come from earlier turns and from tools: if the model cannot take
such a file, the model gets a note in its place, so that the conversation can continue.
"""

import base64
import codecs
import mimetypes
import re
from pathlib import PurePosixPath
from typing import Any

from plumbing.content_types import BYTES, ContentType
from protocol.chat.errors import without_file_bytes
from protocol.types import Part, part_of
from workflows.runs.outcomes import File, StepError, file_part

Chat = list[dict[str, Any]]
FILE_KEYS = ("files", "optional_files")
AUDIO_FORMATS = {
    **dict.fromkeys(("audio/wav", "audio/wave", "audio/x-wav", "audio/vnd.wave"), "wav"),
    **dict.fromkeys(("audio/mpeg", "audio/mp3"), "mp3"),
}
_TEXT_TYPE = re.compile(r"text(/.*)?|message/rfc822|.*[/+-](json|jsonl|ndjson|xml|yaml|toml|csv|sql|javascript|sh)")
_NOT_TEXT = re.compile(r"[\x00-\x08]")
_SLOW_CODECS = ("punycode", "idna")  # these are not charsets, and they decode in quadratic time


def label_of(file: File) -> str:
    name = " ".join(file["name"].split())[:200] or "with no name"
    return f"{name} ({_media_type(file)[:100]})"


def unsupported_file(files: list[File], reason: str) -> StepError:
    """The error for files that the model cannot take. It is public, because the caller sent the files."""
    names = ", ".join(label_of(file) for file in files[:10])
    subject = f"The file {names}" if len(files) == 1 else f"The files {names}"
    return StepError("unsupported_file", f"{subject} cannot be given to the model. {reason}", public=True)


def media_in(chat: Chat, key: str) -> list[File]:
    """The images, PDFs and audio under `key`. Each is sent as a separate part, which not every model accepts."""
    return [file for message in chat for file in message.get(key, ()) if is_media(file)]


def is_media(file: File) -> bool:
    media_type = _media_type(file)
    is_image = media_type.startswith("image/") and not _TEXT_TYPE.fullmatch(media_type)
    return "bytes" in file and (is_image or media_type == "application/pdf" or media_type in AUDIO_FORMATS)


def shown_messages(chat: Chat) -> Chat:
    """The messages for previews and the run's page, with each file's name in place of its contents."""
    shown = []
    for message in chat:
        labels = [f"[file {label_of(file)}]" for key in FILE_KEYS for file in message.get(key, ())]
        plain = _without_files(message)
        if isinstance(plain["content"], str):
            plain["content"] = _joined([without_file_bytes(plain["content"]), *labels])
        shown.append(plain)
    return shown


def parts_of_chat(chat: Chat) -> list[Part]:
    """What the messages say, with their tool calls and their files."""
    parts = []
    for message in chat:
        if message.get("content"):
            parts.append(part_of(message["content"]))
        parts += [Part(data=call["function"]) for call in message.get("tool_calls", ())]
        parts += [file_part(file) for key in FILE_KEYS for file in message.get(key, ())]
    return parts


def request_messages(chat: Chat, optional_media: bool) -> Chat:
    """The messages as they are sent. Only a user's message can hold media, so tools' media follow their results."""
    messages: Chat = []
    tool_media: list[dict[str, Any]] = []
    for message, following in zip(chat, [*chat[1:], None], strict=True):
        sent = _without_files(message)
        texts, media = _contents(message, optional_media and message["role"] != "assistant")
        if texts:
            sent["content"] = _joined([message["content"], *texts])
        if message["role"] == "tool":
            tool_media += media
        elif media:
            sent["content"] = [{"type": "text", "text": sent["content"]}, *media]
        messages.append(sent)
        if tool_media and (following is None or following["role"] != "tool"):
            introduction = {"type": "text", "text": "These are the files that the tools returned."}
            messages.append({"role": "user", "content": [introduction, *tool_media]})
            tool_media = []
    return messages


def _contents(message: dict[str, Any], optional_media: bool) -> tuple[list[str], list[dict[str, Any]]]:
    """What a message's files add to its text, and the parts that they add after it."""
    texts = []
    media = []
    for key in FILE_KEYS:
        required = key == "files"
        for file in message.get(key, ()):
            if is_media(file) and (required or optional_media):
                texts.append(f"[The file {label_of(file)} is attached.]")
                media.append(_media_part(file))
                continue
            text = _text_of(file)
            if text is not None:
                texts.append(f"[The file {label_of(file)} follows.]\n{text}\n[End of the file.]")
            elif required:
                raise unsupported_file([file], "Send an image, a PDF, WAV or MP3 audio, or text in UTF-8.")
            else:
                link = f" It is at {file['url']}" if file.get("url", "").startswith("http") else ""
                texts.append(f"[The file {label_of(file)} cannot be shown to you.{link}]")
    return texts, media


def _media_part(file: File) -> dict[str, Any]:
    media_type = _media_type(file)
    if media_type in AUDIO_FORMATS:
        return {"type": "input_audio", "input_audio": {"data": file["bytes"], "format": AUDIO_FORMATS[media_type]}}
    url = f"data:{media_type};base64,{file['bytes']}"
    if media_type == "application/pdf":
        return {"type": "file", "file": {"filename": file["name"] or "document.pdf", "file_data": url}}
    return {"type": "image_url", "image_url": {"url": url}}


def _text_of(file: File) -> str | None:
    media_type = _media_type(file)
    if "bytes" not in file or not (media_type == BYTES or _TEXT_TYPE.fullmatch(media_type)):
        return None
    try:
        charset = codecs.lookup(_declared_type(file).charset or "utf-8-sig").name
        if charset in _SLOW_CODECS:
            return None
        text = base64.b64decode(file["bytes"]).decode(charset)
    except (LookupError, ValueError):
        return None
    return None if _NOT_TEXT.search(text) else text


def _declared_type(file: File) -> ContentType:
    return ContentType(file["media_type"][:200])


def _media_type(file: File) -> str:
    declared = _declared_type(file).media_type
    if declared not in ("", BYTES):
        return declared
    return mimetypes.types_map.get(PurePosixPath(file["name"]).suffix.lower(), BYTES)


def _without_files(message: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in message.items() if key not in FILE_KEYS}


def _joined(texts: list[str]) -> str:
    return "\n\n".join(filter(None, texts))
