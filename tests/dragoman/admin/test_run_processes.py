"""Rounds, undoing and gateways on the run page and in the playground."""

import html

import pytest
from playwright.sync_api import expect

from accounts.roles import Role
from dragoman import tenants
from tests.dragoman.admin.test_playground import send
from tests.dragoman.admin.test_runs import RUNS, live, states
from tests.harness.agents import echo, task
from tests.harness.services import eventually
from tests.workflows.building import define, in_turn, parked
from tests.workflows.engine.test_undoing import STOP, failing_at, say, undoable
from workflows.models import Run
from workflows.runs import actions, inbox

BOOKKEEPING = ("_undo_plan", "_failure_plan", "_until", "_now", "_undone", "step=_failure")


def text_of(snapshot, panel):
    return html.unescape(snapshot["panels"][panel])


def test_rounds_show_the_last_one_and_no_bookkeeping(team, sign_in, server):
    poll = {"id": "poll", "set": "{{ index }}", "undo": [{"id": "back", "set": 1}]}
    loop = {"id": "again", "repeat": {"steps": [poll], "until": "steps.poll.output == 2"}}
    define(team, loop, output="{{ now() }}", on_failure=[{"id": "tell", "set": 1}])
    client = sign_in(team)
    run = team.run("flow")

    snapshot = live(client, run, "again")
    assert snapshot["diagram"]["paths"]["poll"] == "again/2/poll"
    assert states(snapshot) == {"again": "completed", "poll": "completed", "back": None, "tell": None}
    assert text_of(snapshot, "detail").count('aria-label="Round ') == 3
    shown = str([live(client, run, step) for step in ("", "again", "again/1/poll")])
    assert not [name for name in BOOKKEEPING if name in shown]

    headers = {"Authorization": f"Bearer {tenants.create_token(team.owner, Role.VIEWER)[1]}"}
    summary = client.get(f"/api/v1/runs/{run.pk}/", headers=headers).json()
    attempts = client.get(f"/api/v1/runs/{run.pk}/steps/", headers=headers).json()["results"]
    assert [step["path"] for step in summary["steps"]] == ["again"]
    assert [step["path"] for step in attempts] == ["again", "again/0/poll", "again/1/poll", "again/2/poll"]


def test_an_until_that_fails_can_be_looked_into(team, sign_in):
    define(team, {"id": "again", "repeat": {"steps": [{"id": "poll", "set": 0}], "until": "1 / steps.poll.output > 1"}})
    client = sign_in(team)
    run = team.run("flow")
    assert "?step=again/0/_until" in text_of(live(client, run), "summary")
    assert "expression_error" in text_of(live(client, run, "again/0/_until"), "detail")


def test_a_failed_run_shows_how_each_step_was_undone(team, sign_in, make_agent):
    agent = make_agent(failing_at("undo b", task("failed", said="Jammed")))
    team.apply({"agents": {"peer": {"card": agent.url}}, "workflows": {"inner": {"steps": [undoable("deep")]}}})
    sub = {"id": "sub", "workflow": "inner", "undo": [say("unsub")]}
    loop = {"id": "each", "for_each": {"items": [1, 2], "steps": [undoable("b") | {"if": "item == 2"}]}}
    define(team, sub, loop, say("kept"), STOP, on_failure=[say("tell")])
    client = sign_in(team)
    run = team.start("flow")
    [item] = team.inbox()

    waiting = live(client, run)
    assert waiting["diagram"]["states"]["b"] == {"state": "undoing", "note": "undo waits"}
    for words in ("sold_out", "once it has been undone", "a cancel does not stop", "undo of each/1/b", str(item.pk)):
        assert words in text_of(waiting, "summary")
    assert str(item.pk) in text_of(live(client, run, "each/1/b"), "detail")
    assert "No." not in text_of(live(sign_in(team, Role.VIEWER), run), "summary")

    inbox.reject(team.owner, item)
    over = live(client, team.finish(run), "sub/_undo/unsub")
    assert states(over) == {
        "sub": "undone",
        "unsub": "completed",
        "each": "completed",
        "b": "undone",
        "unb": "failed",
        "kept": "completed",
        "stop": "failed",
        "tell": "completed",
    }
    assert over["diagram"]["states"]["b"]["note"] == "undone by hand"
    assert states(live(client, run, "sub/")) == {"deep": "undone", "undeep": "completed"}
    assert not [name for name in BOOKKEEPING if name in str(over)]


