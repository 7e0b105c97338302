"""The earlier turns of a run's conversation."""

from typing import Any, Literal

from msgspec import Struct, ValidationError, convert

from accounts.scope import scope
from plumbing.database import releasing_connection
from protocol.a2a.answers import answer_of
from protocol.claims import name_of
from protocol.types import Message, Part, State
from workflows.engine.leases import Lease
from workflows.models import Run
from workflows.runs.outcomes import StepError, checked_files, file_part
from workflows.runs.reading import EventQuery, read_event_logs

TASKS_REMEMBERED = 20
CHAT_HISTORY = "chat_history"  # the key, in the metadata of a context's first message, of what was said before it


class _Turn(Struct):
    role: Literal["user", "agent"]
    text: str = ""
    files: list[Any] = []


def earlier_turns(lease: Lease, message: Message) -> list[Message]:
    """What was said in the same caller's completed tasks of this context, oldest first. `message` started this run."""
    with scope(lease.account_id), releasing_connection():
        same = Run.objects.filter(context_id=lease.context_id, namespace=lease.namespace, state=State.COMPLETED)
        if lease.namespace is None:
            same = same.filter(caller=lease.caller, person=name_of(lease.options.person))
        run_ids = list(same.order_by("-created_at").values_list("pk", flat=True)[:TASKS_REMEMBERED])
        event_logs = read_event_logs([EventQuery(run_id) for run_id in reversed(run_ids)]) if run_ids else []
    first_message = event_logs[0].messages[0] if event_logs else message
    turns = _brought_along(first_message)
    for event_log in event_logs:
        for entry in event_log.entries:
            question = entry.status.message if entry.status and entry.status.state == State.INPUT_REQUIRED else None
            if said := entry.message or question:
                turns.append(said)
        turns.append(Message("agent", answer_of(event_log.task())))
    return turns


def _brought_along(message: Message) -> list[Message]:
    """Metadata of any other shape under that key is the caller's own affair."""
    try:
        turns = convert(message.metadata.get(CHAT_HISTORY, []), list[_Turn])
        return [
            Message(turn.role, [Part(text=turn.text), *map(file_part, checked_files(turn.files))]) for turn in turns
        ]
    except (ValidationError, StepError):
        return []
