"""What a tool call can come to: a result, questions to answer first, or a task to follow."""

from msgspec import Struct

from protocol.errors import CallError
from protocol.failures import excerpt
from protocol.fields import Fields
from protocol.mcp.content import read_content
from protocol.mcp.elicitation import ELICITATION, Elicitation, read_elicitation
from protocol.mcp.names import OUTCOME_UNKNOWN_KEY
from protocol.types import Part


class ToolResult(Struct):
    parts: list[Part]
    is_error: bool
    is_in_doubt: bool  # another Dragoman says that the tool may have taken effect despite its error


class InputRequired(Struct):
    """The call is to be sent again, with the answers and `request_state`."""

    questions: dict[str, Elicitation]  # by the key of each answer
    request_state: str | None = None


class ToolTask(Struct):
    """A task that has no result, or none yet."""

    id: str
    status: str
    message: str
    poll_seconds: float | None
    questions: dict[str, Elicitation]


Reply = ToolResult | InputRequired | ToolTask


def read_reply(result: Fields) -> Reply:
    """Read the result of `tools/call`."""
    result_type = result.text("resultType") or "complete"
    if result_type == "input_required":
        return InputRequired(_read_questions(result), result.typed("requestState", str))
    if result_type == "task":
        return read_task(result)
    if result_type != "complete":
        raise CallError("bad_reply", f"The server gave a result of the unknown type {excerpt(result_type)!r}.")
    if result.mapping("task") and result.get("content") is None:  # as 2025-11-25 has it
        return read_task(result.section("task"))
    return read_result(result)


def read_task(task: Fields) -> ToolTask:
    task_id = task.id("taskId")
    if not task_id or not task_id.isprintable():
        raise CallError("bad_reply", "The server gave a task with no usable id.")
    interval = task.integer("pollIntervalMs") or task.integer("pollInterval")
    return ToolTask(
        id=task_id,
        status=task.text("status"),
        message=excerpt(task.section("error").text("message") or task.text("statusMessage")),
        poll_seconds=interval / 1000 if interval else None,
        questions=_read_questions(task),
    )


def _read_questions(holder: Fields) -> dict[str, Elicitation]:
    questions = {}
    for key, value in holder.mapping("inputRequests").items():
        request = Fields(value if isinstance(value, dict) else {})
        method = request.text("method")
        if method != ELICITATION:
            raise CallError("bad_reply", f"The tool needs {excerpt(method)!r}, which Dragoman does not offer.")
        questions[key] = read_elicitation(request.section("params"))
    return questions


def read_result(result: Fields) -> ToolResult:
    structured = result.get("structuredContent")
    blocks = result.typed("content", list)
    if structured is None and blocks is None and not result.flag("isError"):
        raise CallError("bad_reply", "The tool's result has no content.")
    parts = [] if structured is None else [Part(data=structured)]
    parts += read_content(result.children("content"))
    return ToolResult(parts, result.flag("isError"), result.section("_meta").flag(OUTCOME_UNKNOWN_KEY))
