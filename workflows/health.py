"""Periodic health checks of agents. They are in this app because a check needs to know what workflows use."""

from concurrent.futures import wait
from datetime import timedelta
from functools import partial

from django.conf import settings
from django.utils import timezone

from accounts.scope import all_accounts, scope
from plumbing.claims import claim_due
from plumbing.threads import spawn
from registry import health
from registry.models import Agent, HealthCheck
from workflows.card_changes import breakages
from workflows.runs.actions import current_catalog


def check(agent: Agent) -> HealthCheck:
    with scope(agent.account_id):
        catalog = current_catalog(agent.account)
        return health.check(catalog, agent, partial(breakages, catalog, agent.name))


def check_due() -> None:
    now = timezone.now()
    checked_before = now - timedelta(seconds=settings.HEALTH_CHECK_SECONDS)
    with all_accounts():
        due = Agent.objects.filter(checked_at__lt=checked_before, enabled=True, account__outbound=True)
        claimed = list(claim_due(due.select_related("account").order_by("checked_at")[:50], "checked_at", now))
    checks = [spawn(partial(check, agent)) for agent in claimed]
    for done in wait(checks).done:
        done.result()
