import hashlib
from collections.abc import Hashable, Sequence
from datetime import datetime, timedelta
from typing import Any, ClassVar, NamedTuple

import msgspec
from django.db import models
from django.utils import timezone
from django.utils.functional import cached_property

from accounts.fields import Encrypted, JSONText
from accounts.models import Account, Configured, TenantModel
from plumbing.json_text import dumps
from protocol.a2a.card import Card, Interface
from protocol.a2a.gateway_card import copied_fields
from protocol.errors import CallError
from protocol.guardrails.rules import Rule
from protocol.mcp.client.tools import Tool, ToolList
from registry import binding, channel_models  # noqa: F401 (Django finds those tables through this module)
from registry.credential_types import CredentialSpec, from_spec
from registry.credential_types.base import CredentialType
from registry.guardrail_specs import GuardrailSpec
from registry.http.masking import HiddenAddress, hidden_address
from registry.specs import AgentSpec, Env, McpServerSpec, ModelSpec, TargetSpec, recorded_address, value_of

# A rest whose probe is this long overdue says nothing about the target any more.
REST_LAPSES_AFTER = timedelta(minutes=1)
NO_REST = {"resting_since": None, "rest_reason": "", "probe_at": None, "probe_began_at": None}


class Credential(Configured):
    """An account's secret for calling an agent, a model or an API."""

    secret = Encrypted()
    secret_set_at = models.DateTimeField(default=timezone.now)
    secret_set_by = models.TextField()
    secret_expires_at = models.DateTimeField(null=True, help_text="The end of a certificate's validity.")
    addresses = models.JSONField(default=list, help_text="It is sent only to these, and to what lies beneath them.")

    # Not stored. Whether the change being prepared includes the secret, and so may bind new addresses.
    secret_given = False
    # Not stored. The addresses of the entries that use the credential; set before it is shown or logged.
    in_use: Sequence[str | Env] = ()

    @cached_property
    def spec(self) -> CredentialSpec:
        return msgspec.convert(self.definition, CredentialSpec)

    @cached_property
    def type(self) -> CredentialType:
        return from_spec(self.spec)

    @property
    def is_address(self) -> bool:
        """Whether the secret is a whole address. Such a credential can go nowhere else, so it is never bound."""
        return self.type.secret_is_address

    def misuse(self, url: str) -> str:
        """Why an entry with this address (empty if it has none) cannot use the credential. Empty if it can."""
        if self.is_address and url:
            return "A secret_url is a whole address, so it serves only an HTTP recipe with no base_url, Slack or Teams."
        if not self.is_address and not url:
            return "Only a secret_url can serve an HTTP recipe that has no base_url."
        if self.type.needs_tls and not url.lower().startswith("https://"):
            return "It needs an https address."
        return ""

    def comparable_state(self) -> Any:
        return self.definition | {"addresses": self.addresses, "secret_set_at": self.secret_set_at.isoformat()}

    def state_for_log(self, logged: Any) -> Any:
        return logged | {"addresses": binding.display_names(logged["addresses"], self.in_use)}


class Rest(NamedTuple):
    """The columns of a target that is resting. See `registry.resting`."""

    resting_since: datetime
    rest_reason: str
    probe_at: datetime
    probe_began_at: datetime | None

    @property
    def has_lapsed(self) -> bool:
        return self.probe_at + REST_LAPSES_AFTER <= timezone.now()


class Target(Configured):
    """What a step calls by name. `workflows.engine.targets` chooses and admits every kind in the same way."""

    kind: ClassVar[str]  # as the change log and errors call it
    section: ClassVar[str]  # its key in a bundle, and its attribute of a `Directory`
    has_effects: ClassVar[bool] = True  # whether a call may do more than give an answer

    enabled = models.BooleanField(db_default=True, default=True, help_text="A copy of the entry's key, for queries.")
    resting_since = models.DateTimeField(null=True)
    rest_reason = models.TextField(blank=True, db_default="", default="")
    probe_at = models.DateTimeField(null=True, help_text="When the next call is let through.")
    probe_began_at = models.DateTimeField(null=True, help_text="Null once that probe has ended.")

    class Meta(Configured.Meta):
        abstract = True

    def save(self, *arguments: Any, **options: Any) -> None:
        """A target is saved when it has changed, which may have mended it, so that ends its rest."""
        self.enabled = self.spec.enabled
        for column, value in NO_REST.items():
            setattr(self, column, value)
        super().save(*arguments, **options)

    @cached_property
    def spec(self) -> TargetSpec:
        raise NotImplementedError

    @cached_property
    def rest(self) -> Rest | None:
        """The rest as this process last saw it."""
        if self.resting_since is None or self.probe_at is None:
            return None
        return Rest(self.resting_since, self.rest_reason, self.probe_at, self.probe_began_at)

    @property
    def is_resting(self) -> bool:
        return self.rest is not None and not self.rest.has_lapsed

    @cached_property
    def failed_steps(self) -> set[Hashable]:
        """Not stored. The steps of this process that have found the target down since it last answered."""
        return set()

    def hide(self, text: str) -> str:
        """Remove from text about this target what members must not read. Its transport has done most of that."""
        return text


