"""What an MCP server says of itself and its tools. Registered servers store these by field name."""

from collections import Counter

from msgspec import Struct

from plumbing.text import UNSTORABLE
from protocol.errors import CallError
from protocol.failures import excerpt
from protocol.fields import Fields
from protocol.mcp.names import Json, encode_header
from protocol.mcp.param_headers import header_text, mirrored_paths, problem_with_marks

MAX_NAME_LENGTH = 200
HINTS = {"readOnlyHint": "read-only", "destructiveHint": "destructive", "idempotentHint": "idempotent"}


class Tool(Struct, omit_defaults=True):
    name: str
    description: str
    input_schema: Json
    output_schema: Json | None = None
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
    return problem_with_marks(tool.input_schema)


def argument_headers(tool: Tool, arguments: Json) -> dict[str, str]:
    """The `Mcp-Param-*` headers of a call."""
    headers = {}
    for header, path in mirrored_paths(tool.input_schema).items():
        text = header_text(arguments, path)
        if text is None:
            continue
        try:
            headers[header] = encode_header(text)
        except UnicodeEncodeError:
            message = f"{'.'.join(path)} goes in a header, and is not valid Unicode."
            raise CallError("invalid_input", message, nothing_ran=True) from None
    return headers
