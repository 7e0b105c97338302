"""Workflows and prompts call the official SDK's server, in both generations."""

import base64
import json
import time

import httpx
import pytest

from registry.models import McpServer
from tests.harness import manual
from tests.harness.api import Api
from tests.harness.sdk_tool_server import SdkServer
from tests.harness.services import eventually
from tests.harness.tool_servers import HANDSHAKE, STATELESS
from tests.workflows.building import answer, outbound, parked, said
from tests.workflows.recipes.stand_in import Model, calling, contents
from workflows.engine.mcp import questions
from workflows.engine.worker import Worker
from workflows.models import InboxItem, Step
from workflows.runs import actions, inbox
from workflows.runs.step_state import state_of

BOOK = {"tool": "book", "input": {"place": "Roma"}}
only_in_a_session = pytest.mark.parametrize("crm", [HANDSHAKE], indirect=True)


def test_a_step_gets_the_structured_result_and_is_audited(team, crm, flow):
    team.set(keep_exchanges="always")
    step = {"tool": "find_customer", "input": {"name": "{{ input.who }}", "region": "Île"}}
    flow(crm, step, output="{{ steps.call.output.id }} {{ steps.call.output.name }}")
    listing = McpServer.objects.get().listing
    assert (listing.protocol_version, listing.name, listing.version) == (crm.version, "CRM", "3.1")

    run = team.run("flow", {"who": "Ana"})
    assert run.output == "7 Ana"
    assert crm.calls == [("Ana", "Île")]
    assert outbound("kind", "agent", "skill", "address", "status", "input_preview") == [
        ("mcp", "crm", "find_customer", crm.url, "completed", '{"name": "Ana", "region": "Île"}')
    ]
    [trace_id] = outbound("trace_id")
    assert any(trace_id in headers.get("traceparent", "") for _, headers in crm.requests)


@pytest.mark.parametrize("transport", [{"json_response": True}, {"stateless_http": True}])
def test_a_handshake_without_streams_or_without_a_session(team, closing, flow, transport):
    flow(closing(SdkServer(HANDSHAKE, **transport)), {"tool": "find_customer", "input": {"name": "Ana"}})
    assert team.run("flow").output == {"id": 7, "name": "Ana"}


def test_content_becomes_text_and_files(team, crm, flow):
    flow(crm, {"tool": "report"}, output={"text": "{{ steps.call.output }}", "files": "{{ steps.call.files }}"})
    output = team.run("flow").output
    assert output["text"] == "Here it is."
    image, sheet, link = output["files"]
    assert (image["media_type"], base64.b64decode(image["bytes"])) == ("image/png", b"PNG")
    assert (sheet["name"], base64.b64decode(sheet["bytes"]).decode()) == ("q 1.csv", "a,é")
    assert (link["name"], link["url"]) == ("full.pdf", "https://example.com/full.pdf")


def test_a_tools_error_fails_the_step_and_may_be_retried(team, crm, flow):
    flow(crm, {"tool": "find_customer", "input": {"name": "nobody"}, "retry": {"attempts": 2, "backoff": 0.01}})
    run = team.run("flow")
    assert run.error_code == "tool_error"
    assert "There is no such customer." in run.error_message
    assert outbound("status") == ["failed", "failed"]


def test_a_question_goes_to_the_inbox(team, crm, flow):
    flow(crm, BOOK)
    run = team.start("flow")
    [item] = team.inbox()
    assert (item.asker, item.message, item.schema["required"]) == ("crm", "How many guests at Roma?", ["guests"])
    if crm.version == STATELESS:
        parked(run)
    inbox.answer(team.owner, item, {"guests": 4})
    assert team.finish(run).output == {"result": "4 at Roma"}
    assert crm.calls == [("Roma", 4, False)]


