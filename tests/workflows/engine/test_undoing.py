"""`undo` and `on_failure`."""

import threading

import pytest
from django.utils import timezone

from plumbing.errors import Invalid
from tests.harness.agents import echo, task
from tests.harness.services import eventually
from tests.workflows.building import define, parked
from workflows.engine import compensation
from workflows.models import InboxItem, Run
from workflows.runs import actions, inbox, retention

STOP = {"id": "stop", "fail": {"code": "sold_out", "message": "No."}}


def say(step_id, text=None, **more):
    return {"id": step_id, "agent": "peer", "text": text or step_id} | more


def undoable(step_id, text=None):
    return say(step_id, text, undo=[say(f"un{step_id}", f"undo {{{{ steps.{step_id}.output }}}}")])


def heard(agent):
    return [message["parts"][0]["text"] for message in agent.messages]


def failing_at(words, reply):
    """A script that gives `reply` to these words the first time, and otherwise echoes."""
    left = [reply]
    return lambda message: left.pop() if left and message["parts"][0]["text"] == words else echo(message)


def test_finished_steps_are_undone_newest_first_through_blocks_and_on_failure_comes_last(team, make_agent):
    agent = make_agent()
    reserve = say("reserve", "seat {{ input.seat }}", undo=[say("free", "free {{ input.seat }} of {{ message.text }}")])
    team.apply({"agents": {"peer": {"card": agent.url}}, "workflows": {"book": {"steps": [reserve]}}})
    inner = say("one", "{{ item.n }}", undo=[say("unone", "undo {{ item.n }} at {{ index }} after {{ steps.a.text }}")])
    steps = [
        undoable("a"),
        undoable("never") | {"if": False},
        {"id": "each", "for_each": {"items": [{"n": "x"}, {"n": "y"}], "steps": [inner]}},
        {"id": "pause", "wait": "400ms"},
        {"id": "pick", "switch": [{"steps": [{"id": "sub", "workflow": "book", "input": {"seat": 7}, "text": "Ana"}]}]},
        STOP,
    ]
    on_failure = [say("tell", "{{ error.code }} at {{ error.step }} for {{ input.order }}, {{ steps.a.output }}")]
    define(team, *steps, agent=agent, on_failure=on_failure)
    run = team.run("flow", {"order": "A-1"})
    assert (run.state, run.error_code) == ("failed", "sold_out")
    assert heard(agent)[4:] == [
        "free 7 of Ana",
        "undo y at 1 after a",
        "undo x at 0 after a",
        "undo a",
        "sold_out at stop for A-1, a",
    ]


def test_a_run_that_succeeds_undoes_nothing_even_if_it_is_woken_again(team, make_agent):
    agent = make_agent()
    define(team, undoable("a"), STOP | {"on_error": "skip"}, agent=agent, on_failure=[say("tell")])
    run = team.run("flow")
    actions.signal_run(run)
    assert team.finish(run).state == "completed"
    assert heard(agent) == ["a"]


def test_branches_are_undone_in_the_order_in_which_they_ended(team, make_agent):
    agent = make_agent()
    branches = {"slow": [{"id": "nap", "wait": "200ms"}, undoable("a")], "quick": [undoable("b")]}
    block = {"id": "both", "parallel": branches, "undo": [say("unboth", "undo {{ steps.a.text }}{{ steps.b.text }}")]}
    define(team, block, {"id": "slow", "wait": "1h", "timeout": "100ms"}, agent=agent)
    assert team.run("flow").error_code == "timeout"
    assert heard(agent) == ["b", "a", "undo ab", "undo a", "undo b"]


def test_a_canceled_run_is_undone_across_waits_and_has_no_failure_to_tell(team, make_agent):
    agent = make_agent()
    hold = say("hold", undo=[{"id": "later", "wait": "500ms"}, say("release", "{{ error.code }}")])
    define(team, hold, {"id": "sure", "approval": {"message": "Sure?"}}, agent=agent, on_failure=[say("tell")])
    run = team.start("flow")
    team.inbox()
    actions.cancel_run(team.owner, run)
    assert team.finish(run).state == "canceled"
    assert heard(agent) == ["hold", "canceled"]
    assert team.steps(run)["hold/_undo/release"] == "completed"


def test_a_cancel_that_beats_the_last_commit_still_undoes(team, make_agent, monkeypatch):
    from workflows.engine import running

    agent = make_agent()
    define(team, undoable("a"), agent=agent)
    complete = running._complete

    def cancel_first(execution, *arguments):
        with team.scope():
            actions.stop_run(execution.lease.run_id)
        complete(execution, *arguments)

    monkeypatch.setattr(running, "_complete", cancel_first)
    assert team.run("flow").state == "canceled"
    assert heard(agent) == ["a", "undo a"]


