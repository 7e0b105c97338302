"""Replacing the signing key, while the installation runs."""

from datetime import timedelta

from django.db import transaction

from accounts import signing_keys
from accounts.models import Account
from accounts.roles import Actor
from accounts.signing_keys import KeyRing
from audit import changes, erasures, seal


def rotate_signing_key(operator_name: str, overlap: timedelta) -> KeyRing:
    """Make a new key, and sign the end of every account's chain with it. Either all of that happens, or none."""
    signing_keys.latest()  # The first use stores the key, which a rollback must not undo.
    with transaction.atomic():
        seal.lock_all_chains()
        old = signing_keys.latest()
        new = signing_keys.replace(overlap)
        before = {"kid": old.current.kid}
        after = {"kid": new.current.kid, "overlap_seconds": round(overlap.total_seconds())}
        for account in Account.objects.order_by("pk"):
            seal.hand_over(account, old.current, new.current)
            erasures.hand_over(account.pk, old.current, new.current)
            # This also makes every web process read the keys again before it next serves the account.
            changes.log_change(
                Actor(account, operator_name), "rotated", "signing key", str(new.current.kid), before, after
            )
    return signing_keys.latest()
