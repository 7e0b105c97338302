"""What a gateway adds to its agent, and what it keeps apart. tests/peers/test_gateway.py shows that it is faithful."""

import threading
import uuid

import httpx
import pytest

from audit.models import Invocation
from dragoman.bundles.apply import switch
from plumbing.errors import Invalid
from registry import health
from registry.directory import Directory
from tests.harness.agents import task
from tests.harness.repertoire import Repertoire
from tests.harness.sdk_agent import KEY, SdkAgent
from tests.harness.services import eventually
from tests.hosted.conftest import Rest, answer, events_of, refusal, said, state, streamed_text
from workflows.models import Run
from workflows.runs import inbox


@pytest.fixture
def front(team):
    def front(agent, caller="default", entry=None, **hosted):
        agents = {"inner": {"card": agent.url} | (entry or {})}
        credentials = {}
        if hasattr(agent, "key"):
            credentials = {"key": {"type": "api_key", "secret": KEY}}
            agents["inner"]["credential"] = "key"
        team.apply({"credentials": credentials, "agents": agents, "hosted": {"front": {"agent": "inner"} | hosted}})
        return team.client("front", caller)

    return front


@pytest.fixture
def repertoire(closing):
    return closing(SdkAgent(executor=Repertoire()))


def card_of(caller):
    return httpx.get(f"{caller.url}/.well-known/agent-card.json", trust_env=False).json()


def test_the_card_is_the_agents_under_our_address_and_shows_no_inner_one(front, make_agent):
    agent = make_agent()
    extension = {"uri": "urn:example:maps", "params": {"tiles": f"{agent.url}/tiles", "spec": "https://example.com/m"}}
    agent.card |= {
        "description": f"Runs at 127.0.0.1:{agent.port}. See http://wiki.internal/orders.",
        "documentationUrl": f"{agent.url}/docs",
        "iconUrl": "https://example.com/icon.png",
        "provider": {"organization": "Acme", "url": "http://10.0.0.7"},
        "capabilities": {"extensions": [extension, {"uri": f"{agent.url}/extension"}]},
        "defaultInputModes": ["image/png"],
        "adminPanel": f"{agent.url}/admin",
    }
    agent.card["skills"][0] |= {"examples": ["Hi"], "outputModes": ["text/csv"]}
    caller = front(agent)
    card = card_of(caller)
    assert not [inner for inner in (f":{agent.port}", "wiki.internal", "10.0.0.7") if inner in str(card)]
    assert card["description"] == f"Runs at {caller.url}/. See {caller.url}/."
    assert (card["name"], card["defaultInputModes"], card["skills"]) == (
        "Scripted",
        ["image/png"],
        agent.card["skills"],
    )
    assert card["iconUrl"] == "https://example.com/icon.png"
    assert card["capabilities"]["extensions"][0]["params"]["spec"] == "https://example.com/m"
    assert card["capabilities"]["streaming"]
    assert card["signatures"]


