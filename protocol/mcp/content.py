"""The content of a tool's result: writing parts as its blocks, and reading them back."""

from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import quote, unquote

import pybase64

from plumbing.content_types import BYTES
from plumbing.json_text import encode
from protocol.errors import CallError
from protocol.failures import excerpt
from protocol.fields import Fields
from protocol.mcp.names import FILENAME_KEY, NOTE_KEY, Json
from protocol.types import Part

# The first version that has each type of content.
_AUDIO_SINCE = "2025-03-26"
_LINKS_SINCE = "2025-06-18"
_TEXT_ENDINGS = ("/json", "+json", "/xml", "+xml", "/yaml")


def text_content(text: str) -> Json:
    return {"type": "text", "text": text}


def note_content(text: str) -> Json:
    return text_content(text) | {"_meta": {NOTE_KEY: True}}


def write_content(parts: list[Part], version: str) -> list[Json]:
    return [_write_part(part, version) for part in parts if part.text != ""]


def _write_part(part: Part, version: str) -> Json:
    if part.raw is not None:
        return _write_file(part, part.raw, version)
    if part.url is not None:
        return _write_link(part, part.url, version)
    if part.is_data:
        return text_content(encode(part.data).decode())
    return text_content(part.text or "")


def _write_link(part: Part, url: str, version: str) -> Json:
    if version < _LINKS_SINCE:
        return text_content(url)
    link = {"type": "resource_link", "uri": url, "name": part.filename or url}
    if part.media_type:
        link["mimeType"] = part.media_type
    return link


def _write_file(part: Part, base64: str, version: str) -> Json:
    """A text file goes as text, since a model cannot read base64."""
    media_type = part.media_type or BYTES
    base_type = media_type.partition(";")[0].strip().lower()
    resource = {"uri": f"attachment:///{quote(part.filename or 'file', safe='', errors='replace')}"}
    resource["mimeType"] = media_type
    if base_type.startswith("text/") or base_type.endswith(_TEXT_ENDINGS):
        with suppress(UnicodeDecodeError):
            return {"type": "resource", "resource": resource | {"text": pybase64.b64decode(base64).decode()}}
    kind = base_type.partition("/")[0]
    if kind == "image" or (kind == "audio" and version >= _AUDIO_SINCE):
        block: Json = {"type": kind, "data": base64, "mimeType": media_type}
        if part.filename:
            block["_meta"] = {FILENAME_KEY: part.filename}
        return block
    return {"type": "resource", "resource": resource | {"blob": base64}}


def read_content(blocks: Iterable[Fields]) -> list[Part]:
    return [_read_block(block) for block in blocks if not block.section("_meta").flag(NOTE_KEY)]


def _read_block(block: Fields) -> Part:
    match block.text("type"):
        case "text":
            return Part(text=block.text("text"))
        case "image" | "audio":
            filename = block.section("_meta").text(FILENAME_KEY)
            return Part(raw=_checked_base64(block.text("data")), filename=filename, media_type=block.text("mimeType"))
        case "resource_link":
            return Part(url=block.text("uri"), filename=block.text("name"), media_type=block.text("mimeType"))
        case "resource":
            return _read_resource(block.section("resource"))
        case _:
            return Part(text=f"[Content of the unknown type {excerpt(block.text('type'))!r}.]")


def _read_resource(resource: Fields) -> Part:
    uri = resource.text("uri")
    file = Part(
        filename=unquote(uri.partition("?")[0].rstrip("/").rpartition("/")[2]),
        media_type=resource.text("mimeType"),
        metadata={"uri": uri},
    )
    text = resource.typed("text", str)
    if text is None:
        file.raw = _checked_base64(resource.text("blob"))
    else:
        file.raw = pybase64.b64encode_as_string(text.encode(errors="replace"))
        file.media_type = file.media_type or "text/plain"
    return file


def _checked_base64(text: str) -> str:
    try:
        pybase64.b64decode(text, validate=True)
    except ValueError:
        raise CallError("bad_reply", "A file in the tool's result is not in base64.") from None
    return text
