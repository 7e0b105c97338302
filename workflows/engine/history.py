"""The earlier turns of a run's conversation."""

from accounts.scope import scope
from plumbing.database import releasing_connection
from protocol.a2a.answers import answer_of
from protocol.claims import name_of
from protocol.types import Message, State
from workflows.engine.leases import Lease
from workflows.models import Run
from workflows.runs.reading import EventQuery, read_event_logs

TASKS_REMEMBERED = 20


def earlier_turns(lease: Lease) -> list[Message]:
    """What was said in the same caller's completed tasks of this context, oldest first."""
    with scope(lease.account_id), releasing_connection():
        same = Run.objects.filter(context_id=lease.context_id, namespace=lease.namespace, state=State.COMPLETED)
        if lease.namespace is None:
            same = same.filter(caller=lease.caller, person=name_of(lease.options.person))
        run_ids = list(same.order_by("-created_at").values_list("pk", flat=True)[:TASKS_REMEMBERED])
        event_logs = read_event_logs([EventQuery(run_id) for run_id in reversed(run_ids)]) if run_ids else []
    turns = []
    for event_log in event_logs:
        for entry in event_log.entries:
            question = entry.status.message if entry.status and entry.status.state == State.INPUT_REQUIRED else None
            if said := entry.message or question:
                turns.append(said)
        turns.append(Message("agent", answer_of(event_log.task())))
    return turns
