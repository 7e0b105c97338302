"""Unfinished runs are stopped first, and erased ones neither come back nor run again."""

import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from audit.models import Invocation
from dragoman.erasure import actions, runs
from plumbing.errors import Conflict
from plumbing.object_store import StoreUnavailable
from protocol.types import Message, Part
from registry.channels import outbox
from registry.channels.notices import Notice
from tests.dragoman.erasure.conftest import erase, erased_runs, faults
from tests.dragoman.erasure.dumps import ADDRESS, columns_holding
from tests.harness.agents import task
from tests.harness.large import noise
from tests.harness.mcp_caller import McpCaller, text_in
from tests.harness.rpc import Rpc
from tests.harness.services import eventually
from tests.hosted.conftest import refusal, state
from tests.workflows.runs.test_payload_store import outage, store  # noqa: F401 (fixtures)
from workflows.engine import parked
from workflows.engine.execution import Execution
from workflows.models import InboxItem, Payload, Run, Step
from workflows.runs import actions as run_actions
from workflows.runs import inbox

LARGE = f"{ADDRESS} {noise(400_000)}"


def booking(team, server, *undo):
    """A run that has booked something, and waits for an approval."""
    undo = [*undo, {"id": "release", "recipe": "release", "input": "{{ input }}"}]
    steps = [{"id": "book", "set": "{{ input }}", "undo": undo}, {"id": "review", "approval": {"message": "Well?"}}]
    release = {"http": {"base_url": server.url, "method": "POST", "body": "{{ input }}"}}
    team.apply({"recipes": {"release": release}, "workflows": {"book": {"steps": steps}}})
    run = team.start("book", {"for": ADDRESS})
    team.inbox()
    return run


def test_an_unfinished_run_is_undone_before_it_is_erased(shop, receiver):
    run = booking(shop, receiver)
    report = erase(shop, run=str(run.pk))
    assert not report.pending
    assert [request.json for request in receiver.requests] == [{"for": ADDRESS}]
    assert Run.objects.get().state == "canceled"
    assert columns_holding(shop) == set()
    assert faults(shop) == []


def test_a_worker_erases_a_run_whose_undo_had_to_wait(shop, receiver):
    run = booking(shop, receiver, {"id": "sure", "approval": {"message": "Release {{ input.for }}?"}})
    report = erase(shop, containing=ADDRESS)
    assert str(run.pk) in report.pending[0]
    assert not erased_runs()
    inbox.approve(shop.owner, InboxItem.objects.get(state="open"))
    eventually(erased_runs)
    assert len(receiver.requests) == 1
    assert columns_holding(shop) == set()
    assert Invocation.objects.get(kind="http").erasure == report.change
    assert faults(shop) == []


def test_force_drops_an_undo_that_waits(shop, receiver):
    run = booking(shop, receiver, {"id": "sure", "approval": {"message": "Release {{ input.for }}?"}})
    assert not erase(shop, run=str(run.pk), force=True).pending
    assert not receiver.requests
    assert columns_holding(shop) == set()


def test_a_worker_that_still_holds_a_run_writes_nothing_back(shop, make_server, monkeypatch):
    monkeypatch.setattr(actions, "WAIT_SECONDS", 0)
    may_answer = threading.Event()
    slow = make_server(lambda request: may_answer.wait(30) and {"about": LARGE})
    run = booking(shop, slow)
    closed = []
    close = Execution.close
    run_actions.stop_run(run.pk)
    eventually(lambda: slow.requests)
    monkeypatch.setattr(Execution, "close", lambda self: close(self) or closed.append(self.lease.run_id))

    assert not erase(shop, run=str(run.pk), force=True).pending
    may_answer.set()
    eventually(lambda: run.pk in closed)
    assert columns_holding(shop) == set()
    assert not Step.objects.exists() and not Payload.objects.exists()
    assert Invocation.objects.get(kind="http").status == "canceled"
    assert faults(shop) == []


def test_a_run_that_a_worker_has_parked_in_memory_stays_erased(shop):
    run = shop.start("review", text=LARGE[:30_000])
    in_memory = eventually(lambda: parked._runs.get(run.pk))
    erase(shop, run=str(run.pk))
    parked._runs[run.pk] = in_memory  # as in another worker, which heard nothing of the cancel
    run_actions.signal_run(Run.objects.get())
    shop.finish(run)
    assert columns_holding(shop) == set()
    assert not Step.objects.exists()


def test_the_remote_task_is_canceled_and_the_caller_hears_of_it(shop, make_agent, receiver):
    peer = make_agent(lambda message: task("working"))
    relay = {"steps": [{"id": "call", "agent": "peer", "text": "{{ input }}"}]}
    shop.apply({"agents": {"peer": {"card": peer.url}}, "workflows": {"relay": relay}})
    shop.apply({"hosted": {"relay": {"skills": ["relay"]}}})
    caller = shop.client("relay")
    request = {
        "message": caller.message(ADDRESS),
        "configuration": {"taskPushNotificationConfig": {"url": receiver.url}},
    }
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(caller.call, "SendMessage", request)
        eventually(Invocation.objects.filter(direction="outbound").exclude(task_id="").exists)
        erase(shop, containing=ADDRESS)
        assert state(waiting.result()["task"]) == "canceled"
    assert peer.canceled
    assert receiver.requests[-1].json["statusUpdate"]["status"]["state"] == "TASK_STATE_CANCELED"
    assert columns_holding(shop) == set()
    assert faults(shop) == []


