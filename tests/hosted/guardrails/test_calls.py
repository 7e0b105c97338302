"""Guardrails on a run's own calls, on their replies, and on what the run gives its caller."""

import json
import threading

import pytest

from audit.models import Invocation
from tests.harness import tool_servers
from tests.harness.agents import task
from tests.harness.services import eventually, free_port
from tests.hosted.conftest import answer, said, state, streamed_text
from tests.hosted.guardrails.conftest import (
    CARD,
    MARK,
    PLAIN_CARD,
    StreamingAgent,
    assert_no_card_is_stored,
    encoded,
    fired,
)
from tests.workflows.building import in_turn
from tests.workflows.recipes.stand_in import Model, calling, contents, error, events
from workflows.models import Run
from workflows.runs import actions
from workflows.runs.exchanges import stored_bodies

CHUNKS = ("Your card is ", "4242 42", "42 4242", " 4242", ", thanks")
WHOLE = f"Your card is {MARK}, thanks"
IN_REPLY = "cards/reply/redacted/card_number"


def relay(team, agent, entry=None, hosted=None, **step):
    """The workflow `flow` calls the agent. It is hosted as `front`, and the agent has the gateway `gate`."""
    steps = [{"id": "call", "agent": "peer", "text": "{{ message.text }}"} | step]
    team.apply(
        {
            "agents": {"peer": {"card": agent.url} | (entry or {})},
            "workflows": {"flow": {"steps": steps}},
            "hosted": {"front": {"skills": ["flow"]} | (hosted or {}), "gate": {"agent": "peer"} | (hosted or {})},
        }
    )


def prompt(team, model, guardrails, **recipe):
    team.apply(
        {
            "models": {"default": model.entry | {"guardrails": guardrails}},
            "recipes": {"think": {"prompt": {}} | recipe},
            "hosted": {"chat": {"skills": ["think"]}},
        }
    )


def service(team, server, guardrails, **http):
    team.apply({"recipes": {"call": {"http": {"base_url": server.url} | http, "guardrails": guardrails}}})


def stream(caller, text="Hi"):
    return caller.stream("SendStreamingMessage", {"message": caller.message(text)})


# Agents and gateways


@pytest.mark.parametrize("name", ["front", "gate"])
def test_an_agent_is_sent_no_value(guarded, make_agent, name):
    agent = make_agent()
    relay(guarded, agent, {"guardrails": ["cards"]}, metadata={"note": "{{ message.metadata.note }}"})
    guarded.client(name).send(CARD, metadata={"note": CARD})
    [message] = agent.messages
    assert (message["parts"], message["metadata"]) == ([{"text": MARK}], {"note": MARK})
    assert fired("outbound") == ["cards/request/redacted/card_number"]


@pytest.mark.parametrize("name", ["front", "gate"])
def test_a_blocked_request_is_recorded_and_never_sent(guarded, make_agent, name):
    agent = make_agent()
    relay(guarded, agent, {"guardrails": ["no-cards"]})
    assert said(guarded.client(name).send(CARD)).startswith("The task failed: guardrail_blocked.")
    assert not agent.messages
    call = Invocation.objects.get(direction="outbound")
    assert (call.status, call.guardrails) == ("rejected", "no-cards/request/blocked/card_number")


@pytest.mark.parametrize("name", ["front", "gate"])
def test_a_streamed_reply_is_redacted_across_chunks_and_still_streams(guarded, closing, name):
    has_begun = threading.Event()
    waits = []
    agent = closing(StreamingAgent(*CHUNKS[:2], lambda: waits.append(has_begun.wait(20)), *CHUNKS[2:]))
    relay(guarded, agent, {"guardrails": ["cards"]})
    seen = []
    for event in stream(guarded.client(name)):
        seen.append(event)
        if streamed_text(seen):
            has_begun.set()
    assert waits == [True]
    assert streamed_text(seen) == WHOLE
    updates = [event["artifactUpdate"] for event in seen if "artifactUpdate" in event]
    assert all(update.get("append") for update in updates[1:])
    assert_no_card_is_stored()
    assert fired("outbound") == [IN_REPLY]


@pytest.mark.parametrize("name", ["front", "gate"])
def test_a_hosted_agent_gives_its_caller_no_value(guarded, closing, name):
    relay(guarded, closing(StreamingAgent(*CHUNKS)), hosted={"guardrails": ["cards"]})
    seen = list(stream(guarded.client(name)))
    assert streamed_text(seen) == WHOLE
    assert "4242 42" not in json.dumps(seen)
    assert fired("inbound") == [IN_REPLY]


