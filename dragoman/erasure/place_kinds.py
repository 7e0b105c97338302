"""The kinds of table that hold users' text. `places.PLACES` lists the tables."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from uuid import UUID

from django.db.models import Exists, OuterRef, QuerySet, TextField
from django.db.models.functions import Cast

from accounts.encryption import WrongKey
from audit.models import Change
from dragoman.erasure.selection import PAGE, Selection
from hosted.a2a.webhooks import config_of
from hosted.models import ChatTurn, Webhook
from plumbing.blobs import BASE64, Blob
from plumbing.sql import in_batches
from workflows.models import EventWait, ExternalEvent, Run
from workflows.runs import payload_storage
from workflows.runs.events import Entry
from workflows.runs.payload_storage import PayloadLost
from workflows.runs.reading import EventQuery, load, peek_at_events

ERASED_TEXT = "[erased]"


class Place:
    """A table that can hold users' text: how to search it, and how to erase from it.

    `name` is its key in a report. `unsearched` lists the columns that are erased with their row, but that a search
    skips: secrets, which a search would let an owner guess letter by letter, and what only Dragoman writes.
    """

    def __init__(self, model: Any, name: str, searched: Sequence[str] = (), unsearched: Sequence[str] = ()) -> None:
        self.model = model
        self.name = name
        self.searched = searched
        self.unsearched = unsearched

    @property
    def rows(self) -> QuerySet[Any]:
        return self.model.objects.all()

    @property
    def stored_texts(self) -> list[Cast]:
        """The searched columns, with JSON left as text."""
        return [Cast(column, TextField()) for column in self.searched]

    def search(self, selection: Selection) -> None:
        """Add whatever holds the selection's text to it."""

    def add_related(self, selection: Selection) -> None:
        """Add the rows that go with what is selected, but that `of_runs` does not give."""

    def of_runs(self, run_ids: list[UUID]) -> QuerySet[Any]:
        """The rows that go when these runs are erased."""
        return self.rows.none()

    def erase_of_runs(self, run_ids: list[UUID]) -> None:
        """Called in the transaction that erases the runs."""

    def erase_rows(self, selection: Selection, erasure: Change) -> None:
        """Erase the rows that the selection lists by themselves."""

    def erase_unused(self, account_id: int) -> None:
        """Erase what only the runs and calls that have just been erased had a use for."""

    def count(self, selection: Selection) -> int:
        listed = selection.rows[self.model]
        count = len(listed)
        for batch in selection.run_batches():
            rows = self.of_runs(batch)
            count += len(set(rows.values_list("pk", flat=True)) - listed) if listed else rows.count()
        return count

    def _selected_rows(self, selection: Selection) -> list[QuerySet[Any]]:
        return [self.model.objects.by_keys(pk__in=batch) for batch in in_batches(list(selection.rows[self.model]))]

    def _search_rows(self, selection: Selection) -> None:
        """Add each of the account's rows that holds the text."""
        texts = self.rows.values_list("pk", *self.stored_texts).iterator(chunk_size=PAGE)
        selection.rows[self.model].update(pk for pk, *values in texts if selection.holds_text(*values))


class RunPart(Place):
    """Its rows are deleted with their run. If one holds the text, the whole run is erased."""

    run_column = "run_id"

    def of_runs(self, run_ids: list[UUID]) -> QuerySet[Any]:
        return self.model.objects.by_keys(**{f"{self.run_column}__in": run_ids})

    def search(self, selection: Selection) -> None:
        if self.searched:
            for run_ids in selection.unselected_runs():
                self.search_runs(selection, run_ids)

    def search_runs(self, selection: Selection, run_ids: list[UUID]) -> None:
        texts = self.of_runs(run_ids).values_list(self.run_column, *self.stored_texts)
        for run_id, *values in texts.iterator(chunk_size=PAGE):
            if run_id not in selection.run_ids and selection.holds_text(*values):
                selection.run_ids.add(run_id)

    def erase_of_runs(self, run_ids: list[UUID]) -> None:
        self.of_runs(run_ids).delete()


class Runs(Place):
    """`runs.erase_stopped` rewrites a run's row. Its `KEPT` columns stay, unless they hold the text themselves."""

    KEPT = ("caller", "error_code")

    def search(self, selection: Selection) -> None:
        for run_ids in selection.unselected_runs():
            for run in Run.objects.by_keys(pk__in=run_ids).values_list("pk", *self.KEPT, *self.stored_texts):
                run_id, *values = run
                if selection.holds_text(*values):
                    selection.run_ids.add(run_id)
                if selection.holds_text(*values[: len(self.KEPT)]):
                    selection.rows[Run].add(run_id)

    def of_runs(self, run_ids: list[UUID]) -> QuerySet[Any]:
        return Run.objects.by_keys(pk__in=run_ids, erased_at=None)

    def erase_rows(self, selection: Selection, erasure: Change) -> None:
        for runs in self._selected_rows(selection):
            for run in runs.values("id", *self.KEPT):
                blank = {column: "" for column in self.KEPT if selection.holds_text(run[column])}
                self.rows.filter(pk=run["id"]).update(**blank)


