import re
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from plumbing.errors import Invalid
from tests.harness.agents import confirmations_in, confirming, task
from tests.harness.mcp_caller import FORMS, HANDSHAKE, STATELESS, TASKS, McpCaller, accepted, context_in, text_in
from tests.harness.repertoire import Repertoire
from tests.harness.sdk_agent import SdkAgent
from tests.harness.services import eventually
from tests.hosted.mcp.test_questions import follow_up_in, message_in, retry
from tests.hosted.mcp.test_tools import tools_of
from tests.hosted.mcp.test_waiting import PROGRESS, task_when

TOOL = "check-stock"


@pytest.fixture
def front(team):
    def front(agent, version=STATELESS, capabilities=None, **hosted):
        entry = {"card": agent.url}
        if hasattr(agent, "key"):
            team.apply({"credentials": {"key": {"type": "api_key", "secret": agent.key}}})
            entry["credential"] = "key"
        team.apply({"agents": {"inner": entry}, "hosted": {"front": {"agent": "inner"} | hosted}})
        return McpCaller(f"{team.url}/mcp/{team.slug}/front", team.client("front").key, version, capabilities)

    return front


@pytest.fixture
def repertoire(closing):
    return closing(SdkAgent(executor=Repertoire()))


def test_a_tool_takes_a_message_and_says_how_to_continue_the_conversation(front, repertoire, version):
    client = front(repertoire, version)
    assert tools_of(client)[TOOL]["inputSchema"]["required"] == ["message"]
    first = client.use(TOOL, {"message": "count"})
    assert text_in(first) == "Turn 1"
    context_id = context_in(first)
    assert text_in(client.use(TOOL, {"message": "count", "context_id": context_id})).startswith("Turn 2")
    assert text_in(client.use(TOOL, {"message": "count"})).startswith("Turn 1")


def test_every_kind_of_answer_comes_through(front, repertoire):
    client = front(repertoire)
    *progress, last = client.stream("tools/call", {"name": TOOL, "arguments": {"message": "report"}, "_meta": PROGRESS})
    assert [each["params"]["message"] for each in progress] == ["Reading", "Writing"]
    file, words, _ = last["result"]["content"]
    assert (file["resource"]["blob"], words["text"]) == ("AAE=", "One, two.")
    assert client.use(TOOL, {"message": "message"})["structuredContent"] == {"n": 1}
    assert client.use(TOOL, {"message": "echo"})["structuredContent"]["message"] == {"skillId": TOOL}
    for word, said in {"fail": "The shelf fell over.", "refuse": "Only sonnets are accepted."}.items():
        result = client.use(TOOL, {"message": word})
        assert (result["isError"], text_in(result)) == (True, said)
    assert text_in(client.use(TOOL)) == "Give a `message`, `data` or `files`."
    assert "Unknown field 'sku'" in text_in(client.use(TOOL, {"sku": "VIS-M6"}))


def test_the_agent_s_question_is_a_form_and_its_refusal_is_shown(front, repertoire):
    client = front(repertoire, capabilities=FORMS)
    asked = client.use(TOOL, {"message": "ask"})
    assert message_in(asked).startswith("Which size?")
    assert "A draft" in message_in(asked)
    assert "Size M" in text_in(retry(client, TOOL, asked, accepted(answer="size M")))


def test_each_question_that_the_agent_asks_at_once_is_an_input_request(front, make_agent):
    agent = make_agent(confirming("pay", "ship", "mail"))
    client = front(agent, capabilities=FORMS)
    asked = client.use("work", {"message": "Order it"})
    pay, ship, mail = asked["inputRequests"]
    assert asked["inputRequests"][ship]["params"]["message"].startswith("One moment.\nRun ship with {}?")

    def answer(responses):
        return client.use("work", inputResponses=responses, requestState=asked["requestState"])

    assert list(answer({ship: accepted(confirmed=True), pay: accepted()})["inputRequests"]) == [pay, mail]
    responses = dict.fromkeys([pay, ship, mail], accepted(confirmed=False))
    assert text_in(answer(responses)) == text_in(answer(responses)) == "Done."
    assert confirmations_in(agent) == [[("pay", False), ("ship", True), ("mail", False)]]


def test_a_task_s_questions_can_be_answered_apart_and_at_the_same_time(front, make_agent, quick_tasks):
    agent = make_agent(confirming("pay", "ship", "mail"))
    client = front(agent, capabilities=FORMS | TASKS)
    task_id = client.use("work", {"message": "Order it"})["taskId"]
    pay, ship, mail = task_when(client, task_id, status="input_required")["inputRequests"]

    def answer(key, confirmed):
        client.call("tasks/update", {"taskId": task_id, "inputResponses": {key: accepted(confirmed=confirmed)}})

    answer(pay, True)
    assert list(client.call("tasks/get", {"taskId": task_id})["inputRequests"]) == [ship, mail]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(answer, [pay, ship, mail, ship], [False, False, True, False]))
    task_when(client, task_id, status="completed")
    assert confirmations_in(agent) == [[("pay", True), ("ship", False), ("mail", True)]]


def test_each_answer_may_go_to_another_web_process(stack, make_agent):
    agent = make_agent(confirming("pay", "ship"))
    account = f"mcp-{uuid.uuid4().hex[:8]}"
    stack.run("account", "create", account, "--allow-network", f"127.0.0.1/32:{agent.port}")
    stack.apply(
        account, {"agents": {"inner": {"card": agent.url}}, "hosted": {"front": {"agent": "inner", "public": True}}}
    )
    second = stack.add_web()
    try:
        client = McpCaller(f"{stack.url}/mcp/{account}/front", capabilities=FORMS)
        asked = client.use("work", {"message": "Order it"})
        pay, ship = asked["inputRequests"]
        client.use("work", inputResponses={pay: accepted(confirmed=True)}, requestState=asked["requestState"])
        client.url = f"http://127.0.0.1:{second.port}/mcp/{account}/front"
        client.use("work", inputResponses={ship: accepted(confirmed=False)}, requestState=asked["requestState"])
        assert confirmations_in(agent) == [[("pay", True), ("ship", False)]]
    finally:
        stack.webs.pop().stop()


