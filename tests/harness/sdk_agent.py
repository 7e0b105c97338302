"""A stock agent built on the official SDK, with an API key and streaming."""

import asyncio
import re

from a2a.helpers import get_data_parts, new_data_part, new_task_from_user_message, new_text_part
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCard
from google.protobuf.json_format import ParseDict
from starlette.applications import Starlette
from starlette.responses import JSONResponse

from tests.harness.servers import Asgi
from tests.harness.services import free_port

KEY, KEY_HEADER = "stock-key-0123456789", "X-Stock-Key"
SHELVES = {
    "VIS-M6": {"available": 1200, "unit_price": 0.08},
    "ECR-M6": {"available": 800, "unit_price": 0.05},
    "RON-M6": {"available": 0, "unit_price": 0.02},
}


class Stock(AgentExecutor):
    """Takes `{"sku": ...}` or a sentence. Asks if there is no reference, returns files, and never finishes SLOW-1."""

    def __init__(self):
        self.messages, self.canceled = [], []

    async def execute(self, context, event_queue):
        self.messages.append(context.message)
        if not context.current_task:
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
        updater = TaskUpdater(event_queue, context.task_id, context.context_id)
        await updater.start_work()
        found = re.search(r"[A-Z]+-[A-Z0-9]+", f"{get_data_parts(context.message.parts)} {context.get_user_input()}")
        if not found:
            await updater.requires_input(updater.new_agent_message([new_text_part("Which reference?")]))
            return
        if (sku := found[0]) == "SLOW-1":
            await asyncio.sleep(120)
        files = [part for part in context.message.parts if part.raw or part.url]
        await updater.add_artifact([new_data_part({"sku": sku} | SHELVES.get(sku, {})), *files], "stock")
        await updater.add_artifact([new_text_part(f"{sku} is ")], "words")
        verdict = new_text_part("known." if sku in SHELVES else "unknown.")
        await updater.add_artifact([verdict], "words", append=True, last_chunk=True)
        await updater.complete()

    async def cancel(self, context, event_queue):
        self.canceled.append(context.task_id)
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


class SdkAgent(Asgi):
    """Its card is beneath `url`, and calls need `key`. `stock` keeps what it was sent. Close it after use."""

    key = KEY

    def __init__(self, binding="JSONRPC", streaming=True, executor=None):
        port = free_port()
        self.stock = executor or Stock()
        card = {
            "name": "Stock agent",
            "description": "Knows what is on the shelves, and what it costs.",
            "version": "1.0.0",
            "supportedInterfaces": [
                {"url": f"http://127.0.0.1:{port}/rpc", "protocolBinding": binding, "protocolVersion": "1.0"}
            ],
            "capabilities": {"streaming": streaming},
            "securitySchemes": {"key": {"apiKeySecurityScheme": {"location": "header", "name": KEY_HEADER}}},
            "securityRequirements": [{"schemes": {"key": {}}}],
            "defaultInputModes": ["application/json", "text/plain"],
            "defaultOutputModes": ["application/json", "text/plain"],
            "skills": [
                {
                    "id": "check-stock",
                    "name": "Check stock",
                    "description": "Availability and unit price of a reference.",
                    "tags": ["stock"],
                    "examples": ["Do you have VIS-M6?"],
                }
            ],
        }
        card = ParseDict(card, AgentCard())
        handler = DefaultRequestHandler(self.stock, InMemoryTaskStore(), card)
        if binding == "JSONRPC":
            routes = create_jsonrpc_routes(handler, "/rpc")
        else:
            routes = create_rest_routes(handler, path_prefix="/rpc")
        super().__init__(_behind_key(Starlette(routes=[*create_agent_card_routes(card), *routes])), port)


def _behind_key(app):
    async def guarded(scope, receive, send):
        locked = scope.get("path", "").startswith("/rpc")
        refused = locked and (KEY_HEADER.lower().encode(), KEY.encode()) not in scope["headers"]
        await (JSONResponse({"detail": "A key is needed."}, 401) if refused else app)(scope, receive, send)

    return guarded
