"""A client that tries again must not run a skill twice."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from hosted.models import ChatTurn
from tests.harness.services import eventually
from tests.hosted import functions
from tests.hosted.chat.conftest import Chat
from tests.hosted.conftest import COUNTED
from workflows.models import Run

RETRY = {"X-Stainless-Retry-Count": "1"}


def test_the_clients_own_retry_after_a_timeout(client_of, http_client):
    name = uuid.uuid4().hex

    def open_the_gate_for_a_retry(request):
        if request.headers["X-Stainless-Retry-Count"] != "0":
            request.extensions["timeout"] = dict.fromkeys(request.extensions["timeout"], 60)
            functions.gates[name].set()

    with openai.DefaultHttpxClient(trust_env=False, event_hooks={"request": [open_the_gate_for_a_retry]}) as http:
        client = client_of("gated").with_options(http_client=http, timeout=0.5, max_retries=1)
        assert Chat(client).say(name) == COUNTED
    assert functions.calls[name] == Run.objects.count() == 1


@pytest.mark.parametrize("stream", [False, True])
def test_the_same_request_after_hanging_up_is_a_retry(client_of, stream):
    name = uuid.uuid4().hex
    chat = Chat(client_of("gated"))
    chat.messages = [{"role": "user", "content": name}]
    chat.client.chat.completions.create(model="any", messages=chat.messages, stream=True).close()
    eventually(ChatTurn.objects.filter(outcome="abandoned").exists)
    functions.gates[name].set()
    assert chat.send(stream=stream) == COUNTED
    assert functions.calls[name] == 1


def test_a_stopped_reply_is_followed_in_the_same_context(client_of):
    names = [uuid.uuid4().hex for _ in range(2)]
    chat = Chat(client_of("gated"))
    chat.messages = [{"role": "user", "content": names[0]}]
    chat.client.chat.completions.create(model="any", messages=chat.messages, stream=True).close()
    eventually(ChatTurn.objects.filter(outcome="abandoned").exists)
    for name in names:
        functions.gates[name].set()
    chat.messages.append({"role": "assistant", "content": "bef"})
    assert chat.say(names[1]) == COUNTED
    assert len(set(Run.objects.values_list("context_id", flat=True))) == 1


def test_a_lost_reply_is_given_again_but_a_repeat_runs_again(chat_with):
    first = chat_with("whoami").say("Hi")
    assert chat_with("whoami").say("Hi", extra_headers=RETRY) == first
    assert chat_with("whoami").say("Hi") != first
    assert chat_with("whoami", user="bob").say("Hi", extra_headers=RETRY) != first
    assert Run.objects.count() == 3


def test_a_retried_answer_does_not_answer_the_next_question(chat_with):
    chat = chat_with("order")
    chat.say("A hat")
    chat.say("M")
    chat.messages.pop()
    assert chat.send(extra_headers=RETRY) == "Which colour?"
    assert chat.say("red") == "A hat: M, red"


def test_the_retry_of_a_refused_request_does_not_get_an_older_reply(client_of, shop):
    client = client_of("whoami")
    older = Chat(client).say("Hi")
    shop.apply({"hosted": {"whoami": {"skills": ["whoami"], "enabled": False}}})
    with pytest.raises(openai.InternalServerError, match="switched off"):
        Chat(client).say("Hi")
    shop.apply({"hosted": {"whoami": {"skills": ["whoami"]}}})
    assert Chat(client).say("Hi", extra_headers=RETRY) != older


def test_an_idempotency_key(client_of):
    client = client_of("whoami", default_headers={"Idempotency-Key": "order-7"})
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: Chat(client).say("Hi"), range(4)))) == 1
    with pytest.raises(openai.BadRequestError, match="used with other messages"):
        Chat(client).say("Bye")
    assert Run.objects.count() == 1
