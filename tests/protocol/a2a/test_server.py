import json
from datetime import UTC, datetime
from random import Random

import pytest
from a2a import types as sdk
from google.protobuf.json_format import ParseDict

from protocol.a2a import operations as ops
from protocol.a2a.requests import METHODS
from protocol.a2a.server import HttpJson, JsonRpc, push_request
from protocol.a2a.writing import WRITERS
from protocol.errors import Code, ProtocolError
from protocol.event_stream import KEEP_ALIVE
from protocol.types import Dialect, Message, Part, PushConfig, SendOptions, State, Status, StatusUpdate, Task, TaskPage
from tests.protocol.a2a import samples

MESSAGE = {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "hi"}]}
TASK = Task("t", "c", Status(State.WORKING, Message("agent", [Part(text="a\u2028b")], id="m")))
PUSH = PushConfig("https://hook.example/x", "p", "t", "token", "Bearer", "secret")


def rpc(method, params, version=""):
    return JsonRpc(json.dumps({"jsonrpc": "2.0", "id": 7, "method": method, "params": params}).encode(), version)


def refusal(exchange):
    with pytest.raises(ProtocolError) as caught:
        exchange.read()
    return caught.value


@pytest.mark.parametrize("dialect", Dialect)
def test_what_our_client_writes_is_read_back(dialect):
    random, writer = Random(2), WRITERS[dialect]
    for _ in range(50):
        message = samples.message(random, dialect)
        message.task_id = "t"
        exchange = rpc(writer.send_method, writer.send_params(message, SendOptions(), stream=False))
        assert exchange.read() == ops.Send(message, wait=dialect is Dialect.V01)
        assert (exchange.dialect, exchange.method) == (dialect, writer.send_method)


def test_damaged_requests_raise_only_protocol_errors():
    random = Random(3)
    push = {"url": PUSH.url, "token": "t", "authentication": {"schemes": ["Bearer"], "credentials": "c"}}
    params = {
        "id": "t",
        "taskId": "t",
        "message": MESSAGE | {"parts": [{"raw": "aGk="}, {"file": {"bytes": "aGk="}}, {"data": {}}]},
        "configuration": {"historyLength": 1, "blocking": True, "pushNotificationConfig": push},
        "pushNotificationConfig": push,
        "status": "working",
        "pageSize": 5,
        "statusTimestampAfter": "2026-01-31T09:30:00Z",
    }
    methods, outcomes = [name for names in METHODS.values() for name in names], set()
    for _ in range(2500):
        request = {"jsonrpc": "2.0", "id": 1, "method": random.choice(methods), "params": params}
        path = random.choice(["message:send", "tasks/t:cancel", "tasks/t/pushNotificationConfigs"])
        request = samples.damaged(random, request)
        body = json.dumps(request.get("params")).encode()
        for exchange in (JsonRpc(json.dumps(request).encode(), ""), HttpJson("POST", path, {}, body, "")):
            try:
                exchange.read()
                outcomes.add(None)
            except ProtocolError as error:
                outcomes.add(error.code)
                assert json.loads(exchange.error(error)[1])["error"]["message"] == error.message
    assert outcomes == {None, Code.INVALID_PARAMS, Code.INVALID_REQUEST, Code.METHOD_NOT_FOUND}


@pytest.mark.parametrize(
    ("method", "params", "field"),
    [
        ("SendMessage", {}, "message"),
        ("SendMessage", [], "params"),
        ("SendMessage", {"message": MESSAGE | {"messageId": None}}, "message.messageId"),
        ("message/send", {"message": MESSAGE | {"messageId": ""}}, "message.messageId"),
        ("SendMessage", {"message": MESSAGE | {"parts": []}}, "message.parts"),
        ("SendMessage", {"message": MESSAGE | {"parts": [{}]}}, "message.parts[0]"),
        ("SendMessage", {"message": MESSAGE | {"role": "ROLE_UNSPECIFIED"}}, "message.role"),
        ("SendMessage", {"message": MESSAGE | {"parts": [{"raw": "!é"}]}}, "message.parts[0].raw"),
        ("SendMessage", {"message": MESSAGE | {"contextId": "x" * 201}}, "message.contextId"),
        ("tasks/send", {"id": "\ud800", "message": MESSAGE}, "id"),
        ("GetTask", {"id": "a\x00"}, "id"),
        ("GetTask", {"id": "t", "historyLength": -1}, "historyLength"),
        ("ListTasks", {"pageSize": 0}, "pageSize"),
        ("ListTasks", {"pageSize": 101}, "pageSize"),
        ("ListTasks", {"status": "asleep"}, "status"),
        ("ListTasks", {"statusTimestampAfter": "0001-01-01T00:00:00+05:00"}, "statusTimestampAfter"),
        ("CreateTaskPushNotificationConfig", {"taskId": "t", "url": "ftp://hook.example"}, "url"),
        ("CreateTaskPushNotificationConfig", {"taskId": "t", "url": PUSH.url + "\ud800"}, "url"),
        ("CreateTaskPushNotificationConfig", {"taskId": "t", "url": PUSH.url, "token": "a\n"}, "token"),
        (
            "CreateTaskPushNotificationConfig",
            {"taskId": "t", "url": PUSH.url, "authentication": {"scheme": "a b"}},
            "authentication.scheme",
        ),
    ],
)
def test_a_refusal_names_the_field(method, params, field):
    error = refusal(rpc(method, params))
    assert (error.code, error.field) == (Code.INVALID_PARAMS, field)


