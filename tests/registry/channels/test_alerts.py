from datetime import timedelta

import pytest
from django.db import OperationalError, transaction
from django.db.models import F
from django.utils import timezone

from protocol.types import Message, Part
from registry.channel_models import OutboxMessage, Topic
from registry.channels import alerts
from registry.channels.notices import Notice
from registry.directory import Directory
from registry.models import Agent, McpServer
from tests.harness.agents import task
from tests.harness.channels import add_channel, tried
from tests.harness.services import eventually
from tests.workflows.building import define, parked
from workflows import health
from workflows.models import Run
from workflows.runs import actions

FAIL = {"id": "pay", "fail": {"code": "declined", "message": "The card of {{ input.name }} was declined."}}


@pytest.fixture
def held_back(monkeypatch):
    """No alert is sent until the test asks, however slow the machine is."""
    monkeypatch.setattr(alerts, "QUIET", timedelta(minutes=5))
    monkeypatch.setattr(alerts, "LONGEST_GATHERING", timedelta(minutes=5))


def told(receiver):
    return [request.json["data"] | {"type": request.json["type"]} for request in receiver.requests]


def raise_budget_alerts(team, *subjects):
    """The message that is gathering afterwards."""
    with transaction.atomic():
        for subject in subjects:
            alerts.raise_alert(Directory(team.account), Topic.BUDGET, Notice(subject, "More words"))
        alerts.gather(team.account.pk)
        return OutboxMessage.objects.get(state="gathering")


def seconds_until_due(message):
    return (message.due_at - timezone.now()).total_seconds()


def test_a_failed_run_is_told_to_the_channels_that_ask(team, receiver, make_server, monkeypatch):
    monkeypatch.setattr(alerts, "QUIET", timedelta(0))
    other = make_server(lambda request: b"ok")
    add_channel(team, receiver, alerts=["run_failed"])
    add_channel(team, other, name="other", alerts=["budget"])
    define(team, FAIL)
    run = team.run("flow", {"name": "Ana, token=abcdef123456,"})
    eventually(lambda: receiver.requests)
    assert told(receiver) == [
        {
            "type": "run_failed",
            "account": team.slug,
            "subject": "A run of flow failed with declined",
            "message": "Step pay: The card of Ana, token=***, was declined.",
            "link": f"{team.url}/admin/@{team.slug}/workflows/run/{run.pk}/change/",
            "count": 1,
            "run_id": str(run.pk),
            "details": {"name": "flow", "code": "declined", "step": "pay"},
        }
    ]
    assert OutboxMessage.objects.count() == 1


def test_a_success_a_cancel_and_a_drafts_failure_raise_nothing(team, receiver):
    add_channel(team, receiver, alerts=["run_failed"])
    define(team, FAIL | {"on_error": "skip"}, {"id": "pause", "wait": "1h", "if": "input.name == 'slow'"})
    assert team.run("flow", {"name": "Ana"}).state == "completed"
    canceled = parked(team.start("flow", {"name": "slow"}))
    actions.cancel_run(team.owner, canceled)
    message = Message("user", [Part(data={"name": "Ana"})])
    draft = actions.start_run(team.owner, "flow", message, draft=("workflow", {"steps": [FAIL]}))
    assert (team.finish(canceled).state, team.finish(draft).state) == ("canceled", "failed")
    assert not OutboxMessage.objects.exists()


def test_a_run_does_not_fail_without_its_alert_nor_with_two(team, receiver, monkeypatch):
    add_channel(team, receiver, alerts=["run_failed"])
    define(team, FAIL)
    raise_alert = alerts.raise_alert
    calls = []

    def lose_the_first_commit(*arguments):
        raise_alert(*arguments)
        calls.append(arguments)
        if len(calls) == 1:
            raise OperationalError("The connection was lost.")

    monkeypatch.setattr(alerts, "raise_alert", lose_the_first_commit)
    team.run("flow", {"name": "Ana"})
    assert len(calls) == 2
    assert [message.count for message in OutboxMessage.objects.all()] == [1]


def test_a_storm_is_one_message_with_a_count_and_no_payload(team, receiver, held_back):
    add_channel(team, receiver, alerts=["run_failed"])
    team.apply({"workflows": {"refund": {"steps": [FAIL]}, "triage": {"steps": [FAIL]}}})
    for run in [team.start(name, {"name": "Ana"}) for name in ["triage"] + ["refund"] * 24]:
        team.finish(run)
    [message] = tried(team)
    [data] = told(receiver)
    assert (data["subject"], data["count"], data["run_id"]) == ("25 runs failed", 25, None)
    assert data["message"] == "A run of refund failed with declined (24 times)\nA run of triage failed with declined"
    assert data["link"] == f"{team.url}/admin/@{team.slug}/workflows/run/?state=failed"
    assert "Ana" not in str(vars(message))


