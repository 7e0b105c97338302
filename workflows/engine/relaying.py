"""Passing a remote task's text on to our own caller while that task is still writing it."""

from zlib import crc32

from protocol.tasks import Fold, parts_of
from protocol.types import SETTLED, ArtifactUpdate, Event, Task, text_of
from workflows.engine.attempts import Attempt
from workflows.engine.streaming import Stream


def _checksum(text: str, before: int = 0) -> int:
    return crc32(text.encode(errors="surrogatepass"), before)


class Relay:
    """The step's memo has the length and checksum of what was sent, so that the next lease goes on from there."""

    def __init__(self, attempt: Attempt, visible: bool) -> None:
        self.attempt, self.visible = attempt, visible
        self.stream = Stream(attempt.execution, visible)
        self.growing: str | None = None  # the artifact that was sent last

    def hear(self, event: Event, fold: Fold) -> None:
        """An event of the remote stream, once it is in the fold."""
        if not (self.visible and isinstance(event, ArtifactUpdate)):
            return
        artifact = event.artifact
        if event.append and artifact.id == self.growing and len(artifact.parts) == 1:
            self._write(text_of(parts_of([artifact])))
        elif not event.last_chunk and all(part.text is not None for part in artifact.parts) and fold.task:
            self.see(fold.task)

    def see(self, task: Task) -> None:
        """The remote task as it stands. An answer that comes whole is left to the end of the run."""
        sent = self.attempt.memo.get("relayed")
        if not (self.visible and task.artifacts) or (task.status.state in SETTLED and not sent):
            return
        text, (length, checksum) = text_of(parts_of(task.artifacts)), sent or (0, 0)
        if _checksum(text[:length]) != checksum:
            length, self.stream = 0, Stream(self.attempt.execution, self.visible)
            del self.attempt.memo["relayed"]
        elif length and not self.stream.chunks:
            self.attempt.execution.streamed = self.stream.chunks = [text[:length]]
        self.growing = task.artifacts[-1].id
        self._write(text[length:])

    def _write(self, text: str) -> None:
        if text:
            length, checksum = self.attempt.memo.get("relayed", (0, 0))
            with self.attempt.execution.journal.lock:
                self.stream.write(text)
                self.attempt.memo["relayed"] = [length + len(text), _checksum(text, checksum)]
                self.attempt.note()
