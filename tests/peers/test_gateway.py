"""The same conversations, held directly and through a gateway, differ only in ids and times."""

import json
import re
import uuid
from difflib import unified_diff

import httpx
import httpx_sse
import pytest

from tests.harness.repertoire import Repertoire
from tests.harness.rpc import Rpc
from tests.harness.sdk_agent import KEY, KEY_HEADER, SdkAgent
from tests.harness.services import eventually
from tests.peers.conftest import served_by

UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?<=error_id: )\w+")
ID_KEYS = {"id", "taskId", "contextId", "messageId"}
METHODS = {
    "1.0": {"send": "SendMessage", "stream": "SendStreamingMessage", "get": "GetTask", "cancel": "CancelTask"},
    "0.3": {"send": "message/send", "stream": "message/stream", "get": "tasks/get", "cancel": "tasks/cancel"},
}


def comparable(value):
    """A value without its ids and times. A flag that is false is the same as one left out."""
    if isinstance(value, list):
        return [comparable(item) for item in value]
    if isinstance(value, dict):
        kept = {key: item for key, item in value.items() if key not in ID_KEYS and key != "timestamp"}
        return {comparable(key): comparable(item) for key, item in kept.items() if item not in (False, None, {}, [])}
    return UUID.sub("ID", value) if isinstance(value, str) else value


class Conversation:
    """Keeps every reply that it gets."""

    def __init__(self, url, headers, dialect, manner):
        self.url = url
        self.headers = headers | {"A2A-Version": dialect}
        self.dialect = dialect
        self.manner = manner
        self.heard = []
        self.task_id = self.context_id = None

    def call(self, method, params, headers=None):
        body = {"jsonrpc": "2.0", "id": 1, "method": METHODS[self.dialect][method], "params": params}
        with Rpc.http.stream("POST", self.url, json=body, headers=self.headers | (headers or {})) as response:
            if "event-stream" in response.headers["Content-Type"]:
                replies = [event.json() for event in httpx_sse.EventSource(response).iter_sse() if event.data]
            else:
                replies = [httpx.Response(200, content=response.read()).json()]
        for reply in replies:
            result = reply.get("result", {})
            said = result if self.dialect == "0.3" or "id" in result else next(iter(result.values()), {})
            self.task_id = said.get("id") or said.get("taskId") or self.task_id
            self.context_id = said.get("contextId") or self.context_id
        return replies

    def message(self, part, **fields):
        part = {"text": part} if isinstance(part, str) else part
        message = {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": [part]} | fields
        if self.dialect == "0.3":
            message |= {"kind": "message", "role": "user", "parts": [part | {"kind": next(iter(part))}]}
        return message

    def say(self, part, params=None, headers=None, **fields):
        self.heard.append(self.call(self.manner, {"message": self.message(part, **fields)} | (params or {}), headers))
        return self.heard[-1]

    def answer(self, part):
        return self.say(part, taskId=self.task_id, contextId=self.context_id)

    def transcript(self):
        return json.dumps(comparable(self.heard), indent=1, sort_keys=True).splitlines()

    def look(self):
        self.heard.append(self.call("get", {"id": self.task_id}))
        return self.heard[-1][0]["result"]


def with_the_sdk(talk):
    for word in ("report", "fail", "reject", "recite 30"):
        talk.say(word)
        talk.look()
    for word in ("message", "refuse", "crash"):
        talk.say(word)
    for opening in ("ask", "login"):
        talk.say(opening)
        talk.look()
        talk.answer("size M")
        talk.look()
    talk.say("count")
    talk.say("count", contextId=talk.context_id)
    own_context = str(uuid.uuid4())
    talk.say("count", contextId=own_context)
    talk.say("count", contextId=own_context)
    params = {"metadata": {"tenant": "a"}, "configuration": {"acceptedOutputModes": ["image/png"], "historyLength": 0}}
    talk.say("echo", params, {"A2A-Extensions": "urn:example:a"}, metadata={"k": 1}, extensions=["urn:example:b"])
    for words in ("linger", "linger stubbornly"):
        talk.call("send", {"message": talk.message(words), "configuration": {"returnImmediately": True}})
        eventually(lambda: "WORKING" in talk.call("get", {"id": talk.task_id})[0]["result"]["status"]["state"])
        talk.heard.append(talk.call("cancel", {"id": talk.task_id}))


def with_a_shouter(talk):
    talk.say("hello")
    talk.look()
    talk.say("again", contextId=talk.context_id)
    talk.say("Fail")
    talk.look()


def with_a_cashier(talk):
    talk.say("Refund me")
    call = talk.look()["status"]["message"]["parts"][0]["data"]
    response = {"id": call["id"], "name": call["name"], "response": {"confirmed": True}}
    talk.answer({"data": response, "metadata": {"adk_type": "function_response"}})
    assert "refunded" in str(talk.look()["artifacts"])


def with_strands(talk):
    with_a_shouter(talk)
    talk.say("Refund")
    [asked] = talk.look()["status"]["message"]["parts"][1]["data"]["interrupts"]
    talk.answer({"data": {"interruptResponse": {"interruptId": asked["interruptId"], "response": "yes"}}})
    assert "yes" in str(talk.look()["artifacts"])


def compare(team, card_url, converse, headers=None):
    agent = {"card": card_url} | ({"credential": "key"} if headers else {})
    credentials = {"key": {"type": "api_key", "secret": KEY}} if headers else {}
    team.apply({"credentials": credentials, "agents": {"peer": agent}, "hosted": {"front": {"agent": "peer"}}})
    gateway = team.client("front")
    card = httpx.get(f"{card_url}/.well-known/agent-card.json", trust_env=False).json()
    interface = card["supportedInterfaces"][0] if "supportedInterfaces" in card else card
    dialect = interface["protocolVersion"][:3]
    for manner in ("send", "stream"):
        direct = Conversation(interface["url"], headers or {}, dialect, manner)
        through = Conversation(gateway.url, gateway.headers, dialect, manner)
        converse(direct)
        converse(through)
        difference = "\n".join(unified_diff(direct.transcript(), through.transcript(), "direct", "gateway"))
        assert not difference, difference


def test_the_official_sdk(team, closing):
    agent = closing(SdkAgent(executor=Repertoire()))
    compare(team, agent.url, with_the_sdk, {KEY_HEADER: KEY})


@pytest.mark.parametrize(
    ("program", "converse"),
    [
        (["adk"], with_a_shouter),
        (["adk", "cashier"], with_a_cashier),
        (["strands"], with_strands),
        (["strands", "chunks"], with_strands),
    ],
)
def test_other_frameworks(team, program, converse):
    with served_by(*program) as url:
        compare(team, url, converse)
