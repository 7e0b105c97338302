"""Reading a run's events, once or as they come."""

import asyncio
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, NamedTuple
from uuid import UUID

from django.conf import settings
from msgspec import Struct

from plumbing import memory
from plumbing.batching import reader
from plumbing.database import in_bulk_thread
from plumbing.json_text import decode
from plumbing.periodic import run_periodically
from plumbing.sql import as_uuid, execute, fetch
from protocol.a2a.answers import answer_of, parts_of
from protocol.types import Message, Part, State, Task
from workflows.runs import events, pubsub, statements
from workflows.runs.events import Entry
from workflows.runs.payloads import Payloads, references_in

ANY_SIZE = 2**62
PAGE_EVENTS = 16


class EventQuery(NamedTuple):
    run_id: UUID
    after: int = 0
    artifacts: bool = True
    until: int = 2**31 - 1  # the number of the last event to read


@dataclass
class EventLog:
    """A run's events after some number. With none, or no such run, `last` is 0."""

    run_id: UUID
    last: int = 0
    entries: list[Entry] = field(default_factory=list)
    namespace: UUID | None = None
    task_id: str = ""
    context_id: str = ""
    state: State = State.SUBMITTED  # the run's, when these events were read
    account_id: int = 0
    revision: int = 0  # of the account's configuration, when these events were read
    size: int = 0  # in bytes, with the payloads
    unread: list[Any] = field(default_factory=list)  # stored events that are not in `entries` yet. None if not fetched

    @property
    def messages(self) -> list[Message]:
        """What the caller has sent."""
        return [entry.message for entry in self.entries if entry.message]

    @property
    def is_gateway(self) -> bool:
        """Whether the task relays another agent's. Only a log that starts with the first event can tell."""
        return self.entries[0].options is not None

    @property
    def is_erased(self) -> bool:
        return bool(self.entries) and self.entries[-1].is_erased

    def task(self) -> Task:
        """The task with the chunks of each text joined."""
        return events.task_of(self.entries, self.task_id, self.context_id)

    def result_parts(self) -> list[Part]:
        """What a completed task gave. The agent behind a gateway may have said it in a message."""
        task = self.task()
        return answer_of(task) if self.is_gateway else parts_of(task.artifacts or [])

    def a2a_task(self) -> Task:
        """The task as an A2A caller gets it."""
        if self.is_gateway:
            return events.VerbatimTask(self.entries, self.task_id, self.context_id).task
        return self.task()


class _EventRow(Struct):
    query: int
    number: int
    events_size: int
    entries: str | None
    account_id: int
    state: str
    namespace: UUID | str | None
    task_id: str
    context_id: str
    revision: int


def peek_at_events(queries: list[EventQuery], most_bytes: int = memory.SMALL) -> list[EventLog]:
    """Read what is quick to read. An event log with something `unread` has no entries until it is loaded.

    Runs are found by id alone: whoever asks must have checked the account, or must check the namespace.
    """
    event_logs = [EventLog(query.run_id) for query in queries]
    for row in fetch(_EventRow, statements.READ_EVENTS, most_bytes, _rows(queries)):
        event_log = event_logs[row.query]
        if not event_log.last:
            event_log.namespace = as_uuid(row.namespace) if row.namespace else None
            event_log.task_id = row.task_id
            event_log.context_id = row.context_id
            event_log.state = State(row.state)
            event_log.account_id = row.account_id
            event_log.revision = row.revision
            event_log.size = row.events_size
        event_log.last = row.number
        event_log.unread.append(row.entries and decode(row.entries))
    for event_log in event_logs:
        sizes = {digest: size for stored in event_log.unread for _, digest, size in references_in(stored)}
        event_log.size += sum(sizes.values())
        if not sizes and None not in event_log.unread:
            _unpack(event_log, None)
    return event_logs


def _unpack(event_log: EventLog, payloads: Payloads | None) -> EventLog:
    payloads = payloads or Payloads(event_log.account_id, event_log.run_id)
    event_log.entries = [entry for stored in event_log.unread for entry in events.read(payloads, stored)]
    event_log.unread = []
    return event_log


def load(event_log: EventLog, query: EventQuery, payloads: Payloads | None = None) -> EventLog:
    """All that a peek has left unread. `payloads` are those that the caller has already."""
    if None in event_log.unread:
        state = event_log.state  # which goes with the last of these events
        [event_log] = peek_at_events([query._replace(until=event_log.last)], ANY_SIZE)
        event_log.state = state
    return _unpack(event_log, payloads) if event_log.unread else event_log


