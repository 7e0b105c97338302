"""Data on its way into and out of MiniJinja: read-only, never copied ahead of need, and paid for in fuel."""

import json
import math
from collections.abc import Callable, ItemsView, Iterator, KeysView, Mapping, Sequence, ValuesView
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import islice
from typing import Any

from django.conf import settings

from accounts.problems import Path, Problem
from accounts.shapes import quote, suggest

CHARACTERS_PER_FUEL = 32  # MiniJinja's own rate
OUT_OF_FUEL = "The expression does too much work: it is past the limit TEMPLATE_FUEL."


class ExpressionError(Exception):
    def __init__(self, message: str, path: Path = ()) -> None:
        super().__init__(message)
        self.message = message
        self.path = path

    def __str__(self) -> str:
        return str(Problem(self.message, self.path))


@dataclass(slots=True)
class Evaluation:
    """MiniJinja's fuel does not cover the Python that it calls, so that has a tank of its own."""

    names: Mapping[str, Any]
    fuel: int
    escape: Callable[[str], str] | None


evaluation: ContextVar[Evaluation] = ContextVar("evaluation")


def spend(fuel: int) -> None:
    current = evaluation.get()
    current.fuel -= fuel
    if current.fuel < 0:
        raise ExpressionError(OUT_OF_FUEL)


class View:
    """Hides a container's mutating methods. MiniJinja cannot reach names that start with an underscore."""

    __slots__ = ("_data",)

    def __init__(self, data: Any) -> None:
        self._data = data

    def __getitem__(self, key: Any) -> Any:
        return view(self._data[key])

    def __len__(self) -> int:
        return len(self._data)

    def __str__(self) -> str:
        return as_text(plain(self))


class MappingView(View, Mapping):
    __slots__ = ()

    def __iter__(self) -> Iterator[str]:
        return map(view, self._data)


class ListView(View, Sequence):
    __slots__ = ()


def view(value: Any) -> Any:
    if isinstance(value, str):
        spend(1 + len(value) // CHARACTERS_PER_FUEL)
        return value
    spend(1)
    if value is None or isinstance(value, int | float | View):
        return value
    return ListView(value) if isinstance(value, list | tuple) else MappingView(value)


def weigh(value: Any) -> None:
    """Pay for a value that MiniJinja built, since it shares parts for nothing that cost memory once copied."""
    if isinstance(value, str):
        spend(len(value) // CHARACTERS_PER_FUEL)
    elif isinstance(value, dict | list | tuple):
        plain(value)


def plain(value: Any, depth: int = 0) -> Any:
    """JSON data from what MiniJinja gave back."""
    if isinstance(value, View):
        value = value._data
    if isinstance(value, str):
        spend(1 + len(value) // CHARACTERS_PER_FUEL)
        return str.__str__(value)  # `tojson` and `escape` give a subclass
    spend(1)
    if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if depth >= settings.LIMIT_NESTING:
        raise ExpressionError(f"The result is nested deeper than the limit of {settings.LIMIT_NESTING}.")
    if isinstance(value, list | tuple | KeysView | ValuesView | ItemsView):
        return [plain(item, depth + 1) for item in value]
    if isinstance(value, Mapping):
        return {as_text(plain(key, depth + 1)): plain(item, depth + 1) for key, item in value.items()}
    raise ExpressionError("The result holds something that JSON cannot, such as an infinite number.")


def result(value: Any) -> Any:
    """Like `plain`, but data that only passed through is handed back as it is."""
    return settled(value._data, evaluation.get().names) if isinstance(value, View) else plain(value)


def settled(value: Any, names: Mapping[str, Any]) -> Any:
    """`steps` goes on growing, and may be any mapping, so whoever takes the whole of it gets a copy."""
    return dict(value) if value is names.get("steps") and value is not None else value


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        value = int(value)
    return json.dumps(value, ensure_ascii=False)


def look_up(path: Path, value: Any, label: str = "", explain: bool = True) -> Any:
    """What is at `path` in `value`. The error names the first part that is not there, or is a bare LookupError."""
    for position, key in enumerate(path):
        if isinstance(value, dict | Mapping):
            found = key in value
        else:
            found = isinstance(value, list | tuple | ListView) and isinstance(key, int) and key < len(value)
        if not found:
            if not explain:
                raise LookupError
            parent = (label, *path[:position]) if label else path[:position]
            raise ExpressionError(f"'{dotted((*parent, key))}' is undefined{_why(key, value, dotted(parent))}")
        value = value[key]
    return value


def dotted(path: Path) -> str:
    return Problem("", path).place


def _why(key: str | int, value: Any, parent: str) -> str:
    if isinstance(value, Mapping):
        return "." + suggest(key, islice(value, 1000))
    if isinstance(value, list | ListView):
        return f": '{parent}' is a list of {len(value)}."
    return f": '{parent}' is {'text' if isinstance(value, str) else quote(value)}."
