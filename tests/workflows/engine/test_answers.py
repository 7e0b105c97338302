"""An agent's answer, reason or question arrives whole, in whatever shape the agent gives it."""

import base64
import threading
import time

import pytest

from tests.harness.agents import task
from tests.harness.services import eventually
from tests.hosted.test_relays import DONE, STREAMS, WORKING, artifact, calls, message, sse
from tests.workflows.building import define, in_turn, outbound, parked, said
from workflows.engine import human_input
from workflows.engine.agents import remote_stream, remote_task
from workflows.models import InboxItem
from workflows.runs import inbox

CALL = {"id": "call", "agent": "peer", "text": "Hi"}
OPENED = {"task": {"id": "t", "status": WORKING}}
ENDED = {"statusUpdate": {"taskId": "t", "status": DONE}}
QUOTE = {"artifactId": "q", "name": "quote", "parts": [{"data": {"total": 48}}], "metadata": {"rank": 1}}
TERMS = {"artifactId": "t", "name": "terms", "parts": [{"text": "Net 30"}, {"data": {"days": 30}}]}
TOTAL = {"type": "object", "required": ["total"]}


def streamer(make_agent, events, stored=None):
    agent = make_agent(**STREAMS)
    respond = agent.respond
    agent.tasks |= {"t": stored} if stored else {}
    agent.respond = lambda request: sse(events) if b"SendStreaming" in request.body else respond(request)
    return agent


def chunk(text, message_id="m", **more):
    return {"message": message(text) | {"messageId": message_id} | more}


def asking(*parts, state="input-required"):
    asked = task(state)
    asked["status"]["message"] = message("") | {"messageId": str(time.time()), "parts": list(parts)}
    return asked


def test_every_data_part_and_artifact_can_be_read(team, make_agent):
    agent = make_agent(lambda _: {"status": DONE, "artifacts": [QUOTE, TERMS]})
    define(team, CALL, {"id": "nap", "wait": "0.4s"}, agent=agent, output="{{ steps.call }}")
    seen = team.run("flow").output  # read after a replay
    assert seen["output"] == seen["data"] == [{"total": 48}, {"days": 30}]
    assert [(one["name"], one["metadata"], len(one["parts"])) for one in seen["artifacts"]] == [
        ("quote", {"rank": 1}, 1),
        ("terms", {}, 2),
    ]


def test_every_artifact_is_passed_on(team, make_agent):
    define(team, CALL, agent=make_agent(lambda _: {"status": DONE, "artifacts": [QUOTE, TERMS]}))
    got = team.client("front").send("Hi")["artifacts"]
    assert got == [QUOTE | {"artifactId": "result"}, TERMS | {"artifactId": "result-2"}]


def test_a_schema_picks_the_output_which_has_the_announced_media_type(team, make_agent):
    agent = make_agent(lambda _: {"status": DONE, "artifacts": [TERMS, QUOTE]})
    define(team, CALL, agent=agent, output_schema=TOTAL)
    assert team.run("flow").output == {"total": 48}
    terms, quote = team.client("front").send("Hi")["artifacts"]
    assert terms["parts"] == TERMS["parts"]
    assert quote["parts"] == [{"data": {"total": 48}, "mediaType": "application/vnd.dragoman.flow.output+json"}]


def test_every_data_part_of_a_caller_can_be_read(team):
    shown = {"id": "show", "set": ["{{ input }}", "{{ message.data }}"]}
    parts = [{"data": {"days": 30}}, {"data": {"total": 48}}]
    both = [part["data"] for part in parts]
    define(team, shown)
    assert team.client("front").send(*parts)["artifacts"][0]["parts"] == [{"data": [both, both]}]
    define(team, shown, input_schema=TOTAL)
    front = team.client("front")
    assert front.send(*parts)["artifacts"][0]["parts"] == [{"data": [{"total": 48}, both]}]
    typed = {"data": {"total": 1}, "mediaType": "application/vnd.dragoman.flow+json"}
    assert front.send(parts[1], typed)["artifacts"][0]["parts"][0]["data"][0] == {"total": 1}
    refusal = front.post("SendMessage", {"message": front.message(parts[1], parts[1])}).json()["error"]
    assert "There are 2 data parts" in refusal["message"]


