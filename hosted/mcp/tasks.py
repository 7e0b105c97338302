"""A run as an MCP task: the extension of 2026-07-28, and the tasks that 2025-11-25 has built in.

A question that the client cannot show as a form is the task's result. A task that has ended must stay as it is, so the
rest of the run is another task, whose id is the run's with the number of such questions so far.
"""

from dataclasses import replace

from accounts.scope import scope
from hosted.following import status_of
from hosted.mcp import questions, results, runs
from hosted.mcp.calls import Call
from plumbing.database import in_thread
from protocol.errors import Code, ProtocolError
from protocol.mcp.names import TASKS_EXTENSION, ErrorCode, Json
from protocol.mcp.server import BadRequest
from protocol.types import SETTLED, State
from workflows.models import Run
from workflows.runs.questions import rounds_of
from workflows.runs.reading import EventLog

BUILT_IN_VERSION = "2025-11-25"
RELATED_TASK_KEY = "io.modelcontextprotocol/related-task"
POLL_MILLISECONDS = 1000
# The error codes of a run that crashed. Any other failure is an outcome of the tool.
CRASHES = ("exception", "internal_error", "worker_lost")

_BUILT_IN_ENDINGS = {State.COMPLETED: "completed", State.CANCELED: "cancelled"}  # any other is "failed"


def _places_of_endings(call: Call, event_log: EventLog) -> list[int]:
    """Where among the run's entries a question has ended one of the client's tasks."""
    return [place for place, status in rounds_of(event_log).items() if not questions.can_elicit(call, status)]


def has_ended(call: Call, event_log: EventLog) -> bool:
    status = status_of(event_log.entries)
    return status.state in SETTLED and not questions.can_elicit(call, status)


def id_of(call: Call, event_log: EventLog) -> str:
    """The id of the task to which the run's last status belongs."""
    last_place = max(place for place, entry in enumerate(event_log.entries) if entry.status)
    earlier_tasks = sum(place < last_place for place in _places_of_endings(call, event_log))
    return f"{event_log.task_id}.{earlier_tasks}" if earlier_tasks else event_log.task_id


def describe(call: Call, event_log: EventLog, status: str = "working") -> Json:
    """The fields that a task has in any status."""
    statuses = [entry.status for entry in event_log.entries if entry.status]
    created_at = statuses[0].timestamp
    task: Json = {
        "taskId": id_of(call, event_log),
        "status": status,
        "createdAt": created_at,
        "lastUpdatedAt": statuses[-1].timestamp or created_at,
    }
    text = results.status_text(statuses[-1])
    if text:
        task["statusMessage"] = text
    days = call.account.retention_days
    lifetime = None if days is None else days * 86_400_000
    if call.client.is_stateless:
        return task | {"ttlMs": lifetime, "pollIntervalMs": POLL_MILLISECONDS}
    return task | {"ttl": lifetime, "pollInterval": POLL_MILLISECONDS}


def require(call: Call) -> None:
    """Refuse a client that has not declared the extension."""
    if call.client.takes_tasks:
        return
    if not call.client.is_stateless:
        message = f"This tool must be called as a task, which needs MCP {BUILT_IN_VERSION} or later."
        raise ProtocolError(Code.METHOD_NOT_FOUND, message)
    required: Json = {"requiredCapabilities": {"extensions": {TASKS_EXTENSION: {}}}}
    message = f"This request needs tasks. Declare the extension {TASKS_EXTENSION}."
    raise BadRequest(ErrorCode.MISSING_CLIENT_CAPABILITY, message, required)


async def find(call: Call) -> EventLog:
    """The run's events, up to the end of the task that the request names."""
    if call.client.is_stateless:
        require(call)
    task_id = call.posted.params.id("taskId", required=True)
    run_id, _, earlier_tasks = task_id.partition(".")
    event_log = await runs.find(call, run_id)
    endings = {str(number): place for number, place in enumerate(_places_of_endings(call, event_log))}
    place = endings.get(earlier_tasks or "0")
    if place is not None:
        event_log = replace(event_log, entries=event_log.entries[: place + 1])
    if id_of(call, event_log) != task_id:
        raise runs.not_found(task_id)
    return event_log


async def get(call: Call) -> Json:
    event_log = await find(call)
    status = status_of(event_log.entries)
    asked = questions.questions_to_elicit(call, event_log)
    if asked:
        requests = {question.key_in_task: question.elicitation(call.client.version) for question in asked}
        return describe(call, event_log, "input_required") | {"inputRequests": requests}
    if status.state == State.CANCELED:
        return describe(call, event_log, "cancelled")
    if status.state == State.FAILED and await in_thread(_has_crashed, call, event_log):
        error = {"code": ErrorCode.INTERNAL_ERROR, "message": results.status_text(status)}
        return describe(call, event_log, "failed") | {"error": error}
    if status.state in SETTLED:
        result = results.tool_result(call, event_log) | {"resultType": "complete"}
        return describe(call, event_log, "completed") | {"result": result}
    return describe(call, event_log)


def _has_crashed(call: Call, event_log: EventLog) -> bool:
    with scope(call.account.pk):
        return Run.objects.filter(pk=event_log.run_id, error_code__in=CRASHES).exists()


async def update(call: Call) -> Json:
    """A response to a question that no longer stands is ignored, so an update can be retried."""
    event_log = await find(call)
    responses = call.posted.input_responses()
    for question in questions.questions_to_elicit(call, event_log):
        response = responses.get(question.key_in_task)
        if response and await questions.answer_with_form(call, event_log, question, response) is None:
            raise response.invalid("content", "must hold an answer")
    return {}


async def cancel(call: Call) -> Json:
    event_log = await find(call)
    if not has_ended(call, event_log):
        await runs.cancel(call, event_log)
    return {}


def _describe_built_in(call: Call, event_log: EventLog) -> Json:
    state = status_of(event_log.entries).state
    if has_ended(call, event_log):
        return describe(call, event_log, _BUILT_IN_ENDINGS.get(state, "failed"))
    return describe(call, event_log, "input_required" if state == State.INPUT_REQUIRED else "working")


async def get_built_in(call: Call) -> Json:
    return _describe_built_in(call, await find(call))


async def cancel_built_in(call: Call) -> Json:
    event_log = await find(call)
    if has_ended(call, event_log):
        raise ProtocolError(Code.TASK_NOT_CANCELABLE, "The task has ended already, so it cannot be canceled.")
    return _describe_built_in(call, await runs.cancel(call, event_log))
