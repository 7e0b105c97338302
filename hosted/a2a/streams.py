"""A task's changes as an A2A event stream."""

from dataclasses import dataclass

from hosted.a2a.task_queries import shortened
from hosted.following import StreamWriter, Update
from protocol.a2a.server import Binding
from protocol.errors import ProtocolError
from protocol.types import Dialect, Event, StatusUpdate
from workflows.runs.reading import EventLog


@dataclass
class TaskStream(StreamWriter):
    binding: Binding
    history_length: int | None = None

    def first_frames(self, event_log: EventLog, is_over: bool) -> bytes:
        task = shortened(event_log.a2a_task(), self.history_length)
        first: list[Event] = [task]
        if is_over and self.binding.dialect == Dialect.V03:
            first.append(StatusUpdate(task.status, task.id, task.context_id))  # its clients look for `final`
        return self.binding.events(first)

    def frames(self, updates: list[Update]) -> bytes:
        return self.binding.events(updates)

    def error_frame(self, error: ProtocolError) -> bytes:
        return self.binding.error_event(error)