def test_a_step_that_had_no_effect_is_not_called_undone(team, sign_in, make_agent):
    define(team, undoable("pay"), agent=make_agent(failing_at("pay", None)))
    run = team.start("flow")
    inbox.reject(team.owner, team.inbox()[0])
    snapshot = live(sign_in(team), team.finish(run))
    assert snapshot["diagram"]["states"]["pay"] == {"state": "failed", "note": "had no effect"}


def test_the_page_of_a_canceled_run_follows_its_undoing(team, browse):
    hold = {"id": "hold", "set": 1, "undo": [{"id": "release", "approval": {"message": "Release it?"}}]}
    team.apply({"workflows": {"inner": {"steps": [hold]}}})
    define(team, {"id": "sub", "workflow": "inner"}, {"id": "nap", "wait": "1h"})
    run = parked(team.start("flow"))
    page = browse(team, at=f"{RUNS}{run.pk}/change/?step=sub/")
    button = page.get_by_role("button", name="Cancel run")
    assert "that have undo steps are then undone" in button.get_attribute("data-confirm")
    page.once("dialog", lambda dialog: dialog.accept())
    button.click()
    expect(page.locator("#state")).to_have_text("canceled being undone")
    expect(page.get_by_role("link", name="Approval for inner")).to_be_visible()
    team.finish(run)
    assert "undo in the inbox" in page.request.get(RUNS).text()

    page.goto(f"{RUNS}{run.pk}/change/?step=sub/hold")
    inbox.approve(team.owner, team.inbox()[0])
    expect(page.locator("[data-step=hold]")).to_have_attribute("data-state", "undone")
    expect(page.locator("#state")).to_have_text("canceled")
    eventually(lambda: page.request.get(f"{RUNS}{run.pk}/live/").json()["is_over"])


@pytest.fixture
def gateway(team, make_agent):
    def gateway_to(*replies):
        agent = make_agent(in_turn(*replies))
        team.apply({"agents": {"inner": {"card": agent.url}}, "hosted": {"front": {"agent": "inner"}}})
        return agent

    return gateway_to


def agent_message(text):
    return {"messageId": "m", "role": "ROLE_AGENT", "parts": [{"text": text}]}


def rpc_reply(**content):
    return 200, {"jsonrpc": "2.0", "id": 1} | content


@pytest.mark.parametrize(
    "reply",
    [
        rpc_reply(result={"message": agent_message("Good day")}),
        task("completed", said="Good day"),
        task("completed") | {"history": [agent_message("Good day")]},
        task("completed", {"text": "Good day"}),
        task("rejected", said="Good day"),
    ],
    ids=["bare message", "status", "history", "artifact", "rejection"],
)
def test_what_the_agent_behind_a_gateway_said_is_shown(team, sign_in, gateway, reply):
    gateway(reply)
    client = sign_in(team)
    run = team.finish(Run.objects.get(pk=send(client, "hosted=front", text="Hello")["run"]))
    assert client.get(f"{RUNS}{run.pk}/turn/").json()["html"].count("Good day") == 1
    for step in ("", "call"):
        snapshot = live(client, run, step)
        assert snapshot["diagram"]["workflow"]["steps"] == [{"id": "call", "agent": "inner"}]
        assert "Hello" in text_of(snapshot, "detail")
        assert "Good day" in text_of(snapshot, "detail") + text_of(snapshot, "summary")
    assert "Good day" not in str(live(sign_in(team, Role.VIEWER), run, "call"))


@pytest.mark.parametrize(
    ("question", "notice"),
    [
        (task("input-required", said="Which one?"), "inner has asked"),
        (task("input-required"), "inner has asked"),
        (task("auth-required", said="Sign in first"), "to authenticate."),
    ],
    ids=["question", "no message", "authentication"],
)
def test_the_agent_behind_a_gateway_is_answered_in_the_playground(team, sign_in, gateway, question, notice):
    gateway(question, rpc_reply(error={"code": -32602, "message": "Not that"}), echo)
    client = sign_in(team)
    run = Run.objects.get(pk=send(client, "hosted=front", text="Hello")["run"])

    def answer(text):
        asked = eventually(lambda: client.get(f"{RUNS}{run.pk}/turn/").json()["question"])
        summary = text_of(live(client, run), "summary")
        assert notice in summary
        assert "Answer in the playground" in summary
        assert "the agent is asked to cancel" in summary
        assert "problems" not in send(client, "hosted=front", previous=run.pk, question=asked["id"], text=text)

    answer("This")
    eventually(lambda: "Not that" in client.get(f"{RUNS}{run.pk}/turn/").json()["html"])
    answer("That")
    assert actions.outcome_of(team.finish(run)).output == "That"
