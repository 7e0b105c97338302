"""Names, descriptions and expressions that are made from a document's own words."""

import re
import unicodedata
from hashlib import sha256
from typing import Any

from django.utils.text import Truncator

from plumbing.text import storable
from workflows.expressions.syntax import RESERVED, string_literal

MAX_NAME_LENGTH = 64
DIGEST_LENGTH = 6


def slug(text: str) -> str:
    """A name that a bundle accepts, or nothing. A long name ends in a digest, so that it stays distinct."""
    letters = [each for each in unicodedata.normalize("NFKD", text) if not unicodedata.combining(each)]
    name = re.sub(r"[^A-Za-z0-9_]+", "-", "".join(letters)).strip("-_")
    if len(name) <= MAX_NAME_LENGTH:
        return name
    return f"{name[: MAX_NAME_LENGTH - DIGEST_LENGTH - 1]}-{digest(name)}"


def digest(text: str) -> str:
    return sha256(ascii(text).encode()).hexdigest()[:DIGEST_LENGTH]


def unique(name: str, taken: dict[str, int]) -> str:
    """The name, with a number if it is taken. The result is added to `taken`, which has each name's last number."""
    candidate = name
    while candidate in taken:
        taken[name] += 1
        candidate = slug(f"{name}-{taken[name]}")
    taken[candidate] = 1
    return candidate


def variable(*words: str) -> str:
    """The name of an environment variable."""
    name = re.sub(r"[^A-Z0-9]+", "_", "_".join(words).upper())
    return f"API_{name}" if name[0].isdigit() else name


def plain_text(value: Any) -> str:
    """A document's text on one line. Anything but text or a number gives nothing."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return ""
    return storable(" ".join(str(value).split()))


def description(value: Any, length: int) -> str:
    """The first paragraph of a description, cut to a length."""
    if not isinstance(value, str) or not length:
        return ""
    paragraph = re.split(r"\n\s*\n", value.strip(), maxsplit=1)[0]
    text = plain_text(paragraph)
    return text if len(text) <= length else Truncator(text).chars(length, "...")


def input_expression(key: str) -> str:
    if re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", key) and key not in RESERVED:
        return f"input.{key}"
    return f"input[{string_literal(key)}]"
