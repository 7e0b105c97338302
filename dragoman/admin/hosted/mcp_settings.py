"""The settings that connect common MCP clients to a hosted agent, ready to paste."""

import json
import shlex
from typing import Any, NamedTuple

KEY_PLACEHOLDER = "YOUR_KEY"


class ClientSettings(NamedTuple):
    title: str
    place: str  # where the text goes
    text: str


def settings_for(name: str, url: str, key: str | None) -> list[ClientSettings]:
    authorization = f"Bearer {key or KEY_PLACEHOLDER}"
    server = {"url": url, "headers": {"Authorization": authorization}}
    command = ["claude", "mcp", "add", "--transport", "http", name, url, "--header", f"Authorization: {authorization}"]
    codex = f'[mcp_servers.{name}]\nurl = "{url}"\nhttp_headers = {{ Authorization = "{authorization}" }}\n'
    return [
        ClientSettings("Claude Code", "a terminal", shlex.join(command)),
        ClientSettings("Claude Desktop", "claude_desktop_config.json", _file({name: _bridge(url, authorization)})),
        ClientSettings("Cursor", "~/.cursor/mcp.json", _file({name: server})),
        ClientSettings("VS Code", "the user's mcp.json", _file({name: {"type": "http"} | server}, "servers")),
        ClientSettings("Codex", "~/.codex/config.toml", codex),
    ]


def _file(servers: dict[str, Any], section: str = "mcpServers") -> str:
    return json.dumps({section: servers}, indent=2)


def _bridge(url: str, authorization: str) -> dict[str, Any]:
    """Claude Desktop's file lists only programs, so mcp-remote connects. On Windows, `args` may hold no space."""
    arguments = ["-y", "mcp-remote", url, "--header", "Authorization:${AUTH_HEADER}"]
    if url.startswith("http:"):
        arguments.append("--allow-http")
    return {"command": "npx", "args": arguments, "env": {"AUTH_HEADER": authorization}}
