"""Calling a server on the official MCP SDK 1.x."""

import pytest

from registry.models import McpServer
from tests.peers.conftest import served_by
from tests.workflows.building import outbound
from workflows.runs import inbox


@pytest.fixture(scope="module")
def url():
    with served_by("mcp1") as served:
        yield f"{served}/mcp"  # which redirects to /mcp/


def define(team, url, *tools):
    steps = [{"id": tool, "mcp": "old", "tool": tool, "input": "{{ input }}"} for tool in tools]
    team.apply({"mcp_servers": {"old": {"url": url}}, "workflows": {"flow": {"steps": steps}}})


@pytest.mark.parametrize(("tool", "is_task"), [("add", False), ("add_later", True)])
def test_a_call_and_a_task(team, url, tool, is_task):
    define(team, url, tool)
    assert McpServer.objects.get().listing.protocol_version == "2025-11-25"
    assert team.run("flow", {"a": 2, "b": 3}).output == "5"
    assert [bool(task_id) for task_id in outbound("task_id")] == [is_task]


@pytest.mark.parametrize("tool", ["greet", "greet_aside", "greet_later"])
def test_a_question_on_the_calls_stream_on_the_sessions_and_from_a_task(team, url, tool):
    define(team, url, "add", tool)
    run = team.start("flow")
    inbox.answer(team.owner, *team.inbox(), "Ana")
    assert team.finish(run).output == "Hello, Ana"
