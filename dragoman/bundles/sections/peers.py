from collections.abc import Iterable

from audit.models import Change
from dragoman.bundles.proposal import Proposal
from dragoman.bundles.sections.base import Section, Stage
from dragoman.bundles.sections.guardrails import unknown_guardrails
from plumbing.errors import Problem
from registry import fallbacks, trust
from registry.channels import agent_alerts


class Peers(Section):
    """What the sections `agents` and `mcp_servers` share."""

    stage = Stage.TARGETS
    is_read_by_runs = True

    def reference_problems(self, proposal: Proposal) -> Iterable[Problem]:
        targets = proposal.objects[self.name]
        return [*fallbacks.problems(targets), *unknown_guardrails(targets, proposal.after)]

    def store(self, proposal: Proposal) -> Iterable[Change | None]:
        held_before = {peer.name: peer.held_reasons for peer in self.stored().filter(held__isnull=False)}
        yield from super().store(proposal)
        for name in proposal.entries[self.name]:
            peer = proposal.objects[self.name][name]
            agent_alerts.checked(peer, held_before.get(name, []))
            trust.verify_if_declared(proposal.actor, peer)
