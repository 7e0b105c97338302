"""Preparing and storing hosted agents, their callers and their keys."""

from collections.abc import Iterator
from typing import Any

from django.db import transaction
from django.utils import timezone

from accounts.roles import Actor, Right
from audit import changes
from audit.models import Change
from hosted.models import Caller, HostedAgent, Key
from hosted.specs import HostedSpec, Issuer
from plumbing import validation
from plumbing.errors import Invalid, Problem, errors_at
from registry.specs import origin_at, value_of, with_known_addresses
from workflows.catalog import Catalog

DEFAULT_CALLER = "default"


def prepare(actor: Actor, name: str, data: Any) -> HostedAgent:
    spec = validation.read(data, HostedSpec)
    agent = HostedAgent.named(actor.account, name)
    if spec.oidc:
        with errors_at("oidc"):
            data = data | {"oidc": with_known_addresses(data["oidc"], (agent.definition or {}).get("oidc"))}
            origin_at("issuer", value_of(validation.read(data["oidc"], Issuer).issuer))
    problems = [*_kind_problems(spec), *_shared_subjects(agent, spec), *_claim_problems(spec)]
    if spec.skills:
        problems += unknown_skills(spec, spec.skills)
    if len(set(spec.skills)) < len(spec.skills):
        problems.append(Problem("A skill is listed twice.", ("skills",)))
    if problems:
        raise Invalid(*problems)
    agent.definition = {key: value for key, value in data.items() if key != "callers"}
    return agent


def _kind_problems(spec: HostedSpec) -> Iterator[Problem]:
    if spec.agent is None and not spec.skills:
        yield Problem("List at least one skill, or name a registered 'agent' to be a gateway to.", ("skills",))
    if spec.agent and spec.skills:
        yield Problem("A gateway has its agent's skills, so it lists none.", ("skills",))
    if spec.agent and spec.model:
        yield Problem("A gateway passes messages on as they are, so it needs no model.", ("model",))


def unknown_skills(spec: HostedSpec, skills: list[str]) -> Iterator[Problem]:
    named: dict[tuple[str, ...], list[str]] = {("require_mcp_tasks",): spec.require_mcp_tasks}
    for name, caller in spec.callers.items():
        if caller and caller.skills:
            named["callers", name, "skills"] = caller.skills
    for path, listed in named.items():
        for skill in listed:
            if skill not in skills:
                yield Problem(f"{skill} is not one of this agent's skills.{validation.suggest(skill, skills)}", path)


def _claim_problems(spec: HostedSpec) -> Iterator[Problem]:
    for name, caller in spec.callers.items():
        if caller and caller.claims and caller.subject:
            yield Problem("A caller has a subject or claims, but not both.", ("callers", name, "claims"))
        if caller and caller.priority and not caller.claims:
            yield Problem("Only a caller that has claims has a priority.", ("callers", name, "priority"))


def _shared_subjects(agent: HostedAgent, spec: HostedSpec) -> Iterator[Problem]:
    """Report each subject that two callers share, among both the listed callers and the stored callers."""
    before = {caller.name: caller.spec.subject for caller in agent.callers.all()} if agent.pk else {}
    listed = {name: caller.subject if caller else "" for name, caller in spec.callers.items()}
    owners = {subject: name for name, subject in before.items() if name not in listed}
    # Callers that keep their subject go first, so that the problem is reported at the caller that changes.
    for name in sorted(listed, key=lambda name: listed[name] != before.get(name)):
        owner = owners.setdefault(listed[name], name)
        if listed[name] and owner != name:
            message = f"The caller {owner} has the same subject. Change that caller's, or remove it, first."
            yield Problem(message, ("callers", name, "subject"))


def missing_references(agent: HostedAgent, catalog: Catalog) -> list[Problem]:
    problems = []
    for index, skill in enumerate(agent.spec.skills):
        if skill not in catalog.versions:
            message = f"There is no recipe or workflow named {skill}.{validation.suggest(skill, catalog.versions)}"
            problems.append(Problem(message, ("skills", index)))
    target = agent.spec.agent
    if target and target not in catalog.agents:
        message = f"There is no registered agent named {target}.{validation.suggest(target, catalog.agents)}"
        problems.append(Problem(message, ("agent",)))
    model = agent.spec.model
    if model and model not in catalog.models:
        message = f"There is no model named {model}.{validation.suggest(model, catalog.models)}"
        problems.append(Problem(message, ("model",)))
    return problems


def store_caller(actor: Actor, agent: HostedAgent, name: str, definition: Any) -> Change | None:
    caller = agent.callers.filter(name=name).first() or Caller(account=actor.account, agent=agent, name=name)
    before = caller.definition if caller.pk else None
    caller.definition = definition or {}
    if before == caller.definition:
        return None
    caller.save()
    action = "created" if before is None else "changed"
    return changes.log_change(actor, action, "caller", f"{agent.name}/{name}", before, caller.definition)


@transaction.atomic
def remove_caller(actor: Actor, caller: Caller) -> Change:
    """Remove a caller. Its keys stop working, and its tasks can no longer be reached through A2A."""
    actor.require(Right.BUILD)
    change = changes.log_change(actor, "removed", "caller", f"{caller.agent.name}/{caller.name}", caller.definition)
    caller.delete()
    return change


@transaction.atomic
def create_key(
    actor: Actor, agent: HostedAgent, caller: str = DEFAULT_CALLER, expires: float | None = None
) -> tuple[Key, str]:
    """Create a key, and the caller if it is new. Return the key and its secret, which is not stored."""
    actor.require(Right.BUILD)
    with errors_at("caller"):
        validation.read(caller, validation.Name)
    changes.lock_account(actor.account.pk)
    if not agent.callers.filter(name=caller).exists():
        store_caller(actor, agent, caller, {})
    key = Key(account=actor.account, caller=agent.callers.get(name=caller))
    secret = key.generate(expires)
    key.save()
    after = {"hint": key.hint, "expires_at": key.expires_at and key.expires_at.isoformat()}
    changes.log_change(actor, "created", "key", f"{agent.name}/{caller}", after=after)
    return key, secret


@transaction.atomic
def revoke_key(actor: Actor, key: Key) -> None:
    actor.require(Right.BUILD)
    if Key.objects.filter(pk=key.pk, revoked_at=None).update(revoked_at=timezone.now()):
        changes.log_change(actor, "revoked", "key", f"{key.caller.agent.name}/{key.caller.name}", {"hint": key.hint})
