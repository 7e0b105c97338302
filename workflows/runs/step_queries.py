"""Queries of a run's stored steps that the admin, the API and the housekeeping share."""

from django.db.models import Exists, OuterRef, Q, QuerySet

from protocol.types import State
from workflows.models import Run, Step

OPEN = (Step.Status.RUNNING, Step.Status.WAITING)
# The engine stores these for itself: an undo's plan, the failure that is being undone, a resumed run's mark of an
# undone step, the run's clock, and the verdict of a round.
BOOKKEEPING_KINDS = ("plan", "failure", "undone", "clock", "until")


def visible_steps(run: Run) -> QuerySet[Step]:
    """The attempts that people are shown. Bookkeeping is among them only if it has failed, since errors name it."""
    return Step.objects.filter(~Q(kind__in=BOOKKEEPING_KINDS) | Q(status=Step.Status.FAILED), run=run)


def canceled_and_being_undone() -> Q:
    """Select the runs that have ended and still have steps to take. They are not due while those steps wait."""
    return Q(state=State.CANCELED) & Q(Exists(undoing_steps().filter(run=OuterRef("pk"))))


def undoing_steps() -> QuerySet[Step]:
    return Step.objects.filter(kind__in=("undo", "on_failure"), status__in=OPEN)


def has_work_left() -> Q:
    """Select the runs that have not ended, and those that have ended and still clean up or are being undone."""
    return Q(ended_at=None) | Q(due_at__isnull=False) | canceled_and_being_undone()
