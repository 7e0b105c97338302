"""The run's one artifact: sent in chunks as a recipe produces them, and completed when the run ends."""

from protocol.types import Artifact, ArtifactUpdate, Part
from workflows.engine.execution import Execution
from workflows.events import Entry

RESULT = "result"


class Stream:
    """Text on its way to the caller. A new stream, as of a retry, replaces what an earlier one sent."""

    def __init__(self, execution: Execution, visible: bool) -> None:
        self.execution, self.visible = execution, visible
        self.chunks: list[str] = []

    def write(self, text: str) -> None:
        if not text:
            return
        if self.visible:
            journal = self.execution.journal
            with journal.lock:
                if not self.chunks:
                    self.execution.streamed = self.chunks
                journal.edit().entries.append(_entry([Part(text=text)], append=bool(self.chunks)))
        self.chunks.append(text)


def finish(execution: Execution, parts: list[Part]) -> None:
    """Send whatever of the result has not been streamed. Hold the journal's lock."""
    entries, streamed = execution.journal.edit().entries, Part(text="".join(execution.streamed))
    if not (execution.streamed and streamed in parts):
        if parts or execution.streamed:
            entries.append(_entry(parts or [Part(text="")], append=False, last=True))
    elif rest := [part for part in parts if part != streamed]:
        entries.append(_entry(rest, append=True, last=True))
    elif entries and entries[-1].artifact:
        entries[-1].artifact.last_chunk = True
    else:
        entries.append(_entry([Part(text="")], append=True, last=True))


def _entry(parts: list[Part], *, append: bool, last: bool = False) -> Entry:
    return Entry(artifact=ArtifactUpdate(Artifact(RESULT, parts, "" if append else RESULT), append, last))
