"""The official MCP clients drive a hosted agent."""

import asyncio
import json
import subprocess
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp_types import ElicitResult

from dragoman.bundles.environment import resolve_environment
from plumbing import yaml_io
from tests.harness import manual
from tests.harness.peers import node_modules_of
from tests.harness.sdk_agent import SdkAgent
from tests.harness.services import program
from tests.hosted.conftest import BUNDLE

AGENT = """
recipes:
  chart: {python: chart}
  sizes: {compute: [1, 2]}
hosted:
  shop: {skills: [price, confirm, chart, sizes]}
"""
SEEN = {
    "tools": ["price", "confirm", "chart", "sizes", "continue_task"],
    "price": {"cents": 40},
    "confirmed": {"sure": True},
    "drawn": ["text", "image", "text"],
    "sizes": "[1,2]",
    "progress": ["Measuring.", "Drawing."],
}
MODES = {"auto": "2026-07-28", "legacy": "2025-11-25"}


@pytest.fixture
def address(team, settings):
    settings.PYTHON_RECIPES += ";tests.hosted.functions=*"
    team.apply(BUNDLE)
    team.apply(AGENT)
    return f"{team.url}/mcp/{team.slug}/shop", team.client("shop").key


@asynccontextmanager
async def connected(url, key, mode, **answer):
    async def fill_in(context, params):
        return ElicitResult(action="accept", content=answer)

    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {key}"}, timeout=60, trust_env=False) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode, elicitation_callback=fill_in) as client,
    ):
        yield client


@pytest.mark.parametrize("mode", MODES)
def test_the_python_client(address, mode):
    progress = []

    async def note(done, total, message):
        progress.append(message)

    async def drive():
        async with connected(*address, mode, answer=True) as client:
            assert client.protocol_version == MODES[mode]
            assert (await client.call_tool("price", {"sku": "none"})).is_error
            return {
                "tools": [tool.name for tool in (await client.list_tools()).tools],
                "price": (await client.call_tool("price", {"sku": "VIS-M6", "quantity": 5})).structured_content,
                "confirmed": (await client.call_tool("confirm")).structured_content,
                "drawn": [block.type for block in (await client.call_tool("chart", progress_callback=note)).content],
                "sizes": (await client.call_tool("sizes")).content[0].text,
                "progress": progress,
            }

    assert asyncio.run(drive()) == SEEN


def test_the_typescript_clients(address):
    command = [program("node"), Path(__file__).with_name("programs") / "mcp_client.mjs", *address]
    folder = node_modules_of("mcp-typescript").parent
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    created, *_, last = seen["old"].pop("task")
    assert (created["type"], last["result"]["structuredContent"]) == ("taskCreated", {"sure": True})
    assert seen == {
        "stateless": SEEN | {"version": "2026-07-28"},
        "handshake": SEEN | {"version": "2025-11-25"},
        "old": SEEN | {"version": "2025-11-25"},
    }


@pytest.mark.parametrize("mode", MODES)
def test_the_guide_s_bundle_makes_an_a2a_agent_a_tool(team, closing, mode):
    [text] = manual.under("docs/guides/serve-mcp-clients.md", "Use an A2A agent from an MCP client")
    assert len(text.splitlines()) < 10
    agent = closing(SdkAgent())
    bundle = yaml_io.load(text).data
    resolve_environment(bundle, {"STOCK_KEY": agent.key})
    bundle["agents"]["stock"]["card"] = agent.url
    team.apply(bundle)
    key = team.client("stock").key

    async def drive():
        async with connected(f"{team.url}/mcp/{team.slug}/stock", key, mode, answer="VIS-M6") as client:
            return await client.call_tool("check-stock", {"message": "What is in stock?"})

    result = asyncio.run(drive())
    assert result.structured_content == {"sku": "VIS-M6", "available": 1200, "unit_price": 0.08}
    assert result.content[1].text == "VIS-M6 is known."
