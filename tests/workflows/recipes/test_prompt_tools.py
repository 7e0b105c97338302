"""Workflows as a model's tools, tools that need approval, and the names that tools get."""

import json

import pytest

from plumbing.errors import Conflict, Invalid
from tests.harness.services import eventually
from tests.harness.tool_servers import tool_entry
from tests.workflows.building import parked
from tests.workflows.recipes.stand_in import DOUBLE, calling, contents
from workflows.models import InboxItem, Step
from workflows.runs import actions, inbox
from workflows.runs.step_state import state_of

REFUND = {
    "description": "Refunds an order.",
    "input_schema": DOUBLE["input_schema"],
    "steps": [{"id": "approval", "approval": {"message": "Refund {{ input.n }}?"}}],
    "output": {"refunded": "{{ input.n }}"},
}


def last_result(model):
    return json.loads(contents(model.asked[-1])[-1])


def offered(model):
    return [tool["function"]["name"] for tool in model.asked[0]["tools"]]


@pytest.mark.parametrize("entry", ["refund", {"workflow": "refund"}])
def test_a_workflow_is_a_tool_and_its_approval_does_not_use_up_the_prompts_time(team, prompted, entry):
    team.apply({"workflows": {"refund": REFUND}})
    model = prompted(calling("refund", {"n": 5}), "Refunded.", prompt={"tools": [entry]})
    team.apply({"workflows": {"flow": {"steps": [{"id": "think", "recipe": "think", "timeout": 60}]}}})
    run = team.start("flow")
    [item] = team.inbox()
    assert (item.message, item.step, item.expires_at) == ("Refund 5?", "think/tool-1-1/approval", None)
    parked(run)
    inbox.approve(team.owner, item)
    assert team.finish(run).output == "Refunded."
    assert last_result(model) == {"refunded": 5}
    assert model.asked[0]["tools"][0]["function"]["description"] == "Refunds an order."


def test_the_prompts_clock_stays_stopped_until_the_last_approval(team, prompted):
    branches = {name: [{"id": name, "approval": {"message": name}}] for name in "ab"}
    team.apply({"workflows": {"both": {"input_schema": {}, "steps": [{"id": "both", "parallel": branches}]}}})
    prompted(calling("both", {}), "Done.", prompt={"tools": ["both"]})
    run = team.start("think", text="Go")
    first, second = team.inbox(2)
    inbox.approve(team.owner, first)
    eventually(lambda: team.steps(run)[first.step] == "completed")
    parked(run)
    assert state_of(Step.objects.get(path="think").memo).deadline is None
    inbox.approve(team.owner, second)
    assert team.finish(run).output == "Done."


@pytest.mark.parametrize(
    ("arguments", "step", "told", "code"),
    [
        ({"n": "five"}, {"set": 1}, "does not fit its schema", ""),
        ({"n": 5}, {"fail": {"message": "Too late."}}, "Too late.", ""),
        ({"n": 5}, {"approval": {"message": "?", "expires": 0.01}}, "nobody gave one in time", ""),
        ({"n": 5}, {"recipe": "checked", "input": "{{ input.missing | default('text') }}"}, "", "invalid_input"),
    ],
)
def test_the_model_may_go_on_only_if_the_workflow_did_not_break_off(team, prompted, arguments, step, told, code):
    steps = [{"id": "only"} | step]
    team.apply({"recipes": {"checked": DOUBLE}, "workflows": {"refund": REFUND | {"steps": steps}}})
    model = prompted(calling("refund", arguments), "Sorry.", prompt={"tools": ["refund"]})
    assert team.run("think", text="Go").error_code == code
    assert len(model.asked) == (1 if code else 2)
    assert code or told in last_result(model)["error"]


def test_a_resume_is_refused_if_a_call_in_a_tools_workflow_has_moved(team, prompted):
    pay = {"id": "pay", "recipe": "checked", "input": {"n": 1}}
    broken = {"id": "broken", "set": "{{ 1 / (input.n - 5) }}"}
    team.apply({"recipes": {"checked": DOUBLE}, "workflows": {"refund": REFUND | {"steps": [pay, broken]}}})
    prompted(calling("refund", {"n": 5}), prompt={"tools": ["refund"]})
    failed = team.run("think", text="Go")
    team.apply({"workflows": {"refund": REFUND | {"steps": [{"id": "all", "parallel": {"only": [pay]}}]}}})
    with pytest.raises(Conflict, match="pay of refund has moved"):
        actions.resume_run(team.owner, failed)


