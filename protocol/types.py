"""The one set of A2A types. Every dialect is read into these and written from them.

Runs store them by field name (`msgspec.to_builtins`), so a renamed field needs a migration.
"""

import json
from enum import StrEnum
from typing import Any

from msgspec import UNSET, Struct, to_builtins


class Dialect(StrEnum):
    V01 = "0.1"
    V03 = "0.3"  # 0.2 has the same shapes
    V10 = "1.0"


class State(StrEnum):
    SUBMITTED = "submitted"
    WORKING = "working"
    INPUT_REQUIRED = "input-required"
    AUTH_REQUIRED = "auth-required"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELED = "canceled"
    REJECTED = "rejected"
    UNKNOWN = "unknown"


TERMINAL = frozenset({State.COMPLETED, State.FAILED, State.CANCELED, State.REJECTED})
INTERRUPTED = frozenset({State.INPUT_REQUIRED, State.AUTH_REQUIRED})
SETTLED = TERMINAL | INTERRUPTED

# The media type of the part of a question that holds the answer's JSON Schema.
SCHEMA_MEDIA_TYPE = "application/schema+json"


class Part(Struct, omit_defaults=True):
    """Exactly one of `text`, `data`, `raw` (standard base64) and `url`."""

    text: str | None = None
    data: Any = UNSET
    raw: str | None = None
    url: str | None = None
    filename: str = ""
    media_type: str = ""
    metadata: dict[str, Any] = {}

    @property
    def is_data(self) -> bool:
        return self.data is not UNSET

    @property
    def is_file(self) -> bool:
        return self.raw is not None or self.url is not None


class Message(Struct, omit_defaults=True):
    role: str  # "user" or "agent"
    parts: list[Part]
    id: str = ""  # empty in 0.1, which has no message ids
    task_id: str = ""
    context_id: str = ""
    metadata: dict[str, Any] = {}
    extensions: list[str] = []
    reference_task_ids: list[str] = []


class Artifact(Struct, omit_defaults=True):
    id: str
    parts: list[Part]
    name: str = ""
    description: str = ""
    metadata: dict[str, Any] = {}
    extensions: list[str] = []


class Status(Struct, omit_defaults=True):
    state: State
    message: Message | None = None
    timestamp: str = ""  # ours are ISO 8601 in UTC, ending in Z; a peer's is never parsed


class Task(Struct, omit_defaults=True):
    """`artifacts` and `history` are left off the wire when None."""

    id: str
    context_id: str
    status: Status
    artifacts: list[Artifact] | None = None
    history: list[Message] | None = None
    metadata: dict[str, Any] = {}


class StatusUpdate(Struct, omit_defaults=True):
    status: Status
    task_id: str = ""
    context_id: str = ""
    metadata: dict[str, Any] = {}
    may_be_final: bool = True  # before 1.0, a server can deny that a settled status is the last of its stream

    @property
    def is_final(self) -> bool:
        return self.may_be_final and self.status.state in SETTLED


class ArtifactUpdate(Struct, omit_defaults=True):
    artifact: Artifact
    append: bool = False
    last_chunk: bool = False
    index: int = 0  # the artifact's place in its task, which is how 0.1 names it
    task_id: str = ""
    context_id: str = ""
    metadata: dict[str, Any] = {}


Event = Task | Message | StatusUpdate | ArtifactUpdate


class SendOptions(Struct, omit_defaults=True):
    """What a request says besides its message."""

    metadata: dict[str, Any] = {}
    output_modes: list[str] = []  # the media types that the caller accepts
    extensions: list[str] = []  # the URIs that it switches on
    stream: bool = False  # whether it reads each change as it comes


class PushConfig(Struct, omit_defaults=True):
    url: str
    id: str = ""
    task_id: str = ""
    token: str = ""
    scheme: str = ""
    credentials: str = ""


class TaskPage(Struct):
    tasks: list[Task]
    next_page_token: str
    page_size: int
    total_size: int


def part_of(value: Any) -> Part:
    """Make a text part of a string, and a data part of any other value."""
    return Part(text=value) if isinstance(value, str) else Part(data=value)


def same_parts(one: Message, other: Message) -> bool:
    """Compare two messages' parts as JSON, in which `true` differs from 1."""
    return _parts_as_json(one) == _parts_as_json(other)


def _parts_as_json(message: Message) -> str:
    return json.dumps(to_builtins(message.parts), sort_keys=True)


def text_of(parts: list[Part]) -> str:
    return "\n".join(part.text for part in parts if part.text)


def all_data(parts: list[Part]) -> list[Any]:
    return [part.data for part in parts if part.is_data]


def data_of(parts: list[Part]) -> Any:
    """The value of the only data part, a list of the values of several, or UNSET."""
    values = all_data(parts)
    if not values:
        return UNSET
    return values[0] if len(values) == 1 else values


def words_of(parts: list[Part]) -> str:
    """Text, data and the names of files, for a person to read."""
    return "\n".join(filter(None, map(_describe_part, parts)))


def _describe_part(part: Part) -> str | None:
    if part.is_file:
        return f"[file {part.filename or part.media_type}]"
    if part.is_data:
        return json.dumps(part.data, ensure_ascii=False)
    return part.text
