"""In-memory snapshots of hosted agents, with their skills, callers and keys.

Each request reads only its account's revision, so a revoked key or a changed skill takes effect at once.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any
from uuid import UUID, uuid5

from accounts import signing_keys
from accounts.scope import scope
from hosted import matching
from hosted.models import Caller, HostedAgent, Key
from plumbing.batching import reader
from plumbing.database import in_shared_thread
from plumbing.sql import execute
from plumbing.validation import Rate
from protocol.a2a.card import Skill
from protocol.claims import Person
from protocol.errors import Code, ProtocolError
from workflows.catalog import Catalog, Runnable, cached_catalog, catalog_at
from workflows.runs import caller_tokens, statements
from workflows.runs.unfinished import reached_from


@dataclass(frozen=True)
class Principal:
    """Who is calling: a named caller, one person behind it, or an anonymous user of a public agent."""

    snapshot: "AgentSnapshot"  # of the agent that is called
    name: str
    namespace: UUID
    skills: list[Runnable]
    rate_limit: Rate | None
    is_authenticated: bool = True
    allowed: tuple[str, ...] | None = None  # the ids of the skills to which it is limited
    person: Person | None = None  # if the caller was matched by claims. The namespace is then this person's own

    @property
    def card_skills(self) -> list[Skill]:
        """The skills that it may use, as a card lists them. A gateway has these, but no `skills`."""
        return [skill for skill in self.snapshot.card_skills if self.allowed is None or skill.id in self.allowed]


class AgentSnapshot:
    """A hosted agent at one revision of its account, with all that is needed to identify a caller."""

    def __init__(self, catalog: Catalog, agent: HostedAgent, callers: list[Caller], keys: list[Key]) -> None:
        self.catalog = catalog
        self.account = catalog.account
        self.agent = agent
        self.spec = agent.spec
        agent.account = catalog.account
        self.skills = [catalog.runnable(name) for name in self.spec.skills]
        self.as_of = catalog.as_of  # read here, since a run is started on the event loop
        self.is_guarded = bool(catalog.guard(self.spec.guardrails))  # likewise
        self.gateway = catalog.agents[self.spec.agent] if self.spec.agent else None
        self.card_skills = self.gateway.card.skills if self.gateway else [skill.skill for skill in self.skills]
        self.exchanging_skills = self._exchanging_skills() if self.spec.oidc else set()
        self.anonymous = Principal(
            self, "anonymous", agent.namespace, self.skills, self.spec.rate_limit, is_authenticated=False
        )
        principals = {caller.pk: self._principal(caller) for caller in callers}
        self.keys = {key.digest: (key, principals[key.caller_id]) for key in keys if key.caller_id in principals}
        self.subjects: dict[str, list[Principal]] = {}
        for caller in callers:
            if self.spec.oidc and caller.spec.subject:
                self.subjects.setdefault(caller.spec.subject, []).append(principals[caller.pk])
        self._by_claims = {caller: principals[caller.pk] for caller in callers if self.spec.oidc and caller.spec.claims}

    def principal_for(self, claims: Mapping[str, Any]) -> Principal:
        """Who holds a verified token. A caller that names its subject comes before any that matches its claims."""
        named = self.subjects.get(claims["sub"], [])
        # Callers stored by 0.1.0 may share a subject. Choosing one caller could expose another caller's tasks.
        if len(named) > 1:
            text = "The token is valid, but several callers have its subject. The agent's owner must leave it to one."
            raise ProtocolError(Code.PERMISSION_DENIED, text)
        if named:
            return named[0]
        shared = self._by_claims[matching.caller_for(self._by_claims, claims)]
        try:
            person = Person.of(claims)
        except ValueError:
            raise ProtocolError(Code.UNAUTHENTICATED, "The token is not valid: it is malformed.") from None
        assert self.spec.oidc
        # The same subject at another issuer is another person.
        namespace = uuid5(shared.namespace, f"person {self.spec.oidc.url!a} {person.subject!a}")
        return replace(shared, namespace=namespace, person=person)

    def _exchanging_skills(self) -> set[str]:
        """The skills whose runs may make a call as their caller. A gateway's runs go by the name ""."""
        catalog = self.catalog
        if self.gateway:
            return {""} if caller_tokens.is_needed_by(catalog, [("agent", self.gateway.name)]) else set()
        if not any(map(catalog.acts_for_person, catalog.credentials)):
            return set()
        prose_reader = {("model", self.spec.model)} if self.spec.model else set()
        return {
            skill.name
            for skill in self.skills
            if caller_tokens.is_needed_by(catalog, prose_reader | reached_from(catalog, self.as_of, [skill.spec]))
        }

    @property
    def version(self) -> str:
        """The version that the agent announces. It rises with each release of a skill."""
        if self.gateway:
            return self.gateway.card.version
        return f"1.{sum(skill.version or 0 for skill in self.skills)}.0"

    @property
    def inner_urls(self) -> list[str]:
        """The addresses of the agent behind a gateway, which callers must not learn."""
        agent = self.gateway
        if agent is None:
            return []
        return [agent.card_url, agent.interface.url, *(interface.url for interface in agent.card.interfaces)]

    def is_open_to(self, namespace: UUID | None, person: Person | None) -> bool:
        """Whether whoever has this namespace can still call: by a valid key, by a token or anonymously."""
        principals = [principal for key, principal in self.keys.values() if key.is_valid]
        principals += [callers[0] for callers in self.subjects.values() if len(callers) == 1]
        if person:
            with suppress(ProtocolError):
                principals.append(self.principal_for(person.claims))
        if self.spec.public:
            principals.append(self.anonymous)
        return self.account.inbound and any(principal.namespace == namespace for principal in principals)

    def _principal(self, caller: Caller) -> Principal:
        allowed = caller.spec.skills
        skills = [skill for skill in self.skills if allowed is None or skill.name in allowed]
        return Principal(
            self,
            caller.name,
            caller.namespace,
            skills,
            caller.spec.rate_limit,
            allowed=None if allowed is None else tuple(allowed),
        )


