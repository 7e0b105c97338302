import json
import threading
from concurrent.futures import ThreadPoolExecutor
from uuid import UUID

import pytest
from django.utils import timezone

from tests.dragoman.api.samples import BUNDLE, questioning
from tests.harness.services import eventually
from workflows.models import Run
from workflows.runs import reading


@pytest.fixture(autouse=True)
def bundle(team):
    team.apply(BUNDLE)


def start(api, name, **body):
    return api.ok("POST", "runs/?wait=30", {"name": name, "input": {"to": "Ana"}} | body)


def test_start_and_wait(api):
    awkward = {"z": "\0\ud800", "a": 2**70}
    run = api.ok("POST", "runs?wait=30", content=json.dumps({"name": "echo", "input": awkward}))
    assert (run["state"], repr(run["input"]), repr(run["output"])) == ("completed", repr(awkward), repr(awkward))
    assert [(step["path"], step["status"]) for step in run["steps"]] == [("echo", "completed")]
    assert api.ok("GET", f"runs/{run['id']}/") == run
    assert api.ok("GET", f"runs/{run['id']}/?payloads=false")["input"] is None


def test_text_and_files(api, team):
    team.apply({"recipes": {"back": {"compute": "{{ message.text }}", "files": "{{ message.files }}"}}})
    file = {"name": "a.txt", "media_type": "text/plain", "bytes": "aGk="}
    run = start(api, "back", text="hello", files=[file])
    assert (run["output"], run["files"]) == ("hello", [file])
    for bad in ("aGk", "a===", "a b="):
        api.refused(400, "POST", "runs/", {"name": "back", "files": [{"bytes": bad}]})


def test_bad_input_starts_nothing(api, team):
    team.apply({"recipes": {"typed": {"compute": 1, "input_schema": {"properties": {"n": {"type": "integer"}}}}}})
    assert api.refused(400, "POST", "runs/", {"name": "typed", "input": {"n": []}})["problems"][0]["path"][-1] == "n"
    assert "Did you mean 'echo'?" in api.refused(400, "POST", "runs/", {"name": "ecko"})["message"]
    api.refused(400, "POST", "runs/?wait=nan", {"name": "echo"})
    team.set(max_queued=0)
    assert api.post("runs/", json={"name": "echo"}).headers["Retry-After"]
    assert not Run.objects.exists()


def test_a_retried_start_runs_nothing_twice(api, team, make_agent):
    peer = make_agent()
    team.apply(
        {"agents": {"peer": {"card": peer.url}}, "workflows": {"pay": {"steps": [{"id": "a", "agent": "peer"}]}}}
    )
    key = {"Idempotency-Key": "order-1"}
    with ThreadPoolExecutor(6) as pool:
        made = list(pool.map(lambda _: api.ok("POST", "runs/?wait=30", {"name": "pay"}, headers=key), range(6)))
    assert {(run["id"], run["state"]) for run in made} == {(made[0]["id"], "completed")}
    assert len(peer.messages) == 1
    api.refused(409, "POST", "runs/", {"name": "pay", "input": 2}, headers=key)

    # A retry learns of its run, whatever would stop a new one.
    team.set(max_queued=0)
    team.apply({}, remove=[("workflows", "pay")])
    assert api.ok("POST", "runs/", {"name": "pay"}, headers=key)["id"] == made[0]["id"]


def test_waiting_holds_no_thread_and_no_connection(api, team):
    """More callers wait than PostgreSQL's pool has connections."""
    team.apply({"workflows": {"slow": {"steps": [{"id": "a", "wait": "1h"}]}}})
    run = api.ok("POST", "runs/?wait=0.05", {"name": "slow"})
    assert not run["ended_at"]

    def request_threads():
        return {thread for thread in threading.enumerate() if thread.name.startswith("ThreadPoolExecutor")}

    before = request_threads()
    with ThreadPoolExecutor(12, "caller") as pool:
        waits = [pool.submit(api.ok, "GET", f"runs/{run['id']}/?wait=50") for _ in range(12)]
        eventually(lambda: len(reading._watches.get(UUID(run["id"]), ())) == 12)
        eventually(lambda: request_threads() <= before, 10)
        api.ok("POST", f"runs/{run['id']}/cancel/")
        assert {wait.result()["state"] for wait in waits} == {"canceled"}
    api.refused(409, "POST", f"runs/{run['id']}/cancel/")


@pytest.mark.parametrize("path", ["runs/", "invocations/", "invocations/export/"])
@pytest.mark.parametrize("time", ["9999-12-31T23:59:59-05:00", "0001-01-01T00:00:00%2B05:00"])
def test_a_time_outside_the_calendar_is_refused(api, path, time):
    api.refused(400, "GET", f"{path}?until={time}")
    api.refused(400, "GET", f"{path}?since={time}")


