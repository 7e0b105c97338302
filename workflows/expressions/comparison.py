"""Equality, membership and order. Values of different kinds are never equal, and have no order between them."""

import operator
import unicodedata
from collections.abc import Callable, Hashable
from decimal import Decimal
from functools import cmp_to_key, partial
from itertools import pairwise
from typing import Any

from plumbing.validation import quote
from workflows.expressions.arithmetic import is_numeral
from workflows.expressions.signatures import ANY, CALL_FUEL, SIZED
from workflows.expressions.times import instants
from workflows.expressions.values import (
    MISSING,
    ExpressionError,
    as_text,
    charge_for_items,
    charge_for_text,
    charge_fuel,
    child,
    is_number,
)

ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_CONVERT_TEXT = " Convert text with '| float' or '| int'."


def equality_key(value: Any) -> Hashable:
    """Return something that is equal, and hashes alike, for exactly the values that are equal in JSON."""
    charge_fuel(1)
    if isinstance(value, str):
        charge_for_text(len(value))
    elif isinstance(value, bool):
        return (bool, value)  # Python takes true for 1
    elif isinstance(value, list):
        return (list, *map(equality_key, value))
    elif isinstance(value, dict):
        return frozenset((key, equality_key(item)) for key, item in value.items())
    return value


def equal(left: Any, right: Any) -> bool:
    if isinstance(left, list | dict) and isinstance(right, list | dict):
        return len(left) == len(right) and equality_key(left) == equality_key(right)
    return left == right and isinstance(left, bool) == isinstance(right, bool)


def is_in(value: Any, container: Any) -> bool:
    if isinstance(container, dict):
        return child(container, value) is not MISSING
    if isinstance(container, list):
        charge_for_items(container)
        if isinstance(value, list | dict):
            return any(equal(value, item) for item in container)
        return any(equal(value, item) for item in container if item == value)  # the inline `==` saves most calls
    if isinstance(value, str) or is_number(value):
        return as_text(value) in container
    raise ExpressionError(f"'in' cannot look for {quote(value)} in text.")


def _incomparable(operation_name: str, left: Any, right: Any) -> ExpressionError:
    hint = _CONVERT_TEXT if is_numeral(left) or is_numeral(right) else ""
    return ExpressionError(f"'{operation_name}' cannot compare {quote(left)} with {quote(right)}.{hint}")


def _check_numeral_order(operation_name: str, first: str, second: str) -> None:
    """Refuse two texts in their order as text, if they spell numbers whose order is the opposite."""
    if is_numeral(first) and is_numeral(second) and Decimal(first) > Decimal(second):
        raise ExpressionError(
            f"'{operation_name}' would put {quote(first)} before {quote(second)}, because they are text.{_CONVERT_TEXT}"
        )


def in_order(sign: str, left: Any, right: Any) -> bool:
    if isinstance(left, str) and isinstance(right, str):
        moments = instants([left, right])
        if moments:
            return ORDERS[sign](*moments)
        _check_numeral_order(sign, min(left, right), max(left, right))
    elif not (is_number(left) and is_number(right)):
        raise _incomparable(sign, left, right)
    return ORDERS[sign](left, right)


_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "==": equal,
    "!=": lambda left, right: not equal(left, right),
    "in": lambda left, right: is_in(left, SIZED.check(right, "in")),
    "not in": lambda left, right: not is_in(left, SIZED.check(right, "in")),
    **{sign: partial(in_order, sign) for sign in ORDERS},
}


def compare(left: Any, sign: str, right: Any, *rest: Any) -> bool:
    """Evaluate a chain of values and comparison operators, such as 1, '<', 2, '<=', 3."""
    charge_fuel(CALL_FUEL)
    if not rest:
        return _COMPARISONS[sign](ANY.check(left, sign), ANY.check(right, sign))
    charge_for_items(rest)
    chain = (left, sign, right, *rest)
    return all(map(compare, chain[::2], chain[1::2], chain[2::2]))


def _alphabetical(text: str) -> tuple[str, str]:
    """Return a sort key that ignores case, and looks at accents only between words that are otherwise the same."""
    folded = text.casefold()
    if folded.isascii():
        return folded, folded
    charge_fuel(len(folded) // 4)
    letters = unicodedata.normalize("NFD", folded)
    return "".join(letter for letter in letters if not unicodedata.combining(letter)), letters


def _three_way(operation_name: str, case_sensitive: bool, left: Any, right: Any) -> int:
    """Return -1, 0 or 1 as `left` sorts before, with or after `right`. Lists are compared item by item."""
    charge_fuel(CALL_FUEL)
    if isinstance(left, list) and isinstance(right, list):
        for left_item, right_item in zip(left, right, strict=False):
            order = _three_way(operation_name, case_sensitive, left_item, right_item)
            if order:
                return order
        return _three_way(operation_name, case_sensitive, len(left), len(right))
    if isinstance(left, str) and isinstance(right, str):
        charge_for_text(len(left) + len(right))
        moments = instants([left, right])
        if moments:
            return _three_way(operation_name, case_sensitive, *[moment.timestamp() for moment in moments])
        _check_numeral_order(operation_name, min(left, right), max(left, right))
        if not case_sensitive:
            left = _alphabetical(left)
            right = _alphabetical(right)
    elif not (is_number(left) and is_number(right)) and not (isinstance(left, bool) and isinstance(right, bool)):
        raise _incomparable(operation_name, left, right)
    return (left > right) - (left < right)


def sort_keys(values: list[Any], operation_name: str, case_sensitive: bool) -> list[Any]:
    """Return a key to sort each value by. The values must be all numbers, all texts, all booleans or all lists."""
    types = set(map(type, values))
    if types <= {int, float} or types == {bool}:
        return values
    if types == {str}:
        charge_for_items(values)
        moments = instants(values)
        if moments:
            return moments
        if all(map(is_numeral, values)):
            charge_fuel(len(values) * CALL_FUEL)
            for first, second in pairwise(sorted(values)):
                _check_numeral_order(operation_name, first, second)
        return values if case_sensitive else [_alphabetical(value) for value in values]
    for value in values:
        if value is None or isinstance(value, dict):
            hint = "Leave nulls out with reject('none')." if value is None else "Name a field with 'attribute'."
            raise ExpressionError(f"'{operation_name}' cannot order {quote(value)}. {hint}")
    return list(map(cmp_to_key(partial(_three_way, operation_name, case_sensitive)), values))
