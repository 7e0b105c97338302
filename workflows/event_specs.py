"""An event's name and key, as an `event` step, a trigger and the API give them."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import Struct

from plumbing.errors import Invalid, Problem
from plumbing.validation import quote
from workflows.expressions import templates
from workflows.expressions.values import as_text, is_number

LONGEST_KEY = 200
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:-]{0,63}")


class EventAddress(NamedTuple):
    """What an event and the step that waits for it have in common."""

    name: str
    key: str

    @classmethod
    def read(cls, name: Any, key: Any) -> "EventAddress":
        """A key that is a number is taken as its text, so 7 and "7" are one key. Raises Invalid."""
        problems = list(_problems(name, key))
        if problems:
            raise Invalid(*problems)
        return cls(name, as_text(key))


class EventSpec(Struct, forbid_unknown_fields=True):
    """Either value may be an expression."""

    name: str
    key: str | int

    def templates(self) -> dict[str, Any]:
        return {"name": self.name, "key": self.key}

    def problems(self) -> Iterator[Problem]:
        """The problems of the values that are written out."""
        computed = dict(templates(self.templates()))
        for problem in _problems(self.name, self.key):
            if problem.path not in computed:
                yield problem._replace(path=("event", *problem.path))


def _problems(name: Any, key: Any) -> Iterator[Problem]:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        wanted = "up to 64 letters, digits, '_', '.', ':' and '-' that start with a letter or digit"
        yield Problem(f"Expected {wanted}, not {quote(name)}.", ("name",))
    text = as_text(key) if isinstance(key, str) or is_number(key) else ""
    if not 0 < len(text) <= LONGEST_KEY or not text.isprintable():
        wanted = f"a number, or printable text of 1 to {LONGEST_KEY} characters"
        yield Problem(f"Expected {wanted}, not {quote(key)}.", ("key",))
