"""The run's artifacts: text is sent in chunks as it is produced, and the rest when the run ends."""

from msgspec.structs import replace

from plumbing.database import releasing_connection
from protocol.guardrails.screens import NO_GUARD, Guard
from protocol.guardrails.streams import TextScreen
from protocol.types import Artifact, ArtifactUpdate, Part
from workflows.engine.execution import Execution
from workflows.runs.events import Entry
from workflows.runs.reading import EventQuery, read_event_logs

RESULT = "result"


class Stream:
    """An artifact's text on its way to the caller. A new stream, as of a retry, replaces what an earlier one sent.

    Guardrails hold back the text's end, which then goes with the run's result. A judge must see all of it first.
    """

    def __init__(
        self, execution: Execution, visible: bool, index: int = 0, name: str = "", guard: Guard = NO_GUARD
    ) -> None:
        """`guard` is that of the call which the text comes from."""
        screens = [guard.replies, execution.guard.replies]
        self.execution = execution
        self.visible = visible and not any(screen.judges for screen in screens)
        self.index = index
        for screen in screens:
            name = screen.text(name)
        self.name = name
        self.chunks: list[str] = []  # as they were written
        self.sent: list[str] = []
        self._screens = [TextScreen(screen) for screen in screens if screen.is_active]

    def write(self, text: str) -> None:
        if text:
            self.chunks.append(text)
            if self.visible:
                self.send(self.screened(text))

    def screened(self, text: str, *, is_last: bool = False) -> str:
        """What the caller may be sent, now that this chunk has come."""
        for screen in self._screens:
            text = screen.write(text, is_last=is_last)
        return text

    def send(self, text: str) -> None:
        if text and self.visible:
            journal = self.execution.journal
            with journal.lock:
                self.execution.report_if_silent()
                self.execution.streamed[self.index] = self.sent
                artifact = Artifact("", [Part(text=text)], "" if self.sent else self.name)
                journal.put_chunk(_entry(self.index, artifact, append=bool(self.sent)), len(text))
                self.sent.append(text)


def artifacts_sent(execution: Execution) -> int:
    """How many artifacts the caller has been sent, by this lease or by a failed relay of an earlier one."""
    count = max(execution.streamed, default=-1) + 1
    relays = (record for record in execution.records.values() if record.kind == "agent")
    if execution.lease.fence > 1 and any(record.attempt > 1 or record.error for record in relays):
        with releasing_connection():
            [event_log] = read_event_logs([EventQuery(execution.lease.run_id)], execution.journal.payloads)
        count = max(count, len(event_log.task().artifacts or ()))
    return count


def finish(execution: Execution, artifacts: list[Artifact], already_sent: int) -> None:
    """Send whatever of the result has not been streamed, and empty what a failed try left. Hold the journal's lock."""
    entries = execution.journal.edit().entries
    for index, artifact in enumerate(artifacts):
        rest = _after_streamed(artifact.parts, "".join(execution.streamed.get(index, ())))
        last = entries[-1].artifact if entries else None
        if rest is None:
            entries.append(_entry(index, artifact, append=False, last=True))
        elif last and last.index == index and not (rest or artifact.metadata or artifact.description):
            last.last_chunk = True
        else:
            ending = replace(artifact, parts=rest or [Part(text="")], name="")
            entries.append(_entry(index, ending, append=True, last=True))
    for index in range(len(artifacts), already_sent):
        entries.append(_entry(index, Artifact("", [Part(text="")]), append=False, last=True))


def _after_streamed(parts: list[Part], streamed: str) -> list[Part] | None:
    """The parts that can be appended to the streamed text, or None if it has to be replaced."""
    continuing = [part for part in parts if streamed and part.text and part.text.startswith(streamed)]
    if not continuing:
        return None
    whole = min(continuing, key=lambda part: len(part.text or ""))
    rest = [part for part in parts if part is not whole]
    if rest and rest[0].text is not None and not rest[0].media_type:  # it would be joined to the text
        return None
    held_back = (whole.text or "")[len(streamed) :]
    return [Part(text=held_back), *rest] if held_back else rest


def _entry(index: int, artifact: Artifact, *, append: bool, last: bool = False) -> Entry:
    artifact_id = f"{RESULT}-{index + 1}" if index else RESULT
    name = artifact.name or ("" if append else artifact_id)
    return Entry(artifact=ArtifactUpdate(replace(artifact, id=artifact_id, name=name), append, last, index))
