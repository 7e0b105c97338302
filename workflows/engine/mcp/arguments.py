"""Holding a tool's arguments and its result to the schemas that the account has accepted."""

from typing import Any

from msgspec import UNSET

from protocol.mcp.client.tools import Tool
from protocol.types import Part, data_of, text_of
from workflows.inputs.prose import objects_in, read_prose
from workflows.runs.outcomes import Outcome, StepError
from workflows.schemas import Validator, lenient

MAX_PROBLEMS = 10


def checked_arguments(tool: Tool, given: Any) -> dict[str, Any]:
    """Text is read as a caller's would be. The schema's defaults are left for the server to fill in."""
    validator = lenient(tool.input_schema)
    arguments = {} if given is None else given
    if isinstance(given, str):
        arguments = read_prose(given, validator) if given.strip() else {}
    if not isinstance(arguments, dict):
        raise StepError("invalid_input", f"The input of {tool.name} must be an object, or text that holds one.")
    arguments = without_refused_nulls(arguments, validator)
    _check(validator, arguments, "invalid_input", f"The input of {tool.name}")
    return arguments


def without_refused_nulls(arguments: Any, validator: Validator) -> Any:
    """Models and expressions give null for "none". An argument that cannot be null is then left out."""
    if not isinstance(arguments, dict) or None not in arguments.values():
        return arguments
    fields = {name: validator.shape.field(name) for name, value in arguments.items() if value is None}
    refused = {name for name, field in fields.items() if field.types and "null" not in field.types}
    return {name: value for name, value in arguments.items() if name not in refused}


def checked_outcome(tool: Tool, parts: list[Part]) -> Outcome:
    """The output is the structured content, or else the text."""
    if tool.output_schema is None:
        return Outcome.of_parts(parts)
    if data_of(parts) is UNSET:  # Some proxies pass on only the copy in the text.
        copies = objects_in(text_of(parts))
        if len(copies) != 1:
            raise StepError("invalid_output", f"{tool.name} has an output schema, but gave no structured result.")
        parts = [Part(data=copies[0]), *parts]
    _check(lenient(tool.output_schema), data_of(parts), "invalid_output", f"The output of {tool.name}")
    return Outcome.of_parts(parts)


def _check(validator: Validator, value: Any, code: str, subject: str) -> None:
    problems = validator.problems(value)
    if problems:
        raise StepError(code, f"{subject} does not fit its schema: {'; '.join(map(str, problems[:MAX_PROBLEMS]))}")