@pytest.mark.parametrize(
    ("body", "version", "code"),
    [
        (b"{", "", -32700),
        (b"[]", "", -32600),
        (b'{"id": 1, "method": "GetTask"}', "", -32600),
        (b'{"jsonrpc": "2.0", "id": {}, "method": "GetTask"}', "", -32600),
        (b'{"jsonrpc": "2.0", "id": 1, "method": "Dance"}', "1.0.1", -32601),
        (b'{"jsonrpc": "2.0", "id": 1, "method": "GetTask"}', "1.1", -32009),
    ],
)
def test_envelope_errors(body, version, code):
    exchange = JsonRpc(body, version)
    status, answer = exchange.error(refusal(exchange))
    assert (status, json.loads(answer)["error"]["code"]) == (200, code)


def test_a_request_refused_unread_is_answered_by_id_and_in_its_dialect():
    status, body = rpc("message/send", {}).error(ProtocolError(Code.UNAUTHENTICATED, "No key."))
    assert (status, json.loads(body)) == (
        401,
        {"jsonrpc": "2.0", "id": 7, "error": {"code": -32000, "message": "No key."}},
    )


@pytest.mark.parametrize("method", ["message/stream", "tasks/sendSubscribe", "tasks/resubscribe"])
@pytest.mark.parametrize(("code", "status"), [(Code.INVALID_PARAMS, 200), (Code.RATE_LIMITED, 429)])
def test_a_stream_of_0_x_is_refused_with_an_event(method, code, status):
    event = b'data: {"jsonrpc":"2.0","id":7,"error":{"code":%d,"message":"No."}}\n\n' % code.rpc
    assert rpc(method, {}).refuse(ProtocolError(code, "No.")) == (status, event, "text/event-stream")


@pytest.mark.parametrize("method", ["SendStreamingMessage", "SubscribeToTask"])
def test_a_stream_of_1_0_is_refused_in_plain_json(method):
    status, body, content_type = rpc(method, {}).refuse(ProtocolError(Code.INVALID_PARAMS, "No."))
    assert (status, json.loads(body)["error"]["code"], content_type) == (200, -32602, "application/json")


def test_errors_carry_details_in_1_0():
    exchange = HttpJson("GET", "tasks", {"pageSize": "many"}, b"", "1.0")
    status, body = exchange.error(refusal(exchange))
    info, violations = json.loads(body)["error"]["details"]
    assert (status, info["reason"], violations["fieldViolations"][0]["field"]) == (400, "INVALID_PARAMS", "pageSize")


def test_loose_callers_are_understood():
    snake = {"message_id": "m", "context_id": "own", "task_id": None, "role": "user", "parts": [{"text": "hi"}], "x": 1}
    send = rpc("message/send", {"message": snake, "configuration": {"history_length": 2.0}}, "1.0").read()
    assert send == ops.Send(Message("user", [Part(text="hi")], "m", context_id="own"), wait=True, history_length=2)

    tutorial = {"id": "t", "sessionId": "s", "acceptedOutputModes": ["text"], "message": snake | {"message_id": None}}
    assert rpc("tasks/send", tutorial).read().message == Message("user", [Part(text="hi")], "", "t", "s")


