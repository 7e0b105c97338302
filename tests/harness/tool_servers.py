"""A scripted MCP server that counts what it receives."""

import json

from tests.harness.servers import Http

STATELESS = "2026-07-28"
HANDSHAKE = "2025-11-25"
TEXT_INPUT = {"type": "object", "properties": {"text": {"type": "string"}}}


def said(text, **more):
    """A tool's result."""
    return {"content": [{"type": "text", "text": text}], **more}


def form(message, **properties):
    schema = {"type": "object", "properties": properties}
    return {"method": "elicitation/create", "params": {"message": message, "requestedSchema": schema}}


def input_required(state=None, **questions):
    return {"resultType": "input_required", "inputRequests": questions} | ({"requestState": state} if state else {})


def rpc_error(code, message="No.", **data):
    return {"error": {"code": code, "message": message, "data": data}}


def sse(*messages):
    """A stream of JSON-RPC messages, and of raw events given as text."""
    events = [each if isinstance(each, str) else f"data: {json.dumps(each)}\n\n" for each in messages]
    return 200, iter([event.encode() for event in events]), {"Content-Type": "text/event-stream"}


def tool_entry(name, description="Does work.", **more):
    return {"name": name, "description": description, "inputSchema": TEXT_INPUT} | more


def echo(params):
    return said(json.dumps(params["arguments"]))


class ScriptedServer(Http):
    """`script(params)` answers `tools/call` with a result, an `rpc_error`, or anything that `Http` can answer with.

    `methods` has such a function for each method. It speaks the stateless version until a test changes those.
    """

    def __init__(self, script=echo, tools=("work",)):
        super().__init__(self._respond)
        self.tools = [tool_entry(tool) if isinstance(tool, str) else tool for tool in tools]
        self.methods = {
            "server/discover": lambda _: {"supportedVersions": [STATELESS], "capabilities": {"tools": {}}},
            "tools/list": lambda _: {"tools": self.tools},
            "tools/call": script,
        }

    def received(self, method="tools/call"):
        """The parameters of each request with this method."""
        messages = [request.json for request in self.requests if request.json]
        return [message.get("params") for message in messages if message.get("method") == method]

    def _respond(self, request):
        if request.method != "POST":
            return 405, b""
        if "id" not in request.json or "method" not in request.json:
            return 202, b""
        answer = self.methods.get(request.json["method"], lambda _: rpc_error(-32601))
        reply = answer(request.json["params"])
        if not isinstance(reply, dict):
            return reply
        envelope = {"jsonrpc": "2.0", "id": request.json["id"]}
        return envelope | (reply if reply.keys() == {"error"} else {"result": reply})
