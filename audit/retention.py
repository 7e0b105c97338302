"""Purging the payloads of old records. The records themselves, and so the chain, stay."""

from datetime import datetime

from django.db import transaction

from accounts.models import Account
from accounts.scope import scope
from audit import seal
from audit.digests import PREVIEWS
from audit.models import UNPURGED, Invocation

BATCH = 500
# Without its salt, a digest gives no way to test a guess at the payload.
_PURGED = dict.fromkeys((*PREVIEWS, "request", "response", "salt"), "")


def purge_payloads(account: Account, before: datetime) -> None:
    """Of the sealed records that ended before then."""
    with scope(account.pk):
        old = Invocation.objects.filter(UNPURGED, ended_at__lt=before, started_at__lt=before).order_by("ended_at")
        if not old.exists():
            return
        seal.declare_purge(account, before)
        while True:
            with transaction.atomic():
                batch = list(old.select_for_update(skip_locked=True).values_list("pk", flat=True)[:BATCH])
                if Invocation.objects.filter(pk__in=batch).update(**_PURGED) < BATCH:
                    return
