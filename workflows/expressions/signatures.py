"""Checks the arguments of every filter, test, method and function against what it declares that it takes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from plumbing.validation import quote, suggest
from workflows.expressions.values import (
    MISSING,
    ExpressionError,
    charge_for_items,
    charge_for_text,
    charge_fuel,
    is_number,
    is_whole,
    to_text,
)

CALL_FUEL = 5  # a call into Python takes about as long as this many of MiniJinja's own operations
_REQUIRED: Any = object()


@dataclass(frozen=True, slots=True)
class Kind:
    """The values that a parameter accepts."""

    description: str
    accepts: Callable[[Any], bool]
    convert: Callable[[Any], Any] | None = None
    text_hint: str = ""  # added to the error if the refused value is text
    null_hint: str = ""  # added to the error if the refused value is null
    keeps_missing: bool = False  # otherwise MISSING is taken for null
    default: Any = _REQUIRED

    def optional(self, default: Any = None) -> "Kind":
        return replace(self, default=default)

    def check(self, value: Any, operation_name: str, parameter: str = "") -> Any:
        """Return `value` as the implementation wants it, or raise an error that names the operation."""
        if isinstance(value, str):
            charge_for_text(len(value))
        elif value is MISSING and not self.keeps_missing:
            value = None
        if self.accepts(value):
            return self.convert(value) if self.convert else value
        if value is None and self.default is None:
            return None
        place = f" as '{parameter}'" if parameter else ""
        hint = ""
        if isinstance(value, str):
            hint = self.text_hint
        elif value is None:
            hint = self.null_hint
        raise ExpressionError(
            f"'{operation_name}' needs {self.description}{place}, not {quote(value)}. {hint}".rstrip()
        )


def one_of(*choices: str) -> Kind:
    """Return a kind that accepts these words. The first is the default."""
    return Kind(" or ".join(map(quote, choices)), lambda value: value in choices, default=choices[0])


def _of_type(*types: type) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, types)


def _is_scalar(value: Any) -> bool:
    return not isinstance(value, list | dict)


def _is_affixes(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, list) and all(isinstance(item, str) for item in value))


def _to_affixes(value: str | list[str]) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else tuple(_to_items(value))


def _to_indent(value: Any) -> int | None:
    if isinstance(value, bool):
        return 2 if value else None
    return int(value)


def _to_items(value: list | dict) -> list[Any]:
    items = list(value)
    charge_for_items(items)
    return items


_CONVERT = "Convert it with '| float' or '| int'."
_NULL_AS_ZERO = "To take null for 0, put '| default(0, true)' first."
_NULL_AS_EMPTY = "To take null for an empty list, put '| default([], true)' first."

ANY = Kind("a value", lambda value: True)
MAYBE_MISSING = replace(ANY, keeps_missing=True)
FLAG = Kind("true or false", lambda value: value in (True, False), bool)

NUMBER = Kind("a number", is_number, text_hint=_CONVERT, null_hint=_NULL_AS_ZERO)
NUMBER_OR_TEXT = Kind("a number", lambda value: is_number(value) or isinstance(value, str), null_hint=_NULL_AS_ZERO)
INTEGER = Kind("a whole number", is_whole, int, text_hint=_CONVERT)
COUNT = Kind("a whole number of at least 0", lambda value: is_whole(value) and value >= 0, int)
SIZE = Kind("a whole number of at least 1", lambda value: is_whole(value) and value >= 1, int)
INDENT = Kind(COUNT.description, lambda value: isinstance(value, bool) or COUNT.accepts(value), _to_indent)

TEXT = Kind("text", _of_type(str))
AFFIXES = Kind("text or a list of texts", _is_affixes, _to_affixes)
# These three convert a value to what it shows as in text, so null is empty and true is "true".
ANY_AS_TEXT = Kind("a value", lambda value: True, lambda value: value if isinstance(value, str) else to_text(value))
SCALAR_AS_TEXT = Kind("text", _is_scalar, ANY_AS_TEXT.convert)
NONEMPTY_TEXT = Kind("some text", lambda value: _is_scalar(value) and value not in (None, ""), to_text)

# An object stands for the list of its keys. Text does not stand for its characters, because it is usually a mistake.
ITEMS = Kind(
    "a list",
    _of_type(list, dict),
    _to_items,
    text_hint="Make a list of it with '| split', '| from_json' or '| list'.",
    null_hint=_NULL_AS_EMPTY,
)
OBJECT = Kind("a mapping", _of_type(dict))
CONTAINER = Kind("a list or a mapping", _of_type(list, dict), null_hint=_NULL_AS_EMPTY)
SIZED = Kind("a list, a mapping or text", _of_type(list, dict, str), null_hint=_NULL_AS_EMPTY)
SLICEABLE = Kind("a list or text", _of_type(list, str), null_hint=_NULL_AS_EMPTY)
COUNTABLE = Kind("a number or a list", lambda value: is_number(value) or not _is_scalar(value), text_hint=_CONVERT)
TIME = Kind("a time", lambda value: is_number(value) or isinstance(value, str))
DURATION = Kind("a duration", TIME.accepts)
KEY = Kind("text, a number, true or false", _of_type(str, int, float))
ATTRIBUTE = Kind("a field's name or a position", lambda value: isinstance(value, str) or is_whole(value), to_text)


class Signature:
    """A Python function and the kind of each of its parameters, in order.

    The first parameter of a filter, test or method is the value that it is applied to. The function always receives
    every declared parameter, by position. With `rest`, it also receives any further arguments, which have that kind.
    """

    def __init__(self, function: Callable[..., Any], /, rest: Kind | None = None, **parameters: Kind) -> None:
        self.function = function
        self.parameters = parameters
        self.rest = rest

    @property
    def takes_text(self) -> bool:
        return next(iter(self.parameters.values())) in (TEXT, ANY_AS_TEXT, SCALAR_AS_TEXT)

    def bind(self, name: str, given: tuple[Any, ...], named: dict[str, Any]) -> Callable[[Any], Any]:
        """Check every argument but the first, and return a function of the first. `map` calls it per item."""
        (_, first), *others = self.parameters.items()
        arguments, options = self._check_arguments(name, others, given, named)
        fuel = CALL_FUEL + len(arguments)
        length = sum([len(argument) for argument in arguments if isinstance(argument, str)])

        def call(value: Any) -> Any:
            charge_fuel(fuel)
            charge_for_text(length)
            result = self.function(first.check(value, name), *arguments, **options)
            if isinstance(result, str):
                charge_for_text(len(result))
            return result

        return call

    def _check_arguments(
        self, name: str, parameters: list[tuple[str, Kind]], given: tuple[Any, ...], named: dict[str, Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        arguments = []
        for position, (parameter, kind) in enumerate(parameters):
            if position < len(given):
                arguments.append(kind.check(given[position], name, parameter))
            elif parameter in named:
                arguments.append(kind.check(named.pop(parameter), name, parameter))
            elif kind.default is _REQUIRED:
                raise ExpressionError(f"'{name}' needs {kind.description} as '{parameter}'.")
            else:
                arguments.append(kind.default)
        extra = given[len(parameters) :]
        if self.rest:
            charge_fuel(len(extra) + len(named))
            arguments += [self.rest.check(value, name) for value in extra]
            return arguments, {key: self.rest.check(value, name) for key, value in named.items()}
        if extra:
            raise ExpressionError(f"'{name}' cannot take {len(given)} arguments: it takes {len(parameters)}.")
        if named:
            key = next(iter(named))
            known = [parameter for parameter, _ in parameters]
            hint = " It is given twice." if key in known else suggest(key, known)
            raise ExpressionError(f"'{name}' cannot take {quote(key)}.{hint}")
        return arguments, {}

    def checked(self, name: str) -> Callable[..., Any]:
        """Return the function for MiniJinja to call."""

        def call(value: Any, /, *given: Any, **named: Any) -> Any:
            return self.bind(name, given, named)(value)

        return call
