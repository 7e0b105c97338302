import uuid
from datetime import datetime

from django.db import models
from django.db.models import Q
from django.utils import timezone

from accounts.fields import Encrypted, JSONText
from accounts.models import HighWriteModel, TenantModel
from plumbing import money
from protocol.guardrails.rules import Finding, read_findings

IGNORED = "ignored"  # the status of a webhook's delivery that rightly led to nothing

# The conditions of the partial indexes.
UNUSUAL_STATUS = ~Q(status="completed")
HAS_PERSON = ~Q(person="")
HAS_GUARDRAILS = ~Q(guardrails="")
UNUSUAL_KIND = ~Q(kind="agent")
UNPURGED = ~Q(salt="")
UNSEALED_SPENDING = Q(sequence__isnull=True) & (Q(cost_nanos__gt=0) | Q(input_tokens__gt=0))
ERASED = Q(erasure__isnull=False)


def milliseconds_between(start: datetime, end: datetime) -> int:
    return max(0, round((end - start).total_seconds() * 1000))


class Erasable(models.Model):
    """A sealed record that an erasure may take content from. See `audit.erasures`."""

    erasure = models.BigIntegerField(null=True, help_text="The id of the change that records its erasure.")
    erasure_tag = models.CharField(max_length=32, db_default="", help_text="Vouches for what the erasure left.")

    class Meta:
        abstract = True


class Invocation(Erasable, HighWriteModel):
    """The record of one inbound or outbound call, written before the call's work starts.

    It holds names as text, so it outlives the agent and the caller that it names.
    """

    class Direction(models.TextChoices):
        INBOUND = "inbound"
        OUTBOUND = "outbound"

    class Kind(models.TextChoices):
        AGENT = "agent"
        MODEL = "model"
        HTTP = "http", "HTTP"
        MCP = "mcp", "MCP"
        RUN = "run"  # inbound, through no hosted agent
        EVENT = "event"
        CHANNEL = "channel"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    direction = models.CharField(max_length=8, choices=Direction)
    kind = models.CharField(max_length=16, choices=Kind, default=Kind.AGENT)
    agent = models.CharField(max_length=64)
    skill = models.TextField(blank=True)
    caller = models.TextField(blank=True)
    person = models.TextField(db_default="", help_text="Who was behind the caller, if it was matched by claims.")
    guardrails = models.TextField(
        db_default="", help_text="Each that fired, as NAME/DIRECTION/ACTION/KIND, with spaces between them."
    )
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
    cost_nanos = models.BigIntegerField(null=True, help_text="In billionths. Null if its target had no price.")
    estimated = models.BooleanField(null=True, help_text="True if the model did not report its tokens, and else null.")
    remote_tokens = models.BigIntegerField(null=True, help_text="What another Dragoman reported under a ceiling.")
    remote_cost_nanos = models.BigIntegerField(null=True, help_text="Likewise.")
    # Copies of what its run says, by which usage is added up. Sealing empties them.
    hosted = models.CharField(max_length=64, db_default="")
    workflow = models.CharField(max_length=64, db_default="")

    input_preview = models.TextField(blank=True)
    output_preview = models.TextField(blank=True)
    request = Encrypted(blank=True)
    response = Encrypted(blank=True)

    sequence = models.BigIntegerField(null=True, help_text="Its place in the account's chain, once it is sealed.")
    salt = models.CharField(max_length=32, db_default="", help_text="Salts the payloads' digests until the purge.")
    preview_digest = models.CharField(max_length=64, db_default="")
    exchange_digest = models.CharField(max_length=64, db_default="")
    digest = models.CharField(max_length=64, db_default="")
    digest_version = models.SmallIntegerField(db_default=1, help_text="Says which fields its digest covers.")
    tag = models.CharField(max_length=32, db_default="", help_text="Shows that this installation wrote it.")

    class Meta:
        # Every index slows every call. The usual status and kind are not indexed, because the
        # index by time finds such rows quickly.
        indexes = [
            models.Index(fields=["account", "started_at"], name="invocation_time"),
            models.Index(fields=["account", "direction", "started_at"], name="invocation_direction"),
            models.Index(fields=["account", "agent", "started_at"], name="invocation_agent"),
            models.Index(fields=["account", "caller", "started_at"], name="invocation_caller"),
            models.Index(fields=["account", "started_at"], condition=HAS_PERSON, name="invocation_person"),
            models.Index(fields=["account", "started_at"], condition=HAS_GUARDRAILS, name="invocation_guardrails"),
            models.Index(
                fields=["account", "status", "started_at"], condition=UNUSUAL_STATUS, name="invocation_status"
            ),
            models.Index(fields=["account", "kind", "started_at"], condition=UNUSUAL_KIND, name="invocation_kind"),
            # The next two include the time, or SQLite would scan the index by time to avoid a sort.
            models.Index(fields=["run_id", "account", "started_at"], name="invocation_run"),
            models.Index(fields=["account", "task_id", "started_at"], name="invocation_task"),
            models.Index(fields=["trace_id", "account"], name="invocation_trace"),
            models.Index(fields=["account", "ended_at"], condition=UNPURGED, name="invocation_unpurged"),
            models.Index(fields=["account", "id"], condition=ERASED, name="invocation_erased"),
            models.Index(
                fields=["account", "ended_at"],
                condition=Q(sequence__isnull=True, ended_at__isnull=False),
                name="invocation_unsealed",
            ),
            models.Index(fields=["hosted"], condition=UNSEALED_SPENDING, name="invocation_spending"),
        ]

    def __str__(self) -> str:
        return f"{self.direction} {self.agent}"

    @property
    def protocol(self) -> str:
        """The dialect in words, such as "A2A 1.0"."""
        return f"A2A {self.dialect}" if self.dialect[:1].isdigit() else self.dialect.upper()

    @property
    def findings(self) -> list[Finding]:
        return read_findings(self.guardrails)

    @property
    def duration_ms(self) -> int | None:
        if self.ended_at is None:
            return None
        return milliseconds_between(self.started_at, self.ended_at)

    @property
    def cost(self) -> str | None:
        return None if self.cost_nanos is None else money.as_text(self.cost_nanos)

    @property
    def remote_cost(self) -> str | None:
        return None if self.remote_cost_nanos is None else money.as_text(self.remote_cost_nanos)


