"""Approvals, questions and the trust policy."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.core.exceptions import PermissionDenied

from audit.models import Change
from plumbing.database import releasing_connection
from plumbing.errors import Conflict, Invalid
from tests.harness.agents import echo, task
from tests.harness.services import eventually
from tests.workflows.building import answer, define, in_turn, outbound, parked, said
from workflows.models import InboxItem, Run
from workflows.runs import actions, inbox

SIGN = {"id": "sign", "approval": {"message": "Refund 40?"}}
CALL = {"id": "call", "agent": "peer", "text": "Order"}


def shown(client, task, text):
    """The task, once its status says this."""
    return eventually(lambda: said(seen := client.call("GetTask", {"id": task["id"]})) == text and seen)


def test_of_many_clicks_one_decides_and_is_recorded(team, make_agent):
    agent = make_agent()
    define(team, SIGN, CALL, agent=agent, output="{{ steps.sign.output }}")
    run, approver = team.start("flow"), team.actor("approver")
    [item] = team.inbox()

    def click(number):
        with team.scope(), releasing_connection():
            try:
                inbox.approve(approver, InboxItem.objects.get(pk=item.pk), f"click {number}")
            except Conflict:
                return None
        return f"click {number}"

    with ThreadPoolExecutor(8) as people:
        [comment] = filter(None, people.map(click, range(8)))
    item.refresh_from_db()
    assert team.finish(run).output == {"by": approver.name, "at": item.decided_at.isoformat(), "comment": comment}
    assert (len(agent.messages), Change.objects.filter(action="approved", actor=approver.name).count()) == (1, 1)


@pytest.mark.parametrize(("role", "refused"), [("approver", ["editor", "auditor", "viewer"]), ("owner", ["approver"])])
def test_only_the_role_that_is_asked_decides(team, role, refused):
    define(team, {"id": "sign", "approval": {"message": "?", "role": role}})
    run = team.start("flow")
    [item] = team.inbox()
    for other in refused:
        with pytest.raises(PermissionDenied):
            inbox.approve(team.actor(other), item)
    with pytest.raises(Invalid, match="approve it or reject it"):
        inbox.answer(team.actor("editor"), item, "yes")
    inbox.reject(team.actor(role), item, "Too much")
    assert team.finish(run).error_message == f"Step sign: Rejected by {team.actor(role).name}: Too much"


def test_a_caller_sees_working_and_cannot_approve(team):
    define(team, SIGN)
    client = team.client("front")
    waiting = shown(client, client.send("go", wait=False), "Waiting for approval.")
    assert waiting["status"]["state"] == "TASK_STATE_WORKING"
    reply = client.post("SendMessage", {"message": client.message("approved", taskId=waiting["id"])}).json()
    assert "not waiting for input" in reply["error"]["message"]
    inbox.reject(team.owner, team.inbox()[0], "A private reason")
    shown(client, waiting, f"The task failed: rejected. Its run is {waiting['id']}.")


def test_a_caller_is_asked_one_question_at_a_time_while_an_approval_waits(team):
    number = {"message": "Number {{ item }}?", "schema": {"type": "integer"}}
    loop = {"items": [1, 2], "concurrency": 2, "steps": [{"id": "number", "ask": number}]}
    define(team, {"id": "all", "parallel": {"numbers": [{"id": "each", "for_each": loop}], "member": [SIGN]}})
    client = team.client("front")
    asked = client.send("go")
    for last in (False, True):
        assert asked["status"]["state"] == "TASK_STATE_INPUT_REQUIRED"
        asked = client.send({"data": 10 * int(said(asked)[-2])}, taskId=asked["id"], wait=not last)
    shown(client, asked, "Waiting for approval.")
    inbox.approve(team.owner, team.inbox()[0])
    assert team.finish(Run.objects.get()).output["numbers"] == [10, 20]


def test_a_run_with_no_caller_asks_in_the_inbox(team):
    define(team, {"id": "size", "ask": {"message": "How many?", "schema": {"type": "integer"}}})
    run = team.start("flow")
    [item] = team.inbox()
    with pytest.raises(Invalid):
        inbox.answer(team.owner, item, [1])
    inbox.answer(team.actor("editor"), item, 3)
    assert team.finish(run).output == 3


def test_an_unanswered_question_times_out(team):
    define(team, {"id": "size", "ask": {"message": "?"}, "timeout": "400ms", "on_error": "skip"}, SIGN)
    client = team.client("front")
    waiting = shown(client, client.send("go", wait=False), "Waiting for approval.")
    assert waiting["status"]["state"] == "TASK_STATE_WORKING"


def test_an_agents_questions_go_to_our_caller_and_resume_the_same_task(team, make_agent):
    questions = [task("input-required", said=text) for text in ("Colour?", "Size?")]
    agent = make_agent(in_turn(*questions, echo))
    define(team, CALL | {"on_input": "caller"}, agent=agent)
    client = team.client("front")
    first = client.send("go")
    second = client.send("blue", taskId=first["id"])
    assert [said(first), said(second), answer(client.send("large", taskId=first["id"]))] == [
        "Colour?",
        "Size?",
        "large",
    ]
    [remote] = agent.tasks
    assert [message.get("taskId") for message in agent.messages] == [None, remote, remote]
    assert len({message["messageId"] for message in agent.messages}) == 3
    assert not InboxItem.objects.exists()


def test_on_input_fail_cancels_the_task_that_asked(team, make_agent):
    agent = make_agent(lambda _: task("input-required", said="Colour?"))
    define(team, CALL | {"on_input": "fail", "retry": {"attempts": 3}}, agent=agent)
    run = team.run("flow")
    assert (run.error_code, len(agent.messages), agent.canceled) == ("input_required", 1, list(agent.tasks))


@pytest.mark.parametrize("on_input", ["caller", "fail"])
def test_auth_required_goes_only_to_the_inbox(team, make_agent, on_input):
    agent = make_agent(in_turn(task("auth-required", said="Sign in at the secret link"), echo))
    define(team, CALL | {"on_input": on_input}, agent=agent)
    client = team.client("front")
    waiting = shown(client, client.send("go", wait=False), "Waiting for a person.")
    [item] = team.inbox()
    assert (item.kind, item.message) == ("authentication", "Sign in at the secret link")
    inbox.answer(team.owner, item, "Done")
    assert team.finish(Run.objects.get()).output == "Done"
    assert "secret" not in str(client.call("GetTask", {"id": waiting["id"]}))


def test_a_calls_timeout_does_not_run_while_a_person_thinks(team, make_agent):
    define(team, CALL, agent=make_agent(lambda _: task("input-required", said="?")), defaults={"timeout": "20s"})
    run = team.start("flow")
    team.inbox()
    assert parked(run).due_at > time.time() + 29 * 86_400


def test_the_policy_is_checked_at_the_moment_of_the_call(team, make_agent):
    agent = make_agent()
    define(team, CALL, SIGN, CALL | {"id": "second", "retry": {"attempts": 3}}, agent=agent)
    run = team.start("flow")
    [item] = team.inbox()
    team.set(trust_policy={"unknown": "deny"})
    inbox.approve(team.owner, item)
    assert (team.finish(run).error_code, len(agent.messages)) == ("denied", 1)
    assert outbound("step", "status") == [("call", "completed"), ("second", "failed")]


@pytest.mark.parametrize(
    ("decide", "then", "code", "sent"),
    [(inbox.approve, "approve", "", 1), (inbox.reject, "allow", "rejected", 0), (inbox.approve, "deny", "denied", 0)],
)
def test_the_policy_can_ask_for_approval(team, make_agent, decide, then, code, sent):
    agent = make_agent()
    define(team, CALL, agent=agent)
    team.set(trust_policy={"unknown": "approve"})
    run = team.start("flow")
    [item] = team.inbox()
    assert ("peer" in item.message, "Order" in item.message, agent.messages) == (True, True, [])
    team.set(trust_policy={"unknown": then})
    decide(team.owner, item)
    assert (team.finish(run).error_code, len(agent.messages)) == (code, sent)


def test_the_policys_approval_does_not_pass_to_a_resumed_run(team, make_agent):
    agent = make_agent(lambda _: task("failed"))
    define(team, CALL, agent=agent)
    team.set(trust_policy={"unknown": "approve"})
    run = team.start("flow")
    inbox.approve(team.owner, team.inbox()[0])
    failed = team.finish(run)
    define(team, CALL | {"text": "Something else"})
    actions.resume_run(team.actor("editor"), failed)
    assert "Something else" in team.inbox()[0].message
    assert len(agent.messages) == 1


def test_a_question_with_no_timeout_expires_and_frees_the_task_that_asked(team, make_agent, monkeypatch):
    monkeypatch.setattr("workflows.engine.human_input.LONGEST_SILENCE", 0.5)
    agent = make_agent(lambda _: task("input-required", said="Which order?"))
    define(team, {"id": "call", "agent": "peer", "on_input": "caller"}, agent=agent)
    assert (team.run("flow").error_code, agent.canceled) == ("expired", list(agent.tasks))
    assert team.inbox(0) == []
