"""The text in a file. Its sender chooses the media type, so whatever reads as text counts as text."""

import re
from typing import NamedTuple

import pybase64
from w3lib.encoding import read_bom

from plumbing.content_types import ContentType

_HEAD_LENGTH = 1024  # characters of base64
_BINARY = re.compile(rb"\A%PDF-|[\x00-\x08]")
_BASE64 = re.compile("[A-Za-z0-9+/]*+={0,2}")
_WIDE_CHARSETS = ("utf-16", "utf-16le", "utf-16be", "utf-32", "utf-32le", "utf-32be")


class TextFile(NamedTuple):
    text: str
    charset: str

    def encode(self, text: str) -> str:
        """The file with another text, in base64."""
        return pybase64.b64encode_as_string(text.encode(self.charset, "surrogateescape"))


def is_base64(text: str) -> bool:
    return _BASE64.fullmatch(text) is not None


def read_text(content: str, media_type: str) -> TextFile | None:
    """None if the content is not base64, or is a picture, a PDF or another binary format.

    Every charset but the wide ones extends ASCII. Read as UTF-8, its other bytes are written back as they were.
    """
    content_type = ContentType(media_type[:200])
    try:
        head = pybase64.b64decode(content[:_HEAD_LENGTH], validate=True)
        charset = read_bom(head)[0] or (content_type.charset if content_type.charset in _WIDE_CHARSETS else None)
        if not (charset or content_type.is_text) and _BINARY.search(head):
            return None
        data = pybase64.b64decode(content, validate=True)
    except ValueError:
        return None
    try:
        return TextFile(data.decode(charset or "utf-8"), charset or "utf-8")
    except UnicodeDecodeError:
        return TextFile(data.decode(errors="surrogateescape"), "utf-8")
