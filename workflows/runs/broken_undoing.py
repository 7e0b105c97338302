"""Telling a person about a run whose undoing cannot go on. This works from the stored steps alone."""

from uuid import UUID, uuid5

from django.utils import timezone

from plumbing.text import storable
from workflows.models import InboxItem, Run, Step
from workflows.runs import step_queries
from workflows.runs.undo_paths import UNDO, UNDO_PLAN, beneath, is_compensation, name_of, owner_of

MAX_NAMED = 50
MESSAGE = (
    "The run could not be undone. {reason}\n\n"
    "These steps have not been undone: {paths}. Undo them by hand, and then approve."
)


def hand_over(run_id: UUID, reason: str) -> None:
    """End the undoing, and put the steps that it has not reached into the inbox, once."""
    step_queries.undoing_steps().filter(run=run_id).update(status=Step.Status.CANCELED, ended_at=timezone.now())
    statuses = dict(Step.objects.filter(run=run_id).order_by("attempt").values_list("path", "status"))
    planned = [owner_of(path) for path in statuses if name_of(path) == UNDO_PLAN and not is_compensation(path)]
    done = {path for path, status in statuses.items() if status == Step.Status.COMPLETED}
    left = sorted(path for path in planned if path in done and beneath(path, UNDO) not in done)
    if not left:
        return
    run = Run.objects.get(pk=run_id)
    paths = ", ".join(left[:MAX_NAMED]) + (f" and {len(left) - MAX_NAMED} more" if len(left) > MAX_NAMED else "")
    details = {
        "account_id": run.account_id,
        "run": run,
        "step": beneath(left[0], UNDO),
        "kind": InboxItem.Kind.APPROVAL,
        "asker": run.name,
        "message": storable(MESSAGE.format(reason=reason, paths=paths)),
    }
    InboxItem.objects.get_or_create(pk=item_id(run_id), defaults=details)


def item_id(run_id: UUID) -> UUID:
    return uuid5(run_id, "not undone")


def was_handed_over(run_id: UUID) -> bool:
    return InboxItem.objects.filter(pk=item_id(run_id)).exists()
