"""The queue of calls to a target that has `max_concurrent`.

A step adds and deletes its slot in its own checkpoints, so a slot belongs to the run and outlives any worker. Slots
are granted in the order of their ids. Locks are always taken in one order: a run, then a target, then a slot.
"""

from typing import NamedTuple
from uuid import UUID

from django.apps import apps
from django.db import transaction
from django.db.models import QuerySet

from accounts.polling import has_rows
from accounts.scope import all_accounts, scope
from registry import resting
from registry.models import Target
from workflows.models import Run, Slot
from workflows.runs.actions import signal_run


class Occupancy(NamedTuple):
    in_progress: int
    queued: int


def _slots_of(label: str, name: str) -> QuerySet[Slot]:
    return Slot.objects.filter(target_model=label, target_name=name)


def _target(label: str, name: str) -> QuerySet[Target]:
    return apps.get_model(label).objects.filter(name=name)


def occupancy(target: Target) -> Occupancy:
    slots = _slots_of(target._meta.label, target.name)
    return Occupancy(slots.filter(granted=True).count(), slots.filter(granted=False).count())


def add(target: Target, run_id: UUID, token: str) -> None:
    Slot.objects.create(
        account_id=target.account_id,
        run_id=run_id,
        token=token,
        target_model=target._meta.label,
        target_name=target.name,
    )


def remove(token: str) -> Slot | None:
    slot = Slot.objects.filter(token=token).first()
    Slot.objects.filter(token=token).delete()
    return slot


def is_granted(token: str) -> bool | None:
    """None if there is no such slot, as when a sweep has turned it away."""
    return Slot.objects.filter(token=token).values_list("granted", flat=True).first()


def grant_free(account_id: int, label: str, name: str, own_token: str = "") -> None:
    """Give the target's free places to the calls that have waited longest, and wake their runs.

    The step with `own_token` is the caller, which needs no waking.
    """
    with scope(account_id):
        while _grant_next(label, name, own_token):
            pass


def _grant_next(label: str, name: str, own_token: str) -> bool:
    """Whether to look again."""
    slots = _slots_of(label, name)
    slot = slots.filter(granted=False).order_by("pk").first()
    if slot is None or not _has_room(_target(label, name), slots):
        return False
    with transaction.atomic():
        run = Run.objects.select_for_update().filter(pk=slot.run_id).first()
        if not _has_room(_target(label, name).select_for_update(no_key=True), slots):
            return False
        was_waiting = slots.filter(pk=slot.pk, granted=False).update(granted=True)
        if run and was_waiting and slot.token != own_token:
            signal_run(run)
    return True


def _has_room(targets: QuerySet[Target], slots: QuerySet[Slot]) -> bool:
    target = targets.only("definition").first()
    limit = target.spec.max_concurrent if target else None
    return limit is None or slots.filter(granted=True).count() < limit


def exist() -> bool:
    return has_rows(Slot.objects.all)


def sweep() -> None:
    """Do what a worker that died left undone, and follow changes of the targets."""
    with all_accounts():
        Slot.objects.filter(run__ended_at__isnull=False, run__due_at=None).delete()
        waiting = Slot.objects.filter(granted=False).values_list("account_id", "target_model", "target_name")
        queues = list(waiting.distinct())
    for account_id, label, name in queues:
        with scope(account_id):
            target = _target(label, name).first()
            if target and resting.refusal(target):
                _turn_away(_slots_of(label, name).filter(granted=False))
        grant_free(account_id, label, name)


def _turn_away(slots: QuerySet[Slot]) -> None:
    """Wake the calls that wait for a target which takes none, so that they fail or fall back."""
    for run_id in set(slots.values_list("run_id", flat=True)):
        with transaction.atomic():
            run = Run.objects.select_for_update().filter(pk=run_id).first()
            deleted, _ = slots.filter(run_id=run_id).delete()
            if run and deleted:
                signal_run(run)
