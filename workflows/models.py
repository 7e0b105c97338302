import uuid

import msgspec
from django.db import models
from django.db.models import Q
from django.utils import timezone

from accounts.fields import Encrypted, JSONText
from accounts.models import Configured, HighWriteModel, TenantModel
from accounts.roles import Role
from protocol.types import Part, State
from workflows.budgets import models as budget_models  # noqa: F401 (Django finds those tables through this module)


class Kind(models.TextChoices):
    RECIPE = "recipe"
    WORKFLOW = "workflow"


class Version(TenantModel):
    """A released definition. It never changes, and outlives the definition for the runs that began with it."""

    name = models.CharField(max_length=64)
    number = models.PositiveIntegerField()
    kind = models.CharField(max_length=8, choices=Kind)
    definition = JSONText()
    author = models.TextField()
    forced = models.BooleanField(default=False, help_text="Released although its tests failed.")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["account", "name", "number"], name="version_number")]

    def __str__(self) -> str:
        return f"{self.name} v{self.number}"


class Definition(Configured):
    """A recipe or a workflow. `definition` is what is live, and is empty until the first release."""

    kind = models.CharField(max_length=8, choices=Kind)
    version = models.ForeignKey(Version, models.RESTRICT, null=True, related_name="+")
    draft = JSONText(null=True)
    draft_base = models.PositiveIntegerField(default=0, help_text="The number of the version that it began from.")
    drafted_by = models.TextField(blank=True)
    edits = models.PositiveIntegerField(default=0, help_text="Lets an editor notice another's change.")


class Recipe(Definition):
    """So that the admin lists each kind on its own."""

    class Meta:
        proxy = True


class Workflow(Definition):
    """So that the admin lists each kind on its own."""

    class Meta:
        proxy = True


class Run(HighWriteModel):
    """The row that changes often, so it holds no payload. Its messages and its result are its events."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    name = models.CharField(max_length=64, blank=True, help_text="Empty until a skill is chosen.")
    # Versions get rising ids, so one number pins them all: of each name, the last that is not above it.
    as_of = models.BigIntegerField()
    options = JSONText()
    caller = models.TextField(blank=True)
    person = models.TextField(db_default="", help_text="Who was behind the caller, if it was matched by claims.")
    resumed_from = models.UUIDField(null=True)

    # As an A2A task.
    agent = models.CharField(max_length=64, blank=True, help_text="The hosted agent that was called.")
    namespace = models.UUIDField(null=True, help_text="Whose task, message and context ids these are.")
    task_id = models.CharField(max_length=200)
    context_id = models.CharField(max_length=200)

    state = models.CharField(max_length=16, choices=[(state.value, state.value) for state in State])
    error_code = models.TextField(db_default="")
    error_message = models.TextField(db_default="")
    created_at = models.DateTimeField()
    changed_at = models.DateTimeField(help_text="When its status last changed.")
    ended_at = models.DateTimeField(null=True)
    last_event = models.IntegerField(db_default=1)
    size = models.BigIntegerField(db_default=0, help_text="The bytes that it has stored, before compression.")

    # An erased run keeps its row, so that its message cannot start it again. See `dragoman.erasure.runs`.
    erasure = models.BigIntegerField(null=True, help_text="The id of the change that records its erasure.")
    erased_at = models.DateTimeField(null=True, help_text="Empty while the erasure waits for it to stop.")

    # Epoch seconds on the database's clock: when its lease lapses if it is leased, and else when it wakes.
    due_at = models.FloatField(null=True)
    leased = models.BooleanField(db_default=False)
    fence = models.IntegerField(db_default=0)
    commits = models.IntegerField(db_default=0)
    signals = models.IntegerField(db_default=0)
    crashes = models.IntegerField(db_default=0, help_text="Leases that lapsed since it last made progress.")

    class Meta:
        indexes = [
            models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="run_due"),
            models.Index(fields=["account", "created_at"], name="run_time"),
            models.Index(fields=["namespace", "changed_at"], name="run_tasks"),
            models.Index(fields=["context_id", "created_at"], name="run_context"),
            models.Index(fields=["erased_at", "account"], condition=Q(erasure__isnull=False), name="run_erased"),
        ]

    def __str__(self) -> str:
        return f"{self.name or self.agent} {str(self.id)[:8]}"


class Takeovers(TenantModel):
    """How many lapsed leases of an account's runs have been taken over, ever."""

    count = models.BigIntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["account"], name="takeovers_account")]

    def __str__(self) -> str:
        return f"{self.count} takeovers"


class RunPart(HighWriteModel):
    run = models.ForeignKey(Run, models.CASCADE, db_constraint=False, db_index=False)

    class Meta:
        abstract = True


class Event(RunPart):
    """Visible changes of a run that were committed together: a list of `events.Entry`."""

    pk = models.CompositePrimaryKey("run", "number")
    number = models.IntegerField()
    is_artifact = models.BooleanField()
    entries = JSONText()

    def __str__(self) -> str:
        return f"event {self.number}"


