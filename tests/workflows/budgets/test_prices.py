"""What each call is charged."""

import threading

import pytest

from audit import verification
from audit.models import Invocation
from audit.usage import reports
from plumbing.errors import Invalid
from tests.harness.agents import echo, task
from tests.harness.services import eventually
from tests.harness.tool_servers import input_required, said
from tests.harness.usage import PRICE, tokens, usage_of, using
from tests.workflows.budgets.conftest import thinking
from tests.workflows.building import in_turn, outbound
from tests.workflows.recipes.stand_in import calling, error, events
from workflows.runs import actions, inbox

CALL = {"id": "call", "agent": "peer", "text": "Hi"}


def charges():
    calls = Invocation.objects.filter(direction="outbound").order_by("started_at")
    return [(call.input_tokens, call.output_tokens, call.cost, call.estimated) for call in calls]


def priced_agent(team, agent, *steps, **entry):
    agents = {"peer": {"card": agent.url, "price": {"call": 0.1}} | entry}
    team.apply({"agents": agents, "workflows": {"flow": {"steps": list(steps) or [CALL]}}})


def test_a_call_keeps_the_price_of_its_day_under_the_seal(team, desk):
    desk()
    team.run("think", text="Hi")
    desk(entry={"price": {"input": 0.1, "output": 0.2}})
    team.run("think", text="Hi")
    assert charges() == [(11, 5, "0.0000775", None), (11, 5, "0.0000021", None)]
    assert usage_of(team)[0]["cost"] == "0.0000796"
    assert verification.verify(team.account).intact

    first = Invocation.objects.earliest("started_at")
    for column in ("cost_nanos", "estimated", "remote_cost_nanos", "remote_tokens"):
        Invocation.objects.filter(pk=first.pk).update(**{column: 1})
        assert "altered" in verification.verify(team.account).faults[0]
        first.save()


def test_with_no_price_a_call_is_marked_and_sealed_as_it_always_was(team, desk):
    desk(entry={"price": None})
    team.run("think", text="Hi")
    [total] = usage_of(team)
    assert (total["input_tokens"], total["cost"], total["unpriced_calls"]) == (11, "0", 1)
    assert outbound("cost_nanos", "digest_version") == [(None, 1)]


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        ({"prompt_tokens_details": {"cached_tokens": 600}}, (1000, 100, "0.00215")),
        ({"prompt_tokens_details": {"cached_tokens": 5000}}, (1000, 100, "0.00125")),
        ({"total_tokens": 1500}, (1000, 500, "0.0075")),  # reasoning that only the total has
        ({"total_tokens": "many", "prompt_tokens_details": [1]}, (1000, 100, "0.0035")),
    ],
)
def test_cached_input_and_hidden_reasoning(team, desk, usage, expected):
    reply = using({"prompt_tokens": 1000, "completion_tokens": 100} | usage)
    desk(reply, entry={"price": PRICE | {"cached_input": 0.25}})
    team.run("think", text="Hi")
    assert charges() == [(*expected, None)]


def test_a_fraction_of_a_billionth_is_not_free(team, desk):
    desk(tokens(1, 1), entry={"price": {"input": 0.0001, "output": 0}})
    team.run("think", text="Hi")
    assert charges() == [(1, 1, "0.000000001", None)]


@pytest.mark.parametrize("usage", [None, {}, {"prompt_tokens": 0, "completion_tokens": 0}, {"prompt_tokens": -5}])
def test_a_model_that_reports_nothing_is_estimated_and_marked(team, desk, usage):
    desk(using(usage, "four" * 50))
    team.run("think", text="word " * 800)
    [(input_tokens, output_tokens, cost, estimated)] = charges()
    assert 1000 < input_tokens < 1100
    assert (output_tokens, estimated) == (50, True)
    [total] = usage_of(team)
    assert (total["estimated_calls"], total["cost"]) == (1, cost)
    assert cost != "0"


def test_an_error_is_free_and_a_reply_that_breaks_off_is_not(team, desk):
    desk(error(429, "Busy", {"Retry-After": "0"}), error(500, "Oh"), events({"content": "8 bytes!"}, finish=None), "Hi")
    assert team.run("think", text="Hi").state == "failed"
    assert team.run("think", text="Hi").state == "completed"
    busy, failed, broken, whole = charges()
    assert busy == failed == (None, None, "0", None)
    assert (broken[1], broken[3]) == (2, True)
    assert whole == (11, 5, "0.0000775", None)


