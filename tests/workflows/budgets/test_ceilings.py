"""The ceiling for one run, and how it travels along a chain of Dragomans."""

import pytest

from audit.usage import reports
from protocol.ceilings import EXTENSION, HEADER
from tests.harness.agents import task
from tests.harness.services import eventually
from tests.harness.usage import usage_of
from tests.workflows.budgets.conftest import post, state, thinking
from tests.workflows.building import said
from tests.workflows.engine.test_queueing import Gate
from workflows.models import Run
from workflows.runs import actions, inbox

CALL = {"id": "call", "agent": "peer", "text": "Hi"}
ON_CARD = {"capabilities": {"extensions": [{"uri": EXTENSION}]}}


def calls(count, agent="peer"):
    return [CALL | {"id": f"{agent}{number}", "agent": agent} for number in range(count)]


def each(count, step):
    return {"id": "each", "for_each": {"items": list(range(count)), "concurrency": count, "steps": [step]}}


def link(caller, callee, name="next", **entry):
    """Register the callee's hosted agent `front` in the caller's account."""
    client = callee.client("front")
    credentials = {"key": {"type": "bearer", "secret": client.key}}
    caller.apply({"credentials": credentials, "agents": {name: {"card": client.url, "credential": "key"} | entry}})


def host(team, *steps, **entry):
    team.apply({"workflows": {"flow": {"steps": list(steps)}}, "hosted": {"front": {"skills": ["flow"]} | entry}})


@pytest.fixture
def worker(make_agent):
    return make_agent()


@pytest.fixture
def seller(make_team, worker):
    """Another account, with an agent `peer` that costs it 1 a call."""
    seller = make_team()
    seller.apply({"agents": {"peer": {"card": worker.url, "price": {"call": 1}}}})
    return seller


def test_a_ceiling_holds_through_a_wait_and_a_resume(team, desk):
    model = desk()
    steps = [*thinking("one"), {"id": "ok", "approval": {"message": "More?"}}, *thinking("two", "three", "four")]
    host(team, *steps)
    team.set(budget={"tokens": 32, "per": "run"})
    run = team.start("flow")
    inbox.approve(team.owner, team.inbox()[0])
    failed = team.finish(run)
    assert failed.error_message.endswith("The account's token ceiling for one run is used up.")
    assert team.run("think", text="Hi").state == "completed"

    team.set(budget={"tokens": 48, "per": "run"})
    failed = team.finish(actions.resume_run(team.owner, failed))
    assert (failed.error_code, len(model.requests)) == ("budget_exceeded", 4)
    team.set(budget=[])
    assert team.finish(actions.resume_run(team.owner, failed)).state == "completed"


def test_parallel_branches_share_a_ceiling(team, make_agent):
    gate = Gate(is_open=True)
    agent = make_agent(gate)
    team.apply({"agents": {"peer": {"card": agent.url, "price": {"call": 1}}}})
    host(team, each(8, CALL | {"on_error": "skip"}), budget={"cost": 3, "per": "run"})
    assert state(team.client("front").send("Hi")) == "completed"
    assert len(agent.messages) == 3
    assert not any(HEADER in request.headers for request in agent.requests)  # It is no Dragoman.


def test_a_chain_spends_no_more_than_its_first_link_allows(team, make_team, seller, worker):
    middle = make_team()
    host(seller, *calls(2))
    link(middle, seller)
    host(middle, *calls(2, "next"))
    link(team, middle, price={"call": 0.25})
    host(team, *calls(2, "next"), budget={"cost": 5.5, "per": "run"})

    ended = team.client("front").send("Hi")
    assert "budget_exceeded. An agent that it called has reached a budget or a ceiling." in said(ended)
    assert EXTENSION not in ended.get("metadata", {})
    assert len(worker.messages) == 5
    usage = reports.of_run(Run.objects.get().pk)
    assert (usage["cost"], usage["remote_cost"]) == ("0.5", "5")
    assert [usage_of(each)[0]["cost"] for each in (team, middle, seller)] == ["0.5", "0", "5"]


