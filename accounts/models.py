import hashlib
import secrets
from datetime import timedelta
from typing import Any, ClassVar, Self

from django.conf import settings
from django.db import models
from django.utils import timezone

from accounts.fields import Encrypted, JSONText
from accounts.groups import MAX_GROUP_LENGTH
from accounts.roles import Role
from accounts.scope import TenantManager

DEFAULT_QUEUE = "dragoman"


class Account(models.Model):
    """A tenant of the installation."""

    class Keep(models.TextChoices):
        FAILED = "failed", "For failed calls"
        ALWAYS = "always"
        NEVER = "never"

    slug = models.SlugField(unique=True, max_length=64)
    name = models.CharField(max_length=200, blank=True)
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    # Each change of configuration raises the revision, so that processes drop their cached copies.
    revision = models.BigIntegerField(default=0, editable=False)

    # The operator's settings.
    allowed_networks = models.JSONField(default=list, blank=True, help_text="Private networks that it may call.")
    webhook_networks = models.JSONField(
        default=list, blank=True, help_text="Private networks that its callers' webhooks may be in."
    )
    inbound = models.BooleanField(default=True, help_text="Its hosted agents take calls.")
    outbound = models.BooleanField(default=True, help_text="It may call registered agents.")
    max_running = models.PositiveIntegerField(default=1000, help_text="Runs that one worker carries for it at once.")
    max_queued = models.PositiveIntegerField(default=2000, help_text="Runs that may be waiting for a worker.")
    queue = models.SlugField(
        max_length=64,
        default=DEFAULT_QUEUE,
        db_index=False,
        help_text="Only workers that serve this Celery queue carry its runs.",
    )

    # The owners' settings.
    trust_policy = models.JSONField(default=dict, blank=True, help_text="For each level: allow, approve or deny.")
    keep_exchanges = models.CharField(max_length=8, choices=Keep, default=Keep.FAILED)
    retention_days = models.PositiveIntegerField(
        null=True, blank=True, help_text="Purge payloads and finished runs after this long. Empty keeps them."
    )
    budget = models.JSONField(default=list, blank=True, help_text="Such as 500/month, 100000 tokens/day or 2/run.")
    group_roles = models.JSONField(
        default=list, blank=True, help_text="The role of a group at the identity provider. The first match counts."
    )

    class Meta:
        ordering = ["slug"]

    def __str__(self) -> str:
        return self.name or self.slug


class TenantModel(models.Model):
    """A table whose rows belong to accounts. It can be queried only in an account's scope."""

    account = models.ForeignKey(Account, models.CASCADE, editable=False, related_name="+")

    objects: ClassVar[TenantManager[Self]] = TenantManager()

    class Meta:
        abstract = True


class HighWriteModel(models.Model):
    """Like TenantModel, for a table that every call writes to.

    It has no foreign key constraint, which would lock the account's row on each insert.
    """

    account = models.ForeignKey(
        Account, models.CASCADE, editable=False, related_name="+", db_constraint=False, db_index=False
    )

    objects: ClassVar[TenantManager[Self]] = TenantManager()

    class Meta:
        abstract = True


class Configured(TenantModel):
    """A named object of a bundle. `definition` is its entry in the bundle, without any secret."""

    name = models.CharField(max_length=64)
    definition: Any = JSONText(null=True)
    updated_at = models.DateTimeField(auto_now=True)

    class Meta:
        abstract = True
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["account", "name"], name="%(class)s_name")]

    def __str__(self) -> str:
        return self.name

    @classmethod
    def named(cls, account: Account, name: str) -> Self:
        """Return the stored object with this name, or a new unsaved one."""
        return cls.objects.filter(name=name).first() or cls(account=account, name=name)

    def comparable_state(self) -> Any:
        """The state that is compared to decide whether a save changes the object."""
        return self.definition

    def state_for_log(self, state: Any) -> Any:
        """The part of a `comparable_state`, old or new, that the change log may show."""
        return state


def display_name(user: Any) -> str:
    """The user's email address. An invited user's username is generated: see `accounts.sign_in`."""
    return user.email or user.get_username()


