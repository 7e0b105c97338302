from collections.abc import Iterable
from functools import partial
from typing import Any

from audit.models import Change
from dragoman.bundles.proposal import Proposal
from dragoman.bundles.sections.base import CredentialUse, Section, Stage
from plumbing.errors import Problem
from registry import agents, fallbacks, trust
from registry.channels import agent_alerts
from registry.models import Agent
from registry.specs import AgentSpec
from workflows import card_changes
from workflows.catalog import Catalog


class Agents(Section):
    name = "agents"
    kind = "agent"
    spec = AgentSpec
    model = Agent
    stage = Stage.TARGETS
    is_read_by_runs = True

    def objects_in(self, catalog: Catalog) -> dict[str, Agent]:
        return catalog.agents

    def prepare(self, proposal: Proposal, name: str, entry: Any) -> Agent:
        breakages = partial(card_changes.breakages, proposal.before, name)
        return agents.prepare_agent(proposal.actor, proposal.after, name, entry, breakages)

    def reference_problems(self, proposal: Proposal) -> Iterable[Problem]:
        return fallbacks.problems(proposal.objects[self.name])

    def credential_uses(self, objects: dict[str, Any], catalog: Catalog) -> Iterable[CredentialUse]:
        for name, agent in objects.items():
            yield CredentialUse(name, agent.spec.credential, agent.given_card_url)
            yield CredentialUse(name, agent.spec.credential, agent.given_address)

    def store(self, proposal: Proposal) -> Iterable[Change | None]:
        stored = Agent.objects.filter(held__isnull=False).only("name", "held")
        held_before = {agent.name: agent_alerts.held_reasons(agent) for agent in stored}
        yield from super().store(proposal)
        for name in proposal.entries[self.name]:
            agent = proposal.after.agents[name]
            agent_alerts.card_checked(agent, held_before.get(name, []))
            if agent.spec.trust == "verified" and proposal.actor.operator and agent.as_published:
                trust.set_verified(proposal.actor, agent, True)
