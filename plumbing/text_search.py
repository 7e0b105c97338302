"""Finding a text in stored bytes, however it is spelled there. The time is linear in their length."""

import codecs
import html
import json
import re
import unicodedata
from collections.abc import Callable, Iterator
from urllib.parse import unquote_to_bytes

import pybase64
import re2

SHORT_BYTES = 8  # a shorter text would turn up by chance in ids and in binary files
ESCAPE_ROUNDS = 3  # as in a form's field, in JSON, in JSON
BASE64_DEPTH = 2  # as in the attachment of an attached mail

_JSON_ESCAPES = re.compile(rb'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])++')
_HTML_ENTITY = re.compile(rb"&#?\w{1,32};")
_BASE64_LETTER = rb"[A-Za-z0-9+/_-]"
_LONG_BASE64 = re.compile(rb"%s{256,}+" % _BASE64_LETTER)
_TO_STANDARD_BASE64 = bytes.maketrans(b"-_", b"+/")
_UTF_16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def _utf_8(text: str) -> bytes:
    return text.encode(errors="replace")


def _without_json_escapes(data: bytes) -> bytes:
    return _JSON_ESCAPES.sub(lambda match: _utf_8(json.loads(b'"%s"' % match[0])), data)


def _without_html_entities(data: bytes) -> bytes:
    return _HTML_ENTITY.sub(lambda match: _utf_8(html.unescape(match[0].decode())), data)


_UNESCAPERS: tuple[Callable[[bytes], bytes], ...] = (_without_json_escapes, _without_html_entities, unquote_to_bytes)


def _pattern_of(text: str, is_short: bool) -> str:
    """Any white space stands for a space, and so does the plus sign of a form."""
    pattern = r"[\s\pZ+]+".join(re2.escape(word) for word in text.split())
    if is_short and text[0].isascii() and text[0].isalnum():
        pattern = rf"(?:\b|_){pattern}"
    if is_short and text[-1].isascii() and text[-1].isalnum():
        pattern = rf"{pattern}(?:\b|_)"
    return pattern


class Needle:
    """A text to find, in any letter case. A short one must stand as a whole word."""

    def __init__(self, text: str) -> None:
        text = text.strip()
        size = len(text.encode())
        self._is_short = size < SHORT_BYTES
        self._is_ascii = text.isascii()
        # Casefolding adds spellings that take more letters, such as "ss" for "ß".
        spellings = {unicodedata.normalize(form, each) for form in ("NFC", "NFD") for each in (text, text.casefold())}
        alternatives = "|".join(_pattern_of(spelling, self._is_short) for spelling in sorted(spellings))
        self._pattern = re2.compile(f"(?i){alternatives}".encode())
        shortest = min(max(size * 4 // 3, 8), 60)  # mail breaks its lines of base64 after 60 letters or more
        self._base64 = re.compile(rb"%s{%d,}+(?:\r?\n%s++)*+" % (_BASE64_LETTER, shortest, _BASE64_LETTER))

    def is_in(self, value: str | bytes, depth: int = BASE64_DEPTH) -> bool:
        """Looks through JSON's and HTML's escapes, percent signs and base64."""
        data = _utf_8(value) if isinstance(value, str) else value
        if self._matches(data):
            return True
        for _ in range(ESCAPE_ROUNDS):
            before = data
            for unescape in _UNESCAPERS:
                unescaped = unescape(data)
                if unescaped != data and self._matches(unescaped):
                    return True
                data = unescaped
            if data == before:
                break
        if depth == 0:
            return False
        files = b"\n".join(self._files_in(data))
        return bool(files) and self.is_in(files, depth - 1)

    def _matches(self, data: bytes) -> bool:
        if self._is_short:
            data = _LONG_BASE64.sub(b" ", data)
        if self._pattern.search(data):
            return True
        if self._is_ascii or data.isascii():
            return False
        return bool(self._pattern.search(_utf_8(data.decode("cp1252", errors="replace"))))

    def _files_in(self, data: bytes) -> Iterator[bytes]:
        """What each stretch of base64 stands for."""
        for match in self._base64.finditer(data):
            letters = match[0].translate(_TO_STANDARD_BASE64, delete=b"\r\n")
            if len(letters) % 4 == 1:
                letters = letters[:-1]
            content = pybase64.b64decode(letters + b"=" * (-len(letters) % 4))
            if content.startswith(_UTF_16_MARKS):
                yield _utf_8(content.decode("utf-16", errors="replace"))
            elif not (self._is_short and b"\0" in content):
                yield content
