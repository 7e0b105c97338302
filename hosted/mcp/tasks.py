"""A run as an MCP task: the extension of 2026-07-28, and the tasks that 2025-11-25 has built in."""

from accounts.scope import scope
from hosted.following import status_of
from hosted.mcp import questions, results, runs
from hosted.mcp.calls import Call
from hosted.mcp.questions import Question
from plumbing.database import in_thread
from protocol.errors import Code, ProtocolError
from protocol.mcp.names import TASKS_EXTENSION, ErrorCode, Json
from protocol.mcp.server import BadRequest
from protocol.types import INTERRUPTED, TERMINAL, State
from workflows.models import Run
from workflows.runs.reading import EventLog

BUILT_IN_VERSION = "2025-11-25"
RELATED_TASK_KEY = "io.modelcontextprotocol/related-task"
POLL_MILLISECONDS = 1000
# The error codes of a run that crashed. Any other failure is an outcome of the tool.
CRASHES = ("exception", "internal_error", "worker_lost")

_BUILT_IN_STATUSES = {
    **dict.fromkeys(TERMINAL, "failed"),
    **dict.fromkeys(INTERRUPTED, "input_required"),
    State.COMPLETED: "completed",
    State.CANCELED: "cancelled",
}


def describe(call: Call, event_log: EventLog, status: str = "working") -> Json:
    """The fields that a task has in any status."""
    statuses = [entry.status for entry in event_log.entries if entry.status]
    created_at = statuses[0].timestamp
    task: Json = {
        "taskId": event_log.task_id,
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


async def find(call: Call) -> EventLog:
    if call.client.is_stateless and not call.client.takes_tasks:
        required: Json = {"requiredCapabilities": {"extensions": {TASKS_EXTENSION: {}}}}
        message = f"Declare the extension {TASKS_EXTENSION} to use tasks."
        raise BadRequest(ErrorCode.MISSING_CLIENT_CAPABILITY, message, required)
    return await runs.find(call, call.posted.params.id("taskId", required=True))


def _key_of(question: Question) -> str:
    """A key of a task's input requests may never be used twice."""
    return f"question-{question.number}"


async def get(call: Call) -> Json:
    event_log = await find(call)
    status = status_of(event_log.entries)
    question = questions.question_to_elicit(call, event_log)
    if question:
        requests = {_key_of(question): question.elicitation(call.client.version)}
        return describe(call, event_log, "input_required") | {"inputRequests": requests}
    if status.state == State.CANCELED:
        return describe(call, event_log, "cancelled")
    if status.state == State.FAILED and await in_thread(_has_crashed, call, event_log):
        error = {"code": ErrorCode.INTERNAL_ERROR, "message": results.status_text(status)}
        return describe(call, event_log, "failed") | {"error": error}
    if status.state in TERMINAL | INTERRUPTED:  # a question that the client cannot show is the call's result
        result = results.tool_result(call, event_log) | {"resultType": "complete"}
        return describe(call, event_log, "completed") | {"result": result}
    return describe(call, event_log)


def _has_crashed(call: Call, event_log: EventLog) -> bool:
    with scope(call.account.pk):
        return Run.objects.filter(pk=event_log.run_id, error_code__in=CRASHES).exists()


async def update(call: Call) -> Json:
    """A response to a question that no longer stands is ignored, so an update can be retried."""
    event_log = await find(call)
    question = questions.question_in(event_log)
    responses = call.posted.input_responses()
    response = responses.get(_key_of(question)) if question else None
    if question and response and await questions.answer_with_form(call, event_log, question, response) is None:
        raise response.invalid("content", "must hold an answer")
    return {}


async def cancel(call: Call) -> Json:
    await runs.cancel(call, await find(call))
    return {}


def _describe_built_in(call: Call, event_log: EventLog) -> Json:
    return describe(call, event_log, _BUILT_IN_STATUSES.get(status_of(event_log.entries).state, "working"))


async def get_built_in(call: Call) -> Json:
    return _describe_built_in(call, await find(call))


async def cancel_built_in(call: Call) -> Json:
    event_log = await find(call)
    state = status_of(event_log.entries).state
    if state in TERMINAL:
        raise ProtocolError(Code.TASK_NOT_CANCELABLE, f"The task is {state} already, so it cannot be canceled.")
    return _describe_built_in(call, await runs.cancel(call, event_log))
