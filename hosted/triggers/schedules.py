"""Firing schedules. Every worker looks for due ones, by the database's clock.

A run is stored in the transaction that moves its schedule on to the next time, so each time fires once.
"""

from datetime import datetime, timedelta
from functools import partial
from itertools import islice
from typing import Any
from uuid import UUID, uuid5

import msgspec
from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Now
from django.utils import timezone
from uuid_utils.compat import uuid4

from accounts.polling import has_rows
from accounts.roles import Actor, Right
from accounts.scope import all_accounts, scope
from audit import changes
from audit.previews import masked
from hosted.models import Trigger
from hosted.trigger_specs import SkippedTimes
from hosted.triggers.firing import FILTERED, Firing
from hosted.triggers.timetables import timetable_of
from plumbing.claims import claim_due, still_claimed
from plumbing.errors import Conflict, Invalid
from plumbing.periodic import logging_failures
from protocol.errors import Code, ProtocolError
from workflows.models import Run
from workflows.runs import actions, starting
from workflows.runs.starting import Origin
from workflows.runs.step_queries import has_work_left

BATCH = 100
SKIPS_KEPT = 20
LATE_AFTER = timedelta(seconds=10)
MISSED = "It could not start in time, and a later time had come."
OVERLAP = "The run before had not ended."


def next_times(trigger: Trigger, how_many: int) -> list[datetime]:
    """The coming times, in the schedule's zone. A webhook and a disabled schedule have none."""
    if trigger.next_at is None:
        return []
    timetable = timetable_of(trigger.spec)
    times = [trigger.next_at, *islice(timetable.times_after(trigger.next_at), how_many - 1)]
    return [moment.astimezone(timetable.zone) for moment in times]


def is_late(trigger: Trigger) -> bool:
    return trigger.next_at is not None and trigger.next_at < timezone.now() - LATE_AFTER


def _due() -> QuerySet[Any]:
    return Trigger.objects.filter(due_at__lte=Now())


def is_any_due() -> bool:
    return has_rows(_due)


def fire_due() -> None:
    """A schedule that fails to fire stays claimed, and so is tried again when the claim lapses."""
    with all_accounts():
        while True:
            due = list(_due().annotate(now=Now()).select_related("account").order_by("due_at")[:BATCH])
            if not due:
                return
            now = due[0].now
            for trigger in claim_due(due, "due_at", now + timedelta(seconds=settings.LEASE_SECONDS)):
                logging_failures(partial(_fire, trigger, now), f"The schedule {trigger.account.slug}/{trigger.name}")()


def _fire(trigger: Trigger, now: datetime) -> None:
    """Fire the latest time that has come."""
    assert trigger.next_at
    timetable = timetable_of(trigger.spec)
    latest, missed = timetable.due(trigger.next_at, now)
    skips = trigger.skipped_times
    if missed:
        skips = _with_skip(skips, SkippedTimes(MISSED, trigger.next_at, missed, trigger.last_run))
    following = timetable.following(latest)
    # If Run now has started a run meanwhile, the check for an overlap is out of date.
    row = still_claimed(trigger, "due_at").filter(last_run=trigger.last_run)

    def move_on(skips: list[SkippedTimes], **columns: Any) -> int:
        return row.update(next_at=following, due_at=following, skipped=msgspec.to_builtins(skips), **columns)

    firing = Firing(trigger, uuid5(trigger.namespace, f"time {latest.isoformat()}"), latest.astimezone(timetable.zone))
    with scope(trigger.account_id):
        try:
            reason = _reason_to_skip(firing)
            if not reason:
                origin = Origin()
                pending_run = firing.pending_run(actions.current_catalog(trigger.account), origin)
                with transaction.atomic():
                    if move_on(skips, last_run=firing.id):
                        starting.start_blocking(trigger.account, pending_run, origin)
                return
        except Invalid as error:
            reason = masked(str(error))
        except ProtocolError as error:
            if error.code == Code.RATE_LIMITED:
                return  # the time stays due until the account has room
            reason = masked(error.message)
        move_on(_with_skip(skips, SkippedTimes(reason, latest, 1, trigger.last_run)))


def _reason_to_skip(firing: Firing) -> str:
    if not firing.condition_holds():
        return FILTERED
    return OVERLAP if _would_overlap(firing.trigger) else ""


def _would_overlap(trigger: Trigger) -> bool:
    if trigger.spec.overlap or trigger.last_run is None:
        return False
    return Run.objects.filter(has_work_left(), context_id=str(trigger.last_run), caller=trigger.caller).exists()


def _with_skip(skips: list[SkippedTimes], new: SkippedTimes) -> list[SkippedTimes]:
    """Times that are skipped in a row for one reason are one entry. The newest entry comes first."""
    if skips and (skips[0].reason, skips[0].after_run) == (new.reason, new.after_run):
        return [msgspec.structs.replace(skips[0], count=skips[0].count + new.count), *skips[1:]]
    return [new, *skips][:SKIPS_KEPT]


def run_now(actor: Actor, trigger: Trigger, origin: Origin, idempotency_key: str = "") -> Run:
    """Fire a schedule at once, whatever its condition says. Its coming times stay as they are."""
    actor.require(Right.RUN)
    run_id = uuid5(trigger.namespace, f"key {idempotency_key}") if idempotency_key else uuid4()
    if not Run.objects.filter(pk=run_id).exists():
        _start_now(actor, trigger, origin, run_id)
    return Run.objects.get(pk=run_id)


def _start_now(actor: Actor, trigger: Trigger, origin: Origin, run_id: UUID) -> None:
    if trigger.spec.webhook:
        raise Conflict(f"{trigger.name} is a webhook, so only a delivery can fire it.")
    if not trigger.spec.enabled:
        raise Conflict(f"{trigger.name} is switched off.")
    now = timezone.now().replace(microsecond=0).astimezone(timetable_of(trigger.spec).zone)
    pending_run = Firing(trigger, run_id, now).pending_run(actions.current_catalog(actor.account), origin)
    with transaction.atomic():
        row = Trigger.objects.filter(pk=trigger.pk)
        locked = row.select_for_update().first()
        if locked is None:
            raise Conflict(f"{trigger.name} has been removed.")
        if locked.last_run != run_id and _would_overlap(locked):
            raise Conflict(f"{OVERLAP} Let it end or cancel it, or set 'overlap: true'.")
        if actions.start_for_member(actor.account, pending_run, origin):
            row.update(last_run=run_id)
            changes.log_action(actor, "fired", "trigger", trigger.name, after={"run": str(run_id)})
