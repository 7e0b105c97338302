"""Blocking and streamed replies to a running task."""

import asyncio
import math
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Container
from contextlib import suppress
from tempfile import SpooledTemporaryFile

from hosted import admission
from hosted.calls import Call
from plumbing import memory
from plumbing.database import DB_UNAVAILABLE
from protocol.errors import Code, ProtocolError
from protocol.event_stream import KEEP_ALIVE
from protocol.types import SETTLED, TERMINAL, ArtifactUpdate, Message, State, Status, StatusUpdate
from workflows.runs import events
from workflows.runs.events import Entry
from workflows.runs.payload_storage import PayloadLost
from workflows.runs.reading import EventLog, EventQuery, Watch, closing, load_async, watching

KEEP_ALIVE_SECONDS = 15
# A blocking call keeps a large task in memory only this long, and only up to this size. Then it reads it again.
KEEP_SECONDS = 2
LARGEST_KEPT = 4 * 2**20

Update = StatusUpdate | ArtifactUpdate


def status_of(entries: list[Entry]) -> Status:
    return next(entry.status for entry in reversed(entries) if entry.status)


def state_of(entries: list[Entry]) -> State:
    return status_of(entries).state


def _last_status(entries: list[Entry]) -> list[Entry]:
    """What is kept of a large task while its caller waits."""
    return [entry for entry in entries if entry.status][-1:]


async def _news(
    call: Call, watch: Watch, seconds: float, *, loaded: bool = True, paged: bool = False
) -> EventLog | None:
    """The task's new events, or None if the time passes first. Raises ProtocolError once the caller has lost access.

    A database that is away is waited for, since the task is safe in it.
    """
    notified = await watch.wait(min(seconds, call.expires_at - time.time()))
    admission.check_expiry(call)
    if not notified:
        return None
    try:
        event_log = await (watch.peek_at_page() if paged else watch.peek())
        if loaded:
            event_log = await load_async(event_log, EventQuery(watch.run_id, watch.cursor), call.origin.payloads)
        if call.needs_readmission or event_log.revision > call.account.revision:
            await admission.readmit(call)
    except PayloadLost as error:
        raise ProtocolError(Code.INTERNAL_ERROR, str(error)) from None
    except DB_UNAVAILABLE:
        memory.current().release()  # or each try would reserve the same bytes again
        await asyncio.sleep(1)
        watch.notified.set()
        return None
    watch.cursor = event_log.last or watch.cursor
    return event_log if event_log.last else None


def _cut_off(error: ProtocolError, task_id: str) -> ProtocolError:
    return ProtocolError(error.code, f"{error.message} This reply ends here, but the task {task_id} is not canceled.")


def _seconds_left(deadline: float, most: float) -> float:
    """How long to wait for news next. It is 0 once the deadline has passed or this process is stopping."""
    if closing.is_set():
        return 0
    return max(0, min(most, deadline - time.monotonic()))


async def until_settled(call: Call, event_log: EventLog, watch: Watch, seconds: float = math.inf) -> EventLog:
    """The task's events once it has ended or asks something, the time is up, or its caller has lost access."""
    state = state_of(event_log.entries)
    watch.cursor = event_log.last
    watch.wants_progress = False
    try:
        with admission.monitored(call, watch):
            deadline = time.monotonic() + seconds
            keep_until = time.monotonic() + KEEP_SECONDS
            while state not in SETTLED:
                reservation = memory.current()
                wait = _seconds_left(deadline, KEEP_SECONDS if reservation.is_large else 60)
                if not wait:
                    break
                if reservation.size > LARGEST_KEPT or (reservation.is_large and time.monotonic() >= keep_until):
                    event_log.entries = _last_status(event_log.entries)
                    return await _read_again_when_settled(call, event_log, watch, state, deadline)
                if news := await _news(call, watch, wait):
                    event_log.entries += news.entries
                    event_log.last = news.last
                    state = news.state
    except ProtocolError as error:
        # The caller gets the task as it last saw it. A refusal would say that nothing ran, and invite a second task.
        await call.refused(_cut_off(error, event_log.task_id), b"")
    return event_log


