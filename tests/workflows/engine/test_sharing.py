"""Hosted agents that call one another, and accounts that share a worker."""

import threading
import time
from types import SimpleNamespace

from django.db import transaction

from plumbing.threads import spawn
from tests.harness.agents import echo, task
from tests.harness.services import eventually
from tests.workflows.building import answer, define, outbound, said
from workflows.engine import branches, capacity
from workflows.engine.capacity import Capacity
from workflows.engine.worker import Worker, _busiest_accounts
from workflows.models import Run
from workflows.runs import actions

CALL = {"id": "call", "agent": "peer", "text": "go"}


def register(team, name, client):
    credential = {"type": "bearer", "secret": client.key}
    team.apply({"credentials": {name: credential}, "agents": {name: {"card": client.url, "credential": name}}})


def host_inner(team, *steps, **agents):
    team.apply({"workflows": {"inner": {"steps": list(steps)}}, "hosted": {"back": {"skills": ["inner"]}}} | agents)
    register(team, "peer", team.client("back"))


def test_a_circle_stops_at_the_hop_limit_even_with_retries(team):
    define(team, {"id": "placeholder", "set": 1})
    client = team.client("front")
    register(team, "peer", client)
    define(team, CALL | {"retry": {"attempts": 3, "backoff": 0}})
    assert said(client.send("go")).startswith("The task failed: hop_limit.")
    assert Run.objects.count() == 9


def test_hosted_agents_do_not_deadlock_a_worker_with_room_for_one_run(team, monkeypatch):
    monkeypatch.setattr("workflows.engine.agents.remote_stream.STREAM_SECONDS", 0.1)
    monkeypatch.setattr("workflows.engine.agents.remote_task.POLL_SECONDS", (0.4, 0.4))
    team.set(max_running=1)
    host_inner(team, {"id": "reply", "set": "inner"})
    define(team, CALL)
    assert [team.finish(run).output for run in [team.start("flow") for _ in range(3)]] == ["inner"] * 3


def test_cancel_reaches_through_a_sub_workflow_and_a_child_run_to_a_remote_task(team, make_agent):
    agent = make_agent(lambda _: task("working"))
    host_inner(team, CALL | {"agent": "far"}, agents={"far": {"card": agent.url}})
    team.apply({"workflows": {"sub": {"steps": [CALL]}}})
    define(team, {"id": "sub", "workflow": "sub"})
    run = team.start("flow")
    eventually(lambda: outbound("status") == ["working"] * 2)
    actions.cancel_run(team.owner, run)
    assert [team.finish(each).state for each in (run, Run.objects.get(name="inner"))] == ["canceled"] * 2
    assert agent.canceled == list(agent.tasks)


def test_a_question_passes_through_two_hosted_agents(team):
    host_inner(team, {"id": "colour", "ask": {"message": "Colour?"}})
    define(team, CALL | {"on_input": "caller"})
    client = team.client("front")
    asked = client.send("go")
    assert (said(asked), answer(client.send("blue", taskId=asked["id"]))) == ("Colour?", "blue")


def test_one_accounts_slow_flood_keeps_to_its_share(team, make_team, make_agent):
    over, other = threading.Event(), make_team()
    agent = make_agent(lambda message: over.wait(60) and echo(message))
    team.set(max_running=2)
    define(team, CALL, agent=agent)
    define(other, {"id": "quick", "set": "served"})
    with transaction.atomic():  # so that a worker finds them all at once
        flood = [team.start("flow") for _ in range(70)]
    eventually(lambda: len(agent.messages) >= 2)
    assert other.run("flow").output == "served"
    assert (Run.objects.filter(leased=True).count(), len(agent.messages)) == (2, 2)
    team.set(max_running=100)
    over.set()
    assert {team.finish(run).state for run in flood} == {"completed"}


def test_claims_do_not_run_ahead_of_the_threads_that_start(team, monkeypatch):
    unstarted = []

    def spawn_slowly(work):
        unstarted.append(len(Worker.current()._leased))
        time.sleep(0.01)
        return spawn(work)

    monkeypatch.setattr(capacity, "LARGEST_CLAIM", 8)
    monkeypatch.setattr(capacity, "MAX_UNSTARTED", 4)
    monkeypatch.setattr("workflows.engine.worker.spawn", spawn_slowly)
    define(team, {"id": "quick", "set": "served"})
    with transaction.atomic():  # so that a worker finds them all at once
        flood = [team.start("flow") for _ in range(60)]
    assert {team.finish(run).state for run in flood} == {"completed"}
    assert 0 < max(unstarted) < 8 + 4


def test_an_account_with_one_run_in_a_claim_has_not_had_its_turn():
    leases = [SimpleNamespace(account_id=name) for name in ["busy"] * 20 + ["second"] * 11 + ["quiet"]]
    assert _busiest_accounts(leases) == {"busy", "second"}


def test_two_busy_accounts_leave_room_for_a_third(team, make_team, make_agent, settings, monkeypatch):
    settings.WORKER_RUNS = 12
    monkeypatch.setattr(Worker.current(), "_capacity", Capacity())
    over = threading.Event()
    agent = make_agent(lambda message: over.wait(60) and echo(message))
    busy_teams = [make_team(), make_team()]
    floods = []
    for busy in busy_teams:
        define(busy, CALL, agent=agent)
    define(team, {"id": "quick", "set": "served"})
    try:
        for _ in range(12):
            floods += [(busy, busy.start("flow")) for busy in busy_teams]
        eventually(lambda: len(agent.messages) >= 10)
        assert team.run("flow").output == "served"
        assert len(agent.messages) < 12
    finally:
        over.set()
    assert {busy.finish(run).state for busy, run in floods} == {"completed"}


def test_an_accounts_branches_keep_to_a_share_of_the_threads(team, make_team, make_agent, monkeypatch):
    monkeypatch.setattr(branches, "MAX_THREADS", 4)
    over, other = threading.Event(), make_team()
    agent = make_agent(lambda message: over.wait(60) and echo(message))
    loop = {"items": [1, 2, 3], "concurrency": 3}
    define(team, {"id": "each", "for_each": loop | {"steps": [CALL]}}, agent=agent)
    define(other, {"id": "each", "for_each": loop | {"steps": [{"id": "same", "set": "{{ item }}"}]}})
    wide = [team.start("flow") for _ in range(3)]
    eventually(lambda: len(agent.messages) >= 3 and Run.objects.filter(leased=False, commits__gt=0).count() == 2)
    assert (other.run("flow").output, len(agent.messages)) == ([1, 2, 3], 3)
    over.set()
    assert [team.finish(run).output for run in wide] == [["go"] * 3] * 3


def test_sub_workflows_cannot_multiply_branches_past_the_limit(team, monkeypatch):
    monkeypatch.setattr(branches, "MAX_THREADS", 10)
    loop = {"items": [1, 2, 3], "concurrency": 3, "steps": [{"id": "again", "workflow": "flow"}]}
    define(team, {"id": "each", "for_each": loop})
    assert team.run("flow").error_code == "too_many_branches"
