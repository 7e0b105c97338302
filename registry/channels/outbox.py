"""Putting messages into the outbox, and taking them out. A message is stored with the change that causes it."""

from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from accounts.encryption import encrypt
from accounts.models import Account
from accounts.roles import Actor, Right
from accounts.scope import all_accounts, scope
from audit import changes
from plumbing.errors import Conflict
from registry.channel_models import Channel, OutboxMessage, Topic
from registry.channels.notices import Notice, clean_subject, clean_text

State = OutboxMessage.State
KEPT = timedelta(days=30)
ENDED = (State.DELIVERED, State.FAILED, State.WITHDRAWN)
DELETE_BATCH = 1000
NEWEST_FIRST = ("-created_at", "-id")


def new_message(account: Account, topic: Topic, notice: Notice, **columns: Any) -> OutboxMessage:
    """An unsaved message."""
    return OutboxMessage(
        account=account,
        topic=topic,
        subject=clean_subject(notice.subject) or topic.label,
        text=clean_text(notice.text),
        link=notice.link,
        link_label=notice.link_label,
        details=notice.details,
        run_id=notice.run_id,
        step=notice.step,
        inbox_item=notice.inbox_item,
        **columns,
    )


def add(account: Account, channel: str, topic: Topic, notice: Notice, message_id: UUID) -> None:
    """Queue a message for a channel. Adding the same id again changes nothing."""
    message = new_message(account, topic, notice, channel=channel, id=message_id)
    with scope(account.pk):
        OutboxMessage.objects.bulk_create([message], ignore_conflicts=True)


def add_mail(account: Account, recipients: list[str], topic: Topic, notice: Notice, *, secret_link: str = "") -> None:
    """Queue mail that goes through no channel. A `secret_link` is stored encrypted, and shown to nobody else.

    The worker drops the mail if it has no mail server. This process may not have the worker's settings.
    """
    if not recipients:
        return
    message = new_message(account, topic, notice, recipients=recipients)
    if secret_link:
        message.secret_link = encrypt(secret_link.encode(), account.pk)
    message.save(force_insert=True)


def withdraw(run_id: UUID, inbox_item: UUID | str) -> None:
    """Stop the messages about an inbox item that has closed."""
    undelivered = OutboxMessage.objects.filter(run_id=run_id, inbox_item=inbox_item).exclude(state=State.DELIVERED)
    undelivered.update(state=State.WITHDRAWN, due_at=None)


def visible_to(actor: Actor) -> QuerySet[OutboxMessage]:
    """As in the change log, only owners and auditors see who was invited."""
    messages = OutboxMessage.objects.exclude(state=State.RAISED)
    if actor.can(Right.READ_EXCHANGES):
        return messages
    return messages.exclude(topic=Topic.INVITATION)


def last_tried(channel: Channel) -> OutboxMessage | None:
    """The channel's newest message that has had an attempt, which shows whether the channel works."""
    return OutboxMessage.objects.filter(channel=channel.name, tried_at__isnull=False).order_by("created_at").last()


def failing_in(channel: Channel) -> QuerySet[OutboxMessage]:
    """The channel's messages that have failed. Nobody misses a test, so those are left out."""
    failing = OutboxMessage.objects.filter(channel=channel.name, state__in=OutboxMessage.FAILING)
    return failing.exclude(topic=Topic.TEST)


def recently_failed(actor: Actor) -> int:
    """How many messages of the last two days have been given up. A message is tried for the first of those days."""
    failed = visible_to(actor).filter(state=State.FAILED, created_at__gt=timezone.now() - timedelta(days=2))
    return failed.exclude(topic=Topic.TEST).count()


def right_to_retry(message: OutboxMessage) -> Right:
    return Right.GOVERN if message.topic == Topic.INVITATION else Right.BUILD


@transaction.atomic
def retry(actor: Actor, message: OutboxMessage) -> None:
    """Send a message again now, if it has failed or is waiting for its next attempt."""
    actor.require(right_to_retry(message))
    was_retried = _retry(OutboxMessage.objects.filter(pk=message.pk))
    message.refresh_from_db()
    if not was_retried:
        raise Conflict(f"Only a message that has failed can be tried again, and this one is {message.state}.")
    changes.log_action(actor, "retried", "message", str(message.pk))


@transaction.atomic
def retry_channel(actor: Actor, channel: Channel) -> int:
    """Send all of a channel's failing messages again now, and return how many there are."""
    actor.require(Right.BUILD)
    count = _retry(failing_in(channel))
    if count:
        changes.log_action(actor, "retried", "channel", channel.name, after={"messages": count})
    return count


def _retry(messages: QuerySet[OutboxMessage]) -> int:
    failing = messages.filter(state__in=OutboxMessage.FAILING)
    return failing.update(state=State.WAITING, attempts=0, due_at=timezone.now())


def delete_old(cutoffs: list[tuple[Account, datetime]]) -> None:
    """Delete the ended messages that are past their account's retention, or past `KEPT`."""
    with all_accounts():
        _delete_before(timezone.now() - KEPT)
    for account, before in cutoffs:
        with scope(account.pk):
            _delete_before(before)


def _delete_before(before: datetime) -> None:
    old = OutboxMessage.objects.filter(created_at__lt=before, state__in=ENDED)
    while ids := list(old.values_list("pk", flat=True)[:DELETE_BATCH]):
        old.filter(pk__in=ids).delete()
