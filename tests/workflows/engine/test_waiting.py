"""`repeat`, and a `wait` that is computed."""

import time

import pytest

from plumbing.errors import Invalid
from tests.harness.agents import task
from tests.workflows.building import define, in_turn
from workflows.runs import actions, inbox


def test_repeat_polls_until_its_condition_holds_and_later_steps_see_the_last_round(team, make_agent):
    agent = make_agent(in_turn(*(task("completed", {"text": text}) for text in ("no", "no", "yes"))))
    steps = [{"id": "nap", "wait": "{{ 0.35 * index }}"}, {"id": "look", "agent": "peer", "text": "{{ index }}"}]
    loop = {"id": "poll", "repeat": {"steps": steps, "until": "steps.look.output == 'yes'"}}
    define(team, loop, agent=agent, output="{{ [steps.poll.output, steps.look.text] }}")
    assert team.run("flow").output == ["yes", "yes"]
    assert [message["parts"][0]["text"] for message in agent.messages] == ["0", "1", "2"]


def test_a_round_sees_the_one_before(team):
    steps = [
        {"id": "draft", "set": "{{ previous.draft.text }}{{ previous.review.error.message | default('') }}+"},
        {"id": "review", "approval": {"message": "{{ steps.draft.output }}"}, "on_error": "skip"},
    ]
    loop = {"id": "polish", "repeat": {"steps": steps, "until": "steps.review.status == 'completed'", "max": 3}}
    define(team, loop, output="{{ steps.draft.output }}")
    run = team.start("flow")
    inbox.reject(team.owner, team.inbox()[0], "longer")
    inbox.approve(team.owner, team.inbox()[0])
    assert team.finish(run).output == f"+Rejected by {team.owner.name}: longer+"


def test_past_max_it_fails_and_can_be_resumed_with_a_higher_one(team, make_agent):
    agent = make_agent()

    def count_to(most):
        steps = [{"id": "say", "agent": "peer", "text": "{{ index }}"}]
        define(team, {"id": "count", "repeat": {"steps": steps, "until": "index == 3", "max": most}}, agent=agent)

    count_to(2)
    failed = team.run("flow")
    assert failed.error_code == "too_many_rounds"
    count_to(4)
    assert team.finish(actions.resume_run(team.owner, failed)).output == "3"
    assert len(agent.messages) == 4


def test_each_round_reads_the_clock_anew(team):
    loop = {"steps": [{"id": "nap", "wait": "50ms"}], "until": "now() != steps.began.output and index > 1"}
    define(team, {"id": "began", "set": "{{ now() }}"}, {"id": "loop", "repeat": loop})
    assert team.run("flow").state == "completed"


@pytest.mark.parametrize("wait", ["{{ input.pause }}", "{{ input.ms }}ms", {"until": "{{ input.at }}"}])
def test_a_computed_wait(team, wait):
    define(team, {"id": "nap", "wait": wait})
    started = time.time()
    assert team.run("flow", {"pause": 0.5, "ms": 500, "at": started + 0.5}).state == "completed"
    assert time.time() - started >= 0.5


def test_a_time_that_has_passed_is_no_wait_and_a_value_that_is_no_time_fails(team):
    define(team, {"id": "nap", "wait": {"until": "{{ input.at }}"}})
    assert team.run("flow", {"at": "2001-01-01T00:00:00Z"}).state == "completed"
    assert "Expected a time" in team.run("flow", {"at": "soon"}).error_message


@pytest.mark.parametrize(
    ("step", "problem"),
    [
        ({"wait": "soon"}, "wait: Expected a duration"),
        ({"wait": -1}, "wait: Expected a duration"),
        ({"wait": {"until": "Friday"}}, "until: Expected a time"),
        ({"wait": "{{ steps.other.output }}"}, "Unknown step"),
        ({"repeat": {"steps": [], "until": True}}, "at least one step"),
        ({"repeat": {"steps": [{"id": "b", "set": 1}], "until": "steps.c.output"}}, "Unknown step"),
        ({"repeat": {"steps": [{"id": "b", "set": "{{ previous.c }}"}], "until": True}}, "has no field"),
    ],
)
def test_a_faulty_step_is_refused(team, step, problem):
    with pytest.raises(Invalid, match=problem):
        define(team, {"id": "a"} | step)
