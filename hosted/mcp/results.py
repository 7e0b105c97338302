"""A run, as it stands, as the result of a tool."""

from hosted.following import status_of
from hosted.mcp import questions, tools
from hosted.mcp.calls import Call
from hosted.mcp.questions import Question
from plumbing.json_text import dumps
from protocol.a2a.answers import reason_of
from protocol.mcp.content import note_content, text_content, write_content
from protocol.mcp.names import OUTCOME_UNKNOWN_KEY, Json
from protocol.types import TERMINAL, Part, State, Status, text_of
from workflows.engine.effects import OUTCOME_UNKNOWN
from workflows.runs.outcomes import Outcome
from workflows.runs.reading import EventLog


def tool_error(text: str) -> Json:
    return {"content": [text_content(text)], "isError": True}


def status_text(status: Status) -> str:
    return text_of(status.message.parts) if status.message else ""


def tool_result(call: Call, event_log: EventLog) -> Json:
    """Whatever is not the tool's output is marked as an error, or a client would check it against the output schema."""
    status = status_of(event_log.entries)
    state = status.state
    if state == State.COMPLETED:
        result = _output(call, event_log)
    else:
        result = {"content": write_content(_explanation(call, event_log), call.client.version), "isError": True}
    result["_meta"] = {
        "dragoman/taskId": event_log.task_id,
        "dragoman/contextId": event_log.context_id,
        "dragoman/state": state,
    }
    if _is_in_doubt(status):
        result["_meta"][OUTCOME_UNKNOWN_KEY] = True
    return result


def _is_in_doubt(status: Status) -> bool:
    return status.message is not None and status.message.metadata.get(OUTCOME_UNKNOWN) is True


def _output(call: Call, event_log: EventLog) -> Json:
    parts = event_log.result_parts()
    result: Json = {"content": write_content(parts, call.client.version), "isError": False}
    output = Outcome.of_result(parts, event_log.entries[-1].picked).output
    tool = tools.tool_that_started(call.snapshot, event_log)
    schema = tool.skill.output_schema if tool else None
    if schema is not None and not tools.is_object(schema):
        result["structuredContent"] = {tools.OUTPUT_KEY: output}
    elif isinstance(output, dict) or (call.client.is_stateless and not isinstance(output, str | None)):
        result["structuredContent"] = output  # before 2026-07-28, it must be an object
    if event_log.is_gateway or (tool and tool.skill.input_schema is None):  # clients do not show `_meta` to their model
        note = f'To continue this conversation, give context_id "{event_log.context_id}".'
        result["content"].append(note_content(note))
    return result


def _explanation(call: Call, event_log: EventLog) -> list[Part]:
    """Why there is no output, and what to do next."""
    status = status_of(event_log.entries)
    if status.state in TERMINAL:
        return _reason_for_ending(event_log, status)
    follow_up = tools.toolset_of(call.snapshot).follow_up
    asked = questions.questions_in(event_log)
    if asked:  # one at a time, so that each gets its own answer
        return [*asked[0].parts, Part(text=_how_to_answer(asked[0], follow_up))]
    sentences = [
        "The task has started and is not finished yet.",
        status_text(status),
        "Do not repeat the call, which would start another task.",
        f"To wait for the result, call {follow_up} with {dumps({'task_id': event_log.task_id})}.",
    ]
    return [Part(text=" ".join(filter(None, sentences)))]


def _reason_for_ending(event_log: EventLog, status: Status) -> list[Part]:
    if status.state == State.CANCELED:
        return [Part(text="The task was canceled.")]
    parts = reason_of(event_log.task()) or [Part(text=f"The task ended as {status.state}.")]
    if _is_in_doubt(status):
        parts.append(Part(text="It may have taken effect all the same. Check before you repeat the call."))
    return parts


def _how_to_answer(question: Question, follow_up: str) -> str:
    arguments = dumps({"task_id": question.task_id, "question": question.id, "answer": "..."})
    text = f"The task is waiting for an answer to this question. Call {follow_up} with {arguments}."
    if question.schema is None:
        return text
    return f"{text} The answer must fit this JSON Schema: {dumps(question.schema)}"
