"""Performing an MCP method for a caller that has been identified."""

from collections.abc import Awaitable, Callable

from hosted import rates
from hosted.mcp import calling, questions, replies, tasks, tools
from hosted.mcp.calls import Call, Reply
from hosted.snapshots import AgentSnapshot
from protocol.errors import Code, ProtocolError
from protocol.mcp.names import SERVER_INFO_KEY, STATELESS_VERSION, TASKS_EXTENSION, Json
from protocol.mcp.server import VERSIONS

# What a caller may use can change at any moment, and differs between callers.
NOT_CACHED = {"ttlMs": 0, "cacheScope": "private"}


def server_info(snapshot: AgentSnapshot) -> Json:
    name = snapshot.agent.name
    return {"name": name, "title": snapshot.spec.title or name, "version": snapshot.version}


def _instructions(snapshot: AgentSnapshot) -> Json:
    return {"instructions": snapshot.spec.description} if snapshot.spec.description else {}


async def discover(call: Call) -> Json:
    capabilities: Json = {"tools": {}, "extensions": {TASKS_EXTENSION: {}}}
    result = {
        "supportedVersions": VERSIONS,
        "capabilities": capabilities,
        "_meta": {SERVER_INFO_KEY: server_info(call.snapshot)},
    }
    return result | _instructions(call.snapshot) | NOT_CACHED


async def initialize(call: Call) -> Json:
    version = call.client.version
    capabilities: Json = {"tools": {}}
    if version == tasks.BUILT_IN_VERSION:
        capabilities["tasks"] = {"cancel": {}, "requests": {"tools": {"call": {}}}}
    result = {"protocolVersion": version, "capabilities": capabilities, "serverInfo": server_info(call.snapshot)}
    return result | _instructions(call.snapshot)


async def ping(call: Call) -> Json:
    return {}


def _definition(call: Call, tool: tools.Tool) -> Json:
    if call.client.version != tasks.BUILT_IN_VERSION:
        return tool.definition
    support = "required" if tool.skill.id in call.snapshot.spec.require_mcp_tasks else "optional"
    return tool.definition | {"execution": {"taskSupport": support}}


async def list_tools(call: Call) -> Json:
    if call.posted.params.text("cursor"):
        raise ProtocolError(Code.INVALID_PARAMS, "The list of tools has one page, so it takes no cursor.")
    definitions = [_definition(call, tool) for tool in tools.tools_of(call.principal).values()]
    if definitions:
        definitions.append(tools.follow_up_definition(call.snapshot))
    if call.client.is_stateless:
        return {"tools": definitions} | NOT_CACHED
    return {"tools": definitions}


Method = Callable[[Call], Awaitable[Reply]]

_HANDSHAKE_METHODS: dict[str, Method] = {"initialize": initialize, "ping": ping, "tools/list": list_tools}
_METHODS_BY_VERSION: dict[str, dict[str, Method]] = {
    STATELESS_VERSION: {
        "server/discover": discover,
        "tools/list": list_tools,
        "tasks/get": tasks.get,
        "tasks/update": tasks.update,
        "tasks/cancel": tasks.cancel,
    },
    tasks.BUILT_IN_VERSION: {
        **_HANDSHAKE_METHODS,
        "tasks/get": tasks.get_built_in,
        "tasks/result": replies.task_result,
        "tasks/cancel": tasks.cancel_built_in,
    },
}


async def perform(call: Call) -> Reply:
    is_request = call.posted.id is not None
    if call.method == "tools/call" and is_request:
        return await calling.call_tool(call)  # which counts itself, as a message or as a request
    await rates.check(call.principal, call.address, "requests")
    if not call.method:
        await questions.take_response(call)
        return None
    if not is_request:
        if call.method == "notifications/cancelled":
            await calling.cancel_call(call)
        return None
    method = _METHODS_BY_VERSION.get(call.client.version, _HANDSHAKE_METHODS).get(call.method)
    if method is None:
        message = f"There is no method {call.method!r} in MCP {call.client.version} here. This server has only tools."
        raise ProtocolError(Code.METHOD_NOT_FOUND, message)
    return await method(call)
