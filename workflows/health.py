"""Periodic health checks of agents and MCP servers. They are here because a check needs to know what workflows use."""

from concurrent.futures import wait
from datetime import timedelta
from functools import partial

from django.conf import settings
from django.utils import timezone

from accounts.scope import all_accounts, scope
from plumbing.claims import claim_due
from plumbing.threads import spawn
from registry import health
from registry.models import PEERS, Agent, HealthCheck, McpServer, Peer
from workflows.card_changes import breakages
from workflows.definitions import tools_in_use
from workflows.runs.actions import current_catalog


def check(peer: Peer) -> HealthCheck:
    with scope(peer.account_id):
        catalog = current_catalog(peer.account)
        if isinstance(peer, McpServer):
            return health.check_server(catalog, peer, tools_in_use(catalog, peer.name))
        assert isinstance(peer, Agent)
        return health.check(catalog, peer, partial(breakages, catalog, peer.name))


def check_due() -> None:
    now = timezone.now()
    checked_before = now - timedelta(seconds=settings.HEALTH_CHECK_SECONDS)
    claimed: list[Peer] = []
    with all_accounts():
        for model in PEERS:
            due = model.objects.filter(checked_at__lt=checked_before, enabled=True, account__outbound=True)
            claimed += claim_due(due.select_related("account").order_by("checked_at")[:50], "checked_at", now)
    checks = [spawn(partial(check, peer)) for peer in claimed]
    for done in wait(checks).done:
        done.result()
