"""The audit trail's calls, as a place that holds users' text."""

import re
from collections import defaultdict
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone

from accounts.encryption import WrongKey
from audit import erasures
from audit.digests import PREVIEWS
from audit.erasures import ERASABLE_FIELDS, HAS_CONTENT
from audit.logs import HAS_EXCHANGE
from audit.models import UNUSUAL_STATUS, Change, Invocation
from dragoman.erasure.place_kinds import Place
from dragoman.erasure.selection import Selection, pages
from plumbing.sql import in_batches
from protocol.types import State
from workflows.models import ExternalEvent, Step
from workflows.runs.exchanges import stored_bodies
from workflows.runs.step_state import state_of

_MESSAGE = ("agent", "caller", "person", "message_id")  # what identifies one
# The fields in which models and agents stream a text, a piece to each event.
_STREAMED_FIELD = re.compile(rb'"(text|content|arguments|reasoning|reasoning_content)"\s*+:\s*+"((?:[^"\\]++|\\.)*+)"')


def calls_of(run_ids: list[UUID]) -> QuerySet[Invocation]:
    return Invocation.objects.by_keys(run_id__in=run_ids)


def erase_calls_of(account_id: int, erasure: int, run_ids: list[UUID]) -> None:
    """For runs that have stopped. A call that is still open is ended, because nothing else would end it."""
    calls = calls_of(run_ids)
    calls.filter(ended_at=None).update(status=State.CANCELED, ended_at=timezone.now())
    erasures.erase_calls(account_id, erasure, list(calls.values_list("pk", flat=True)))


class Calls(Place):
    """A call's record stays, and loses its content. If a call holds the text, its run is erased too."""

    def search(self, selection: Selection) -> None:
        columns = (*ERASABLE_FIELDS, *PREVIEWS)
        calls = Invocation.objects.only("started_at", "run_id", *columns).annotate(has_exchange=HAS_EXCHANGE)
        for page in pages(calls, ("started_at", "id")):
            for call in page:
                shown = "\n".join(getattr(call, column) for column in columns)
                if selection.holds_text(shown) or self._exchange_holds_text(selection, call):
                    selection.rows[Invocation].add(call.pk)
                    if call.run_id:
                        selection.run_ids.add(call.run_id)

    def _exchange_holds_text(self, selection: Selection, call: Any) -> bool:
        if not call.has_exchange or call.run_id in selection.run_ids:
            return False
        try:
            bodies = stored_bodies(Invocation.objects.get(pk=call.pk))
        except WrongKey:
            selection.unreadable += 1
            return False
        return any(selection.holds_text(body, *_joined_stream(body)) for body in bodies)

    def add_related(self, selection: Selection) -> None:
        """Two kinds of call name no run: that of an event which came before its step, and a refusal."""
        event_ids = set(selection.rows[ExternalEvent])
        messages: set[tuple[str, ...]] = set()
        for run_ids in selection.run_batches():
            memos = Step.objects.filter(run_id__in=run_ids, kind="event").values_list("memo", flat=True)
            event_ids.update(state_of(memo).event for memo in memos)
            inbound = calls_of(run_ids).filter(kind=Invocation.Kind.AGENT).exclude(direction="outbound")
            messages.update(inbound.exclude(caller="anonymous").values_list(*_MESSAGE))
        for batch in in_batches(list(event_ids - {None})):
            of_events = Invocation.objects.by_keys(pk__in=batch).filter(HAS_CONTENT)
            selection.rows[Invocation].update(of_events.values_list("pk", flat=True))
        refusals = Invocation.objects.filter(UNUSUAL_STATUS, HAS_CONTENT, status=State.REJECTED).exclude(message_id="")
        for pk, *message in refusals.values_list("pk", *_MESSAGE).iterator():
            if tuple(message) in messages:
                selection.rows[Invocation].add(pk)

    def of_runs(self, run_ids: list[UUID]) -> QuerySet[Any]:
        return calls_of(run_ids).filter(HAS_CONTENT)

    def erase_rows(self, selection: Selection, erasure: Change) -> None:
        """This includes the calls of a run that is still being undone, which are erased again when it stops."""
        ids = set(selection.rows[Invocation])
        for run_ids in selection.run_batches():
            ids.update(calls_of(run_ids).values_list("pk", flat=True))
        erasures.erase_calls(erasure.account_id, erasure.pk, sorted(ids), selection.fields_to_erase)


def _joined_stream(body: bytes) -> list[bytes]:
    """What an event stream's pieces add up to, for each field."""
    if b"data:" not in body:
        return []
    pieces = defaultdict(list)
    for match in _STREAMED_FIELD.finditer(body):
        pieces[match[1]].append(match[2])
    return [b"".join(each) for each in pieces.values() if len(each) > 1]
