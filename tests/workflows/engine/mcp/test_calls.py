"""A tool call's arguments, failures, rounds of questions and trust, against a scripted server."""

import threading

import pytest

from plumbing.errors import Invalid
from registry.models import McpServer
from tests.harness.services import eventually
from tests.harness.tool_servers import HANDSHAKE, echo, form, input_required, rpc_error, said, sse, tool_entry
from tests.workflows.building import in_turn, outbound, parked
from workflows.engine.mcp import call
from workflows.models import InboxItem
from workflows.runs import actions, inbox

WORK = {"tool": "work", "input": {"text": "hi"}}
COUNT = {"type": "object", "required": ["n"], "properties": {"n": {"type": "integer"}}, "additionalProperties": False}


def with_handshake(server):
    del server.methods["server/discover"]
    server.methods["initialize"] = lambda _: {"protocolVersion": HANDSHAKE, "capabilities": {"tools": {}}}
    return server


@pytest.mark.parametrize(
    ("step", "place", "words"),
    [
        ({"mcp": "crn", "tool": "count"}, "mcp", "Unknown MCP server 'crn'. Did you mean 'crm'?"),
        ({"tool": "cont"}, "tool", "has no tool 'cont'. Did you mean 'count'?"),
        ({"tool": ""}, "tool", "Choose one of the server's tools."),
        ({"tool": "count"}, "input", "required"),
        ({"tool": "count", "input": {"n": "many"}}, "n", "a whole number"),
    ],
)
def test_a_step_is_checked_against_the_tool(flow, make_mcp_server, step, place, words):
    with pytest.raises(Invalid) as refusal:
        flow(make_mcp_server(tools=[tool_entry("count", inputSchema=COUNT)]), step)
    [problem] = refusal.value.problems
    assert problem.path[-1] == place
    assert words.lower() in problem.message.lower()


def test_expressions_are_checked_against_the_output_schema(flow, make_mcp_server):
    with pytest.raises(Invalid, match="has no field 'm'"):
        flow(make_mcp_server(tools=[tool_entry("work", outputSchema=COUNT)]), WORK, output="{{ steps.call.output.m }}")


@pytest.mark.parametrize("given", [{"n": "many"}, [1], "no number here"])
def test_arguments_that_do_not_fit_are_not_sent(team, flow, make_mcp_server, given):
    server = make_mcp_server(tools=[tool_entry("count", inputSchema=COUNT)])
    flow(server, {"tool": "count", "input": "{{ input.given }}"})
    assert team.run("flow", {"given": given}).error_code == "invalid_input"
    assert server.received() == []


@pytest.mark.parametrize(
    ("result", "output", "code"),
    [
        (said("One.", structuredContent={"n": 1}), {"n": 1}, ""),
        (said('{"n": 2}'), {"n": 2}, ""),
        (said("One."), None, "invalid_output"),
        (said("One.", structuredContent={"n": "one"}), None, "invalid_output"),
        (said("It broke.", isError=True), None, "tool_error"),
        ({"content": [{"type": "image", "data": "!", "mimeType": "image/png"}]}, None, "bad_reply"),
        ({"resultType": "novel"}, None, "bad_reply"),
        ({}, None, "bad_reply"),
        (input_required(ask={"method": "sampling/createMessage"}), None, "bad_reply"),
    ],
)
def test_a_result_is_held_to_the_output_schema(team, flow, make_mcp_server, result, output, code):
    flow(make_mcp_server(lambda _: result, [tool_entry("work", outputSchema=COUNT)]), WORK)
    run = team.run("flow")
    assert (run.output, run.error_code) == (output, code)


@pytest.mark.parametrize(
    ("failure", "code", "calls"),
    [
        (None, "unknown_outcome", 1),
        ((502, b"Bad gateway"), "unknown_outcome", 1),
        (rpc_error(-32603), "unknown_outcome", 1),
        (lambda _: sse({"jsonrpc": "2.0", "method": "notifications/progress"}), "unknown_outcome", 1),
        (rpc_error(-32602), "invalid_input", 1),
        (rpc_error(-32021), "server_error", 1),
        ((401, b"Who?"), "unauthorized", 1),
        ((503, b"Later"), "", 2),
        ((429, b"Later"), "", 2),
    ],
)
def test_only_a_call_that_did_not_run_is_made_again(team, flow, make_mcp_server, failure, code, calls):
    """The server's own claim that the tool is idempotent counts for nothing."""
    tool = tool_entry("work", annotations={"readOnlyHint": True, "idempotentHint": True})
    server = make_mcp_server(in_turn(failure, echo), [tool])
    team.apply(
        {
            "mcp_servers": {"crm": {"url": server.url}},
            "workflows": {"inner": {"steps": [{"id": "call", "mcp": "crm"} | WORK]}},
        }
    )
    flow(server, {"id": "outer", "workflow": "inner", "retry": {"attempts": 2, "backoff": 0.01}})
    assert (team.run("flow").error_code, len(server.received())) == (code, calls)


