"""Reading messages, tasks and events by their shape, whatever dialect was announced."""

import re
from collections.abc import Callable
from typing import Any

import pybase64

from protocol.fields import Fields
from protocol.types import (
    SETTLED,
    Artifact,
    ArtifactUpdate,
    Dialect,
    Event,
    Message,
    Part,
    State,
    Status,
    StatusUpdate,
    Task,
)

_VERSION = re.compile(r"\s*v?([0-9]+)(?:\.([0-9]+))?(?:[.-][\w.-]*)?\s*")
_DIALECTS = {"0.1": Dialect.V01, "0.2": Dialect.V03, "0.3": Dialect.V03, "1.0": Dialect.V10}
_ROLES = {"user": "user", "role_user": "user", "1": "user", "agent": "agent", "role_agent": "agent", "2": "agent"}
# ProtoJSON may give an enum by its number, which is the state's position in this list.
_STATES_BY_NUMBER = "unknown submitted working completed failed canceled input-required rejected auth-required"
_STATES = {
    **{state.value: state for state in State},
    **{str(number): State(name) for number, name in enumerate(_STATES_BY_NUMBER.split())},
    "cancelled": State.CANCELED,
    "unspecified": State.UNKNOWN,
}
_TO_STANDARD_BASE64 = str.maketrans("-_", "+/", " \t\r\n")


def read_dialect(version: str) -> Dialect | None:
    match = _VERSION.fullmatch(version)
    return _DIALECTS.get(f"{match[1]}.{match[2] or 0}") if match else None


def read_state(value: Any) -> State | None:
    if type(value) not in (str, int):
        return None
    return _STATES.get(str(value).lower().removeprefix("task_state_").replace("_", "-"))


def _read_base64(holder: Fields, name: str) -> str | None:
    """The field as standard base64. ProtoJSON also allows the URL alphabet and missing padding."""
    text = holder.typed(name, str)
    if not text:
        return text
    text = text.translate(_TO_STANDARD_BASE64).rstrip("=")
    text += "=" * (-len(text) % 4)
    try:
        pybase64.b64decode(text, validate=True)
    except ValueError:
        raise holder.invalid(name, "must be base64") from None
    return text


def _read_file(file: Fields, metadata: dict[str, Any]) -> list[Part]:
    """A 0.x file, or the `{mime_type, file_name, data}` that a popular tutorial teaches."""
    raw = _read_base64(file, "data" if file.get("bytes") is None else "bytes")
    url = file.text("uri") or file.text("url")
    if raw is None and not url:
        return []
    part = Part(
        filename=file.text("name") or file.text("fileName"), media_type=file.text("mimeType"), metadata=metadata
    )
    if raw or not url:
        part.raw = raw
    else:
        part.url = url
    return [part]


def _read_part(part: Fields) -> list[Part]:
    """Return a part for each content field that is not blank. Some peers fill the unused fields with blanks."""
    raw = part.raw
    text = part.typed("text", str)
    data = raw.get("data")
    tag = raw.get("kind") or raw.get("type")
    if text is not None and len(raw) == (2 if tag else 1):
        return [Part(text=text)]

    metadata = part.mapping("metadata")
    if type(data) is str and tag != "data" and (tag == "file" or part.get("mimeType") or part.get("fileName")):
        return _read_file(part, metadata)
    if type(data) is dict and metadata.get("data_part_compat") is True and "value" in data:
        # The official SDK wraps what a 0.3 data part cannot hold.
        data = data["value"]
        metadata = {key: value for key, value in metadata.items() if key != "data_part_compat"}

    file = part.child("file")
    files = _read_file(file, metadata) if file else []
    contents = {"data": data, "text": text, "raw": _read_base64(part, "raw"), "url": part.text("url") or None}
    names = [name for name, value in contents.items() if value not in (None, "", {})]
    if not names and not files:
        names = _blank_content(contents, tag, has_data_key="data" in raw)
    filename = part.text("filename")
    media_type = part.text("mediaType")
    others = [
        Part(filename=filename, media_type=media_type, metadata=metadata, **{name: contents[name]}) for name in names
    ]
    return files + others


def _blank_content(contents: dict[str, Any], tag: Any, *, has_data_key: bool) -> list[str]:
    """Choose which field a part means when all of them are blank. Empty if it has no content field at all."""
    present = [name for name, value in contents.items() if value is not None]
    if tag in present:
        return [tag]
    if present:
        return present[:1]
    # A null with nothing beside it is the user's data.
    return ["data"] if has_data_key else []