@pytest.mark.parametrize("name", ["front", "gate"])
@pytest.mark.parametrize("place", ["entry", "hosted"])
def test_a_blocked_stream_ends_before_the_value(guarded, closing, name, place):
    relay(guarded, closing(StreamingAgent(*CHUNKS)), **{place: {"guardrails": ["no-cards"]}})
    seen = list(stream(guarded.client(name)))
    assert streamed_text(seen) == "Your card is "
    assert "guardrail_blocked" in said(seen[-1]["statusUpdate"])
    assert "no-cards/reply/blocked/card_number" in fired("inbound") + fired("outbound")


@pytest.mark.parametrize("name", ["front", "gate"])
def test_a_polled_task_is_redacted_at_each_look(guarded, make_agent, name):
    class Growing(dict):
        """Each look at the task finds one more chunk."""

        looks = 0

        def __getitem__(self, task_id):
            self.looks += 1
            parts = [{"text": chunk} for chunk in CHUNKS[: self.looks]]
            return task("working" if self.looks < len(CHUNKS) else "completed", *parts)

    agent = make_agent(lambda _: task("working"))
    agent.tasks = Growing()
    relay(guarded, agent, {"guardrails": ["cards"]})
    assert streamed_text(stream(guarded.client(name))) == WHOLE
    assert_no_card_is_stored()


@pytest.mark.parametrize("name", ["front", "gate"])
def test_an_agents_questions_and_errors_are_redacted(guarded, make_agent, name):
    refusal = {"jsonrpc": "2.0", "id": 1, "error": {"code": -32602, "message": f"Bad {CARD}", "data": [CARD]}}
    agent = make_agent(
        in_turn(task("input-required", said=f"Is it {CARD}?"), task("failed", said=CARD), (200, refusal))
    )
    relay(guarded, agent, {"guardrails": ["cards"]}, on_input="caller")
    caller = guarded.client(name)
    asked = caller.send("Hi")
    assert said(asked) == f"Is it {MARK}?"
    assert state(caller.send("Yes", taskId=asked["id"])) == "failed"
    assert "4242 42" not in caller.post("SendMessage", {"message": caller.message("Hi")}).text
    assert_no_card_is_stored()


def test_a_fallback_gets_the_guardrails_of_what_it_stands_in_for(guarded, closing):
    spare = closing(Model("Done"))
    down = {"base_url": f"http://127.0.0.1:{free_port()}", "model": "m", "guardrails": ["cards"], "fallback": "spare"}
    guarded.apply({"models": {"default": down, "spare": spare.entry}, "recipes": {"think": {"prompt": {}}}})
    assert guarded.run("think", text=CARD).output == "Done"
    assert contents(spare.asked[0]) == [MARK]


@pytest.mark.parametrize("name", ["front", "gate"])
@pytest.mark.parametrize("word", ["kind", "rude"])
def test_nothing_is_streamed_before_a_judge_has_seen_all(guarded, closing, name, word):
    relay(guarded, closing(StreamingAgent("A ", f"{word} ", "reply")), hosted={"guardrails": ["tone"]})
    seen = list(stream(guarded.client(name)))
    assert streamed_text(seen) == {"kind": "A kind reply", "rude": ""}[word]
    assert "Be polite" not in json.dumps(seen)
    assert fired("inbound") == [{"kind": "", "rude": "tone/reply/blocked/judge"}[word]]


@pytest.mark.parametrize("on", ["entry", "hosted"])
def test_the_name_of_a_streamed_artifact_is_redacted(guarded, closing, on):
    agent = closing(StreamingAgent("Your ", "new ", "receipt", artifact_name=f"Card {CARD}"))
    relay(guarded, agent, **{on: {"guardrails": ["cards"]}})
    seen = list(stream(guarded.client("front")))
    assert streamed_text(seen) == "Your new receipt"
    assert f"Card {MARK}" in json.dumps(seen)
    assert CARD not in json.dumps(seen)


@pytest.mark.parametrize("on", ["entry", "hosted"])
def test_a_gateways_request_is_kept_when_a_completed_task_is_blocked(guarded, make_agent, on):
    guarded.set(keep_exchanges="failed")
    relay(guarded, make_agent(lambda _: task("completed", {"text": CARD})), **{on: {"guardrails": ["no-cards"]}})
    assert state(guarded.client("gate").send("What was asked")) == "failed"
    call = eventually(lambda: Invocation.objects.filter(direction="outbound", status="failed").first())
    assert b"What was asked" in stored_bodies(call)[0]


