"""An MCP client written by hand, so that tests see the wire."""

import re
from itertools import count

import httpx
import httpx_sse

STATELESS = "2026-07-28"
HANDSHAKE = "2025-11-25"
FORMS = {"elicitation": {}}
TASKS = {"extensions": {"io.modelcontextprotocol/tasks": {}}}


class McpCaller:
    http = httpx.Client(timeout=60, trust_env=False)

    def __init__(self, url, key=None, version=STATELESS, capabilities=None):
        self.url = url
        self.version = version
        self.capabilities = capabilities or {}
        self.headers = {"Accept": "application/json, text/event-stream"}
        self.ids = count(1)
        if key:
            self.headers["Authorization"] = f"Bearer {key}"
        if version != STATELESS:
            response = self.post("initialize", {"protocolVersion": version, "capabilities": self.capabilities})
            self.headers["Mcp-Session-Id"] = response.raise_for_status().headers["Mcp-Session-Id"]
            self.headers["MCP-Protocol-Version"] = version

    def request(self, method, params=None, request_id=None, headers=None):
        """The arguments of an httpx call. A header whose value is None is left out."""
        params = dict(params or {})
        sent = dict(self.headers)
        if self.version == STATELESS:
            params["_meta"] = {
                "io.modelcontextprotocol/protocolVersion": self.version,
                "io.modelcontextprotocol/clientCapabilities": self.capabilities,
                **params.get("_meta", {}),
            }
            sent["MCP-Protocol-Version"] = self.version
            sent["Mcp-Method"] = method
            sent["Mcp-Name"] = params.get("name") or params.get("taskId")
        sent |= headers or {}
        return {
            "method": "POST",
            "url": self.url,
            "json": {"jsonrpc": "2.0", "id": request_id or next(self.ids), "method": method, "params": params},
            "headers": {name: value for name, value in sent.items() if value is not None},
        }

    def post(self, *arguments, **options):
        return self.http.request(**self.request(*arguments, **options))

    def send(self, **message):
        """Post a notification, or a response."""
        return self.http.post(self.url, json={"jsonrpc": "2.0", **message}, headers=self.headers)

    def stream(self, *arguments, **options):
        """Each message of a streamed reply, as it comes."""
        with self.http.stream(**self.request(*arguments, **options)) as response:
            yield from (event.json() for event in httpx_sse.EventSource(response).iter_sse())

    def call(self, *arguments, **options):
        reply = self.post(*arguments, **options).json()
        assert "error" not in reply, reply
        return reply["result"]

    def error(self, *arguments, **options):
        return self.post(*arguments, **options).json()["error"]

    def use(self, tool, arguments=None, request_id=None, headers=None, **params):
        return self.call("tools/call", {"name": tool, "arguments": arguments or {}, **params}, request_id, headers)


def text_in(result):
    return "\n".join(block["text"] for block in output_in(result) if block["type"] == "text")


def output_in(result):
    """A result's content, without the note on how to continue the conversation."""
    return [block for block in result["content"] if "dragoman/note" not in block.get("_meta", {})]


def context_in(result):
    """The id that the note gives to a model."""
    return re.fullmatch(r'To continue this conversation, give context_id "(.*)"\.', result["content"][-1]["text"])[1]


def accepted(**content):
    return {"action": "accept", "content": content}
