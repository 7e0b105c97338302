"""Typed access to the fields of a JSON object from a peer."""

import re
from functools import cache
from typing import Any

from plumbing.text import UNSTORABLE
from protocol.errors import Code, ProtocolError

MAX_ID_LENGTH = 200
_INTEGER = re.compile(r"-?[0-9]{1,18}")
_TYPE_NAMES = {str: "a string", dict: "an object", list: "a list", bool: "true or false"}


@cache
def _snake_case(name: str) -> str:
    return re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), name)


class Fields:
    """An object and its place in the document. Null means absent, and snake_case names count.

    A field of the wrong type is refused when `strict`, and otherwise taken as absent.
    """

    __slots__ = ("path", "raw", "strict")

    def __init__(self, raw: dict[str, Any], path: str = "", *, strict: bool = False) -> None:
        self.raw = raw
        self.path = path
        self.strict = strict

    def invalid(self, name: str, problem: str) -> ProtocolError:
        field = (self.path + name).rstrip(".")
        return ProtocolError(Code.INVALID_PARAMS, f"{field} {problem}.", field=field)

    def get(self, name: str) -> Any:
        value = self.raw.get(name)
        return self.raw.get(_snake_case(name)) if value is None else value

    def typed(self, name: str, kind: type) -> Any:
        value = self.get(name)
        if value is None or type(value) is kind:
            return value
        if self.strict:
            raise self.invalid(name, f"must be {_TYPE_NAMES[kind]}")
        return None

    def text(self, name: str) -> str:
        return self.typed(name, str) or ""

    def mapping(self, name: str) -> dict[str, Any]:
        return self.typed(name, dict) or {}

    def texts(self, name: str) -> list[str]:
        items = self.typed(name, list)
        if not items:
            return []
        found = [item for item in items if type(item) is str]
        if self.strict and len(found) < len(items):
            raise self.invalid(name, "must be a list of strings")
        return found

    def id(self, name: str, *, required: bool = False) -> str:
        value = self.get(name)
        if type(value) is int:
            value = str(value)
        elif type(value) is not str:
            value = self.text(name)
        if required and not value:
            raise self.invalid(name, "is required")
        if value and self.strict:
            self._check_id(name, value)
        return value

    def ids(self, name: str) -> list[str]:
        values = self.texts(name)
        if self.strict:
            for value in values:
                self._check_id(name, value)
        return values

    def _check_id(self, name: str, value: str) -> None:
        if len(value) > MAX_ID_LENGTH:
            raise self.invalid(name, f"must be at most {MAX_ID_LENGTH} characters long")
        if UNSTORABLE.search(value):
            raise self.invalid(name, "must not hold NUL or a lone surrogate")

    def flag(self, name: str, default: bool = False) -> bool:
        value = self.get(name)
        if value in ("true", "false"):  # as a query string spells it
            return value == "true"
        value = self.typed(name, bool)
        return default if value is None else value

    def integer(self, name: str, low: int = 0, high: int = 2**31 - 1) -> int | None:
        value = self.get(name)
        if value is None:
            return None
        is_whole_float = type(value) is float and value.is_integer()
        is_digits = type(value) is str and _INTEGER.fullmatch(value)
        if is_whole_float or is_digits:
            value = int(value)
        if type(value) is int and low <= value <= high:
            return value
        if self.strict:
            raise self.invalid(name, f"must be a whole number from {low} to {high}")
        return None

    def child(self, name: str) -> "Fields | None":
        value = self.typed(name, dict)
        if value is None:
            return None
        return Fields(value, f"{self.path}{name}.", strict=self.strict)

    def section(self, name: str) -> "Fields":
        """Like `child`, but empty when absent."""
        return Fields(self.mapping(name), f"{self.path}{name}.", strict=self.strict)

    def children(self, name: str) -> "list[Fields]":
        found = []
        for index, item in enumerate(self.typed(name, list) or ()):
            if type(item) is dict:
                found.append(Fields(item, f"{self.path}{name}[{index}].", strict=self.strict))
            elif self.strict:
                raise self.invalid(f"{name}[{index}]", "must be an object")
        return found