def test_a_gateways_judge_sees_each_turn(guarded, make_agent):
    agent = make_agent(in_turn(task("input-required", said="Which?"), task("completed", {"text": "Done"})))
    relay(guarded, agent, hosted={"guardrails": ["tone"]})
    caller = guarded.client("gate")
    assert state(caller.send("rude")) == "rejected"
    asked = caller.send("Hi")
    refusal = caller.post("SendMessage", {"message": caller.message("rude", taskId=asked["id"])})
    assert refusal.json()["error"]["message"] == "The guardrail tone blocked the request: Be polite."
    assert answer(caller.send("This", taskId=asked["id"])) == [{"text": "Done"}]
    assert [message["parts"][0]["text"] for message in agent.messages] == ["Hi", "This"]


def test_a_gateways_judge_sees_the_metadata_that_is_passed_on(guarded, make_agent):
    agent = make_agent()
    relay(guarded, agent, hosted={"guardrails": ["tone"]})
    caller = guarded.client("gate")
    request = {"message": caller.message("Hi", metadata={"note": "kind"}), "metadata": {"note": "rude"}}
    assert state(caller.call("SendMessage", request)["task"]) == "rejected"
    assert state(caller.send("Hi", metadata={"skillId": "Something rude"})) == "rejected"
    assert not agent.messages


def test_a_judge_does_not_wait_for_the_budget_that_the_judged_call_holds(guarded, make_agent, closing):
    verdict = {"type": "object", "properties": {"allow": {"type": "boolean"}}}
    guarded.apply(
        {
            "models": {"default": closing(Model('{"allow": true}')).entry | {"price": {"input": 1, "output": 1}}},
            "recipes": {"screen": {"prompt": {}, "output_schema": verdict}},
            "guardrails": {"tone": {"recipe": "screen", "direction": "reply"}},
        }
    )
    relay(guarded, make_agent(), {"price": {"call": 1}}, {"guardrails": ["tone"], "budget": {"cost": 1, "per": "day"}})
    assert state(guarded.client("gate").send("Hi")) == "failed"
    assert "its judge failed with budget_exceeded" in Run.objects.get().error_message


def test_a_runs_own_questions_and_failures_are_redacted(guarded):
    card = "4242 4242 {{ 4242 }} 4242"
    steps = [{"id": "ask", "ask": {"message": card}}, {"id": "stop", "fail": {"message": card}}]
    hosted = {"front": {"skills": ["flow"], "guardrails": ["cards"]}}
    guarded.apply({"workflows": {"flow": {"steps": steps}}, "hosted": hosted})
    caller = guarded.client("front")
    asked = caller.send("Hi")
    assert [said(each) for each in (asked, caller.send("Yes", taskId=asked["id"]))] == [MARK, MARK]


# Models


def test_a_model_is_sent_no_value_and_its_stream_is_redacted(guarded, closing):
    model = closing(Model(lambda _: events(*({"content": chunk} for chunk in CHUNKS))))
    prompt(guarded, model, ["cards"])
    caller = guarded.client("chat")
    assert streamed_text(stream(caller)) == WHOLE
    assert_no_card_is_stored()
    caller.send(CARD, {"raw": encoded(CARD), "filename": "a.txt"})
    assert contents(model.asked[1])[0].count(MARK) == 2
    assert fired("outbound")[1] == f"cards/request/redacted/card_number {IN_REPLY}"


def test_a_tool_call_stays_json_and_a_models_error_is_redacted(guarded, closing):
    model = closing(Model(calling("echo", {"message": int(PLAIN_CARD)}), error(403, f"No {CARD}")))
    prompt(guarded, model, ["cards"], prompt={"tools": ["echo"]})
    assert MARK in guarded.run("think", text="Hi").error_message
    assert contents(model.asked[1])[-1] == MARK
    assert_no_card_is_stored()


def test_a_file_that_a_caller_gives_by_its_address_is_redacted_as_it_is_fetched(guarded, closing, make_server):
    model = closing(Model("Read"))
    prompt(guarded, model, [])
    guarded.set(webhook_networks=["127.0.0.0/8"])
    guarded.apply({"hosted": {"chat": {"skills": ["think"], "guardrails": ["cards"]}}})
    link = {"url": make_server(lambda _: CARD.encode()).url, "mediaType": "text/plain"}
    assert answer(guarded.client("chat").send(link)) == [{"text": "Read"}]
    assert MARK in contents(model.asked[0])[0]
    assert_no_card_is_stored()


