"""A run's visible changes: how they are stored, and how they add up to an A2A task."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import groupby, takewhile
from operator import eq
from typing import Any, NamedTuple
from uuid import UUID

import msgspec
from msgspec.structs import replace

from plumbing.errors import Invalid
from plumbing.ids import new_id
from protocol.a2a.answers import final_message_parts
from protocol.a2a.chunks import join_parts
from protocol.ceilings import Amounts, with_report
from protocol.errors import AgentError
from protocol.task_builder import TaskBuilder
from protocol.types import (
    SCHEMA_MEDIA_TYPE,
    SETTLED,
    Artifact,
    ArtifactUpdate,
    Message,
    Part,
    SendOptions,
    State,
    Status,
    StatusUpdate,
    Task,
)
from workflows.runs.payloads import Payloads
from workflows.schemas import check_schema

Change = Message | StatusUpdate | ArtifactUpdate
SHORT_HISTORY = 8  # messages


class Snapshot(msgspec.Struct, omit_defaults=True):
    """A task as an agent gave it, but for its ids and its status."""

    artifacts: list[Artifact] | None = None
    history: list[Message] | None = None
    metadata: dict[str, Any] = {}
    repeated: int = 0  # how many messages of the previous snapshot's history come before `history`


class Relayed(msgspec.Struct, omit_defaults=True):
    """Marks an entry as said by the agent behind a gateway, and holds what Dragoman's own entries never do."""

    metadata: dict[str, Any] = {}  # of the status update
    may_be_final: bool = True  # likewise
    snapshot: Snapshot | None = None  # the status came in a whole task
    correction: Snapshot | None = None  # what the fetched task had, where the updates add up to something else
    message: Message | None = None  # a bare message
    error: AgentError | None = None
    extensions: list[str] = []  # that the agent switched on
    answers_cancel: bool = False


class HeldAnswer(msgspec.Struct):
    """An answer to one of several questions that an agent asked at once. The agent gets it with the last of them."""

    index: int  # of the question
    message: Message


class Entry(msgspec.Struct, omit_defaults=True):
    """A caller's message, a status or an artifact. Task and context ids are not stored: they are the run's."""

    message: Message | None = None
    status: Status | None = None
    artifact: ArtifactUpdate | None = None
    picked: int | None = None  # beside the last status: which of several data parts is the run's output
    spent: Amounts | None = None  # beside the last status, for a caller that gave the run a ceiling
    asks_for_token: bool = False  # beside a status: Dragoman itself needs a fresh token from the caller
    is_erased: bool = False  # beside a status: this stands in for all that the run had

    # Only in a gateway's task
    options: SendOptions | None = None  # beside a message
    relayed: Relayed | None = None
    asks_to_cancel: bool = False
    held_answer: HeldAnswer | None = None

    @property
    def sent(self) -> Message | None:
        """The caller's message, whether or not it is held."""
        return self.held_answer.message if self.held_answer else self.message


class Packed(NamedTuple):
    """An event that is ready to be stored, but for its number."""

    is_artifact: bool
    entries: str


class Row(msgspec.Struct):
    """An event as the hot statements take it."""

    account_id: int
    run_id: UUID
    number: int
    is_artifact: bool
    entries: str


def status_entry(state: State, text: str = "", more: Sequence[Part] = (), message_id: str = "") -> Entry:
    parts = [Part(text=text), *more] if text else list(more)
    message = Message("agent", parts, message_id or new_id()) if parts else None
    return Entry(status=Status(state, message, now()))


def now() -> str:
    return timestamp(datetime.now(UTC))


def timestamp(moment: datetime) -> str:
    """`moment` is in UTC."""
    return moment.isoformat(timespec="microseconds")[:-6] + "Z"


def changed_at(status: Status) -> datetime:
    """Our own status's time, for a row. Listing tasks must order them by the times that they show."""
    return datetime.fromisoformat(status.timestamp)


def schema_in(parts: list[Part]) -> dict[str, Any] | None:
    """The schema that a question came with, if it is a usable one."""
    for part in parts:
        if part.media_type == SCHEMA_MEDIA_TYPE and isinstance(part.data, dict):
            with suppress(Invalid):
                check_schema(part.data)
                return part.data
    return None


def attachments_in(parts: list[Part]) -> list[Part]:
    """The data and files that a question came with."""
    return [part for part in parts if part.text is None and part.media_type != SCHEMA_MEDIA_TYPE]


def pack(payloads: Payloads, entries: list[Entry]) -> list[Packed]:
    """Artifacts get events of their own, so that a reader can leave them out."""
    groups = groupby(entries, lambda entry: entry.artifact is not None)
    return [Packed(is_artifact, payloads.pack(list(group))) for is_artifact, group in groups]


