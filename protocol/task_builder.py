"""Building a task from its events."""

from msgspec.structs import replace

from protocol.types import Artifact, ArtifactUpdate, Event, Message, Part, State, Status, StatusUpdate, Task


def is_reasoning_or_tool_call(part: Part) -> bool:
    """Whether a part is a model's reasoning or tool call, which Google ADK sends among the parts of the answer."""
    return part.metadata.get("adk_thought") is True or (part.is_data and "adk_type" in part.metadata)


def _continues_text(last: Part, part: Part) -> bool:
    return (
        last.text is not None
        and part.text is not None
        and part.metadata in ({}, last.metadata)
        and is_reasoning_or_tool_call(part) == is_reasoning_or_tool_call(last)
        and part.media_type in ("", last.media_type)
        and part.filename in ("", last.filename)
    )


class GrowingArtifact:
    """An artifact that may still grow. Text is joined only when asked for, which keeps appending linear."""

    def __init__(self, artifact: Artifact, *, joins_texts: bool = True) -> None:
        self._joins_texts = joins_texts
        self._artifact = replace(artifact, parts=list(artifact.parts), metadata=dict(artifact.metadata))
        self._pending_texts: list[str] = []  # chunks that continue the last part

    def append(self, chunk: Artifact) -> None:
        """Merge a streamed chunk into the artifact."""
        artifact = self._artifact
        artifact.name = chunk.name or artifact.name
        artifact.description = chunk.description or artifact.description
        artifact.metadata.update(chunk.metadata)
        if self._joins_texts:
            self.extend(chunk.parts)
        else:
            self.add(chunk.parts)

    def extend(self, parts: list[Part]) -> None:
        """Like `add`, but the first part may continue a text."""
        if parts and self._artifact.parts and _continues_text(self._artifact.parts[-1], parts[0]):
            self._pending_texts.append(parts[0].text or "")
            parts = parts[1:]
        self.add(parts)

    def add(self, parts: list[Part]) -> None:
        if parts:
            self._join_pending_texts()
            self._artifact.parts += parts

    def _join_pending_texts(self) -> None:
        if self._pending_texts:
            parts = self._artifact.parts
            text = "".join([parts[-1].text or "", *self._pending_texts])
            parts[-1] = replace(parts[-1], text=text)
            self._pending_texts.clear()

    def whole(self) -> Artifact:
        self._join_pending_texts()
        return replace(self._artifact, parts=list(self._artifact.parts), metadata=dict(self._artifact.metadata))


class TaskBuilder:
    """Keeps a task up to date from its events. It never modifies an event, or a task that it has returned."""

    def __init__(self, task: Task | None = None, *, verbatim: bool = False) -> None:
        """`verbatim` builds it as the official SDKs' servers do, in which each chunk stays a part of its own."""
        self._verbatim = verbatim
        self._head: Task | None = None  # without artifacts and history
        self._artifacts: dict[str, GrowingArtifact] | None = None
        self._history: list[Message] | None = None
        if task is not None:
            self.add(task)

    @property
    def task(self) -> Task | None:
        if self._head is None:
            return None
        task = replace(self._head, artifacts=None, history=None)
        if self._artifacts is not None:
            task.artifacts = [artifact.whole() for artifact in self._artifacts.values()]
        if self._history is not None:
            task.history = list(self._history)
        return task

    def add(self, event: Event) -> None:
        if isinstance(event, Message):
            self._add_message(event)
            return
        if self._head is None:
            self._head = Task("", "", Status(State.WORKING))
        head = self._head
        task_id = event.id if isinstance(event, Task) else event.task_id
        head.id = task_id or head.id
        head.context_id = event.context_id or head.context_id
        if isinstance(event, ArtifactUpdate):
            self._add_artifact(event.artifact, append=event.append)
        elif isinstance(event, StatusUpdate):
            self._set_status(head, event.status)
            if event.metadata:
                head.metadata = head.metadata | event.metadata
        else:
            self._add_snapshot(head, event)

    def _add_snapshot(self, head: Task, task: Task) -> None:
        """Each field of a snapshot replaces ours, unless it is empty: it may omit what was already streamed."""
        if task.status != head.status:
            self._set_status(head, task.status)
        head.metadata = task.metadata or head.metadata
        if task.history is not None and (task.history or not self._history):
            self._history = list(task.history)
        if task.artifacts is not None and (task.artifacts or not self._artifacts):
            self._artifacts = {}
            for artifact in task.artifacts:
                self._add_artifact(artifact, append=True)

    def _add_artifact(self, artifact: Artifact, *, append: bool) -> None:
        if self._artifacts is None:
            self._artifacts = {}
        if append and artifact.id in self._artifacts:
            self._artifacts[artifact.id].append(artifact)
        else:
            self._artifacts[artifact.id] = GrowingArtifact(artifact, joins_texts=not self._verbatim)

    def _add_message(self, message: Message) -> None:
        if self._head is None:
            self._head = Task("", message.context_id, Status(State.COMPLETED, message))
        else:
            self._set_status(self._head, replace(self._head.status, message=None))
            self._add_to_history(message)

    def _set_status(self, head: Task, status: Status) -> None:
        if head.status.message is not None:
            self._add_to_history(head.status.message)
        head.status = status

    def _add_to_history(self, message: Message) -> None:
        if self._history is None:
            self._history = []
        # Some servers put a status's message into the history at once.
        is_repeat = message.id and self._history and self._history[-1] == message
        if not is_repeat:
            self._history.append(message)
