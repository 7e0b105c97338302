"""What OpenAI's client sends to a hosted agent, and what it gets."""

import base64
import json
import uuid

import httpx
import openai
import pytest

from audit.models import Invocation
from tests.harness.services import eventually
from tests.hosted import functions
from tests.hosted.chat.conftest import Chat
from tests.hosted.conftest import COUNTED
from tests.workflows.recipes.stand_in import Model, calling, contents, events
from workflows.models import Run

PNG = base64.b64encode(b"\x89PNG" + bytes(range(256)) * 2000).decode()
HELLO = [{"role": "user", "content": "Hello"}]


def test_text_is_answered_and_audited(chat_with):
    chat = chat_with("echo")
    assert chat.say("Héllo \u2028 😀") == "Héllo \u2028 😀"
    assert chat.finish_reason == "stop"
    call = Invocation.objects.get(direction="inbound")
    assert (call.dialect, call.caller, call.skill, call.status) == ("oai", "default", "echo", "completed")


def test_text_and_progress_arrive_while_the_task_runs(client_of):
    name = uuid.uuid4().hex
    messages = [{"role": "user", "content": name}]
    text = ""
    with client_of("gated").chat.completions.stream(model="gated", messages=messages) as stream:
        for event in stream:
            if event.type == "content.delta":
                text += event.delta
            if text == "before ":
                functions.gates[name].set()
        assert stream.get_final_completion().choices[0].message.content == text == COUNTED


def test_images_and_files_go_both_ways(chat_with):
    content = [
        {"type": "text", "text": "Look"},
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}},
        {"type": "image_url", "image_url": {"url": "https://example.com/a(1).jpg"}},
        {"type": "file", "file": {"filename": "a [1].pdf", "file_data": "JVBERg=="}},
        {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "mp3"}},
    ]
    chat = chat_with("echo")
    assert chat.say(content).split("\n\n") == [
        "Look",
        f"![file](data:image/png;base64,{PNG})",
        "[file](https://example.com/a%281%29.jpg)",
        r"[a \[1\].pdf](data:application/pdf;base64,JVBERg==)",
        "[file](data:audio/mpeg;base64,AAAA)",
    ]
    chat.say("Thanks")
    assert len(set(Run.objects.values_list("context_id", flat=True))) == 1


def test_data_is_json_and_a_typed_skill_asks_for_what_it_lacks(chat_with, shop):
    chat = chat_with("price")
    assert "quantity" in chat.say('{"sku": "VIS-M6"}')
    assert json.loads(chat.say("5")) == {"cents": 40}

    shop.apply({"recipes": {"echo": {"compute": {"n": 1}, "text": "One."}}})
    assert chat_with("echo").say("Hi") == 'One.\n\n```json\n{"n":1}\n```'
    assert chat_with("echo", response_format={"type": "json_object"}).say("Hi") == '{"n":1}'


def test_the_agent_is_told_the_person_and_the_system_message(chat_with):
    chat = chat_with("whoami", user="ada", temperature=0.5, tools=[{"type": "function", "function": {"name": "f"}}])
    chat.messages.append({"role": "developer", "content": "Be brief."})
    assert json.loads(chat.say("Hi"))["metadata"] == {"user": "ada", "system": "Be brief."}


def test_text_that_a_model_replaces_is_followed_by_the_new_text(client_of, shop, closing):
    arrived = functions.gates[uuid.uuid4().hex]

    def after_the_first_words(request):
        arrived.wait(30)
        return "It is 4."

    first = events({"content": "Let me see."}, calling("whoami", {"message": "x"}), finish="tool_calls")
    model = closing(Model(first, after_the_first_words, "Bye."))
    shop.apply({"models": {"default": model.entry}, "recipes": {"echo": {"prompt": {"tools": ["whoami"]}}}})
    chat = Chat(client_of("echo"))
    text = ""
    for chunk in chat.client.chat.completions.create(model="any", messages=HELLO, stream=True):
        text += chunk.choices[0].delta.content or ""
        if text:
            arrived.set()
    assert text == "Let me see.\n\nIt is 4."
    chat.messages = [*HELLO, {"role": "assistant", "content": text}]
    chat.say("Thanks")
    assert contents(model.asked[-1]) == ["Hello", "It is 4.", "Thanks"]


def test_models_are_the_agent_and_the_skills_that_the_caller_may_use(client_of, shop):
    shop.apply({"hosted": {"both": {"skills": ["price", "greet"], "callers": {"few": {"skills": ["greet"]}}}}})
    client = client_of("both")
    assert [model.id for model in client.models.list()] == ["both", "both/price", "both/greet"]
    assert client.models.retrieve("both/price").owned_by == shop.slug
    assert Chat(client, model="both/greet").say("Ada") == "Hello, Ada"
    assert "Which skill" in Chat(client, model="both").say("Ada")
    with pytest.raises(openai.NotFoundError, match="Did you mean 'both/greet'"):
        Chat(client, model="both/gret").say("Ada")

    limited = client_of("both", "few")
    assert [model.id for model in limited.models.list()] == ["both"]
    with pytest.raises(openai.PermissionDeniedError):
        Chat(limited, model="both/price").say("Ada")


