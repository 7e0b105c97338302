from collections import defaultdict, deque

import pytest

from registry.http import connections, tls
from registry.models import Agent
from tests.harness.network import Authority


@pytest.fixture
def register(team):
    """Registers `peer`, with a workflow `ask` that calls it, and gives the stored agent."""

    def register(card, credential=None, into=team, actor=None, **entry):
        bundle = {
            "agents": {"peer": {"card": card, **entry}},
            "workflows": {"ask": {"steps": [{"id": "call", "agent": "peer", "skill": "work", "text": "hi"}]}},
        }
        if credential:
            bundle["credentials"], bundle["agents"]["peer"]["credential"] = {"key": credential}, "key"
        into.apply(bundle, actor)
        with into.scope():
            return Agent.objects.get(name="peer")

    return register


@pytest.fixture
def authority(settings, tmp_path, monkeypatch):
    """A private authority that OUTBOUND_CA_FILE names."""
    authority = Authority()
    settings.OUTBOUND_CA_FILE = str(tmp_path / "authority.pem")
    authority.cert_pem.write_to_path(settings.OUTBOUND_CA_FILE)
    monkeypatch.setattr(connections, "_idle", defaultdict(deque))  # A pooled connection keeps its context.
    tls.default_context.cache_clear()
    tls.client_context.cache_clear()
    yield authority
    tls.default_context.cache_clear()
