"""The account's alerts, and the gathering of a storm of them into one message with a count.

Raising an alert only inserts a row for each channel, so it takes no lock and can join any transaction. A worker then
folds those rows into the one message that is gathering for their channel and topic.
"""

from collections import Counter, defaultdict
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db import transaction
from django.db.models import Count, Max, QuerySet
from django.utils import timezone

from accounts.polling import has_rows
from accounts.scope import all_accounts, scope
from audit import changes
from registry.channel_models import OutboxMessage, Topic
from registry.channels import outbox
from registry.channels.notices import Notice, admin_page
from registry.directory import Directory

State = OutboxMessage.State
# A message goes once no alert has joined it for QUIET, or once it has gathered for LONGEST_GATHERING.
QUIET = timedelta(seconds=5)
LONGEST_GATHERING = timedelta(seconds=30)
# A message that only repeats recent subjects waits longer: FIRST_PAUSE, doubled for each further recent message.
RECENT = timedelta(hours=1)
FIRST_PAUSE = timedelta(seconds=30)
LONGEST_PAUSE = timedelta(minutes=30)
MAX_SUBJECTS_COUNTED = 100
MAX_SUBJECTS_LISTED = 20
BATCH = 2000


class Summary(NamedTuple):
    """How a message stands for several alerts of one topic."""

    subject: str
    page: str
    link_label: str
    repeats_wait: bool = True


SUMMARIES: dict[str, Summary] = {
    Topic.RUN_FAILED: Summary("{} runs failed", "workflows/run/?state=failed", "Open the failed runs"),
    # Each approval needs someone to act, however like the last one it is.
    Topic.APPROVAL_WAITING: Summary("{} approvals are waiting", "workflows/inboxitem/", "Open the inbox", False),
    Topic.AGENT_UNHEALTHY: Summary("{} alerts of unhealthy agents", "registry/agent/", "Open the agents"),
    Topic.CARD_HELD: Summary("{} changed cards are held", "registry/agent/", "Open the agents"),
    Topic.BUDGET: Summary("{} alerts about budgets", "audit/usagetally/", "Open the usage"),
}


def subscribers(directory: Directory, topic: Topic) -> list[str]:
    """The names of the channels that take this alert."""
    return [name for name, channel in directory.channels.items() if topic in channel.spec.alerts]


def raise_alert(directory: Directory, topic: Topic, notice: Notice, *, except_channel: str | None = None) -> None:
    """Tell each channel that takes this alert. Call it in the transaction that stores the cause, and so only once.

    A storm is counted by subject, and its message holds nothing else. So a subject says all that matters, is the same
    each time that the same thing happens, and holds no payload.
    """
    rows = [
        outbox.new_message(directory.account, topic, notice, channel=channel, state=State.RAISED, due_at=None)
        for channel in subscribers(directory, topic)
        if channel != except_channel
    ]
    with scope(directory.account.pk):
        OutboxMessage.objects.bulk_create(rows)


def _raised() -> QuerySet[OutboxMessage]:
    return OutboxMessage.objects.filter(state=State.RAISED)


def is_any_raised() -> bool:
    return has_rows(_raised)


def gather_all() -> None:
    with all_accounts():
        account_ids = list(_raised().values_list("account_id", flat=True).distinct())
    for account_id in account_ids:
        gather(account_id)


def gather(account_id: int) -> None:
    with scope(account_id), transaction.atomic():
        changes.lock_account(account_id)  # Two workers would each begin a message.
        groups = defaultdict(list)
        for alert in _raised().select_for_update(skip_locked=True).order_by("created_at")[:BATCH]:
            groups[alert.channel, alert.topic].append(alert)
        for (channel, topic), alerts in groups.items():
            _fold(OutboxMessage.objects.filter(channel=channel, topic=topic), alerts)


def _fold(alike: QuerySet[OutboxMessage], alerts: list[OutboxMessage]) -> None:
    """Add alerts to the message that is gathering among those `alike`. If there is none, the first alert becomes it."""
    # A locked message is being claimed or withdrawn.
    message = alike.filter(state=State.GATHERING).select_for_update(skip_locked=True).first()
    if message is None:
        message = alerts.pop(0)
        message.state = State.GATHERING
        message.counts = {message.subject: 1}
    for alert in alerts:
        message.count += 1
        if alert.subject in message.counts or len(message.counts) < MAX_SUBJECTS_COUNTED:
            message.counts[alert.subject] = message.counts.get(alert.subject, 0) + 1
    if message.count > 1:
        _summarise(message)
    message.due_at = _sending_time(alike, message)
    message.save()
    OutboxMessage.objects.filter(pk__in=[alert.pk for alert in alerts]).delete()


def _summarise(message: OutboxMessage) -> None:
    """Replace what the first alert said with the counts of them all."""
    summary = SUMMARIES[message.topic]
    listed = Counter(message.counts).most_common(MAX_SUBJECTS_LISTED)
    lines = [subject if count == 1 else f"{subject} ({count} times)" for subject, count in listed]
    unlisted = message.count - sum(count for _, count in listed)
    if unlisted:
        lines.append(f"And {unlisted} more.")
    message.subject = summary.subject.format(message.count)
    message.text = "\n".join(lines)
    message.link = admin_page(message.account, summary.page)
    message.link_label = summary.link_label
    message.details = {"counts": message.counts}
    message.run_id = None
    message.step = ""
    message.inbox_item = None


def _sending_time(alike: QuerySet[OutboxMessage], message: OutboxMessage) -> datetime:
    now = timezone.now()
    gathered_at = min(now + QUIET, message.created_at + LONGEST_GATHERING)
    if not SUMMARIES[message.topic].repeats_wait:
        return gathered_at
    recent = alike.filter(created_at__gt=now - RECENT, tried_at__isnull=False)
    told = {subject for counts in recent.values_list("counts", flat=True) for subject in counts}
    if not told.issuperset(message.counts):
        return gathered_at
    sent = recent.aggregate(number=Count("pk"), last_at=Max("tried_at", default=now))
    pause_seconds = min(FIRST_PAUSE.seconds * 2 ** (sent["number"] - 1), LONGEST_PAUSE.seconds)
    return max(gathered_at, sent["last_at"] + timedelta(seconds=pause_seconds))
