import pytest

from registry.models import Agent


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
