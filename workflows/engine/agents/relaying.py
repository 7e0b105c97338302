"""Passing a remote task's text on to our own caller while that task is still writing it."""

from typing import Protocol
from zlib import crc32

from protocol.a2a.answers import content_artifacts, content_parts
from protocol.a2a.chunks import Reply
from protocol.types import SETTLED, Artifact, ArtifactUpdate, Event, Task, text_of
from registry.models import Agent
from workflows.engine.streaming import Stream
from workflows.engine.targets import Route


def _checksum(text: str, before: int = 0) -> int:
    return crc32(text.encode(errors="surrogatepass"), before)


class Listener(Protocol):
    """Hears of a remote task's progress."""

    def on_event(self, event: Event, reply: Reply) -> None:
        """Take an event of the remote stream, once `reply` has it."""

    def on_task(self, task: Task) -> None:
        """Take the remote task as it was fetched."""


class Relay:
    """The step's state has the length and checksum of each relayed text, so that the next lease can go on."""

    def __init__(self, route: Route[Agent], visible: bool) -> None:
        self.route = route
        self.attempt = route.attempt
        self.visible = visible
        self.sent = route.state.relayed_texts
        self.streams: dict[str, Stream] = {}  # by the id of the remote artifact

    def on_event(self, event: Event, reply: Reply) -> None:
        if not (self.visible and isinstance(event, ArtifactUpdate)):
            return
        artifact = event.artifact
        if event.append and artifact.id in self.streams and len(artifact.parts) == 1:
            stream = self.streams[artifact.id]
            self._write(stream, stream.screened(text_of(content_parts(artifact.parts)), is_last=event.last_chunk))
        elif not event.last_chunk and all(part.text is not None for part in artifact.parts) and reply.task:
            self.on_task(reply.task)

    def on_task(self, task: Task) -> None:
        """An answer that comes whole is left to the end of the run."""
        if not self.visible or (task.status.state in SETTLED and not self.sent):
            return
        self.streams.clear()
        for index, artifact in enumerate(content_artifacts(task)):
            if len(artifact.parts) > 1 or artifact.parts[0].text is None:
                break  # this goes whole at the end, and what follows must not overtake it
            self._catch_up(index, artifact)

    def _catch_up(self, index: int, artifact: Artifact) -> None:
        execution = self.attempt.execution
        stream = self.streams[artifact.id] = Stream(execution, self.visible, index, artifact.name, self.route.guard)
        text = stream.screened(text_of(artifact.parts))
        if index == len(self.sent):
            self.sent.append((0, 0))
        length, checksum = self.sent[index]
        if _checksum(text[:length]) != checksum:
            length = 0
            self.sent[index] = (0, 0)
        elif length:
            execution.streamed[index] = stream.sent = [text[:length]]
        self._write(stream, text[length:])

    def _write(self, stream: Stream, text: str) -> None:
        if text and stream.visible:
            length, checksum = self.sent[stream.index]
            with self.attempt.execution.journal.lock:
                stream.send(text)
                self.sent[stream.index] = (length + len(text), _checksum(text, checksum))
                self.attempt.save()
