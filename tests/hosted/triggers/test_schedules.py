from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.utils import timezone

from audit.models import Change, Invocation
from dragoman.bundles.apply import remove
from dragoman.bundles.format import export
from hosted.models import Trigger
from hosted.triggers import schedules
from plumbing.database import releasing_connection
from plumbing.errors import Conflict, Invalid
from tests.harness.services import eventually
from workflows.expressions import as_time
from workflows.models import Run
from workflows.runs import actions
from workflows.runs.starting import Origin

DEFINITIONS = {
    "recipes": {
        "echo": {"compute": "{{ input }}"},
        "typed": {"compute": 1, "input_schema": {"required": ["n"], "properties": {"n": {"type": "integer"}}}},
    },
    "workflows": {"slow": {"steps": [{"id": "review", "approval": {"message": "Go on?"}}]}},
    "credentials": {"key": {"type": "bearer", "secret": "k"}, "hook": {"type": "signing_secret", "secret": "s"}},
}
HOOK = {"signature": "token", "credential": "hook"}


@pytest.fixture
def schedule(team):
    team.apply(DEFINITIONS)

    def define(**entry):
        team.apply({"triggers": {"hourly": {"every": "1h", "run": "echo"} | entry}})
        return Trigger.objects.get()

    return define


def make_due(ago):
    moment = timezone.now().replace(microsecond=0) - ago
    Trigger.objects.update(next_at=moment, due_at=moment)
    return moment


def fire(ago):
    """Put the schedule's next time in the past, and wait until it has moved on."""
    moment = make_due(ago)
    schedules.fire_due()
    eventually(lambda: not Trigger.objects.filter(next_at=moment).exists())
    return moment


def skips():
    return [(skip.reason, skip.count) for skip in Trigger.objects.get().skipped_times]


def test_a_worker_fires_each_time_and_audits_it(team, schedule):
    given = {"at": "{{ trigger.time }}", "now": "{{ now() }}", "by": "{{ trigger.name }}"}
    schedule(every="1s", timezone="Asia/Tokyo", overlap=True, input=given)
    eventually(lambda: Run.objects.count() >= 2)
    schedule(every="1s", enabled=False)
    runs = [team.finish(run) for run in Run.objects.order_by("created_at")]
    first, second = (run.output for run in runs[:2])
    assert (first["at"][-6:], first["by"], runs[0].caller) == ("+09:00", "hourly", "trigger hourly")
    assert as_time(first["now"]) == as_time(first["at"]) < as_time(second["at"])
    records = Invocation.objects.values_list("run_id", "direction", "kind", "caller", "status")
    assert set(records) == {(run.pk, "inbound", "run", "trigger hourly", "completed") for run in runs}
    assert Trigger.objects.values_list("next_at", "due_at").get() == (None, None)


def test_many_workers_fire_each_schedule_once(team, schedule):
    team.apply({"triggers": {f"t{number}": {"schedule": "@yearly", "run": "echo"} for number in range(20)}})
    make_due(timedelta(0))
    with ThreadPoolExecutor(4) as workers:
        list(workers.map(releasing_connection()(lambda _: schedules.fire_due()), range(4)))
    eventually(lambda: not Trigger.objects.filter(last_run=None).exists())
    assert sorted(Run.objects.values_list("caller", flat=True)) == sorted(f"trigger t{n}" for n in range(20))


def test_after_an_outage_the_latest_time_fires_once(team, schedule):
    schedule(input="{{ trigger.time }}")
    first = fire(timedelta(hours=3, minutes=10))
    run = team.finish(Run.objects.get())
    trigger = Trigger.objects.get()
    assert (as_time(run.output), trigger.next_at) == (first + timedelta(hours=3), first + timedelta(hours=4))
    assert (skips(), trigger.skipped_times[0].first) == ([(schedules.MISSED, 3)], first)

    # The clock is put back, so the time that has fired comes again.
    Trigger.objects.update(next_at=as_time(run.output), due_at=as_time(run.output))
    schedules.fire_due()
    eventually(Trigger.objects.filter(next_at=trigger.next_at).exists)
    assert Run.objects.count() == 1


def test_a_run_does_not_overlap_the_one_before_unless_asked(team, schedule):
    schedule(run="slow")
    for minutes in (5, 4, 3):
        fire(timedelta(minutes=minutes))
    assert (Run.objects.count(), skips()) == (1, [(schedules.OVERLAP, 2)])
    with pytest.raises(Conflict, match="had not ended"):
        schedules.run_now(team.owner, Trigger.objects.get(), Origin())
    actions.cancel_run(team.owner, Run.objects.get())
    team.finish(Run.objects.get())
    fire(timedelta(minutes=2))
    schedule(run="slow", overlap=True)
    fire(timedelta(minutes=1))
    assert Run.objects.count() == 3


def test_a_run_does_not_overlap_a_canceled_one_that_is_being_undone(team, schedule):
    hold = {"id": "hold", "set": 1, "undo": [{"id": "back", "event": {"name": "returned", "key": 1}}]}
    team.apply({"workflows": {"held": {"steps": [hold, {"id": "review", "approval": {"message": "Go on?"}}]}}})
    schedule(run="held")
    fire(timedelta(minutes=2))
    team.inbox()
    actions.cancel_run(team.owner, Run.objects.get())
    team.finish(Run.objects.get())
    fire(timedelta(minutes=1))
    assert (Run.objects.count(), skips()) == (1, [(schedules.OVERLAP, 1)])


