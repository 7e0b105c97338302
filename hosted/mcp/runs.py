"""Finding and canceling a caller's runs."""

import asyncio
from contextlib import suppress
from uuid import UUID

from accounts.scope import scope
from hosted.mcp.calls import Call
from hosted.repeats import note_if_erased
from plumbing import log_ids
from plumbing.batching import reader, writer
from plumbing.database import in_thread
from plumbing.errors import Conflict
from protocol.errors import Code, ProtocolError
from workflows.models import Run
from workflows.runs import actions
from workflows.runs.reading import EventLog, EventQuery, closing, load_async, peek_at_events, read_event_log


async def find(call: Call, task_id: str) -> EventLog:
    try:
        query = EventQuery(UUID(task_id))
    except ValueError:
        raise not_found(task_id) from None
    event_log = await reader.ask(peek_at_events, query)
    note_if_erased(call, event_log)
    if event_log.namespace != call.principal.namespace or event_log.task_id != task_id:
        raise not_found(task_id)
    log_ids.add(run_id=query.run_id, task_id=task_id)
    return await load_async(event_log, query)


def not_found(task_id: str) -> ProtocolError:
    return ProtocolError(Code.TASK_NOT_FOUND, f"There is no task {task_id[:80]!r}.")


def stop(account_id: int, run_id: UUID) -> None:
    """Cancel a run, unless it has ended or was never stored."""
    with scope(account_id), suppress(Conflict, Run.DoesNotExist):
        actions.stop_run(run_id)


async def cancel(call: Call, event_log: EventLog) -> EventLog:
    await in_thread(stop, call.account.pk, event_log.run_id)
    return await read_event_log(EventQuery(event_log.run_id))


def cancel_if_abandoned(call: Call, run_id: UUID) -> None:
    """Cancel the run if this request ends with no answer. Hanging up is how a client of 2026-07-28 cancels a call."""

    def on_end(request_task: asyncio.Task[None]) -> None:
        if not call.is_answered and not closing.is_set():
            writer.submit(_stop_all, (call.account.pk, run_id))  # it queues behind the write that stores the run

    request_task = asyncio.current_task()
    assert request_task
    request_task.add_done_callback(on_end)


def _stop_all(runs: list[tuple[int, UUID]]) -> None:
    for account_id, run_id in runs:
        stop(account_id, run_id)
