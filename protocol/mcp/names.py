"""The versions, headers, metadata keys and error codes that MCP's clients and servers share."""

import base64
import re
from enum import IntEnum
from typing import Any

Json = dict[str, Any]

# Each request of this version says all that the server needs. There is no handshake and no session.
STATELESS_VERSION = "2026-07-28"
# The versions that begin with `initialize`, newest first.
HANDSHAKE_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")

VERSION_HEADER = "MCP-Protocol-Version"
SESSION_HEADER = "Mcp-Session-Id"
METHOD_HEADER = "Mcp-Method"
NAME_HEADER = "Mcp-Name"
PARAM_HEADER_PREFIX = "Mcp-Param-"

# By method, the parameter that the `Mcp-Name` header repeats.
NAME_PARAMS = {
    "tools/call": "name",
    "prompts/get": "name",
    "resources/read": "uri",
    "tasks/get": "taskId",
    "tasks/update": "taskId",
    "tasks/cancel": "taskId",
}

# Keys of `_meta`.
VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
CLIENT_INFO_KEY = "io.modelcontextprotocol/clientInfo"
CLIENT_CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"
SERVER_INFO_KEY = "io.modelcontextprotocol/serverInfo"
OUTCOME_UNKNOWN_KEY = "dragoman/outcomeUnknown"  # in an error result: the tool may have taken effect all the same
FILENAME_KEY = "dragoman/filename"  # in an image or a sound, for which MCP has no name
NOTE_KEY = "dragoman/note"  # in a text that tells a model how to go on, and is no part of the tool's output

TASKS_EXTENSION = "io.modelcontextprotocol/tasks"


class ErrorCode(IntEnum):
    PARSE_ERROR = -32700
    INVALID_REQUEST = -32600
    METHOD_NOT_FOUND = -32601
    INVALID_PARAMS = -32602
    INTERNAL_ERROR = -32603
    HEADER_MISMATCH = -32020
    MISSING_CLIENT_CAPABILITY = -32021
    UNSUPPORTED_VERSION = -32022
    URL_ELICITATION_REQUIRED = -32042  # only in 2025-11-25


_ENCODED = re.compile(r"=\?base64\?(.*)\?=")


def encode_header(value: str) -> str:
    """The value of `Mcp-Name` or `Mcp-Param-*`. Text that a header cannot carry goes in base64."""
    if value.isascii() and value.isprintable() and value == value.strip() and not _ENCODED.fullmatch(value):
        return value
    return f"=?base64?{base64.b64encode(value.encode()).decode()}?="


def decode_header(header: str) -> str:
    """The reverse of `encode_header`. Raises ValueError."""
    encoded = _ENCODED.fullmatch(header)
    if encoded is None:
        return header
    return base64.b64decode(encoded[1], validate=True).decode()
