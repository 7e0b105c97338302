"""Budgets for a day or a month."""

import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta

import pytest

from audit.models import Change
from audit.usage.reports import today
from plumbing.errors import Invalid
from registry.channel_models import OutboxMessage
from registry.channels import alerts
from tests.harness.agents import echo
from tests.harness.channels import add_channel
from tests.harness.rpc import Rpc
from tests.harness.services import eventually
from tests.harness.usage import PRICE, add_calls, tokens, usage_of
from tests.workflows.budgets.conftest import is_served, post, served, state, thinking
from tests.workflows.building import in_turn, said
from tests.workflows.engine.installation import Installation
from tests.workflows.engine.test_queueing import Gate
from tests.workflows.recipes.stand_in import Model
from workflows.budgets import ledger
from workflows.budgets.limits import Limit
from workflows.budgets.models import BudgetHold
from workflows.models import Run, Step
from workflows.runs import actions

CALL = {"id": "call", "agent": "peer", "text": "Hi"}


def test_a_caller_is_stopped_and_told_and_the_others_go_on(team, desk):
    model = desk(callers={"acme": {"budget": {"tokens": 40, "per": "day"}}})
    acme = team.client("desk", "acme")
    assert served(acme, 4) == [True, True, True, False]
    assert is_served(team.client("desk", "globex"))
    assert len(model.requests) == 4

    refusal = post(acme)
    tomorrow = today() + timedelta(days=1)
    assert refusal.status_code == 429
    assert 0 < int(refusal.headers["Retry-After"]) <= 86_400
    assert refusal.json()["error"]["data"][0]["reason"] == "BUDGET_EXCEEDED"
    assert refusal.json()["error"]["message"] == (
        f"The budget of the caller acme, 40 tokens a day, is used up. It starts again on {tomorrow} at 00:00 UTC."
    )
    assert Change.objects.filter(kind="budget").get().name == "the caller acme of desk"

    team.apply(
        {"hosted": {"desk": {"skills": ["think"], "callers": {"acme": {"budget": {"tokens": 50, "per": "day"}}}}}}
    )
    assert served(acme, 2) == [True, False]


def test_chat_and_mcp_clients_are_told_too(team, desk):
    desk(budget={"tokens": 1, "per": "month"})
    client = team.client("desk")
    assert served(client, 2) == [True, False]
    chat = {"model": "desk", "messages": [{"role": "user", "content": "Hi"}]}
    reply = Rpc.http.post(
        client.url.replace("/a2a/", "/openai/") + "/chat/completions", json=chat, headers=client.headers
    )
    assert (reply.status_code, reply.headers["X-Should-Retry"]) == (429, "false")
    assert reply.json()["error"]["code"] == "insufficient_quota"

    call = {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": {"name": "think", "arguments": {"message": "Hi"}},
    }
    headers = client.headers | {"Accept": "application/json", "MCP-Protocol-Version": "2025-11-25"}
    result = Rpc.http.post(client.url.replace("/a2a/", "/mcp/"), json=call, headers=headers).json()["result"]
    assert result["isError"]
    assert "This agent's token budget for the month is used up." in result["content"][0]["text"]


def test_a_gateway_never_passes_a_budget_of_fixed_prices(team, make_agent):
    agent = make_agent()
    team.apply(
        {
            "agents": {"peer": {"card": agent.url, "price": {"call": 0.3}}},
            "hosted": {"gate": {"agent": "peer", "budget": {"cost": 1, "per": "month"}}},
        }
    )
    assert served(team.client("gate", "acme"), 2) == [True, True]
    globex = team.client("gate", "globex")
    assert is_served(globex)
    told = said(globex.send("Hi"))
    assert "budget_exceeded. This agent's cost budget for the month has too little left for the next call." in told
    assert (len(agent.messages), usage_of(team)[0]["cost"]) == (3, "0.9")


def test_what_costs_nothing_is_never_stopped(team, desk, make_agent):
    desk()
    team.apply(
        {
            "agents": {"peer": {"card": make_agent().url}},
            "workflows": {"free": {"steps": [CALL]}},
            "hosted": {"free": {"skills": ["free"]}},
        }
    )
    team.set(budget={"cost": 0, "per": "day"})
    assert served(team.client("desk"), 2) == [False, False]
    assert is_served(team.client("free"))
    desk(entry={"price": None})
    assert is_served(team.client("desk"))


def test_a_new_budget_counts_what_its_period_has_seen(team, desk):
    desk()
    first_of_month = today().day - 1
    add_calls(team, 3, days_ago=first_of_month + 1)
    add_calls(team, 2, days_ago=first_of_month)
    add_calls(team, 1)
    add_calls(team, 4, caller="globex")
    add_calls(team, 8, hosted="")
    team.client("desk", "acme").send("Hi")  # not sealed yet
    limits = [Limit(*owner, "month", "tokens", 1) for owner in (("desk", "acme"), ("desk", ""), ("", ""))]
    limits.append(Limit("desk", "acme", "day", "tokens", 1))
    spent = [standing.spent for standing in ledger.standings(team.account.pk, limits)]
    assert spent == [346, 786, 1666, 126 if first_of_month else 346]