@pytest.mark.parametrize(("decide", "again"), [(inbox.approve, ["undo b"]), (inbox.reject, [])])
@pytest.mark.parametrize("reply", [task("failed", said="Jammed"), None])
def test_an_undo_that_fails_waits_for_a_person_even_through_a_cancel(team, make_agent, decide, again, reply):
    agent = make_agent(failing_at("undo b", reply))
    define(team, undoable("a"), undoable("b"), STOP, agent=agent, defaults={"on_error": "stop"})
    run = team.start("flow")
    [item] = team.inbox()
    assert "The undo of the step b failed" in item.message
    assert heard(agent) == ["a", "b", "undo b"]
    parked(run)
    actions.cancel_run(team.owner, run)
    team.finish(run)
    decide(team.owner, item)
    eventually(lambda: "undo a" in heard(agent))
    team.finish(run)
    assert heard(agent) == ["a", "b", "undo b", *again, "undo a"]
    assert not InboxItem.objects.filter(state="open").exists()


@pytest.mark.parametrize(("decide", "undone"), [(inbox.approve, ["refund"]), (inbox.reject, [])])
def test_a_person_says_whether_a_step_of_unknown_outcome_is_undone(team, make_agent, decide, undone):
    agent = make_agent(failing_at("pay", None))
    define(team, say("pay", undo=[say("refund")]), agent=agent)
    run = team.start("flow")
    [item] = team.inbox()
    assert "not known whether its step pay took effect" in item.message
    decide(team.owner, item)
    failed = team.finish(run)
    assert failed.error_code == "unknown_outcome"
    assert team.finish(actions.resume_run(team.owner, failed)).state == "completed"
    assert heard(agent) == ["pay", *undone, "pay"]
    first, *_, second = agent.messages
    assert (first["messageId"] == second["messageId"]) == (not undone)


def test_resuming_does_again_what_was_undone_and_what_was_computed_from_it(team, make_agent):
    is_mended = threading.Event()
    agent = make_agent(lambda message: echo(message) if is_mended.is_set() or "ship" not in str(message) else (400, {}))
    hold = say("hold", "{{ uuid() }}", undo=[say("release")])
    steps = [
        {"id": "each", "for_each": {"items": [1], "steps": [say("greet"), hold]}},
        {"id": "held", "set": "{{ steps.each.output[0] }}"},
        say("mail"),
        say("ship", "ship {{ steps.held.output }}"),
    ]
    define(team, *steps, agent=agent)
    failed = team.finish(actions.resume_run(team.owner, team.run("flow")))
    is_mended.set()
    assert team.finish(actions.resume_run(team.owner, failed)).state == "completed"
    holds = [text for text in heard(agent) if len(text) == 36]
    assert len(set(holds)) == 3
    first, second, third = ([each, f"ship {each}"] for each in holds)
    assert heard(agent) == ["greet", first[0], "mail", first[1], "release", *second, "release", *third]


def test_the_sub_workflow_that_failed_runs_its_on_failure_before_its_callers(team, make_agent):
    agent = make_agent()
    check = STOP | {"if": "input.n == 2"}
    inner = {"steps": [check], "on_failure": [say("tell", "inner {{ input.n }}")]}
    team.apply({"agents": {"peer": {"card": agent.url}}, "workflows": {"inner": inner}})
    loop = {"items": [1, 2], "steps": [{"id": "sub", "workflow": "inner", "input": {"n": "{{ item }}"}}]}
    broken = {"id": "broken", "fail": {"message": "Again."}}
    define(team, {"id": "each", "for_each": loop}, agent=agent, on_failure=[say("tell", "outer"), broken])
    run = team.run("flow")
    assert (run.error_code, heard(agent)) == ("sold_out", ["inner 2", "outer"])


def test_a_workflow_that_an_undo_calls_is_not_itself_undone_after_a_wait(team, make_agent):
    agent = make_agent()
    team.apply({"agents": {"peer": {"card": agent.url}}, "workflows": {"refund": {"steps": [undoable("refund")]}}})
    undo = [{"id": "back", "workflow": "refund"}, {"id": "sure", "approval": {"message": "Sure?"}}]
    define(team, say("pay", undo=undo), STOP)
    run = team.start("flow")
    [item] = team.inbox()
    parked(run)
    inbox.approve(team.owner, item)
    team.finish(run)
    assert heard(agent) == ["pay", "refund"]