class Trust(models.TextChoices):
    VERIFIED = "verified"
    SELF_HOSTED = "self_hosted", "Self-hosted"
    COMMUNITY = "community"
    UNKNOWN = "unknown"


def digest_of(value: Any, length: int = 16) -> str:
    return hashlib.sha256(dumps(value).encode()).hexdigest()[:length]


class Peer(Target):
    """A target that describes itself: an agent or an MCP server. It has a trust level, and its health is checked."""

    invocation_kind: ClassVar[str]
    url_field: ClassVar[str]  # the column with the address that identifies it, and that the operator may verify
    description_noun: ClassVar[str]  # what it describes itself with
    checks: "models.Manager[HealthCheck]"

    held = JSONText(null=True, help_text="A newer description that waits for someone to accept it.")
    trust = models.CharField(max_length=12, choices=Trust, default=Trust.UNKNOWN)

    healthy = models.BooleanField(default=True)
    latency_ms = models.PositiveIntegerField(null=True)
    last_error = models.TextField(blank=True)
    checked_at = models.DateTimeField(default=timezone.now, db_index=True)

    class Meta(Target.Meta):
        abstract = True

    @cached_property
    def spec(self) -> AgentSpec | McpServerSpec:
        raise NotImplementedError

    @property
    def identifying_url(self) -> str:
        return getattr(self, self.url_field)

    @property
    def recorded_url(self) -> str:
        """The identifying address, as records and pages show it."""
        raise NotImplementedError

    @property
    def as_published(self) -> bool:
        """Whether calls go where the identifying address says. Trust in that address applies only then."""
        return True

    @property
    def hidden_addresses(self) -> list[HiddenAddress]:
        raise NotImplementedError

    def hide(self, text: str) -> str:
        """Remove from text about this peer any address that came from the environment."""
        for hidden in self.hidden_addresses:
            text = hidden.hide(text)
        return text

    @property
    def held_reasons(self) -> list[str]:
        return [self.hide(reason) for reason in self.held["reasons"]] if self.held else []


class Agent(Peer):
    """A registered remote agent, as its accepted card describes it."""

    kind = "agent"
    section = "agents"
    invocation_kind = "agent"
    url_field = "card_url"
    description_noun = "card"

    card_url = models.TextField(db_index=True)
    document = JSONText(help_text="The accepted card, as it was served.")
    reading = JSONText(help_text="What we read in it.")
    signing_key = JSONText(null=True, help_text="The pinned public key.")
    learned = JSONText(null=True, help_text="What calls have shown to work, where the card was wrong.")

    @cached_property
    def spec(self) -> AgentSpec:
        return msgspec.convert(self.definition, AgentSpec)

    @cached_property
    def card(self) -> Card:
        return msgspec.convert(self.reading, Card)

    @property
    def interface(self) -> Interface:
        best = self.card.interfaces[0]
        return msgspec.structs.replace(best, url=value_of(self.spec.endpoint) or best.url)

    @property
    def given_card_url(self) -> str | Env:
        return self._hidden_like_card_address(self.card_url)

    @property
    def given_address(self) -> str | Env:
        """The address to which the agent's messages are sent."""
        return self.spec.endpoint or self._hidden_like_card_address(self.interface.url)

    def _hidden_like_card_address(self, url: str) -> str | Env:
        """A URL that was found through an address from the environment would reveal that address, so hide it too."""
        if isinstance(self.spec.card, Env):
            return Env(self.spec.card.env, url)
        return url

    @property
    def recorded_address(self) -> str:
        return recorded_address(self.given_address)

    @property
    def recorded_url(self) -> str:
        if isinstance(self.spec.card, Env):
            return recorded_address(self.spec.card)
        return self.card_url

    @property
    def hidden_addresses(self) -> list[HiddenAddress]:
        addresses = (self.given_card_url, self.given_address, self.spec.card)
        return [hidden for hidden in map(hidden_address, addresses) if hidden]

    @property
    def as_published(self) -> bool:
        return self.interface == self.card.interfaces[0]

    @property
    def idempotent(self) -> bool:
        if self.spec.idempotent is None:
            return self.card.deduplicates and self.spec.credential is not None
        return self.spec.idempotent

    def comparable_state(self) -> Any:
        # Signatures differ each time that a card is signed, so the digest is of what the card says.
        digest = digest_of([self.reading, self.signing_key, copied_fields(self.document)], 12)
        return self.definition | {
            "card_url": self.recorded_url,
            "card_digest": digest,
            "signing_key": self.signing_key and self.signing_key["thumbprint"],
            "level": str(self.trust),
            "held": self.held_reasons,
        }


