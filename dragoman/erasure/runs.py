"""Erasing runs. A run is first marked with its erasure, and is erased once it has stopped.

Stopping takes a worker, which cancels the run's remote tasks and runs its `undo`. The mark is in the database, so any
worker completes an erasure whose undoing takes long, or whose process has died.

An erased run keeps its row, because its id is what stops its message from running again. It has no namespace, so its
caller no longer finds it. Its one event ends the requests that were waiting for it.
"""

import time
from contextlib import suppress
from datetime import timedelta
from uuid import UUID

import msgspec
from django.db import transaction
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.db.models.expressions import RawSQL
from django.utils import timezone

from accounts.polling import has_rows
from accounts.scope import all_accounts, scope
from audit.trace import Trace
from dragoman.erasure.calls import erase_calls_of
from dragoman.erasure.places import PLACES
from hosted.models import Webhook
from plumbing.database import release_connection
from plumbing.errors import Conflict
from plumbing.sql import NOW, execute, in_batches
from protocol.types import Message, State
from registry.channel_models import OutboxMessage
from workflows.engine.leases import OPEN_STATUSES
from workflows.models import Payload, Run, Step
from workflows.runs import actions, events, payload_storage, pubsub, statements
from workflows.runs.events import Entry
from workflows.runs.intake import RunOptions
from workflows.runs.payloads import Payloads
from workflows.runs.undo_paths import FAILURE

BATCH = 50  # for one transaction, which on SQLite keeps every writer waiting
SOON_SECONDS = 2
WEBHOOK_GRACE = timedelta(seconds=3)  # for a caller's webhook to hear that its task has ended
ERASED_MESSAGE = "This task has been erased."


def marked() -> QuerySet[Run]:
    """The runs that are still to be erased."""
    return Run.objects.filter(erasure__isnull=False, erased_at=None)


def marked_among(run_ids: list[UUID]) -> QuerySet[Run]:
    """The condition is negated so that SQLite does not read all marked runs through their index."""
    return Run.objects.by_keys(pk__in=run_ids).exclude(Q(erasure=None) | Q(erased_at__isnull=False))


def _has_news_for_webhook() -> Q:
    untried = Webhook.objects.by_keys(
        run=OuterRef("pk"), cursor__lt=OuterRef("last_event"), due_at__isnull=False, failures=0
    )
    return Q(Exists(untried), ended_at__gt=timezone.now() - WEBHOOK_GRACE)


def _stopped() -> QuerySet[Run]:
    """An undo that waits for a person or an event is not due, but has an open step."""
    steps = Step.objects.filter(run=OuterRef("pk"))
    is_undoing = Exists(steps.filter(path=FAILURE)) & Exists(steps.filter(status__in=OPEN_STATUSES))
    over = marked().filter(ended_at__isnull=False, due_at=None, leased=False)
    return over.exclude(is_undoing).exclude(_has_news_for_webhook())


def has_work() -> Q:
    """Select the runs that a worker has now, or is about to take."""
    return Q(leased=True) | Q(due_at__lte=RawSQL(f"{NOW} + {SOON_SECONDS}", []))


def mark(run_ids: list[UUID], erasure: int) -> None:
    Run.objects.by_keys(pk__in=run_ids, erasure=None).update(erasure=erasure)


def cancel_marked() -> None:
    for run_id in list(marked().filter(ended_at=None).values_list("pk", flat=True)):
        with suppress(Conflict):  # It has ended by itself meanwhile.
            actions.stop_run(run_id)