def rows(account_id: int, run_id: UUID, last: int, packed: list[Packed]) -> list[Row]:
    """Event rows to follow number `last`."""
    return [Row(account_id, run_id, number, *event) for number, event in enumerate(packed, last + 1)]


def read(payloads: Payloads, stored: Any) -> list[Entry]:
    """`stored` is an event's `entries`, parsed."""
    return msgspec.convert(payloads.unpack(stored), list[Entry])


def change_of(entry: Entry, task_id: str, context_id: str) -> Change | None:
    """The entry's status, artifact or caller's message, under the task's ids."""
    message = entry.message or (entry.status and entry.status.message)
    if message:
        message.task_id = task_id
        message.context_id = context_id
    if entry.status and entry.relayed:
        metadata = with_report(entry.relayed.metadata, entry.spent)
        return StatusUpdate(entry.status, task_id, context_id, metadata, entry.relayed.may_be_final)
    if entry.status:
        return StatusUpdate(entry.status, task_id, context_id, with_report({}, entry.spent))
    if entry.artifact:
        entry.artifact.task_id = task_id
        entry.artifact.context_id = context_id
        return entry.artifact
    return entry.message


def snapshot_of(entry: Entry, task_id: str, context_id: str) -> Task | None:
    """The task, if that is what an agent sent. Its history may lack earlier turns, which `SnapshotReader` adds."""
    snapshot = entry.relayed and entry.relayed.snapshot
    if not (snapshot and entry.status):
        return None
    metadata = with_report(snapshot.metadata, entry.spent)
    return Task(task_id, context_id, entry.status, snapshot.artifacts, snapshot.history, metadata)


class SnapshotReader:
    """Reads a task's snapshots. It must be given each of them, in order.

    Agents repeat the whole history in every reply, so a snapshot stores only what differs from the one before.
    """

    def __init__(self) -> None:
        self._history: list[Message] = []

    def count_repeated(self, history: list[Message]) -> int:
        """How many of the first messages the next snapshot can leave out."""
        return sum(takewhile(bool, map(eq, self._history, history)))

    def read(self, entry: Entry, task_id: str, context_id: str) -> Task | None:
        """The task in the entry's snapshot or correction, if it has one."""
        snapshot = entry.relayed and (entry.relayed.snapshot or entry.relayed.correction)
        if not (snapshot and entry.status):
            return None
        history = snapshot.history
        if history is not None:
            history = self._history[: snapshot.repeated] + history
            # A short history is stored whole, so that most open streams need not hold one.
            self._history = history if len(history) > SHORT_HISTORY else []
        metadata = with_report(snapshot.metadata, entry.spent)
        return Task(task_id, context_id, entry.status, snapshot.artifacts, history, metadata)


def changes(entries: Iterable[Entry], task_id: str, context_id: str) -> Iterator[Change]:
    for entry in entries:
        change = change_of(entry, task_id, context_id)
        task = snapshot_of(entry, task_id, context_id)
        if task:
            yield from _as_changes(task)
        elif change:
            yield change


def _as_changes(task: Task) -> Iterator[Change]:
    """An agent's whole task, as its artifacts and its status. The status gets any last words from the history."""
    for index, artifact in enumerate(task.artifacts or ()):
        joined = replace(artifact, parts=join_parts(artifact.parts))
        yield ArtifactUpdate(joined, index=index, task_id=task.id, context_id=task.context_id)
    status = task.status
    last_words = final_message_parts(task) if status.state in SETTLED and status.message is None else []
    if last_words and task.history:
        status = replace(status, message=replace(task.history[-1], parts=last_words))
    yield StatusUpdate(status, task.id, task.context_id)


def task_of(entries: Iterable[Entry], task_id: str, context_id: str) -> Task:
    builder = TaskBuilder(Task(task_id, context_id, Status(State.SUBMITTED)))
    for change in changes(entries, task_id, context_id):
        builder.add(change)
    assert builder.task
    return builder.task


class VerbatimTask:
    """A gateway's task as the agent itself would give it."""

    def __init__(self, entries: Iterable[Entry], task_id: str, context_id: str) -> None:
        self._ids = (task_id, context_id)
        self._builder = TaskBuilder(Task(task_id, context_id, Status(State.SUBMITTED)), verbatim=True)
        self.snapshots = SnapshotReader()
        for entry in entries:
            self.add(entry)

    def add(self, entry: Entry) -> None:
        change = change_of(entry, *self._ids)
        if change and not (entry.relayed and entry.relayed.snapshot):
            self._builder.add(change)
        task = self.snapshots.read(entry, *self._ids)
        if task:
            self._builder.add(task)

    @property
    def task(self) -> Task:
        task = self._builder.task
        assert task
        return task