# The kinds of inbound call with which a run comes in.
ENTRY_KINDS = (Invocation.Kind.AGENT, Invocation.Kind.RUN)
# The kinds of outbound call that can have a price.
METERED_KINDS = (Invocation.Kind.AGENT, Invocation.Kind.MODEL, Invocation.Kind.MCP)


class Change(Erasable, TenantModel):
    """The record of a change to an account, or of a sensitive action such as opening an exchange."""

    at = models.DateTimeField(default=timezone.now)
    actor = models.TextField()
    action = models.CharField(max_length=32)
    kind = models.CharField(max_length=32)
    name = models.TextField()
    before = JSONText(null=True)
    after = JSONText(null=True)
    tag = models.CharField(max_length=32, db_default="", help_text="Shows that this installation wrote it.")
    sequence = models.BigIntegerField(null=True, help_text="Its place in the account's chain, once it is sealed.")
    digest = models.CharField(max_length=64, db_default="", help_text="As it was sealed. Only an erasure stores it.")
    digest_version = models.SmallIntegerField(db_default=1, help_text="Says which fields its digest covers.")

    class Meta:
        indexes = [models.Index(fields=["account", "id"], condition=Q(sequence__isnull=True), name="change_unsealed")]

    def __str__(self) -> str:
        return f"{self.actor} {self.action} {self.kind} {self.name}"


class Checkpoint(TenantModel):
    """One batch of sealed records in an account's chain."""

    # The signed `statement` repeats these fields.
    SIGNED_FIELDS = ("account_id", "log", "number", "size", "head", "sealed_at", "purged_before")

    class Log(models.TextChoices):
        INVOCATIONS = "invocations"
        CHANGES = "changes"

    log = models.CharField(max_length=12, choices=Log)
    number = models.BigIntegerField()
    size = models.BigIntegerField(help_text="How many records the chain holds up to here.")
    head = models.CharField(max_length=64, help_text="The hash of the previous head and these entries.")
    sealed_at = models.DateTimeField()
    purged_before = models.DateTimeField(null=True, help_text="Calls begun before this may have lost their payloads.")
    entries = models.BinaryField(help_text="The id and digest of each record that it adds.")
    statement = models.TextField()
    tag = models.CharField(
        max_length=32, db_default="", help_text="Only the newest has one, which shows that none is lost."
    )

    class Meta:
        constraints = [models.UniqueConstraint(fields=["account", "log", "number"], name="checkpoint_number")]
        indexes = [models.Index(fields=["account", "log", "size"], name="checkpoint_size")]

    def __str__(self) -> str:
        return f"checkpoint {self.number} of the {self.log}"


