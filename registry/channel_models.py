"""The tables of channels and of the outbox."""

import uuid

import msgspec
from django.db import models
from django.db.models import Q
from django.utils import timezone
from django.utils.functional import cached_property

from accounts.fields import Encrypted, JSONText
from accounts.models import Configured, HighWriteModel
from registry.specs import ChannelSpec


class Channel(Configured):
    """A place where people or programs are told things."""

    heads_due_at = models.DateTimeField(null=True, db_index=True, help_text="When to look for a new audit head.")
    heads_sent = models.TextField(blank=True)

    @cached_property
    def spec(self) -> ChannelSpec:
        return msgspec.convert(self.definition, ChannelSpec)


class Topic(models.TextChoices):
    """Why a message is sent."""

    NOTIFY = "notify", "A notify step"
    APPROVAL = "approval", "An approval step"
    INBOX = "inbox", "An inbox item"
    INVITATION = "invitation", "An invitation"
    TEST = "test", "A test"
    # What a channel can list in `alerts`.
    RUN_FAILED = "run_failed", "A run fails"
    APPROVAL_WAITING = "approval_waiting", "An approval is waiting"
    AGENT_UNHEALTHY = "agent_unhealthy", "An agent becomes unhealthy"
    CARD_HELD = "card_held", "A changed card is held"
    BUDGET = "budget", "A budget runs low"
    AUDIT_HEAD = "audit_head", "The audit trail has a new head"


class OutboxMessage(HighWriteModel):
    """A message for a channel, or mail for some people, and how far its delivery has come."""

    class State(models.TextChoices):
        RAISED = "raised"  # an alert that is yet to be gathered
        GATHERING = "gathering"
        WAITING = "waiting"
        SENDING = "sending"
        RETRYING = "retrying"
        DELIVERED = "delivered"
        FAILED = "failed"
        WITHDRAWN = "withdrawn"

    FAILING = (State.RETRYING, State.FAILED)

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    created_at = models.DateTimeField(default=timezone.now, db_index=True)
    channel = models.CharField(max_length=64, blank=True, help_text="Empty for mail that goes through no channel.")
    recipients = JSONText(default=list, help_text="Of mail that goes through no channel.")
    topic = models.CharField(max_length=32, choices=Topic)
    run_id = models.UUIDField(null=True, db_index=True)
    step = models.TextField(blank=True)
    inbox_item = models.UUIDField(null=True)

    subject = models.TextField()
    text = models.TextField(blank=True)
    link = models.TextField(blank=True)
    secret_link = Encrypted(blank=True, help_text="In place of `link`. It is erased once the message is delivered.")
    link_label = models.TextField(blank=True)
    details = JSONText(default=dict)
    count = models.PositiveIntegerField(default=1, help_text="How many alerts it stands for.")
    counts = JSONText(default=dict, help_text="The same, by subject.")

    state = models.CharField(max_length=10, choices=State, default=State.WAITING)
    due_at = models.DateTimeField(null=True, default=timezone.now, help_text="When it is tried next.")
    tried_at = models.DateTimeField(null=True, help_text="When the last attempt began.")
    attempts = models.PositiveIntegerField(default=0)
    error = models.TextField(blank=True)
    delivered_to = JSONText(default=list, help_text="The recipients that the mail server has taken it for.")

    class Meta:
        verbose_name = "message"
        verbose_name_plural = "outbox"
        indexes = [
            models.Index(fields=["account", "created_at"], name="outbox_time"),
            models.Index(fields=["account", "channel", "created_at"], name="outbox_channel"),
            models.Index(fields=["state", "account"], name="outbox_state"),
            models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="outbox_due"),
        ]

    def __str__(self) -> str:
        return f"Message to {self.channel}" if self.channel else "Mail"