class McpServer(Peer):
    """A registered MCP server, with the tools that the account has accepted."""

    kind = "MCP server"
    section = "mcp_servers"
    invocation_kind = "mcp"
    url_field = "url"
    description_noun = "tool list"

    url = models.TextField(db_index=True)
    reading = JSONText(help_text="What it says of itself, and its accepted tools.")

    class Meta(Peer.Meta):
        verbose_name = "MCP server"

    @cached_property
    def spec(self) -> McpServerSpec:
        return msgspec.convert(self.definition, McpServerSpec)

    @cached_property
    def listing(self) -> ToolList:
        return msgspec.convert(self.reading, ToolList) if self.reading else ToolList("")

    def tool(self, name: str) -> Tool:
        if name not in self.listing.tools:
            raise CallError("unknown_tool", f"The MCP server {self.name} has no tool named {name}.", nothing_ran=True)
        return self.listing.tools[name]

    def is_idempotent(self, tool: str) -> bool:
        declared = self.spec.idempotent
        return declared if isinstance(declared, bool) else tool in declared

    @property
    def recorded_url(self) -> str:
        return recorded_address(self.spec.url)

    @property
    def hidden_addresses(self) -> list[HiddenAddress]:
        hidden = hidden_address(self.spec.url)
        return [hidden] if hidden else []

    def comparable_state(self) -> Any:
        return self.definition | {
            "protocol_version": self.listing.protocol_version,
            "tools_digest": digest_of(self.reading, 12),
            "level": str(self.trust),
            "held": self.held_reasons,
        }


class HealthCheck(TenantModel):
    """One check of an agent, or of an MCP server."""

    agent = models.ForeignKey(Agent, models.CASCADE, related_name="checks", null=True)
    mcpserver = models.ForeignKey(McpServer, models.CASCADE, related_name="checks", null=True)
    at = models.DateTimeField(default=timezone.now)
    latency_ms = models.PositiveIntegerField()
    error = models.TextField(blank=True)

    def __str__(self) -> str:
        return self.error or "healthy"


class LanguageModel(Target):
    """An OpenAI-compatible endpoint."""

    kind = "model"
    section = "models"
    has_effects = False

    class Meta(Target.Meta):
        verbose_name = "model"

    @cached_property
    def spec(self) -> ModelSpec:
        return msgspec.convert(self.definition, ModelSpec)


PEERS: tuple[type[Peer], ...] = (Agent, McpServer)
TARGETS: tuple[type[Target], ...] = (*PEERS, LanguageModel)


class Guardrail(Configured):
    """What to redact or block in the calls that it is put on."""

    @cached_property
    def spec(self) -> GuardrailSpec:
        return msgspec.convert(self.definition, GuardrailSpec)

    @cached_property
    def rule(self) -> Rule:
        return self.spec.rule(self.name)


# The models below belong to the installation, and every account sees them.


class VerifiedCard(models.Model):
    """The address of a card or of an MCP server that the operator has verified."""

    card_url = models.TextField(unique=True)

    def __str__(self) -> str:
        return self.card_url


class Listing(models.Model):
    """An entry of the community catalogue: an address and what its public card says, and nothing else."""

    card_url = models.TextField(unique=True)
    name = models.TextField()
    description = models.TextField(blank=True)
    skills = models.TextField(blank=True)
    shared_by = models.ForeignKey(Account, models.CASCADE, related_name="+")
    endorsed_by = models.ManyToManyField(Account, related_name="+")

    def __str__(self) -> str:
        return self.name
