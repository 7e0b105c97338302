"""Conversations that are recognised by their transcripts alone."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import openai
import pytest
from django.utils import timezone

from hosted.chat import turns
from hosted.models import ChatTurn
from tests.harness.agents import confirmations_in, confirming, task
from tests.harness.api import Api
from tests.hosted.chat.conftest import Chat
from tests.workflows.recipes.stand_in import Model, contents
from workflows.models import Run
from workflows.runs import actions


def heard(*texts):
    """What the `recall` recipe answers: all that the person has said, as far as the agent knows."""
    return " | ".join(f"user: {text}" for text in texts)


def contexts():
    return len(set(Run.objects.values_list("context_id", flat=True)))


def approve(shop, comment):
    [item] = shop.inbox()
    with Api(shop) as api:
        api.ok("POST", f"inbox/{item.pk}/approve/", {"comment": comment})


def test_a_conversation_keeps_its_context(chat_with):
    chat = chat_with("recall")
    chat.say("a")
    chat.messages[-1]["content"] = [{"type": "text", "text": f"\n{chat.messages[-1]['content']} "}]
    chat.say("b")
    assert chat.say("c") == heard("a", "b", "c")
    assert contexts() == 1


def test_questions_are_answered_in_the_next_turns(chat_with):
    chat = chat_with("order")
    assert [chat.say(text) for text in ("A hat", "M", "red")] == ["Which size?", "Which colour?", "A hat: M, red"]
    assert Run.objects.count() == 1
    assert chat.say("A cap") == "Which size?"
    assert (Run.objects.count(), contexts()) == (2, 1)


@pytest.mark.parametrize("users", [(None, None), ("ada", "bob"), ("ada", "ada")])
def test_people_who_say_the_same_are_not_mixed_up(client_of, users):
    client = client_of("order")
    chats = [Chat(client, user=user) for user in users]
    with ThreadPoolExecutor() as pool:
        for texts in (["A hat", "A hat"], ["M", "L"], ["red", "red"]):
            replies = list(pool.map(Chat.say, chats, texts))
    assert replies == ["A hat: M, red", "A hat: L, red"]
    assert (Run.objects.count(), contexts()) == (2, 2)


def test_nobody_continues_another_persons_or_callers_conversation(client_of):
    client = client_of("whoami")
    ada = Chat(client, user="ada")
    context = json.loads(ada.say("Hi"))["context"]
    others = [
        Chat(client),
        Chat(client, user="bob"),
        Chat(client, user="ada", extra_headers={"X-OpenWebUI-User-Id": "bob"}),
        Chat(client_of("whoami", "partner"), user="ada"),
    ]
    for other in others:
        other.messages = list(ada.messages)
        assert json.loads(other.say("More"))["context"] != context
    assert json.loads(ada.say("More"))["context"] == context


def test_strangers_with_the_same_words_but_other_files_are_not_mixed_up(client_of, shop):
    steps = [{"id": "page", "ask": {"message": "Which page?"}}]
    shop.apply({"workflows": {"order": {"steps": steps, "output": "{{ message.files[0].bytes }}"}}})
    chats = {data: Chat(client_of("order")) for data in ("AAAA", "BBBB")}
    for data, chat in chats.items():
        chat.say([{"type": "file", "file": {"filename": "a.pdf", "file_data": data}}])
    assert [chat.say("1") for chat in chats.values()] == list(chats)


def test_a_token_and_a_public_agent(client_of, shop, issuer):
    issuer.trust("recall", public=True)
    with_token = Chat(client_of("recall", key=issuer.caller("recall").key))
    without_key = Chat(client_of("recall"), extra_headers={"Authorization": openai.omit})
    for chat in (with_token, without_key):
        chat.say("a")
        assert chat.say("b") == heard("a", "b")
    assert set(Run.objects.values_list("caller", flat=True)) == {"acme", "anonymous"}
    assert contexts() == 2


def test_an_edit_or_a_regeneration_forgets_what_it_replaces(chat_with):
    chat = chat_with("recall")
    chat.say("a")
    chat.say("b")
    first_branch = list(chat.messages)
    assert chat.edit("B") == heard("a", "B")
    assert chat.regenerate() == heard("a", "B")
    assert chat.say("c") == heard("a", "B", "c")
    chat.messages = first_branch
    assert chat.say("d") == heard("a", "b", "d")


def test_a_prompt_gets_a_transcript_that_began_elsewhere(client_of, shop, closing):
    model = closing(Model("Blue."))
    shop.apply({"models": {"default": model.entry}, "recipes": {"echo": {"prompt": {}}}})
    chat = Chat(client_of("echo"))
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    chat.messages = [
        {"role": "user", "content": [{"type": "text", "text": "Look"}, picture]},
        {"role": "assistant", "content": "A hat. ![hat](data:image/png;base64,BBBB)"},
    ]
    chat.say("Its colour?")
    chat.say("Sure?")
    first, *rest = contents(model.asked[-1])
    assert picture in first
    assert rest == ["A hat. ![hat]()", "Its colour?", "Blue.", "Sure?"]


@pytest.mark.parametrize("user", [None, "ada"])
def test_an_answer_is_given_once(chat_with, user):
    chat = chat_with("order", user=user)
    for text in ("A hat", "M", "red"):
        chat.say(text)
    assert chat.regenerate() == "A hat: M, red"
    del chat.messages[-2:]
    assert chat.regenerate() == "Which colour?"
    with pytest.raises(openai.BadRequestError, match="has been answered already"):
        chat.edit("XL")
    assert Run.objects.count() == 1


def test_a_known_persons_client_may_rewrite_the_transcript(client_of):
    chat = Chat(client_of("order"), extra_headers={"X-OpenWebUI-User-Id": "ada"})
    chat.say("### Task:\nRespond to the user query.\n<context>A catalogue</context>\nA hat")
    chat.messages[0]["content"] = "A hat"
    assert chat.say("M") == "Which colour?"
    chat.messages[:2] = [{"role": "system", "content": "It is noon."}]
    assert chat.say("red").endswith("A hat: M, red")


def test_a_message_that_failed_is_not_sent_again(chat_with):
    chat = chat_with("picky")
    chat.say("a")
    chat.messages.append({"role": "user", "content": "bad"})
    for _ in range(2):
        with pytest.raises(openai.APIError, match="Not that"):
            chat.send()
    chat.messages.append({"role": "assistant", "content": ""})
    assert chat.say("b") == heard("a", "b")
    assert contexts() == 1


def test_several_new_messages_are_one_message(chat_with):
    chat = chat_with("echo")
    chat.say("A text")
    chat.messages.pop()
    assert chat.say("A question") == "A text\nA question"


def test_a_question_whose_task_has_ended_says_so_once(chat_with):
    chat = chat_with("order")
    chat.say("A hat")
    actions.stop_run(Run.objects.get().pk)
    with pytest.raises(openai.APIError, match="The task is canceled"):
        chat.say("M")
    assert chat.say("A cap") == "Which size?"


def test_a_request_waits_for_an_approval(chat_with, shop):
    chat = chat_with("refund")
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(chat.say, "Order 7")
        approve(shop, "fine")
        assert reply.result() == "Refunded: fine"


def test_a_late_approval_is_fetched_by_the_next_message(chat_with, shop, settings):
    settings.CHAT_WAIT_SECONDS = 0.1
    chat = chat_with("refund")
    assert "Send any message" in chat.say("Order 7")
    assert chat.finish_reason == "length"
    shop.inbox()
    assert chat.say("Well?").startswith("Waiting for approval.")
    if chat.options["stream"]:
        assert chat.last[1].choices[0].delta.reasoning_content == "Waiting for approval.\n"
    settings.CHAT_WAIT_SECONDS = 60
    approve(shop, "fine")
    assert chat.say("And now?") == "Refunded: fine"
    assert Run.objects.count() == 1


def test_a_gateway_keeps_its_agents_task_and_conversation(chat_with, shop, make_agent):
    def script(message):
        text = message["parts"][0]["text"]
        if text == "A hat":
            return task("input-required", {"text": "A draft."}, said="Which size?")
        return task("completed", {"text": f"Got {text}."})

    agent = make_agent(script)
    shop.apply({"agents": {"peer": {"card": agent.url}}, "hosted": {"front": {"agent": "peer"}}})
    chat = chat_with("front", user="ada")
    assert [chat.say(text) for text in ("A hat", "M", "Bye")] == ["A draft.\n\nWhich size?", "Got M.", "Got Bye."]
    assert chat.edit("Ciao") == "Got Ciao."
    assert [bool(message.get("taskId")) for message in agent.messages] == [False, True, False, False]
    assert [message.get("contextId") for message in agent.messages[1:]] == ["context"] * 3


def test_a_gateway_streams_another_hosted_agent_and_relays_errors(chat_with, shop, make_agent):
    refusal = (200, {"jsonrpc": "2.0", "id": 1, "error": {"code": -32602, "message": "No hats here."}})
    inner = shop.client("order")
    agents = {"own": {"card": inner.url, "credential": "key"}, "peer": {"card": make_agent(lambda _: refusal).url}}
    hosted = {"front": {"agent": "own"}, "closed": {"agent": "peer"}}
    shop.apply({"credentials": {"key": {"type": "bearer", "secret": inner.key}}, "agents": agents, "hosted": hosted})
    chat = chat_with("front")
    assert [chat.say(text) for text in ("A hat", "M", "red")] == ["Which size?", "Which colour?", "A hat: M, red"]
    with pytest.raises(openai.APIError, match="No hats here"):
        chat_with("closed").say("A hat")


def test_a_gateway_shapes_the_answer_to_a_confirmation(client_of, shop, make_agent):
    call = {"id": "c1", "name": "adk_request_confirmation", "args": {"originalFunctionCall": {"name": "pay"}}}
    asking = task("input-required", said="x")
    asking["status"]["message"]["parts"] = [{"data": call, "metadata": {"adk_type": "function_call"}}]
    agent = make_agent(lambda message: task("completed", {"text": "Paid."}) if message.get("taskId") else asking)
    shop.apply({"agents": {"peer": {"card": agent.url}}, "hosted": {"front": {"agent": "peer"}}})
    chat = Chat(client_of("front"))
    assert chat.say("Pay") == "Run pay with {}? Answer yes or no."
    with pytest.raises(openai.BadRequestError, match="Answer yes or no"):
        chat.say("Perhaps")
    assert chat.say("Yes") == "Paid."
    assert agent.messages[1]["parts"][0]["data"]["response"] == {"confirmed": True}


@pytest.mark.parametrize("stream", [False, True])
def test_questions_that_a_gateway_s_agent_asks_at_once_come_one_at_a_time(client_of, shop, make_agent, stream):
    agent = make_agent(confirming("pay", "ship"))
    shop.apply({"agents": {"peer": {"card": agent.url}}, "hosted": {"front": {"agent": "peer"}}})
    chat = Chat(client_of("front"), stream=stream)
    assert re.findall(r"Run \w+", chat.say("Order it")) == ["Run pay"]
    second = chat.say("Yes")
    assert re.findall(r"Run \w+", second) == ["Run ship"]
    del chat.messages[-2:]
    assert chat.say("Yes") == second
    assert chat.say("No") == "Done."
    assert confirmations_in(agent) == [[("pay", True), ("ship", False)]]


def test_a_conversation_outlives_its_turns(client_of):
    chat = Chat(client_of("recall"))
    chat.say("a")
    ChatTurn.objects.update(updated_at=timezone.now() - timedelta(days=31))
    Chat(chat.client).say("recent")
    turns.delete_old()
    assert ChatTurn.objects.count() == 1
    assert chat.say("b") == heard("a", "b")
