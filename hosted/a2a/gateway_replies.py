"""Replying to a message that a gateway has passed on, with what its agent has said and nothing else."""

from collections.abc import AsyncIterator

from hosted import following
from hosted.a2a.calls import Call
from hosted.a2a.streams import TaskStream
from hosted.a2a.task_queries import shortened
from hosted.gateways import is_about_a_task, last_turn, send_error
from protocol.a2a.operations import Send
from protocol.a2a.server import Binding
from protocol.errors import RelayedError
from protocol.types import SETTLED, Dialect, Event, Message, State, StatusUpdate, Task
from workflows.runs import events
from workflows.runs.events import Entry
from workflows.runs.reading import EventLog, Watch

FIRST_WORD_SECONDS = 10  # that a caller who does not wait for the end is kept for the agent's first event


def _is_news(entry: Entry) -> bool:
    """Whether the caller is told of an entry. Our own statuses count only if they say something."""
    status = entry.status
    return bool(entry.relayed or (status and (status.message or status.state in SETTLED)))


async def reply(call: Call, request: Send, event_log: EventLog, watch: Watch) -> bytes | AsyncIterator[bytes]:
    if request.wait and not request.stream:
        event_log = await following.until_settled(call, event_log, watch)
    elif not any(map(_is_news, last_turn(event_log))):
        event_log = await following.until(call, event_log, watch, _is_news, FIRST_WORD_SECONDS)
    turn = last_turn(event_log)
    call.extensions = [uri for entry in turn if entry.relayed for uri in entry.relayed.extensions]
    error = next(filter(None, map(send_error, turn)), None)
    has_task = any(map(is_about_a_task, turn))
    if error and not (request.stream and has_task):
        raise RelayedError(error)
    if request.stream:
        return following.stream(call, event_log, GatewayStream(call.binding, request.history_length))
    task = event_log.a2a_task()
    body = call.binding.result(_bare_message(turn, task, call.binding) or shortened(task, request.history_length))
    if call.keeps_reply(task.status.state):
        await call.keep_reply(body)
    return body


def _bare_message(turn: list[Entry], task: Task, binding: Binding) -> Message | None:
    """The agent's answer, if it came outside any task. A2A 0.1 cannot say that."""
    messages = [entry.relayed.message for entry in turn if entry.relayed and entry.relayed.message]
    if not messages or any(map(is_about_a_task, turn)) or binding.dialect == Dialect.V01:
        return None
    return messages[0] if len(messages) == 1 else task.status.message or messages[0]


class GatewayStream(TaskStream):
    """The agent's events of one turn, as they came."""

    def __init__(self, binding: Binding, history_length: int | None) -> None:
        super().__init__(binding, history_length)
        self._ids = ("", "")
        self._own_task: Task | None = None  # to start with, should we have something to say before the agent does
        self._snapshots = events.SnapshotReader()
        self._has_begun = False
        self._began_with_own_task = False
        self._has_only_messages = False
        self._has_failed = False

    def first_frames(self, event_log: EventLog, is_over: bool) -> bytes:
        self._ids = (event_log.task_id, event_log.context_id)
        turn = last_turn(event_log)
        earlier = event_log.entries[: len(event_log.entries) - len(turn) + 1]
        for entry in event_log.entries[: len(event_log.entries) - len(turn)]:
            self._snapshots.read(entry, *self._ids)
        if not any(entry.relayed for entry in turn):
            self._own_task = events.VerbatimTask(earlier, *self._ids).task
        return b"".join(map(self._frames_for, turn))

    def frames_of(self, news: EventLog) -> tuple[bytes, State]:
        frames = []
        state = State.WORKING
        for entry in news.entries:
            frames.append(self._frames_for(entry))
            if entry.status and entry.status.state in SETTLED:
                state = entry.status.state
                break
        return b"".join(frames), state

    def _frames_for(self, entry: Entry) -> bytes:
        if self._has_failed or not _is_news(entry):
            return b""
        error = send_error(entry)
        if error:
            self._has_failed = True
            return self.binding.error_event(RelayedError(error))
        said = self._relayed_events(entry) if entry.relayed else self._own_events(entry)
        self._has_begun = self._has_begun or bool(said)
        return self.binding.events(said)

    def _own_events(self, entry: Entry) -> list[Event]:
        assert entry.status
        if self._has_only_messages and entry.status.state == State.COMPLETED:
            return []
        said: list[Event] = list(events.changes([entry], *self._ids))
        if self._own_task and not self._has_begun:
            self._began_with_own_task = True
            said.insert(0, shortened(self._own_task, self.history_length))
        return said

    def _relayed_events(self, entry: Entry) -> list[Event]:
        assert entry.relayed
        message = entry.relayed.message
        task = self._snapshots.read(entry, *self._ids)
        # Clients take one task in a stream, and no bare message after it. Our last status then has the answer.
        if self._began_with_own_task or (message and self.binding.dialect == Dialect.V01):
            return list(events.changes([entry], *self._ids))
        if message:
            self._has_only_messages = self._has_only_messages or not self._has_begun
            return [message]
        self._has_only_messages = False
        if task is None or entry.relayed.correction:
            return list(events.changes([entry], *self._ids))
        said: list[Event] = [shortened(task, self.history_length)]
        if task.status.state in SETTLED and self.binding.dialect == Dialect.V03:
            said.append(StatusUpdate(task.status, *self._ids))  # its clients look for `final`
        return said
