"""The `Mcp-Param-*` headers, which repeat the arguments that a tool's schema marks with `x-mcp-header`."""

from collections.abc import Iterator
from typing import Any

from protocol.fields import Fields

Schema = dict[str, Any]
Path = tuple[str, ...]

HEADER_KEYWORD = "x-mcp-header"


def mirrored_properties(schema: Schema, path: Path = ()) -> Iterator[tuple[Path, Schema]]:
    """The path and schema of each property that a header repeats."""
    for name, inner in Fields(schema).mapping("properties").items():
        if isinstance(inner, dict):
            if HEADER_KEYWORD in inner:
                yield (*path, name), inner
            yield from mirrored_properties(inner, (*path, name))


def header_text(arguments: dict[str, Any], path: Path) -> str | None:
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
