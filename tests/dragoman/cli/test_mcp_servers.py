"""Inspecting an MCP server, and calling a tool by hand."""

import json

from tests.harness.tool_servers import echo, form, input_required, said
from tests.workflows.building import in_turn


def test_inspect_finds_a_server_where_there_is_no_card(dragoman, team, make_mcp_server):
    server = make_mcp_server(tools=["work", ""])
    shown = dragoman("inspect", server.url).out
    for words in (f"{server.url} (MCP 2026-07-28)", "work: Does work.", "takes text", "left out", "--allow-network"):
        assert words in shown
    team.set(trust_policy={"unknown": "deny"})
    assert "policy denies" in dragoman("inspect", server.url, "--mcp", "--account", team.slug, exits=1).out
    assert server.received() == []


def test_inspect_says_that_a_server_needs_a_credential(dragoman, make_server):
    assert "- A credential." in dragoman("inspect", make_server(lambda _: (401, b"Who?")).url, "--mcp").out


def test_call_a_tool_and_answer_its_question(in_account, team, make_mcp_server):
    server = make_mcp_server(in_turn(echo, input_required(sure=form("Sure?")), said("Done.")))
    team.apply({"mcp_servers": {"crm": {"url": server.url}}})
    work = ("call", "crm", "--tool", "work")
    assert json.loads(in_account(*work, "--input", '{"text": "hi"}').out) == '{"text": "hi"}'
    waiting = json.loads(in_account(*work, "--input", '{"text": null}', exits=3).out)
    assert in_account("answer", waiting["run_id"], "--text", "yes").out == '"Done."\n'

    assert "Expected text" in in_account(*work, "--input", '{"text": 1}', exits=1).err
    assert "Did you mean 'work'?" in in_account("call", "crm", "--tool", "wrok", exits=1).err
    assert len(server.received()) == 3
