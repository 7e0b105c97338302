"""What goes with a message to an agent: its conversation, metadata, extensions and headers."""

import time

import pytest

from plumbing.errors import Invalid
from registry import agents, cards
from registry.models import Agent
from tests.harness.agents import task
from tests.workflows.building import define
from workflows.runs import actions

CALL = {"id": "call", "agent": "peer", "text": "Hi"}
EXTENSION = "https://example.com/ext/v1"


def remembering(make_agent):
    """An agent that gives each new conversation an id of its own."""
    return make_agent(lambda sent: task("completed") | {"contextId": sent.get("contextId") or f"c{time.time_ns()}"})


def contexts(agent):
    return [sent.get("contextId") for sent in agent.messages]


def test_a_step_continues_its_own_conversation_with_its_own_caller(team, make_agent):
    agent = remembering(make_agent)
    steps = [CALL, CALL | {"id": "other"}, CALL | {"id": "fresh", "context": False}]
    define(team, *steps, agent=agent, output="{{ [steps.call.context, steps.other.context, run.context] }}")
    front = team.client("front")
    first = front.send("One")
    call, other, own = first["artifacts"][0]["parts"][0]["data"]
    assert own == first["contextId"]
    for _ in range(2):
        front.send("Again", contextId=own)
    front.send("Elsewhere")
    team.client("front", "stranger").send("Guessed", contextId=own)
    assert contexts(agent) == [None] * 3 + [call, other, None] * 2 + [None] * 6


def test_a_conversation_that_the_agent_has_dropped_is_started_again(team, make_agent):
    refusal = (200, {"error": {"code": -32602, "message": "Unknown contextId"}})
    agent = make_agent(lambda sent: refusal if sent.get("contextId") else task("completed") | {"contextId": "old"})
    define(team, CALL, agent=agent)
    front = team.client("front")
    second = front.send("Two", contextId=front.send("One")["contextId"])
    assert (second["status"]["state"], contexts(agent)) == ("TASK_STATE_COMPLETED", [None, "old", None])


def test_a_step_in_a_loop_starts_anew(team, make_agent):
    agent = remembering(make_agent)
    define(team, {"id": "each", "for_each": {"items": [1], "steps": [CALL]}}, agent=agent)
    front = team.client("front")
    front.send("Two", contextId=front.send("One")["contextId"])
    assert contexts(agent) == [None, None]


def test_metadata_extensions_and_headers_are_sent(team, make_agent):
    agent = make_agent(capabilities={"extensions": [{"uri": EXTENSION, "required": True}]})
    with pytest.raises(Invalid, match=f"agents.peer.extensions: .* {EXTENSION}"):
        team.apply({"agents": {"peer": {"card": agent.url}}})
    team.apply({"agents": {"peer": {"card": agent.url, "extensions": [EXTENSION], "headers": {"X-Team": "7"}}}})
    define(team, CALL | {"skill": "work", "metadata": {"user": "{{ input.user }}"}})
    team.run("flow", {"user": 5})
    headers, sent = agent.requests[-1].headers, agent.messages[0]
    assert (headers["A2A-Extensions"], headers["X-Team"]) == (EXTENSION, "7")
    assert (sent["extensions"], sent["metadata"]) == ([EXTENSION], {"user": 5, "skillId": "work"})


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"headers": {"Authorization": "Bearer x"}}, "Name a 'credential'"),
        ({"headers": {"X-A": "a\r\nb"}}, "printable ASCII"),
        ({"headers": {"Host": "a"}}, "set by the connection"),
        ({"extensions": ["a, b"]}, "no space or comma"),
    ],
)
def test_what_a_header_cannot_carry_is_refused(team, make_agent, entry, words):
    with pytest.raises(Invalid, match=words):
        team.apply({"agents": {"peer": {"card": make_agent().url} | entry}})


def test_a_card_that_comes_to_require_an_extension_is_held(team, make_agent):
    define(team, CALL, agent=(remote := make_agent()))
    remote.card["capabilities"] = {"extensions": [{"uri": EXTENSION, "required": True}]}
    agent = Agent.objects.get()
    cards.accept_or_hold(agent, agents.refetch(actions.current_catalog(team.account), agent), [], None)
    assert agent.held["reasons"] == [f"It now requires the extension {EXTENSION}, which its entry does not list."]
