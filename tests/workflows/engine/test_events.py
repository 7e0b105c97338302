"""The `event` step, and the events that are sent to an account."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import transaction
from django.db.models import F
from django.utils import timezone

from plumbing.database import releasing_connection
from plumbing.errors import Invalid
from tests.harness.services import eventually
from tests.workflows.building import define, parked
from workflows.engine import event_waits
from workflows.engine.journal import LeaseLost
from workflows.models import EventWait, ExternalEvent, Run, Step
from workflows.runs import actions, external_events
from workflows.runs.starting import Origin

PAID = {"id": "paid", "event": {"name": "paid", "key": "{{ input.order }}"}}


def send(team, key, data=None, name="paid", **options):
    with team.scope(), releasing_connection():
        return external_events.send_as_member(team.owner, name, key, data, Origin(), **options)


def waiting(team, order):
    run = parked(team.start("flow", {"order": order}))
    assert external_events.open_waits().filter(run=run).exists()
    return run


def test_a_run_waits_without_a_thread_for_its_own_event(team, make_team):
    define(team, PAID)
    run = waiting(team, 7)
    assert (run.due_at, team.steps(run)) == (None, {"paid": "waiting"})
    assert [send(team, 8).run_id, send(team, 7, name="other").run_id, send(make_team(), 7).run_id] == [None] * 3
    assert send(team, "7", {"amount": 5}).run_id == run.pk
    assert team.finish(run).output == {"amount": 5}
    eventually(lambda: not EventWait.objects.exists(), what="the event to be deleted")
    assert ExternalEvent.objects.count() == 2


def test_events_and_steps_are_served_in_the_order_of_their_coming(team):
    define(team, {"id": "each", "for_each": {"items": [1, 2, 3], "steps": [PAID]}})
    for data in ("first", None):
        send(team, "a", data)
    run = team.start("flow", {"order": "a"})
    eventually(external_events.open_waits().filter(step="each/2/paid").exists)
    later = waiting(team, "a")
    assert send(team, "a", "third").run_id == run.pk
    assert team.finish(run).output == ["first", None, "third"]
    assert send(team, "a").run_id == later.pk


def test_racing_events_each_go_to_one_step(team):
    define(team, {"id": "each", "for_each": {"items": [1, 2], "concurrency": 2, "steps": [PAID]}})

    @releasing_connection()
    def start_and_send(number):
        key = number % 3
        send(team, key, 2 * number)
        run = team.start("flow", {"order": key})
        for _ in range(2):
            send(team, key, 2 * number + 1, idempotency_key=str(number))
        return run

    with ThreadPoolExecutor(6) as threads:
        runs = list(threads.map(start_and_send, range(12)))
    assert sorted(value for run in runs for value in team.finish(run).output) == list(range(24))
    assert not external_events.kept_events().exists()


def test_a_timeout_ends_the_wait_and_a_retry_waits_again(team):
    define(team, PAID | {"timeout": "50ms", "retry": {"attempts": 2, "backoff": 0}})
    failed = team.run("flow", {"order": 1})
    assert (failed.error_code, EventWait.objects.count()) == ("timeout", 2)
    assert send(team, 1, "late").run_id is None
    assert team.finish(actions.resume_run(team.owner, failed)).output == "late"

    Step.objects.update(ended_at=timezone.now() - timedelta(minutes=2))
    external_events.settle()
    external_events.delete_old()
    assert not EventWait.objects.exists()


def test_an_event_that_a_canceled_step_never_stored_goes_to_the_next(team):
    define(team, PAID)
    first = waiting(team, 1)
    second = waiting(team, 1)
    with transaction.atomic():  # so that the worker learns of both at once
        assert send(team, 1, "once").run_id == first.pk
        actions.cancel_run(team.owner, first)
    assert (team.finish(first).state, team.finish(second).output) == ("canceled", "once")
    assert send(team, 1).run_id is None


def test_the_undo_of_a_canceled_run_can_wait_for_an_event(team):
    released = {"id": "released", "event": {"name": "released", "key": 1}}
    define(team, {"id": "hold", "set": 1, "undo": [released]}, PAID)
    run = waiting(team, 1)
    actions.cancel_run(team.owner, run)
    eventually(external_events.open_waits().filter(name="released").exists)
    assert (send(team, 1).run_id, send(team, 1, name="released").run_id) == (None, run.pk)
    eventually(Step.objects.filter(path__endswith="/released", status="completed").exists)


def test_a_worker_that_dies_before_it_looks_for_a_kept_event_loses_nothing(team, monkeypatch):
    define(team, PAID)
    send(team, 1, "kept")
    take_kept_event = event_waits._take_kept_event

    def die_once(attempt, address):
        monkeypatch.setattr(event_waits, "_take_kept_event", take_kept_event)
        attempt.execution.journal.save()
        with team.scope():
            Run.objects.update(due_at=0, fence=F("fence") + 1)
        raise LeaseLost

    monkeypatch.setattr(event_waits, "_take_kept_event", die_once)
    assert team.run("flow", {"order": 1}).output == "kept"


def test_kept_events_are_limited_in_number_size_and_time(team, settings):
    define(team, PAID | {"timeout": "1h"})
    settings.LIMIT_KEPT_EVENTS = 1
    send(team, "old")
    with pytest.raises(actions.Overloaded, match="limit of 1 events"):
        send(team, "another")
    run = waiting(team, "awaited")
    assert send(team, "awaited").run_id == run.pk
    with pytest.raises(Invalid, match="data passes the limit"):
        send(team, "large", "x" * 2**20)

    ExternalEvent.objects.filter(key="old").update(expires_at=timezone.now())
    waiting(team, "old")
    external_events.delete_old()
    assert not ExternalEvent.objects.filter(key="old").exists()


def test_a_bad_name_or_key_is_an_error(team):
    with pytest.raises(Invalid, match=r"event.name: Expected(.|\n)*event.key: Expected"):
        define(team, {"id": "paid", "event": {"name": "is paid", "key": ""}})
    define(team, PAID)
    for key in (None, True, {"a": 1}, "", "a\0", "x" * 201):
        failed = team.run("flow", {"order": key})
        assert (failed.error_code, "event.key: Expected" in failed.error_message) == ("invalid_input", True)
