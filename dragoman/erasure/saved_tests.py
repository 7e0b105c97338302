"""The tests of recipes and workflows, which may have been saved from runs, as a place that holds users' text.

A test that holds the text, or that is named after an erased run, is removed whole. The rest of a definition or of a
change is the account's own work, and stays.
"""

import re
from collections.abc import Iterator
from typing import Any

from django.db import transaction
from django.db.models import Q

from audit import changes, erasures
from audit.models import Change
from audit.references import without_values
from dragoman.erasure.place_kinds import Place
from dragoman.erasure.selection import Selection, pages
from plumbing.json_text import dumps
from workflows.models import Definition, Kind
from workflows.rehearsals.saved_tests import NAME_PREFIX

TEST_KEYS = ("tests", "failed_tests")
_RUN_IN_NAME = re.compile(rf"{NAME_PREFIX}([0-9a-f]{{8}})")


class SavedTests(Place):
    """Its searched columns hold a definition, or null. Whatever else holds the text is reported as staying."""

    reported: tuple[str, ...] = ()  # other columns that are searched only for that report

    def add_related(self, selection: Selection) -> None:
        """The search is made here, where the runs are known."""
        short_ids = _short_ids(selection)
        for row in self._candidates(selection):
            kept = self._without_tests(selection, row, short_ids)
            if any(value != getattr(row, column) for column, value in kept.items()):
                selection.rows[self.model].add(row.pk)
            # A value from the environment is hidden from members, so it is not searched.
            texts = [dumps(without_values(value)) for value in kept.values()]
            if selection.holds_text(*texts, *[getattr(row, column) for column in self.reported]):
                selection.stays[self.describe(row)] += 1

    def _candidates(self, selection: Selection) -> Iterator[Any]:
        rows = self.rows
        if not selection.needle:
            has_saved_test = Q()
            for column in self.searched:
                has_saved_test |= Q(**{f"{column}__contains": NAME_PREFIX})
            rows = rows.filter(has_saved_test)
        for page in pages(rows, ("id",)):
            yield from page

    def describe(self, row: Any) -> str:
        return f"in the {row.kind} {row.name}, outside its tests"

    def erase_rows(self, selection: Selection, erasure: Change) -> None:
        short_ids = _short_ids(selection)
        for pk in sorted(selection.rows[self.model]):
            with transaction.atomic():
                changes.lock_account(erasure.account_id)
                for row in self.rows.filter(pk=pk):
                    values = self._without_tests(selection, row, short_ids)
                    if isinstance(row, Definition):
                        values["edits"] = row.edits + 1  # An editor that is open must not save the test again.
                    self.rows.filter(pk=pk).update(**values)
                changes.raise_revision(erasure.account_id)

    def _without_tests(self, selection: Selection, row: Any, short_ids: set[str]) -> dict[str, Any]:
        values = {column: getattr(row, column) for column in self.searched}
        if row.kind not in Kind.values:
            return values
        return {column: _without_tests(selection, value, short_ids) for column, value in values.items()}


class LoggedTests(SavedTests):
    """The change log has a copy of each released definition, and of some drafts."""

    reported = ("actor", "name")

    def describe(self, row: Any) -> str:
        return f"in the change log, under the kind {row.kind}"

    def erase_rows(self, selection: Selection, erasure: Change) -> None:
        short_ids = _short_ids(selection)
        for pk in sorted(selection.rows[Change]):
            change = self.rows.get(pk=pk)
            erasures.rewrite_change(change, erasure.pk, self._without_tests(selection, change, short_ids))


def _short_ids(selection: Selection) -> set[str]:
    return {run_id.hex[:8] for run_id in selection.run_ids}


def _without_tests(selection: Selection, definition: Any, short_ids: set[str]) -> Any:
    """A draft may have any shape."""
    if not isinstance(definition, dict):
        return definition
    kept = dict(definition)
    for key in TEST_KEYS:
        if isinstance(definition.get(key), list):
            kept[key] = [test for test in definition[key] if not _is_erased(selection, dumps(test), short_ids)]
    return kept


def _is_erased(selection: Selection, test: str, short_ids: set[str]) -> bool:
    return not short_ids.isdisjoint(_RUN_IN_NAME.findall(test)) or selection.holds_text(test)