def test_parallel_calls_to_a_dragoman_are_not_each_given_the_whole_rest(team, seller, worker):
    host(seller, *calls(2))
    link(team, seller)
    host(team, each(4, CALL | {"agent": "next", "on_error": "skip"}), budget={"cost": 5, "per": "run"})
    assert state(team.client("front").send("Hi")) == "completed"
    assert len(worker.messages) == 5


@pytest.mark.parametrize("is_bare_message", [False, True])
def test_a_gateway_keeps_to_a_ceiling_and_reports(team, seller, worker, is_bare_message):
    if is_bare_message:
        message = {"messageId": "m", "role": "ROLE_AGENT", "parts": [{"text": "Done."}]}
        worker.script = lambda _: (
            200,
            {"jsonrpc": "2.0", "id": worker.requests[-1].json["id"], "result": {"message": message}},
        )
    seller.apply({"hosted": {"front": {"agent": "peer"}}})
    link(team, seller)
    host(team, *calls(3, "next"), budget={"cost": 2, "per": "run"})
    assert state(team.client("front").send("Hi")) == "failed"
    assert (len(worker.messages), reports.of_run(Run.objects.get().pk)["remote_cost"]) == (2, "2")


def test_a_question_does_not_lose_the_ceiling(team, seller, worker):
    host(seller, *calls(1), {"id": "sure", "ask": {"message": "Sure?"}}, CALL, CALL | {"id": "last"})
    link(team, seller)
    host(team, *calls(1, "next"))
    team.set(budget={"cost": 2, "per": "run"})
    run = team.start("flow")
    inbox.answer(team.owner, team.inbox()[0], "Yes")
    assert team.finish(run).error_code == "budget_exceeded"
    assert (len(worker.messages), reports.of_run(run.pk)["remote_cost"]) == (2, "2")


def test_a_task_that_is_canceled_reports_too(team, seller):
    host(seller, *calls(1), {"id": "pause", "wait": "1h"})
    link(team, seller)
    host(team, *calls(1, "next"))
    team.set(budget={"cost": 5, "per": "run"})
    run = team.start("flow")
    eventually(lambda: usage_of(seller)[0]["calls"])
    actions.cancel_run(team.owner, run)
    assert reports.of_run(team.finish(run).pk)["remote_cost"] == "1"


@pytest.mark.parametrize("report", [None, {"cost": "-5"}, {"cost": 0}, {"tokens": "0"}, "0"])
def test_with_no_readable_report_the_whole_rest_counts_as_spent(team, make_agent, report):
    agent = make_agent(lambda _: task("completed", {"text": "Done."}) | {"metadata": {EXTENSION: report}}, **ON_CARD)
    team.apply({"agents": {"peer": {"card": agent.url}}})
    host(team, *calls(2))
    team.set(budget={"cost": 2.5, "per": "run"})
    team.run("flow")
    assert [request.headers[HEADER] for request in agent.requests if request.json] == ["cost=2.5", "cost=0"]


def test_any_caller_may_give_a_ceiling_and_the_lowest_holds(team, desk):
    desk()
    host(team, *thinking("one", "two", "three"), budget={"tokens": 32, "per": "run"})
    client = team.client("front")

    def send(ceiling):
        return post(client, **{HEADER: ceiling}).json()["result"]["task"]

    low = send("tokens=10, cost=5")
    assert "The ceiling that came with the call, 10 tokens, is used up." in said(low)
    assert low["metadata"] == {EXTENSION: {"tokens": "16", "cost": "0.0000775"}}
    assert client.call("GetTask", {"id": low["id"]})["metadata"] == low["metadata"]
    assert send("tokens=1000")["metadata"] == {EXTENSION: {"tokens": "32"}}


@pytest.mark.parametrize("ceiling", ["5", "cost=-1", "cost=1e3", "tokens=1.5", "cost=1, cost=2", "euros=1"])
def test_a_ceiling_that_cannot_be_read_is_refused(team, desk, ceiling):
    model = desk()
    assert "as in: tokens=5000, cost=0.25" in post(team.client("desk"), **{HEADER: ceiling}).json()["error"]["message"]
    assert not model.requests