def test_a_person_is_asked_about_an_undo_that_stands_around_a_call_of_unknown_outcome(team, make_agent):
    agent = make_agent(failing_at("pay", None))
    team.apply({"agents": {"peer": {"card": agent.url}}, "workflows": {"charge": {"steps": [say("pay")]}}})
    define(team, {"id": "charge", "workflow": "charge", "undo": [say("refund")]})
    run = team.start("flow")
    [item] = team.inbox()
    assert "not known whether its step charge took effect" in item.message
    inbox.approve(team.owner, item)
    assert team.finish(run).error_code == "unknown_outcome"
    assert heard(agent) == ["pay", "refund"]


def test_a_block_that_ended_on_a_later_try_is_undone_before_its_steps(team, make_agent):
    agent = make_agent(failing_at("a", (429, {})))
    inner = {"id": "inner", "switch": [{"steps": [say("a"), undoable("b")]}], "undo": [say("uninner")]}
    outer = {"id": "outer", "switch": [{"steps": [inner]}], "retry": {"attempts": 2, "backoff": "10ms"}}
    define(team, outer, STOP, agent=agent)
    assert team.run("flow").error_code == "sold_out"
    assert heard(agent) == ["a", "a", "b", "uninner", "undo b"]


def test_an_agent_that_an_undo_needs_cannot_be_removed_while_the_run_waits(team, make_agent):
    agent = make_agent()
    define(team, {"id": "a", "set": 1, "undo": [say("release")]}, {"id": "nap", "wait": "1h"}, agent=agent)
    run = parked(team.start("flow"))
    define(team, {"id": "a", "set": 1})
    with pytest.raises(Invalid, match=str(run.pk)[:8]):
        team.apply({}, remove=[("agents", "peer")])
    assert Run.objects.get().state == "working"


def test_a_canceled_run_whose_undo_waits_keeps_its_rows_and_its_agents(team, make_agent):
    undo = [{"id": "back", "event": {"name": "returned", "key": "1"}}, say("release")]
    define(team, {"id": "a", "set": 1, "undo": undo}, {"id": "nap", "wait": "1h"}, agent=make_agent())
    run = parked(team.start("flow"))
    actions.cancel_run(team.owner, run)
    assert team.steps(team.finish(run))["a/_undo/back"] == "waiting"
    retention.delete_runs(team.account, timezone.now())
    define(team, {"id": "a", "set": 1})
    with pytest.raises(Invalid, match=str(run.pk)[:8]):
        team.apply({}, remove=[("agents", "peer")])


def test_an_undo_that_keeps_killing_its_workers_is_ended(team):
    undo = [{"id": "back", "event": {"name": "returned", "key": "1"}}]
    define(team, {"id": "a", "set": 1, "undo": undo}, {"id": "nap", "wait": "1h"})
    run = parked(team.start("flow"))
    actions.cancel_run(team.owner, run)
    team.finish(run)
    Run.objects.update(leased=True, due_at=0, crashes=5)  # as a dead worker leaves it
    assert team.steps(team.finish(run))["a/_undo"] == "canceled"
    retention.delete_runs(team.account, timezone.now())
    assert not Run.objects.exists()


@pytest.mark.parametrize(
    ("step", "problem"),
    [
        ({"undo": [{"id": "b", "set": "{{ steps.last.output }}"}]}, "cannot be seen from here"),
        ({"undo": [{"id": "b", "set": 1, "undo": [{"id": "c", "set": 1}]}]}, "is never undone"),
        ({"undo": [{"id": "last", "set": 1}]}, "already used"),
        ({"undo": [{"id": "b", "agent": "nobody"}]}, "Unknown agent"),
        ({"set": "{{ error.code }}"}, "Unknown name"),
    ],
)
def test_a_faulty_undo_is_refused(team, step, problem):
    with pytest.raises(Invalid, match=problem):
        define(team, {"id": "a", "set": 1} | step, {"id": "last", "set": 2})


@pytest.mark.parametrize("is_canceled", [False, True])
def test_an_undoing_that_breaks_is_left_to_a_person(team, make_agent, monkeypatch, is_canceled):
    agent = make_agent()
    define(team, undoable("a"), undoable("b"), {"id": "nap", "wait": "1h"} if is_canceled else STOP, agent=agent)
    undo = compensation._undo

    def broken_at_a(attempt, path, **details):
        return 1 / 0 if path == "a" else undo(attempt, path, **details)

    monkeypatch.setattr(compensation, "_undo", broken_at_a)
    run = team.start("flow")
    if is_canceled:
        eventually(lambda: "nap" in team.steps(run))
        actions.cancel_run(team.owner, run)
    [item] = team.inbox()
    assert "These steps have not been undone: a." in item.message
    monkeypatch.undo()
    inbox.approve(team.owner, item)
    team.finish(run)
    assert heard(agent) == ["a", "b", "undo b"]
