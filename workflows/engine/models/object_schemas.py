"""Wrapping schemas for model servers, which accept only a plain object as a tool's arguments or as an answer."""

from typing import Any

from workflows.schemas import Schema

# OpenAI and Anthropic refuse most of these at the top of a schema, and the rest describe no object.
_NOT_AT_THE_TOP = ("anyOf", "oneOf", "allOf", "not", "enum", "const", "items", "$ref")
_DEFINITIONS = ("$defs", "definitions")


def is_plain_object(schema: Schema) -> bool:
    return schema.get("type", "object") == "object" and schema.keys().isdisjoint(_NOT_AT_THE_TOP)


def object_schema(schema: Schema, key: str) -> Schema:
    """Return a plain object's schema as it is, and wrap any other schema in an object, under `key`."""
    if is_plain_object(schema):
        return {"type": "object"} | schema
    return wrap_schema(schema, key)


def wrap_schema(schema: Schema, key: str) -> Schema:
    """The schema of an object whose one field, `key`, follows `schema`."""
    moved = _with_references_moved(schema, f"#/properties/{key}")
    definitions = {name: moved.pop(name) for name in _DEFINITIONS if name in moved}
    return {"type": "object", "required": [key], "properties": {key: moved}} | definitions


def unwrap(value: Any, schema: Schema, key: str) -> Any:
    """Take a model's value out of the object that `object_schema` added. Some models leave that object out."""
    if not is_plain_object(schema) and isinstance(value, dict):
        return value.get(key, value)
    return value


def _with_references_moved(value: Any, root: str) -> Any:
    if isinstance(value, list):
        return [_with_references_moved(item, root) for item in value]
    if not isinstance(value, dict):
        return value
    moved = {name: _with_references_moved(item, root) for name, item in value.items()}
    reference = moved.get("$ref")
    if isinstance(reference, str):
        start, *path = reference.split("/")
        if start == "#" and not (path and path[0] in _DEFINITIONS):
            moved["$ref"] = "/".join([root, *path])
    return moved