class Counts(models.Model):
    direction = models.CharField(max_length=8)
    status = models.CharField(max_length=16)
    bucket = models.SmallIntegerField(help_text="An index into `tallies.BOUNDS_MS`, or one past it.")
    calls = models.BigIntegerField()
    total_ms = models.BigIntegerField()

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return f"{self.calls} {self.direction} {self.status}"


class Tally(Counts, HighWriteModel):
    """An account's finished calls, by the hour in which they began."""

    hour = models.DateTimeField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["account", "hour", "direction", "status", "bucket"], name="tally_once")
        ]


class EdgeTally(HighWriteModel):
    """An account's finished calls between one pair, in the hour or the day in which they began. See `audit.edges`."""

    hours = models.SmallIntegerField(help_text="How long its period is.")
    start = models.DateTimeField()
    direction = models.CharField(max_length=8)
    source = models.CharField(max_length=200, blank=True)
    kind = models.CharField(max_length=16, blank=True)
    target = models.CharField(max_length=64, blank=True)
    calls = models.BigIntegerField()
    failures = models.BigIntegerField()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["account", "hours", "start", "direction", "source", "kind", "target"], name="edge_once"
            )
        ]

    def __str__(self) -> str:
        return f"{self.calls} from {self.source} to {self.target}"


class Total(Counts):
    """The installation's finished calls. The counts only grow, even when an account is removed."""

    class Meta:
        constraints = [models.UniqueConstraint(fields=["direction", "status", "bucket"], name="total_once")]


class UsageTally(HighWriteModel):
    """What an account's like calls to one target have used. Each call is in one row of each grain."""

    class Grain(models.TextChoices):
        PERSON = "person"  # by day and by person
        DAY = "day"  # by day, for all people together
        TOTAL = "total"  # for all days and all people

    grain = models.CharField(max_length=6, choices=Grain)
    day = models.DateField(help_text="On which they began, in UTC.")
    hosted = models.CharField(max_length=64, blank=True)
    caller = models.CharField(max_length=200, blank=True)
    person = models.TextField(blank=True)
    workflow = models.CharField(max_length=64, blank=True)
    kind = models.CharField(max_length=16)
    target = models.CharField(max_length=64)

    calls = models.BigIntegerField()
    estimated_calls = models.BigIntegerField()
    unpriced_calls = models.BigIntegerField()
    input_tokens = models.BigIntegerField()
    output_tokens = models.BigIntegerField()
    cost_nanos = models.BigIntegerField()

    class Meta:
        verbose_name = "usage"
        verbose_name_plural = "usage"
        constraints = [
            models.UniqueConstraint(
                fields=["grain", "account", "day", "hosted", "caller", "person", "workflow", "kind", "target"],
                name="usage_once",
            )
        ]

    def __str__(self) -> str:
        return f"{self.calls} to {self.target}"


class SpendTally(HighWriteModel):
    """What a caller, a hosted agent or the account has spent in a day. A budget reads a month in 31 rows."""

    hosted = models.CharField(max_length=64, blank=True, help_text="Empty for the whole account.")
    caller = models.CharField(max_length=200, blank=True, help_text="Empty for all callers.")
    day = models.DateField()
    tokens = models.BigIntegerField()
    cost_nanos = models.BigIntegerField()
    has_grown = models.BooleanField(db_default=True, help_text="Since its budgets were last looked at for alerts.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["account", "hosted", "caller", "day"], name="spend_once")]
        indexes = [models.Index(fields=["has_grown"], condition=Q(has_grown=True), name="spend_grown")]

    def __str__(self) -> str:
        return f"spending on {self.day}"
