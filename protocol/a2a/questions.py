"""An agent's questions, and the form that each wants its answer in.

Most agents take any message as the answer. Google ADK and LangGraph pause in their own ways, and go on only for an
answer in a certain shape.
"""

from contextlib import suppress
from typing import Any, Literal

from msgspec import UNSET, Struct

from plumbing.json_text import dumps, loads
from protocol.a2a.answers import (
    content_artifacts,
    content_parts,
    final_message_parts,
    messages_of_this_turn,
    new_artifacts,
    parts_of,
)
from protocol.types import SCHEMA_MEDIA_TYPE, Part, Task, data_of, text_of

_YES_OR_NO = {
    **dict.fromkeys(["yes", "y", "true", "ok", "okay", "confirm", "confirmed", "approve", "approved"], True),
    **dict.fromkeys(["no", "n", "false", "deny", "denied", "reject", "rejected", "cancel"], False),
}
_CONFIRMATION = "adk_request_confirmation"
_CONFIRMATION_SCHEMA = {
    "type": "object",
    "properties": {"confirmed": {"type": "boolean", "description": "Whether the tool may run."}},
}


class Question(Struct, omit_defaults=True):
    """One question from an agent. Runs store it by field name.

    `call` is the ADK function call that waits for a response.
    """

    parts: list[Part]
    style: Literal["plain", "adk", "langgraph"] = "plain"
    call: dict[str, Any] = {}

    def reply(self, answer: list[Part]) -> list[Part] | None:
        """The parts to send for a person's answer, or None if the answer does not settle the question."""
        if self.style == "adk":
            return _function_response(self.call, answer)
        if self.style == "langgraph":
            return [Part(data={"resume": part.data}) if _needs_resume(part) else part for part in answer]
        return answer


def questions_in(task: Task, seen: list[str]) -> list[Question]:
    """What an interrupted task asks. `seen` has the fingerprints of the artifacts of its earlier questions."""
    calls = _waiting_calls(task)
    if calls:
        return [_adk_question(call, task) for call in calls]
    new = new_artifacts(task, seen)
    prompt = final_message_parts(task)
    interrupts = parts_of([artifact for artifact in new if artifact.name == "Interrupt"])
    if interrupts and all(isinstance(part.data, dict) and "value" in part.data for part in interrupts):
        return [_langgraph_question(interrupts)]
    if not prompt:
        return [Question(parts_of(new or content_artifacts(task)[-1:]))]
    return [Question(prompt + [part for part in parts_of(new) if part not in prompt])]


def read_yes_or_no(text: str) -> bool | None:
    return _YES_OR_NO.get(text.strip().casefold().rstrip(".!"))


def _schema_parts(schema: Any) -> list[Part]:
    return [Part(data=schema, media_type=SCHEMA_MEDIA_TYPE)] if isinstance(schema, dict) else []


def _langgraph_question(interrupts: list[Part]) -> Question:
    """The answer names no interrupt. If it did while another waits, LangGraph would stream the task as completed."""
    prompt = [Part(text=part.data["value"]) for part in interrupts if isinstance(part.data["value"], str)]
    schema = interrupts[0].data.get("response_schema")
    return Question([*prompt, *interrupts, *_schema_parts(schema)], "langgraph")


def _needs_resume(part: Part) -> bool:
    return part.is_data and not (isinstance(part.data, dict) and "resume" in part.data)


def _waiting_calls(task: Task) -> list[Part]:
    """The ADK function calls that wait for a response, from the status or else the agent's last message."""
    for message in filter(None, [task.status.message, *messages_of_this_turn(task)[:1]]):
        calls = [part for part in message.parts if part.metadata.get("adk_type") == "function_call"]
        waiting = [part for part in calls if isinstance(part.data, dict) and _is_waiting(part)]
        if waiting:
            return waiting
    return []


def _is_waiting(call: Part) -> bool:
    return bool(call.metadata.get("adk_is_long_running")) or call.data.get("name") == _CONFIRMATION


def _object_at(holder: dict[str, Any], key: str) -> dict[str, Any]:
    return holder[key] if isinstance(holder.get(key), dict) else {}


def _adk_question(call: Part, task: Task) -> Question:
    name = call.data.get("name")
    arguments = _object_at(call.data, "args")
    schema: Any
    if name == _CONFIRMATION:
        tool = _object_at(arguments, "originalFunctionCall")
        text = f"Run {tool.get('name', 'the tool')} with {dumps(tool.get('args', {}))}? Answer yes or no."
        schema = _CONFIRMATION_SCHEMA
    else:
        text = str(arguments.get("message") or f"The agent waits for the result of {name}.")
        schema = arguments.get("response_schema")
    prompt = content_parts(task.status.message.parts) if task.status.message else []
    parts = [*prompt, Part(text=text), call, *_schema_parts(schema)]
    return Question(parts, "adk", {"id": call.data.get("id"), "name": name})


def _function_response(call: dict[str, Any], answer: list[Part]) -> list[Part] | None:
    value = data_of(answer)
    if value is UNSET:
        value = text_of(answer).strip()
        if value.startswith("{"):
            with suppress(ValueError):
                value = loads(value)
    if isinstance(value, dict) and "response" in value and value.keys() & {"id", "name"}:
        value = value["response"]  # the answer is a whole function response already
    if call["name"] == _CONFIRMATION:
        value = _confirmation(value)
        if value is None:
            return None
    response = value if isinstance(value, dict) else {"result": value}
    return [Part(data=call | {"response": response}, metadata={"adk_type": "function_response"})]


def _confirmation(value: Any) -> dict[str, Any] | None:
    if isinstance(value, str):
        value = read_yes_or_no(value)
    if isinstance(value, bool):
        return {"confirmed": value}
    if isinstance(value, dict) and isinstance(value.get("confirmed"), bool):
        return {key: value[key] for key in ("confirmed", "payload") if key in value}
    return None