@pytest.mark.parametrize("idempotent", [True, ["work"]])
def test_a_tool_that_is_declared_idempotent_is_called_again_with_the_same_key(team, flow, make_mcp_server, idempotent):
    server = make_mcp_server(in_turn(None, echo))
    flow(server, WORK, entry={"idempotent": idempotent})
    assert team.run("flow").output == '{"text": "hi"}'
    first, second = [request.headers["Idempotency-Key"] for request in server.requests[-2:]]
    assert first == second


def test_a_failed_handshake_proves_that_nothing_ran(team, flow, make_mcp_server):
    server = with_handshake(make_mcp_server())
    flow(server, WORK)
    server.methods["initialize"] = lambda _: (502, b"Bad gateway")
    assert team.run("flow").error_code == "unavailable"
    assert server.received() == []


def test_a_stream_that_breaks_off_is_resumed(team, flow, make_mcp_server):
    server = with_handshake(make_mcp_server(lambda _: sse("id: 41\nretry: 10\ndata:\n\n")))
    flow(server, WORK)
    scripted = server.respond

    def respond(request):
        if request.headers["Last-Event-ID"] != "41":
            return scripted(request)
        return sse({"jsonrpc": "2.0", "id": server.requests[-2].json["id"], "result": said("Late.")})

    server.respond = respond
    assert team.run("flow").output == "Late."
    server.respond = scripted
    assert team.run("flow").error_code == "unknown_outcome"
    assert len(server.received()) == 2


def test_a_question_that_the_server_stops_waiting_for_is_withdrawn(team, flow, make_mcp_server):
    gives_up = threading.Event()

    def events():
        yield from sse({"id": 1, "method": "ping"}, {"id": 2, "method": "roots/list"}, {"id": 3} | form("Sure?"))[1]
        gives_up.wait(20)
        [request] = [each.json for each in server.requests if each.json.get("method") == "tools/call"]
        yield from sse({"id": request["id"], "result": said("Nobody answered.")})[1]

    server = with_handshake(make_mcp_server(lambda _: (200, events(), {"Content-Type": "text/event-stream"})))
    flow(server, WORK)
    run = team.start("flow")
    team.inbox()
    gives_up.set()
    assert team.finish(run).output == "Nobody answered."
    assert InboxItem.objects.get().state == "withdrawn"
    pong, refusal = [request.json for request in server.requests if "method" not in request.json]
    assert (pong["result"], refusal["error"]["code"]) == ({}, -32601)


def test_each_round_returns_the_state_with_the_answers(team, flow, make_mcp_server):
    page = {
        "method": "elicitation/create",
        "params": {"mode": "url", "url": "https://id.example/1", "message": "Sign in"},
    }
    first = input_required("one", colour=form("Colour?", name={"type": "string"}), page=page)
    server = make_mcp_server(in_turn(first, input_required("two"), input_required(sure=form("Sure?")), said("Done.")))
    flow(server, WORK)
    run = team.start("flow")
    for kind, words, answer in [
        ("question", "Colour?", "blue"),
        ("authentication", "crm asks you to open: https://id.example/1", "done"),
        ("question", "Sure?\nAnswer yes or no.", "perhaps"),
        ("question", "Sure?", "yes"),
    ]:
        [item] = team.inbox()
        assert item.kind == kind
        assert words in item.message
        parked(run)
        inbox.answer(team.owner, item, answer)
    assert team.finish(run).output == "Done."
    assert [(params.get("requestState"), params.get("inputResponses")) for params in server.received()] == [
        (None, None),
        ("one", {"colour": {"action": "accept", "content": {"name": "blue"}}, "page": {"action": "accept"}}),
        ("two", None),
        (None, {"sure": {"action": "accept", "content": {}}}),
    ]


