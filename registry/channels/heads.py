"""Sending the heads of an account's audit chain to a channel, so that they are kept outside the database."""

from datetime import timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone
from uuid_utils.compat import uuid4

from accounts.polling import has_due_rows
from accounts.scope import all_accounts, scope
from audit import seal
from audit.logs import LOGS
from audit.models import Checkpoint
from plumbing.claims import claim_due, still_claimed
from registry.channel_models import Channel, Topic
from registry.channels import outbox, sending
from registry.channels.notices import Notice, admin_page
from registry.channels.types import CHANNEL_TYPES

LOOK_INTERVAL = timedelta(seconds=10)


def is_any_due() -> bool:
    return has_due_rows(Channel.objects.all, "heads_due_at")


def queue_due() -> None:
    with all_accounts():
        due = Channel.objects.filter(heads_due_at__lte=timezone.now()).select_related("account")
        for channel in claim_due(due, "heads_due_at", timezone.now() + LOOK_INTERVAL):
            with scope(channel.account_id):
                _queue_if_new(channel)


def _queue_if_new(channel: Channel) -> None:
    """A head vouches for all before it, so a channel that is behind needs only the newest."""
    checkpoints = list(filter(None, map(seal.latest_checkpoint, LOGS)))
    heads = " ".join(checkpoint.head for checkpoint in checkpoints)
    if heads == channel.heads_sent or sending.backlog().filter(channel=channel.name, topic=Topic.AUDIT_HEAD).exists():
        return
    interval = max(CHANNEL_TYPES[channel.spec.type].head_interval, LOOK_INTERVAL)
    with transaction.atomic():
        if still_claimed(channel, "heads_due_at").update(heads_sent=heads, heads_due_at=timezone.now() + interval):
            outbox.add(channel.account, channel.name, Topic.AUDIT_HEAD, _notice(channel, checkpoints), uuid4())


def _notice(channel: Channel, checkpoints: list[Checkpoint]) -> Notice:
    lines = [f"Head of the {each.log}, after {each.size}: {each.head}" for each in checkpoints]
    lines.append(f"Keep this message. To check: dragoman audit verify --account {channel.account.slug} --head HEAD")
    return Notice(
        subject="The audit trail has a new head",
        text="\n".join(lines),
        link=admin_page(channel.account, "audit/invocation/seal/"),
        link_label="Open the seal",
        details={checkpoint.log: _details(checkpoint) for checkpoint in checkpoints},
    )


def _details(checkpoint: Checkpoint) -> dict[str, Any]:
    return {"head": checkpoint.head, "size": checkpoint.size, "statement": checkpoint.statement}