class Step(RunPart):
    """One attempt at a step. Its path names the steps, branches and iterations around it: `each/3/check`."""

    class Status(models.TextChoices):
        RUNNING = "running"
        WAITING = "waiting"
        COMPLETED = "completed"
        FAILED = "failed"
        SKIPPED = "skipped"
        CANCELED = "canceled"

    pk = models.CompositePrimaryKey("run", "path", "attempt")
    path = models.TextField()
    attempt = models.IntegerField()
    kind = models.CharField(max_length=16)
    status = models.CharField(max_length=10, choices=Status)
    started_at = models.DateTimeField()
    ended_at = models.DateTimeField(null=True)
    input = JSONText(null=True)
    memo = JSONText(help_text="What the engine needs to carry on from here.")
    outcome = JSONText(null=True)
    error = JSONText(null=True)

    def __str__(self) -> str:
        return self.path


class Payload(RunPart):
    """A large value that a run's events and steps refer to. See `workflows.runs.payloads`."""

    pk = models.CompositePrimaryKey("run", "digest")
    digest = models.CharField(max_length=64)
    content = models.BinaryField(null=True, help_text="Null if it is in the payload store.")
    created_at = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return self.digest


class Slot(TenantModel):
    """A step's place among the calls to a target that has `max_concurrent`. See `workflows.runs.slots`."""

    run = models.ForeignKey(Run, models.CASCADE, db_constraint=False, related_name="+")
    token = models.CharField(max_length=32, unique=True, help_text="By which the step's state names it.")
    target_model = models.CharField(max_length=64)
    target_name = models.CharField(max_length=64)
    granted = models.BooleanField(default=False, help_text="Otherwise the step is queued.")

    class Meta:
        indexes = [models.Index(fields=["account", "target_model", "target_name", "granted", "id"], name="slot_queue")]

    def __str__(self) -> str:
        return f"slot at {self.target_name}"


class CallerToken(HighWriteModel):
    """The token with which a person started or last answered a run. It is deleted when the run ends."""

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, db_constraint=False, related_name="+")
    token = Encrypted()
    expires_at = models.FloatField(help_text="In seconds since 1970.")

    def __str__(self) -> str:
        return f"token of {self.run_id}"


class InboxItem(TenantModel):
    """Something that a run waits for a member to do."""

    class Kind(models.TextChoices):
        APPROVAL = "approval"
        QUESTION = "question"
        AUTHENTICATION = "authentication"

    class State(models.TextChoices):
        OPEN = "open"
        APPROVED = "approved"
        ANSWERED = "answered"
        REJECTED = "rejected"
        EXPIRED = "expired"
        WITHDRAWN = "withdrawn"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    run = models.ForeignKey(Run, models.CASCADE, related_name="inbox")
    step = models.TextField()
    kind = models.CharField(max_length=16, choices=Kind)
    role = models.CharField(max_length=10, choices=Role, default=Role.APPROVER)
    to = JSONText(null=True, help_text="The addresses of the only members who may decide it.")
    asker = models.CharField(max_length=64, help_text="The workflow or agent that asks.")
    message = models.TextField()
    schema = JSONText(null=True)
    attachments = JSONText(null=True, help_text="The data and file parts that came with the question.")
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField(null=True)

    state = models.CharField(max_length=10, choices=State, default=State.OPEN)
    decided_by = models.TextField(blank=True)
    decided_at = models.DateTimeField(null=True)
    comment = models.TextField(blank=True)
    answer = JSONText(null=True)

    class Meta:
        indexes = [models.Index(fields=["account", "state", "created_at"], name="inbox_state")]

    def __str__(self) -> str:
        return f"{self.get_kind_display()} for {self.asker}"

    @property
    def parts(self) -> list[Part]:
        return msgspec.convert(self.attachments or [], list[Part])


class EventWait(TenantModel):
    """An attempt at an `event` step. It waits for as long as that attempt's row says so."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    run = models.ForeignKey(Run, models.CASCADE, related_name="event_waits")
    step = models.TextField()
    attempt = models.IntegerField()
    name = models.CharField(max_length=64)
    key = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField(null=True, help_text="When the step times out.")
    is_undoing = models.BooleanField(default=False, help_text="If so, it waits even though its run is canceled.")

    class Meta:
        indexes = [models.Index(fields=["account", "name", "key", "created_at"], name="event_wait_address")]

    def __str__(self) -> str:
        return f"{self.step} waits for {self.name}"


class ExternalEvent(TenantModel):
    """An event that was sent to the account. The row is deleted once a step has stored its data."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, help_text="Also the id of its audit record.")
    name = models.CharField(max_length=64)
    key = models.TextField()
    data = JSONText(null=True)
    sender = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField(db_index=True)
    wait = models.OneToOneField(
        EventWait, models.CASCADE, null=True, related_name="event", help_text="Empty while it is kept."
    )

    class Meta:
        verbose_name = "event"
        indexes = [models.Index(fields=["account", "name", "key", "created_at"], name="external_event_address")]

    def __str__(self) -> str:
        return self.name
