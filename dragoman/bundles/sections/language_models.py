from collections.abc import Iterable
from typing import Any

from dragoman.bundles.proposal import Proposal
from dragoman.bundles.sections.base import CredentialUse, Section, Stage
from dragoman.bundles.sections.guardrails import unknown_guardrails
from plumbing.errors import Problem
from registry import fallbacks, language_models
from registry.models import LanguageModel
from registry.specs import ModelSpec
from workflows.catalog import Catalog


class LanguageModels(Section):
    name = "models"
    kind = "model"
    spec = ModelSpec
    model = LanguageModel
    stage = Stage.TARGETS
    is_read_by_runs = True

    def objects_in(self, catalog: Catalog) -> dict[str, LanguageModel]:
        return catalog.models

    def prepare(self, proposal: Proposal, name: str, entry: Any) -> LanguageModel:
        return language_models.prepare(proposal.actor, proposal.after, name, entry)

    def reference_problems(self, proposal: Proposal) -> Iterable[Problem]:
        targets = proposal.objects[self.name]
        return [*fallbacks.problems(targets), *unknown_guardrails(targets, proposal.after)]

    def credential_uses(self, objects: dict[str, Any], catalog: Catalog) -> Iterable[CredentialUse]:
        for name, model in objects.items():
            yield CredentialUse(name, model.spec.credential, model.spec.base_url)