# By account: the latest catalog, and the snapshot of each hosted agent, which is None until it is first used.
_snapshots: dict[int, tuple[Catalog, dict[str, AgentSnapshot | None]]] = {}


def read_revisions(slugs: list[str]) -> list[tuple[int, int] | None]:
    rows = execute(statements.REVISIONS, [{"slug": slug} for slug in set(slugs)])
    found = {slug: (account_id, revision) for slug, account_id, revision in rows}
    return [found.get(slug) for slug in slugs]


async def catalog_of(slug: str) -> Catalog:
    found = await reader.ask(read_revisions, slug)
    if found is None:
        raise _not_found()
    return cached_catalog(*found) or await in_shared_thread(catalog_at, *found)


async def snapshot_of(catalog: Catalog, name: str) -> AgentSnapshot:
    cached_for, snapshots = _snapshots.get(catalog.account.pk, (None, {}))
    snapshot = snapshots.get(name)
    if cached_for is not catalog or (snapshot is None and name in snapshots):
        snapshot = await in_shared_thread(load, catalog, name)
    if snapshot is None:
        raise _not_found()
    return snapshot


def load(catalog: Catalog, name: str) -> AgentSnapshot | None:
    """Like `snapshot_of`, for a thread that may read the database. None if there is no such agent."""
    cached_for, snapshots = _snapshots.get(catalog.account.pk, (None, {}))
    if cached_for is not catalog:
        # Load the key now: audit records are tagged on the event loop, which cannot read the database.
        signing_keys.latest()
        snapshots = dict.fromkeys(catalog.load(HostedAgent))
        _snapshots[catalog.account.pk] = (catalog, snapshots)
    if name in snapshots and snapshots[name] is None:
        snapshots[name] = _read(catalog, name)
    return snapshots.get(name)


def _read(catalog: Catalog, name: str) -> AgentSnapshot | None:
    with scope(catalog.account.pk):
        agent = HostedAgent.objects.filter(name=name).first()
        if agent is None:
            return None
        keys = Key.objects.filter(caller__agent=agent, revoked_at=None)
        return AgentSnapshot(catalog, agent, list(agent.callers.all()), list(keys))


def _not_found() -> ProtocolError:
    return ProtocolError(Code.AGENT_NOT_FOUND, "There is no agent at this address.")
