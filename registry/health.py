"""Health checks: fetching an agent's card again, and recording the result."""

import time

from django.db import transaction
from django.utils import timezone

from accounts.roles import Actor
from accounts.scope import scope
from audit import changes
from audit.models import Invocation
from audit.previews import masked
from plumbing.database import releasing_connection
from protocol.errors import CallError
from registry import cards, trust
from registry.agents import refetch
from registry.channels import agent_alerts
from registry.directory import Directory
from registry.http.masking import hidden_address
from registry.models import Agent, Credential, HealthCheck

CHECKS_KEPT = 288
AUTHENTICATION_ERRORS = ("unauthorized", "credential_error")


def check(directory: Directory, agent: Agent, breakages: cards.Breakages) -> HealthCheck:
    started = time.monotonic()
    fetched = None
    error = ""
    try:
        fetched = refetch(directory, agent)
    except CallError as failure:
        hidden = hidden_address(agent.spec.card)
        message = hidden.message_of(failure) if hidden else failure.message
        error = masked(agent.hide(message))
    latency = round((time.monotonic() - started) * 1000)
    if fetched:
        trust.refresh_listing(fetched)
        error = _refusal_of_last_call(directory, agent)
    result = HealthCheck(account=directory.account, agent=agent, latency_ms=latency, error=error)

    with transaction.atomic():
        changes.lock_account(directory.account.pk)
        current = Agent.objects.filter(pk=agent.pk, card_url=agent.card_url).first()
        if current is None:  # The agent was removed or moved during the fetch.
            return result
        if fetched:
            credential = Credential.objects.filter(name=current.spec.credential or "").first()
            reasons_before = agent_alerts.held_reasons(current)
            cards.accept_or_hold(current, fetched, breakages, credential)
            agent_alerts.card_checked(current, reasons_before)
            current.trust = trust.level_of(current)
            changes.save_and_log(Actor(directory.account, "health check"), current, "agent")
        if error and current.healthy:
            agent_alerts.became_unhealthy(current, error)
        Agent.objects.filter(pk=agent.pk).update(
            healthy=not error,
            latency_ms=latency,
            last_error=error or current.last_error,
            checked_at=timezone.now(),
            held=current.held,
        )
        result.save()
        _delete_old_checks(agent)
    return result


def _refusal_of_last_call(directory: Directory, agent: Agent) -> str:
    """A card is mostly public, so only a call shows whether the agent accepts its credential.

    Calls from before the entry or its credential last changed do not count.
    """
    credential = directory.credentials.get(agent.spec.credential or "")
    changed_at = max(agent.updated_at, credential.updated_at) if credential else agent.updated_at
    calls = Invocation.objects.filter(
        direction=Invocation.Direction.OUTBOUND,
        kind=Invocation.Kind.AGENT,
        agent=agent.name,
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


def note_failed_call(agent: Agent, error: CallError) -> None:
    """Mark the agent as unhealthy at once if the call could not authenticate."""
    if error.code not in AUTHENTICATION_ERRORS:
        return
    last_error = _describe_refusal(masked(agent.hide(error.message)))
    with scope(agent.account_id), releasing_connection(), transaction.atomic():
        if not _concerns_every_call(error.code, Credential.objects.filter(name=agent.spec.credential or "").first()):
            return
        unchanged = Agent.objects.filter(pk=agent.pk, updated_at=agent.updated_at, healthy=True)
        if unchanged.update(healthy=False, last_error=last_error):
            agent_alerts.became_unhealthy(agent, last_error)


def _describe_refusal(message: str) -> str:
    return f"The last call could not authenticate. {message}"


def _delete_old_checks(agent: Agent) -> None:
    history = HealthCheck.objects.filter(agent=agent)
    newest_first = history.order_by("-pk").values_list("pk", flat=True)
    history.filter(pk__in=list(newest_first[CHECKS_KEPT:])).delete()