def _read_parts(holder: Fields) -> list[Part]:
    parts: list[Part] = []
    for part in holder.children("parts"):
        found = _read_part(part)
        if not found and holder.strict:
            raise part.invalid("", "must hold text, data or a file")
        parts += found
    if not parts and holder.strict:
        raise holder.invalid("parts", "must hold at least one part")
    return parts


def read_message(message: Fields) -> Message:
    given = message.get("role")
    role = _ROLES.get(str(given).lower()) if type(given) in (str, int) else None
    if role is None and message.strict:
        raise message.invalid("role", "must be the user's or the agent's (ROLE_USER, or user before 1.0)")
    return Message(
        role=role or "agent",
        parts=_read_parts(message),
        id=message.id("messageId"),
        task_id=message.id("taskId"),
        context_id=message.id("contextId"),
        metadata=message.mapping("metadata"),
        extensions=message.texts("extensions"),
        reference_task_ids=message.ids("referenceTaskIds"),
    )


def _read_artifact(artifact: Fields, index: int) -> Artifact:
    return Artifact(
        id=artifact.id("artifactId") or str(index),
        parts=_read_parts(artifact),
        name=artifact.text("name"),
        description=artifact.text("description"),
        metadata=artifact.mapping("metadata"),
        extensions=artifact.texts("extensions"),
    )


def _read_status(holder: Fields) -> Status:
    status = holder.child("status")
    if status is None:  # the bare name of a state
        return Status(read_state(holder.get("status")) or State.UNKNOWN)
    state = read_state(status.get("state")) or State.UNKNOWN
    return Status(state, _read_status_message(status), status.text("timestamp"))


def _read_status_message(status: Fields) -> Message | None:
    """Some servers give plain text in place of a message."""
    message = status.child("message")
    if message:
        return read_message(message)
    text = status.text("message")
    return Message("agent", [Part(text=text)]) if text else None


def _read_task(task: Fields) -> Task:
    artifacts = None
    history = None
    if task.get("artifacts") is not None:
        artifacts = [_read_artifact(artifact, index) for index, artifact in enumerate(task.children("artifacts"))]
    if task.get("history") is not None:
        history = [read_message(message) for message in task.children("history")]
    return Task(
        id=task.id("id") or task.id("taskId"),
        context_id=task.id("contextId") or task.id("sessionId"),
        status=_read_status(task),
        artifacts=artifacts,
        history=history,
        metadata=task.mapping("metadata"),
    )


def _read_status_update(update: Fields) -> StatusUpdate:
    task_id = update.id("taskId") or update.id("id")
    status = _read_status(update)
    may_be_final = status.state not in SETTLED or update.get("final") is not False
    return StatusUpdate(status, task_id, update.id("contextId"), update.mapping("metadata"), may_be_final)


def _read_artifact_update(update: Fields) -> ArtifactUpdate:
    artifact = update.section("artifact")
    index = artifact.integer("index") or 0
    return ArtifactUpdate(
        artifact=_read_artifact(artifact, index),
        append=update.flag("append") or artifact.flag("append"),
        last_chunk=update.flag("lastChunk") or artifact.flag("lastChunk"),
        index=index,
        task_id=update.id("taskId") or update.id("id"),
        context_id=update.id("contextId"),
        metadata=update.mapping("metadata"),
    )


_READERS_BY_WRAPPER: dict[str, Callable[[Fields], Event]] = {
    "task": _read_task,
    "statusUpdate": _read_status_update,
    "artifactUpdate": _read_artifact_update,
    "message": read_message,
}


def read_event(value: Any) -> Event | None:
    """Read the event in a peer's result. Returns None if the result has no event's shape."""
    if type(value) is not dict:
        return None
    event = Fields(value)
    if event.child("artifact"):
        return _read_artifact_update(event)
    if event.child("status") or read_state(event.text("status")):
        is_update = value.get("kind") == "status-update" or event.get("final") is not None or event.get("id") is None
        if is_update and not event.get("artifacts"):
            return _read_status_update(event)
        return _read_task(event)
    if event.typed("parts", list) is not None:
        return read_message(event)
    for name, read in _READERS_BY_WRAPPER.items():
        inner = event.child(name)
        if inner:
            return read(inner)
    return None
