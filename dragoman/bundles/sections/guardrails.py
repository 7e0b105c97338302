from collections.abc import Iterable, Iterator
from typing import Any

from accounts.roles import Actor, Right
from audit.models import Change
from dragoman.bundles.proposal import Proposal
from dragoman.bundles.sections.base import CredentialUse, Section, Stage
from plumbing.errors import Invalid, Problem
from plumbing.validation import suggest
from registry.guardrail_specs import GuardrailSpec
from registry.models import Guardrail
from workflows.catalog import Catalog
from workflows.checks.scopes import Scope, output_schema_of
from workflows.models import Kind


class Guardrails(Section):
    """A guardrail that holds everywhere is the account's policy, so only an owner may change it."""

    name = "guardrails"
    kind = "guardrail"
    spec = GuardrailSpec
    model = Guardrail
    stage = Stage.TARGETS
    is_read_by_runs = True

    def objects_in(self, catalog: Catalog) -> dict[str, Guardrail]:
        return catalog.guardrails

    def prepare(self, proposal: Proposal, name: str, entry: Any) -> Guardrail:
        guardrail = Guardrail.named(proposal.actor.account, name)
        before = proposal.before.guardrails.get(name)
        guardrail.definition = entry
        problems = list(guardrail.spec.problems())
        if problems:
            raise Invalid(*problems)
        is_policy = guardrail.spec.everywhere or (before and before.spec.everywhere)
        if is_policy and (before is None or before.spec != guardrail.spec):
            proposal.actor.require(Right.GOVERN)
        return guardrail

    def reference_problems(self, proposal: Proposal) -> Iterable[Problem]:
        for name, guardrail in proposal.after.guardrails.items():
            problem = _judge_problem(proposal.after, guardrail.spec.recipe) if guardrail.spec.recipe else ""
            if problem:
                yield Problem(problem, (name, "recipe"))

    def credential_uses(self, objects: dict[str, Any], catalog: Catalog) -> Iterable[CredentialUse]:
        return []

    def delete(self, actor: Actor, obj: Guardrail, *, is_pruned: bool) -> Iterable[Change]:
        if obj.spec.everywhere:
            actor.require(Right.GOVERN)
        return super().delete(actor, obj, is_pruned=is_pruned)


def _judge_problem(catalog: Catalog, name: str) -> str:
    recipes = [other for other, version in catalog.versions.items() if version.kind == Kind.RECIPE]
    if name not in recipes:
        return f"Its judge is {name}, and there would be no recipe of that name.{suggest(name, recipes)}"
    fields = Scope({}).shape(output_schema_of(catalog.runnable(name).spec)).names
    if fields and "allow" not in fields:
        return f"The output of {name} has no 'allow', so it would block everything."
    return ""


def unknown_guardrails(objects: dict[str, Any], catalog: Catalog) -> Iterator[Problem]:
    """The guardrails that these entries name, and that would not exist."""
    for name, obj in objects.items():
        for index, wanted in enumerate(obj.spec.guardrails):
            if wanted not in catalog.guardrails:
                hint = suggest(wanted, catalog.guardrails)
                message = f"It has the guardrail {wanted}, and there would be none of that name.{hint}"
                yield Problem(message, (name, "guardrails", index))