def test_extreme_times_within_the_calendar_filter_rightly(api):
    run = start(api, "failing")
    found = api.ok("GET", "runs/?since=0001-01-01T00:00:00-23:00&until=9999-12-31T23:59:59%2B23:00")
    assert [each["id"] for each in found["results"]] == [run["id"]]


def test_resume(api, team):
    failed = start(api, "failing")
    assert (failed["state"], failed["error_message"]) == ("failed", "Step second: No Ana")
    team.apply({"workflows": {"failing": {"steps": [{"id": "first", "set": "{{ run.id }}"}]}}})
    resumed = api.ok("POST", f"runs/{failed['id']}/resume/?wait=30")
    assert resumed["output"] == resumed["resumed_from"] == failed["id"]
    api.refused(409, "POST", f"runs/{failed['id']}/resume/")


def test_an_approval(api):
    run = start(api, "review")
    [item] = api.ok("GET", f"inbox/?run_id={run['id']}")["results"]
    assert (run["waiting"], item["message"]) == (True, "Pay Ana?")
    assert api.ok("POST", f"inbox/{item['id']}/approve/", {"comment": "fine"})["state"] == "approved"
    assert api.ok("GET", f"runs/{run['id']}/?wait=30")["output"] == "fine"
    api.refused(409, "POST", f"inbox/{item['id']}/reject/")
    assert [len(api.ok("GET", f"inbox/{query}")["results"]) for query in ("", "?state=approved")] == [0, 1]


def test_a_question_for_the_caller(api):
    run = start(api, "asking")
    assert run["question"] == {"text": "Which colour for Ana?", "schema": None, "data": [], "files": []}
    assert api.ok("POST", f"runs/{run['id']}/answer/?wait=30", {"text": "blue"})["output"] == "blue"


def test_only_its_own_caller_answers_a_task(api, team):
    key = api.ok("POST", "hosted/desk/keys/")["key"]
    message = {"messageId": "1", "role": "ROLE_USER", "parts": [{"data": {"to": "Ana"}}]}
    params = {"message": message | {"metadata": {"skillId": "asking"}}}
    call = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": params}
    api.ok("POST", f"{team.url}/a2a/{team.slug}/desk", call, headers={"X-API-Key": key})
    [run] = api.ok("GET", "runs/?agent=desk&state=input-required")["results"]
    api.refused(409, "POST", f"runs/{run['id']}/answer/", {"text": "blue"})


def test_a_call_is_audited(api, team, make_agent):
    team.set(keep_exchanges="always")
    team.apply({"agents": {"peer": {"card": make_agent(questioning).url}}})
    api.refused(400, "POST", "agents/peer/call/", {"skill": "unknown"})
    run = api.ok("POST", "agents/peer/call/?wait=30", {"text": "{{ 1 + 1 }}", "skill": "work"})
    assert api.ok("POST", f"runs/{run['id']}/answer/?wait=30", {"input": {"n": 1}})["output"] == {"n": 1}

    second, first = api.ok("GET", f"invocations/?direction=outbound&run={run['id']}")["results"]
    assert (first["input_preview"], first["status"], second["status"]) == ("{{ 1 + 1 }}", "input-required", "completed")
    assert "SendMessage" in api.ok("GET", f"invocations/{first['id']}/exchange/")["request"]
    answer, start = api.ok("GET", f"invocations/?direction=inbound&kind=run&run={run['id']}")["results"]
    assert (start["caller"], start["status"], answer["status"]) == (run["caller"], "input-required", "completed")
    assert '"skill":"work"' in api.ok("GET", f"invocations/{start['id']}/exchange/")["request"]
    assert json.loads(api.get("invocations/export/?status=completed&kind=agent").text)["id"] == second["id"]
    assert len(api.get("invocations/export/?format=csv").text.splitlines()) == 5


def test_pages_lose_and_repeat_nothing(api, team):
    made = {str(team.start("echo").pk) for _ in range(7)}
    Run.objects.filter(pk__in=list(made)[:5]).update(created_at=timezone.now())
    pages = []
    for page in api.pages("runs/?limit=2&name=echo"):
        pages.append([run["id"] for run in page])
        team.start("echo")
    assert [len(page) for page in pages] == [2, 2, 2, 1]
    assert {run for page in pages for run in page} == made
    assert [page[0]["name"] for page in api.pages("workflows/?limit=1")] == ["asking", "failing", "review"]
    steps = api.pages(f"runs/{team.run('failing', {'to': 1}).pk}/steps/?limit=1")
    assert [page[0]["path"] for page in steps] == ["first", "second"]