def test_a_time_that_starts_nothing_says_why(team, schedule):
    schedule(**{"if": "trigger.name == 'other'"})
    fire(timedelta(minutes=2))
    schedule(run="typed", input={"n": "{{ trigger.name | upper }}"})
    fire(timedelta(minutes=1))
    [(bad_input, _), filtered] = skips()
    assert bad_input.startswith("input.n: ") and filtered == (schedules.FILTERED, 1)
    assert not Run.objects.exists()


def test_a_time_waits_while_the_account_is_full(team, schedule, settings):
    schedule()
    team.set(max_queued=0)
    moment = make_due(timedelta(minutes=1))
    schedules.fire_due()
    trigger = Trigger.objects.get()
    assert (trigger.next_at, trigger.skipped, schedules.is_late(trigger)) == (moment, [], True)
    team.set(max_queued=10)
    eventually(lambda: Trigger.objects.update(due_at=moment) and schedules.fire_due() is None and Run.objects.exists())
    assert Run.objects.count() == 1


def test_run_now_leaves_the_times_alone(team, schedule):
    trigger = schedule(**{"if": False})
    first, again = (schedules.run_now(team.owner, trigger, Origin(), "key") for _ in range(2))
    assert (first.pk, team.finish(first).output, Trigger.objects.get().next_at) == (again.pk, {}, trigger.next_at)
    assert Change.objects.get(action="fired").actor == team.owner.name
    with pytest.raises(Conflict, match="switched off"):
        schedules.run_now(team.owner, schedule(enabled=False), Origin())


def test_only_a_change_of_timing_starts_a_schedule_afresh(team, schedule):
    schedule()
    soon = timezone.now() + timedelta(minutes=5)
    Trigger.objects.update(next_at=soon, due_at=soon)
    assert schedule(input=1).next_at == soon
    assert schedule(every="2h").next_at > soon + timedelta(hours=1)
    exported = export(team.account)
    assert exported["triggers"] == {"hourly": {"every": "2h", "run": "echo"}}
    assert team.apply(exported, prune=True) == []
    with pytest.raises(Conflict, match=r"triggers.hourly.run: There is no recipe or workflow named echo"):
        remove(team.owner, "recipes", "echo")
    with pytest.raises(Invalid, match=r"triggers.hourly.input: .*'n'"):
        team.apply({"recipes": {"echo": DEFINITIONS["recipes"]["typed"]}})
    assert [(change.kind, change.action) for change in team.apply(DEFINITIONS, prune=True)] == [("trigger", "removed")]


def test_a_bad_entry_is_refused_with_its_place(team, schedule):
    for entry, message in [
        ({"run": "echo"}, "needs one of schedule, every, webhook"),
        ({"every": "1h"}, "needs one of run, event"),
        ({"every": "1h", "schedule": "@daily", "run": "echo"}, "every: .* this has schedule and every"),
        ({"schedule": "61 * * * *", "run": "echo"}, "schedule: Bad minute"),
        ({"schedule": "", "run": "echo"}, "schedule: Wrong number of fields"),
        ({"schedule": "0 0 */20 * 1#4", "run": "echo"}, "no time in the next 50 years"),
        ({"every": "500ms", "run": "echo"}, "every: The shortest interval"),
        ({"every": "1h", "timezone": "Paris/Europe", "run": "echo"}, "timezone: Unknown time zone"),
        ({"every": "1h", "run": "ecco"}, "run: .* Did you mean 'echo'"),
        ({"every": "1h", "run": "echo", "input": "{{ request.body }}"}, "input: Unknown name 'request'"),
        ({"every": "1h", "run": "typed", "input": {"n": "{{ trigger.time }}"}}, "input.n: Expected"),
        ({"every": "1h", "event": {"name": "a", "key": 1}}, "'event' goes with a webhook"),
        ({"webhook": HOOK, "overlap": True, "run": "echo"}, "'overlap' goes with a schedule"),
        ({"webhook": HOOK, "if": "request.bdy ==", "run": "echo"}, "if: Syntax error"),
        ({"webhook": HOOK, "if": "request.bdy == 1", "run": "echo"}, "if: .* Did you mean 'body'"),
        ({"webhook": HOOK | {"id": "request.body.id"}, "run": "echo"}, "webhook.id: With a fixed id"),
        ({"webhook": HOOK | {"credential": "key"}, "run": "echo"}, "must have the type signing_secret"),
        ({"webhook": HOOK | {"credential": "lost"}, "run": "echo"}, "no credential named lost"),
        ({"webhook": {"credential": "hook"}, "run": "echo"}, "'signature' is required"),
        ({"webhook": HOOK, "event": {"name": "a b", "key": 1}}, "event.name: Expected up to 64"),
    ]:
        with pytest.raises(Invalid, match=message):
            team.apply({"triggers": {"bad": entry}})