async def until(
    call: Call, event_log: EventLog, watch: Watch, is_awaited: Callable[[Entry], bool], seconds: float
) -> EventLog:
    """The task's events once an awaited entry has come after them, the task has ended or the time is up."""
    deadline = time.monotonic() + seconds
    watch.cursor = event_log.last
    with suppress(ProtocolError), admission.monitored(call, watch):  # whoever goes on finds that access is lost
        while wait := _seconds_left(deadline, 60):
            news = await _news(call, watch, wait)
            if news:
                event_log.entries += news.entries
                event_log.last = news.last
                if news.state in TERMINAL or any(map(is_awaited, news.entries)):
                    break
    return event_log


async def _read_again_when_settled(
    call: Call, event_log: EventLog, watch: Watch, state: State, deadline: float
) -> EventLog:
    """Wait with nothing large in memory."""
    call.forget_request()
    memory.current().release()
    while state not in SETTLED and (wait := _seconds_left(deadline, 60)):
        if news := await _news(call, watch, wait, loaded=False):
            state = news.state
            event_log.entries = _last_status(event_log.entries + news.entries)
    watch.cursor = 0
    watch.notified.set()
    while (whole := await _news(call, watch, 1)) is None:
        if closing.is_set():
            return event_log
    return whole


class StreamWriter(ABC):
    """Writes a task's events as the server-sent events of one protocol."""

    deadline = math.inf  # by `time.monotonic`: when the stream ends, even if the task has not settled

    @abstractmethod
    def first_frames(self, event_log: EventLog, is_over: bool) -> bytes:
        """The task as it stands when the stream opens."""

    @abstractmethod
    def frames(self, updates: list[Update]) -> bytes:
        """What has changed since. If an update settles the task, it is the last."""

    def frames_of(self, news: EventLog) -> tuple[bytes, State]:
        """The frames up to the first change that settles the task, and the state that they leave it in."""
        updates, state = _updates_in(news)
        return self.frames(updates), state

    async def last_frames(self) -> bytes:
        """What ends the stream, once the task has settled, the time is up or this process is stopping."""
        return b""

    @abstractmethod
    def error_frame(self, error: ProtocolError) -> bytes:
        """The last event of a stream that cannot go on."""


async def stream(
    call: Call, event_log: EventLog, writer: StreamWriter, at_rest: Container[State] = SETTLED
) -> AsyncIterator[bytes]:
    """The task as it stands, then, unless its state is one of `at_rest`, each change until it next settles."""
    is_over = state_of(event_log.entries) in at_rest
    frames = writer.first_frames(event_log, is_over)
    event_log.entries = []  # thousands of streams may be open
    sent = SpooledTemporaryFile(memory.SMALL)  # noqa: SIM115  the reply, in case the audit record keeps it
    if call.keeps_reply(State.FAILED):
        sent.write(frames)
    yield frames
    del frames
    if memory.current().is_large:
        call.forget_request()
        memory.current().release()
    with sent, watching(event_log.run_id, event_log.last) as watch, admission.monitored(call, watch):
        watch.notified.set()
        try:
            while not is_over and (wait := _seconds_left(writer.deadline, KEEP_ALIVE_SECONDS)):
                is_quiet = not watch.notified.is_set()
                news = await _news(call, watch, wait, paged=True)
                frames, state = writer.frames_of(news or EventLog(event_log.run_id))
                del news
                is_over = state in SETTLED
                if is_over:
                    frames += await writer.last_frames()
                if frames and call.keeps_reply(State.FAILED):
                    sent.write(frames)
                if is_over and call.keeps_reply(state):
                    await memory.current().grow_async(sent.tell())
                    sent.seek(0)
                    await call.keep_reply(sent.read())
                if frames or is_quiet:
                    yield frames or KEEP_ALIVE
                if is_over:
                    return
                del frames
                memory.current().release()
            yield await writer.last_frames()
        except ProtocolError as error:
            reason = _cut_off(error, event_log.task_id)
            last = writer.error_frame(reason)
            await call.refused(reason, last)
            yield last


def _updates_in(news: EventLog) -> tuple[list[Update], State]:
    updates: list[Update] = []
    state = State.WORKING
    for change in events.changes(news.entries, news.task_id, news.context_id):
        if not isinstance(change, Message):
            updates.append(change)
            state = change.status.state if isinstance(change, StatusUpdate) else State.WORKING
            if state in SETTLED:
                break
    return updates, state
