"""Working out and checking what a bundle would do. Nothing here changes the configuration."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from typing import Any

from accounts.models import Account
from accounts.roles import Actor
from dragoman.bundles import sections
from dragoman.bundles.credential_uses import addresses_in_use, objects_by_section
from dragoman.bundles.format import Bundle
from dragoman.bundles.proposal import Proposal, TestResults
from dragoman.bundles.sections.base import Section, Stage
from plumbing import cpu, validation
from plumbing.errors import Conflict, Invalid, Problem
from plumbing.yaml_io import checked_copy
from registry import credentials
from registry.specs import value_of
from workflows.catalog import Catalog
from workflows.runs import unfinished

Place = tuple[str, str]  # a section's name and an object's name
MAX_RUNS_NAMED = 5


class Plan:
    """A checked proposal, and what is to be removed. A bad bundle raises `Invalid`."""

    def __init__(
        self, actor: Actor, bundle: Any, removed: Collection[Place], prune: bool, *, is_offline: bool = False
    ) -> None:
        """An offline plan fetches nothing and needs no secret. It must never be stored."""
        # The revision is read first, so that any change after this point is noticed.
        account = actor.account if is_offline else Account.objects.get(pk=actor.account.pk)
        self.revision = account.revision
        if callable(bundle):
            bundle = bundle()
        if bundle is None:
            raise Invalid("The bundle is empty.")
        validation.read(checked_copy(bundle), Bundle)

        after = Catalog(account, is_offline=is_offline)
        self.proposal = Proposal(
            actor=actor,
            before=Catalog(account, is_offline=is_offline),
            after=after,
            prune=prune,
            entries={section.name: bundle.get(section.name) or {} for section in sections.ALL},
            objects=objects_by_section(after),
        )
        self.pruned = list(self._unlisted()) if prune else []
        self.removed = [*removed, *self.pruned]
        for section_name, name in self.removed:
            self.proposal.objects[section_name].pop(name, None)

        for stage in Stage:
            self._prepare([section for section in sections.ALL if section.stage == stage])
        self._check_references()
        self._narrow_credentials()
        self.check_unfinished_runs()

    def _unlisted(self) -> Iterator[Place]:
        """The objects that the bundle leaves out. Sections with one model share their names."""
        listed_by_model: dict[type, set[str]] = defaultdict(set)
        for section in sections.ALL:
            listed_by_model[section.model].update(self.proposal.entries[section.name])
        for section in sections.ALL:
            for name in section.released().values_list("name", flat=True):
                if name not in listed_by_model[section.model]:
                    yield section.name, name

    def _prepare(self, sections_of_stage: list[Section]) -> None:
        """Prepare every entry of these sections, and raise their problems together."""
        problems: list[Problem] = []
        cause = None
        for section in sections_of_stage:
            objects = self.proposal.objects[section.name]
            for name, entry in self.proposal.entries[section.name].items():
                cpu.take_turn()
                try:
                    objects[name] = section.prepare(self.proposal, name, entry)
                except Invalid as error:
                    problems += _placed_under((section.name, name), error.problems)
                    cause = cause or error.__cause__
        if problems:
            raise Invalid(*problems) from cause

    def _check_references(self) -> None:
        problems: list[Problem] = []
        for section in sections.ALL:
            problems += _placed_under((section.name,), section.reference_problems(self.proposal))
        for section in sections.ALL:
            problems += _placed_under((section.name,), self._missing_credentials(section))
        if problems:
            raise Invalid(*problems)

    def _missing_credentials(self, section: Section) -> Iterator[Problem]:
        after = self.proposal.after
        for use in section.credential_uses(self.proposal.objects[section.name], after):
            if use.credential and use.credential not in after.credentials:
                yield Problem(f"It uses the credential {use.credential}.", (use.name, "credential"))

    def _narrow_credentials(self) -> None:
        in_use = addresses_in_use(self.proposal.after, self.proposal.objects)
        for name, credential in self.proposal.after.credentials.items():
            credential.in_use = in_use[name]
            credentials.unbind_unused(credential, map(value_of, credential.in_use))

    def check_unfinished_runs(self, since: datetime | None = None) -> None:
        """Refuse to remove what a run may still need. `since` leaves out the older runs."""
        places = {}
        for section_name, name in self.removed:
            section = sections.BY_NAME[section_name]
            if section.is_read_by_runs:
                places[section.kind, name] = (section_name, name)
        if not places:
            return
        run_ids = defaultdict(list)
        for use, run_id in unfinished.runs_needing(self.proposal.before, places, since):
            run_ids[places[use]].append(str(run_id))
        if run_ids:
            raise Conflict(*(Problem(_needed_by(ids), place) for place, ids in run_ids.items()))

    def test(self, results: TestResults, *, only_pure: bool) -> None:
        """Run the tests of what changes. `results` holds those that have run, and gets the others.

        With `only_pure`, no test is run that could make a call.
        """
        for section in sections.ALL:
            section.run_tests(self.proposal, results, only_pure=only_pure)


def _placed_under(path: tuple[str, ...], problems: Iterable[Problem]) -> list[Problem]:
    return [problem._replace(path=(*path, *problem.path)) for problem in problems]


def _needed_by(run_ids: list[str]) -> str:
    named = ", ".join(run_ids[:MAX_RUNS_NAMED])
    if len(run_ids) > MAX_RUNS_NAMED:
        named += f" and {len(run_ids) - MAX_RUNS_NAMED} more"
    return f"It cannot be removed while unfinished runs may need it: {named}. Let them end, or cancel them."
