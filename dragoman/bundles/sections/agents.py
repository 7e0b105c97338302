from collections.abc import Iterable
from functools import partial
from typing import Any

from dragoman.bundles.proposal import Proposal
from dragoman.bundles.sections.base import CredentialUse
from dragoman.bundles.sections.peers import Peers
from registry import agents
from registry.models import Agent
from registry.specs import AgentSpec
from workflows import card_changes
from workflows.catalog import Catalog


class Agents(Peers):
    name = "agents"
    kind = "agent"
    spec = AgentSpec
    model = Agent

    def objects_in(self, catalog: Catalog) -> dict[str, Agent]:
        return catalog.agents

    def prepare(self, proposal: Proposal, name: str, entry: Any) -> Agent:
        breakages = partial(card_changes.breakages, proposal.before, name)
        return agents.prepare_agent(proposal.actor, proposal.after, name, entry, breakages)

    def credential_uses(self, objects: dict[str, Any], catalog: Catalog) -> Iterable[CredentialUse]:
        for name, agent in objects.items():
            yield CredentialUse(name, agent.spec.credential, agent.given_card_url)
            yield CredentialUse(name, agent.spec.credential, agent.given_address)
