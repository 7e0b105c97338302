"""What a tool call can come to: a result, questions to answer first, or a task to follow."""

from typing import Any
from urllib.parse import unquote

import pybase64
from msgspec import Struct

from protocol.errors import CallError
from protocol.failures import excerpt
from protocol.fields import Fields
from protocol.mcp.names import OUTCOME_UNKNOWN_KEY
from protocol.types import Part

ELICITATION = "elicitation/create"
Json = dict[str, Any]


class ToolResult(Struct):
    parts: list[Part]
    is_error: bool
    is_in_doubt: bool  # another Dragoman says that the tool may have taken effect despite its error


class Elicitation(Struct, omit_defaults=True):
    """A tool's question: a form to fill in, or a page to visit. Runs store it by field name."""

    message: str
    schema: Json | None = None
    url: str = ""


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


def read_elicitation(params: Fields) -> Elicitation:
    if params.text("mode") == "url":
        return Elicitation(params.text("message"), url=params.text("url"))
    return Elicitation(params.text("message"), params.mapping("requestedSchema") or None)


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
    parts += map(_read_block, result.children("content"))
    return ToolResult(parts, result.flag("isError"), result.section("_meta").flag(OUTCOME_UNKNOWN_KEY))


def _read_block(block: Fields) -> Part:
    match block.text("type"):
        case "text":
            return Part(text=block.text("text"))
        case "image" | "audio":
            return Part(raw=_checked_base64(block.text("data")), media_type=block.text("mimeType"))
        case "resource_link":
            return Part(url=block.text("uri"), filename=block.text("name"), media_type=block.text("mimeType"))
        case "resource":
            return _read_resource(block.section("resource"))
        case _:
            return Part(text=f"[Content of the unknown type {excerpt(block.text('type'))!r}.]")


def _read_resource(resource: Fields) -> Part:
    uri = resource.text("uri")
    file = Part(
        filename=unquote(uri.partition("?")[0].rstrip("/").rpartition("/")[2]),
        media_type=resource.text("mimeType"),
        metadata={"uri": uri},
    )
    text = resource.typed("text", str)
    if text is None:
        file.raw = _checked_base64(resource.text("blob"))
    else:
        file.raw = pybase64.b64encode_as_string(text.encode(errors="replace"))
        file.media_type = file.media_type or "text/plain"
    return file


def _checked_base64(text: str) -> str:
    try:
        pybase64.b64decode(text, validate=True)
    except ValueError:
        raise CallError("bad_reply", "A file in the tool's result is not in base64.") from None
    return text