def test_after_a_handshake_each_question_is_a_request_on_the_stream(front, make_agent):
    agent = make_agent(confirming("pay", "ship"))
    client = front(agent, HANDSHAKE, FORMS)
    stream = client.stream("tools/call", {"name": "work", "arguments": {"message": "Order it"}})
    pay = next(stream)
    ship = next(stream)
    client.send(id=ship["id"], result=accepted(confirmed=True))
    client.send(id=pay["id"], result=accepted(confirmed=False))
    assert text_in(next(stream)["result"]) == "Done."
    assert confirmations_in(agent) == [[("pay", False), ("ship", True)]]


def test_without_forms_the_questions_come_one_at_a_time(front, make_agent):
    agent = make_agent(confirming("pay", "ship"))
    client = front(agent)
    first = client.use("work", {"message": "Order it"})
    assert re.findall(r"Run \w+", text_in(first)) == ["Run pay"]
    yes = follow_up_in(first) | {"answer": "yes"}
    second = client.use("continue_task", yes)
    assert re.findall(r"Run \w+", text_in(second)) == ["Run ship"]
    assert client.use("continue_task", yes) == second
    assert text_in(client.use("continue_task", follow_up_in(second) | {"answer": "no"})) == "Done."
    assert confirmations_in(agent) == [[("pay", True), ("ship", False)]]


def test_declining_one_of_the_questions_sends_the_agent_no_answer(front, make_agent):
    agent = make_agent(confirming("pay", "ship"))
    client = front(agent, capabilities=FORMS)
    asked = client.use("work", {"message": "Order it"})
    pay, ship = asked["inputRequests"]
    responses = {pay: accepted(confirmed=True), ship: {"action": "decline"}}
    result = client.use("work", inputResponses=responses, requestState=asked["requestState"])
    assert text_in(result) == "The task was canceled."
    eventually(lambda: agent.canceled)
    assert confirmations_in(agent) == []


def test_a_skill_of_the_agent_can_require_tasks(front, make_agent):
    agent = make_agent()
    assert front(agent, require_mcp_tasks=["work"]).error("tools/call", {"name": "work"})["code"] == -32021
    with pytest.raises(Invalid, match="wrok is not one of this agent's skills"):
        front(agent, require_mcp_tasks=["wrok"])


def test_a_request_to_sign_in_is_never_a_form(front, repertoire):
    client = front(repertoire, capabilities=FORMS)
    result = client.use(TOOL, {"message": "login"})
    assert text_in(result).startswith("Sign in first.")
    assert "Size S" in text_in(client.use("continue_task", follow_up_in(result) | {"answer": "size S"}))


def test_a_refused_answer_is_asked_for_again_with_the_reason(front, make_agent):
    def script(message):
        if message["parts"][0]["text"] == "XL":
            return 200, {"jsonrpc": "2.0", "id": 1, "error": {"code": -32602, "message": "That is no size."}}
        return task("input-required", said="Which size?")

    client = front(make_agent(script), capabilities=FORMS)
    asked = client.use("work", {"message": "A shirt"})
    assert message_in(retry(client, "work", asked, accepted(answer="XL"))) == "That is no size.\nWhich size?"


def test_canceling_a_task_reaches_the_agent(front, make_agent, quick_tasks):
    agent = make_agent(lambda message: task("working", said="Busy"))
    client = front(agent, capabilities=TASKS)
    named = {"taskId": client.use("work", {"message": "Go"})["taskId"]}
    eventually(lambda: client.call("tasks/get", named).get("statusMessage") == "Busy")
    client.call("tasks/cancel", named)
    eventually(lambda: agent.canceled)


def test_tools_have_names_that_models_take_and_show_no_inner_address(front, make_agent):
    agent = make_agent(skills=["look up", "look/up", "secret"])
    agent.card["skills"][0]["description"] = f"See {agent.url}/docs"
    client = front(agent, callers={"default": {"skills": ["secret"]}})
    assert list(tools_of(client)) == ["secret", "continue_task"]
    client = front(agent, callers={"default": {}})
    tools = tools_of(client)
    assert len(tools) == 4
    assert all(re.fullmatch(r"[\w-]+", name) for name in tools)
    assert str(agent.port) not in str(tools)
    client.use(next(iter(tools)), {"message": "Hi"})
    assert agent.messages[0]["metadata"] == {"skillId": "look up"}


def test_an_agent_with_no_skills_is_one_tool(front, make_agent):
    client = front(make_agent(skills=[]))
    assert tools_of(client)["front"]["description"] == "Does as the test says."
    assert text_in(client.use("front", {"message": "Hi"})) == "Hi"


def test_a_typed_skill_of_the_agent_takes_data(front, shop):
    inner = shop.client("both")
    client = front(inner)
    assert tools_of(client)["price"]["inputSchema"]["properties"]["data"]["required"] == ["sku", "quantity"]
    assert client.use("price", {"data": {"sku": "VIS-M6", "quantity": 5}})["structuredContent"] == {"cents": 40}
    assert client.use("price", {"sku": "VIS-M6", "quantity": 5})["structuredContent"] == {"cents": 40}
