"""A blocking call's run says that it is working only if it takes a while, and leaves no garbage behind."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import httpx
import pytest

from audit.models import Invocation
from hosted.views import InboundView
from tests.harness.mcp_caller import McpCaller
from tests.harness.services import eventually
from tests.hosted.functions import gates
from workflows.engine import worker
from workflows.engine.execution import Execution
from workflows.models import Run
from workflows.runs import actions

RECIPES = {"shout": {"python": "shout"}, "stubborn": {"python": "stubborn"}, "count": {"python": "count_aloud"}}


@pytest.fixture
def never_slow(monkeypatch):
    monkeypatch.setattr(worker, "SILENT_SECONDS", 3600)


def publish(team, *steps):
    workflows = {"flow": {"steps": list(steps)}}
    team.apply({"recipes": RECIPES, "workflows": workflows, "hosted": {"desk": {"skills": ["flow"]}}})
    return team.client("desk")


def states_of(task):
    entries = actions.event_log_of(Run.objects.get(pk=task["id"])).entries
    return [entry.status.state for entry in entries if entry.status]


def test_a_quick_run_is_working_only_for_a_caller_that_could_see_it(team, never_slow):
    client = publish(team, {"id": "loud", "recipe": "shout", "input": {"text": "a"}})
    assert states_of(client.send({"text": "go"})) == ["submitted", "completed"]
    task = client.send({"text": "go"}, wait=False)
    eventually(lambda: states_of(task) == ["submitted", "working", "completed"])


def test_a_quick_run_for_an_mcp_or_chat_client_is_never_working(team, never_slow):
    key = publish(team, {"id": "loud", "recipe": "shout", "input": {"text": "a"}}).key
    tools = McpCaller(f"{team.url}/mcp/{team.slug}/desk", key)
    tools.call("tools/call", {"name": "flow", "arguments": {"message": "go"}})
    chat = {"model": "desk", "messages": [{"role": "user", "content": "go"}]}
    url = f"{team.url}/openai/{team.slug}/desk/chat/completions"
    httpx.post(url, json=chat, headers={"Authorization": f"Bearer {key}"}, trust_env=False, timeout=60)
    assert [states_of(run) for run in Run.objects.values("id")] == [["submitted", "completed"]] * 2


def test_a_run_is_working_before_its_first_chunk(team, never_slow):
    client = publish(team, {"id": "count", "recipe": "count", "input": {"up_to": 2}})
    task = client.send({"text": "go"})
    entries = actions.event_log_of(Run.objects.get(pk=task["id"])).entries
    assert (entries[2].status.state, bool(entries[3].artifact)) == ("working", True)


def test_a_run_that_parks_is_working(team, never_slow):
    client = publish(team, {"id": "pause", "wait": "1s"})
    assert states_of(client.send({"text": "go"})) == ["submitted", "working", "completed"]


def test_a_slow_step_shows_as_working_while_its_caller_waits(team):
    name = uuid4().hex
    client = publish(team, {"id": "stuck", "recipe": "stubborn", "input": {"name": name}})
    with ThreadPoolExecutor(1) as thread:
        reply = thread.submit(client.send, {"text": "go"})
        try:
            eventually(lambda: Run.objects.filter(state="working").exists())
            assert Invocation.objects.get(direction="inbound").status == "working"
        finally:
            gates[name].set()
    assert states_of(reply.result())[:2] == ["submitted", "working"]


@pytest.mark.parametrize("agent", ["desk", "front"])
def test_a_call_is_freed_without_the_collector(team, make_agent, monkeypatch, agent):
    publish(team, {"id": "loud", "recipe": "shout", "input": {"text": "a"}})
    team.apply({"agents": {"inner": {"card": make_agent().url}}, "hosted": {"front": {"agent": "inner"}}})
    client = team.client(agent)
    references = []

    def noting(method):
        def noted(self, *args):
            references.append(weakref.ref(self))
            return method(self, *args)

        return noted

    monkeypatch.setattr(Execution, "load", noting(Execution.load))
    monkeypatch.setattr(InboundView, "check_size", noting(InboundView.check_size))
    gc.disable()
    try:
        client.send({"text": "go"})
        view, execution = references[:2]
        eventually(lambda: view() is None and execution() is None)
    finally:
        gc.enable()
