"""Closing what a step leaves open when it fails or is canceled: remote tasks, audit records, slots and questions.

This works from the records alone, so it is the same whether or not the step had a thread at the time.
"""

import time
from concurrent.futures import wait
from datetime import UTC, datetime
from functools import partial

from audit.previews import masked
from audit.records import OutboundUpdate
from plumbing.threads import spawn
from protocol.errors import CallError
from protocol.mcp.client.results import ToolTask
from protocol.types import TERMINAL, State
from registry import delegation
from registry.agent_client import AgentClient
from registry.channels import outbox
from registry.directory import find
from registry.http.connections import deadline_in
from registry.mcp_client import McpClient
from registry.models import McpServer
from workflows.engine import mcp_sessions, queueing
from workflows.engine.execution import Execution
from workflows.engine.leases import StepRecord
from workflows.models import InboxItem
from workflows.runs.outcomes import Failure
from workflows.runs.spending import Spending
from workflows.runs.step_state import RetryState, StepState

CANCEL_SECONDS = 5
CANCELED = Failure("canceled", "It was canceled.")


def clean_up(execution: Execution, failed: StepRecord | None = None, failure: Failure = CANCELED) -> None:
    """Close what a failed step left open, and cancel the steps inside it. With no step, cancel all that are open."""
    cancel_steps(execution, f"{failed.path}/" if failed else "", failed)
    if failed:
        _close(execution, failed.state, State.FAILED, f"{failure.code}: {failure.message}")


def cancel_steps(execution: Execution, prefix: str, failed: StepRecord | None = None) -> None:
    """Cancel the open steps whose paths start with `prefix`, and their remote tasks along with that of `failed`."""
    inside = [record for path, record in list(execution.open.items()) if path.startswith(prefix)]
    _cancel_remote_tasks(execution, [*inside, failed] if failed else inside)
    for record in inside:
        _close(execution, record.state, State.CANCELED, "")
        record.status = "canceled"
        record.error = Failure(CANCELED.code, CANCELED.message, step=record.path)
        del execution.open[record.path]
        execution.journal.put_step(record)


def _cancel_remote_tasks(execution: Execution, records: list[StepRecord]) -> None:
    states = [record.state for record in records if record.state.retry_state and record.state.retry_state.task_id]
    if not states:
        return
    execution.journal.save()  # which proves that the lease is still ours
    for cancel in wait([spawn(partial(_cancel_remote_task, execution, state)) for state in states]).done:
        cancel.result()


def _cancel_remote_task(execution: Execution, state: StepState) -> None:
    remote = state.retry_state
    assert remote
    cancel = _cancel_tool_task if remote.tool_call else partial(_cancel_agent_task, spending=state.spending)
    for pause in (0, 1):
        time.sleep(pause)
        try:
            with delegation.acting_for(lambda: execution.caller_token):
                is_over = cancel(execution, remote)
        except CallError as error:
            state.cancel_error = _screened(execution, remote, error.message)
            if error.retryable:
                continue
        else:
            state.cancel_error = ""
            # Any other task is kept, so that a retry goes back to it and does not start a second.
            if is_over:
                state.retry_state = remote.after_call()
        return


def _screened(execution: Execution, remote: RetryState, error: str) -> str:
    catalog = execution.catalog
    peer = catalog.mcp_servers.get(remote.tool_call.server) if remote.tool_call else catalog.agents.get(remote.agent)
    guardrails = [*execution.lease.options.guardrails, *(peer.spec.guardrails if peer else ())]
    return catalog.guard(guardrails).replies.excerpt(error)


def _cancel_agent_task(execution: Execution, remote: RetryState, spending: Spending | None) -> bool:
    """Whether the task has ended without a result."""
    client = AgentClient(execution.catalog, remote.agent, deadline_in(CANCEL_SECONDS)).client
    task = client.cancel(remote.task_id)
    if spending:
        with execution.journal.lock:
            spending.take_report(task)
    return task.status.state in TERMINAL - {State.COMPLETED}


def _cancel_tool_task(execution: Execution, remote: RetryState) -> bool:
    """Whether the task has ended without a result."""
    call = remote.tool_call
    assert call
    server = find(execution.catalog.mcp_servers, McpServer.kind, call.server)
    session = mcp_sessions.session_of(call, server)
    with McpClient(execution.catalog, server, deadline_in(CANCEL_SECONDS), session=session) as client:
        client.cancel_task(remote.task_id)
        call.cancel_requested = True
        task = client.get_task(remote.task_id)
    return isinstance(task, ToolTask) and task.status in ("cancelled", "failed")


def _close(execution: Execution, state: StepState, status: State, error: str) -> None:
    if state.sending:
        state.sending = False
        state.retry_state = state.retry_state or RetryState()
        state.retry_state.outcome_unknown = True
    if state.invocation:
        if state.cancel_error:
            error = f"{error} The remote task could not be canceled: {state.cancel_error}".strip()
        update = OutboundUpdate(id=state.invocation, status=status, error=masked(error), ended_at=datetime.now(UTC))
        execution.journal.put_charged_update(update, state.spending)
        state.invocation = ""
    queueing.leave(execution, state)
    if state.inbox_item:
        withdraw_item(execution, state.inbox_item)
    if state.active_question:
        execution.active_question = None
    if state.inbox_item or state.active_question:
        state.inbox_item = ""
        state.active_question = ""
        execution.report()
        execution.wake_threads()


def withdraw_item(execution: Execution, item_id: str) -> None:
    """Withdraw an inbox item unless it has been decided, and in either case the messages that still announce it."""

    def update() -> None:
        InboxItem.objects.filter(pk=item_id, state=InboxItem.State.OPEN).update(state=InboxItem.State.WITHDRAWN)
        outbox.withdraw(execution.lease.run_id, item_id)

    with execution.journal.lock:
        execution.journal.edit().extras.append(update)
