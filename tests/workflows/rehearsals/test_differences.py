"""Changes that leave each call's own input and the run's output as they were, and yet are differences."""

import pytest

from plumbing.errors import Conflict
from tests.harness.agents import task
from tests.workflows.building import define
from workflows.catalog import Runnable
from workflows.recipe_tests import run_tests
from workflows.rehearsals import saved_tests
from workflows.rehearsals.replay import replay
from workflows.runs import inbox
from workflows.runs.actions import current_catalog

REVIEW = {"id": "review", "approval": {"message": "Pay?", "role": "owner"}}
PAY = {"id": "pay", "agent": "peer", "text": "pay"}


def effects(team, *steps):
    changed = {"flow": Runnable(team.account, "flow", "workflow", {"steps": list(steps), "output": 1})}
    [comparison] = replay(team.owner, current_catalog(team.account), "flow", changed).comparisons
    return [comparison.verdict, *(difference.effect for difference in comparison.differences)]


def test_an_approval_that_is_moved_replaced_or_loosened_is_a_difference(team, make_agent):
    branches = {"a": [PAY], "b": [PAY | {"id": "book"}]}
    both = {"id": "both", "parallel": branches}
    define(team, REVIEW, both, agent=make_agent(), output=1)
    run = team.start("flow")
    inbox.approve(team.owner, team.inbox()[0])
    team.finish(run)

    assert effects(team, REVIEW, both | {"parallel": dict(reversed(branches.items()))}) == ["same"]
    assert effects(team, both, REVIEW) == ["different", "run both before review"]
    assert effects(team, {"id": "review", "set": 1}, both) == ["different", "skip review"]
    assert effects(team, {"id": "review", "wait": "1h"}, both) == ["different", "skip review"]
    loosened = REVIEW | {"approval": {"message": "Pay?"}}
    assert effects(team, loosened, both) == ["different", "ask on other terms at review"]


def test_another_reason_under_the_same_code_is_a_difference(team):
    define(team, {"id": "stop", "fail": {"message": "Too late."}}, output=1)
    team.run("flow")
    assert effects(team, {"id": "renamed", "fail": {"message": "Too late."}}) == ["same"]
    changed = {"id": "stop", "fail": {"message": "Too large."}}
    assert effects(team, changed) == ["different", "tell their caller another reason for failing"]


def test_a_call_that_was_cut_short_has_no_answer_once_nothing_stops_it(team, make_agent):
    failing = [{"id": "nap", "wait": "300ms"}, {"id": "stop", "fail": {"message": "No."}}]
    agent = make_agent(lambda message: task("working"))
    define(team, {"id": "both", "parallel": {"a": [PAY], "b": failing}}, agent=agent, output=1)
    team.run("flow")
    mended = {"id": "both", "parallel": {"a": [PAY], "b": failing[:1]}}
    assert effects(team, mended) == ["unanswered", "finish a call that was cut short"]


def test_a_message_that_reaches_a_recipe_through_a_sub_workflow_is_compared(team, make_server):
    server = make_server(lambda request: {"ok": True})
    post = {"http": {"base_url": server.url, "method": "POST", "path": "/", "body": {"text": "{{ message.text }}"}}}
    team.apply({"recipes": {"post": post}, "workflows": {"inner": {"steps": [{"id": "post", "recipe": "post"}]}}})
    step = {"id": "inner", "workflow": "inner", "text": "Hello"}
    define(team, step, output=1)
    team.run("flow")
    assert effects(team, step) == ["same"]
    assert effects(team, step | {"text": "Goodbye"}) == ["unanswered", "send inner/post another message"]


@pytest.mark.parametrize(
    "step",
    [
        {"approval": {"message": "Pay?", "to": "{{ input.empty }}"}},
        {"notify": {"channel": "ops", "message": "Paid", "link": "{{ input.word }}"}},
        {"event": {"name": "paid", "key": "{{ input.empty }}"}},
        {"agent": "peer", "metadata": "{{ input.word }}"},
        {"agent": "peer", "files": "{{ input.word }}"},
    ],
)
def test_a_mock_does_not_hide_a_value_that_the_step_could_not_send(team, step):
    test = {"input": {"empty": [], "word": "word"}, "mocks": {"one": {}}}
    workflow = Runnable(team.account, "flow", "workflow", {"steps": [{"id": "one"} | step], "tests": [test]})
    [result] = run_tests(current_catalog(team.account), workflow, "")
    assert result.fault.startswith("It failed at one with invalid_input")


def test_a_run_makes_no_test_that_would_take_another_path(team, make_agent):
    define(team, PAY | {"if": "run.context != 'test'"}, agent=make_agent(), output=1)
    with pytest.raises(Conflict, match="cannot be repeated"):
        saved_tests.test_from(team.owner, current_catalog(team.account), team.run("flow"))
