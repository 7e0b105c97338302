"""The shape of a hosted agent and its callers, as bundles, the admin and the API all write them."""

from typing import Annotated

from msgspec import Meta, Struct, field

from plumbing.validation import Name, Rate
from registry.specs import Env, value_of
from workflows.budgets.specs import Budget

Audience = Annotated[str, Meta(min_length=1)]
ClaimValue = Annotated[str, Meta(min_length=1)] | bool | int
Claims = Annotated[dict[str, ClaimValue | Annotated[list[ClaimValue], Meta(min_length=1)]], Meta(min_length=1)]


class CallerSpec(Struct, forbid_unknown_fields=True):
    skills: list[str] | None = None  # by default, all
    rate_limit: Rate | None = None
    budget: Budget = None  # which all the people behind it share
    subject: str = ""  # the `sub` of its tokens, if the agent has an issuer
    claims: Claims | None = None  # in place of a subject: each person whose token has all of these is this caller
    priority: int = 0  # of the callers whose claims a token has, the highest is chosen

    @property
    def accepted_claims(self) -> dict[str, list[ClaimValue]]:
        """For each claim, the values of which a token must have one."""
        return {name: value if isinstance(value, list) else [value] for name, value in (self.claims or {}).items()}


class Issuer(Struct, forbid_unknown_fields=True):
    issuer: str | Env
    audience: Audience | Annotated[list[Audience], Meta(min_length=1)]

    @property
    def audiences(self) -> list[str]:
        return [self.audience] if isinstance(self.audience, str) else self.audience

    @property
    def url(self) -> str:
        return value_of(self.issuer).rstrip("/")

    @property
    def discovery_url(self) -> str:
        return f"{self.url}/.well-known/openid-configuration"


class HostedSpec(Struct, forbid_unknown_fields=True):
    skills: list[Name] = []
    agent: Name | None = None  # in place of skills: the registered agent to which this is a gateway
    enabled: bool = True
    title: str = ""
    description: str = ""
    model: Name | None = None
    public: bool = False
    rate_limit: Rate = field(default_factory=lambda: Rate(60, 60))  # for each address that calls without a key
    budget: Budget = None  # for all its callers together
    oidc: Issuer | None = None
    guardrails: list[Name] = []
    require_mcp_tasks: list[str] = []  # the skills that an MCP client may call only if it supports tasks
    callers: dict[Name, CallerSpec | None] = {}