def test_a_null_input_sends_no_part(team, make_agent):
    define(team, CALL | {"input": "{{ input.extra }}"}, agent=(agent := make_agent()))
    team.run("flow", {"extra": None})
    assert agent.messages[0]["parts"] == [{"text": "Hi"}]


@pytest.mark.parametrize(
    ("events", "stored", "text"),
    [
        ([chunk("The to"), chunk("tal")], None, "The total"),
        ([chunk("ha"), chunk("ha"), chunk("ha")], None, "hahaha"),
        ([chunk("It is", "1"), chunk(" 42", "2")], None, "It is 42"),
        ([chunk("a@example.com", "1"), chunk("b@example.com", "2")], None, "a@example.com\nb@example.com"),
        ([OPENED, chunk("4"), chunk("2"), ENDED], None, "42"),
        ([OPENED, chunk("It is"), chunk(" 42"), chunk("It is 42"), ENDED], None, "It is 42"),
        ([chunk("Paid."), chunk("Paid.")], None, "Paid."),
        ([chunk("1"), chunk("0"), chunk("10")], None, "1010"),
        ([OPENED, chunk("Looking it up...", "1"), chunk("42", "2"), ENDED], None, "42"),
        ([chunk('{"a"', "1"), chunk(":1}", "2")], None, '{"a":1}'),
        ([OPENED, chunk("The total "), chunk("is ")], {"status": DONE, "artifacts": [artifact("48")]}, "48"),
        (
            [
                {
                    "task": {
                        "id": "t",
                        "status": DONE,
                        "artifacts": [artifact("To: ", "ann@example.com", "b@example.com")],
                    }
                }
            ],
            None,
            "To: ann@example.com\nb@example.com",
        ),
        ([OPENED, chunk("Hm", "r", metadata={"agno_content_category": "reasoning"}), chunk("42"), ENDED], None, "42"),
        ([OPENED, chunk("42")], {"status": WORKING}, "42"),
        ([OPENED, chunk("42")], None, "42"),
        ([OPENED, chunk("Wait")], {"status": DONE, "artifacts": [artifact("42")]}, "42"),
        ([OPENED, {"artifactUpdate": {"artifact": artifact("12", "34")}}, ENDED], None, "12\n34"),
        ([{"task": {"id": "t", "status": DONE, "artifacts": [artifact("12", "34")]}}], None, "12\n34"),
        (
            [OPENED, {"artifactUpdate": {"artifact": artifact("12")}}],
            {"status": DONE, "artifacts": [artifact("12", "34")]},
            "1234",
        ),
    ],
)
def test_a_streamed_answer_is_put_together(team, make_agent, monkeypatch, events, stored, text):
    monkeypatch.setattr(remote_task, "CLOSING_MESSAGE_SECONDS", 0.2)
    define(team, CALL | {"timeout": "10s"}, agent=streamer(make_agent, events, stored))
    assert team.run("flow").output == text


def test_a_note_that_ends_the_stream_is_no_answer_if_the_task_goes_on(team, make_agent):
    agent = streamer(make_agent, [OPENED, chunk("Working on it")], {"status": WORKING})
    define(team, CALL, agent=agent)
    run = team.start("flow")
    eventually(lambda: len(calls(agent, "GetTask")) > 3)
    agent.tasks["t"] = {"status": DONE, "artifacts": [artifact("48")]}
    assert team.finish(run).output == "48"


def test_a_stream_is_kept_while_the_worker_has_room(team, make_agent, monkeypatch):
    monkeypatch.setattr(remote_stream, "STREAM_SECONDS", 0)

    def events():
        yield OPENED
        eventually(lambda: len(calls(agent, "GetTask")) > 1)
        yield {"artifactUpdate": {"artifact": artifact("Only in the stream")}}
        yield ENDED

    agent = streamer(make_agent, events(), {"status": WORKING})
    define(team, CALL, agent=agent)
    assert team.run("flow").output == "Only in the stream"


def test_a_stream_that_never_tells_of_the_end_is_left(team, make_agent, monkeypatch):
    monkeypatch.setattr(remote_stream, "STREAM_SECONDS", 0.1)
    over = threading.Event()

    def events():
        yield OPENED
        over.wait(60)

    stock = {"status": DONE | {"message": message("Task completed successfully")}, "history": [message("42")]}
    define(team, CALL, agent=streamer(make_agent, events(), stock))
    assert team.run("flow").output == "42"
    over.set()


