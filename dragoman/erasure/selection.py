"""The runs and the other rows that an erasure has found."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any
from uuid import UUID

from django.db.models import Model, QuerySet

from audit.erasures import ERASABLE_FIELDS, SOURCE_FIELDS
from audit.logs import Record
from dragoman.erasure.subjects import Subject
from dragoman.pagination import paginate
from plumbing.sql import in_batches
from plumbing.text_search import Needle
from workflows.models import Run

PAGE = 50  # rows that are read together, and that may be large


def pages(rows: QuerySet[Any], order: Sequence[str]) -> Iterator[list[Any]]:
    """No cursor or transaction is held between pages."""
    cursor = None
    while True:
        page, cursor = paginate(rows, order, cursor, PAGE)
        yield page
        if cursor is None:
            return


class Selection:
    """It holds only ids, and all of them are the account's own."""

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.needle = Needle(subject.containing) if subject.containing else None
        self.run_ids: set[UUID] = set()  # Retention may have deleted a run whose calls are still there.
        self.rows: defaultdict[type[Model], set[Any]] = defaultdict(set)  # found by themselves, and not by their runs
        self.stays: Counter[str] = Counter()  # by where the text is kept regardless
        self.unreadable = 0

    def holds_text(self, *values: str | bytes | None) -> bool:
        needle = self.needle
        return needle is not None and any(needle.is_in(value) for value in values if value)

    def run_batches(self) -> Iterator[list[UUID]]:
        return in_batches(sorted(self.run_ids))

    def unselected_runs(self) -> Iterator[list[UUID]]:
        """The account's runs that a search has yet to find, a page at a time."""
        for page in pages(Run.objects.only("created_at"), ("created_at", "id")):
            yield [run.pk for run in page if run.pk not in self.run_ids]

    def fields_to_erase(self, call: Record) -> set[str]:
        """The sealed fields that a call loses besides its content."""
        if self.subject.caller:
            return set(SOURCE_FIELDS)
        return {name for name in ERASABLE_FIELDS if self.holds_text(call[name])}
