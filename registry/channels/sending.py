"""Delivering the outbox's messages: at least once, and again after a failure.

A worker sends to each channel on a thread of its own, one message at a time, so a slow channel delays no other.
"""

import logging
import random
import time
from collections import Counter
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

from django.db import transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from accounts.encryption import WrongKey
from accounts.models import Account
from accounts.polling import has_due_rows
from accounts.roles import Actor, Right
from accounts.scope import all_accounts, scope
from audit import changes
from audit.previews import masked
from plumbing import mail
from plumbing.claims import still_claimed
from plumbing.database import DB_UNAVAILABLE
from plumbing.periodic import logging_failures
from plumbing.threads import spawn
from protocol.errors import CallError
from registry.channel_models import Channel, OutboxMessage, Topic
from registry.channels import alerts, outbox
from registry.channels.notices import Notice, admin_page
from registry.channels.types import CHANNEL_TYPES, email
from registry.directory import Directory, find

logger = logging.getLogger(__name__)
State = OutboxMessage.State
LEASE = timedelta(seconds=40)  # after which a message whose worker has died is sent again
TURN_SECONDS = 5  # for which a thread keeps to the configuration that it has read
LONGEST_PAUSE_SECONDS = 3600
MAX_ATTEMPTS = 36  # about a day
AT_ONCE_PER_ACCOUNT = 8
TOO_MANY_REQUESTS = 429


class Destination(NamedTuple):
    account_id: int
    channel: str  # empty for mail to members


_busy: set[Destination] = set()  # those that a thread of this process is sending to


def backlog() -> QuerySet[OutboxMessage]:
    return OutboxMessage.objects.filter(due_at__isnull=False)


def _due() -> QuerySet[OutboxMessage]:
    return OutboxMessage.objects.filter(due_at__lte=timezone.now())


def is_any_due() -> bool:
    return has_due_rows(backlog, "due_at")


def send_due() -> None:
    """Start sending to each destination that has a message due. This does not wait for the deliveries."""
    with all_accounts():
        due = [Destination(*row) for row in _due().values_list("account_id", "channel").distinct()]
    random.shuffle(due)  # so that an account's busy channels cannot keep its others waiting
    busy = _busy.copy()
    busy_by_account = Counter(destination.account_id for destination in busy)
    for destination in due:
        if destination not in busy and busy_by_account[destination.account_id] < AT_ONCE_PER_ACCOUNT:
            busy_by_account[destination.account_id] += 1
            _busy.add(destination)
            spawn(logging_failures(partial(_take_turn, destination), "Sending messages"))


def _take_turn(destination: Destination) -> None:
    try:
        _send_to(destination)
    finally:
        _busy.discard(destination)


def _send_to(destination: Destination) -> None:
    """Send due messages, oldest first, until one fails."""
    directory = Directory(Account.objects.get(pk=destination.account_id))
    stop_at = time.monotonic() + TURN_SECONDS
    with scope(destination.account_id):
        if not destination.channel and not mail.is_configured():
            _due().filter(channel="").delete()
            return
        while time.monotonic() < stop_at:
            message = _due().filter(channel=destination.channel).order_by("due_at", "created_at").first()
            if message is None:
                return
            if _claim(message) and not _attempt(directory, message):
                return


def send_now(account: Account) -> None:
    """Try the account's new messages to channels on this thread. It is for a command that no worker will follow."""
    alerts.gather(account.pk)
    directory = Directory(account)
    with scope(account.pk):
        untried = OutboxMessage.objects.filter(due_at__lte=timezone.now() + alerts.QUIET, attempts=0)
        for message in untried.exclude(channel="").order_by("due_at"):
            if _claim(message):
                _attempt(directory, message)


def send_test(actor: Actor, channel: Channel) -> OutboxMessage:
    """Make one attempt at a test message, on this thread. The message that is returned says how it went."""
    actor.require(Right.BUILD)
    notice = Notice(
        subject="A test from Dragoman",
        text=f"{actor.name} sent this to test the channel {channel.name}.",
        link=admin_page(actor.account, f"registry/channel/{channel.pk}/change/"),
        link_label="Open the channel",
    )
    message = outbox.new_message(actor.account, Topic.TEST, notice, channel=channel.name)
    with transaction.atomic():  # A worker must not see the message before it is claimed.
        message.save(force_insert=True)
        _claim(message)
        changes.log_action(actor, "tested", "channel", channel.name)
    _attempt(Directory(actor.account), message)
    message.refresh_from_db()
    return message


def _claim(message: OutboxMessage) -> bool:
    now = timezone.now()
    claim = {"state": State.SENDING, "attempts": F("attempts") + 1, "tried_at": now, "due_at": now + LEASE}
    with transaction.atomic():
        if not still_claimed(message, "due_at").update(**claim):
            return False
        message.refresh_from_db()  # More alerts may have been gathered into it since it was read.
    return True


def _attempt(directory: Directory, message: OutboxMessage) -> bool:
    """Send a claimed message, record the result and return whether it was delivered."""
    try:
        _send(directory, message)
    except CallError as error:
        _record_failure(message, error)
        return False
    # This holds even if the message has been withdrawn meanwhile.
    OutboxMessage.objects.filter(pk=message.pk).update(
        state=State.DELIVERED, due_at=None, error="", secret_link="", delivered_to=message.delivered_to
    )
    return True


def _send(directory: Directory, message: OutboxMessage) -> None:
    try:
        if message.channel:
            spec = find(directory.channels, "channel", message.channel).spec
            CHANNEL_TYPES[spec.type].send(directory, spec, message)
        else:
            email.send_mail(message, message.recipients)
    except (CallError, *DB_UNAVAILABLE):
        raise
    except WrongKey as error:
        raise CallError("credential_error", str(error)) from None
    except Exception as error:  # Left to its lease, the message would be tried for ever.
        logger.exception("The message %s met a fault in Dragoman", message.pk)
        raise CallError("internal_error", f"A fault in Dragoman ({type(error).__name__}). The log has more.") from None


def _record_failure(message: OutboxMessage, error: CallError) -> None:
    will_retry = error.retryable and message.attempts < MAX_ATTEMPTS and message.topic != Topic.TEST
    due_at = _next_attempt_at(message, error) if will_retry else None
    still_claimed(message, "due_at").update(
        state=State.RETRYING if will_retry else State.FAILED,
        due_at=due_at,
        error=masked(error.message),
        delivered_to=message.delivered_to,
    )
    if due_at is None:
        logger.warning("The message %s is given up: %s", message.pk, error.code)
    elif error.retry_after or error.http_status == TOO_MANY_REQUESTS:
        # The receiver wants a pause, which holds for its other messages too.
        others = OutboxMessage.objects.filter(channel=message.channel, due_at__lt=due_at).exclude(state=State.SENDING)
        others.update(due_at=due_at + timedelta(milliseconds=1))


def _next_attempt_at(message: OutboxMessage, error: CallError) -> datetime:
    backoff = min(2 ** (message.attempts - 1), LONGEST_PAUSE_SECONDS) * random.uniform(1, 1.1)
    asked_for = min(error.retry_after or 0, LONGEST_PAUSE_SECONDS)
    return timezone.now() + timedelta(seconds=max(backoff, asked_for))
