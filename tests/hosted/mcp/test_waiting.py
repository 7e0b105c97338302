"""Progress, long runs, tasks, retries and cancellation."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import httpx
import pytest

from hosted import publishing
from hosted.models import Key
from plumbing.errors import Invalid
from tests.harness.mcp_caller import FORMS, HANDSHAKE, STATELESS, TASKS, McpCaller, accepted, text_in
from tests.harness.services import eventually
from tests.hosted.conftest import COUNTED
from tests.hosted.functions import calls, gates, noticed
from tests.hosted.mcp.conftest import ORDER_LINE
from tests.hosted.mcp.test_questions import follow_up_in
from workflows.models import Run
from workflows.runs import inbox

PROGRESS = {"progressToken": "p1"}


def gated(gate, **params):
    return {"name": "gated", "arguments": {"name": gate}, **params}


def approve(team):
    [item] = team.inbox()
    inbox.approve(team.owner, item)


def task_when(client, task_id, **fields):
    def get():
        task = client.call("tasks/get", {"taskId": task_id})
        return fields.items() <= task.items() and task

    return eventually(get)


def test_progress_comes_while_the_run_works(connect, version, gate, quick_tasks):
    stream = connect(version).stream("tools/call", gated(gate, _meta=PROGRESS))
    assert next(stream)["params"] == {"progressToken": "p1", "progress": 1, "message": "At the gate."}
    gates[gate].set()
    [last] = stream
    assert text_in(last["result"]) == COUNTED


def test_a_quick_run_is_streamed_only_if_it_reported_progress(connect, gate):
    client = connect()
    assert client.use("price", ORDER_LINE, _meta=PROGRESS)["structuredContent"] == {"cents": 40}
    gates[gate].set()
    progress, last = client.stream("tools/call", gated(gate, _meta=PROGRESS))
    assert (progress["params"]["message"], text_in(last["result"])) == ("At the gate.", COUNTED)


def test_a_call_that_has_waited_says_how_to_fetch_the_result(connect, version, shop, settings):
    client = connect(version)
    settings.MCP_WAIT_SECONDS = 0.05
    waiting = client.use("refund")
    assert waiting["isError"] is True
    arguments = follow_up_in(waiting)
    eventually(lambda: "Waiting for approval." in text_in(client.use("continue_task", arguments)))
    assert "There is no task" in text_in(connect(version, caller="other").use("continue_task", arguments))
    approve(shop)
    settings.MCP_WAIT_SECONDS = 50
    assert client.use("continue_task", arguments)["structuredContent"] == {"paid": True}


def test_a_stream_that_has_waited_says_so_too_and_the_task_can_be_canceled(connect, settings, quick_tasks):
    settings.MCP_WAIT_SECONDS = 0.05
    client = connect()
    *_, last = client.stream("tools/call", {"name": "refund", "_meta": PROGRESS})
    arguments = follow_up_in(last["result"])
    assert client.use("continue_task", arguments)["_meta"]["dragoman/state"] != "canceled"
    assert text_in(client.use("continue_task", arguments | {"cancel": True})) == "The task was canceled."


def test_a_quick_run_is_no_task(connect):
    assert connect(capabilities=TASKS).use("price", ORDER_LINE)["resultType"] == "complete"


def test_an_approval_is_a_task_that_can_ask_later(connect, shop, quick_tasks):
    client = connect(capabilities=TASKS | FORMS)
    created = client.use("late")
    assert (created["resultType"], created["status"], created["ttlMs"]) == ("task", "working", None)
    task_id = created["taskId"]
    task_when(client, task_id, status="working", statusMessage="Waiting for approval.")
    assert connect(capabilities=TASKS, caller="other").error("tasks/get", {"taskId": task_id})["code"] == -32602
    assert connect().error("tasks/get", {"taskId": task_id})["code"] == -32021
    approve(shop)
    [key] = task_when(client, task_id, status="input_required")["inputRequests"]
    for answer in (True, False):
        update = {"taskId": task_id, "inputResponses": {key: accepted(answer=answer)}}
        assert client.call("tasks/update", update) == {"resultType": "complete"}
    assert task_when(client, task_id, status="completed")["result"]["structuredContent"] == {"sure": True}


def test_a_question_that_cannot_be_a_form_ends_its_task_for_good(connect, quick_tasks):
    client = connect(capabilities=TASKS)
    result = client.use("order")
    ended = []
    for answer in ('{"sku": "VIS"}', "yes"):
        ended.append(task_when(client, result["taskId"], status="completed"))
        client.call("tasks/cancel", {"taskId": result["taskId"]})
        result = client.use("continue_task", follow_up_in(ended[-1]["result"]) | {"answer": answer})
    last = task_when(client, result["taskId"], status="completed")
    assert last["result"]["structuredContent"] == {"sku": "VIS", "sure": True}
    assert [client.call("tasks/get", {"taskId": task["taskId"]}) for task in ended] == ended
    for suffix in (".0", ".3", "."):
        assert client.error("tasks/get", {"taskId": ended[0]["taskId"] + suffix})["code"] == -32602


def test_such_a_question_ends_a_task_of_2025_11_25_too(connect):
    client = connect(HANDSHAKE)
    named = {"taskId": client.use("confirm", task={})["task"]["taskId"]}
    ended = task_when(client, named["taskId"], status="failed")
    result = client.call("tasks/result", named)
    assert client.use("continue_task", follow_up_in(result) | {"answer": "yes"})["structuredContent"] == {"sure": True}
    assert client.call("tasks/get", named) == ended
    assert client.call("tasks/result", named) == result


def test_a_skill_can_require_tasks(connect, shop, quick_tasks):
    shop.apply({"hosted": {"strict": {"skills": ["price", "refund"], "require_mcp_tasks": ["refund"]}}})
    refusal = connect(agent="strict").post("tools/call", {"name": "refund"})
    assert refusal.status_code == 400
    assert refusal.json()["error"].items() >= {"code": -32021, "data": {"requiredCapabilities": TASKS}}.items()
    older = connect(HANDSHAKE, agent="strict")
    assert older.error("tools/call", {"name": "refund"})["code"] == -32601
    price, refund, _ = older.call("tools/list")["tools"]
    assert [tool["execution"]["taskSupport"] for tool in (price, refund)] == ["optional", "required"]
    assert not Run.objects.exists()
    assert older.use("price", ORDER_LINE)["structuredContent"] == {"cents": 40}
    assert older.use("refund", task={})["task"]["status"] == "working"
    assert connect(capabilities=TASKS, agent="strict").use("refund")["resultType"] == "task"
    with pytest.raises(Invalid, match="refund is not one of this agent's skills"):
        shop.apply({"hosted": {"strict": {"skills": ["price"], "require_mcp_tasks": ["refund"]}}})


def test_a_task_ends_as_its_run_did(connect, quick_tasks):
    client = connect(capabilities=TASKS)
    wrapped = client.use("add", {"input": [1, 2]})["taskId"]
    assert task_when(client, wrapped, status="completed")["result"]["structuredContent"] == {"result": 3}
    refused = client.use("misbehave", {"how": "fail"})["taskId"]
    assert task_when(client, refused, status="completed")["result"]["isError"] is True
    crashed = client.use("misbehave", {"how": "raise"})["taskId"]
    assert task_when(client, crashed, status="failed")["error"]["code"] == -32603
    waiting = {"taskId": client.use("refund")["taskId"]}
    assert client.call("tasks/cancel", waiting) == client.call("tasks/cancel", waiting) == {"resultType": "complete"}
    assert client.call("tasks/get", waiting)["status"] == "cancelled"


def test_a_client_of_2025_11_25_can_ask_for_a_task(connect, shop):
    client = connect(HANDSHAKE, FORMS)
    task_id = client.use("late", task={})["task"]["taskId"]
    related = {"taskId": task_id}
    approve(shop)
    task_when(client, task_id, status="input_required", ttl=None)
    stream = client.stream("tasks/result", related)
    question = next(stream)
    assert question["params"]["_meta"] == {"io.modelcontextprotocol/related-task": related}
    client.send(id=question["id"], result=accepted(answer=True))
    result = next(stream)["result"]
    assert result["structuredContent"] == {"sure": True}
    assert client.call("tasks/result", related) == result
    assert client.error("tasks/cancel", related)["code"] == -32602
    other = client.use("refund", task={})["task"]["taskId"]
    assert client.call("tasks/cancel", {"taskId": other})["status"] == "cancelled"
    assert client.error("tools/call", {"name": "price", "task": {}})["code"] == -32602


def test_a_request_that_a_session_sends_again_runs_once(connect, gate):
    client = connect(HANDSHAKE)
    with ThreadPoolExecutor(3) as pool:
        copies = [pool.submit(client.call, "tools/call", gated(gate), "r1") for _ in range(3)]
        gates[gate].set()
    assert [text_in(copy.result()) for copy in copies] == [COUNTED] * 3
    assert calls[gate] == 1
    client.call("tools/call", gated(gate), "r2")
    connect(HANDSHAKE).call("tools/call", gated(gate), "r1")
    assert calls[gate] == 3


def test_a_reused_request_id_never_gets_another_call_s_result(connect):
    client = connect(HANDSHAKE)
    results = [client.use("price", {"sku": "VIS-M6", "quantity": number}, "r1") for number in (1, 2, 2)]
    assert [result["structuredContent"]["cents"] for result in results] == [8, 16, 16]
    assert Run.objects.count() == 2


def test_an_idempotency_key_makes_a_stateless_call_safe_to_retry_even_past_the_limit(connect):
    client = connect(caller="slow")
    first = client.use("price", ORDER_LINE, headers={"Idempotency-Key": "k1"})
    assert client.use("price", ORDER_LINE, _meta={"dragoman/idempotencyKey": "k1"}) == first
    other = connect()
    assert other.use("price", ORDER_LINE, headers={"Idempotency-Key": "k1"})["_meta"] != first["_meta"]
    reused = other.use("price", ORDER_LINE | {"quantity": 1}, headers={"Idempotency-Key": "k1"})
    assert "This idempotency key was used with other parts" in text_in(reused)
    keyless = connect(caller=None, agent="open")
    for word in ("one", "two"):
        assert text_in(keyless.use("echo", {"message": word}, headers={"Idempotency-Key": "k1"})) == word


@pytest.mark.parametrize("meta", [{}, PROGRESS])
def test_hanging_up_cancels_a_stateless_call(connect, gate, meta, quick_tasks):
    request = httpx.Request(**connect().request("tools/call", gated(gate, _meta=meta)))
    with closing(HTTPConnection(request.url.host, request.url.port)) as connection:
        connection.request("POST", request.url.path, request.content, dict(request.headers))
        eventually(lambda: calls[gate])
    eventually(lambda: gate in noticed)


@pytest.mark.parametrize(("version", "headers"), [(HANDSHAKE, {}), (STATELESS, {"Idempotency-Key": "k1"})])
def test_a_call_that_can_be_retried_outlives_its_connection(connect, gate, version, headers, quick_tasks):
    client = connect(version)
    stream = client.stream("tools/call", gated(gate, _meta=PROGRESS), "r1", headers)
    next(stream)
    stream.close()
    stream = client.stream("tools/call", gated(gate, _meta=PROGRESS), "r1", headers)
    next(stream)
    gates[gate].set()
    assert text_in(next(stream)["result"]) == COUNTED
    assert calls[gate] == 1


def test_a_session_cancels_its_own_call_by_notification(connect, gate, quick_tasks):
    client = connect(HANDSHAKE)
    stream = client.stream("tools/call", gated(gate, _meta=PROGRESS), "r1")
    next(stream)
    assert connect(HANDSHAKE).send(method="notifications/cancelled", params={"requestId": "r1"}).status_code == 202
    assert Run.objects.get().state == "working"
    client.send(method="notifications/cancelled", params={"requestId": "r1"})
    eventually(lambda: gate in noticed)


def test_a_stream_ends_when_its_key_is_revoked(connect, shop, gate, quick_tasks):
    stream = connect().stream("tools/call", gated(gate, _meta=PROGRESS))
    next(stream)
    publishing.revoke_key(shop.owner, Key.objects.get())
    [last] = stream
    assert "revoked" in last["error"]["message"]
    assert Run.objects.get().state == "working"


def test_a_session_and_its_questions_move_between_web_processes(stack):
    account = f"mcp-{uuid.uuid4().hex[:8]}"
    stack.run("account", "create", account)
    steps = [{"id": "name", "ask": {"message": "Who?"}}]
    stack.apply(account, {"workflows": {"who": {"steps": steps}}, "hosted": {"who": {"skills": ["who"]}}})
    key = stack.run("key", "create", "who", "--account", account)
    second = stack.add_web()
    try:
        client = McpCaller(f"{stack.url}/mcp/{account}/who", key, HANDSHAKE, FORMS)
        stream = client.stream("tools/call", {"name": "who"})
        question = next(stream)
        client.url = f"http://127.0.0.1:{second.port}/mcp/{account}/who"
        client.send(id=question["id"], result=accepted(answer="Ada"))
        assert text_in(next(stream)["result"]) == "Ada"
    finally:
        stack.webs.pop().stop()
