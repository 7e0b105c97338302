"""Storing what the agent behind a gateway says as the run's own events, under our ids."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import replace

from plumbing.database import releasing_connection
from plumbing.ids import new_id
from plumbing.json_text import encode
from plumbing.memory import SMALL
from protocol.a2a import differences
from protocol.a2a.answers import messages_of_this_turn
from protocol.a2a.chunks import Reply
from protocol.ceilings import with_report
from protocol.guardrails.screens import NO_GUARD, Screen
from protocol.guardrails.tasks import EventScreen
from protocol.types import (
    INTERRUPTED,
    SETTLED,
    TERMINAL,
    ArtifactUpdate,
    Event,
    Message,
    State,
    Status,
    StatusUpdate,
    Task,
)
from workflows.engine import guarding
from workflows.engine.attempts import Attempt
from workflows.engine.gateway.ids import Ids
from workflows.runs import events
from workflows.runs.events import Entry, Relayed, Snapshot, VerbatimTask
from workflows.runs.reading import EventQuery, read_event_logs


def _in_utc(timestamp: str) -> str:
    """A2A 1.0 clients read only RFC 3339, and older agents often give no zone."""
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(timestamp)
        if timestamp.endswith("Z") and timestamp[10] == "T":
            return timestamp
        return events.timestamp(moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC))
    return events.now()


class Mirror:
    """A status that settles the task is held back, so that it can be stored together with what follows from it."""

    def __init__(self, attempt: Attempt, ids: Ids) -> None:
        self._attempt = attempt
        self._execution = attempt.execution
        self._ids = ids
        self._copy: VerbatimTask | None = None
        self._indexes: dict[str, int] = {}  # of the artifacts, by id
        self._settling: Task | StatusUpdate | None = None
        self._is_fetched = False  # whether `_settling` came by polling
        self.last_question: Status | None = None  # before the turn that is under way
        self.extensions: list[str] = []  # to store with the next entry
        self.is_urgent = False  # whether the caller reads each change as it comes
        self._screen = NO_GUARD.replies
        self._held: EventScreen | None = None

    def use_screen(self, screen: Screen) -> None:
        """Fetched tasks come screened already. With a judge, nothing is stored until the task has settled."""
        self._screen = screen
        self._drop_held()

    def _drop_held(self) -> None:
        self._held = EventScreen(self._screen) if self._screen.is_active else None

    @property
    def task(self) -> Task:
        """The task as the caller has it."""
        return self._loaded().task

    def _loaded(self) -> VerbatimTask:
        if self._copy is None:
            lease = self._execution.lease
            entries = [Entry(message=replace(self._execution.message))]  # a copy, since it is given the task's ids
            if lease.last_event > 1:
                self._execution.journal.save()
                with releasing_connection():
                    entries = read_event_logs([EventQuery(lease.run_id)], self._execution.journal.payloads)[0].entries
            self._copy = VerbatimTask(entries, lease.task_id, lease.context_id)
            self._note_artifacts(self._copy.task)
            statuses = (entry.status for entry in reversed(entries) if entry.status and not entry.asks_for_token)
            self.last_question = next((status for status in statuses if status.state in INTERRUPTED), None)
        return self._copy

    def begin_turn(self) -> None:
        """Call this before a caller's message is sent."""
        self._copy = None
        self._loaded()
        self._attempt.state.has_relayed = False
        self._drop_held()

    # What the agent says

    def on_event(self, event: Event, reply: Reply) -> None:
        if not self._screen.judges:
            self._take_all(self._held.add(event) if self._held else [event])

    def _take_all(self, screened: Iterable[Event]) -> None:
        for event in screened:
            self.raise_if_blocked()
            self._take(event)

    def raise_if_blocked(self) -> None:
        """The caller's own audit record gets the findings too."""
        self._execution.findings |= self._screen.findings
        guarding.raise_if_blocked(self._screen)

    def _take(self, event: Event) -> None:
        if isinstance(event, Message):
            message = self.our_message(event)
            message.metadata = with_report(message.metadata, self._execution.spending_report())
            self.store(Entry(relayed=Relayed(message=message)))
        elif isinstance(event, ArtifactUpdate):
            self._store_artifact(event)
        elif event.status.state in SETTLED:
            self._settling = event
            self._is_fetched = False
        else:
            self.store(self._entry_of(event))

    def on_task(self, task: Task) -> None:
        self.raise_if_blocked()
        if self._screen.judges:
            return
        self._drop_held()  # The fetched task has all of that.
        self._settling = None
        if task.status.state in SETTLED:
            self._settling = task
            self._is_fetched = True
        elif not self._attempt.state.has_relayed:
            self.store(self._entry_of(task))
        else:
            known = self._catch_up(task)
            entry = self._entry_of(StatusUpdate(task.status))
            if not differences.is_same_status(known, replace(task.status, state=_shown_state(task.status))):
                self.store(entry)

    def settling_entry(self, task: Task) -> Entry:
        """The entry for the status that the task has settled in. Anything that was missed before it is stored."""
        if self._held:
            self._take_all(self._held.end())
        if self._screen.judges and task.id:
            return self._entry_of(task)
        event = self._settling
        self._settling = None
        if event is None or event.status.state != task.status.state:
            # The agent ended with bare messages, so the status is ours.
            message = task.status.message and self.our_message(task.status.message)
            return Entry(status=Status(task.status.state, message, events.now()))
        if not (isinstance(event, Task) and self._is_fetched and self._attempt.state.has_relayed):
            return self._entry_of(event)
        self._catch_up(event)
        entry = self._entry_of(replace(event, artifacts=None))
        assert entry.relayed
        entry.relayed = Relayed(correction=entry.relayed.snapshot)
        return entry

    def _catch_up(self, task: Task) -> Status:
        """Store what a fetched task has that the caller has not, but for its status. Return the caller's status."""
        known = self.task
        for message in differences.missed_messages(known, task):
            self.store(self._entry_of(StatusUpdate(Status(State.WORKING, message))))
        for update in differences.artifact_updates(known, task, is_final=task.status.state in TERMINAL):
            self._store_artifact(update)
        return known.status

    # Under our ids

    def our_message(self, message: Message, own_ids: dict[str, str] | None = None) -> Message:
        lease = self._execution.lease
        return replace(
            message,
            id=(own_ids or {}).get(message.id) or message.id or new_id(),
            task_id=message.task_id and lease.task_id,
            context_id=message.context_id and lease.context_id,
            reference_task_ids=self._ids.our_tasks(message.reference_task_ids),
        )

    def _entry_of(self, event: Task | StatusUpdate) -> Entry:
        given = event.status
        message = given.message and self.our_message(given.message)
        status = Status(_shown_state(given), message, _in_utc(given.timestamp))
        if isinstance(event, StatusUpdate):
            return Entry(status=status, relayed=Relayed(event.metadata, event.may_be_final))
        self._note_artifacts(event)
        snapshot = Snapshot(event.artifacts, event.history, event.metadata)
        if event.history:
            own_ids = self._ids.our_messages()
            history = [self.our_message(message, own_ids) for message in event.history]
            # This turn's messages are always stored, since the answer may be among them.
            earlier_count = len(history) - len(messages_of_this_turn(event))
            snapshot.repeated = self._loaded().snapshots.count_repeated(history[:earlier_count])
            snapshot.history = history[snapshot.repeated :]
        return Entry(status=status, relayed=Relayed(snapshot=snapshot))

    def _note_artifacts(self, task: Task) -> None:
        for artifact in task.artifacts or ():
            self._indexes.setdefault(artifact.id, len(self._indexes))

    # Storing

    def _store_artifact(self, update: ArtifactUpdate) -> None:
        index = self._indexes.setdefault(update.artifact.id, len(self._indexes))
        self.store(Entry(artifact=replace(update, index=index, task_id="", context_id=""), relayed=Relayed()))

    def prepare(self, entry: Entry) -> int:
        """Do the slow part of storing an entry, which must not hold the journal's lock. Return its size."""
        self._loaded()
        size = len(encode(entry))
        self._execution.check_size(size)
        if size > SMALL:
            self._execution.journal.store_payloads(entry)
        return size

    def store(self, entry: Entry) -> None:
        size = self.prepare(entry)
        journal = self._execution.journal
        with journal.lock:
            self.put(entry)
            journal.count_unsaved(size)
        if self.is_urgent:
            journal.save_soon()

    def put(self, entry: Entry, **invocation_columns: Any) -> None:
        """Add a prepared entry to the next commit. Hold the journal's lock."""
        if entry.relayed and self.extensions:
            entry.relayed.extensions = self.extensions
            self.extensions = []
        if entry.status:
            self._execution.set_status(entry, **invocation_columns)
        else:
            self._execution.journal.edit().entries.append(entry)
        if not self._attempt.state.has_relayed:
            self._attempt.state.has_relayed = True
            self._attempt.save()
        self._loaded().add(entry)


def _shown_state(status: Status) -> State:
    return State.WORKING if status.state == State.UNKNOWN else status.state
