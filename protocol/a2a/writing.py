"""A writer for each dialect. Each writes only fields that its dialect has."""

from abc import ABC, abstractmethod
from typing import Any

from protocol.types import (
    Artifact,
    ArtifactUpdate,
    Dialect,
    Event,
    Message,
    Part,
    PushConfig,
    SendOptions,
    State,
    Status,
    StatusUpdate,
    Task,
)

Json = dict[str, Any]


def with_optional(required: Json, /, **optional: Any) -> Json:
    """Add the optional fields that are not empty to `required`, and return it."""
    for name, value in optional.items():
        if value:
            required[name] = value
    return required


def data_as_object(part: Part) -> Json:
    """Before 1.0 a data part holds only an object, so any other value is wrapped in one."""
    return part.data if isinstance(part.data, dict) else {"result": part.data}


class Writer(ABC):
    """What the dialects have in common."""

    states: dict[State, str]
    send_method: str
    stream_method: str
    get_method = "tasks/get"
    cancel_method = "tasks/cancel"

    @abstractmethod
    def part(self, part: Part) -> Json: ...

    @abstractmethod
    def task_ids(self, task: Task) -> Json: ...

    @abstractmethod
    def message(self, message: Message) -> Json: ...

    @abstractmethod
    def push_config(self, config: PushConfig) -> Json: ...

    @abstractmethod
    def event(self, event: Event) -> Json:
        """An event as a stream carries it. A task or a message answers a send in the same form."""

    @abstractmethod
    def send_params(self, message: Message, options: SendOptions, *, stream: bool) -> Json:
        """The parameters of a send that does not wait, where the dialect can say so."""

    def stream(self, event: Event) -> list[Json]:
        """The frames that carry an event in a stream."""
        return [self.event(event)]

    def full_message(self, written: Json, message: Message) -> Json:
        written["messageId"] = message.id
        written["parts"] = [self.part(part) for part in message.parts]
        return with_optional(
            written,
            taskId=message.task_id,
            contextId=message.context_id,
            metadata=message.metadata,
            extensions=message.extensions,
            referenceTaskIds=message.reference_task_ids,
        )

    def artifact_head(self, artifact: Artifact, index: int) -> Json:
        return with_optional({"artifactId": artifact.id}, extensions=artifact.extensions)

    def artifact(self, artifact: Artifact, index: int) -> Json:
        written = self.artifact_head(artifact, index)
        written["parts"] = [self.part(part) for part in artifact.parts]
        return with_optional(written, name=artifact.name, description=artifact.description, metadata=artifact.metadata)

    def status(self, status: Status) -> Json:
        message = status.message and self.message(status.message)
        return with_optional({"state": self.states[status.state]}, message=message, timestamp=status.timestamp)

    def task(self, task: Task) -> Json:
        written = self.task_ids(task)
        written["status"] = self.status(task.status)
        if task.artifacts is not None:
            written["artifacts"] = [self.artifact(artifact, index) for index, artifact in enumerate(task.artifacts)]
        if task.history is not None:
            written["history"] = [self.message(message) for message in task.history]
        return with_optional(written, metadata=task.metadata)

    def update(self, update: StatusUpdate | ArtifactUpdate) -> Json:
        written = with_optional({"taskId": update.task_id, "contextId": update.context_id}, metadata=update.metadata)
        if isinstance(update, StatusUpdate):
            written["status"] = self.status(update.status)
            return written
        written["artifact"] = self.artifact(update.artifact, update.index)
        return with_optional(written, append=update.append, lastChunk=update.last_chunk)


class Writer10(Writer):
    states = {state: f"TASK_STATE_{state.name}" for state in State} | {State.UNKNOWN: "TASK_STATE_UNSPECIFIED"}
    send_method = "SendMessage"
    stream_method = "SendStreamingMessage"
    get_method = "GetTask"
    cancel_method = "CancelTask"

    def part(self, part: Part) -> Json:
        content: Json
        if part.text is not None:
            content = {"text": part.text}
        elif part.raw is not None:
            content = {"raw": part.raw}
        elif part.url is not None:
            content = {"url": part.url}
        else:
            content = {"data": part.data}
        return with_optional(content, filename=part.filename, mediaType=part.media_type, metadata=part.metadata)

    def message(self, message: Message) -> Json:
        role = "ROLE_USER" if message.role == "user" else "ROLE_AGENT"
        return self.full_message({"role": role}, message)

    def task_ids(self, task: Task) -> Json:
        return {"id": task.id, "contextId": task.context_id}

    def event(self, event: Event) -> Json:
        if isinstance(event, Task):
            return {"task": self.task(event)}
        if isinstance(event, Message):
            return {"message": self.message(event)}
        if isinstance(event, StatusUpdate):
            return {"statusUpdate": self.update(event)}
        return {"artifactUpdate": self.update(event)}

    def push_config(self, config: PushConfig) -> Json:
        authentication = with_optional({}, scheme=config.scheme, credentials=config.credentials)
        written = {"taskId": config.task_id, "url": config.url}
        return with_optional(written, id=config.id, token=config.token, authentication=authentication)

    def send_params(self, message: Message, options: SendOptions, *, stream: bool) -> Json:
        configuration = with_optional({}, returnImmediately=not stream, acceptedOutputModes=options.output_modes)
        return with_optional({"message": self.message(message)}, configuration=configuration, metadata=options.metadata)