def test_a_judge_may_ask_the_model_that_it_guards(guarded, closing):
    def reply(request):
        is_judging = "Judge" in contents(request)[0]
        return json.dumps({"allow": "rude" not in contents(request)[-1]}) if is_judging else "Hello"

    model = closing(Model(reply))
    prompt(guarded, model, ["tone"])
    verdict = {"type": "object", "properties": {"allow": {"type": "boolean"}}}
    guarded.apply({"recipes": {"screen": {"prompt": {"system": "Judge"}, "output_schema": verdict}}})
    assert guarded.run("think", text="Hi").output == "Hello"
    assert len(model.asked) == 3
    assert guarded.run("think", text="rude").error_code == "guardrail_blocked"
    assert len(model.asked) == 4


# HTTP recipes and MCP servers


def test_a_service_is_sent_no_value(guarded, make_server):
    server = make_server(lambda _: {})
    given = "{{ input.card }}"
    headers = {"X-Card": given, "X-Merchant": PLAIN_CARD}
    service(guarded, server, ["cards"], method="POST", path=given, query={"q": given}, headers=headers, body=[given])
    guarded.run("call", {"card": CARD})
    [request] = server.requests
    assert (request.json, request.headers["X-Card"], request.headers["X-Merchant"]) == ([MARK], MARK, PLAIN_CARD)
    assert request.path.count("redacted") == 2


def test_a_services_judge_sees_what_templates_put_in_the_headers(guarded, make_server):
    server = make_server(lambda _: {})
    service(guarded, server, ["tone"], headers={"X-Title": "{{ input.title }}", "X-Fixed": "rude"})
    assert guarded.run("call", {"title": "rude"}).error_code == "guardrail_blocked"
    assert not server.requests
    assert guarded.run("call", {"title": "kind"}).state == "completed"


@pytest.mark.parametrize(
    "reply",
    [
        (200, {"card": int(PLAIN_CARD)}, {"X-Card": CARD}),
        (200, CARD.encode(), {"Content-Type": "application/octet-stream"}),
        (200, f'{{"broken": "{CARD}'.encode(), {"Content-Type": "application/json"}),
        (400, b"x " * 243 + CARD.encode()),
    ],
    ids=["data", "file", "broken", "error"],
)
def test_a_services_reply_is_never_stored_with_a_value(guarded, make_server, reply):
    service(guarded, make_server(lambda _: reply), ["cards"], method="POST")
    guarded.run("call")
    assert fired("outbound") == [IN_REPLY]
    assert_no_card_is_stored()


@pytest.mark.parametrize(
    ("guardrail", "body", "mended", "output"),
    [
        ("no-cards", CARD, {"guardrails": {"no-cards": {"find": ["card_number"]}}}, MARK),
        ("tone", "rude", {"recipes": {"screen": {"compute": {"allow": True}}}}, "rude"),
    ],
)
def test_a_blocked_reply_is_checked_again_without_another_call(guarded, make_server, guardrail, body, mended, output):
    server = make_server(lambda _: [body])
    service(guarded, server, [guardrail], method="POST")
    run = guarded.run("call")
    assert run.error_code == "guardrail_blocked"
    run = guarded.finish(actions.resume_run(guarded.owner, run))
    assert run.error_code == "guardrail_blocked"
    guarded.apply(mended)
    assert guarded.finish(actions.resume_run(guarded.owner, run)).output == [output]
    assert len(server.requests) == 1
    assert_no_card_is_stored()


def test_a_run_that_is_parked_while_its_judge_waits_does_not_call_again(guarded, make_agent, closing):
    verdict = {"type": "object", "properties": {"allow": {"type": "boolean"}}}
    model = closing(Model(error(429, "Busy", {"Retry-After": "1"}), '{"allow": true}'))
    guarded.apply(
        {
            "models": {"default": model.entry},
            "recipes": {"screen": {"prompt": {}, "output_schema": verdict}},
            "guardrails": {"tone": {"recipe": "screen", "direction": "reply"}},
        }
    )
    agent = make_agent()
    relay(guarded, agent, {"guardrails": ["tone"]})
    assert guarded.run("flow", text="Hi").output == "Hi"
    assert Run.objects.get().fence > 1
    assert len(agent.messages) == 1


def test_a_tool_is_sent_no_value_and_gives_none(guarded, closing):
    server = closing(tool_servers.ScriptedServer(lambda _: tool_servers.said(CARD, structuredContent={"card": CARD})))
    steps = [{"id": "call", "mcp": "crm", "tool": "work", "input": {"q": "{{ message.text }}"}}]
    guarded.apply(
        {"mcp_servers": {"crm": {"url": server.url, "guardrails": ["cards"]}}, "workflows": {"flow": {"steps": steps}}}
    )
    assert guarded.run("flow", text="Hi").output == {"card": MARK}
    assert_no_card_is_stored()
    guarded.run("flow", text=CARD)
    assert server.received()[1]["arguments"] == {"q": MARK}