def test_the_card_follows_an_accepted_change_and_not_a_held_one(front, make_agent, team):
    agent = make_agent()
    caller = front(agent)

    def check(**changes):
        agent.card |= changes
        directory = Directory(team.account)
        health.check(directory, directory.agents["inner"], lambda card: [])
        return card_of(caller)

    assert check(version="2")["version"] == "2"
    assert check(defaultOutputModes=["text/csv"])["defaultOutputModes"] == ["text/csv"]
    moved = [{"url": "http://127.0.0.2:9", "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}]
    assert check(version="3", supportedInterfaces=moved)["version"] == "2"


def test_an_answer_that_is_only_in_the_agents_history_is_the_runs_output(front, make_agent, team):
    history = [{"messageId": "m", "role": "ROLE_AGENT", "parts": [{"text": "Good day"}]}]
    caller = front(make_agent(lambda message: task("completed") | {"history": history}))
    assert "message" not in caller.send("Hello")["status"]
    assert team.finish(Run.objects.get()).output == "Good day"
    chat = {"model": "front", "messages": [{"role": "user", "content": "Hello"}]}
    reply = caller.http.post(
        f"{caller.url.replace('/a2a/', '/openai/')}/chat/completions", json=chat, headers=caller.headers
    )
    assert reply.json()["choices"][0]["message"]["content"] == "Good day"


def test_callers_cannot_reach_each_others_tasks_or_conversations(front, repertoire, team):
    first = front(repertoire, "first")
    second = team.client("front", "second")
    mine = first.send("count", messageId="same")
    remote = repertoire.stock.messages[0]
    assert {remote.task_id, remote.context_id, remote.message_id}.isdisjoint({mine["id"], mine["contextId"], "same"})
    for context_id in (mine["contextId"], remote.context_id):
        assert said(second.send("count", contextId=context_id)) == "Turn 1"
    for task_id in (mine["id"], remote.task_id):
        assert refusal(second, "GetTask", {"id": task_id}) == "TASK_NOT_FOUND"
        assert refusal(second, "SendMessage", {"message": second.message("count", taskId=task_id)}) == "TASK_NOT_FOUND"
    second.send("count", messageId="same")
    assert repertoire.stock.messages[-1].message_id != remote.message_id
    assert said(first.send("count", contextId=mine["contextId"])) == "Turn 2"

    named = [mine["id"], remote.task_id]
    for caller, reached in ((first, [remote.task_id]), (second, [])):
        referred = caller.send("refer", referenceTaskIds=named)
        assert [each for each in repertoire.stock.messages[-1].reference_task_ids if each in named] == reached
        assert referred["status"]["message"]["referenceTaskIds"] == named


def test_a_message_id_keeps_its_form(front, make_agent):
    agent = make_agent()
    caller = front(agent)
    given_uuid = str(uuid.uuid4())
    caller.send("Hi", messageId="order-7")
    caller.send("Hi", messageId=given_uuid)
    readable, opaque = (message["messageId"] for message in agent.messages)
    assert readable.startswith("order-7-")
    assert str(uuid.UUID(opaque)) == opaque != given_uuid


def test_faulty_references_are_refused_and_the_agents_own_are_mapped(front, make_agent):
    reply = task("completed", said="See there.")
    reply["status"]["message"]["referenceTaskIds"] = ["\ud800"]
    agent = make_agent(lambda message: reply)
    caller = front(agent)
    for named in (["\0"], ["x" * 201], ["x"] * 101):
        message = caller.message("Hi", referenceTaskIds=named)
        assert refusal(caller, "SendMessage", {"message": message}) == "INVALID_PARAMS"
    assert not agent.messages
    assert said(caller.send("Hi", referenceTaskIds=["x"] * 100)) == "See there."


def test_a_skill_that_the_agent_has_dropped_does_not_stop_the_switch(front, make_agent, team):
    agent = make_agent(skills=["read", "write"])
    caller = front(agent, "reader", callers={"reader": {"skills": ["read"]}})
    del agent.card["skills"][0]
    team.apply({"agents": {"inner": {"card": agent.url}, "other": {"card": agent.url}}})
    assert [skill["id"] for skill in card_of(caller)["skills"]] == ["write"]
    switch(team.owner, "hosted", "front", enabled=False)
    assert refusal(caller, "SendMessage", {"message": caller.message("Hi")}) == "UNAVAILABLE"
    with pytest.raises(Invalid, match="read is not one of"):
        team.apply({"hosted": {"front": {"agent": "other", "callers": {"reader": {"skills": ["read"]}}}}})


def test_a_limited_caller_may_name_only_its_skills(front, make_agent):
    agent = make_agent(skills=["read", "write"])
    caller = front(agent, "reader", callers={"reader": {"skills": ["read"]}})
    assert [skill["id"] for skill in caller.call("GetExtendedAgentCard", {})["skills"]] == ["read"]
    hidden = {"message": caller.message("Hi", metadata={"skillId": "read"}), "metadata": {"skill": "write"}}
    assert refusal(caller, "SendMessage", hidden) == "PERMISSION_DENIED"
    caller.send("Hi")
    [message] = agent.messages
    assert message["metadata"] == {"skillId": "read"}
    assert "contextId" not in message


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        ({}, "List at least one skill"),
        ({"agent": "iner"}, "no registered agent named iner"),
        ({"agent": "inner", "skills": ["x"]}, "lists none"),
        ({"agent": "inner", "callers": {"a": {"skills": ["wrok"]}}}, "wrok is not one of"),
    ],
)
def test_a_faulty_entry_is_refused(team, make_agent, entry, problem):
    with pytest.raises(Invalid, match=problem):
        team.apply({"agents": {"inner": {"card": make_agent().url}}, "hosted": {"front": entry}})


def test_an_agent_cannot_be_removed_from_behind_its_gateway(front, make_agent, team):
    front(make_agent())
    with pytest.raises(Invalid, match="no registered agent named inner"):
        team.apply({}, remove=[("agents", "inner")])