def test_a_call_that_is_canceled_is_estimated(team, desk):
    release = threading.Event()
    model = desk(lambda _: release.wait(30) and "Late.")
    run = team.start("think", text="Hi")
    eventually(lambda: model.requests)
    actions.cancel_run(team.owner, run)
    team.finish(run)
    release.set()
    [(input_tokens, output_tokens, _, estimated)] = charges()
    assert (input_tokens > 0, output_tokens, estimated) == (True, 0, True)


def test_a_run_adds_up_its_sub_workflows_and_tools(team, desk, make_agent, make_mcp_server):
    desk(calling("peer_work", {"message": "Hi"}), "Hello.")
    tool = {"id": "tool", "mcp": "crm", "tool": "work", "input": {}}
    team.apply(
        {
            "agents": {"peer": {"card": make_agent().url, "price": {"call": 0.1}}},
            "mcp_servers": {"crm": {"url": make_mcp_server().url, "price": {"call": 0.2}}},
            "recipes": {"think": {"prompt": {"tools": [{"agent": "peer"}]}}},
            "workflows": {
                "inner": {"steps": thinking("ask")},
                "outer": {"steps": [{"id": "inner", "workflow": "inner"}, tool]},
            },
        }
    )
    run = team.run("outer")
    total = reports.of_run(run.pk)
    assert (total["calls"], total["input_tokens"], total["output_tokens"], total["cost"]) == (4, 22, 10, "0.300155")
    assert [(row["workflow"], row["cost"]) for row in usage_of(team, "workflow")] == [("outer", "0.300155")]
    assert [(row["mcp_server"], row["cost"]) for row in usage_of(team, "mcp_server")] == [
        ("crm", "0.2"),
        (None, "0.100155"),
    ]


def test_an_answer_to_a_question_is_part_of_the_call(team, make_agent):
    priced_agent(team, make_agent(in_turn(task("input-required", said="Which?"), echo)))
    team.set(budget={"cost": 0.1, "per": "day"})
    run = team.start("flow")
    inbox.answer(team.owner, team.inbox()[0], "This one")
    assert team.finish(run).state == "completed"
    assert [cost for _, _, cost, _ in charges()] == ["0.1", "0"]


def test_the_rounds_of_a_tool_are_one_call(team, make_mcp_server):
    server = make_mcp_server(in_turn(input_required("again"), said("Done"), said("Done")))
    steps = [{"id": name, "mcp": "crm", "tool": "work", "input": {}} for name in ("one", "two")]
    servers = {"crm": {"url": server.url, "price": {"call": 2}}}
    team.apply({"mcp_servers": servers, "workflows": {"flow": {"steps": steps}}})
    assert team.run("flow").state == "completed"
    assert [cost for _, _, cost, _ in charges()] == ["2", "0", "2"]


@pytest.mark.parametrize(
    ("first_reply", "idempotent", "costs"),
    [
        ((503, b"away"), False, ["0", "0.1"]),  # nothing ran
        (task("failed"), False, ["0.1", "0.1"]),
        (None, True, ["0.1", "0"]),  # the agent recognises the repeat
        (None, False, ["0.1", "0.1"]),
    ],
)
def test_what_a_retry_costs(team, make_agent, first_reply, idempotent, costs):
    step = CALL | {"retry": {"attempts": 2, "backoff": 0}}
    priced_agent(team, make_agent(in_turn(first_reply, echo)), step, idempotent=idempotent)
    assert team.run("flow").state == "completed"
    assert [cost for _, _, cost, _ in charges()] == costs


def test_a_fallback_is_charged_at_its_own_price(team, make_agent):
    team.apply({"agents": {"spare": {"card": make_agent().url, "price": {"call": 3}}}})
    priced_agent(team, make_agent(lambda _: (503, b"away")), fallback="spare")
    team.run("flow")
    assert [(row["agent"], row["cost"]) for row in usage_of(team, "agent")] == [("spare", "3"), ("peer", "0")]


@pytest.mark.parametrize(
    ("price", "message"),
    [
        ({"input": 1}, "'output' is required"),
        ({"call": 1}, "Unknown key 'call'"),
        ({"input": -1, "output": 1}, "at least 0"),
        ({"input": "2.5", "output": 1}, "Remove the quotes"),
    ],
)
def test_a_bad_price_is_refused(desk, price, message):
    with pytest.raises(Invalid, match=message):
        desk(entry={"price": price})
