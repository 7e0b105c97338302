"""Every filter, test, method and function that a template may use, with the kinds of value that it takes.

To add one, add a row. A template reaches none of MiniJinja's own directly, because they accept almost any value.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from plumbing.validation import quote, suggest
from workflows.expressions import arithmetic, comparison, encoding, formatting, lists, recorded, text, times
from workflows.expressions.signatures import (
    AFFIXES,
    ANY,
    ANY_AS_TEXT,
    ATTRIBUTE,
    CONTAINER,
    COUNT,
    COUNTABLE,
    DURATION,
    FLAG,
    INDENT,
    INTEGER,
    ITEMS,
    MAYBE_MISSING,
    NONEMPTY_TEXT,
    NUMBER,
    NUMBER_OR_TEXT,
    OBJECT,
    SCALAR_AS_TEXT,
    SIZE,
    SIZED,
    TEXT,
    TIME,
    Signature,
    one_of,
)
from workflows.expressions.text import builtin
from workflows.expressions.values import MISSING, ExpressionError, is_number, is_whole, without_zero_fraction

# These see whether a value is there at all, so an undefined name before them is not an error.
PRESENCE_CHECKS = ("default", "d", "defined", "undefined")

_YES = FLAG.optional(True)
_NO = FLAG.optional(False)
_ATTRIBUTE = ATTRIBUTE.optional()
_FALLBACK = ANY.optional(MISSING)
_UNLIMITED = INTEGER.optional(-1)
_ZONE = TEXT.optional()


def unknown_message(what: str, name: str, table: Any) -> str:
    return f"Unknown {what} {quote(name)}.{suggest(name, table)}"


def _bind(what: str, table: dict[str, Signature], name: str, given: tuple, named: dict) -> Callable[[Any], Any]:
    if name not in table:
        raise ExpressionError(unknown_message(what, name, table))
    return table[name].bind(name, given, named)


def _default(value: Any, fallback: Any, also_empty: bool) -> Any:
    return fallback if value is MISSING or (also_empty and not value) else value


def _map_filter(items: list[Any], name: str, /, *given: Any, **named: Any) -> list[Any]:
    apply = _bind("filter", FILTERS, name, given, named)
    results = [without_zero_fraction(apply(item)) for item in items]
    return [None if result is MISSING else result for result in results]


def _select_by(keep: bool, items: list[Any], attribute: str | None, test: str | None, /, *given: Any) -> list[Any]:
    passes = bool if test is None else _bind("test", TESTS, test, given, {})
    values = lists.pluck(items, attribute, required=test not in PRESENCE_CHECKS)
    return [item for item, value in zip(items, values, strict=True) if passes(value) is keep]


def _select(keep: bool, items: list[Any], test: str | None, /, *given: Any) -> list[Any]:
    return _select_by(keep, items, None, test, *given)


def _dict(_: None, /, *objects: Any, **fields: Any) -> dict:
    return lists.chain(*[OBJECT.check(value, "dict") for value in objects], fields)


def _is_of_type(*types: type) -> Signature:
    return Signature(lambda value: isinstance(value, types), value=ANY)


def _with_aliases(table: dict[str, Signature], aliases: dict[str, str]) -> dict[str, Signature]:
    return table | {alias: table[name] for alias, name in aliases.items()}


_NUMBER_FILTERS = {
    "abs": Signature(abs, value=NUMBER),
    "bool": Signature(arithmetic.to_bool, value=ANY),
    "filesizeformat": Signature(builtin("a | filesizeformat(b)"), value=NUMBER, binary=_NO),
    "float": Signature(arithmetic.to_float, value=ANY, default=_FALLBACK),
    "int": Signature(arithmetic.to_int, value=ANY, default=_FALLBACK, base=SIZE.optional(10)),
    "money": Signature(arithmetic.money, value=NUMBER_OR_TEXT),
    "pluralize": Signature(lists.pluralize, value=COUNTABLE, singular=TEXT.optional(""), plural=TEXT.optional("s")),
    "round": Signature(
        arithmetic.round_number, value=NUMBER, precision=INTEGER.optional(0), method=one_of(*arithmetic.ROUNDINGS)
    ),
}
_TEXT_FILTERS = {
    "capitalize": Signature(str.capitalize, value=SCALAR_AS_TEXT),
    "escape": Signature(builtin("a | escape"), value=ANY_AS_TEXT),
    "format": Signature(formatting.format_percent, value=TEXT, rest=ANY),
    "from_json": Signature(text.from_json, value=ANY_AS_TEXT),
    "indent": Signature(
        builtin("a | indent(b, c, d)"), value=ANY_AS_TEXT, width=COUNT.optional(4), first=_NO, blank=_NO
    ),
    "lines": Signature(text.split_lines, value=TEXT),
    "lower": Signature(str.lower, value=SCALAR_AS_TEXT),
    "regex_findall": Signature(text.regex_findall, value=ANY_AS_TEXT, pattern=NONEMPTY_TEXT),
    "regex_replace": Signature(
        text.regex_replace, value=SCALAR_AS_TEXT, pattern=NONEMPTY_TEXT, replacement=ANY_AS_TEXT
    ),
    "regex_search": Signature(text.regex_search, value=ANY_AS_TEXT, pattern=NONEMPTY_TEXT),
    "replace": Signature(text.replace, value=SCALAR_AS_TEXT, old=NONEMPTY_TEXT, new=ANY_AS_TEXT, count=_UNLIMITED),
    "split": Signature(text.split, value=TEXT, sep=NONEMPTY_TEXT.optional(), maxsplit=_UNLIMITED),
    "string": Signature(lambda value: value, value=ANY_AS_TEXT),
    "striptags": Signature(text.striptags, value=SCALAR_AS_TEXT),
    "title": Signature(builtin("a | title"), value=SCALAR_AS_TEXT),
    "tojson": Signature(text.to_json, value=ANY, indent=INDENT.optional()),
    "trim": Signature(text.searching(str.strip), value=SCALAR_AS_TEXT, chars=TEXT.optional()),
    "truncate": Signature(
        builtin("a | truncate(length=b, killwords=c, end=d, leeway=e)"),
        value=SCALAR_AS_TEXT,
        length=COUNT.optional(255),
        killwords=_NO,
        end=TEXT.optional("..."),
        leeway=COUNT.optional(5),
    ),
    "upper": Signature(str.upper, value=SCALAR_AS_TEXT),
    "urlencode": Signature(text.urlencode, value=ANY),
    "wordwrap": Signature(
        text.wordwrap,
        value=SCALAR_AS_TEXT,
        width=SIZE.optional(79),
        break_long_words=_YES,
        wrapstring=TEXT.optional("\n"),
        break_on_hyphens=_YES,
    ),
}
_LIST_FILTERS = {
    "batch": Signature(lists.batch, value=ITEMS, size=SIZE),
    "chain": Signature(lists.chain, value=CONTAINER, rest=CONTAINER),
    "default": Signature(_default, value=MAYBE_MISSING, default_value=MAYBE_MISSING.optional(""), boolean=_NO),
    "dictsort": Signature(lists.dictsort, value=OBJECT, case_sensitive=_NO, by=one_of("key", "value"), reverse=_NO),
    "first": Signature(lists.first, value=SIZED),
    "groupby": Signature(lists.groupby, value=ITEMS, attribute=ATTRIBUTE, default=_FALLBACK, case_sensitive=_YES),
    "items": Signature(lists.pairs, value=OBJECT),
    "join": Signature(lists.join, value=ITEMS, separator=SCALAR_AS_TEXT.optional(""), attribute=_ATTRIBUTE),
    "last": Signature(lists.last, value=SIZED),
    "length": Signature(len, value=SIZED),
    "list": Signature(lists.to_list, value=ANY),
    "map": Signature(_map_filter, value=ITEMS, filter=TEXT, rest=ANY),
    "max": Signature(partial(lists.extreme, max), value=ITEMS, case_sensitive=_NO, attribute=_ATTRIBUTE),
    "min": Signature(partial(lists.extreme, min), value=ITEMS, case_sensitive=_NO, attribute=_ATTRIBUTE),
    "reject": Signature(partial(_select, False), value=ITEMS, test=TEXT.optional(), rest=ANY),
    "rejectattr": Signature(
        partial(_select_by, False), value=ITEMS, attribute=ATTRIBUTE, test=TEXT.optional(), rest=ANY
    ),
    "reverse": Signature(lists.reverse, value=SIZED),
    "select": Signature(partial(_select, True), value=ITEMS, test=TEXT.optional(), rest=ANY),
    "selectattr": Signature(
        partial(_select_by, True), value=ITEMS, attribute=ATTRIBUTE, test=TEXT.optional(), rest=ANY
    ),
    "sort": Signature(lists.sort, value=ITEMS, reverse=_NO, case_sensitive=_NO, attribute=_ATTRIBUTE),
    "sum": Signature(lists.total, value=ITEMS, attribute=_ATTRIBUTE, start=NUMBER.optional(0)),
    "unique": Signature(lists.unique, value=ITEMS, case_sensitive=_YES, attribute=_ATTRIBUTE),
    "zip": Signature(lists.zip_lists, value=ITEMS, rest=ITEMS),
}
_TIME_FILTERS = {
    "add_time": Signature(
        times.add_time,
        value=TIME,
        duration=DURATION.optional(0),
        **dict.fromkeys(("years", "months", "weeks", "days"), INTEGER.optional(0)),
        **dict.fromkeys(("hours", "minutes", "seconds"), NUMBER.optional(0)),
        zone=_ZONE,
    ),
    "format_time": Signature(times.format_time, value=TIME, format=TEXT, zone=_ZONE),
    "in_zone": Signature(times.in_zone, value=TIME, zone=TEXT),
    "parse_time": Signature(times.parse_time, value=TIME, format=TEXT.optional(), zone=_ZONE),
    "seconds_since": Signature(times.seconds_since, value=TIME, earlier=TIME),
    "start_of": Signature(times.start_of, value=TIME, unit=one_of(*times.STARTS), zone=_ZONE),
    "timestamp": Signature(times.timestamp, value=TIME, zone=_ZONE),
    "to_seconds": Signature(times.to_seconds, value=DURATION),
}
_ENCODING_FILTERS = {
    "b64decode": Signature(encoding.b64decode, value=TEXT),
    "b64encode": Signature(encoding.b64encode, value=ANY_AS_TEXT, urlsafe=_NO),
    **{name: Signature(partial(encoding.hex_digest, name), value=ANY_AS_TEXT) for name in encoding.HASHES},
}
FILTERS = _with_aliases(
    _NUMBER_FILTERS | _TEXT_FILTERS | _LIST_FILTERS | _TIME_FILTERS | _ENCODING_FILTERS,
    {"count": "length", "d": "default", "e": "escape"},
)
# `map` has a second form, with parameters of its own: map(attribute='price', default=0).
MAP_ATTRIBUTE = Signature(lists.pluck, value=ITEMS, attribute=ATTRIBUTE, default=_FALLBACK)

TESTS = _with_aliases(
    {
        "defined": Signature(lambda value: value is not MISSING, value=MAYBE_MISSING),
        "undefined": Signature(lambda value: value is MISSING, value=MAYBE_MISSING),
        "none": Signature(lambda value: value is None, value=ANY),
        "true": Signature(lambda value: value is True, value=ANY),
        "false": Signature(lambda value: value is False, value=ANY),
        "boolean": _is_of_type(bool),
        "number": Signature(is_number, value=ANY),
        "integer": Signature(is_whole, value=ANY),
        "float": Signature(lambda value: is_number(value) and not is_whole(value), value=ANY),
        "string": _is_of_type(str),
        "sequence": _is_of_type(list),
        "mapping": _is_of_type(dict),
        "iterable": _is_of_type(list, dict, str),
        "odd": Signature(lambda value: value % 2 == 1, value=INTEGER),
        "even": Signature(lambda value: value % 2 == 0, value=INTEGER),
        "divisibleby": Signature(arithmetic.is_divisible, value=NUMBER, num=NUMBER),
        "lower": Signature(str.islower, value=TEXT),
        "upper": Signature(str.isupper, value=TEXT),
        "startingwith": Signature(str.startswith, value=SCALAR_AS_TEXT, prefix=AFFIXES),
        "endingwith": Signature(str.endswith, value=SCALAR_AS_TEXT, suffix=AFFIXES),
        "in": Signature(comparison.is_in, value=ANY, container=SIZED),
        "==": Signature(comparison.equal, value=ANY, other=ANY),
        "!=": Signature(lambda value, other: not comparison.equal(value, other), value=ANY, other=ANY),
        **{sign: Signature(partial(comparison.in_order, sign), value=ANY, other=ANY) for sign in comparison.ORDERS},
    },
    {
        "null": "none",
        "int": "integer",
        "eq": "==",
        "equalto": "==",
        "sameas": "==",
        "ne": "!=",
        "lt": "<",
        "lessthan": "<",
        "le": "<=",
        "gt": ">",
        "greaterthan": ">",
        "ge": ">=",
    },
)

_TEXT_PREDICATES = ("isalnum", "isalpha", "isascii", "isdigit", "islower", "isnumeric", "isspace", "isupper")
METHODS: dict[type, dict[str, Signature]] = {
    str: {
        **{name: FILTERS[name] for name in ("capitalize", "lower", "replace", "split", "title", "upper")},
        **{name: Signature(getattr(str, name), value=TEXT) for name in _TEXT_PREDICATES},
        "count": Signature(str.count, value=TEXT, sub=NONEMPTY_TEXT),
        "endswith": TESTS["endingwith"],
        "find": Signature(str.find, value=TEXT, sub=TEXT),
        "format": Signature(formatting.format_braces, value=TEXT, rest=ANY),
        "join": Signature(lambda separator, items: lists.join(items, separator), value=TEXT, items=ITEMS),
        "lstrip": Signature(text.searching(str.lstrip), value=TEXT, chars=TEXT.optional()),
        "rfind": Signature(text.searching(str.rfind), value=TEXT, sub=TEXT),
        "rstrip": Signature(text.searching(str.rstrip), value=TEXT, chars=TEXT.optional()),
        "splitlines": Signature(text.split_lines, value=TEXT, keepends=_NO),
        "startswith": TESTS["startingwith"],
        "strip": FILTERS["trim"],
    },
    list: {
        "count": Signature(lists.count, value=ITEMS, item=ANY),
        "index": Signature(lists.index, value=ITEMS, item=ANY),
    },
    dict: {
        "get": Signature(lists.get, value=OBJECT, key=ANY, default=ANY.optional()),
        "items": FILTERS["items"],
        "keys": FILTERS["list"],
        "values": Signature(lists.values, value=OBJECT),
    },
}
METHOD_NAMES = frozenset(name for methods in METHODS.values() for name in methods)

# A function is applied to null, so that it is called and checked like a filter.
FUNCTIONS = {
    "dict": Signature(_dict, value=ANY, rest=ANY),
    "now": Signature(recorded.now, value=ANY, zone=_ZONE),
    "uuid": Signature(recorded.uuid, value=ANY),
    "range": Signature(
        lambda _, *bounds: arithmetic.number_range(*bounds),
        value=ANY,
        start=INTEGER,
        stop=INTEGER.optional(MISSING),
        step=INTEGER.optional(1),
    ),
}