def test_an_erased_task_is_gone_for_its_caller_and_its_message_does_not_run_again(shop):
    caller = shop.client("echo")
    request = {"message": caller.message(LARGE, messageId=ADDRESS)}
    legacy = {"id": ADDRESS, "message": {"role": "user", "parts": [{"type": "text", "text": ADDRESS}]}}
    sent = caller.call("SendMessage", request)["task"]
    caller.call("tasks/send", legacy)
    erase(shop, containing=ADDRESS)

    assert refusal(caller, "GetTask", {"id": sent["id"]}) == "TASK_NOT_FOUND"
    assert not caller.call("ListTasks", {})["tasks"]
    for method, params in [("SendMessage", request), ("tasks/send", legacy)]:
        assert "has been erased" in caller.post(method, params).json()["error"]["message"]
    assert Run.objects.count() == 2
    assert Invocation.objects.filter(status="rejected").count() == 3
    assert columns_holding(shop) == set()
    assert state(caller.send("Hi", contextId=sent["contextId"])) == "completed"


def test_an_answer_that_is_sent_again_to_an_erased_task_is_not_stored(shop):
    caller = shop.client("asking")
    tools = McpCaller(f"{shop.url}/mcp/{shop.slug}/asking", caller.key)
    task_id = caller.send("Hi")["id"]
    request = {"message": caller.message(ADDRESS, taskId=task_id)}
    caller.call("SendMessage", request)
    erase(shop, containing=ADDRESS)

    assert refusal(caller, "SendMessage", request) == "TASK_NOT_FOUND"
    assert "no task" in text_in(tools.use("continue_task", {"task_id": task_id, "question": "1", "answer": ADDRESS}))
    assert Invocation.objects.filter(status="rejected").count() == 2
    assert columns_holding(shop) == set()


def test_no_other_way_in_runs_it_again(shop):
    secret = "s" * 32
    webhook = {"signature": "token", "credential": "hook", "id": "{{ request.body.id }}"}
    triggers = {"runs": {"webhook": webhook, "run": "echo"}}
    triggers["events"] = {"webhook": webhook, "event": {"name": "paid", "key": "1"}}
    shop.apply({"credentials": {"hook": {"type": "signing_secret", "secret": secret}}, "triggers": triggers})
    chat = shop.client("asking")
    question = [{"role": "user", "content": ADDRESS}]
    answer = [*question, {"role": "assistant", "content": "Who?"}, *question]
    tools = shop.client("echo")
    call = {"name": "echo", "arguments": {"message": ADDRESS}}

    def post(path, key, body, idempotency_key=""):
        headers = {"Authorization": f"Bearer {key}", "Idempotency-Key": idempotency_key}
        return Rpc.http.post(f"{shop.url}/{path.format(shop.slug)}", json=body, headers=headers)

    def send_all():
        return [
            *[post(f"hooks/{{}}/{name}", secret, {"id": 1, "by": ADDRESS}) for name in triggers],
            post("openai/{}/asking/chat/completions", chat.key, {"model": "m", "messages": question}, "k1"),
            post("openai/{}/asking/chat/completions", chat.key, {"model": "m", "messages": answer}, "k2"),
            post("mcp/{}/echo", tools.key, {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}, "k3"),
        ]

    def start():
        return run_actions.start_run(shop.owner, "failing", Message("user", [Part(text=ADDRESS)]), idempotency_key="k")

    assert all(reply.is_success and 'isError":true' not in reply.text for reply in send_all())
    failed = shop.finish(start())
    erase(shop, containing=ADDRESS)
    assert len(erased_runs()) == 4

    replies = send_all()
    assert [reply.status_code for reply in replies[:2]] == [httpx.codes.ACCEPTED] * 2
    assert all("has been erased" in reply.text for reply in replies[2:])
    failed.refresh_from_db()
    for again in (
        start,
        lambda: run_actions.resume_run(shop.owner, failed),
        lambda: run_actions.run_again(shop.owner, failed),
    ):
        with pytest.raises(Conflict, match="has been erased"):
            again()
    assert Run.objects.count() == 4
    assert columns_holding(shop) == set()


def test_a_worker_completes_an_erasure_whose_process_died(shop):
    run = shop.start("review", text=ADDRESS)
    shop.inbox()
    runs.mark([run.pk], erasure=1)
    eventually(erased_runs)
    assert columns_holding(shop) == set()


def test_objects_leave_the_store_even_if_it_was_down(shop, store, outage):  # noqa: F811
    caller = shop.client("echo")
    request = {"message": caller.message(LARGE)}
    first = caller.call("SendMessage", request)["task"]
    second = caller.send(f"Dear {noise(400_000, seed=1)}")
    eventually(lambda: len(store.names()) == 2)
    erase(shop, containing=ADDRESS)
    caller.post("SendMessage", request)
    assert erased_runs() == {first["id"]}
    assert [name.partition("/")[0] for name in store.names()] == [second["id"]]

    with outage():
        with pytest.raises(StoreUnavailable):
            erase(shop, containing="Dear Ada")
        assert "The payload store is down" in erase(shop, run=second["id"]).pending[0]
    late = Notice("Hi", ADDRESS, run_id=uuid.UUID(first["id"]))  # as from a worker that had just lost its lease
    outbox.add(shop.account, "ops", outbox.Topic.NOTIFY, late, uuid.uuid4())
    runs.delete_leftovers()
    assert not store.names() and not Payload.objects.exists()
    assert columns_holding(shop) == set()
