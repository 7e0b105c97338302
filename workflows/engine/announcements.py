"""Telling people of an inbox item: when it is added, and for an approval also before it lapses."""

import math
import time
from dataclasses import replace
from functools import partial
from typing import Any

from accounts.models import Member
from accounts.roles import Role
from plumbing.ids import derived_id
from registry.channel_models import Topic
from registry.channels import alerts, outbox
from registry.channels.notices import Notice, admin_page
from workflows.catalog import Catalog
from workflows.engine import notifying
from workflows.engine.attempts import Attempt
from workflows.models import InboxItem
from workflows.runs.inbox import deciders

REMINDERS = (0.5, 0.9)  # the parts of an approval's time after which its people are reminded
NOBODY_CAN_DECIDE = (
    "Nobody can decide this approval. It names {}, but no such member has the role that it needs. "
    "Add one, or cancel the run."
)


def begin(attempt: Attempt, item: InboxItem, channel: str | None) -> None:
    """Tell the members of a new item in the commit that stores it, and plan the rest. Hold the journal's lock."""
    state = attempt.state
    _tell_members(attempt, item, _notice(attempt, item), channel)
    state.announce_at = [state.asked_at] if channel else []
    if item.kind == InboxItem.Kind.APPROVAL and item.expires_at:
        seconds = item.expires_at.timestamp() - state.asked_at
        state.announce_at += [state.asked_at + seconds * part for part in REMINDERS]


def next_at(attempt: Attempt) -> float:
    return min(attempt.state.announce_at, default=math.inf)


def finish_interrupted(attempt: Attempt, item: InboxItem, channel: str | None) -> None:
    """Finish a message that an earlier lease began, even if the item is decided, since its invocation is open."""
    if attempt.state.retry_state:
        make_due(attempt, item, channel)


def make_due(attempt: Attempt, item: InboxItem, channel: str | None) -> None:
    """Make the announcement that is due, if any. Of several that an outage has let pass, only one is made."""
    state = attempt.state
    now = time.time()
    planned_at = next_at(attempt)
    if planned_at > now:
        return
    is_reminder = planned_at > state.asked_at
    notice = _notice(attempt, item)
    if is_reminder:
        notice = replace(notice, subject=f"Reminder: {notice.subject}")
    if channel:
        attempt.retry_state.idempotency_key = derived_id(item.pk, repr(planned_at))
        notifying.send(attempt, channel, Topic.APPROVAL, notice)
        attempt.reset_retry_state()
    with attempt.execution.journal.lock:
        if is_reminder:
            _tell_members(attempt, item, notice, channel)
        state.announce_at = [moment for moment in state.announce_at if moment > now]
        attempt.save("waiting")


def _notice(attempt: Attempt, item: InboxItem) -> Notice:
    is_approval = item.kind == InboxItem.Kind.APPROVAL
    text = item.message
    details: dict[str, Any] = {"inbox_item": str(item.pk), "to": item.to or [], "expires_at": None}
    if is_approval and item.expires_at:
        text += f"\n\nIt lapses on {item.expires_at:%Y-%m-%d at %H:%M} UTC."
        details["expires_at"] = item.expires_at.isoformat()
    return Notice(
        subject=str(item),
        text=text,
        link=admin_page(attempt.execution.catalog.account, f"workflows/inboxitem/{item.pk}/change/"),
        link_label="Approve or reject" if is_approval else "Answer",
        details=details,
        run_id=item.run_id,
        step=item.step,
        inbox_item=item.pk,
    )


def _tell_members(attempt: Attempt, item: InboxItem, notice: Notice, channel: str | None) -> None:
    catalog = attempt.execution.catalog
    extras = attempt.execution.journal.edit().extras
    extras.append(partial(_mail, catalog, item, notice))
    if item.kind == InboxItem.Kind.APPROVAL and alerts.subscribers(catalog, Topic.APPROVAL_WAITING):
        extras.append(partial(alerts.raise_alert, catalog, Topic.APPROVAL_WAITING, notice, except_channel=channel))


def _mail(catalog: Catalog, item: InboxItem, notice: Notice) -> None:
    members = deciders(item)
    if item.to and not members:
        members = list(Member.objects.filter(role=Role.OWNER, user__is_active=True).select_related("user"))
        notice = replace(notice, text=f"{NOBODY_CAN_DECIDE.format(', '.join(item.to))}\n\n{notice.text}")
    addresses = sorted(member.user.email for member in members if member.user.email)
    outbox.add_mail(catalog.account, addresses, Topic.INBOX, notice)
