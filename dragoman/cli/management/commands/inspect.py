from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

import httpx
from django.core.management.base import CommandError

from accounts.models import Account
from dragoman.cli import base
from dragoman.cli.console import printable
from protocol.a2a.card import Security
from protocol.addresses import origin
from protocol.errors import CallError
from registry import cards, trust
from registry.directory import Directory
from registry.http import guard
from registry.http.routes import find_route
from registry.http.transport import outbound_policy
from registry.models import Agent


class Command(base.Command):
    help = "Explain an agent's card, and what would stop a call. Exits with 1 if something would."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("url", metavar="URL", help="A base address, or the card's own.")
        parser.add_argument(
            "--account",
            metavar="SLUG",
            help="Judge by this account's networks and policy.",
        )

    def handle(self, *, url: str, account: str | None, **_: Any) -> None:
        account_scope = base.acting_in(account) if account else nullcontext()
        with account_scope as actor, self.reporting_progress("Fetching the card"):
            # Without --account, the card is judged by the settings of a new account.
            judging_account = actor.account if actor else Account(slug="SLUG")
            needs = []
            try:
                fetched = cards.fetch(Directory(judging_account), url)
            except guard.PrivateAddress as refusal:
                if actor:
                    raise
                # The operator may look at this address. An account would need an allowance.
                judging_account.allowed_networks = [refusal.network]
                needs.append(refusal.message)
                fetched = cards.fetch(Directory(judging_account), url)
            obstacles = list(_obstacles(judging_account, fetched))
            needs += _needs(judging_account, fetched)

        lines = [
            *_description(fetched),
            *_skills(fetched),
            *_titled_list("Warnings", fetched.card.warnings),
            *_titled_list("A call needs", needs),
            *_titled_list("Stops a call", obstacles),
        ]
        self.stdout.write(printable("\n".join(lines)))
        if obstacles:
            raise CommandError("As it stands, this agent cannot be called.")
        subject = "Nothing else" if needs else "Nothing"
        self.stdout.write(f"\n{subject} would stop a call.")


def _titled_list(title: str, items: list[str]) -> list[str]:
    if not items:
        return []
    return ["", title, *(f"  - {item}" for item in items)]


def _description(fetched: cards.FetchedCard) -> Iterator[str]:
    card = fetched.card
    yield f"{card.name} {card.version}".strip()
    yield from card.description.splitlines()
    yield ""
    key = fetched.signing_key
    yield _fact("Card", fetched.url)
    yield _fact("Signature", f"valid, by key {key['thumbprint']}" if key else "none")
    for interface in card.interfaces:
        yield _fact("Endpoint", f"{interface.url} (A2A {interface.dialect}, {interface.binding})")
    yield _fact("Streaming", "yes" if card.streaming else "no")
    yield _fact("Security", " or ".join(map(_scheme, card.security)) or "none")


def _fact(label: str, value: str) -> str:
    return f"{label:11}{value}"


def _skills(fetched: cards.FetchedCard) -> Iterator[str]:
    if fetched.card.skills:
        yield ""
        yield "Skills"
    for skill in fetched.card.skills:
        yield f"  {skill.id}: {skill.description or skill.name}"
        properties = (skill.input_schema or {}).get("properties")
        if isinstance(properties, dict):
            yield f"    takes {', '.join(properties)}"
        for example in skill.examples[:3]:
            yield f"    such as: {example}"


def _scheme(security: Security) -> str:
    if security.type == "mtls":
        return "client_certificate"
    if security.type == "api_key":
        return f"api_key ({security.location} {security.name})"
    return f"{security.type} ({security.token_url})" if security.token_url else security.type


def _as_agent(fetched: cards.FetchedCard) -> Agent:
    """The unsaved agent that registering this card would make."""
    agent = Agent(name="this agent", definition={"card": fetched.url})
    cards.accept(agent, fetched)
    agent.trust = trust.level_of(agent)
    return agent


def _obstacles(account: Account, fetched: cards.FetchedCard) -> Iterator[str]:
    difference = cards.foreign_endpoint(fetched)
    if difference:
        yield difference
    url = httpx.URL(fetched.card.interfaces[0].url)
    try:
        trust.needs_approval(account, _as_agent(fetched))
        if not guard.is_own(url):
            find_route(origin(str(url)), outbound_policy(account), cards.TIMEOUT_SECONDS)
    except CallError as error:
        yield error.message


def _needs(account: Account, fetched: cards.FetchedCard) -> Iterator[str]:
    schemes = [_scheme(security) for security in fetched.card.security]
    if schemes:
        yield f"A credential: {' or '.join(schemes)}."
    level = _as_agent(fetched).trust
    if account.trust_policy.get(level) == "approve":
        yield f"A member's approval each time, while its trust level is {level}."