def test_several_streamed_artifacts_are_each_relayed_once(team, make_agent):
    def update(artifact_id, text, append):
        named = artifact(text) | {"artifactId": artifact_id, "name": artifact_id}
        return {"artifactUpdate": {"artifact": named, "append": append}}

    events = [
        OPENED,
        update("a", "On", False),
        update("b", "Tw", False),
        update("a", "e", True),
        update("b", "o", True),
    ]
    define(team, CALL, agent=streamer(make_agent, [*events, ENDED]))
    front, texts = team.client("front"), {}
    for event in front.stream("SendStreamingMessage", {"message": front.message("Hi")}):
        if sent := event.get("artifactUpdate", {}).get("artifact"):
            texts[sent["artifactId"]] = texts.get(sent["artifactId"], "") + sent["parts"][0]["text"]
    assert texts == {"result": "One", "result-2": "Two"}


def test_a_retry_leaves_nothing_of_a_failed_relay(team, make_agent):
    drafts = [{"artifactUpdate": {"artifact": artifact("Draft") | {"artifactId": name}}} for name in "ab"]
    failed = {"statusUpdate": {"status": {"state": "TASK_STATE_FAILED"}}}
    tries = in_turn([OPENED, *drafts, failed], [chunk("Right")])
    agent = make_agent(**STREAMS)
    agent.respond = lambda request: sse(tries(request)) if request.json else agent.card
    define(team, CALL | {"retry": {"attempts": 2, "backoff": "0.5s"}}, agent=agent)
    artifacts = team.client("front").send("Hi")["artifacts"]
    assert [part["text"] for one in artifacts for part in one["parts"]] == ["Right", ""]


@pytest.mark.parametrize(
    "reply",
    [
        task("failed", {"text": "No stock"}),
        task("failed", {"text": "No stock"}, said="Task failed"),
        task("rejected", {"data": {"why": "No stock"}}),
        asking({"data": {"why": "No stock"}}, state="failed"),
        task("failed") | {"history": [message("No stock")]},
    ],
)
def test_the_reason_for_a_failure_is_kept(team, make_agent, reply):
    define(team, CALL, agent=make_agent(lambda _: reply))
    assert "No stock" in team.run("flow").error_message
    assert "No stock" in outbound("error")[0]


FORM, DRAFT = {"data": {"options": ["A", "B"]}}, {"raw": base64.b64encode(b"%PDF").decode(), "filename": "draft.pdf"}


def test_a_question_reaches_the_caller_with_its_data_and_files(team, make_agent):
    question = asking({"text": "Which?"}, FORM) | {"artifacts": [{"artifactId": "d", "parts": [DRAFT]}]}
    define(team, CALL | {"on_input": "caller"}, agent=make_agent(lambda _: question))
    assert team.client("front").send("Hi")["status"]["message"]["parts"] == [{"text": "Which?"}, FORM, DRAFT]


def test_a_question_reaches_the_inbox_with_its_data_and_files(team, make_agent):
    define(team, CALL, agent=make_agent(lambda _: asking({"text": "Which?"}, FORM, DRAFT)))
    team.start("flow")
    [item] = team.inbox()
    assert (item.message, item.parts[0].data, item.parts[1].filename) == ("Which?", FORM["data"], "draft.pdf")


def test_a_question_in_the_inbox_expires_with_its_steps_timeout(team, make_agent):
    agent = make_agent(lambda _: task("input-required", said="Which?"))
    define(team, CALL | {"timeout": "1s"}, agent=agent)
    assert team.run("flow").error_code == "expired"
    assert (InboxItem.objects.get().state, agent.canceled) == ("expired", [*agent.tasks])


def test_a_question_in_the_inbox_expires_after_thirty_days(team, make_agent):
    define(team, CALL, agent=make_agent(lambda _: task("input-required", said="Which?")))
    team.start("flow")
    [item] = team.inbox()
    assert round((item.expires_at - item.created_at).total_seconds() / 86_400) == 30


