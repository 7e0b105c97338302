"""What Open WebUI adds to a person's words when a chat has attachments."""

import base64

import openai
import pytest

from tests.harness.agents import confirmations_in, confirming, task
from tests.hosted.chat.conftest import Chat
from tests.workflows.building import in_turn
from workflows.models import Run
from workflows.runs import actions

FILE_LIST = '<attached_files>\n<file type="file" id="7" url="7" name="a.png"/>\n</attached_files>\n\n'
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
DOCUMENTS = '<source id="1">Ask ada@example.com</source>'
PROMPT = f"### Task:\nRespond to the user query using the context.\n\n<context>\n{DOCUMENTS}\n</context>\n\n"
COUNTING = {
    "steps": [{"id": "count", "ask": {"message": "How many?", "schema": {"type": "integer"}}}],
    "output": "{{ steps.count.output + 1 }} with the spare",
}


def text(words):
    return {"type": "text", "text": words}


def counting_chat(client_of, shop, **hosted):
    guardrails = {
        "mail": {"find": ["email"], "action": "redact"},
        "badges": {"find": [{"pattern": "EMP-[0-9]+"}], "action": "block"},
    }
    hosted = {"count": {"skills": ["count"], **hosted}}
    shop.apply({"guardrails": guardrails, "workflows": {"count": COUNTING}, "hosted": hosted})
    chat = Chat(client_of("count"), user="ada")
    assert chat.say("Hats").startswith("How many?")
    return chat


def files_in_answer():
    answer = actions.event_log_of(Run.objects.get()).messages[-1]
    return {part.filename: base64.b64decode(part.raw).decode() for part in answer.parts if part.is_file}


@pytest.mark.parametrize(
    ("content", "files"),
    [
        (FILE_LIST + "3", {}),
        ([text(FILE_LIST), text("3"), IMAGE], {"": "\0\0\0"}),
        (PROMPT + "3", {"documents.txt": DOCUMENTS}),
        (PROMPT + FILE_LIST + "3", {"documents.txt": DOCUMENTS}),
        ([text(PROMPT + FILE_LIST), text("3"), IMAGE], {"documents.txt": DOCUMENTS, "": "\0\0\0"}),
    ],
)
def test_an_answer_is_the_persons_own_words(client_of, shop, content, files):
    assert counting_chat(client_of, shop).say(content) == "4 with the spare"
    assert files_in_answer() == files


def test_the_file_of_documents_is_screened(client_of, shop):
    assert counting_chat(client_of, shop, guardrails=["mail"]).say(PROMPT + "3") == "4 with the spare"
    documents = files_in_answer()["documents.txt"]
    assert documents.startswith('<source id="1">Ask ') and "ada@example.com" not in documents


def test_a_blocked_answer_is_not_sent_again_once_its_documents_are_gone(client_of, shop):
    chat = counting_chat(client_of, shop, guardrails=["badges"])
    with pytest.raises(openai.BadRequestError):
        chat.say(PROMPT + "EMP-7")
    chat.messages[-1]["content"] = "EMP-7"
    assert chat.say(PROMPT + "3") == "4 with the spare"


def test_an_answers_reply_is_regenerated_with_other_documents(client_of, shop):
    chat = counting_chat(client_of, shop)
    chat.say(PROMPT + "3")
    chat.messages[-2]["content"] = PROMPT.replace("Ask", "Tell") + "3"
    assert (chat.regenerate(), Run.objects.count()) == ("4 with the spare", 1)


def test_unknown_people_with_different_documents_never_share_a_task(client_of):
    one, other = Chat(client_of("order")), Chat(client_of("order"))
    one.say(PROMPT + "A hat")
    other.say(PROMPT.replace("Ask", "Tell") + "A hat")
    one.say("M")
    assert "Ask" in one.say("red")


@pytest.mark.parametrize("first_form", [FILE_LIST, PROMPT + FILE_LIST])
def test_an_answer_of_only_a_file_stays_in_its_task(client_of, first_form):
    chat = Chat(client_of("order"), user="ada")
    chat.say("A hat")
    assert chat.say(first_form) == "Which colour?"
    chat.messages[-2]["content"] = FILE_LIST
    assert chat.say("red").endswith(", red")
    assert Run.objects.count() == 1


def test_an_answer_may_mention_the_tag_that_ends_the_documents(client_of):
    chat = Chat(client_of("order"), user="ada")
    chat.say("A hat")
    chat.say("M")
    assert chat.say(PROMPT + "red, with no\n</context>\n\non it") == "A hat: M, red, with no\n</context>\n\non it"


def test_a_first_message_keeps_its_documents_but_not_the_list_of_files(client_of):
    Chat(client_of("recall")).say(PROMPT + FILE_LIST + f"What is {FILE_LIST}?")
    [message] = actions.event_log_of(Run.objects.get()).messages
    assert [part.text for part in message.parts] == [PROMPT + f"What is {FILE_LIST}?"]


def test_a_gateway_takes_documents_out_only_of_an_answer_that_it_must_read(client_of, shop, make_agent):
    plain = make_agent(in_turn(task("input-required", said="Which size?"), task("completed", {"text": "Done."})))
    adk = make_agent(confirming("pay"))
    agents = {"plain": {"card": plain.url}, "adk": {"card": adk.url}}
    shop.apply({"agents": agents, "hosted": {name: {"agent": name} for name in agents}})
    for name in agents:
        chat = Chat(client_of(name))
        chat.say("A hat")
        assert chat.say(PROMPT + "Yes") == "Done."
    assert plain.messages[1]["parts"] == [{"text": PROMPT + "Yes"}]
    assert confirmations_in(adk) == [[("pay", True)]]
