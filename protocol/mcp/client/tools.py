"""What an MCP server says of itself and its tools. Registered servers store these by field name."""

import re
from collections import Counter
from typing import Any

from msgspec import Struct

from plumbing.text import UNSTORABLE
from protocol.errors import CallError
from protocol.failures import excerpt
from protocol.fields import Fields
from protocol.mcp.names import PARAM_HEADER_PREFIX, encode_header
from protocol.mcp.param_headers import HEADER_KEYWORD, Schema, header_text, mirrored_properties

MAX_NAME_LENGTH = 200
HINTS = {"readOnlyHint": "read-only", "destructiveHint": "destructive", "idempotentHint": "idempotent"}
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_TYPES = ("string", "integer", "boolean")
_DATA_KEYWORDS = ("const", "default", "enum", "examples")  # their values are no schemas


class Tool(Struct, omit_defaults=True):
    name: str
    description: str
    input_schema: Schema
    output_schema: Schema | None = None
    hints: list[str] = []  # the server's own claims, which nothing relies on
    supports_tasks: bool = False  # only in 2025-11-25. Later, the server decides for each call


class ToolList(Struct, omit_defaults=True):
    protocol_version: str
    name: str = ""
    version: str = ""
    instructions: str = ""
    tools: dict[str, Tool] = {}  # sorted by name
    warnings: list[str] = []

    @property
    def in_order(self) -> list[Tool]:
        return list(self.tools.values())


def read_listing(protocol_version: str, info: Fields, instructions: str, entries: list[Fields]) -> ToolList:
    """A tool that cannot be called is left out, with a warning."""
    tools = {}
    warnings = []
    counts = Counter(entry.text("name") for entry in entries)
    for entry in entries:
        tool = _read_tool(entry)
        problem = "another tool has its name" if counts[tool.name] > 1 else _problem_of(tool)
        if problem:
            warnings.append(f"The tool {excerpt(tool.name)!r} is left out: {problem}.")
        else:
            tools[tool.name] = tool
    return ToolList(
        protocol_version=protocol_version,
        name=excerpt(info.text("title") or info.text("name")),
        version=excerpt(info.text("version")),
        instructions=instructions,
        tools=dict(sorted(tools.items())),
        warnings=sorted(set(warnings)),
    )


def _read_tool(entry: Fields) -> Tool:
    annotations = entry.section("annotations")
    return Tool(
        name=entry.text("name"),
        description=entry.text("description") or entry.text("title") or annotations.text("title"),
        input_schema=entry.mapping("inputSchema") or {"type": "object"},
        output_schema=entry.mapping("outputSchema") or None,
        hints=[hint for key, hint in HINTS.items() if annotations.flag(key)],
        supports_tasks=entry.section("execution").text("taskSupport") in ("optional", "required"),
    )


def _problem_of(tool: Tool) -> str:
    if not 0 < len(tool.name) <= MAX_NAME_LENGTH or UNSTORABLE.search(tool.name):
        return "its name is empty, too long or not text"
    marked = [schema for _, schema in mirrored_properties(tool.input_schema)]
    if len(marked) != _count_marks(tool.input_schema):
        return f"{HEADER_KEYWORD} is on something other than a plain property"
    names = [schema[HEADER_KEYWORD] for schema in marked]
    if not all(isinstance(name, str) and _HEADER_NAME.fullmatch(name) for name in names):
        return f"an {HEADER_KEYWORD} is not a header name"
    if len({name.lower() for name in names}) < len(names):
        return f"two properties have the same {HEADER_KEYWORD}"
    if not all(map(_fits_a_header, marked)):
        return f"{HEADER_KEYWORD} is on a property that is not a string, an integer or a boolean"
    return ""


def _fits_a_header(schema: Schema) -> bool:
    declared = schema.get("type")
    types = declared if isinstance(declared, list) else [declared]
    not_null = [name for name in types if name != "null"]
    return bool(not_null) and all(name in _HEADER_TYPES for name in not_null)


def _count_marks(value: Any) -> int:
    """How often the header keyword occurs anywhere in a schema."""
    if isinstance(value, list):
        return sum(map(_count_marks, value))
    if not isinstance(value, dict):
        return 0
    count = 0
    for keyword, inner in value.items():
        if keyword == HEADER_KEYWORD:
            count += 1
        elif keyword == "properties" and isinstance(inner, dict):
            count += _count_marks(list(inner.values()))
        elif keyword not in _DATA_KEYWORDS:
            count += _count_marks(inner)
    return count


def argument_headers(tool: Tool, arguments: dict[str, Any]) -> dict[str, str]:
    """The `Mcp-Param-*` headers of a call."""
    headers = {}
    for path, schema in mirrored_properties(tool.input_schema):
        text = header_text(arguments, path)
        if text is None:
            continue
        try:
            headers[PARAM_HEADER_PREFIX + schema[HEADER_KEYWORD]] = encode_header(text)
        except UnicodeEncodeError:
            message = f"{'.'.join(path)} goes in a header, and is not valid Unicode."
            raise CallError("invalid_input", message, nothing_ran=True) from None
    return headers