def wait_for_workers(run_ids: set[UUID], seconds: float, *, for_webhooks: bool = True) -> None:
    """Return when none of these runs can stop any sooner, or the time is up."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        busy = marked().filter(has_work() | _has_news_for_webhook() if for_webhooks else has_work())
        if run_ids.isdisjoint(busy.values_list("pk", flat=True)):
            return
        release_connection()
        time.sleep(0.05)


@transaction.atomic
def abandon(run_ids: list[UUID]) -> None:
    """Stop canceled runs where they are. A worker that has one loses its lease, and so can store nothing more."""
    runs = marked_among(run_ids).filter(ended_at__isnull=False)
    locked = list(runs.select_for_update().order_by("pk").values_list("pk", flat=True))
    runs.update(fence=F("fence") + 1, leased=False, due_at=None)
    Step.objects.filter(run__in=locked, status__in=OPEN_STATUSES).update(status=Step.Status.CANCELED)
    Webhook.objects.by_keys(run__in=locked).update(due_at=None)
    transaction.on_commit(lambda: pubsub.publish(pubsub.SIGNALS, locked))


def erase_stopped(account_id: int) -> None:
    """Erase the account's marked runs that have stopped. Several processes may do this at once."""
    with scope(account_id):
        for erasure in filter(None, marked().values_list("erasure", flat=True).distinct()):
            run_ids = list(_stopped().filter(erasure=erasure).values_list("pk", flat=True))
            for batch in in_batches(run_ids, BATCH):
                erase_calls_of(account_id, erasure, batch)
                _erase(batch)
                delete_objects(batch)
        for place in PLACES:
            place.erase_unused(account_id)


@transaction.atomic
def _erase(run_ids: list[UUID]) -> None:
    runs = list(marked_among(run_ids).select_for_update().order_by("pk"))
    locked = [run.pk for run in runs]
    erase_parts(locked)
    for run in runs:
        _leave_tombstone(run)
    transaction.on_commit(lambda: pubsub.publish(pubsub.EVENTS, locked))


def erase_parts(run_ids: list[UUID]) -> None:
    for place in PLACES:
        place.erase_of_runs(run_ids)


def _leave_tombstone(run: Run) -> None:
    status = events.status_entry(State.CANCELED, ERASED_MESSAGE)
    status.is_erased = True
    packed = events.pack(Payloads(run.account_id, run.pk), [Entry(message=Message("user", [])), status])
    execute(statements.INSERT_EVENTS, events.rows(run.account_id, run.pk, run.last_event, packed))
    options = msgspec.convert(run.options, RunOptions)
    Run.objects.filter(pk=run.pk).update(
        erased_at=timezone.now(),
        options=msgspec.to_builtins(RunOptions(Trace(options.trace.id), options.started_at, gateway=options.gateway)),
        person="",
        namespace=None,
        task_id=str(run.pk),
        context_id=str(run.pk),
        error_message="",
        size=0,
        last_event=run.last_event + 1,
        commits=run.commits + 1,  # so that no worker takes the run from its memory
        fence=run.fence + 1,
        leased=False,
        due_at=None,
    )


def delete_objects(run_ids: list[UUID]) -> int:
    """Delete erased runs' objects from the payload store, and return how many are left because it is down."""
    is_in_use = Exists(Run.objects.filter(pk=OuterRef("run_id"), erased_at=None))
    left = Payload.objects.filter(run_id__in=run_ids).exclude(is_in_use)
    payload_storage.delete_objects(left)
    return left.count()


# What workers do periodically


def is_any_to_finish() -> bool:
    if not has_rows(marked):
        return False
    with all_accounts():
        return marked().filter(ended_at=None).exists() or _stopped().exists()


def finish_all() -> None:
    with all_accounts():
        uncanceled = set(marked().filter(ended_at=None).values_list("account_id", flat=True))
        with_stopped = set(_stopped().values_list("account_id", flat=True))
    for account_id in uncanceled:
        with scope(account_id):
            cancel_marked()
    for account_id in with_stopped:
        erase_stopped(account_id)


def delete_leftovers() -> None:
    """Delete objects that a store which was down has kept, and what a worker wrote as its run was being erased.

    Only payloads and a step's messages are written outside a checkpoint, where a lost lease does not stop them.
    """
    with all_accounts():
        erased = Run.objects.filter(erasure__isnull=False, erased_at__isnull=False).values("pk")
        OutboxMessage.objects.filter(run_id__in=erased).delete()
        payloads = Payload.objects.filter(run_id__in=erased)
        payload_storage.delete_objects(payloads)
        payloads.exclude(run_id__in=payload_storage.with_objects(payloads).values("run_id")).delete()