@pytest.fixture
def each_kind(team, make_agent, make_mcp_server):
    """A target of each kind, and a function that counts the calls that have left."""
    agent = make_agent()
    server = make_mcp_server(tools=["work", "wipe"])
    team.apply(
        {
            "agents": {"peer": {"card": agent.url}},
            "mcp_servers": {"crm": {"url": server.url}},
            "workflows": {"relay": {"steps": [{"id": "call", "agent": "peer", "input": "{{ input }}"}]}},
        }
    )
    return lambda: len(agent.messages) + len(server.received())


@pytest.mark.parametrize(
    ("entry", "name", "arguments", "shown"),
    [
        ({"recipe": "double"}, "double", {"n": 4}, {"n": 4}),
        ({"workflow": "relay"}, "relay", {"message": "hi"}, "hi"),
        ({"agent": "peer"}, "peer_work", {"message": "hi"}, "hi"),
        ({"mcp": "crm", "tool": "work"}, "crm_work", {"text": "x" * 30_000}, {"text": "x" * 30_000}),
    ],
)
def test_any_tool_can_need_approval(team, prompted, each_kind, entry, name, arguments, shown):
    model = prompted(calling(name, arguments), "Done.", prompt={"tools": [entry | {"approval": True}]})
    run = team.start("think", text="Go")
    [item] = team.inbox()
    assert item.kind == "approval"
    assert item.message.startswith("The model of think wants to call")
    assert ([part.data for part in item.parts], each_kind()) == ([shown], 0)
    inbox.approve(team.actor("approver"), item)
    assert team.finish(run).output == "Done."
    assert "error" not in contents(model.asked[-1])[-1]
    assert each_kind() == (0 if "recipe" in entry else 1)


def test_a_refused_tool_is_not_called_and_the_model_is_not_told_by_whom(team, prompted, each_kind):
    approval = {"role": "owner", "message": "For {{ input.who }}:"}
    model = prompted(calling("crm_wipe", {}), "I may not.", prompt={"tools": [{"mcp": "crm", "approval": approval}]})
    run = team.start("think", {"who": "Ana"})
    [item] = team.inbox()
    assert item.role == "owner"
    assert item.message == "For Ana:\n\nThe model of think wants to call wipe of crm with these arguments."
    inbox.reject(team.owner, item, "Ana is a fraud")
    assert (team.finish(run).output, each_kind()) == ("I may not.", 0)
    assert last_result(model) == {"error": "A person refused this. Do not try it again unless the user asks you to."}


def test_nobody_is_asked_about_arguments_that_do_not_fit(team, prompted):
    model = prompted(calling("double", {}), "Oh.", prompt={"tools": [{"recipe": "double", "approval": True}]})
    assert team.run("think", text="Go").output == "Oh."
    assert "does not fit" in last_result(model)["error"]
    assert not InboxItem.objects.exists()


@pytest.mark.parametrize("order", [1, -1])
def test_one_tool_of_a_server_can_need_approval_whatever_the_order(team, prompted, each_kind, order):
    entries = [{"mcp": "crm"}, {"mcp": "crm", "tool": "wipe", "approval": True}][::order]
    model = prompted(calling("crm_work", {}), calling("crm_wipe", {}), prompt={"tools": entries})
    team.start("think", text="Go")
    [item] = team.inbox()
    assert "wipe of crm" in item.message
    assert (offered(model), each_kind()) == (["crm_wipe", "crm_work"], 1)


def test_tools_whose_names_come_to_the_same_stay_apart(team, prompted, make_mcp_server):
    server = make_mcp_server(tools=["a.b", "a_b", tool_entry("x" * 70 + "end")])
    team.apply({"mcp_servers": {"crm": {"url": server.url}}})
    model = prompted(calling("crm_a_b_2", {}), "Done.", prompt={"tools": [{"mcp": "crm"}]})
    team.run("think", text="Go")
    assert offered(model) == ["crm_a_b", "crm_a_b_2", "x" * 61 + "end"]
    assert [params["name"] for params in server.received()] == ["a_b"]


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({}, "exactly one of recipe, workflow, agent, mcp"),
        ({"agent": "peer", "mcp": "crm"}, "exactly one of"),
        ({"recipe": "double", "on_input": "fail"}, "'on_input' does not go with recipe"),
        ({"workflow": "double"}, "is a recipe"),
        ({"mcp": "crm", "tool": "wok"}, "Did you mean 'work'?"),
        ("triple", "Unknown recipe or workflow 'triple'"),
        ({"recipe": "double", "approval": {"message": "{{ inptu }}"}}, "Unknown name 'inptu'"),
    ],
)
def test_a_bad_tool_is_refused(prompted, each_kind, entry, words):
    with pytest.raises(Invalid) as refusal:
        prompted("", prompt={"tools": [entry]})
    [problem] = refusal.value.problems
    assert words in problem.message
    assert problem.path[:5] == ("recipes", "think", "prompt", "tools", 0)