class RunEvents(RunPart):
    """A text may be split between the chunks of a stream, so those are also searched joined."""

    def of_runs(self, run_ids: list[UUID]) -> QuerySet[Any]:
        """An erased run has one event, which holds nothing."""
        erased = Run.objects.by_keys(pk__in=run_ids, erased_at__isnull=False)
        return super().of_runs(run_ids).exclude(run_id__in=erased.values("pk"))

    def search_runs(self, selection: Selection, run_ids: list[UUID]) -> None:
        super().search_runs(selection, run_ids)
        queries = [EventQuery(run_id) for run_id in run_ids if run_id not in selection.run_ids]
        event_logs = peek_at_events(queries)
        for query in queries:
            with suppress(PayloadLost):  # The search of the payloads reports it.
                if selection.holds_text(*_joined_chunks(load(event_logs.pop(0), query).entries)):
                    selection.run_ids.add(query.run_id)


def _joined_chunks(entries: list[Entry]) -> list[str]:
    """The text of each artifact, and that of the status messages, through which some agents stream."""
    chunks: dict[str | None, list[str]] = {}
    for entry in entries:
        if entry.artifact:
            artifact = entry.artifact.artifact
            chunks.setdefault(artifact.id, []).extend(part.text or "" for part in artifact.parts)
        elif entry.status and entry.status.message:
            chunks.setdefault(None, []).extend(part.text or "" for part in entry.status.message.parts)
    return ["".join(texts) for texts in chunks.values() if len(texts) > 1]


class Payloads(RunPart):
    """They are compressed, and may be in the payload store. Only one at a time is in memory."""

    def search(self, selection: Selection) -> None:
        super().search(selection)
        # A process may have died between storing a message's payloads and its run.
        orphans = self.rows.exclude(Exists(Run.objects.filter(pk=OuterRef("run_id"))))
        for run_ids in in_batches(list(orphans.values_list("run_id", flat=True).distinct())):
            self.search_runs(selection, run_ids)

    def search_runs(self, selection: Selection, run_ids: list[UUID]) -> None:
        for run_id, digest in list(self.of_runs(run_ids).values_list("run_id", "digest")):
            if run_id in selection.run_ids:
                continue
            try:
                blob = Blob.decompress(payload_storage.read(run_id, digest))
            except (PayloadLost, ValueError):
                selection.unreadable += 1
                continue
            if selection.holds_text(blob.value() if blob.form == BASE64 else blob.body):
                selection.run_ids.add(run_id)

    def erase_of_runs(self, run_ids: list[UUID]) -> None:
        """The row of an object stays until the store has deleted that object: see `runs.delete_objects`."""
        payloads = self.of_runs(run_ids)
        payload_storage.with_objects(payloads).update(content=None)
        payloads.filter(content__isnull=False).delete()


class Webhooks(RunPart):
    """A configuration is encrypted. Its token and credentials are not searched."""

    def search_runs(self, selection: Selection, run_ids: list[UUID]) -> None:
        webhook: Webhook
        for webhook in self.of_runs(run_ids):
            try:
                url = config_of(webhook).url
            except WrongKey:
                selection.unreadable += 1
                url = ""
            if selection.holds_text(webhook.config_id, webhook.origin, url):
                selection.run_ids.add(webhook.run_id)


class PushAttempts(RunPart):
    run_column = "webhook__run_id"


class ChatTurns(RunPart):
    """A turn loses its digests of the transcript. It stays so that its Idempotency-Key starts nothing again."""

    def of_runs(self, run_ids: list[UUID]) -> QuerySet[Any]:
        return super().of_runs(run_ids).exclude(request_key="")

    def erase_of_runs(self, run_ids: list[UUID]) -> None:
        blank = dict.fromkeys(("context_id", "request_key", "reply_key", "exchange_key"), "")
        self.of_runs(run_ids).update(outcome=ChatTurn.Outcome.FAILED, **blank)


class Messages(RunPart):
    """They are deleted with their run, or by themselves if they hold the text."""

    def search(self, selection: Selection) -> None:
        self._search_rows(selection)

    def erase_rows(self, selection: Selection, erasure: Change) -> None:
        for rows in self._selected_rows(selection):
            rows.delete()


class ExternalEvents(Messages):
    """An event that a run has been given is as good as stored in that run."""

    run_column = "wait__run_id"

    def search(self, selection: Selection) -> None:
        super().search(selection)
        for batch in in_batches(list(selection.rows[ExternalEvent])):
            selection.run_ids.update(EventWait.objects.by_keys(event__in=batch).values_list("run_id", flat=True))

    def add_related(self, selection: Selection) -> None:
        """Canceling a run would otherwise free its event, to be kept for another."""
        for run_ids in selection.run_batches():
            selection.rows[ExternalEvent].update(self.of_runs(run_ids).values_list("pk", flat=True))

    def erase_rows(self, selection: Selection, erasure: Change) -> None:
        for rows in self._selected_rows(selection):
            rows.exclude(wait__is_undoing=True).delete()  # An undo still needs its event, which goes with the run.


class Errors(Place):
    """A row that is not about any run, with an error that may quote a call. Only the error goes."""

    def search(self, selection: Selection) -> None:
        self._search_rows(selection)

    def erase_rows(self, selection: Selection, erasure: Change) -> None:
        for rows in self._selected_rows(selection):
            for row in rows.values("id", *self.searched):
                blank = {column: ERASED_TEXT for column in self.searched if selection.holds_text(row[column])}
                self.rows.filter(pk=row["id"]).update(**blank)


class StoredResponses(Place):
    """What the admin keeps for a repeated POST. Only that request can decrypt it, so all of the account's go."""

    def erase_unused(self, account_id: int) -> None:
        self.rows.filter(account_pk=account_id).exclude(result="").update(result="")
