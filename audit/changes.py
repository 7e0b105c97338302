"""The change log. Each change of an account's configuration is logged in the same transaction."""

from datetime import datetime
from typing import Any, NamedTuple

from django.db import transaction
from django.db.models import F, QuerySet

from accounts.models import Account, Configured
from accounts.roles import Actor, Right
from accounts.scope import scope
from audit import tags
from audit.fingerprints import with_fingerprints
from audit.models import Change
from plumbing.sql import BULK_ROWS, execute, rows_of

# These changes tell who was given access and who read what. Only owners and auditors see them.
RESTRICTED_KINDS = ["invitation", "token", "exchange", "operator", "sign-in"]
SET_TAGS = f"UPDATE audit_change SET tag = t.tag FROM {rows_of(Change, 'id, tag')} WHERE audit_change.id = t.id"
# Django would resolve each of these anew for every row, while on SQLite all other writes wait.
_DATABASE_DEFAULTS = {field.name: field.db_default for field in Change._meta.concrete_fields if field.has_db_default()}


class NewChange(NamedTuple):
    action: str
    kind: str
    name: str
    before: Any = None
    after: Any = None


def visible_to(actor: Actor) -> QuerySet[Change]:
    if actor.can(Right.READ_EXCHANGES):
        return Change.objects.all()
    return Change.objects.exclude(kind__in=RESTRICTED_KINDS)


def lock_account(account_id: int) -> Account:
    """Make the account's other changes wait for this transaction."""
    return Account.objects.select_for_update(no_key=True).get(pk=account_id)


def log_action(actor: Actor, action: str, kind: str, name: str, before: Any = None, after: Any = None) -> Change:
    """Log an action that does not change the configuration."""
    [change] = _insert(actor, [NewChange(action, kind, name, before, after)])
    return change


def log_change(actor: Actor, action: str, kind: str, name: str, before: Any = None, after: Any = None) -> Change:
    [change] = log_changes(actor, [NewChange(action, kind, name, before, after)])
    return change


def log_changes(actor: Actor, new_changes: list[NewChange]) -> list[Change]:
    """Log changes, and make every process read the account's configuration again."""
    if not new_changes:
        return []
    raise_revision(actor.account.pk, len(new_changes))
    return _insert(actor, new_changes)


def raise_revision(account_id: int, by: int = 1) -> None:
    Account.objects.filter(pk=account_id).update(revision=F("revision") + by)


def _insert(actor: Actor, new_changes: list[NewChange]) -> list[Change]:
    account_id = actor.account.pk
    rows = [
        Change(
            account=actor.account,
            actor=actor.name,
            action=new.action,
            kind=new.kind,
            name=new.name,
            before=with_fingerprints(account_id, new.before),
            after=with_fingerprints(account_id, new.after),
            **_DATABASE_DEFAULTS,
        )
        for new in new_changes
    ]
    # The tag needs the row's id, and the sealer must never see the row without its tag.
    with transaction.atomic(savepoint=False), scope(account_id):
        Change.objects.bulk_create(rows, batch_size=BULK_ROWS)
        execute(SET_TAGS, [{"id": row.pk, "tag": tags.record_tag(account_id, row.pk)} for row in rows])
    return rows


def save_and_log(actor: Actor, obj: Configured, kind: str) -> Change | None:
    """Save an object and log the change. Return None if the stored object is the same."""
    stored = type(obj).objects.filter(name=obj.name).first()
    before = None
    if stored:
        before = stored.comparable_state()
        obj.pk = stored.pk
        obj._state.adding = False
    after = obj.comparable_state()
    # Unlike ==, comparing reprs notices a new order of keys, and 1 becoming True.
    if repr(before) == repr(after):
        return None
    obj.save()
    logged_after = obj.state_for_log(after)
    if before is None:
        return log_change(actor, "created", kind, obj.name, after=logged_after)
    return log_change(actor, "changed", kind, obj.name, obj.state_for_log(before), logged_after)


def delete_and_log(actor: Actor, obj: Configured, kind: str) -> Change:
    before = obj.state_for_log(obj.comparable_state())
    change = log_change(actor, "removed", kind, obj.name, before)
    obj.delete()
    return change


def last_removed_at(kind: str, name: str) -> datetime | None:
    """When an object of this name was last removed. Older records with the name belong to that object."""
    removals = Change.objects.filter(kind=kind, name=name, action="removed")
    return removals.order_by("id").values_list("at", flat=True).last()
