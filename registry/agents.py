"""Registering agents, and accepting a held card."""

from contextlib import nullcontext, suppress
from typing import Any

import msgspec
from django.db import transaction

from accounts.roles import Actor, Right
from audit import changes
from plumbing import validation
from plumbing.errors import Conflict, Invalid, Problem
from protocol.a2a.card import Card, Interface
from protocol.a2a.extensions import URI_IN_HEADER
from protocol.errors import CallError
from registry import binding, cards, credentials, trust
from registry.directory import Directory
from registry.models import Agent, Credential, Trust
from registry.specs import AgentSpec, check_fixed_headers, origin_at, value_of, with_known_addresses


def _find_credential(directory: Directory, name: str | None) -> Credential | None:
    if name is None:
        return None
    if name not in directory.credentials:
        hint = validation.suggest(name, list(directory.credentials))
        raise Invalid(Problem(f"There is no credential named {name}.{hint}", ("credential",)))
    return directory.credentials[name]


def bind(actor: Actor, directory: Directory, name: str | None, url: str) -> None:
    """Bind the named credential, if an entry names one, to the entry's address."""
    credential = _find_credential(directory, name)
    if credential:
        credentials.bind(actor, credential, url)


def prepare_agent(actor: Actor, directory: Directory, name: str, data: Any, breakages: cards.Breakages) -> Agent:
    """The agent as it would be after this change. This fetches its card, so call it outside a transaction."""
    validation.read(data, AgentSpec)
    agent = Agent.named(actor.account, name)
    before = msgspec.convert(agent.definition, AgentSpec) if agent.definition else None
    agent.definition = with_known_addresses(data, agent.definition)
    spec = agent.spec
    address, endpoint = _addresses(spec)
    moved = before is None or _addresses(before) != (address, endpoint)
    previous_trust = before.trust if before else "unknown"
    trust.check_right_to_declare(actor, previous_trust, spec.trust, moved=moved)

    check_fixed_headers(spec.headers)
    _check_extension_names(spec.extensions)
    origin_at("card", address)
    if endpoint:
        origin_at("endpoint", endpoint)
    credential = _find_credential(directory, spec.credential)
    with credentials.bound_for_card_search(actor, credential, address) if credential else nullcontext():
        fetched = _fetch_card(directory, agent, moved)
    if fetched and moved:
        _accept_first_card(agent, fetched)
    elif fetched:
        cards.accept_or_hold(agent, fetched, breakages, credential)
    bind(actor, directory, spec.credential, agent.interface.url)
    # Without the secret the card's address stays unbound, which is enough for a public card.
    if credential and credential.secret_given:
        credentials.bind(actor, credential, agent.card_url)
    if spec.trust == "verified" and (moved or previous_trust != "verified"):
        trust.check_verifiable(agent)
    agent.trust = trust.level_of(agent)
    return agent


def _fetch_card(directory: Directory, agent: Agent, moved: bool) -> cards.FetchedCard | None:
    """At an unchanged address the accepted card still holds, so an outage does not stop the change."""
    if directory.is_offline:
        return _blank_card(agent) if moved else None
    if moved:
        try:
            return cards.fetch(directory, value_of(agent.spec.card), agent.spec.credential)
        except CallError as error:
            raise Invalid(Problem(error.message, ("card",))) from error
    if agent.spec.enabled:  # Switching an agent off must not wait for that agent.
        with suppress(CallError):
            return refetch(directory, agent)
    return None


def _blank_card(agent: Agent) -> cards.FetchedCard:
    """A stand-in for a card that is not fetched. It lists no skill, so no step is held to a skill's schemas."""
    address, endpoint = _addresses(agent.spec)
    return cards.FetchedCard(address, {}, Card(agent.name, [Interface(endpoint or address)]))


def _check_extension_names(uris: list[str]) -> None:
    for index, uri in enumerate(uris):
        if not URI_IN_HEADER.fullmatch(uri):
            raise Invalid(Problem("Expected an extension's URI, with no space or comma.", ("extensions", index)))


def _accept_first_card(agent: Agent, fetched: cards.FetchedCard) -> None:
    address, endpoint = _addresses(agent.spec)
    if not endpoint:
        problem = cards.foreign_endpoint(fetched)
        if problem:
            raise Invalid(Problem(problem, ("endpoint",)))
        problem = cards.other_agents_card(address, fetched)
        if problem and agent.spec.credential:
            raise Invalid(Problem(problem, ("card",)))
    missing = cards.missing_extensions(agent, fetched.card)
    if missing:
        message = f"The agent requires extensions that this entry does not list: {', '.join(missing)}."
        raise Invalid(Problem(f"{message} Add them to have them switched on with each call.", ("extensions",)))
    cards.accept(agent, fetched)
    agent.learned = None
    agent.healthy = True


def refetch(directory: Directory, agent: Agent) -> cards.FetchedCard:
    return cards.fetch(directory, agent.card_url, agent.spec.credential, agent.card.security, agent.signing_key)


def _addresses(spec: AgentSpec) -> tuple[str, str]:
    return value_of(spec.card), value_of(spec.endpoint)


@transaction.atomic
def accept_held_card(actor: Actor, name: str, seen: Any) -> None:
    """Replace an agent's card with the held one. `seen` is the `held_summary` that the actor was shown."""
    actor.require(Right.BUILD)
    changes.lock_account(actor.account.pk)
    directory = Directory(actor.account)
    agent = directory.agents.get(name)
    if not agent or not agent.held or cards.held_summary(agent) != seen:
        raise Conflict("The card has changed again. Look at it once more.")
    fetched = msgspec.convert(agent.held, cards.FetchedCard)
    endpoint = value_of(agent.spec.endpoint) or fetched.card.interfaces[0].url
    # Accepting a new address needs the same rights as entering that address by hand.
    moves_away = not value_of(agent.spec.endpoint) and cards.foreign_endpoint(fetched)
    if (moves_away or fetched.url != agent.card_url) and agent.trust != Trust.UNKNOWN:
        actor.require(Right.GOVERN)
    credential = _find_credential(directory, agent.spec.credential)
    if credential and not binding.covers(credential.addresses, endpoint):
        raise Invalid(f"Set the agent's endpoint to {endpoint}, and give the secret of {credential} again.")
    if moves_away:
        agent.definition = agent.definition | {"endpoint": endpoint}
        del agent.spec  # Clears the cached property.
    cards.accept(agent, fetched)
    agent.trust = trust.level_of(agent)
    changes.save_and_log(actor, agent, "agent")
