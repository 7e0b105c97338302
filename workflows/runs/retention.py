"""Deleting the old runs of the accounts that ask for it."""

from datetime import datetime

from django.db import transaction
from django.db.models import Exists, OuterRef

from accounts.models import Account
from accounts.scope import scope
from workflows.models import Payload, Run
from workflows.runs import payload_storage
from workflows.runs.step_queries import canceled_and_being_undone

BATCH = 200


def delete_runs(account: Account, before: datetime) -> None:
    with scope(account.pk):
        # A run that is still due has cleaning up left to do.
        old = Run.objects.filter(created_at__lt=before, ended_at__lt=before, due_at=None).order_by("created_at")
        old = old.exclude(canceled_and_being_undone())
        # Objects go first and outside a transaction, which on SQLite would keep every writer waiting for the store.
        payload_storage.delete_objects(Payload.objects.filter(run__in=old))
        objects_left = payload_storage.with_objects(Payload.objects.filter(run=OuterRef("pk")))
        old = old.exclude(Exists(objects_left))
        while True:
            with transaction.atomic():
                batch = list(old.select_for_update(skip_locked=True).values_list("pk", flat=True)[:BATCH])
                Run.objects.by_keys(pk__in=batch).delete()
            if len(batch) < BATCH:
                return
