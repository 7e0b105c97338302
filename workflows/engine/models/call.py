"""Asking a model: for its next message, or for a value that follows a schema."""

from typing import Any

from django.conf import settings
from msgspec import UNSET

from plumbing import json_text
from protocol.chat.reasoning import without_blocks
from protocol.types import Part
from registry.models import LanguageModel
from workflows.engine.attempts import Attempt
from workflows.engine.models.files import Chat, parts_of_chat
from workflows.engine.models.object_schemas import object_schema, unwrap
from workflows.engine.models.request import ModelRequest
from workflows.engine.targets import Route
from workflows.runs.outcomes import Outcome, StepError
from workflows.schemas import Validator


def call_model(attempt: Attempt, name: str, request: dict[str, Any], hops: int, stream: bool = False) -> dict[str, Any]:
    """Send a request to the model `name`, and return the assistant's message."""
    route = Route(attempt, LanguageModel, name)
    return route.follow(lambda: Outcome(ModelRequest(route, request, hops, stream).send()), _parts_of_reply).output


def _parts_of_reply(reply: Outcome) -> list[Part]:
    return parts_of_chat([reply.output])


def json_request(validator: Validator, messages: Chat) -> dict[str, Any]:
    """A request for JSON. The schema is also given in words, for servers that ignore `response_format`."""
    schema = object_schema(validator.schema or {}, "result")
    wanted = f"Answer with JSON alone, following this schema: {json_text.dumps(schema)}"
    if messages[0]["role"] == "system":
        messages = [{"role": "system", "content": f"{messages[0]['content']}\n\n{wanted}"}, *messages[1:]]
    else:
        messages = [{"role": "system", "content": wanted}, *messages]
    named = {"name": "output", "schema": schema}
    return {"messages": messages, "response_format": {"type": "json_schema", "json_schema": named}}


def parse_answer(text: str, validator: Validator) -> tuple[Any, str]:
    """The value in a model's answer, and a description of its problems, which is empty if the value is valid."""
    text = without_blocks(text).strip()  # an answer that 0.1.0 stored still has its reasoning
    # If the text holds two objects, either may be a draft or a quotation. The span of both is not JSON, so both fail.
    unfenced = text.strip("`").removeprefix("json")
    in_braces = text[text.find("{") : text.rfind("}") + 1]
    for candidate in (unfenced, in_braces):
        try:
            value = json_text.loads(candidate, settings.LIMIT_NESTING)
        except ValueError:
            continue
        value = validator.normalise(unwrap(value, validator.schema or {}, "result"))
        return value, "; ".join(map(str, validator.problems(value)[:10]))
    return UNSET, "It is not JSON."


def parse_or_repair(
    parent: Attempt,
    name: str,
    model: str,
    request: dict[str, Any],
    answer: str,
    validator: Validator,
    hops: int,
    timeout: float | None = None,
) -> Any:
    """The value in `answer`. If the value is invalid, the model is asked once to correct it."""
    value, problem = parse_answer(answer, validator)
    if not problem:
        return value

    def repair(attempt: Attempt) -> Outcome:
        complaint = f"That does not follow the schema: {problem} Answer again, with the corrected JSON alone."
        messages = [
            *request["messages"],
            {"role": "assistant", "content": answer},
            {"role": "user", "content": complaint},
        ]
        reply = call_model(attempt, model, request | {"messages": messages}, hops)
        value, remaining_problem = parse_answer(reply["content"], validator)
        if remaining_problem:
            raise StepError(
                "invalid_output", f"The model's answer does not fit the schema: {remaining_problem}", retryable=True
            )
        return Outcome(value)

    return parent.do(f"{name}-repair", "model", repair, timeout).output


def ask_for_value(
    parent: Attempt, name: str, model: str, messages: Chat, validator: Validator, hops: int, timeout: float
) -> Any:
    """Ask a model for a value that follows the validator's schema."""
    request = json_request(validator, messages)
    reply = parent.do(name, "model", lambda attempt: Outcome(call_model(attempt, model, request, hops)), timeout).output
    return parse_or_repair(parent, name, model, request, reply["content"], validator, hops, timeout)