@pytest.mark.parametrize(
    ("version", "began", "tag"),
    [("", "0.1", "type"), ("", "1.0", "kind"), ("0.3", "0.1", "kind"), ("0.1", "1.0", "type")],
)
def test_a_method_that_two_dialects_share_follows_the_header_and_then_the_task(version, began, tag):
    exchange = rpc("tasks/get", {"id": "t"}, version)
    exchange.read()
    exchange.adopt(Dialect(began))
    assert json.loads(exchange.result(TASK))["result"]["status"]["message"]["parts"][0].keys() == {tag, "text"}


@pytest.mark.parametrize(
    ("verb", "path", "body", "operation", "result", "shape"),
    [
        (
            "POST",
            "message:send",
            {"message": MESSAGE},
            ops.Send(Message("user", [Part(text="hi")], "m")),
            TASK,
            sdk.SendMessageResponse,
        ),
        ("GET", "tasks/a:b", None, ops.GetTask("a:b"), TASK, sdk.Task),
        ("POST", "tasks/t:cancel", {"taskId": "other"}, ops.CancelTask("t"), TASK, sdk.Task),
        ("GET", "tasks/t:subscribe", None, ops.Subscribe("t"), TASK, sdk.Task),
        ("POST", "tasks/t:subscribe", None, ops.Subscribe("t"), TASK, sdk.Task),
        ("GET", "tasks", None, ops.ListTasks(), TaskPage([TASK], "", 50, 1), sdk.ListTasksResponse),
        (
            "GET",
            "tasks/t/pushNotificationConfigs",
            None,
            ops.ListPush("t"),
            [PUSH],
            sdk.ListTaskPushNotificationConfigsResponse,
        ),
        ("GET", "tasks/t/pushNotificationConfigs/p", None, ops.GetPush("t", "p"), PUSH, sdk.TaskPushNotificationConfig),
        ("DELETE", "tasks/t/pushNotificationConfigs/p", None, ops.DeletePush("t", "p"), None, None),
        ("GET", "extendedAgentCard", None, ops.GetExtendedCard(), {"name": "n"}, sdk.AgentCard),
    ],
)
def test_http_json_operations_and_results(verb, path, body, operation, result, shape):
    exchange = HttpJson(verb, path, {}, json.dumps(body).encode() if body else b"", "")
    assert exchange.read() == operation
    written = json.loads(exchange.result(result))
    assert ParseDict(written, shape()).ByteSize() if shape else written == {}


def test_http_json_reads_the_query():
    query = {"status": "TASK_STATE_WORKING", "page_size": "5", "includeArtifacts": "true", "historyLength": "0"}
    query["statusTimestampAfter"] = "2026-01-31T10:30:00+01:00"
    assert HttpJson("GET", "tasks", query, b"", "").read() == ops.ListTasks(
        "", State.WORKING, datetime(2026, 1, 31, 9, 30, tzinfo=UTC), 5, "", 0, True
    )
    assert refusal(HttpJson("GET", "tasks", {"A2A-Version": "9.0"}, b"", "")).code is Code.VERSION_NOT_SUPPORTED
    assert refusal(HttpJson("PUT", "tasks", {}, b"", "")).code is Code.METHOD_NOT_FOUND


@pytest.mark.parametrize(
    ("dialect", "method"),
    [
        (Dialect.V10, "CreateTaskPushNotificationConfig"),
        (Dialect.V03, "tasks/pushNotificationConfig/set"),
        (Dialect.V01, "tasks/pushNotification/set"),
    ],
)
def test_push_is_registered_and_delivered_in_one_dialect(dialect, method):
    config = rpc(method, WRITERS[dialect].push_config(PUSH)).read().config
    assert (config.task_id, config.url, config.id) == ("t", PUSH.url, "" if dialect is Dialect.V01 else "p")
    headers, body = push_request(config, dialect, StatusUpdate(TASK.status, "t", "c"), TASK)
    assert (headers["X-A2A-Notification-Token"], headers["Authorization"]) == ("token", "Bearer secret")
    assert next(iter(json.loads(body))) == {"1.0": "statusUpdate", "0.3": "kind", "0.1": "id"}[dialect]


def test_each_event_is_one_line_with_no_id():
    exchange = rpc("message/stream", {"message": MESSAGE})
    exchange.read()
    stream = (
        exchange.events([TASK, TASK])
        + KEEP_ALIVE
        + exchange.events([Message("agent", [Part(text="é\u2028\u2029\x85\n")])])
    )
    assert [line[:6] for line in stream.decode().splitlines() if line] == [
        "data: ",
        "data: ",
        ": keep",
        "data: ",
    ]