@pytest.mark.parametrize(
    ("answers", "response"),
    [
        (["Yes."], {"confirmed": True}),
        (["maybe", {}, "no"], {"confirmed": False}),
        ([{"confirmed": True, "payload": 5}], {"confirmed": True, "payload": 5}),
        ([{"id": "k", "name": "adk_request_confirmation", "response": {"confirmed": True}}], {"confirmed": True}),
    ],
)
def test_an_adk_confirmation_is_answered_with_a_function_response(team, make_agent, answers, response):
    call = {"id": "k", "name": "adk_request_confirmation"}
    arguments = {"originalFunctionCall": {"name": "refund", "args": {"amount": 5}}}
    asked = {"data": call | {"args": arguments}, "metadata": {"adk_type": "function_call", "adk_is_long_running": True}}
    agent = make_agent(in_turn(asking(asked), task("completed")))
    define(team, CALL | {"on_input": "caller"}, agent=agent)
    front = team.client("front")
    current = front.send("Hi")
    for answer in answers:
        assert said(current) == 'Run refund with {"amount":5}? Answer yes or no.'
        current = front.send(answer if isinstance(answer, str) else {"data": answer}, taskId=current["id"])
    expected = {"data": call | {"response": response}, "metadata": {"adk_type": "function_response"}}
    assert [sent["parts"] for sent in agent.messages[1:]] == [[expected]]


def test_a_langgraph_interrupt_is_asked_and_resumed(team, make_agent):
    interrupt = {"artifactId": "i", "name": "Interrupt", "parts": [{"data": {"id": "1", "value": "How many?"}}]}
    agent = make_agent(in_turn(task("input-required") | {"artifacts": [interrupt]}, task("completed")))
    define(team, CALL | {"on_input": "caller"}, agent=agent)
    front = team.client("front")
    asked = front.send("Hi")
    front.send({"data": {"count": 2}}, taskId=asked["id"])
    assert (said(asked), agent.messages[1]["parts"]) == ("How many?", [{"data": {"resume": {"count": 2}}}])


@pytest.mark.parametrize("is_answered", [False, True])
def test_an_agent_may_finish_by_itself_after_auth_required(team, make_agent, monkeypatch, is_answered):
    if is_answered:
        monkeypatch.setattr(human_input, "LOOK_SECONDS", (60, 60))
    agent = make_agent(lambda _: task("auth-required", said="Sign in"))
    define(team, CALL, agent=agent)
    run = team.start("flow")
    [item] = team.inbox()
    if is_answered:
        parked(run)
    agent.tasks = dict.fromkeys(agent.tasks, task("completed", {"text": "Booked"}))
    if is_answered:
        inbox.answer(team.owner, item, "Done")
    assert (team.finish(run).output, len(agent.messages)) == ("Booked", 1)
    assert InboxItem.objects.get().state == ("answered" if is_answered else "withdrawn")
    assert outbound("status") == ["auth-required", "completed"]


def test_a_question_that_follows_authentication_is_asked(team, make_agent):
    agent = make_agent(in_turn(task("auth-required", said="Sign in"), task("completed")))
    define(team, CALL, agent=agent)
    run = team.start("flow")
    [item] = team.inbox()
    agent.tasks = dict.fromkeys(agent.tasks, task("input-required", said="Which account?"))
    question = eventually(lambda: InboxItem.objects.exclude(pk=item.pk).first())
    inbox.answer(team.owner, question, "Savings")
    assert (team.finish(run).state, question.message) == ("completed", "Which account?")
    assert agent.messages[1]["parts"] == [{"text": "Savings"}]


def test_a_draft_is_shown_with_its_question_and_does_not_hide_the_last_word(team, make_agent):
    draft = {"text": "Pay 100"}
    agent = make_agent(in_turn(task("input-required", draft, said="OK?"), task("completed", draft, said="Not paid")))
    define(team, CALL, agent=agent)
    run = team.start("flow")
    [item] = team.inbox()
    inbox.answer(team.owner, item, "No")
    assert (item.message, team.finish(run).output) == ("OK?\nPay 100", "Not paid\nPay 100")


def test_an_answer_that_a_finished_task_refuses_is_not_needed(team, make_agent):
    refusal = (200, {"error": {"code": -32004, "message": "The task is over"}})
    agent = make_agent(in_turn(task("input-required", said="Sure?"), refusal))
    define(team, CALL, agent=agent)
    run = team.start("flow")
    [item] = team.inbox()
    agent.tasks = dict.fromkeys(agent.tasks, task("completed", {"text": "Booked"}))
    inbox.answer(team.owner, item, "Yes")
    assert team.finish(run).output == "Booked"
