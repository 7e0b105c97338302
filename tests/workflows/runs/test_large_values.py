"""Large values by each way in and out."""

import pytest

from hosted.models import Webhook
from tests.harness.agents import echo, task
from tests.harness.api import Api
from tests.harness.large import noise
from tests.harness.services import eventually
from tests.hosted.conftest import streamed_text
from tests.workflows.building import answer, define, in_turn, parked, said
from tests.workflows.recipes.stand_in import Model
from workflows.models import Payload, Run
from workflows.runs import actions, inbox

TEXT = f"é \0 {noise(400_000)}"
ROWS = [{"n": number, "name": f"№ {number}"} for number in range(20_000)]
CYRILLIC = "я" * 3_000_000  # 6 MB in UTF-8. Escaped, it would pass LIMIT_REQUEST_BYTES
COPY = {"id": "copy", "set": "{{ input }}"}


def same(one, other):
    """Keeps pytest from spending minutes on a diff."""
    return one == other


def send_utf8(client, text, **configuration):
    params = {"message": client.message(text), "configuration": configuration}
    body = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": params}
    return client.http.post(client.url, json=body, headers=client.headers)


def test_cyrillic_reaches_an_agent_a_webhook_and_the_caller_at_its_own_size(team, make_agent, make_server):
    team.set(webhook_networks=["127.0.0.0/8"])
    agent = make_agent()
    receiver = make_server(lambda _: {})
    define(team, {"id": "call", "agent": "peer", "text": "{{ input }}"}, agent=agent)
    reply = send_utf8(team.client("front"), CYRILLIC, historyLength=0, taskPushNotificationConfig={"url": receiver.url})
    assert same(answer(reply.json()["result"]["task"]), CYRILLIC)
    eventually(Webhook.objects.filter(due_at=None).exists)
    pushed = max((request.body for request in receiver.requests), key=len)
    for body in (agent.requests[-1].body, pushed, reply.content):
        assert same(body.count(CYRILLIC.encode()), 1)
        assert same(len(body) // 10_000, 600)


def test_cyrillic_reaches_a_model_unescaped(team, closing):
    model = closing(Model("Fine."))
    bundle = {"recipes": {"think": {"prompt": {}}}, "hosted": {"chat": {"skills": ["think"]}}}
    team.apply(bundle | {"models": {"default": model.entry}})
    client = team.client("chat")
    assert answer(send_utf8(client, CYRILLIC).json()["result"]["task"]) == "Fine."
    assert same(len(model.requests[-1].body) // 10_000, 600)

    context_id = client.send({"data": {"имя": "Аня"}})["contextId"]
    client.send("And?", contextId=context_id)
    assert model.asked[-1]["messages"][0]["content"] == '{"имя":"Аня"}'


@pytest.mark.parametrize(
    ("content_type", "spelled"),
    [
        (None, CYRILLIC),
        ("application/json; charset=UTF8", CYRILLIC),
        ("application/x-ndjson", CYRILLIC),
        ("multipart/form-data", CYRILLIC),
        ("application/json; charset=iso-8859-1", "\\u044f" * len(CYRILLIC)),
    ],
    ids=["json", "named utf-8", "json lines", "multipart", "latin-1"],
)
def test_cyrillic_in_an_http_recipes_json_is_escaped_only_outside_utf8(team, make_server, content_type, spelled):
    service = make_server(lambda _: {})
    item = {"note": {"text": "{{ input }}"}}
    body = [item] if content_type == "application/x-ndjson" else item
    http = {"base_url": service.url, "method": "POST", "headers": {"Content-Type": content_type}, "body": body}
    team.apply({"recipes": {"post": {"http": http}}})
    assert team.run("post", text=CYRILLIC).state == "completed"
    assert same(service.requests[0].body.count(f'{{"text":"{spelled}"}}'.encode()), 1)


def test_the_api_takes_and_shows_large_values(team):
    team.apply({"recipes": {"same": {"compute": "{{ input }}", "files": "{{ message.files }}"}}})
    api = Api(team)
    file = {"name": "scan.bin", "media_type": "image/png", "bytes": noise(400_000)}
    data = {"rows": ROWS, "text": TEXT}
    body = {"name": "same", "input": data, "files": [file]}
    run = api.ok("POST", "runs/?wait=30", body, headers={"Idempotency-Key": "once"})
    assert same([run["input"], run["output"], run["files"]], [data, data, [file]])
    assert api.ok("POST", "runs/", body, headers={"Idempotency-Key": "once"})["id"] == run["id"]
    [step] = api.ok("GET", f"runs/{run['id']}/steps/")["results"]
    assert same(step["outcome"], {"output": data, "files": [file]})


def test_a_stream_and_a_later_subscriber_get_large_values(team):
    define(team, {"id": "which", "ask": {"message": "{{ input }}?"}})
    client = team.client("front")
    asking = list(client.stream("SendStreamingMessage", {"message": client.message(TEXT)}))
    assert same(asking[0]["task"]["history"][0]["parts"], [{"text": TEXT}])
    assert same(said(asking[-1]["statusUpdate"]), f"{TEXT}?")

    task_id = asking[0]["task"]["id"]
    subscription = client.stream("SubscribeToTask", {"id": task_id})
    assert same(said(next(subscription)["task"]), f"{TEXT}?")
    answering = client.stream("SendStreamingMessage", {"message": client.message(TEXT[::-1], taskId=task_id)})
    assert same(streamed_text(answering), TEXT[::-1])
    assert same(streamed_text(subscription), TEXT[::-1])


def test_a_blocking_caller_gets_a_large_task_that_was_not_kept_in_memory(team, monkeypatch):
    monkeypatch.setattr("hosted.following.LARGEST_KEPT", 0)
    define(team, COPY)
    finished = team.client("front").send({"data": ROWS})
    assert same([finished["history"][0]["parts"][0]["data"], answer(finished)], [ROWS, ROWS])


def test_an_agents_large_question_is_answered_from_the_inbox(team, make_agent):
    agent = make_agent(in_turn(task("input-required", said=TEXT[4:]), echo))
    define(team, {"id": "call", "agent": "peer", "text": "go"}, agent=agent)
    run = team.start("flow")
    [item] = team.inbox()
    parked(run)
    assert item.message.startswith(TEXT[4:1000])
    inbox.answer(team.owner, item, TEXT)
    assert same(team.finish(run).output, TEXT)


@pytest.mark.parametrize("keep_seconds", [300, -1], ids=["kept in memory", "read again"])
def test_large_values_outlast_a_park_and_a_resume(team, make_agent, monkeypatch, keep_seconds):
    monkeypatch.setattr("workflows.engine.parked.KEEP_SECONDS", keep_seconds)
    agent = make_agent()
    call = {"id": "call", "agent": "peer", "input": {"rows": "{{ input }}"}}
    review = {"id": "review", "approval": {"message": "Well?"}}
    define(team, call, review, {"id": "end", "fail": {"message": "No."}}, agent=agent)
    run = team.start("flow", ROWS)
    [item] = team.inbox()
    parked(run)
    inbox.approve(team.owner, item, "")
    failed = team.finish(run)
    assert (failed.state, failed.fence > 1) == ("failed", True)

    define(team, call, review, agent=agent, output=["{{ input }}", "{{ steps.call.output.rows }}"])
    resumed = team.finish(actions.resume_run(team.owner, failed))
    assert same(resumed.output, [ROWS, ROWS])
    assert len(agent.messages) == 1
    assert [Payload.objects.filter(run=each).count() for each in Run.objects.all()] == [1, 1]