def test_a_plain_agent_gains_streams_repeats_lists_push_and_the_other_dialects(front, make_agent, make_server, team):
    team.set(webhook_networks=["127.0.0.0/8"])
    agent = make_agent(lambda message: task("working", {"text": "One "}))
    receiver = make_server(lambda request: {})
    caller = front(agent)
    params = {"message": caller.message("Go"), "configuration": {"taskPushNotificationConfig": {"url": receiver.url}}}
    stream = caller.stream("SendStreamingMessage", params)
    first = next(stream)
    rejoined = Rest(caller.url, caller.key).stream("SubscribeToTask", {"id": first["task"]["id"]})
    so_far = next(rejoined)
    [remote_id] = agent.tasks
    agent.tasks[remote_id] = task("completed", {"text": "One "}, {"text": "two"}, said="Done")
    assert streamed_text([first, *stream]) == streamed_text([so_far, *rejoined]) == "One two"

    assert answer(caller.call("SendMessage", params)["task"]) == [{"text": "One "}, {"text": "two"}]
    assert len(agent.messages) == 1
    assert [each["id"] for each in caller.call("ListTasks", {})["tasks"]] == [first["task"]["id"]]
    eventually(lambda: "TASK_STATE_COMPLETED" in str([request.json for request in receiver.requests]))

    agent.script = lambda message: task("completed", *message["parts"])
    legacy = caller.call("tasks/send", {"id": "mine", "message": {"role": "user", "parts": [{"text": "Hi"}]}})
    assert (legacy["id"], legacy["artifacts"][0]["parts"]) == ("mine", [{"type": "text", "text": "Hi"}])


def test_a_bare_message_reaches_each_dialect_and_stays_a_task_that_can_be_fetched(front, repertoire):
    caller = front(repertoire)
    message = {"messageId": str(uuid.uuid4()), "role": "user", "parts": [{"kind": "text", "text": "message"}]}
    assert caller.call("message/send", {"message": message})["kind"] == "message"
    [last] = events_of(caller, "tasks/sendSubscribe", {"id": "old", "message": message | {"messageId": None}})
    assert last["result"]["final"]
    assert last["result"]["status"]["message"]["parts"][0]["text"] == "Just this."
    assert [said(each) for each in caller.call("ListTasks", {})["tasks"]] == ["Just this."] * 2


def test_activated_extensions_and_an_unknown_error_code_come_back(front, make_agent):
    def script(message):
        if message["parts"][0]["text"] == "Fail":
            return 200, {"jsonrpc": "2.0", "id": 1, "error": {"code": 4711, "message": "No stock", "data": {"n": 0}}}
        reply = {"message": {"messageId": "m", "role": "ROLE_AGENT", "parts": [{"text": "Hi"}]}}
        return 200, {"jsonrpc": "2.0", "id": 1, "result": reply}, {"A2A-Extensions": "urn:example:a"}

    caller = front(make_agent(script))
    assert caller.post("SendMessage", {"message": caller.message("Hi")}).headers["A2A-Extensions"] == "urn:example:a"
    failed = caller.post("SendMessage", {"message": caller.message("Fail")}).json()
    assert failed["error"] == {"code": 4711, "message": "No stock", "data": {"n": 0}}
    eventually(lambda: not Invocation.objects.filter(ended_at=None).exists())
    assert sorted(Invocation.objects.values_list("direction", "status")) == [
        ("inbound", "completed"),
        ("inbound", "failed"),
        ("outbound", "completed"),
        ("outbound", "failed"),
    ]


def test_a_refused_answer_leaves_the_question_open(front, make_agent):
    def script(message):
        text = message["parts"][0]["text"]
        if text == "XXL":
            return 200, {"jsonrpc": "2.0", "id": 1, "error": {"code": -32602, "message": "No such size"}}
        return task("completed", {"text": text}) if "taskId" in message else task("input-required", said="Size?")

    caller = front(make_agent(script))
    asked = caller.send("Order")
    refused = caller.post("SendMessage", {"message": caller.message("XXL", taskId=asked["id"])}).json()
    assert refused["error"]["message"] == "No such size"
    assert said(caller.call("GetTask", {"id": asked["id"]})) == "Size?"
    assert answer(caller.send("M", taskId=asked["id"])) == [{"text": "M"}]


def refuse_from_now_on(agent, code):
    """The agent refuses all but `GetTask`."""
    respond = agent.respond
    refused = {"jsonrpc": "2.0", "id": 1, "error": {"code": code, "message": "Too late"}}
    agent.respond = lambda request: respond(request) if request.json["method"] == "GetTask" else refused


@pytest.mark.parametrize(("method", "code"), [("SendMessage", -32004), ("CancelTask", -32002)])
def test_a_task_that_went_on_without_its_answer_ends_as_the_agents_did(front, make_agent, method, code):
    agent = make_agent(lambda message: task("input-required", said="Size?"))
    caller = front(agent)
    asked = caller.send("Order")
    agent.tasks = dict.fromkeys(agent.tasks, task("completed", {"text": "Ordered the usual"}))
    refuse_from_now_on(agent, code)
    params = {"id": asked["id"], "message": caller.message("M", taskId=asked["id"])}
    assert caller.post(method, params).json()["error"] == {"code": code, "message": "Too late"}
    eventually(lambda: state(caller.call("GetTask", {"id": asked["id"]})) == "completed")
    assert answer(caller.call("GetTask", {"id": asked["id"]})) == [{"text": "Ordered the usual"}]
    eventually(lambda: not Invocation.objects.filter(ended_at=None).exists())