@pytest.mark.parametrize(
    ("fields", "words", "response"),
    [
        (["go"], "no", {"action": "accept", "content": {"go": False}}),
        (["go", "also"], "no", {"action": "decline"}),
        (["go", "also"], "yes", {"action": "accept", "content": {"go": True, "also": True}}),
        (["go", "also"], "also: no", {"action": "accept", "content": {"go": True, "also": False}}),
        (["go", "also"], "Certainly not!", None),
    ],
)
def test_words_never_accept_a_forms_defaults_by_accident(team, flow, make_mcp_server, fields, words, response):
    question = form("Delete?", **{name: {"type": "boolean", "default": True} for name in fields})
    server = make_mcp_server(in_turn(input_required(sure=question), said("Done.")))
    flow(server, WORK | {"on_input": "caller"})
    client = team.client("front")
    client.send(words, taskId=client.send("Go")["id"])
    assert server.received()[-1].get("inputResponses", {}).get("sure") == response


def test_a_server_that_wants_a_page_visited_first_is_called_again(team, flow, make_mcp_server):
    pages = [{"mode": "url", "url": "https://id.example/1", "message": "Sign in", "elicitationId": "1"}]
    flow(with_handshake(make_mcp_server(in_turn(rpc_error(-32042, elicitations=pages), said("In.")))), WORK)
    run = team.start("flow")
    inbox.answer(team.owner, *team.inbox(), "done")
    assert team.finish(run).output == "In."


def test_rounds_come_to_an_end(team, flow, make_mcp_server, monkeypatch):
    monkeypatch.setattr(call, "MAX_ROUNDS", 2)
    server = make_mcp_server(lambda _: input_required("again"))
    flow(server, WORK)
    assert (team.run("flow").error_code, len(server.received())) == ("too_many_rounds", 3)


def test_the_trust_policy_denies_or_asks_with_all_the_arguments(team, flow, make_mcp_server):
    server = make_mcp_server()
    flow(server, {"tool": "work", "input": "{{ input }}"})
    team.set(trust_policy={"unknown": "deny"})
    assert team.run("flow").error_code == "denied"
    assert outbound("kind", "status") == [("mcp", "failed")]

    team.set(trust_policy={"unknown": "approve"})
    arguments = {"text": "long " * 500 + "end"}
    run = team.start("flow", arguments)
    [item] = team.inbox()
    assert item.message == "Call work of crm, whose trust level is unknown, with these arguments?"
    assert ([part.data for part in item.parts], server.received()) == ([arguments], [])
    inbox.approve(team.owner, item)
    assert team.finish(run).state == "completed"


def test_a_resumed_run_needs_the_policys_approval_again(team, flow, make_mcp_server):
    flow(make_mcp_server(in_turn(said("No.", isError=True), echo)), WORK)
    team.set(trust_policy={"unknown": "approve"})
    run = team.start("flow")
    inbox.approve(team.owner, *team.inbox())
    resumed = actions.resume_run(team.owner, team.finish(run))
    inbox.approve(team.owner, *team.inbox())
    assert team.finish(resumed).state == "completed"


def test_a_server_that_is_switched_off_is_not_called_and_its_fallback_is(team, flow, make_mcp_server):
    server = make_mcp_server()
    flow(server, WORK)
    flow(server, WORK, entry={"enabled": False})
    assert team.run("flow").error_code == "disabled"
    spare = make_mcp_server(lambda _: said("Spare."))
    team.apply({"mcp_servers": {"spare": {"url": spare.url}}})
    flow(server, WORK, entry={"enabled": False, "fallback": "spare"})
    assert team.run("flow").output == "Spare."
    assert server.received() == []


def test_a_call_that_waits_for_an_answer_gives_up_its_place(team, flow, make_mcp_server):
    flow(make_mcp_server(in_turn(input_required(sure=form("Sure?")), said("Done."))), WORK, entry={"max_concurrent": 1})
    asking = team.start("flow")
    [item] = team.inbox()
    assert team.run("flow").output == "Done."
    inbox.answer(team.owner, item, "yes")
    assert team.finish(asking).output == "Done."


def test_a_server_that_keeps_failing_is_rested(team, flow, make_mcp_server, settings):
    settings.REST_AFTER_FAILURES = 2
    flow(make_mcp_server(lambda _: (503, b"Down")), WORK)
    assert [team.run("flow").error_code for _ in range(2)] == ["unavailable", "unavailable"]
    eventually(lambda: McpServer.objects.get().is_resting)


def test_a_stream_may_ask_for_any_pause(team, flow, make_mcp_server):
    def script(_):
        result = {"jsonrpc": "2.0", "id": server.requests[-1].json["id"], "result": said("Done.")}
        return sse(f"retry: {10**400}\n\n", f"retry: -{10**400}\n\n", result)

    server = make_mcp_server(script)
    flow(server, WORK)
    assert team.run("flow").output == "Done."
