"""The fields of a query or a form, and the styles in which a list or a mapping is written there."""

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple
from urllib.parse import quote, quote_plus

from plumbing import json_text
from workflows.recipes.http_spec import Style

FILE_KEYS = {"name", "media_type", "bytes", "url", "text", "metadata"}
SEPARATORS = {"comma": ",", "space": " ", "pipe": "|"}


class Joined(NamedTuple):
    """Several texts in one field. They stay apart until they are encoded, so that a comma inside one is escaped."""

    texts: list[str]
    separator: str


class Json(NamedTuple):
    """A value that is written as JSON, even if it is text."""

    value: Any


Field = tuple[str, Any]


def is_file(value: Any) -> bool:
    if not isinstance(value, dict) or not value.keys() <= FILE_KEYS:
        return False
    if "media_type" in value:
        return bool(value.keys() & {"bytes", "url", "text"})
    return "bytes" in value or {"name", "text"} <= value.keys()


def as_text(value: Any) -> str:
    if isinstance(value, Joined):
        return value.separator.join(value.texts)
    if isinstance(value, Json):
        return json_text.dumps(value.value)
    return value if isinstance(value, str) else json_text.dumps(value)


def fields_of(values: Mapping[str, Any], styles: Mapping[str, Style]) -> list[Field]:
    """The name and value of each field, in order. Null gives no field."""
    fields: list[Field] = []
    for name, value in values.items():
        if value is not None:
            fields += _styled(name, value, styles.get(name, "repeat"))
    return fields


def urlencoded(fields: list[Field], charset: str = "utf-8") -> str:
    return "&".join(f"{quote_plus(name, encoding=charset)}={_encoded(value, charset)}" for name, value in fields)


def _encoded(value: Any, charset: str) -> str:
    if isinstance(value, Joined):
        separator = quote(value.separator, safe=",")
        return separator.join(quote_plus(text, encoding=charset) for text in value.texts)
    return quote_plus(as_text(value), encoding=charset)


def _styled(name: str, value: Any, style: Style) -> list[Field]:
    if style == "json":
        return [(name, Json(value))]
    if style == "brackets":
        return list(_bracketed(name, value))
    if style == "spread" and isinstance(value, dict):
        return fields_of(value, {})
    if style in SEPARATORS and isinstance(value, dict | list):
        return [(name, Joined([as_text(item) for item in _flattened(value)], SEPARATORS[style]))]
    items = value if isinstance(value, list) else [value]
    return [(name, item) for item in items if item is not None]


def _flattened(value: dict[str, Any] | list[Any]) -> list[Any]:
    """A list's items, or a mapping's keys and values in turn."""
    if isinstance(value, list):
        return [item for item in value if item is not None]
    return list(chain.from_iterable(pair for pair in value.items() if pair[1] is not None))


def _bracketed(name: str, value: Any) -> Iterator[Field]:
    if isinstance(value, dict | list) and not is_file(value):
        entries = value.items() if isinstance(value, dict) else enumerate(value)
        for key, item in entries:
            yield from _bracketed(f"{name}[{key}]", item)
    elif value is not None:
        yield name, value
