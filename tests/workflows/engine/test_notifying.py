"""The `notify` step, and what a crash does to it and to a failed run's alert."""

import json
import sqlite3
from contextlib import closing

import pytest

from registry.channel_models import OutboxMessage
from registry.channels import outbox
from tests.harness.channels import SIGNING_SECRET, add_channel, tried
from tests.harness.rpc import Rpc
from tests.harness.services import eventually
from tests.harness.stack import Stack
from tests.workflows.building import define, outbound
from workflows.engine.journal import LeaseLost
from workflows.models import Run
from workflows.runs import actions

TELL = {"id": "tell", "notify": {"channel": "ops", "message": "Order {{ input.order }} is paid."}}


def test_the_step_queues_one_message_leaves_an_invocation_and_does_not_wait(team, make_server):
    add_channel(team, make_server(lambda request: (503, b"Down")))
    define(team, TELL)
    run = team.run("flow", {"order": 7})
    [message] = tried(team)
    assert (run.state, run.output) == ("completed", {"id": str(message.pk)})
    assert outbound("kind", "agent", "step", "status", "message_id", "input_preview") == [
        ("channel", "ops", "tell", "completed", str(message.pk), "Message from flow: Order 7 is paid.")
    ]


@pytest.mark.parametrize("link", ["javascript:alert(1)", "/admin/", "https://bank.example@evil.example"])
def test_a_link_must_be_a_web_address(team, receiver, link):
    add_channel(team, receiver)
    define(team, {"id": "tell", "notify": {"channel": "ops", "message": "Hi", "link": "{{ input.link }}"}})
    run = team.run("flow", {"link": link})
    assert run.error_code == "invalid_input"
    assert "notify.link: This address cannot be used" in run.error_message
    assert not OutboxMessage.objects.exists()


@pytest.mark.parametrize("is_stored", [False, True], ids=["before the insert", "after the insert"])
@pytest.mark.parametrize(
    "step", [TELL, {"id": "sign", "approval": {"message": "Pay?", "channel": "ops"}}], ids=["notify", "approval"]
)
def test_a_worker_that_dies_in_the_step_leaves_exactly_one_message(team, receiver, monkeypatch, step, is_stored):
    add_channel(team, receiver)
    define(team, step)
    add = outbox.add
    deaths = []

    def die_once(*arguments):
        if deaths or is_stored:
            add(*arguments)
        if not deaths:
            deaths.append(arguments)
            raise LeaseLost

    monkeypatch.setattr(outbox, "add", die_once)
    run = team.start("flow", {"order": 7})
    eventually(lambda: deaths)

    def is_taken_over():
        Run.objects.filter(pk=run.pk, fence=1).update(due_at=0)
        return outbound("status") == ["failed", "completed"]

    eventually(is_taken_over)
    [message] = tried(team)
    assert (message.pk, len(receiver.requests)) == (deaths[0][-1], 1)


def test_undoing_and_on_failure_can_notify(team, receiver):
    def tell(step_id, message):
        return {"id": step_id, "notify": {"channel": "ops", "message": message}}

    add_channel(team, receiver)
    hold = {"id": "hold", "set": 1, "undo": [tell("released", "The hold is released.")]}
    define(team, hold, {"id": "pay", "fail": {"message": "No"}}, on_failure=[tell("sorry", "{{ error.step }} failed.")])
    assert team.run("flow").state == "failed"
    assert [message.text for message in tried(team, 2)] == ["The hold is released.", "pay failed."]


def test_resuming_a_run_does_not_notify_again(team, receiver):
    add_channel(team, receiver)
    define(team, TELL, {"id": "then", "fail": {"message": "No"}})
    failed = team.run("flow", {"order": 7})
    define(team, TELL, {"id": "then", "set": 1})
    assert team.finish(actions.resume_run(team.owner, failed)).state == "completed"
    assert OutboxMessage.objects.count() == 1


def test_messages_and_an_alert_outlive_a_killed_server_and_a_command_needs_none(make_server):
    people = make_server(lambda request: b"ok")
    orders = {
        "items": list(range(60)),
        "steps": [{"id": "tell", "notify": {"channel": "log", "message": "{{ item }}"}}],
    }
    bundle = {
        "credentials": {"signing": {"type": "signing_secret", "secret": SIGNING_SECRET}},
        "channels": {
            "ops": {"type": "webhook", "url": people.url, "credential": "signing", "alerts": ["run_failed"]},
            "log": {"type": "email", "to": ["log@example.com"]},
        },
        "workflows": {
            "many": {"steps": [{"id": "each", "for_each": orders}]},
            "failing": {"steps": [{"id": "no", "fail": {"message": "No"}}]},
            "single": {"steps": [TELL]},
        },
        "hosted": {"front": {"skills": ["many", "failing"]}},
    }
    with Stack("embedded", LEASE_SECONDS=1) as stack:

        def logged():
            with closing(sqlite3.connect(stack.sqlite_file)) as database:
                rows = database.execute("SELECT text FROM registry_outboxmessage WHERE channel = 'log'")
                return sorted(int(text) for (text,) in rows)

        key = stack.run_all(
            ("account", "create", "team", "--allow-network", "127.0.0.0/8"),
            ("apply", "-", "--account", "team"),
            ("run", "single", "--account", "team", "--input", '{"order": 7}'),
            ("key", "create", "front", "--account", "team"),
            stdin=json.dumps(bundle),
        ).split()[-1]
        assert [request.json["type"] for request in people.requests] == ["notify"]

        serve = stack.add_web()
        rpc = Rpc(f"{stack.url}/a2a/team/front", key)
        assert rpc.send("Go", metadata={"skillId": "failing"})["status"]["state"] == "TASK_STATE_FAILED"
        task = rpc.send("Go", wait=False, metadata={"skillId": "many"})
        eventually(logged)
        serve.kill()
        serve.start()
        eventually(lambda: rpc.call("GetTask", {"id": task["id"]})["status"]["state"] == "TASK_STATE_COMPLETED")
        assert logged() == list(range(60))
        eventually(lambda: len(people.requests) > 1, 60)
        assert people.requests[1].json["data"]["subject"] == "A run of failing failed with failed"
