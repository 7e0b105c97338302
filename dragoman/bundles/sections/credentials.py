from collections.abc import Iterable
from typing import Any

from audit import changes
from audit.models import Change
from dragoman.bundles.proposal import Proposal
from dragoman.bundles.sections.base import CredentialUse, Section, Stage
from plumbing.errors import Problem
from registry import credentials
from registry.credential_types import CredentialSpec
from registry.models import TARGETS, Credential
from workflows.catalog import Catalog


class Credentials(Section):
    name = "credentials"
    kind = "credential"
    spec = CredentialSpec
    model = Credential
    stage = Stage.CREDENTIALS
    is_read_by_runs = True

    def objects_in(self, catalog: Catalog) -> dict[str, Credential]:
        return catalog.credentials

    def prepare(self, proposal: Proposal, name: str, entry: Any) -> Credential:
        return credentials.prepare(proposal.actor, name, entry, is_offline=proposal.after.is_offline)

    def reference_problems(self, proposal: Proposal) -> Iterable[Problem]:
        """A call that is made as a person must not fall back to a target that is called as the account."""
        acts_for_person = proposal.after.acts_for_person
        for model in TARGETS:
            targets = proposal.objects[model.section]
            for name, target in targets.items():
                fallback = targets.get(target.spec.fallback)
                if (
                    fallback
                    and acts_for_person(target.spec.credential)
                    and not acts_for_person(fallback.spec.credential)
                ):
                    message = f"The {model.kind} {name} calls with this as the person who asked, so its fallback"
                    yield Problem(
                        f"{message} {fallback.name} must use a token_exchange too.", (target.spec.credential,)
                    )

    def credential_uses(self, objects: dict[str, Any], catalog: Catalog) -> Iterable[CredentialUse]:
        return []

    def store(self, proposal: Proposal) -> Iterable[Change | None]:
        """Save them all: a bundle can bind a credential that it does not list to a new address."""
        for credential in proposal.after.credentials.values():
            yield changes.save_and_log(proposal.actor, credential, self.kind)