async def load_async(event_log: EventLog, query: EventQuery, payloads: Payloads | None = None) -> EventLog:
    """Like `load`, once there is memory for it, and on a thread that small calls do not wait for."""
    unread = event_log.unread
    if not unread or (payloads and None not in unread and all(map(payloads.has_all, unread))):
        return load(event_log, query, payloads)
    await memory.current().grow_async(event_log.size)
    return await in_bulk_thread(load, event_log, query, payloads)


def read_event_logs(queries: list[EventQuery], payloads: Payloads | None = None) -> list[EventLog]:
    """`payloads` can be given only with a single query."""
    event_logs = peek_at_events(queries, ANY_SIZE)
    return [load(event_log, query, payloads) for event_log, query in zip(event_logs, queries, strict=True)]


async def read_event_log(query: EventQuery) -> EventLog:
    return await load_async(await reader.ask(peek_at_events, query), query)


def _rows(queries: list[EventQuery]) -> list[dict[str, object]]:
    return [
        {
            "query": index,
            "run_id": query.run_id,
            "number": query.after,
            "until": query.until,
            "artifacts": query.artifacts,
        }
        for index, query in enumerate(queries)
    ]


class Watch:
    """A cursor over one run's events. While it waits it holds no thread and no connection."""

    def __init__(self, run_id: UUID, cursor: int) -> None:
        self.run_id = run_id
        self.cursor = cursor
        self.wants_progress = True  # or only the news that may settle the run
        self.loop = asyncio.get_running_loop()
        self.notified = asyncio.Event()

    async def peek(self) -> EventLog:
        """What has come since the cursor, which is not moved."""
        self.notified.clear()
        return await reader.ask(peek_at_events, EventQuery(self.run_id, self.cursor))

    async def peek_at_page(self) -> EventLog:
        """Like `peek`, but only a few small events or one large one, so that a slow reader holds little memory."""
        self.notified.clear()
        query = EventQuery(self.run_id, self.cursor, until=self.cursor + PAGE_EVENTS)
        page = await reader.ask(peek_at_events, query)
        if page.size > memory.SMALL:
            query = query._replace(until=self.cursor + 1)
            page = await reader.ask(peek_at_events, query)
        if page.last == query.until:
            self.notified.set()
        return page

    async def wait(self, seconds: float) -> bool:
        """Whether there may be more by now."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.notified.wait()
        return self.notified.is_set()


_watches: defaultdict[UUID, set[Watch]] = defaultdict(set)
_lock = threading.Lock()
closing = threading.Event()  # set when this process stops: whoever waits should let its caller go


@contextmanager
def watching(run_id: UUID, cursor: int) -> Iterator[Watch]:
    """Earlier notifications are missed, so enter this before the run can change, or else read at once."""
    listen()
    watch = Watch(run_id, cursor)
    with _lock:
        _watches[run_id].add(watch)
    try:
        yield watch
    finally:
        with _lock:
            _watches[run_id].discard(watch)
            if not _watches[run_id]:
                del _watches[run_id]


@cache
def listen() -> None:
    pubsub.subscribe(pubsub.EVENTS, notify)
    pubsub.subscribe(pubsub.PROGRESS, partial(notify, is_progress=True))
    run_periodically(_sweep, 1 if settings.REDIS_URL else 0.5)


def close() -> None:
    closing.set()
    notify(list(_watches))


def notify(run_ids: list[UUID], *, is_progress: bool = False) -> None:
    """Wake this process's watches of these runs, from any thread."""
    by_loop = defaultdict(list)
    with _lock:
        for run_id in run_ids:
            for watch in _watches.get(run_id, ()):
                if watch.wants_progress or not is_progress:
                    by_loop[watch.loop].append(watch.notified)
    for loop, flags in by_loop.items():
        loop.call_soon_threadsafe(_set_all, flags)


def _set_all(flags: list[asyncio.Event]) -> None:
    for flag in flags:
        flag.set()


def _sweep() -> None:
    with _lock:
        cursors = [{"id": run_id, "last_event": min(w.cursor for w in some)} for run_id, some in _watches.items()]
    if cursors:
        notify([as_uuid(run_id) for (run_id,) in execute(statements.CHANGED, cursors)])
