"""What a leased run writes. It gathers here until the run's next checkpoint."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from datetime import UTC, datetime
from functools import cache, partial
from typing import Any, ParamSpec, TypeVar

import msgspec
from django.conf import settings

from audit import records
from plumbing import memory
from plumbing.batching import writer
from plumbing.database import DB_UNAVAILABLE, release_connection
from plumbing.json_text import encode
from plumbing.object_store import StoreUnavailable
from plumbing.periodic import run_periodically
from workflows.engine import checkpoints
from workflows.engine.checkpoints import StepRow, Writes
from workflows.engine.leases import OPEN_STATUSES, Lease, StepRecord
from workflows.runs import events, payload_storage
from workflows.runs.events import Entry
from workflows.runs.payloads import Payloads
from workflows.runs.spending import Spending

logger = logging.getLogger(__name__)
P = ParamSpec("P")
T = TypeVar("T")
STEP_BYTES = 300  # what a step counts toward its run's size, besides its input and outcome
MAX_UNSAVED_STEPS = 200
MAX_UNSAVED_BYTES = memory.SMALL // 2  # so that a reader of a stream need not wait for memory
FLUSH_SECONDS = 0.02  # how long a write may wait for the run's next checkpoint
PATIENCE_SECONDS = 120  # with a database that is away, before the run is left to its lease


class LeaseLost(BaseException):
    """Another worker has the run, or may soon. Nothing more is done or written for it here."""


class Journal:
    def __init__(self, lease: Lease, on_news: Callable[[], object]) -> None:
        self.lease = lease
        self.payloads = Payloads(lease.account_id, lease.run_id)
        self._on_news = on_news
        self.leased_at = time.monotonic()
        self._size_taken = 0
        self._streamed = 0  # characters, since the last commit was taken
        self.lock = threading.RLock()  # what is written while this is held is committed together
        self.lost = False
        self._is_queued = False  # for a commit that nobody waits for
        self._pending = Writes(lease.commits + 1)
        self._sent: Writes | None = None  # until its commit is known, so that it can be sent again

    def edit(self) -> Writes:
        """The writes of the next commit. Hold the lock."""
        if self._pending.empty:
            self._pending.empty = False
            _flusher().add(self)
        return self._pending

    def put_step(self, record: StepRecord, shown_input: object = None) -> None:
        packed_input = None if shown_input is None else self._pack(shown_input)
        outcome = self._pack(record.outcome.to_store()) if record.outcome else None
        memo = encode(record.state).decode()
        error = encode(record.error).decode() if record.error else None
        ended_at = None if record.status in OPEN_STATUSES else datetime.now(UTC)
        key = (record.path, record.attempt)
        with self.lock:
            writes = self.edit()
            row = writes.steps.get(key)
            if row is None:
                lease = self.lease
                row = StepRow(lease.account_id, lease.run_id, *key, record.kind, ended_at or datetime.now(UTC))
                writes.steps[key] = row
            row.status = record.status
            row.ended_at = ended_at
            row.input = packed_input or row.input
            row.memo = memo
            row.outcome = outcome
            row.error = error
            if ended_at:
                self.payloads.added += STEP_BYTES
            if self.lease.crashes and record.status == "completed":
                # A run that kills its worker may well finish some steps first.
                writes.clears_crashes |= time.monotonic() - self.leased_at > 2 * settings.LEASE_SECONDS

    def put_chunk(self, entry: Entry, length: int) -> None:
        """Hold the lock."""
        self.edit().entries.append(entry)
        self.count_unsaved(length)

    def count_unsaved(self, length: int) -> None:
        """Count the text of an entry for `save_if_behind`, since it is packed only at the commit. Hold the lock."""
        self._streamed += length

    def store_payloads(self, value: object) -> None:
        """Store a value's large parts on this thread, so that the batch which commits it need not."""
        self._pack(value)

    def _pack(self, value: object) -> str:
        return self.patiently(self.payloads.pack, value)

    def put_update(self, update: records.OutboundUpdate) -> None:
        update.run_id = self.lease.run_id
        with self.lock:
            known = self.edit().outbound_updates.setdefault(update.id, update)
            if known is update:
                return
            for name, value in msgspec.structs.asdict(update).items():
                if value is not None:
                    setattr(known, name, value)

    def put_charged_update(self, update: records.OutboundUpdate, spending: Spending | None) -> None:
        """Like `put_update`, with whatever the step has to charge its open invocation."""
        with self.lock:
            self.put_update(msgspec.structs.replace(update, **spending.settle()) if spending else update)

    def patiently(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Do database work, waiting out an outage."""
        give_up = time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                return work(*args, **kwargs)
            except DB_UNAVAILABLE as error:
                release_connection()
                if time.monotonic() > give_up and isinstance(error, StoreUnavailable):
                    # The lease is still being renewed. Letting it lapse would count as a crash.
                    logger.warning("This run is still waiting: %s", error)
                    give_up = time.monotonic() + PATIENCE_SECONDS
                elif time.monotonic() > give_up:
                    logger.warning("This run is left to its lease, after waiting too long: %s", error)
                    self.lost = True
                if self.lost:
                    raise LeaseLost from None
                time.sleep(0.25)

    def save(self) -> None:
        """Return once everything so far is committed."""
        release_connection()
        with self.lock:
            needed = self._pending.number - self._pending.empty
        while self.lease.commits < needed and not self.lost:
            self.patiently(writer.call, commit, self)
        if self.lost:
            raise LeaseLost

    def save_soon(self) -> None:
        """Start a commit without waiting for it. Whatever is written meanwhile goes with the next."""
        if not self._is_queued:
            self._is_queued = True
            writer.submit(commit, self)

    def save_if_behind(self) -> None:
        """Keep a run that writes faster than the database from filling memory, and its batch from delaying others."""
        pending = self._pending
        size = self.payloads.added - self._size_taken + self._streamed
        if len(pending.steps) + len(pending.entries) // 10 > MAX_UNSAVED_STEPS or size > MAX_UNSAVED_BYTES:
            self.save()

    def close(self) -> None:
        self.lost = True  # nothing that is left over may be written
        self.payloads.forget()
        self._on_news = bool  # It refers to the execution, which holds this journal.

    @property
    def unsaved(self) -> bool:
        return not self.lost and (self._sent is not None or not self._pending.empty)

    @property
    def has_unsaved_updates(self) -> bool:
        """Whether the database has yet to learn how some call of the run went."""
        return any(writes and writes.outbound_updates for writes in (self._pending, self._sent))

    def take(self) -> Writes:
        with self.lock:
            self._is_queued = False
            if self._sent is None:
                writes = self._pending
                if writes.entries:
                    with payload_storage.deferring_uploads():
                        writes.packed_events = events.pack(self.payloads, writes.entries)
                    writes.entries = []
                writes.size = self.payloads.added - self._size_taken
                self._size_taken += writes.size
                self._streamed = 0
                self._sent = writes
                self._pending = Writes(writes.number + 1)
            return self._sent

    def committed(self, writes: Writes) -> None:
        self.lease.commits = writes.number
        self._sent = None
        if writes.clears_crashes:
            self.lease.crashes = 0
        if self.unsaved:
            _flusher().add(self)

    def learn(self, row: checkpoints.RunRow | None) -> None:
        """Take in what the run's row says now."""
        lease = self.lease
        if row is None or row.fence != lease.fence:
            self.lost = True
            self._on_news()
            return
        lease.revision = row.revision
        lease.last_event = row.last_event
        if self._sent and row.commits >= self._sent.number:  # it was committed, but the reply was lost
            self.committed(self._sent)
        if row.signals != lease.signals:
            lease.state = row.state
            lease.signals = row.signals
            self._on_news()


def _read_rows(journals: list[Journal]) -> None:
    rows = checkpoints.read_runs([journal.lease for journal in journals])
    for journal in journals:
        journal.learn(rows.get(journal.lease.run_id))


def renew(journals: list[Journal]) -> None:
    """Extend a process's leases, and learn of signals whose notification was lost."""
    checkpoints.renew([journal.lease for journal in journals])
    _read_rows(journals)


def _drop_stale(journals: list[Journal]) -> None:
    """A worker may take over a run from itself. A batch goes by run ids, so it must hold only the later lease."""
    fences: dict[int, int] = {}
    for journal in journals:
        lease = journal.lease
        fences[lease.run_id.int] = max(lease.fence, fences.get(lease.run_id.int, 0))
    for journal in journals:
        if journal.lease.fence < fences[journal.lease.run_id.int]:
            journal.learn(None)


def commit(journals: list[Journal]) -> None:
    """A run whose row has changed under it learns of the change, and is then tried again."""
    _drop_stale(journals)
    while taken := {journal: journal.take() for journal in journals if journal.unsaved}:
        written = checkpoints.write([(journal.lease, writes) for journal, writes in taken.items()])
        journals = []
        for (journal, writes), is_written in zip(taken.items(), written, strict=True):
            if is_written:
                journal.committed(writes)
            else:
                journals.append(journal)
        if journals:
            _read_rows(journals)


class _Flusher:
    """Commits what no checkpoint has taken along after a moment: chunks, progress, a remote task's id."""

    def __init__(self) -> None:
        self._waiting: set[Journal] = set()
        self._wanted = threading.Event()
        run_periodically(self._flush, 0)

    def add(self, journal: Journal) -> None:
        self._waiting.add(journal)
        if not self._wanted.is_set():
            self._wanted.set()

    def _flush(self) -> None:
        self._wanted.wait()
        self._wanted.clear()
        due = [self._waiting.pop() for _ in range(len(self._waiting))]
        numbers = [journal.lease.commits for journal in due]
        time.sleep(FLUSH_SECONDS)
        for journal, number in zip(due, numbers, strict=True):
            if journal.unsaved and journal.lease.commits == number:
                writer.submit(commit, journal).add_done_callback(partial(self._again_if_failed, journal))

    def _again_if_failed(self, journal: Journal, sent: Future[Any]) -> None:
        if isinstance(sent.exception(), DB_UNAVAILABLE):
            self.add(journal)


@cache
def _flusher() -> _Flusher:
    return _Flusher()
