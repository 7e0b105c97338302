"""`now()` and `uuid()` give the same values when a run is replayed. A run is replayed each time that it wakes."""

import time
from uuid import UUID

from tests.workflows.building import define, in_turn, parked
from workflows.expressions import as_time
from workflows.models import Step
from workflows.runs import actions, inbox

BOTH = {"at": "{{ now() }}", "id": "{{ uuid() }}"}
REVIEW = {"id": "review", "approval": {"message": "Go on?"}}


def approve_and_finish(team, run):
    [item] = team.inbox()
    parked(run)
    inbox.approve(team.owner, item)
    return team.finish(run)


def post(url, **step):
    http = {"base_url": url, "method": "POST", "path": "/", "body": "{{ input }}"}
    return {"recipes": {"post": {"http": http}}}, {"id": "post", "recipe": "post", "input": BOTH, **step}


def test_a_step_has_one_time_and_each_call_its_own_id(team):
    ids = {"a": "{{ uuid() }}", "b": "{{ uuid() }}", "c": "{{ [uuid(), uuid()] }}"}
    loop = {"items": [1, 2], "steps": [{"id": "inner", "set": BOTH}]}
    define(
        team,
        {"id": "first", "set": {"ids": ids, "times": ["{{ now() }}", "{{ now() }}", "{{ now('Asia/Tokyo') }}"]}},
        {"id": "each", "for_each": loop},
        output={"first": "{{ steps.first.output }}", "each": "{{ steps.each.output }}", "end": BOTH},
    )
    started = time.time()
    made = []
    for _ in range(2):
        output = team.run("flow").output
        ids = output["first"]["ids"]
        later = [*output["each"], output["end"]]
        made += [ids["a"], ids["b"], *ids["c"], *[each["id"] for each in later]]
        [first] = {as_time(text).timestamp() for text in output["first"]["times"]}
        moments = [started, first, *[as_time(each["at"]).timestamp() for each in later], time.time()]
        assert moments == sorted(set(moments))
    assert len(set(made)) == 14
    assert {UUID(text).version for text in made} == {4}


def test_an_open_step_gets_the_same_values_in_a_replay(team):
    inner = {
        "steps": [{"id": "before", "set": "{{ input }}"}, REVIEW],
        "output": ["{{ steps.before.output }}", "{{ input }}", BOTH],
    }
    team.apply({"workflows": {"inner": inner}})
    define(team, {"id": "call", "workflow": "inner", "input": BOTH})
    before, after, end = approve_and_finish(team, team.start("flow")).output
    assert before == after
    assert as_time(end["at"]) > as_time(before["at"])


def test_a_condition_does_not_change_its_mind_in_a_replay(team):
    is_early = "now() | seconds_since(steps.start.output) < 0.3"
    case = {"when": is_early, "steps": [{"id": "pause", "wait": 0.5}, REVIEW, {"id": "chosen", "set": "early"}]}
    define(
        team,
        {"id": "start", "set": "{{ now() }}"},
        {"id": "tolerated", "if": is_early, "fail": {"message": "No."}, "on_error": "skip"},
        {"id": "skipped", "if": f"not ({is_early})", "set": 1},
        {"id": "choice", "switch": [case, {"steps": [{"id": "other", "set": "late"}]}]},
    )
    run = approve_and_finish(team, team.start("flow"))
    statuses = team.steps(run)
    assert (run.output, statuses["tolerated"], statuses["skipped"]) == ("early", "failed", "skipped")
    assert "start" in Step.objects.get(run=run, path="skipped").memo["times"]


def test_a_call_that_is_repeated_with_its_id_says_the_same(team, make_server):
    server = make_server(in_turn((503, b""), (503, b""), {}))
    bundle, step = post(server.url, retry={"attempts": 2, "backoff": 0.01})
    team.apply(bundle)
    define(team, step)
    failed = team.run("flow")
    assert team.finish(actions.resume_run(team.owner, failed)).state == "completed"
    assert len(server.requests) == 3
    assert len({(request.headers["Idempotency-Key"], request.body) for request in server.requests}) == 1


def test_a_resumed_step_that_built_nothing_reads_the_clock_again(team):
    define(team, {"id": "check", "if": "true", "fail": {"message": "{{ now() }} {{ uuid() }}"}})
    runs = [team.run("flow")]
    for _ in range(2):
        runs.append(team.finish(actions.resume_run(team.owner, runs[-1])))
    times, ids = zip(*[run.error_message.split()[-2:] for run in runs], strict=True)
    assert (len(set(times)), len(set(ids))) == (3, 1)


def test_times_are_stored_only_where_they_are_used(team):
    define(team, {"id": "one", "set": "{{ uuid() }}"}, output="{{ steps.one.output }}")
    assert [step.memo.get("times") for step in Step.objects.filter(run=team.run("flow"))] == [None]
    define(team, {"id": "one", "set": 1}, output="{{ now() | timestamp }}")
    run = team.run("flow")
    assert abs(Step.objects.get(run=run, path="_now").memo["times"]["result"] - run.output) < 1e-5