def test_a_storm_that_goes_on_is_told_less_and_less_often_but_news_does_not_wait(team, receiver):
    add_channel(team, receiver, alerts=["budget"])
    for number, pause in enumerate([5, 30, 60, 120], 1):
        message = raise_budget_alerts(team, "80% is spent")
        assert seconds_until_due(message) == pytest.approx(pause, abs=4)
        OutboxMessage.objects.filter(pk=message.pk, state="gathering").update(due_at=timezone.now())
        tried(team, number)
    assert seconds_until_due(raise_budget_alerts(team, "80% is spent")) > 200
    assert seconds_until_due(raise_budget_alerts(team, "All is spent")) <= 5
    tried(team, 5)
    assert told(receiver)[-1]["message"] == "80% is spent\nAll is spent"

    OutboxMessage.objects.update(created_at=F("created_at") - alerts.RECENT)
    assert seconds_until_due(raise_budget_alerts(team, "80% is spent")) <= 5


def test_a_storm_that_never_pauses_is_still_told(team, receiver, held_back):
    add_channel(team, receiver, alerts=["budget"])
    raise_budget_alerts(team, "First")
    OutboxMessage.objects.update(created_at=F("created_at") - alerts.LONGEST_GATHERING)
    message = raise_budget_alerts(team, *(f"Subject {number}" for number in range(149)))
    assert seconds_until_due(message) <= 0
    assert (message.count, message.text.splitlines()[-1], len(message.counts)) == (150, "And 130 more.", 100)


def test_an_agent_is_told_of_when_it_becomes_unhealthy_and_not_at_each_check(team, receiver, make_agent, held_back):
    agent = make_agent()
    add_channel(team, receiver, alerts=["agent_unhealthy"])
    team.apply({"agents": {"peer": {"card": agent.url}}})
    health.check(Agent.objects.get())
    agent.respond = lambda request: (503, b"Down")
    for _ in range(2):
        health.check(Agent.objects.get())
    tried(team)
    [data] = told(receiver)
    assert (data["subject"], data["count"], data["details"]) == ("The agent peer is unhealthy", 1, {"agent": "peer"})
    assert data["message"] == Agent.objects.get().last_error


@pytest.mark.parametrize(("status", "words"), [(401, "could not authenticate"), (503, "is resting")])
def test_failing_calls_make_an_agent_unhealthy_too(team, receiver, make_agent, settings, status, words):
    settings.REST_AFTER_FAILURES = 1
    add_channel(team, receiver, alerts=["agent_unhealthy"])
    define(team, {"id": "call", "agent": "peer"}, agent=make_agent(lambda message: (status, b"No")))
    team.run("flow")
    [message] = tried(team)
    assert words in message.text


@pytest.mark.parametrize("noticed_by", ["a health check", "an apply"])
def test_a_held_card_is_told_once(team, receiver, make_agent, held_back, noticed_by):
    agent = make_agent()
    add_channel(team, receiver, alerts=["card_held"])
    bundle = {"agents": {"peer": {"card": agent.url}}}
    team.apply(bundle)
    agent.card["supportedInterfaces"][0]["url"] = receiver.url
    team.apply(bundle, dry_run=True)
    assert not OutboxMessage.objects.exists()
    if noticed_by == "an apply":
        team.apply(bundle)
    health.check(Agent.objects.get())
    team.apply(bundle)
    [message] = tried(team)
    assert (message.subject, message.count) == ("A changed card of the agent peer is held", 1)
    assert message.text.startswith("Its endpoint moves from")


def test_held_tools_are_told_as_a_card_is(team, receiver, make_mcp_server):
    server = make_mcp_server()
    add_channel(team, receiver, alerts=["card_held"])
    steps = [{"id": "call", "mcp": "crm", "tool": "work"}]
    team.apply({"mcp_servers": {"crm": {"url": server.url}}, "workflows": {"flow": {"steps": steps}}})
    server.tools[0]["description"] = "Other words."
    health.check(McpServer.objects.get())
    [message] = tried(team)
    assert message.subject == "A changed tool list of the MCP server crm is held"


def test_a_task_that_fails_behind_a_gateway_is_a_failed_run(team, receiver, make_agent):
    agent = make_agent(lambda message: task("failed", said="Out of stock."))
    add_channel(team, receiver, alerts=["run_failed"])
    team.apply({"agents": {"peer": {"card": agent.url}}, "hosted": {"front": {"agent": "peer"}}})
    team.client("front").send("Order")
    team.finish(Run.objects.get())
    [message] = tried(team)
    assert (message.subject, message.text, message.count) == (
        "A run of peer failed with agent_failed",
        "Out of stock.",
        1,
    )
