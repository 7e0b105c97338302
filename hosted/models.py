import uuid
from collections.abc import Iterator

import msgspec
from django.db import models
from django.db.models import Q
from django.utils import timezone
from django.utils.functional import cached_property

from accounts.fields import Encrypted, JSONText
from accounts.models import BearerSecret, Configured, HighWriteModel, TenantModel
from hosted.specs import CallerSpec, HostedSpec
from hosted.trigger_specs import SkippedTimes, TriggerSpec
from plumbing import validation
from workflows.budgets import limits
from workflows.models import Run


class HostedAgent(Configured):
    """An agent that the account publishes. Its `definition` leaves out the callers, which have their own rows."""

    namespace = models.UUIDField(default=uuid.uuid4, help_text="Of the tasks of callers without a key.")

    @cached_property
    def spec(self) -> HostedSpec:
        return validation.read(self.definition, HostedSpec)

    @property
    def path(self) -> str:
        """The agent's URL path. The final slash keeps the name when a client resolves a relative path against it."""
        return f"/a2a/{self.account.slug}/{self.name}/"

    @property
    def mcp_path(self) -> str:
        return f"/mcp/{self.account.slug}/{self.name}"

    @property
    def chat_path(self) -> str:
        return f"/openai/{self.account.slug}/{self.name}"


class Caller(TenantModel):
    """A named partner who calls a hosted agent. Tasks belong to the caller, so they survive a change of key."""

    agent = models.ForeignKey(HostedAgent, models.CASCADE, related_name="callers")
    name = models.CharField(max_length=64)
    definition = JSONText(default=dict)
    namespace = models.UUIDField(default=uuid.uuid4)

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["agent", "name"], name="caller_name")]

    def __str__(self) -> str:
        return self.name

    @cached_property
    def spec(self) -> CallerSpec:
        return validation.read(self.definition, CallerSpec)


def _declared_budgets() -> Iterator[limits.Declared]:
    may_have_one = Q(definition__contains='"budget"')
    for name, definition in HostedAgent.objects.filter(may_have_one).values_list("name", "definition"):
        yield limits.Declared(name, "", definition.get("budget"))
    for agent, name, definition in Caller.objects.filter(may_have_one).values_list("agent__name", "name", "definition"):
        yield limits.Declared(agent, name, definition.get("budget"))


limits.SOURCES.append(_declared_budgets)


class Key(BearerSecret):
    """A caller's secret for calling a hosted agent."""

    PREFIX = "dgk_"

    caller = models.ForeignKey(Caller, models.CASCADE, related_name="keys")


class Trigger(Configured):
    """A schedule or a webhook, which starts runs or sends events."""

    namespace = models.UUIDField(default=uuid.uuid4, help_text="The ids of its runs are derived from this.")

    # Only for a schedule.
    next_at = models.DateTimeField(null=True, help_text="Its earliest time that has been neither fired nor skipped.")
    due_at = models.DateTimeField(null=True, help_text="That time, or a later one while a worker has claimed it.")
    last_run = models.UUIDField(null=True)
    skipped = JSONText(default=list)

    # Not stored. While a bundle is applied, the stored trigger of the same name.
    replaces: "Trigger | None" = None

    class Meta(Configured.Meta):
        indexes = [models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="trigger_due")]

    @cached_property
    def spec(self) -> TriggerSpec:
        return validation.read(self.definition, TriggerSpec)

    @property
    def path(self) -> str:
        """Where a webhook takes its deliveries."""
        return f"/hooks/{self.account.slug}/{self.name}"

    @property
    def caller(self) -> str:
        """Its name as the caller of runs and in the audit trail."""
        return f"trigger {self.name}"

    @property
    def target(self) -> str:
        """The name of the recipe or workflow that it runs, or of the event that it sends."""
        return self.spec.event.name if self.spec.event else self.spec.run or ""

    @property
    def skipped_times(self) -> list[SkippedTimes]:
        return msgspec.convert(self.skipped, list[SkippedTimes])


class RateWindow(HighWriteModel):
    """The count of a caller's requests in the current window. It is used when Redis does not count them."""

    bucket = models.CharField(primary_key=True, max_length=150)
    used = models.BigIntegerField()
    ends_at = models.FloatField(db_index=True, help_text="In seconds since 1970.")

    def __str__(self) -> str:
        return self.bucket


class ChatTurn(HighWriteModel):
    """One request of a chat client. Such clients send no ids, so digests of the transcript stand in for them."""

    class Action(models.TextChoices):
        START = "start"
        ANSWER = "answer"
        WAIT = "wait"

    class Outcome(models.TextChoices):
        OPEN = "open"  # the client is waiting
        ABANDONED = "abandoned"  # the client left without its reply
        REFUSED = "refused"
        FAILED = "failed"
        ASKED = "asked"
        PENDING = "pending"  # the client was told that the task goes on
        ANSWERED = "answered"

    id = models.UUIDField(primary_key=True, help_text="Also of its message, and of any run that it starts.")
    run = models.ForeignKey(Run, models.CASCADE, db_constraint=False, related_name="+")
    context_id = models.CharField(max_length=200, blank=True, help_text="Empty if it starts a conversation.")
    message_id = models.CharField(max_length=200, help_text="The task's message that the reply follows.")
    action = models.CharField(max_length=6, choices=Action)
    earlier_count = models.PositiveIntegerField(help_text="How many messages of the transcript are not new.")
    previous = models.UUIDField(null=True, help_text="The turn that it has marked as continued.")
    is_continued = models.BooleanField(default=False)
    outcome = models.CharField(max_length=9, choices=Outcome, default=Outcome.OPEN)
    updated_at = models.DateTimeField(default=timezone.now, db_index=True)

    request_key = models.CharField(max_length=64, help_text="Of the transcript.")
    reply_key = models.CharField(max_length=64, blank=True, help_text="Of the transcript with the reply.")
    exchange_key = models.CharField(max_length=64, blank=True, help_text="Of the last message and the reply.")

    class Meta:
        indexes = [
            models.Index(fields=["request_key", "updated_at"], name="chat_request"),
            models.Index(fields=["reply_key", "updated_at"], name="chat_reply"),
            models.Index(fields=["exchange_key", "updated_at"], name="chat_exchange"),
        ]

    def __str__(self) -> str:
        return f"chat turn {self.pk}"


class Webhook(TenantModel):
    """A caller's push configuration, and its cursor over the run's events."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="webhooks")
    config_id = models.CharField(max_length=200)
    origin = models.TextField()
    config = Encrypted(help_text="With its token and its whole URL, which may be a secret too.")
    dialect = models.CharField(max_length=3)
    created_at = models.DateTimeField(default=timezone.now)

    cursor = models.IntegerField(help_text="The last event that has been delivered whole.")
    offset = models.IntegerField(default=0, help_text="How many entries of the next one have been.")
    due_at = models.DateTimeField(null=True, default=timezone.now, help_text="Empty once it is done or given up.")
    failures = models.IntegerField(default=0, help_text="In a row.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "config_id"], name="webhook_id")]
        indexes = [models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="webhook_due")]

    def __str__(self) -> str:
        return self.origin


class PushAttempt(TenantModel):
    webhook = models.ForeignKey(Webhook, models.CASCADE, related_name="attempts")
    at = models.DateTimeField(default=timezone.now)
    delivered = models.PositiveIntegerField(help_text="Notifications that went through.")
    error = models.TextField(blank=True)

    def __str__(self) -> str:
        return self.error or f"{self.delivered} delivered"
