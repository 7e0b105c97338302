"""How each log's records appear in an export, and how such a line is checked without the database."""

from abc import ABC, abstractmethod
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

import msgspec
from django.db.models import Q, QuerySet

from audit import digests
from audit.digests import FIRST_VERSION, PAYLOAD_DIGESTS, PREVIEWS
from audit.logs import CHANGE_LOG, INVOCATION_LOG, Log, Record, with_stored_text
from audit.models import Change, Checkpoint, Invocation

END_OF_TIME = datetime.max.replace(tzinfo=UTC)


class Layout(ABC):
    log: Log
    columns: tuple[str, ...]  # Newer columns go last, because other programs rely on the positions of the first ones.

    # Writing

    @abstractmethod
    def ordered(self, rows: QuerySet[Any]) -> QuerySet[Any]:
        """The rows, oldest first, with an attribute for each column."""

    @abstractmethod
    def after(self, row: Any) -> Q:
        """Select the rows that follow this one in that order."""

    @abstractmethod
    def seal_values(self, rows: list[Any]) -> dict[Any, Record]:
        """The `digest` of each of these sealed rows, and whatever else a verifier needs, by the row's id."""

    # Checking

    @abstractmethod
    def id_in(self, record: Record) -> UUID | int:
        """A line's id. Raises if it is not one of this log's."""

    def is_consistent(self, record: Record, version: int) -> bool:
        expected = record["erased_digest"] if "erasure" in record else record["digest"]
        return self.log.versions.recompute(record, version) == expected

    def is_purged(self, record: Record) -> bool:
        return False


class InvocationLayout(Layout):
    log = INVOCATION_LOG
    columns = (
        *digests.INVOCATIONS.fields[FIRST_VERSION],
        "duration_ms",
        *PREVIEWS,
        "sequence",
        *digests.INVOCATIONS.added_after(FIRST_VERSION),
        "cost",
    )

    def ordered(self, rows: QuerySet[Invocation]) -> QuerySet[Invocation]:
        return rows.defer("request", "response").order_by("started_at", "id")

    def after(self, row: Invocation) -> Q:
        is_later = Q(started_at__gt=row.started_at) | Q(id__gt=row.id)
        return is_later & Q(started_at__gte=row.started_at)

    def seal_values(self, rows: list[Invocation]) -> dict[Any, Record]:
        names = ("salt", *PAYLOAD_DIGESTS, "digest")
        return {row.pk: {name: getattr(row, name) for name in names} for row in rows}

    def id_in(self, record: Record) -> UUID:
        return UUID(record["id"])

    def is_consistent(self, record: Record, version: int) -> bool:
        # Any purge passes here. The purge date comes with the last line, and is checked then.
        return super().is_consistent(record, version) and digests.previews_are_intact(record, END_OF_TIME)

    def is_purged(self, record: Record) -> bool:
        return not record["salt"]


class ChangeLayout(Layout):
    log = CHANGE_LOG
    columns = (*digests.CHANGES.fields[FIRST_VERSION], "sequence", *digests.CHANGES.added_after(FIRST_VERSION))

    def ordered(self, rows: QuerySet[Change]) -> QuerySet[Change]:
        return with_stored_text(rows).defer("before", "after").order_by("id")

    def after(self, row: Change) -> Q:
        return Q(id__gt=row.pk)

    def seal_values(self, rows: list[Change]) -> dict[Any, Record]:
        """A change's digest is kept only in its checkpoint. One computed now would not show which row was altered."""
        if not rows:
            return {}
        sequences = [row.sequence or 0 for row in rows]
        values = {row.pk: {"digest": ""} for row in rows}  # A row that no checkpoint lists keeps this.
        sizes = Checkpoint.objects.filter(log=self.log.name).order_by("size").values_list("size", flat=True)
        last_size = sizes.filter(size__gte=max(sequences)).first() or 0
        covering = Checkpoint.objects.filter(log=self.log.name, size__range=(min(sequences), last_size))
        for entries in covering.values_list("entries", flat=True).iterator(chunk_size=100):
            for pk, digest in digests.unpack_entries(bytes(entries)):
                if pk in values:
                    values[pk]["digest"] = digest
        return values

    def id_in(self, record: Record) -> int:
        return msgspec.convert(record["id"], int)


INVOCATION_LAYOUT = InvocationLayout()
CHANGE_LAYOUT = ChangeLayout()
LAYOUTS: dict[type, Layout] = {Invocation: INVOCATION_LAYOUT, Change: CHANGE_LAYOUT}


def layout_of_line(record: Record) -> Layout:
    return CHANGE_LAYOUT if "actor" in record else INVOCATION_LAYOUT
