import json
import re

import pytest

from tests.harness.mcp_caller import FORMS, HANDSHAKE, accepted, text_in
from workflows.models import Run

YES_OR_NO = {"type": "object", "properties": {"answer": {"type": "boolean"}}, "required": ["answer"]}


def retry(client, tool, asked, response):
    return client.use(tool, inputResponses={"answer": response}, requestState=asked["requestState"])


def message_in(asked):
    return asked["inputRequests"]["answer"]["params"]["message"]


def follow_up_in(result):
    """The arguments that a result tells a model to send."""
    return json.loads(re.search(r"continue_task with (\{.*?\})", text_in(result))[1])


def test_a_retry_with_the_answer_continues_the_same_run_once(connect):
    client = connect(capabilities=FORMS)
    first = client.use("order")
    assert (first["resultType"], message_in(first)) == ("input_required", "Which part?")
    second = retry(client, "order", first, accepted(sku="VIS"))
    assert second["inputRequests"]["answer"]["params"] == {"message": "Are you sure?", "requestedSchema": YES_OR_NO}
    assert retry(client, "order", first, accepted(sku="VIS", answer=False)) == second
    result = retry(client, "order", second, accepted(answer=True))
    assert result["structuredContent"] == {"sku": "VIS", "sure": True}
    assert retry(client, "order", second, accepted(answer=False)) == result
    assert Run.objects.count() == 1


def test_a_missing_or_wrong_answer_is_asked_for_again(connect):
    client = connect(capabilities=FORMS)
    asked = client.use("order")
    assert client.use("order", requestState=asked["requestState"]) == asked
    assert retry(client, "order", asked, accepted()) == asked
    again = retry(client, "order", asked, accepted(sku="lower"))
    assert "Must be in the pattern" in message_in(again)
    assert message_in(retry(client, "order", again, accepted(sku="UPPER"))) == "Are you sure?"


@pytest.mark.parametrize("action", ["decline", "cancel"])
def test_declining_cancels_the_run(connect, action):
    client = connect(capabilities=FORMS)
    result = retry(client, "confirm", client.use("confirm"), {"action": action})
    assert (result["isError"], text_in(result)) == (True, "The task was canceled.")
    assert Run.objects.get().state == "canceled"


def test_a_state_serves_only_its_own_caller_tool_and_question(connect):
    client = connect(capabilities=FORMS)
    state = client.use("confirm")["requestState"]
    other = connect(capabilities=FORMS, caller="other")
    cases = [
        (other, "confirm", state),
        (client, "order", state),
        (client, "confirm", state + "0"),
        (client, "confirm", "x"),
    ]
    for sender, tool, given in cases:
        params = {"name": tool, "requestState": given, "inputResponses": {"answer": accepted(answer=True)}}
        assert sender.error("tools/call", params)["code"] == -32602
    assert Run.objects.get().state == "input-required"


def test_the_first_answer_may_come_with_the_call(connect):
    client = connect(capabilities=FORMS)
    assert client.error("tools/call", {"name": "order", "inputResponses": {"answer": 5}})["code"] == -32602
    assert not Run.objects.exists()
    result = client.use("order", inputResponses={"answer": accepted(sku="VIS", answer=True)})
    assert message_in(result) == "Are you sure?"


def test_after_a_handshake_questions_are_requests_on_the_stream(connect):
    client = connect(HANDSHAKE, FORMS)
    stream = client.stream("tools/call", {"name": "order"}, "r1")
    first = next(stream)
    assert (first["method"], first["params"]["message"]) == ("elicitation/create", "Which part?")
    assert client.send(id=first["id"], result=accepted(sku="VIS")).status_code == 202
    second = next(stream)
    assert client.send(id=first["id"], result=accepted(answer=False)).status_code == 202
    assert connect(HANDSHAKE, caller="other").send(id=second["id"], result=accepted(answer=False)).status_code == 400
    client.send(id=second["id"], result=accepted(answer=True))
    [last] = stream
    assert (last["id"], last["result"]["structuredContent"]) == ("r1", {"sku": "VIS", "sure": True})


@pytest.mark.parametrize("response", [{"error": {"code": -1, "message": "No"}}, {"result": accepted()}])
def test_a_response_with_no_answer_ends_the_call(connect, response):
    client = connect(HANDSHAKE, FORMS)
    stream = client.stream("tools/call", {"name": "confirm"})
    client.send(id=next(stream)["id"], **response)
    assert text_in(next(stream)["result"]) == "The task was canceled."


def test_a_form_that_stays_open_too_long_can_still_be_answered(connect, monkeypatch):
    monkeypatch.setattr("hosted.mcp.replies.FORM_SECONDS", 0)
    client = connect(HANDSHAKE, FORMS)
    question, last = client.stream("tools/call", {"name": "confirm"})
    client.send(id=question["id"], result=accepted(answer=True))
    task_id = follow_up_in(last["result"])["task_id"]
    assert client.use("continue_task", {"task_id": task_id})["structuredContent"] == {"sure": True}


@pytest.mark.parametrize("capabilities", [{}, {"elicitation": {"url": {}}}])
def test_without_forms_the_model_is_told_how_to_answer(connect, version, capabilities):
    client = connect(version, capabilities)
    first = client.use("order")
    assert first["isError"] is True
    assert text_in(first).startswith("Which part?\n")
    assert '"pattern":"^[A-Z]+$"' in text_in(first)
    answer = follow_up_in(first) | {"answer": '{"sku": "VIS"}'}
    second = client.use("continue_task", answer)
    assert client.use("continue_task", answer | {"answer": "no"}) == second
    assert "The open one is 2" in text_in(client.use("continue_task", {"task_id": answer["task_id"], "answer": "no"}))
    result = client.use("continue_task", follow_up_in(second) | {"answer": "yes"})
    assert result["structuredContent"] == {"sku": "VIS", "sure": True}