@pytest.mark.parametrize(
    ("per", "day", "following"),
    [("day", "2028-02-28", "2028-02-29"), ("month", "2027-01-31", "2027-02-01"), ("month", "2027-12-01", "2028-01-01")],
)
def test_the_next_period(per, day, following):
    assert Limit("", "", per, "cost", 1).next_period(date.fromisoformat(day)) == date.fromisoformat(following)


def test_a_stopped_run_is_resumed_under_the_same_budgets(team, desk):
    model = desk()

    def allow(count):
        callers = {"acme": {"budget": {"tokens": count, "per": "day"}}}
        workflows = {"flow": {"steps": thinking("one", "two", "three")}}
        team.apply({"workflows": workflows, "hosted": {"desk": {"skills": ["flow"], "callers": callers}}})

    allow(16)
    task = team.client("desk", "acme").send("Hi")
    assert (state(task), "budget_exceeded. The budget of the caller acme" in said(task)) == ("failed", True)
    failed = team.finish(Run.objects.get())
    with pytest.raises(Invalid, match="is used up"):
        actions.resume_run(team.owner, failed)

    allow(32)
    failed = team.finish(actions.resume_run(team.owner, failed))
    assert (failed.error_code, len(model.requests)) == ("budget_exceeded", 2)
    allow(48)
    assert team.finish(actions.resume_run(team.owner, failed)).state == "completed"
    assert [(row["hosted"], row["caller"], row["calls"]) for row in usage_of(team, "hosted", "caller")] == [
        ("desk", "acme", 3)
    ]


def test_a_run_that_no_caller_waits_for_is_kept_to_be_resumed(team, desk):
    desk()
    team.set(budget={"tokens": 0, "per": "day"})
    for _ in range(2):
        assert team.run("think", text="Hi").error_code == "budget_exceeded"


def test_an_undo_is_counted_and_not_stopped_but_on_failure_is(team, make_agent):
    agent = make_agent()
    pay = CALL | {"undo": [CALL | {"id": "refund", "text": "Refund"}]}
    flow = {"steps": [pay, CALL | {"id": "ship"}], "on_failure": [CALL | {"id": "tell", "text": "Sorry"}]}
    team.apply({"agents": {"peer": {"card": agent.url, "price": {"call": 1}}}, "workflows": {"flow": flow}})
    team.set(budget=[{"cost": 1, "per": "day"}, {"cost": 1, "per": "run"}])
    assert team.run("flow").error_code == "budget_exceeded"
    assert [message["parts"][0]["text"] for message in agent.messages] == ["Hi", "Refund"]
    assert usage_of(team)[0]["cost"] == "2"


def test_a_refusal_is_neither_retried_nor_passed_to_a_fallback(team, make_agent):
    spare = make_agent()
    agents = {"spare": {"card": spare.url}, "peer": {"card": spare.url, "price": {"call": 1}, "fallback": "spare"}}
    team.apply({"agents": agents, "workflows": {"flow": {"steps": [CALL | {"retry": {"attempts": 3}}]}}})
    team.set(budget={"cost": 0.5, "per": "day"})
    run = team.run("flow")
    assert (run.error_code, spare.messages, Step.objects.filter(run=run).count()) == ("budget_exceeded", [], 1)


def test_a_call_waits_for_one_that_may_leave_enough(team, make_agent, closing):
    gate = closing(Gate(in_turn((403, b"No"), echo)))
    agents = {"peer": {"card": make_agent(gate).url, "price": {"call": 1}}}
    team.apply(
        {"agents": agents, "workflows": {"flow": {"steps": [CALL]}, "hasty": {"steps": [CALL | {"timeout": 2}]}}}
    )
    team.set(budget={"cost": 1, "per": "day"})
    first = team.start("flow")
    eventually(lambda: gate.inside)
    second, canceled = team.start("hasty"), team.start("flow")
    eventually(lambda: Step.objects.filter(status="waiting").count() == 2)
    actions.cancel_run(team.owner, canceled)
    time.sleep(2.1)  # longer than its timeout, and long enough to be parked
    gate.opened.set()
    assert [team.finish(run).error_code for run in (first, second)] == ["unauthorized", ""]
    assert team.finish(canceled).state == "canceled"
    assert (gate.most, usage_of(team)[0]["cost"]) == (1, "1")


def test_a_dead_workers_hold_lapses_with_its_lease(team, desk, settings):
    desk()
    team.set(budget={"tokens": 100, "per": "day"})
    created_at = time.time() - settings.LEASE_SECONDS + 0.3
    BudgetHold.objects.create(id=uuid.uuid4(), account=team.account, tokens=100, cost_nanos=0, created_at=created_at)
    run = team.run("think", text="Hi")
    assert run.state == "completed"
    assert run.ended_at > datetime.fromtimestamp(created_at + settings.LEASE_SECONDS, UTC)


