"""The `Mcp-Param-*` headers, which repeat the arguments that a tool's schema marks with `x-mcp-header`."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from protocol.fields import Fields
from protocol.http import HTTP_TOKEN
from protocol.mcp.names import PARAM_HEADER_PREFIX, Json

Path = tuple[str, ...]

_MARK = "x-mcp-header"
_HEADER_TYPES = ("string", "integer", "boolean")
_DATA_KEYWORDS = ("const", "default", "enum", "examples")  # their values are no schemas


def mirrored_paths(schema: Json) -> dict[str, Path]:
    """By header, the path of the argument that it repeats."""
    return {PARAM_HEADER_PREFIX + marked[_MARK]: path for path, marked in _marked_properties(schema)}


def header_text(arguments: Json, path: Path) -> str | None:
    """The argument at `path` as its header spells it, before any encoding. None means that no header is sent."""
    value: Any = arguments
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    if value is None or isinstance(value, dict | list):
        return None
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def problem_with_marks(schema: Json) -> str:
    """Why a client must leave out a tool with this schema, or "" if it need not."""
    marked = [inner for _, inner in _marked_properties(schema)]
    if len(marked) != len(list(_marked_schemas(schema))):
        return f"{_MARK} is on something other than a plain property"
    names = [inner[_MARK] for inner in marked]
    if not all(isinstance(name, str) and HTTP_TOKEN.fullmatch(name) for name in names):
        return f"an {_MARK} is not a header name"
    if len({name.lower() for name in names}) < len(names):
        return f"two properties have the same {_MARK}"
    if not all(map(_fits_a_header, marked)):
        return f"{_MARK} is on a property that is not a string, an integer or a boolean"
    return ""


def without_marks(schema: Json) -> Json:
    unmarked = deepcopy(schema)
    for inner in list(_marked_schemas(unmarked)):
        inner.pop(_MARK, None)  # YAML's anchors may put one schema in several places
    return unmarked


def _marked_properties(schema: Json, path: Path = ()) -> Iterator[tuple[Path, Json]]:
    for name, inner in Fields(schema).mapping("properties").items():
        if isinstance(inner, dict):
            if _MARK in inner:
                yield (*path, name), inner
            yield from _marked_properties(inner, (*path, name))


def _marked_schemas(value: Any) -> Iterator[Json]:
    """Each marked schema, wherever it is."""
    if isinstance(value, list):
        for item in value:
            yield from _marked_schemas(item)
    elif isinstance(value, dict):
        for keyword, inner in value.items():
            if keyword == _MARK:
                yield value
            elif keyword == "properties" and isinstance(inner, dict):
                yield from _marked_schemas(list(inner.values()))
            elif keyword not in _DATA_KEYWORDS:
                yield from _marked_schemas(inner)


def _fits_a_header(schema: Json) -> bool:
    declared = schema.get("type")
    types = declared if isinstance(declared, list) else [declared]
    not_null = [name for name in types if name != "null"]
    return bool(not_null) and all(name in _HEADER_TYPES for name in not_null)
