"""Targets that are rested because they keep failing, or that a member has switched off."""

import threading
from datetime import timedelta

import pytest
from django.db.models import F

from accounts.models import Account
from audit.models import Change
from plumbing.errors import Conflict
from registry import resting
from registry.models import Agent, LanguageModel
from tests.harness.agents import echo, task
from tests.harness.services import eventually
from tests.workflows.building import define, in_turn, outbound, parked
from tests.workflows.recipes.stand_in import Model, error
from workflows import health
from workflows.runs import actions, inbox

BUSY = (503, b"busy")
CALL = {"id": "call", "agent": "peer", "text": "pay"}


@pytest.fixture(autouse=True)
def long_pauses(monkeypatch):
    """So that no probe falls due unless a test makes it."""
    set_pause(monkeypatch, 50)


def set_pause(monkeypatch, seconds):
    monkeypatch.setattr(resting, "SHORTEST_PAUSE", timedelta(seconds=seconds))
    monkeypatch.setattr(resting, "LONGEST_PAUSE", timedelta(seconds=seconds))


def let_time_pass(team, seconds):
    Agent.objects.update(probe_at=F("probe_at") - timedelta(seconds=seconds))
    Account.objects.filter(pk=team.account.pk).update(revision=F("revision") + 1)


def codes(team, count, name="flow"):
    return [team.run(name).error_code for _ in range(count)]


def logged():
    return list(Change.objects.filter(action__in=("rested", "reopened")).order_by("pk").values_list("actor", "action"))


@pytest.fixture
def rested(team, make_agent):
    agent = make_agent(lambda _: BUSY)
    define(team, CALL, agent=agent)
    assert codes(team, 5) == ["unavailable"] * 5
    agent.messages.clear()
    return agent


def test_a_resting_agent_gets_nothing_and_the_run_says_why(team, rested):
    run = team.run("flow")
    assert (run.error_code, rested.messages, len(outbound("agent"))) == ("resting", [], 5)
    assert run.error_message.endswith("so nothing was sent. Its last error: HTTP 503: busy")
    assert logged() == [("Dragoman", "rested")]


@pytest.mark.parametrize(
    "reply",
    [task("failed"), (403, b"no"), (429, b"slow down"), (200, {"id": 1, "error": {"code": -32603, "message": "No"}})],
)
def test_an_agent_that_answers_is_not_rested(team, make_agent, reply):
    agent = make_agent(in_turn(*[BUSY] * 4, reply, *[BUSY] * 4, reply))
    define(team, CALL, agent=agent)
    assert "resting" not in codes(team, 10)


def test_one_step_cannot_rest_an_agent(team, make_agent):
    agent = make_agent(in_turn(*[BUSY] * 7, echo))
    define(team, CALL | {"retry": {"attempts": 8, "backoff": 0}}, agent=agent)
    assert (team.run("flow").output, logged()) == ("pay", [])


@pytest.mark.parametrize(("ending", "is_resting"), [("timeout", True), ("cancel", False)])
def test_timeouts_count_and_cancels_do_not(team, make_agent, monkeypatch, ending, is_resting):
    monkeypatch.setattr("workflows.engine.effects.GRACE_SECONDS", 0)
    over = threading.Event()
    agent = make_agent(lambda _: over.wait(60) and None)
    define(team, CALL | ({"timeout": 1} if ending == "timeout" else {}), agent=agent)
    runs = [team.start("flow") for _ in range(5)]
    if ending == "cancel":
        eventually(lambda: len(agent.messages) == 5)
        for run in runs:
            actions.cancel_run(team.owner, run)
    for run in runs:
        team.finish(run)
    over.set()
    assert Agent.objects.get().is_resting == is_resting


def test_a_failed_probe_prolongs_the_rest_and_an_answer_ends_it(team, rested):
    let_time_pass(team, 50)
    assert codes(team, 2) == ["unavailable", "resting"]
    rested.script = echo
    let_time_pass(team, 50)
    assert codes(team, 2) == ["", ""]
    assert (len(rested.messages), logged()[1:]) == (3, [("Dragoman", "reopened")])


@pytest.mark.parametrize(("reply", "sent", "completed"), [(BUSY, 1, 0), (task("completed"), 6, 6)])
def test_calls_that_come_with_a_probe_wait_to_learn_how_it_went(team, rested, reply, sent, completed):
    may_answer = threading.Event()
    rested.script = lambda _: may_answer.wait(60) and reply
    let_time_pass(team, 50)
    runs = [team.start("flow") for _ in range(6)]
    eventually(lambda: rested.messages and all(team.steps(run) for run in runs))
    may_answer.set()
    states = [team.finish(run).state for run in runs]
    assert (len(rested.messages), states.count("completed")) == (sent, completed)