def test_a_recipes_tests_are_held_to_the_accounts_budget(team, desk):
    desk()
    team.set(budget={"tokens": 16, "per": "day"})
    with pytest.raises(Invalid, match=r"tests\[1\].*budget_exceeded"):
        team.apply({"recipes": {"think": {"prompt": {}, "tests": [{"text": "Hi"}, {"text": "Hi"}]}}})


def test_a_channel_hears_once_at_80_and_once_at_100_percent(team, desk, receiver, monkeypatch):
    monkeypatch.setattr(alerts, "QUIET", timedelta(0))
    desk(tokens(40, 2), budget={"tokens": 100, "per": "month"})
    add_channel(team, receiver, alerts=["budget"])
    client = team.client("desk")

    def heard(count):
        usage_of(team)
        eventually(lambda: len(receiver.requests) >= count)
        return [request.json["data"] for request in receiver.requests]

    assert served(client, 2) == [True, True]
    [warning] = heard(1)
    assert warning["subject"] == "A budget is 80% used: 100 tokens a month for the hosted agent desk"
    assert served(client, 3) == [True, False, False]
    assert heard(2)[1]["subject"] == "A budget is 100% used: 100 tokens a month for the hosted agent desk"
    assert list(OutboxMessage.objects.values_list("count", flat=True)) == [1, 1]


@pytest.mark.parametrize(
    ("budget", "message"),
    [
        ({"per": "day"}, "needs 'cost' or 'tokens'"),
        ([{"per": "day"}], "needs 'cost' or 'tokens'"),
        ({"cost": 5}, "'per' is required"),
        ({"cost": 5, "per": "week"}, "one of 'day', 'month', 'run'"),
        ({"tokens": 0.5, "per": "day"}, "a whole number"),
        ({"cost": -1, "per": "day"}, "at least 0"),
        (500, "Expected a mapping"),
    ],
)
def test_a_bad_budget_is_refused(team, desk, budget, message):
    with pytest.raises(Invalid, match=message):
        desk(budget=budget)
    with pytest.raises(Invalid, match=message):
        team.set(budget=budget)


def test_200_calls_at_once_on_two_workers_stay_within_the_margin(make_agent, closing):
    """A model may pass a budget by one call, and a fixed price by nothing."""
    model_gate = Gate(lambda _: tokens(50, 100), is_open=True)
    model = closing(Model(model_gate))
    agent = make_agent(Gate(is_open=True))
    bundle = {
        "models": {"default": model.entry | {"price": PRICE}},
        "agents": {"peer": {"card": agent.url, "price": {"call": 0.07}}},
        "recipes": {"think": {"prompt": {"max_tokens": 100}}},
        "workflows": {"ask": {"steps": thinking("one")}, "call": {"steps": [CALL]}},
    }
    with Installation(bundle, WORKER_RUNS=120) as stack:
        stack.run("account", "update", "team", "--budget", "10000 tokens/day")
        stack.add_web()
        client = stack.rpc()

        def burst(skill):
            def submit(_):
                message = Rpc.message("Hi", metadata={"skillId": skill})
                client.post("SendMessage", {"message": message, "configuration": {"returnImmediately": True}})

            with ThreadPoolExecutor(20) as threads:
                list(threads.map(submit, range(200)))

        stack.add_worker()
        stack.add_worker()
        eventually(lambda: len(stack.rows("SELECT 1 FROM accounts_process WHERE is_worker")) == 2, 60)
        model_gate.opened.clear()
        burst("ask")
        eventually(
            lambda: not stack.rows("SELECT 1 FROM workflows_run WHERE commits = 0"), 60, "all 200 to be under way"
        )
        model_gate.opened.set()
        ended = list(stack.settled().values())
        assert model_gate.most > 1
        assert len(model.requests) == 67  # 10,050 tokens
        assert sorted(code for _, code, _ in ended) == [""] * 67 + ["budget_exceeded"] * 133

        stack.run("account", "update", "team", "--budget", "3/month")
        burst("call")
        stack.settled()
        assert len(agent.messages) == 41  # After the model's 0.075375, a 42nd would make 3.015375.
        assert "The chain is intact" in stack.run("audit", "verify", "--account", "team")


def test_a_call_whose_worker_dies_is_charged_and_holds_nothing(closing):
    gate = Gate(lambda _: tokens(50, 100))
    model = closing(Model(gate))
    bundle = {
        "models": {"default": model.entry | {"price": PRICE}},
        "recipes": {"think": {"prompt": {}}},
        "workflows": {"ask": {"steps": thinking("one")}},
    }
    with Installation(bundle, LEASE_SECONDS=2) as stack:
        stack.run("account", "update", "team", "--budget", "1000 tokens/day", "--budget", "1000 tokens/run")
        doomed = stack.add_worker()
        stack.add_web()
        task_id = stack.submit("ask", {})
        eventually(lambda: gate.inside, 60)
        doomed.kill()
        gate.opened.set()
        stack.add_worker()
        assert stack.settled()[task_id][0] == "completed"
        calls = "SELECT estimated, cost_nanos > 0 FROM audit_invocation WHERE kind = 'model' ORDER BY started_at"
        assert stack.rows(calls) == [(True, True), (None, True)]
