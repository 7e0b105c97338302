from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

import httpx
from django.core.management.base import CommandError

from accounts.models import Account
from dragoman.cli import base
from dragoman.cli.console import printable
from dragoman.cli.inspect_mcp import inspect_server
from dragoman.cli.inspection import Findings, fact, policy_findings, properties_of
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
    help = "Explain an agent or an MCP server, and what would stop a call. Exits with 1 if something would."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("url", metavar="URL", help="An agent's base address or card, or an MCP server's address.")
        parser.add_argument(
            "--account",
            metavar="SLUG",
            help="Judge by this account's networks and policy.",
        )
        parser.add_argument("--mcp", action="store_true", help="Do not look for an agent's card first.")

    def handle(self, *, url: str, account: str | None, mcp: bool, **_: Any) -> None:
        inspect = inspect_server if mcp else _inspect_agent_or_server
        account_scope = base.acting_in(account) if account else nullcontext()
        with account_scope as actor, self.reporting_progress("Looking at the address"):
            # Without --account, the address is judged by the settings of a new account.
            judging_account = actor.account if actor else Account(slug="SLUG")
            try:
                findings = inspect(judging_account, url)
            except guard.PrivateAddress as refusal:
                if actor:
                    raise
                # The operator may look at this address. An account would need an allowance.
                judging_account.allowed_networks = [refusal.network]
                findings = inspect(judging_account, url)
                findings.needs.insert(0, refusal.message)

        self.stdout.write(printable("\n".join(findings.lines())))
        if findings.obstacles:
            raise CommandError(f"As it stands, this {findings.kind} cannot be called.")
        subject = "Nothing else" if findings.needs else "Nothing"
        self.stdout.write(f"\n{subject} would stop a call.")


def _inspect_agent_or_server(account: Account, url: str) -> Findings:
    try:
        fetched = cards.fetch(Directory(account), url)
    except CallError as error:
        if error.code != "invalid_card":
            raise
        try:
            return inspect_server(account, url)
        except CallError:
            raise error from None
    findings = Findings(
        kind=Agent.kind,
        description=[*_description(fetched), *_skills(fetched)],
        warnings=fetched.card.warnings,
        obstacles=list(_obstacles(account, fetched)),
    )
    if fetched.card.security:
        findings.needs.append(f"A credential: {' or '.join(map(_scheme, fetched.card.security))}.")
    policy_findings(findings, account, _as_agent(fetched))
    return findings


def _description(fetched: cards.FetchedCard) -> Iterator[str]:
    card = fetched.card
    yield f"{card.name} {card.version}".strip()
    yield from card.description.splitlines()
    yield ""
    key = fetched.signing_key
    yield fact("Card", fetched.url)
    yield fact("Signature", f"valid, by key {key['thumbprint']}" if key else "none")
    for interface in card.interfaces:
        yield fact("Endpoint", f"{interface.url} (A2A {interface.dialect}, {interface.binding})")
    yield fact("Streaming", "yes" if card.streaming else "no")
    yield fact("Security", " or ".join(map(_scheme, card.security)) or "none")


def _skills(fetched: cards.FetchedCard) -> Iterator[str]:
    if fetched.card.skills:
        yield ""
        yield "Skills"
    for skill in fetched.card.skills:
        yield f"  {skill.id}: {skill.description or skill.name}"
        yield from properties_of(skill.input_schema)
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
        if not guard.is_own(url):
            find_route(origin(str(url)), outbound_policy(account), cards.TIMEOUT_SECONDS)
    except CallError as error:
        yield error.message