def test_a_task_that_the_agent_has_lost_can_be_canceled(front, make_agent):
    agent = make_agent(lambda message: task("input-required", said="Size?"))
    caller = front(agent)
    asked = caller.send("Order")
    refuse_from_now_on(agent, -32001)
    assert state(caller.call("CancelTask", {"id": asked["id"]})) == "canceled"


def test_a_task_that_is_authorised_elsewhere_goes_on(front, repertoire):
    caller = front(repertoire)
    asked = caller.send("consent")
    assert state(asked) == "auth-required"
    repertoire.stock.is_authorised = True
    eventually(lambda: said(caller.call("GetTask", {"id": asked["id"]})) == "Thank you.")


def test_a_task_that_asks_can_be_canceled(front, make_agent):
    agent = make_agent(lambda message: task("input-required", said="Size?"))
    caller = front(agent)
    assert state(caller.call("CancelTask", {"id": caller.send("Order")["id"]})) == "canceled"
    assert len(agent.canceled) == 1


def test_an_agent_that_is_briefly_away_is_tried_again(front, make_agent):
    replies = iter([(503, {}), (429, {}), task("completed", {"text": "At last"})])
    assert answer(front(make_agent(lambda message: next(replies))).send("Hi")) == [{"text": "At last"}]


def test_a_send_of_unknown_fate_is_not_repeated(front, make_agent):
    agent = make_agent(lambda message: None)
    failed = front(agent).send("Pay")
    assert "unknown_outcome" in said(failed)
    assert len(agent.messages) == 1


def test_the_trust_policy_applies(front, repertoire, team):
    caller = front(repertoire)
    team.set(trust_policy={"unknown": "approve"})
    stream = caller.stream("SendStreamingMessage", {"message": caller.message("message")})
    assert "task" in next(stream)
    assert said(next(stream)["statusUpdate"]) == "Waiting for approval."
    assert not repertoire.stock.messages
    inbox.approve(team.owner, team.inbox()[0])
    assert said([*stream][-1]["statusUpdate"]) == "Just this."

    team.set(trust_policy={"unknown": "deny"})
    assert "denied" in said(caller.send("message"))


def test_a_stream_may_be_longer_than_one_reply(front, repertoire, settings):
    settings.LIMIT_REPLY_BYTES = 200_000
    caller = front(repertoire)
    events = list(caller.stream("SendStreamingMessage", {"message": caller.message("recite 40 0.002 10000")}))
    assert sum("artifactUpdate" in event for event in events) == 40
    assert events[-2]["artifactUpdate"]["lastChunk"]


def test_a_hosted_agent_that_is_switched_off_takes_no_message_but_shows_its_tasks(front, make_agent):
    release = threading.Event()
    agent = make_agent(lambda message: release.wait(10) and task("completed", {"text": "Done"}))
    caller = front(agent)
    sending = threading.Thread(target=caller.send, args=["Hi"])
    sending.start()
    eventually(lambda: agent.messages)
    front(agent, enabled=False)
    assert refusal(caller, "SendMessage", {"message": caller.message("Hi")}) == "UNAVAILABLE"
    release.set()
    sending.join()
    assert state(caller.call("GetTask", {"id": Run.objects.get().task_id})) == "completed"


def test_an_answer_that_cannot_be_delivered_leaves_the_question_open(front, make_agent):
    agent = make_agent(
        lambda message: task("completed") if "taskId" in message else task("input-required", said="Size?")
    )
    caller = front(agent)
    asked = caller.send("Order")
    front(agent, entry={"enabled": False})
    refused = caller.post("SendMessage", {"message": caller.message("M", taskId=asked["id"])}).json()
    assert "could not be delivered: disabled" in refused["error"]["message"]
    front(agent)
    assert state(caller.send("M", taskId=asked["id"])) == "completed"


def test_a_fallback_takes_new_conversations_and_keeps_them(team, make_agent):
    first = make_agent(lambda message: (503, {}))
    second = make_agent()
    agents = {"first": {"card": first.url, "fallback": "second"}, "second": {"card": second.url}}
    team.apply({"agents": agents, "hosted": {"front": {"agent": "first"}}})
    caller = team.client("front")
    assert answer(caller.send("One", contextId="mine")) == [{"text": "One"}]
    first.script = second.script
    caller.send("Two", contextId="mine")
    assert (len(first.messages), len(second.messages)) == (1, 2)