class LegacyWriter(Writer):
    """What 0.1 and 0.3 have in common."""

    tag: str  # the field that names a part's kind

    def part(self, part: Part) -> Json:
        content: Json
        if part.text is not None:
            content = {self.tag: "text", "text": part.text}
        elif part.is_file:
            file = {"uri": part.url} if part.raw is None else {"bytes": part.raw}
            content = {self.tag: "file", "file": with_optional(file, name=part.filename, mimeType=part.media_type)}
        else:
            content = {self.tag: "data", "data": data_as_object(part)}
        return with_optional(content, metadata=part.metadata)

    def webhook(self, config: PushConfig) -> Json:
        authentication = None
        if config.scheme or config.credentials:
            schemes = [config.scheme] if config.scheme else []
            authentication = with_optional({"schemes": schemes}, credentials=config.credentials)
        return with_optional({"url": config.url}, token=config.token, authentication=authentication)


class Writer03(LegacyWriter):
    tag = "kind"
    states = {state: state.value for state in State}
    send_method = "message/send"
    stream_method = "message/stream"

    def message(self, message: Message) -> Json:
        return self.full_message({"kind": "message", "role": message.role}, message)

    def task_ids(self, task: Task) -> Json:
        return {"kind": "task", "id": task.id, "contextId": task.context_id}

    def event(self, event: Event) -> Json:
        if isinstance(event, Task):
            return self.task(event)
        if isinstance(event, Message):
            return self.message(event)
        if isinstance(event, StatusUpdate):
            return {"kind": "status-update", **self.update(event), "final": event.is_final}
        return {"kind": "artifact-update", **self.update(event)}

    def push_config(self, config: PushConfig) -> Json:
        return {"taskId": config.task_id, "pushNotificationConfig": with_optional(self.webhook(config), id=config.id)}

    def send_params(self, message: Message, options: SendOptions, *, stream: bool) -> Json:
        # 0.2 requires the list of modes in any configuration; an empty one accepts all.
        configuration: Json = {"acceptedOutputModes": options.output_modes}
        if not stream:
            configuration["blocking"] = False
        elif not options.output_modes:
            configuration = {}
        return with_optional({"message": self.message(message)}, configuration=configuration, metadata=options.metadata)


class Writer01(LegacyWriter):
    tag = "type"
    states = Writer03.states | {State.REJECTED: "failed", State.AUTH_REQUIRED: "input-required"}
    send_method = "tasks/send"
    stream_method = "tasks/sendSubscribe"

    def message(self, message: Message) -> Json:
        parts = [self.part(part) for part in message.parts]
        return with_optional({"role": message.role, "parts": parts}, metadata=message.metadata)

    def artifact_head(self, artifact: Artifact, index: int) -> Json:
        return {"index": index}

    def task_ids(self, task: Task) -> Json:
        return with_optional({"id": task.id}, sessionId=task.context_id)

    def event(self, event: Event) -> Json:
        if isinstance(event, Message):
            event = Task(event.task_id, event.context_id, Status(State.COMPLETED, event))
        if isinstance(event, Task):
            return self.task(event)
        written = with_optional({"id": event.task_id}, metadata=event.metadata)
        if isinstance(event, StatusUpdate):
            return written | {"status": self.status(event.status), "final": event.is_final}
        artifact = self.artifact(event.artifact, event.index)
        return written | {"artifact": with_optional(artifact, append=event.append, lastChunk=event.last_chunk)}

    def stream(self, event: Event) -> list[Json]:
        """A 0.1 stream carries only updates. A task's status comes last, since it may end the stream."""
        if isinstance(event, Message):
            event = StatusUpdate(Status(State.COMPLETED, event), event.task_id)
        if not isinstance(event, Task):
            return [self.event(event)]
        artifacts = [
            self.event(ArtifactUpdate(artifact, index=index, task_id=event.id))
            for index, artifact in enumerate(event.artifacts or ())
        ]
        return [*artifacts, self.event(StatusUpdate(event.status, event.id))]

    def push_config(self, config: PushConfig) -> Json:
        return {"id": config.task_id, "pushNotificationConfig": self.webhook(config)}

    def send_params(self, message: Message, options: SendOptions, *, stream: bool) -> Json:
        return with_optional(
            {"id": message.task_id, "message": self.message(message)},
            sessionId=message.context_id,
            acceptedOutputModes=options.output_modes,
            metadata=options.metadata,
        )


WRITERS: dict[Dialect, Writer] = {Dialect.V10: Writer10(), Dialect.V03: Writer03(), Dialect.V01: Writer01()}