def test_a_question_goes_to_the_caller_who_may_answer_in_words(team, crm, flow):
    flow(crm, BOOK | {"on_input": "caller"}, output="{{ steps.call.text }}")
    client = team.client("front")
    task = client.send("A table, please")
    assert said(task) == "How many guests at Roma?"
    task = client.send("a few", taskId=task["id"])
    assert "guests (required): a whole number" in said(task)
    assert answer(client.send("3", taskId=task["id"])) == "3 at Roma"


@pytest.mark.parametrize("on_input", ["inbox", "caller"])
def test_the_api_stops_waiting_at_a_question_and_not_just_after_its_answer(team, crm, flow, closing, on_input):
    flow(crm, BOOK | {"on_input": on_input})
    api = closing(Api(team))
    run = api.ok("POST", "runs/?wait=20", {"name": "flow"})
    assert run["waiting"]
    if on_input == "caller":
        run = api.ok("POST", f"runs/{run['id']}/answer/?wait=20", {"text": "2"})
    else:
        inbox.answer(team.owner, *team.inbox(), "2")
        run = api.ok("GET", f"runs/{run['id']}/?wait=20")
    assert run["state"] == "completed"


def test_a_caller_who_says_no_declines(team, crm, flow):
    flow(crm, BOOK | {"on_input": "caller"})
    client = team.client("front")
    task = client.send("No.", taskId=client.send("A table")["id"])
    assert "tool_error" in said(task)
    assert "decline" in outbound("error")[-1]
    assert crm.calls == []


@pytest.mark.parametrize("code", ["input_required", "rejected"])
def test_a_question_that_gets_no_answer_fails_the_step_with_no_doubt(team, crm, flow, code):
    flow(crm, BOOK | {"on_input": "fail" if code == "input_required" else "inbox"})
    run = team.start("flow")
    if code == "rejected":
        inbox.reject(team.owner, *team.inbox())
    run = team.finish(run)
    assert (run.error_code, crm.calls) == (code, [])
    assert not any(state_of(step.memo).outcome_unknown for step in Step.objects.all())


def test_an_answer_that_comes_after_the_servers_state_has_lapsed_still_counts(team, closing, flow):
    crm = closing(SdkServer(state_seconds=2))
    flow(crm, BOOK)
    run = team.start("flow")
    [item] = team.inbox()
    time.sleep(2.1)
    inbox.answer(team.owner, item, {"guests": 2})
    assert team.finish(run).output == {"result": "2 at Roma"}
    assert outbound("status") == ["input-required", "failed", "input-required", "completed"]
    assert InboxItem.objects.count() == 1


@only_in_a_session
def test_a_question_keeps_a_call_open_only_for_so_long(team, crm, flow, monkeypatch):
    monkeypatch.setattr(questions, "OPEN_CALL_SECONDS", 0.2)
    flow(crm, BOOK | {"on_input": "caller"})
    assert team.run("flow").error_code == "expired"
    assert not InboxItem.objects.filter(state="open").exists()


@only_in_a_session
@pytest.mark.parametrize("idempotent", [False, True])
def test_an_open_call_that_loses_its_worker_is_made_again_only_if_that_is_safe(team, crm, flow, idempotent):
    flow(crm, BOOK, entry={"idempotent": idempotent})
    run = team.start("flow")
    [first] = team.inbox()
    [execution] = [each for each in Worker.current()._capacity.executions() if each.lease.run_id == run.pk]
    execution.leave()
    eventually(InboxItem.objects.filter(pk=first.pk, state="withdrawn").exists)
    if idempotent:
        inbox.answer(team.owner, *team.inbox(), "2")
    assert team.finish(run).error_code == ("" if idempotent else "unknown_outcome")
    assert len(crm.calls) == (1 if idempotent else 0)


@only_in_a_session
def test_a_run_keeps_one_session_and_ends_it(team, crm, flow):
    def session(name):
        return {"id": name, "mcp": "crm", "tool": "session"}

    steps = [session("first"), {"id": "nap", "wait": 0.4}, session("second")]
    flow(crm, *steps, output=["{{ steps.first.text }}", "{{ steps.second.text }}"])
    first, second = team.run("flow").output
    assert first == second != team.run("flow").output[0]
    eventually(lambda: first in [headers["mcp-session-id"] for verb, headers in crm.requests if verb == "DELETE"])


