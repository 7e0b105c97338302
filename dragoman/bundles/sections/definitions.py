"""The sections `recipes` and `workflows`, which share one model and one set of names."""

from collections.abc import Iterable
from typing import Any

from django.db.models import QuerySet

from accounts.roles import Actor
from audit.models import Change
from dragoman.bundles import releases
from dragoman.bundles.proposal import Proposal, TestResults
from dragoman.bundles.sections.base import CredentialUse, Section, Stage
from plumbing import cpu
from plumbing.errors import Conflict, Invalid, Path, Problem, errors_at
from registry import agents
from registry.specs import value_of, with_known_addresses
from workflows import checks, definitions, specs
from workflows.catalog import Catalog
from workflows.expectations import Result
from workflows.models import Definition, Version
from workflows.recipe_tests import run_tests
from workflows.runs.unfinished import reached_from

SHARED_NAMES = "Recipes and workflows share one set of names, and a {kind} has this one."


class Definitions(Section):
    """In a proposal, its objects are versions. A version that is not saved yet is a change."""

    model = Definition
    stage = Stage.DEFINITIONS
    has_tests = True
    is_read_by_runs = False  # A run keeps the versions that it started with.

    def stored(self) -> QuerySet[Definition]:
        return Definition.objects.filter(kind=self.kind).select_related("version")

    def objects_in(self, catalog: Catalog) -> dict[str, Version]:
        """The versions of both kinds, since a name can pass from one kind to the other."""
        return catalog.versions

    def changed_versions(self, proposal: Proposal) -> list[Version]:
        versions = [proposal.after.versions[name] for name in proposal.entries[self.name]]
        return [version for version in versions if version.pk is None]

    def check_single_entry(self, name: str) -> None:
        other = Definition.objects.filter(name=name).exclude(kind=self.kind).first()
        if other and other.definition is not None:
            raise Conflict(SHARED_NAMES.format(kind=other.kind))

    def parse(self, proposal: Proposal, name: str, entry: Any) -> Any:
        """Check an entry, and return it as it will be stored."""
        definitions.parse_definition(proposal.after, name, self.kind, entry)
        return entry

    def prepare(self, proposal: Proposal, name: str, entry: Any) -> Version:
        account = proposal.actor.account
        definitions.check_no_draft_of_other_kind(Definition.named(account, name), self.kind)
        entry = self.parse(proposal, name, entry)
        live = proposal.after.versions.get(name)
        # Comparing reprs also notices the order of keys, and tells 1 from 1.0 and True.
        if live and repr(live.definition) == repr(entry):
            return live
        return Version(account=account, name=name, kind=self.kind, definition=entry)

    def reference_problems(self, proposal: Proposal) -> Iterable[Problem]:
        known = definitions.known_to(proposal.after)
        known_before = definitions.known_to(proposal.before)
        for name, version in proposal.after.versions.items():
            if version.kind != self.kind:
                continue
            cpu.take_turn()
            spec = proposal.after.runnable(name).spec
            problems = checks.check_references(name, spec, known)
            is_unchanged = version.pk is not None
            if problems and is_unchanged:
                # What was wrong with the definition already is not this bundle's doing.
                old_problems = checks.check_references(name, spec, known_before)
                problems = [
                    problem._replace(message=f"This would break: {problem.message}")
                    for problem in problems
                    if problem not in old_problems
                ]
            for problem in problems:
                yield problem._replace(path=(name, *problem.path))

    def store(self, proposal: Proposal) -> Iterable[Change | None]:
        return releases.release(proposal.actor, self.changed_versions(proposal), proposal.failed_tests)

    def remove(self, actor: Actor, names: list[str], *, is_pruned: bool) -> Iterable[Change]:
        """A prune keeps an unreleased draft, because no bundle could have listed it."""
        return releases.remove(actor, self.kind, names, keep_drafts=is_pruned)


class Recipes(Definitions):
    name = "recipes"
    kind = "recipe"
    spec = specs.AnyRecipe

    def parse(self, proposal: Proposal, name: str, entry: Any) -> Any:
        entry = _with_known_address(entry, proposal.after.versions.get(name))
        spec = definitions.parse_definition(proposal.after, name, self.kind, entry).spec
        assert isinstance(spec, specs.Recipe)
        use = spec.credential_use()
        if use:
            credential, address = use
            with errors_at(spec.key):
                agents.bind(proposal.actor, proposal.after, credential, value_of(address))
        return entry

    def credential_uses(self, objects: dict[str, Any], catalog: Catalog) -> Iterable[CredentialUse]:
        for name in objects:
            spec = catalog.runnable(name).spec
            use = spec.credential_use() if isinstance(spec, specs.Recipe) else None
            if use:
                yield CredentialUse(name, *use)

    def run_tests(self, proposal: Proposal, results: TestResults, *, only_pure: bool) -> None:
        for version in self.changed_versions(proposal):
            recipe = proposal.after.runnable(version.name)
            assert isinstance(recipe.spec, specs.Recipe)
            if only_pure and not recipe.spec.is_pure:
                continue
            key = (version.name, repr(version.definition))
            if key not in results:
                results[key] = run_tests(proposal.after, recipe, proposal.actor.name)
            _note_failures(proposal, (self.name, version.name), results[key], [version.name])


class Workflows(Definitions):
    name = "workflows"
    kind = "workflow"
    spec = specs.Workflow

    def prepare(self, proposal: Proposal, name: str, entry: Any) -> Version:
        if name in proposal.entries[Recipes.name]:
            raise Invalid(SHARED_NAMES.format(kind=Recipes.kind))
        return super().prepare(proposal, name, entry)

    def credential_uses(self, objects: dict[str, Any], catalog: Catalog) -> Iterable[CredentialUse]:
        return []

    def run_tests(self, proposal: Proposal, results: TestResults, *, only_pure: bool) -> None:
        """A workflow's tests make no call. They run if it changes, or anything that it uses does."""
        catalog = proposal.after
        changed = {name for name, version in catalog.versions.items() if version.pk is None}
        for name in sorted(definitions.users_at_any_depth(catalog, changed)) if changed else ():
            workflow = catalog.runnable(name)
            if workflow.kind == self.kind and workflow.spec.tests:
                cpu.take_turn()
                used = {used for kind, used in reached_from(catalog, None, [workflow.spec]) if kind == "definition"}
                causes = changed & {name, *used}
                _note_failures(proposal, (self.name, name), run_tests(catalog, workflow, proposal.actor.name), causes)


def _note_failures(proposal: Proposal, path: Path, results: list[Result], causes: Iterable[str]) -> None:
    """`causes` are the changed definitions whose release a failed test holds up."""
    for index, result in enumerate(results):
        if result.fault:
            problem = Problem(f"The test fails. {result.fault}", (*path, "tests", index))
            for cause in causes:
                proposal.failed_tests.setdefault(cause, []).append(problem)


def _with_known_address(entry: dict[str, Any], live: Version | None) -> dict[str, Any]:
    """Give an HTTP recipe's unresolved `base_url` the value that it has in the live version."""
    http = entry.get("http")
    if not http or "base_url" not in http:
        return entry
    live_http = live.definition.get("http") if live else None
    with errors_at("http"):
        address = with_known_addresses({"base_url": http["base_url"]}, live_http)
    return entry | {"http": http | address}
