import base64

import jsonschema
import pytest

from audit.models import Invocation
from tests.harness.mcp_caller import HANDSHAKE, context_in, output_in, text_in
from tests.harness.services import eventually
from tests.hosted.mcp.conftest import ORDER_LINE
from workflows.models import Run


def tools_of(client):
    return {tool["name"]: tool for tool in client.call("tools/list")["tools"]}


def test_a_skill_is_a_tool_with_its_schemas_and_a_structured_result(connect, version):
    client = connect(version)
    tool = tools_of(client)["price"]
    assert tool["description"] == "The price of an order line."
    assert tool["inputSchema"]["required"] == ["sku", "quantity"]
    assert tool["outputSchema"] == {"type": "object", "properties": {"cents": {"type": "integer"}}}
    result = client.use("price", ORDER_LINE)
    assert result["structuredContent"] == {"cents": 40}
    assert result["content"] == [{"type": "text", "text": '{"cents":40}'}]
    assert result["isError"] is False
    assert ("resultType" in result) == (version != HANDSHAKE)


def test_a_caller_has_only_its_own_skills(connect, version):
    client = connect(version, caller="narrow")
    assert list(tools_of(client)) == ["price", "continue_task"]
    assert client.error("tools/call", {"name": "echo"}) == {"code": -32602, "message": "There is no tool 'echo'."}
    assert "price" in client.error("tools/call", {"name": "prise"})["message"]


@pytest.mark.parametrize(("name", "given", "output"), [("add", [1, 2], 3), ("shout", "hi", "HI"), ("shout", "", "")])
def test_a_value_that_is_no_object_is_wrapped_in_one(connect, name, given, output):
    client = connect()
    tool = tools_of(client)[name]
    jsonschema.validate({"input": given}, tool["inputSchema"])
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"input": ["a"]}, tool["inputSchema"])
    result = client.use(name, {"input": given})
    assert result["structuredContent"] == {"result": output}
    jsonschema.validate(result["structuredContent"], tool["outputSchema"])
    assert text_in(client.use(name, {})) == "The argument 'input' is required."


def test_a_skill_with_no_schema_takes_a_message_or_any_arguments(connect):
    client = connect()
    assert text_in(client.use("echo", {"message": "Hi", "files": None})) == "Hi"
    assert client.use("echo", {"message": "Hi", "data": {"a": 1}})["structuredContent"] == {"a": 1}
    assert client.use("echo", {"message": "Hi", "to": "Ada"})["structuredContent"] == {"message": "Hi", "to": "Ada"}
    context_id = context_in(client.use("recall", {"message": "One"}))
    assert text_in(client.use("recall", {"message": "Two", "context_id": context_id})) == "user: One | user: Two"
    assert text_in(client.use("recall", {"message": "Three"})) == "user: Three"


def test_each_argument_that_such_a_tool_lists_works_without_the_others(connect):
    client = connect()
    assert client.use("echo", {"data": {"a": 1}})["structuredContent"] == {"a": 1}
    assert client.use("echo", {"message": None, "data": {"a": 1}, "files": None})["structuredContent"] == {"a": 1}
    assert text_in(client.use("echo", {"message": "Hi", "data": {}, "files": [], "context_id": ""})) == "Hi"
    file = {"name": "a.txt", "media_type": "text/plain", "text": "A note."}
    assert client.use("echo", {"files": [file]})["content"][-2]["resource"]["text"] == "A note."


def test_a_list_with_no_schema_is_structured_where_the_version_allows_it(connect, version):
    result = connect(version).use("echo", {"data": [1, 2]})
    assert text_in(result) == "[1,2]"
    assert result.get("structuredContent") == (None if version == HANDSHAKE else [1, 2])


def test_files_are_content(connect):
    raw = base64.b64encode(b"\xff\x00").decode()
    files = [
        {"name": "a.png", "media_type": "image/png", "bytes": raw},
        {"name": "a.wav", "media_type": "audio/wav", "bytes": raw},
        {"name": "my notes.csv", "media_type": "text/csv", "text": "é,1"},
        {"name": "latin.txt", "media_type": "text/plain", "bytes": raw},
        {"name": "a.pdf", "url": "https://example.com/a.pdf"},
    ]
    assert output_in(connect().use("echo", {"message": "Here", "files": files})) == [
        {"type": "text", "text": "Here"},
        {"type": "image", "data": raw, "mimeType": "image/png", "_meta": {"dragoman/filename": "a.png"}},
        {"type": "audio", "data": raw, "mimeType": "audio/wav", "_meta": {"dragoman/filename": "a.wav"}},
        {
            "type": "resource",
            "resource": {"uri": "attachment:///my%20notes.csv", "mimeType": "text/csv", "text": "é,1"},
        },
        {"type": "resource", "resource": {"uri": "attachment:///latin.txt", "mimeType": "text/plain", "blob": raw}},
        {"type": "resource_link", "uri": "https://example.com/a.pdf", "name": "a.pdf"},
    ]
    oldest = output_in(connect("2024-11-05").use("echo", {"message": "Here", "files": files}))
    assert [block["type"] for block in oldest] == ["text", "image", "resource", "resource", "resource", "text"]


def test_a_large_file_comes_back_whole(connect, version):
    raw = base64.b64encode(bytes(range(256)) * 20_000).decode()
    result = connect(version).use("echo", {"message": "Here", "files": [{"media_type": "image/png", "bytes": raw}]})
    assert result["content"][1]["data"] == raw


@pytest.mark.parametrize(
    ("tool", "arguments", "said"),
    [
        ("price", {"sku": "VIS-M6"}, "quantity"),
        ("echo", {"message": "Hi", "files": [{"bytes": "!"}]}, "must be base64"),
        ("echo", {"message": "Hi", "context_id": "\x00"}, "NUL"),
        ("continue_task", {}, "task_id"),
        ("continue_task", {"task_id": "none"}, "There is no task 'none'."),
    ],
)
def test_wrong_arguments_are_a_result_that_a_model_can_read(connect, version, tool, arguments, said):
    result = connect(version).use(tool, arguments)
    assert result["isError"] is True
    assert said in text_in(result)
    assert not Run.objects.exists()


def test_a_failure_tells_only_what_its_caller_may_know(connect):
    client = connect()
    deliberate = client.use("misbehave", {"how": "fail"})
    assert (deliberate["isError"], text_in(deliberate)) == (True, "Not today.")
    crash = client.use("misbehave", {"how": "raise"})
    assert text_in(crash) == f"The task failed: exception. Its run is {crash['_meta']['dragoman/taskId']}."


def test_a_skill_keeps_the_name_of_the_tool_that_continues_tasks(connect, shop):
    shop.apply({"recipes": {"continue_task": {"compute": "mine"}}, "hosted": {"odd": {"skills": ["continue_task"]}}})
    client = connect(agent="odd")
    assert list(tools_of(client)) == ["continue_task", "continue_task_"]
    assert text_in(client.use("continue_task")) == "mine"


def test_calls_and_refusals_are_audited(connect, shop):
    shop.set(keep_exchanges="always")
    client = connect()
    trace = "0af7651916cd43dd8448eb211c80319c"
    client.use("price", ORDER_LINE, _meta={"traceparent": f"00-{trace}-b7ad6b7169203331-01"})
    client.use("price", {"sku": "none"})
    call = Invocation.objects.get(status="completed")
    assert (call.protocol, call.caller, call.skill, call.trace_id) == ("MCP", "default", "price", trace)
    assert call.request and call.response
    refusal = eventually(Invocation.objects.filter(status="rejected").first)
    assert "sku" in refusal.error