class Member(TenantModel):
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    role = models.CharField(max_length=10, choices=Role)
    group = models.CharField(
        max_length=MAX_GROUP_LENGTH,
        blank=True,
        default="",
        help_text="The group that gives the role. Empty if a person gave it.",
    )

    class Meta:
        constraints = [models.UniqueConstraint(fields=["account", "user"], name="member_once")]

    def __str__(self) -> str:
        return display_name(self.user)


class BearerSecret(TenantModel):
    """A generated secret that is shown once and stored only as a hash."""

    PREFIX: ClassVar[str]

    digest = models.CharField(max_length=64, unique=True, editable=False)
    hint = models.CharField(max_length=16, editable=False, help_text="How it begins.")
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    expires_at = models.DateTimeField(null=True, blank=True)
    revoked_at = models.DateTimeField(null=True, editable=False)
    last_used_at = models.DateTimeField(null=True, editable=False)

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return f"{self.hint}…"

    @staticmethod
    def digest_of(secret: str) -> str:
        return hashlib.sha256(secret.encode(errors="replace")).hexdigest()

    def generate(self, expires: float | None) -> str:
        """Make and return the secret. It expires after `expires` seconds, or never if that is None."""
        secret = self.PREFIX + secrets.token_hex(24)
        self.digest = self.digest_of(secret)
        self.hint = secret[:12]
        self.expires_at = None if expires is None else timezone.now() + timedelta(seconds=expires)
        return secret

    @property
    def is_valid(self) -> bool:
        if self.revoked_at is not None:
            return False
        return self.expires_at is None or self.expires_at > timezone.now()

    def should_record_use(self) -> bool:
        """Advance `last_used_at` at most once a minute. Return whether the caller should save it."""
        now = timezone.now()
        if self.last_used_at and (now - self.last_used_at).total_seconds() < 60:
            return False
        self.last_used_at = now
        return True


class Token(BearerSecret):
    """A token for the management API, with a role."""

    PREFIX = "dgt_"

    name = models.CharField(max_length=100, blank=True)
    role = models.CharField(max_length=10, choices=Role)

    @property
    def name_for_log(self) -> str:
        """The hint tells apart tokens of one name."""
        return f"{self.hint} {self.name}".strip()


class Invitation(BearerSecret):
    """A link that makes one person a member."""

    PREFIX = "dgi_"

    email = models.EmailField()
    role = models.CharField(max_length=10, choices=Role)
    invited_by = models.TextField(default="")

    @property
    def name_for_log(self) -> str:
        return self.email


class SignInAttempt(models.Model):
    """An attempt that failed or is being checked. It has a row for each limit that it counts against."""

    bucket = models.CharField(max_length=64, db_index=True)
    at = models.DateTimeField(default=timezone.now, db_index=True)

    def __str__(self) -> str:
        return self.bucket


class CacheEntry(models.Model):
    """The table of Django's database cache. As a model, it is migrated and copied like any other."""

    cache_key = models.CharField(max_length=255, primary_key=True)
    value = models.TextField()
    expires = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return self.cache_key


class Submission(models.Model):
    """A request to the admin that must not act again. See `accounts.submissions`."""

    id = models.CharField(max_length=64, primary_key=True)
    started_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True)
    result = models.TextField(blank=True)
    account_pk = models.BigIntegerField(null=True, help_text="Of the account that the result may show something of.")

    def __str__(self) -> str:
        return self.id


class Installation(models.Model):
    """A single row that holds the installation's signing keys. See `accounts.signing_keys`."""

    signing_key = Encrypted()
    retired_keys = Encrypted(blank=True, default="")
    key_generation = models.PositiveIntegerField(default=1)

    def __str__(self) -> str:
        return "installation"


class Process(models.Model):
    """A web or worker process, and the time of its last heartbeat."""

    name = models.CharField(max_length=300, primary_key=True)
    is_worker = models.BooleanField()
    address = models.CharField(max_length=300, blank=True, help_text="What a web process listens on.")
    seen_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.name