def test_a_failed_task_is_an_error_that_no_client_repeats(client_of):
    client = client_of("picky", max_retries=2)
    with pytest.raises(openai.BadRequestError, match="Not that") as whole:
        Chat(client).say("bad")
    with pytest.raises(openai.APIError, match="Not that") as streamed:
        Chat(client, stream=True).say("too bad")
    assert whole.value.type == streamed.value.type == "agent_error"
    assert Run.objects.count() == Invocation.objects.filter(direction="inbound").count() == 2


def test_keys_and_limits(client_of, shop):
    with pytest.raises(openai.AuthenticationError) as refused:
        client_of("echo", key="dgk_wrong").models.list()
    assert refused.value.code == "invalid_api_key"
    eventually(Invocation.objects.filter(status="rejected", dialect="oai").exists)

    shop.apply({"hosted": {"echo": {"skills": ["echo"], "callers": {"slow": {"rate_limit": "1/h"}}}}})
    chat = Chat(client_of("echo", "slow"))
    chat.say("One")
    with pytest.raises(openai.RateLimitError) as limited:
        chat.say("Two")
    assert int(limited.value.response.headers["Retry-After"]) > 3000


def with_part(part):
    return {"messages": [{"role": "user", "content": [part]}]}


def test_bad_requests_name_their_fault(shop):
    cases = [
        (b"{", None),
        ([], None),
        ({}, "messages"),
        ({"messages": "Hi"}, "messages"),
        ({"messages": [{"role": "user", "content": " "}]}, "messages"),
        ({"messages": [*HELLO, {"role": "assistant", "content": "So"}]}, "messages"),
        ({"messages": [{"role": "robot", "content": "Hi"}]}, "messages[0].role"),
        ({"messages": [{"role": "user", "content": 5}]}, "messages[0].content"),
        ({"messages": HELLO, "n": 2}, "n"),
        ({"messages": HELLO, "tool_choice": "required"}, "tool_choice"),
        (with_part({"type": "smell"}), "messages[0].content[0].type"),
        (with_part({"type": "file", "file": {"file_id": "f"}}), "messages[0].content[0].file.file_id"),
        (with_part({"type": "file", "file": {"file_data": "é"}}), "messages[0].content[0].file.file_data"),
        (with_part({"type": "image_url", "image_url": {"url": "a.png"}}), "messages[0].content[0].image_url.url"),
        (
            with_part({"type": "image_url", "image_url": "data:image/png;base64,%%%"}),
            "messages[0].content[0].image_url",
        ),
    ]
    headers = {"Authorization": f"Bearer {shop.client('echo').key}"}
    with httpx.Client(base_url=f"{shop.url}/openai/{shop.slug}/echo", headers=headers, trust_env=False) as http:
        for body, param in cases:
            reply = http.post("v1/chat/completions", content=body if isinstance(body, bytes) else json.dumps(body))
            assert reply.status_code == 400, body
            assert (reply.json()["error"]["type"], reply.json()["error"]["param"]) == ("invalid_request_error", param)
        assert http.post("responses").json()["error"]["code"] == "unknown_url"
        assert not Run.objects.exists()
        odd = {"messages": [{"role": "user", "content": "\0\ud800"}], "model": "\ud800"}
        assert (
            http.post("chat/completions", content=json.dumps(odd)).json()["choices"][0]["message"]["content"]
            == "\0\ud800"
        )


HISTORY = "\n### Chat History:\n<chat_history>\nUSER: Refund order 7\nASSISTANT: Done.\n</chat_history>"


def test_a_chat_windows_own_requests_run_nothing(chat_with):
    answers = {
        '### Task:\nName the chat. JSON format: { "title": "..." }' + HISTORY: '{"title": "Refund order 7"}',
        '### Task:\nTag the chat. JSON format: { "tags": ["a"] }' + HISTORY: '{"tags": []}',
        '### Task:\nSuggest. JSON format: { "follow_ups": ["a"] }' + HISTORY: '{"follow_ups": []}',
        "Provide a concise, 5-word-or-less title for the conversation.\nUser: Refund order 7\nAI: ": "Refund order 7",
    }
    for prompt, answer in answers.items():
        assert chat_with("echo").say(prompt) == answer
    with pytest.raises(openai.BadRequestError, match="the chat window itself"):
        chat_with("echo").say("### Task:\nSomething new." + HISTORY)
    with pytest.raises(openai.BadRequestError, match="the chat window itself"):
        chat_with("echo").say("Name this: refund order 7", extra_headers={"X-Chat-Task": "title_generation"})
    assert not Run.objects.exists()

    own = "### Task:\nRefund order 7"
    assert chat_with("echo").say(own, extra_headers={"X-Chat-Task": ""}) == own
