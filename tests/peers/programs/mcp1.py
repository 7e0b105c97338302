"""A server on the official MCP SDK 1.x, which knows only the handshake. Usage: mcp1.py serve PORT"""

import sys
from contextlib import asynccontextmanager

import anyio
import uvicorn
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.applications import Starlette
from starlette.routing import Mount

ANYTHING = {"type": "object"}
NAME = {"type": "object", "required": ["name"], "properties": {"name": {"type": "string"}}}
AS_TASK = types.ToolExecution(taskSupport="required")

server = Server("old", version="1")
server.experimental.enable_tasks()


@server.list_tools()
async def list_tools():
    return [
        types.Tool(name="add", inputSchema=ANYTHING),
        types.Tool(name="greet", inputSchema=ANYTHING),
        types.Tool(name="greet_aside", inputSchema=ANYTHING),
        types.Tool(name="greet_later", inputSchema=ANYTHING, execution=AS_TASK),
        types.Tool(name="add_later", inputSchema=ANYTHING, execution=AS_TASK),
    ]


def result(text):
    return types.CallToolResult(content=[types.TextContent(type="text", text=text)])


@server.call_tool()
async def call_tool(name, arguments):
    context = server.request_context

    async def add_later(task):
        await anyio.sleep(0.1)
        return result(str(sum(arguments.values())))

    async def greet_later(task):
        answer = await task.elicit("Who?", NAME)
        return result(f"Hello, {answer.content['name']}")

    if name == "add":
        return result(str(sum(arguments.values())))
    if name.endswith("_later"):
        return await context.experimental.run_task(add_later if name == "add_later" else greet_later)
    # With no related request, the question goes on the session's own stream.
    related = context.request_id if name == "greet" else None
    answer = await context.session.elicit("Who?", NAME, related_request_id=related)
    return result(f"Hello, {answer.content['name']}")


manager = StreamableHTTPSessionManager(server)


@asynccontextmanager
async def lifespan(app):
    async with manager.run():
        yield


if __name__ == "__main__":
    app = Starlette(routes=[Mount("/mcp", manager.handle_request)], lifespan=lifespan)
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[2]), log_level="warning")
