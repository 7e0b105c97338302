"""A message that is sent again, and an id or words that are used again for a new one."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from hosted import repeats
from tests.hosted.conftest import answer, priced, state
from workflows.models import Run

PAYMENTS = """
workflows:
  pay:
    steps:
      - {id: account, ask: {message: "Which account?"}}
      - {id: sure, ask: {message: "Are you sure?"}}
      - {id: receipt, ask: {message: "With a receipt?"}}
    output: "{{ [steps.account.output, steps.sure.output, steps.receipt.output] | join(', ') }}"
hosted:
  pay: {skills: [pay]}
"""


def order(quantity):
    return {"data": {"sku": "VIS-M6", "quantity": quantity}}


def check_refused(caller, task, reason, *parts, request_metadata=None, **fields):
    params = {"message": caller.message(*parts, **fields), "metadata": request_metadata}
    error = caller.post("SendMessage", params).json()["error"]
    assert reason in error["message"]
    assert task["id"] in error["message"]
    info, violations = error.get("data") or error["details"]
    assert (info["reason"], violations["fieldViolations"][0]["field"]) == ("INVALID_PARAMS", "message.messageId")


def test_the_id_of_a_first_message_is_refused_for_another(caller_of):
    both = caller_of("both")
    first = both.send(order(5), messageId="1")
    check_refused(both, first, "other parts", order(500), messageId="1")
    check_refused(both, first, "another context", order(5), messageId="1", contextId="elsewhere")
    assert Run.objects.count() == 1
    same = {"messageId": "1", "contextId": first["contextId"], "metadata": {"skillId": "price", "attempt": 2}}
    assert both.send({"data": {"quantity": 5, "sku": "VIS-M6"}}, **same) == first


def test_the_id_of_a_first_message_is_refused_for_another_skill(caller_of):
    both = caller_of("both")
    first = both.send("Ada", messageId="1", metadata={"skillId": "greet"})
    hint = {"skillId": "price"}
    check_refused(both, first, "another skill", "Ada", messageId="1", metadata=hint)
    check_refused(both, first, "another skill", "Ada", messageId="1", request_metadata=hint)


def test_an_id_that_the_task_has_had_is_refused_for_an_answer(caller_of):
    price = caller_of("price")
    task = price.send("A price, please.", messageId="first")
    check_refused(price, task, "other parts", '{"quantity": 2}', taskId=task["id"], messageId="first")
    price.send('{"quantity": 2}', taskId=task["id"], messageId="second")
    check_refused(price, task, "other parts", "ECR-M6", taskId=task["id"], messageId="second")
    assert answer(price.send("ECR-M6", taskId=task["id"])) == [priced(16)]
    check_refused(price, task, "other parts", "VIS-M6", taskId=task["id"], messageId="second")


def test_of_two_messages_that_come_together_with_one_id_one_is_refused(shop):
    echo = shop.client("echo")

    def outcome(message_id, text):
        reply = echo.post("SendMessage", {"message": echo.message(text, messageId=message_id)}).json()
        return "refused" if "error" in reply else answer(reply["result"]["task"])[0]["text"]

    with ThreadPoolExecutor(2) as pool:
        for message_id in "12345678":
            assert list(pool.map(outcome, [message_id] * 2, "AB")) in (["A", "refused"], ["refused", "B"])


@pytest.fixture
def say(shop):
    """Sends words to one task in 0.1, with a JSON-RPC id, and gives its question or its result."""
    shop.apply(PAYMENTS)
    caller = shop.client("pay")

    def say(request_id, text):
        params = {"id": "task", "message": {"role": "user", "parts": [{"type": "text", "text": text}]}}
        body = {"jsonrpc": "2.0", "id": request_id, "method": "tasks/send", "params": params}
        task = caller.http.post(caller.url, json=body, headers=caller.headers).json()["result"]
        said = task["artifacts"][0] if state(task) == "completed" else task["status"]["message"]
        return said["parts"][0]["text"]

    return say


@pytest.mark.parametrize(
    "new_id", [lambda: 1, lambda: None, lambda: uuid.uuid4().hex], ids=["one id", "no id", "an id for each try"]
)
def test_0_1_a_retried_request_is_no_answer_but_yes_twice_is(say, new_id):
    for _ in range(3):
        assert say(new_id(), "Pay invoice 7") == "Which account?"
    assert say(new_id(), "Savings") == "Are you sure?"
    assert say(new_id(), "yes") == "With a receipt?"
    for _ in range(2):
        assert say(new_id(), "yes") == "Savings, yes, yes"


def test_0_1_a_client_with_an_id_for_each_message_can_retry_any(say):
    conversation = [
        ("Pay invoice 7", "Which account?"),
        ("Savings", "Are you sure?"),
        ("yes", "With a receipt?"),
        ("yes", "Savings, yes, yes"),
    ]
    for turn, (text, reply) in enumerate(conversation):
        assert say(turn, text) == reply
        for earlier in range(turn + 1):
            assert say(earlier, conversation[earlier][0]) == reply


def test_0_1_a_later_question_may_be_answered_with_the_first_words(say):
    say("a", "Savings")
    assert say("b", "The savings one") == "Are you sure?"
    assert say("c", "Savings") == "With a receipt?"


def test_0_1_a_task_that_began_with_yes_takes_yes_for_an_answer(say):
    assert say("a", "yes") == say("a", "yes") == "Which account?"
    assert say("b", "yes") == "Are you sure?"


def test_0_1_copies_of_an_answer_that_come_together_answer_one_question(say, monkeypatch):
    say("a", "Pay invoice 7")
    answer_once = repeats._answer_locked

    def overtaken(*arguments):
        monkeypatch.setattr(repeats, "_answer_locked", answer_once)
        assert say("second try", "Savings") == "Are you sure?"
        return answer_once(*arguments)

    monkeypatch.setattr(repeats, "_answer_locked", overtaken)
    assert say("first try", "Savings") == "Are you sure?"
