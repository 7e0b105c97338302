import uuid

from django.db import models
from django.db.models import Q
from django.utils import timezone

from accounts.fields import Encrypted, JSONText
from accounts.models import BusyModel, TenantModel


class Invocation(BusyModel):
    """One call in or out, written before its work starts. Names are frozen, so that it outlives its subjects."""

    class Direction(models.TextChoices):
        INBOUND = "inbound"
        OUTBOUND = "outbound"

    class Kind(models.TextChoices):
        AGENT = "agent"
        MODEL = "model"
        HTTP = "http", "HTTP"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    direction = models.CharField(max_length=8, choices=Direction)
    kind = models.CharField(max_length=5, choices=Kind, default=Kind.AGENT)
    agent = models.CharField(max_length=64)
    skill = models.TextField(blank=True)
    caller = models.TextField(blank=True)
    address = models.TextField(blank=True, help_text="Where an outbound call went.")
    source_ip = models.CharField(max_length=64, blank=True)
    user_agent = models.TextField(blank=True)
    dialect = models.CharField(max_length=3, blank=True)

    run_id = models.UUIDField(null=True)
    step = models.TextField(blank=True)
    task_id = models.TextField(blank=True)
    message_id = models.TextField(blank=True)
    # W3C trace context. A call's own span is the first 16 hex digits of its id.
    trace_id = models.CharField(max_length=32, blank=True)
    parent_span = models.CharField(max_length=16, blank=True)

    status = models.CharField(max_length=16)
    error = models.TextField(blank=True)
    started_at = models.DateTimeField(default=timezone.now)
    ended_at = models.DateTimeField(null=True)
    count = models.PositiveIntegerField(db_default=1, help_text="How many like refusals this record stands for.")
    input_tokens = models.PositiveIntegerField(null=True)
    output_tokens = models.PositiveIntegerField(null=True)

    input_preview = models.TextField(blank=True)
    output_preview = models.TextField(blank=True)
    request = Encrypted(blank=True)
    response = Encrypted(blank=True)

    sequence = models.BigIntegerField(null=True, help_text="Its place in the account's chain, once it is sealed.")

    class Meta:
        indexes = [
            models.Index(fields=["account", "started_at"], name="invocation_time"),
            models.Index(fields=["run_id"], name="invocation_run"),
            models.Index(fields=["account", "task_id"], name="invocation_task"),
            models.Index(fields=["trace_id"], name="invocation_trace"),
            models.Index(
                fields=["account", "ended_at"],
                condition=Q(sequence__isnull=True, ended_at__isnull=False),
                name="invocation_unsealed",
            ),
        ]

    def __str__(self) -> str:
        return f"{self.direction} {self.agent}"

    @property
    def duration_ms(self) -> int | None:
        return None if self.ended_at is None else max(0, round((self.ended_at - self.started_at).total_seconds() * 1e3))


class Change(TenantModel):
    """Who changed what, or opened what they had to answer for."""

    at = models.DateTimeField(default=timezone.now)
    actor = models.TextField()
    action = models.CharField(max_length=32)
    kind = models.CharField(max_length=32)
    name = models.TextField()
    before = JSONText(null=True)
    after = JSONText(null=True)

    def __str__(self) -> str:
        return f"{self.actor} {self.action} {self.kind} {self.name}"