@only_in_a_session
def test_calls_at_the_same_time_each_get_their_own_question(team, crm, flow):
    branches = {place: [{"id": place, "mcp": "crm", "tool": "book", "input": {"place": place}}] for place in "ab"}
    flow(crm, {"id": "first", "tool": "session"}, {"id": "both", "parallel": branches})
    run = team.start("flow")
    for guests, item in enumerate(team.inbox(2), 1):
        inbox.answer(team.owner, item, {"guests": guests})
    assert team.finish(run).state == "completed"
    assert sorted(crm.calls) == [("a", 1, False), ("b", 2, False)]


@only_in_a_session
def test_a_session_that_the_server_has_ended_is_opened_again(team, crm, flow):
    hold = {"id": "hold", "approval": {"message": "{{ steps.first.text }}"}}
    flow(crm, {"id": "first", "tool": "session"}, hold, {"id": "second", "tool": "session"})
    run = team.start("flow")
    [item] = team.inbox()
    httpx.delete(crm.url, headers={"Mcp-Session-Id": item.message}, trust_env=False).raise_for_status()
    inbox.approve(team.owner, item)
    assert team.finish(run).output["result"] not in ("", item.message)
    assert outbound("status") == ["completed", "completed"]


def test_a_cancel_reaches_the_tool(team, crm, flow):
    flow(crm, {"tool": "hang"})
    run = team.start("flow")
    eventually(lambda: crm.calls)
    actions.cancel_run(team.owner, run)
    eventually(lambda: crm.canceled)
    assert team.finish(run).state == "canceled"


def test_a_server_that_changes_its_generation_is_still_called(team, closing, flow):
    crm = closing(SdkServer())
    flow(crm, {"tool": "find_customer", "input": {"name": "Ana"}})
    crm.version = HANDSHAKE
    assert team.run("flow").output["id"] == 7
    assert len(crm.calls) == 1


def test_a_prompt_is_offered_the_tools_and_hears_of_their_errors(team, crm, closing):
    replies = [calling("crm_find_customer", {"name": name, "region": None}) for name in ("nobody", "Ana")]
    model = closing(Model(*replies, calling("crm_book", {"place": "Roma"}), "Booked."))
    team.apply(
        {
            "mcp_servers": {"crm": {"url": crm.url}},
            "models": {"default": model.entry},
            "recipes": {"help": {"prompt": {"tools": [{"mcp": "crm"}]}}},
            "hosted": {"chat": {"skills": ["help"]}},
        }
    )
    client = team.client("chat")
    task = client.send("Book for Ana")
    assert said(task) == "How many guests at Roma?"
    assert answer(client.send("2", taskId=task["id"])) == "Booked."

    offered = {tool["function"]["name"]: tool["function"] for tool in model.asked[0]["tools"]}
    assert list(offered) == ["crm_book", "crm_find_customer", "crm_hang", "crm_report", "crm_session"]
    assert offered["crm_find_customer"]["description"] == "Find a customer by name."
    assert offered["crm_find_customer"]["parameters"]["required"] == ["name"]
    failure, found, booked = map(json.loads, contents(model.asked[-1])[2::2])
    assert "There is no such customer." in failure["error"]
    assert (found, booked) == ({"id": 7, "name": "Ana"}, {"result": "2 at Roma"})


def test_the_guides_bundle_puts_a_tool_within_reach_of_an_a2a_client(team, crm):
    bundle = next(iter(manual.blocks("docs/guides/call-an-mcp-server.md"))).text
    assert len(bundle.splitlines()) < 10
    team.apply(bundle.replace("https://crm.example.com/mcp", crm.url))
    client = team.client("crm")
    for part in ({"data": {"name": "Ana"}}, '{"name": "Ana"}', "Ana"):
        assert answer(client.send(part)) == {"id": 7, "name": "Ana"}
