"""A caller's tasks: finding, reading and listing them. A task is a view of a run."""

import base64
from contextlib import suppress
from datetime import UTC, datetime
from itertools import accumulate
from uuid import UUID, uuid5

from django.conf import settings
from django.db.models import Q
from msgspec.structs import replace

from accounts.scope import all_accounts
from hosted.a2a.calls import Call
from hosted.repeats import note_if_erased
from plumbing import log_ids
from plumbing.batching import reader
from protocol.a2a.operations import ListTasks
from protocol.errors import Code, ProtocolError
from protocol.types import Dialect, Task, TaskPage
from workflows.models import Run
from workflows.runs import events
from workflows.runs.payload_storage import PayloadLost
from workflows.runs.reading import EventLog, EventQuery, load, load_async, peek_at_events


def run_id_for_task(namespace: UUID, task_id: str) -> UUID:
    """The run's id for a task id that the caller chose, as callers do in A2A 0.1."""
    return uuid5(namespace, f"task {task_id}")


async def look_up(call: Call, task_id: str) -> EventLog | None:
    namespace = call.principal.namespace
    candidates = [run_id_for_task(namespace, task_id)]
    with suppress(ValueError):
        candidates.insert(0, UUID(task_id))
    for run_id in candidates:
        event_log = await reader.ask(peek_at_events, EventQuery(run_id))
        note_if_erased(call, event_log)
        if event_log.namespace == namespace and event_log.task_id == task_id:
            if task_id != str(run_id):
                call.binding.adopt(Dialect.V01)
            log_ids.add(run_id=run_id, task_id=task_id)
            return await load_async(event_log, EventQuery(run_id))
    return None


async def find(call: Call, task_id: str) -> EventLog:
    event_log = await look_up(call, task_id)
    if event_log:
        return event_log
    raise ProtocolError(Code.TASK_NOT_FOUND, f"There is no task {task_id}.")


def shortened(task: Task, history_length: int | None) -> Task:
    """The task with only the last `history_length` messages of its history."""
    if history_length is None:
        return task
    if not history_length:
        return replace(task, history=None)
    return replace(task, history=(task.history or [])[-history_length:])


@all_accounts()
def page(namespace: UUID, wanted: ListTasks) -> TaskPage:
    """One page of a caller's tasks, newest change first.

    The namespace already implies the account. Filtering by account too would make the count read rows, not an index.
    """
    matching = Run.objects.filter(namespace=namespace)
    if wanted.context_id:
        matching = matching.filter(context_id=wanted.context_id)
    if wanted.state:
        matching = matching.filter(state=wanted.state)
    if wanted.changed_after:
        matching = matching.filter(changed_at__gte=wanted.changed_after)
    following = Q()
    total = None
    if wanted.page_token:
        following, total = _read_token(wanted.page_token)
    rest = matching.filter(following).order_by("-changed_at", "-id")
    rows = list(rest.values_list("id", "changed_at")[: wanted.page_size + 1])
    if total is None:
        total = matching.count() if len(rows) > wanted.page_size else len(rows)
    queries = [EventQuery(run_id, artifacts=wanted.include_artifacts) for run_id, _ in rows[: wanted.page_size]]
    shown = _within_reply_limit(queries)
    tasks = []
    for event_log in shown:
        task = shortened(event_log.a2a_task(), wanted.history_length)
        if wanted.include_artifacts:
            task.artifacts = task.artifacts or []
        else:
            task.artifacts = None
        tasks.append(task)
    token = _write_token(*rows[len(shown) - 1], total) if len(rows) > len(shown) else ""
    return TaskPage(tasks, token, wanted.page_size, total)


def _within_reply_limit(queries: list[EventQuery]) -> list[EventLog]:
    """The first tasks that fit in one reply. The first task is included whatever its size."""
    event_logs = peek_at_events(queries)
    running_totals = accumulate(event_log.size for event_log in event_logs)
    count = sum(total <= settings.LIMIT_REPLY_BYTES for total in running_totals)
    return list(map(_load_for_list, event_logs[: max(count, 1)], queries))


def _load_for_list(event_log: EventLog, query: EventQuery) -> EventLog:
    """A task with a lost payload is listed with its state alone, so that it does not hide the others."""
    try:
        return load(event_log, query)
    except PayloadLost as error:
        event_log.entries = [events.status_entry(event_log.state, str(error))]
        return event_log


def _write_token(run_id: UUID, changed_at: datetime, total: int) -> str:
    place = f"{run_id.hex} {changed_at.isoformat(timespec='microseconds')} {total}"
    return base64.urlsafe_b64encode(place.encode()).decode().rstrip("=")


def _read_token(token: str) -> tuple[Q, int]:
    """The filter for the next page, and the total. The token holds the total so that pages need not recount."""
    try:
        run_id, moment, total = base64.urlsafe_b64decode(token + "==").decode().split(" ")
        changed_at = datetime.strptime(moment, "%Y-%m-%dT%H:%M:%S.%f%z").astimezone(UTC)
        if not 0 <= int(total) < 2**31:
            raise ValueError
        is_after_last = Q(changed_at__lt=changed_at) | Q(id__lt=UUID(run_id))
        return Q(changed_at__lte=changed_at) & is_after_last, int(total)
    except (ValueError, OverflowError):
        raise ProtocolError(Code.INVALID_PARAMS, "pageToken is not one that we gave.", field="pageToken") from None
