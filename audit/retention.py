"""Purging the payloads of old records. The records stay, so the chain still verifies."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from accounts.models import Account
from accounts.scope import scope
from audit import seal
from audit.digests import PREVIEWS
from audit.models import UNPURGED, Invocation

BATCH = 500
# Without its salt, a digest gives no way to test a guess at the payload.
PURGED = dict.fromkeys((*PREVIEWS, "request", "response", "salt"), "")
SHORTEST_RETENTION = timedelta(hours=1)  # a caller must have time to fetch its result
LONGEST_DAYS = 36_500  # a date cannot lie arbitrarily far back


def purge_payloads(account: Account, before: datetime) -> None:
    """Purge the payloads of the account's sealed records that ended before a time."""
    unpurged = Invocation.objects.filter(UNPURGED, ended_at__lt=before, started_at__lt=before)
    with scope(account.pk):
        if not unpurged.exists():
            return
        seal.declare_purge(account, before)
        while _purge_batch(unpurged) == BATCH:
            pass


@transaction.atomic
def _purge_batch(unpurged: QuerySet[Invocation]) -> int:
    locked = unpurged.order_by("ended_at").select_for_update(skip_locked=True)
    ids = list(locked.values_list("pk", flat=True)[:BATCH])
    return Invocation.objects.by_keys(pk__in=ids).update(**PURGED)


def cutoffs() -> Iterator[tuple[Account, datetime]]:
    """Each account that limits retention, with the time before which it keeps nothing."""
    for account in Account.objects.filter(retention_days__lt=LONGEST_DAYS):
        kept = max(timedelta(days=account.retention_days or 0), SHORTEST_RETENTION)
        yield account, timezone.now() - kept
