"""Resuming a run that was undone, where the undone steps are inside loops and prompts."""

import threading

import pytest

from tests.harness.agents import echo, task
from tests.harness.services import eventually
from tests.workflows.building import define, in_turn
from tests.workflows.engine.test_undoing import STOP, heard, say, undoable
from tests.workflows.recipes.stand_in import Model, calling
from workflows.runs import actions, inbox


def resumed(team, run):
    return team.finish(actions.resume_run(team.owner, run))


def numbering():
    """A script that answers each `hold` with H1, H2 and H3 in turn, and otherwise echoes."""
    holds = in_turn(*(task("completed", {"text": f"H{number}"}) for number in (1, 2, 3)))
    return lambda message: holds(message) if message["parts"][0]["text"] == "hold" else echo(message)


def test_loops_over_an_undone_result_go_through_the_new_one(team, make_agent):
    agent = make_agent(numbering())
    seats = {"items": ["{{ item }}a"], "as": "seat", "steps": [undoable("seat", "{{ seat }}")]}
    holds = {"items": ["{{ steps.hold.output }}"], "steps": [{"id": "seats", "for_each": seats}]}
    define(team, undoable("hold"), {"id": "holds", "for_each": holds}, STOP, agent=agent)
    assert resumed(team, resumed(team, team.run("flow"))).error_code == "sold_out"
    assert heard(agent) == [text for n in (1, 2, 3) for text in ("hold", f"H{n}a", f"undo H{n}a", f"undo H{n}")]


@pytest.mark.parametrize("tools", [["book"], ["book", "mail"]])
def test_a_prompt_calls_its_undone_tool_again_and_answers_from_the_new_result(team, make_agent, closing, tools):
    def reply(request):
        results = [message["content"] for message in request["messages"] if message["role"] == "tool"]
        return calling(tools[len(results)], {}) if len(results) < len(tools) else f"Booked {results[0]}"

    agent = make_agent(numbering())
    model = closing(Model(reply))
    bodies = {"book": undoable("hold"), "mail": say("mail")}
    team.apply(
        {
            "agents": {"peer": {"card": agent.url}},
            "models": {"default": model.entry},
            "workflows": {name: {"input_schema": {}, "steps": [step]} for name, step in bodies.items()},
            "recipes": {"think": {"prompt": {"user": "Go", "tools": tools}}},
        }
    )
    define(team, {"id": "think", "recipe": "think"}, undoable("ship", "{{ steps.think.output }}"), STOP)
    assert resumed(team, resumed(team, team.run("flow"))).error_code == "sold_out"
    first, second, third = ([f"Booked H{n}", f"undo Booked H{n}", f"undo H{n}"] for n in (1, 2, 3))
    assert heard(agent) == ["hold", *tools[1:], *first, "hold", *second, "hold", *third]
    assert len(model.asked) == len(tools) + 3


def test_a_call_that_a_person_says_had_no_effect_is_made_again_whatever_the_run_failed_with(team, make_agent):
    is_over = threading.Event()
    agent = make_agent(in_turn(lambda message: is_over.wait(10) and None, echo))
    branches = {"one": [say("pay", undo=[say("refund")])], "two": [{"id": "sure", "approval": {"message": "Sure?"}}]}
    define(team, {"id": "both", "parallel": branches}, agent=agent)
    run = team.start("flow")
    eventually(lambda: agent.messages)
    inbox.reject(team.owner, *team.inbox())
    [doubt] = team.inbox()
    is_over.set()
    inbox.reject(team.owner, doubt)
    define(team, {"id": "both", "parallel": branches | {"two": [{"id": "fine", "set": 1}]}})
    assert resumed(team, team.finish(run)).state == "completed"
    assert heard(agent) == ["pay", "pay"]
