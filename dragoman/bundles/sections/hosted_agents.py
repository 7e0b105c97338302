from collections.abc import Iterable
from typing import Any

from django.db.models import QuerySet

from accounts.roles import Actor
from audit import changes
from audit.models import Change
from dragoman.bundles import callers
from dragoman.bundles.proposal import Proposal
from dragoman.bundles.sections.base import CredentialUse, Section, Stage
from dragoman.bundles.sections.guardrails import unknown_guardrails
from hosted import publishing
from hosted.models import Caller, HostedAgent
from hosted.specs import HostedSpec
from plumbing import validation
from plumbing.errors import Problem
from workflows.catalog import Catalog


class HostedAgents(Section):
    name = "hosted"
    kind = "hosted agent"
    spec = HostedSpec
    model = HostedAgent
    stage = Stage.DEFINITIONS
    is_read_by_runs = False
    has_keys = True

    def stored(self) -> QuerySet[HostedAgent]:
        return HostedAgent.objects.select_related("account").prefetch_related("callers")

    def export(self, obj: HostedAgent) -> Any:
        entry = super().export(obj)
        its_callers = {caller.name: caller.definition for caller in obj.callers.all()}
        if its_callers:
            entry["callers"] = its_callers
        return entry

    def prepare(self, proposal: Proposal, name: str, entry: Any) -> HostedAgent:
        if proposal.prune:
            # Blank the callers that will be pruned, so that a listed caller can take their subject.
            stored_names = Caller.objects.filter(agent__name=name).values_list("name", flat=True)
            entry = entry | {"callers": dict.fromkeys(stored_names) | entry.get("callers", {})}
        return publishing.prepare(proposal.actor, name, entry)

    def reference_problems(self, proposal: Proposal) -> Iterable[Problem]:
        yield from unknown_guardrails(proposal.objects[self.name], proposal.after)
        for name, agent in proposal.objects[self.name].items():
            problems = publishing.missing_references(agent, proposal.after)
            # An agent has no card if it is new and the bundle is checked offline.
            target = proposal.after.agents.get(agent.spec.agent or "")
            if target and target.document and name in proposal.entries[self.name]:
                entry = validation.read(proposal.entries[self.name][name], HostedSpec)
                skills = [skill.id for skill in target.card.skills] + self._named_skills(name, target.name)
                problems += publishing.unknown_skills(entry, skills)
            for problem in problems:
                yield problem._replace(path=(name, *problem.path))

    def _named_skills(self, name: str, target_name: str) -> list[str]:
        """The skills that a stored gateway names. That its agent has dropped one must not stop other changes."""
        stored = self.stored().filter(name=name).first()
        if stored is None or stored.spec.agent != target_name:
            return []
        granted = [skill for caller in stored.callers.all() for skill in caller.spec.skills or []]
        return granted + stored.spec.require_mcp_tasks

    def credential_uses(self, objects: dict[str, Any], catalog: Catalog) -> Iterable[CredentialUse]:
        return []

    def store(self, proposal: Proposal) -> Iterable[Change | None]:
        actor = proposal.actor
        for name, entry in proposal.entries[self.name].items():
            agent = proposal.objects[self.name][name]
            yield changes.save_and_log(actor, agent, self.kind)
            listed = entry.get("callers", {})
            for caller_name, definition in listed.items():
                yield publishing.store_caller(actor, agent, caller_name, definition)
            if proposal.prune:
                yield from callers.prune(actor, agent, listed)

    def delete(self, actor: Actor, obj: HostedAgent, *, is_pruned: bool) -> Iterable[Change]:
        for caller in obj.callers.all():
            yield from callers.log_lost_keys(actor, caller)
        yield from super().delete(actor, obj, is_pruned=is_pruned)
