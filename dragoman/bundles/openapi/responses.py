"""What an operation answers: the `Accept` header to send, and the recipe's `output_schema`."""

import re
from contextlib import suppress

from dragoman.bundles.openapi import names
from dragoman.bundles.openapi.document import Document, Operation, Payload, mapping_at
from dragoman.bundles.openapi.schemas import Schema, Summary
from plumbing.content_types import ContentType
from plumbing.errors import Invalid

MAX_FIELDS = 300
MAX_DESCRIPTION_LENGTH = 100


def successes_of(document: Document, operation: Operation) -> list[Payload]:
    """The responses that stand for success. One that cannot be read is left out, since no request depends on it."""
    responses = mapping_at(operation.fields, "responses")
    statuses = [status for status in responses if status.startswith("2")] or responses.keys() & {"default"}
    successes = []
    for status in statuses:
        with suppress(Invalid):
            successes.append(document.read(responses[status], Payload))
    return successes


def accept_header(successes: list[Payload]) -> str:
    """Empty if Dragoman's own header will do, which asks for application/json first."""
    offered = [name for response in successes for name in response.content if re.fullmatch(r"[ -z|~]+", name)]
    if any(ContentType(name).media_type in ("application/json", "*/*") for name in offered):
        return ""
    as_json = [name for name in offered if ContentType(name).is_json]
    return ", ".join(dict.fromkeys(as_json or offered))


def output_schema(document: Document, successes: list[Payload], depth: int, description_length: int) -> Schema:
    """An outline of the reply's fields, for the editor and for readers. It refuses no reply.

    Services often answer other than their documents say, and a call that took effect must not fail for that.
    """
    schemas = [
        media.schema
        for response in successes
        for name, media in response.content.items()
        if ContentType(name).is_json or name == "*/*"
    ]
    summary = Summary(document, *schemas)
    length = min(description_length, MAX_DESCRIPTION_LENGTH)
    outline: Schema = {}
    queue = [(outline, summary, depth)]
    count = 0
    for schema, value, levels in queue:  # breadth first, so that the limit cuts the deepest fields
        if not levels:
            continue
        is_list = not value.field_names
        if is_list:
            value = value.item()
        fields = value.field_names
        if not fields or (count and count + len(fields) > MAX_FIELDS):
            continue
        count += len(fields)
        if is_list:
            schema = schema.setdefault("items", {})
        schema["properties"] = {}
        for name in fields:
            field = value.field(name)
            if field.first("writeOnly") is not True:
                schema["properties"][name] = _described(field, length)
                queue.append((schema["properties"][name], field, levels - 1))
    return outline


def _described(field: Summary, length: int) -> Schema:
    types = f"({' or '.join(field.types)})" if field.types and length else ""
    text = f"{types} {names.description(field.first('description'), length)}".strip()
    return {"description": text} if text else {}
