"""What a client can ask of an agent, whatever the dialect and binding."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from protocol.types import Message, PushConfig, State


class Send(Struct):
    """Answered with a Task or a Message; with `stream`, with events."""

    message: Message  # in 0.1 its task_id and context_id are the request's `id` and `sessionId`
    stream: bool = False
    wait: bool = True
    history_length: int | None = None
    push: PushConfig | None = None
    metadata: dict[str, Any] = {}
    output_modes: list[str] = []


class GetTask(Struct):
    task_id: str
    history_length: int | None = None


class ListTasks(Struct):
    """Answered with a TaskPage."""

    context_id: str = ""
    state: State | None = None
    changed_after: datetime | None = None
    page_size: int = 50
    page_token: str = ""
    history_length: int | None = None
    include_artifacts: bool = False


class CancelTask(Struct):
    task_id: str


class Subscribe(Struct):
    task_id: str


class SetPush(Struct):
    config: PushConfig


class GetPush(Struct):
    task_id: str
    config_id: str = ""  # the older dialects may leave it out


class ListPush(Struct):
    """Answered with a list of PushConfig."""

    task_id: str


class DeletePush(Struct):
    """Answered with None."""

    task_id: str
    config_id: str


class GetExtendedCard(Struct):
    """Answered with a card document."""


Operation = (
    Send | GetTask | ListTasks | CancelTask | Subscribe | SetPush | GetPush | ListPush | DeletePush | GetExtendedCard
)
