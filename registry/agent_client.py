"""A protocol client for a registered agent, using the guarded client and the agent's credential."""

from collections.abc import Mapping

import msgspec
from django.conf import settings

from accounts.scope import scope
from plumbing.database import releasing_connection
from protocol.a2a.card import Interface
from protocol.a2a.client import Client
from registry.directory import Directory, find
from registry.http.connections import Deadline
from registry.models import Agent


class AgentClient:
    def __init__(self, directory: Directory, name: str, deadline: Deadline, headers: Mapping[str, str] = {}) -> None:
        agent = find(directory.agents, "agent", name)
        self.agent = agent
        self._guess = (agent.interface, agent.card.streaming)
        if agent.learned:
            self._guess = msgspec.convert(agent.learned, tuple[Interface, bool])
        self.transport = directory.transport(agent.given_address, agent.spec.credential, deadline, agent.card.security)
        interface, streaming = self._guess
        self.client = Client(
            self.transport,
            interface,
            streaming=streaming,
            headers={**agent.spec.headers, **headers},
            extensions=agent.spec.extensions,
            max_depth=settings.LIMIT_NESTING,
        )

    def remember(self) -> None:
        """Store the dialect and streaming mode that worked, if they differ from what was tried first."""
        worked = (self.client.interface, self.client.streaming)
        if worked == self._guess:
            return
        agent = self.agent
        agent.learned = msgspec.to_builtins(worked)
        with scope(agent.account_id), releasing_connection():
            Agent.objects.filter(pk=agent.pk, updated_at=agent.updated_at).update(learned=agent.learned)
