"""Writing parts as the content of a tool's result."""

from contextlib import suppress
from typing import Any
from urllib.parse import quote

import pybase64

from plumbing.json_text import encode
from protocol.types import Part

Json = dict[str, Any]

# The first version that has each type of content.
_AUDIO_SINCE = "2025-03-26"
_LINKS_SINCE = "2025-06-18"
_TEXT_ENDINGS = ("/json", "+json", "/xml", "+xml", "/yaml")


def text_content(text: str) -> Json:
    return {"type": "text", "text": text}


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
    media_type = part.media_type or "application/octet-stream"
    base_type = media_type.partition(";")[0].strip().lower()
    resource = {"uri": f"attachment:///{quote(part.filename or 'file', safe='', errors='replace')}"}
    resource["mimeType"] = media_type
    if base_type.startswith("text/") or base_type.endswith(_TEXT_ENDINGS):
        with suppress(UnicodeDecodeError):
            return {"type": "resource", "resource": resource | {"text": pybase64.b64decode(base64).decode()}}
    kind = base_type.partition("/")[0]
    if kind == "image" or (kind == "audio" and version >= _AUDIO_SINCE):
        return {"type": kind, "data": base64, "mimeType": media_type}
    return {"type": "resource", "resource": resource | {"blob": base64}}
