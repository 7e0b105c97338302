"""Health checks: fetching an agent's card or an MCP server's tools again, and recording the result."""

import time
from collections.abc import Callable, Collection
from functools import partial
from typing import TypeVar

from django.db import transaction
from django.utils import timezone

from accounts.roles import Actor
from accounts.scope import scope
from audit import changes
from audit.models import Invocation
from audit.previews import masked
from plumbing.database import releasing_connection
from protocol.errors import CallError
from registry import cards, mcp_servers, trust
from registry.agents import refetch
from registry.channels import agent_alerts
from registry.directory import Directory
from registry.http.masking import hidden_address
from registry.models import Agent, Credential, HealthCheck, McpServer, Peer

P = TypeVar("P", bound=Peer)
Fetched = TypeVar("Fetched")

CHECKS_KEPT = 288
AUTHENTICATION_ERRORS = ("unauthorized", "credential_error")


def check(directory: Directory, agent: Agent, breakages: cards.Breakages) -> HealthCheck:
    def fetch() -> cards.FetchedCard:
        try:
            fetched = refetch(directory, agent)
        except CallError as failure:
            hidden = hidden_address(agent.spec.card)
            failure.message = hidden.message_of(failure) if hidden else failure.message
            raise
        trust.refresh_listing(fetched)
        return fetched

    def update(current: Agent, fetched: cards.FetchedCard) -> None:
        credential = Credential.objects.filter(name=current.spec.credential or "").first()
        cards.accept_or_hold(current, fetched, breakages, credential)

    return _check(directory, agent, fetch, update)


def check_server(directory: Directory, server: McpServer, tools_in_use: Collection[str]) -> HealthCheck:
    fetch = partial(mcp_servers.fetch_listing, directory, server)
    return _check(directory, server, fetch, partial(mcp_servers.accept_or_hold, in_use=tools_in_use))


def _check(
    directory: Directory, peer: P, fetch: Callable[[], Fetched], update: Callable[[P, Fetched], None]
) -> HealthCheck:
    """`fetch` gets the peer's description of itself, and `update` accepts or holds it."""
    started = time.monotonic()
    fetched = None
    error = ""
    try:
        fetched = fetch()
    except CallError as failure:
        error = masked(peer.hide(failure.message))
    latency = round((time.monotonic() - started) * 1000)
    if fetched:
        error = _refusal_of_last_call(directory, peer)

    with transaction.atomic():
        changes.lock_account(directory.account.pk)
        row = type(peer).objects.filter(pk=peer.pk)
        current = row.filter(**{peer.url_field: peer.identifying_url}).first()
        if current is None:  # The peer was removed or moved during the fetch.
            return HealthCheck(latency_ms=latency, error=error)
        if fetched:
            reasons_before = current.held_reasons
            update(current, fetched)
            agent_alerts.checked(current, reasons_before)
            current.trust = trust.level_of(current)
            changes.save_and_log(Actor(directory.account, "health check"), current, peer.kind)
        if error and current.healthy:
            agent_alerts.became_unhealthy(current, error)
        row.update(
            healthy=not error,
            latency_ms=latency,
            last_error=error or current.last_error,
            checked_at=timezone.now(),
            held=current.held,
        )
        result = peer.checks.create(account=directory.account, latency_ms=latency, error=error)
        _delete_old_checks(peer)
    return result


def _refusal_of_last_call(directory: Directory, peer: Peer) -> str:
    """A card or a list of tools is often public, so only a call shows whether the peer accepts its credential.

    Calls from before the entry or its credential last changed do not count.
    """
    credential = directory.credentials.get(peer.spec.credential or "")
    changed_at = max(peer.updated_at, credential.updated_at) if credential else peer.updated_at
    calls = Invocation.objects.filter(
        direction=Invocation.Direction.OUTBOUND,
        kind=peer.invocation_kind,
        agent=peer.name,
        started_at__gte=changed_at,
        ended_at__isnull=False,
    )
    error = calls.order_by("-started_at").values_list("error", flat=True).first() or ""
    code, _, message = error.partition(": ")
    return _describe_refusal(message) if _concerns_every_call(code, credential) else ""


def _concerns_every_call(code: str, credential: Credential | None) -> bool:
    """A refusal of one person says nothing about the others."""
    is_personal = code == "unauthorized" and credential is not None and credential.type.acts_for_person
    return code in AUTHENTICATION_ERRORS and not is_personal


def note_failed_call(peer: Peer, error: CallError) -> None:
    """Mark the peer as unhealthy at once if the call could not authenticate."""
    if error.code not in AUTHENTICATION_ERRORS:
        return
    last_error = _describe_refusal(masked(peer.hide(error.message)))
    with scope(peer.account_id), releasing_connection(), transaction.atomic():
        if not _concerns_every_call(error.code, Credential.objects.filter(name=peer.spec.credential or "").first()):
            return
        unchanged = type(peer).objects.filter(pk=peer.pk, updated_at=peer.updated_at, healthy=True)
        if unchanged.update(healthy=False, last_error=last_error):
            agent_alerts.became_unhealthy(peer, last_error)


def _describe_refusal(message: str) -> str:
    return f"The last call could not authenticate. {message}"


def _delete_old_checks(peer: Peer) -> None:
    history = peer.checks.all()
    newest_first = history.order_by("-pk").values_list("pk", flat=True)
    history.filter(pk__in=list(newest_first[CHECKS_KEPT:])).delete()
