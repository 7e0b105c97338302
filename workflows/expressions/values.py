"""Looks up, converts and copies the values that templates use, and charges fuel for that work."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from django.conf import settings

from plumbing import cpu
from plumbing.errors import Path, Problem
from plumbing.validation import quote, suggest

FUEL_BETWEEN_TURNS = 2000
CHARACTERS_PER_FUEL = 32  # MiniJinja's own rate
_JSON = json.JSONEncoder(ensure_ascii=False)
OUT_OF_FUEL = "The expression does too much work: it is past the limit TEMPLATE_FUEL."


class ExpressionError(Exception):
    def __init__(self, message: str, path: Path = ()) -> None:
        super().__init__(message)
        self.message = message
        self.path = path

    def __str__(self) -> str:
        return str(Problem(self.message, self.path))


class _Missing:
    """The value of something absent, such as the first item of an empty list.

    Only `default` and `is defined` tell it from null. MiniJinja's own undefined value cannot serve, because it reaches
    Python as None.
    """

    def __bool__(self) -> bool:
        return False


MISSING = _Missing()


class Group(list):
    """One result of `groupby`: a pair whose items also have names."""

    FIELDS = ("grouper", "list")


@dataclass(slots=True)
class Evaluation:
    """The state of one render. `fuel` counts the work of Python filters, which MiniJinja does not count."""

    names: Mapping[str, Any]
    fuel: int
    escape: Callable[[str], str] | None
    place: Path  # of the template in its definition
    uuids: int = 0  # how many the template has made
    looked_up: dict[int, Any] = field(default_factory=dict)  # the lists and objects read from `names`, by their id
    next_turn_at: float = math.inf  # the fuel at which a long render next lets other threads go first


current_evaluation: ContextVar[Evaluation] = ContextVar("current_evaluation")


def charge_fuel(fuel: int) -> None:
    evaluation = current_evaluation.get()
    evaluation.fuel -= fuel
    if evaluation.fuel < evaluation.next_turn_at:
        if evaluation.fuel < 0:
            raise ExpressionError(OUT_OF_FUEL)
        evaluation.next_turn_at = max(evaluation.fuel - FUEL_BETWEEN_TURNS, 0)
        cpu.take_turn()


def charge_for_text(length: int) -> None:
    if length >= CHARACTERS_PER_FUEL:
        charge_fuel(length // CHARACTERS_PER_FUEL)


def charge_for_items(items: Sequence[Any]) -> None:
    """Charge for going through a list and reading the texts in it, but not the lists and objects in it."""
    charge_fuel(len(items))
    charge_for_text(sum([len(item) for item in items if isinstance(item, str)]))


def is_number(value: Any) -> bool:
    return type(value) in (int, float)  # `isinstance` would accept booleans


def is_whole(value: Any) -> bool:
    return type(value) is int or (type(value) is float and value.is_integer())


def without_zero_fraction(value: Any) -> Any:
    """Turn 2.0 into 2, and leave any other value as it is."""
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 1e16 else value


def to_json_data(value: Any, depth: int = 0) -> Any:
    """Return a copy of `value` that holds only JSON types."""
    if isinstance(value, str):
        charge_fuel(1 + len(value) // CHARACTERS_PER_FUEL)
        return str.__str__(value)  # not a subclass, such as an enum
    charge_fuel(1)
    if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if value is MISSING:
        return None
    if depth >= settings.LIMIT_NESTING:
        raise ExpressionError(f"The result is nested deeper than the limit of {settings.LIMIT_NESTING}.")
    if isinstance(value, list | tuple):
        return [to_json_data(item, depth + 1) for item in value]
    if isinstance(value, dict | Mapping):
        copy = {to_text(key): to_json_data(item, depth + 1) for key, item in value.items()}
        if len(copy) < len(value):
            raise ExpressionError("A mapping has two keys that are the same in JSON, such as 1 and '1'.")
        return copy
    raise ExpressionError("The result holds something that JSON cannot, such as an infinite number.")


def to_text(value: Any) -> str:
    """Return any value as text shows it, and charge fuel for its size."""
    return as_text(to_json_data(value))


def as_text(data: Any) -> str:
    """Return JSON data as text shows it."""
    if isinstance(data, str):
        return data
    if data is None:
        return ""
    if is_number(data):
        return repr(without_zero_fraction(data))
    return _JSON.encode(data)


def snapshot_steps(value: Any, names: Mapping[str, Any]) -> Any:
    """Return a copy if `value` is the whole of `steps`, because later steps are added to that mapping."""
    return dict(value) if value is names.get("steps") and value is not None else value


def child(value: Any, key: Any) -> Any:
    """Return the field of an object or the item of a list, or MISSING."""
    if isinstance(value, (dict, Mapping)):
        if isinstance(key, str):
            return value.get(key, MISSING)
        if isinstance(key, list | dict):
            return MISSING
        # The keys of JSON data are always text, so 404 also finds the key "404".
        if is_number(key) and key not in value:
            key = as_text(key)
        return value.get(key, MISSING)
    if isinstance(value, Group) and key in Group.FIELDS:
        return value[Group.FIELDS.index(key)]
    if isinstance(value, list | tuple) and type(key) is int and -len(value) <= key < len(value):
        return value[key]
    return MISSING


def look_up(path: Path, value: Any, label: str = "") -> Any:
    """Return the value at `path`. The error names the first missing key, and calls `value` by `label`."""
    for position, key in enumerate(path):
        found = child(value, key)
        if found is MISSING:
            raise undefined_error((label, *path[:position]) if label else path[:position], value, key)
        value = found
    return value


def undefined_error(parent_path: Path, parent: Any, key: Any) -> ExpressionError:
    if not isinstance(key, str) and type(key) is not int:
        return ExpressionError(f"'{dotted(parent_path)}' has nothing at {quote(None if key is MISSING else key)}.")
    start = f"'{dotted((*parent_path, key))}' is undefined"
    if isinstance(parent, Mapping):
        return ExpressionError(f"{start}.{suggest(key, islice(parent, 1000))}")
    if isinstance(parent, list | tuple):
        return ExpressionError(f"{start}: '{dotted(parent_path)}' is a list of {len(parent)}.")
    description = "text" if isinstance(parent, str) else quote(parent)
    return ExpressionError(f"{start}: '{dotted(parent_path)}' is {description}.")


def dotted(path: Path) -> str:
    return Problem("", path).place