def test_a_rest_lapses_if_no_call_probes(team, rested):
    let_time_pass(team, 120)
    assert not Agent.objects.get().is_resting
    assert codes(team, 2) == ["unavailable", "unavailable"]


def test_a_member_ends_a_rest(team, rested):
    resting.end_rest(team.owner, Agent.objects.get())
    assert (codes(team, 1), logged()[1:]) == (["unavailable"], [(team.owner.name, "reopened")])
    with pytest.raises(Conflict, match="is not resting"):
        resting.end_rest(team.owner, Agent.objects.get())


def test_only_a_change_of_its_entry_ends_a_rest(team, rested, make_agent):
    define(team, CALL, agent=rested)
    health.check(Agent.objects.get())
    assert codes(team, 1) == ["resting"]
    define(team, CALL, agent=make_agent())
    assert codes(team, 1) == [""]


def test_retries_wait_out_a_rest(team, make_agent, monkeypatch):
    set_pause(monkeypatch, 0.5)
    agent = make_agent(lambda _: BUSY)
    define(team, CALL | {"retry": {"attempts": 20, "backoff": 0.1}}, agent=agent)
    runs = [team.start("flow") for _ in range(8)]
    eventually(logged)
    agent.script = echo
    assert [team.finish(run).error_message for run in runs] == [""] * 8


def test_a_resting_model_is_passed_over_for_its_fallback(team, closing):
    main = closing(Model(error(500, "Oops")))
    spare = closing(Model("Hello."))
    models = {"default": main.entry | {"fallback": "spare"}, "spare": spare.entry}
    team.apply({"models": models, "recipes": {"think": {"prompt": {}}}})
    assert codes(team, 7, "think") == ["agent_error"] * 5 + [""] * 2
    assert (len(main.asked), LanguageModel.objects.get(name="default").is_resting) == (5, True)


def test_a_recipes_tests_neither_rest_a_model_nor_obey_its_rest(team, closing):
    model = closing(Model(*[error(500, "Oops")] * 11, "Hello."))
    failing = {"prompt": {}, "tests": [{"text": "Hi", "error": "agent_error"}] * 6}
    team.apply({"models": {"default": model.entry}})
    team.apply({"recipes": {"think": failing}})
    assert codes(team, 6, "think") == ["agent_error"] * 5 + ["resting"]
    team.apply({"recipes": {"think": {"prompt": {}, "tests": [{"text": "Hi", "expect": "Hello."}]}}})


def switch(team, agent, enabled):
    team.apply({"agents": {"peer": {"card": agent.url, "enabled": enabled}}})


def test_an_agent_that_is_switched_off_gets_no_request_at_all(team, make_agent, settings):
    agent = make_agent()
    define(team, CALL | {"retry": {"attempts": 3}}, agent=agent)
    agent.requests.clear()
    switch(team, agent, False)
    run = team.run("flow")
    Agent.objects.update(checked_at=F("checked_at") - timedelta(seconds=settings.HEALTH_CHECK_SECONDS))
    health.check_due()
    assert (run.error_code, agent.requests) == ("disabled", [])
    switch(team, agent, True)
    assert team.finish(actions.resume_run(team.owner, run)).output == "pay"


def test_the_switch_reaches_a_run_that_is_under_way(team, make_agent):
    def switch_off(message):
        switch(team, agent, False)
        return echo(message)

    agent = make_agent(switch_off)
    define(team, CALL, CALL | {"id": "again"}, agent=agent)
    run = team.run("flow")
    assert (run.error_code, team.steps(run)["call"], len(agent.messages)) == ("disabled", "completed", 1)


def test_an_answer_is_not_sent_to_an_agent_that_is_switched_off(team, make_agent):
    agent = make_agent(lambda _: task("input-required", said="Sure?"))
    define(team, CALL, agent=agent)
    run = team.start("flow")
    [question] = team.inbox()
    parked(run)
    switch(team, agent, False)
    inbox.answer(team.owner, question, "Yes")
    assert (team.finish(run).error_code, len(agent.messages), len(agent.canceled)) == ("disabled", 1, 1)


def test_a_model_that_is_switched_off_gets_no_request(team, closing):
    model = closing(Model("Hello."))
    team.apply({"models": {"default": model.entry | {"enabled": False}}, "recipes": {"think": {"prompt": {}}}})
    assert (codes(team, 1, "think"), model.requests) == (["disabled"], [])
