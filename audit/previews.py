"""The short, masked views of payloads that audit records show."""

import json
import re

from plumbing.secret_shapes import PRIVATE_KEY_START, TOKEN, USER_AND_PASSWORD
from plumbing.text import storable
from protocol.types import Part

LENGTH = 500
MASK = "***"
MAX_PARTS = 20

# Masking reads past the end of the preview, so it recognises a secret that straddles the end.
_SCAN_LENGTH = LENGTH + 300

_SECRET_NAME = (
    r"(?:pass(?:word|wd|phrase)|pwd|secret|token|(?:api|private|access|secret)[_ -]?key"
    r"|authorization|cookie|credentials?)"
)
# No form requires its closing mark, because the text may have been cut short.
_VALUE = "|".join(
    [
        r"""(?<=\\")(?:(?!\\").)*""",  # in escaped double quotes
        r"""(?<=")(?:[^"\\]|\\.)*""",  # in double quotes
        r"""(?<=')[^']*""",  # in single quotes
        r"""[\[{][^\]}]*[\]}]?""",  # a list or an object
        r"""(?:Bearer |Basic )?[^\s"',&}]+""",  # one word
    ]
)
# Error messages name a header as `Authorization: Bearer`, with no secret before the closing backtick.
_UNLESS_ONLY_A_SCHEME = r"(?!(?<=`authorization): (?:Bearer|Basic)`)"
_NAMED_SECRET = re.compile(
    rf"""({_SECRET_NAME}{_UNLESS_ONLY_A_SCHEME}\\?["']?\s*[:=]\s*(?:\\?["'])?|password is )(?:{_VALUE})""",
    re.IGNORECASE,
)
# Most text has none of these words. Looking for them is far quicker than running _NAMED_SECRET.
_NAME_HINT = re.compile("pass|pwd|secret|token|key|authorization|cookie|credential")

_PRIVATE_KEY = rf"{PRIVATE_KEY_START}[\s\S]*"
_URL_CREDENTIALS = rf"(?<=://){USER_AND_PASSWORD}(?=@)"
_SECRET_SHAPE = re.compile(rf"\b(?:{TOKEN})|{_PRIVATE_KEY}|{_URL_CREDENTIALS}")
# Without the word boundary and the look-behind, this search is four times as quick.
_SHAPE_HINT = re.compile(f"{TOKEN}|{PRIVATE_KEY_START}|://")


def masked(text: str) -> str:
    """Mask the secrets in a text, and cut it to the length of a preview."""
    if not text:
        return text
    shown = storable(text, _SCAN_LENGTH)
    if _NAME_HINT.search(shown.lower()):
        shown = _NAMED_SECRET.sub(rf"\1{MASK}", shown)
    if _SHAPE_HINT.search(shown):
        shown = _SECRET_SHAPE.sub(MASK, shown)
    if len(text) > _SCAN_LENGTH or len(shown) > LENGTH:
        return shown[: LENGTH - 1] + "…"
    return shown


def preview(parts: list[Part]) -> str:
    # The extra character lets `masked` see that a part was too long.
    texts = [_part_as_text(part)[: _SCAN_LENGTH + 1] for part in parts[:MAX_PARTS]]
    return masked(" ".join(texts))


def _part_as_text(part: Part) -> str:
    if part.is_file:
        return f"[file {part.filename or part.media_type}]"
    if part.is_data:
        return json.dumps(part.data, ensure_ascii=False)
    return part.text or ""
