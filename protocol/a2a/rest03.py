"""The HTTP+JSON binding of A2A 0.3, whose bodies follow that version's protobuf messages and not its JSON Schema."""

import base64
from contextlib import suppress
from typing import Any

from protocol.a2a.card import Interface
from protocol.a2a.writing import Json, data_as_object, with_optional
from protocol.types import Dialect, Message, Part, SendOptions

_KEYS_THAT_HOLD_PARTS = (
    "task",
    "message",
    "msg",
    "statusUpdate",
    "artifactUpdate",
    "status",
    "artifact",
    "artifacts",
    "history",
)


def is_rest03(interface: Interface) -> bool:
    return interface.binding != "JSONRPC" and interface.dialect == Dialect.V03


def send_params(message: Message, options: SendOptions, *, stream: bool) -> Json:
    written = with_optional(
        {"messageId": message.id, "role": "ROLE_USER", "content": [_write_part(part) for part in message.parts]},
        taskId=message.task_id,
        contextId=message.context_id,
        metadata=message.metadata,
        extensions=message.extensions,
    )
    configuration = with_optional({} if stream else {"blocking": False}, acceptedOutputModes=options.output_modes)
    return with_optional({"message": written}, configuration=configuration, metadata=options.metadata)


def _write_part(part: Part) -> Json:
    content: Json
    if part.text is not None:
        content = {"text": part.text}
    elif part.is_file:
        file = {"fileWithUri": part.url} if part.raw is None else {"fileWithBytes": part.raw}
        content = {"file": with_optional(file, mimeType=part.media_type, name=part.filename)}
    else:
        content = {"data": {"data": data_as_object(part)}}
    return with_optional(content, metadata=part.metadata)


def as_json_rpc(value: Any) -> Any:
    """Convert the parts in a reply or an event to the shapes of 0.3's JSON-RPC binding."""
    if isinstance(value, list):
        return [as_json_rpc(item) for item in value]
    if not isinstance(value, dict):
        return value
    converted = value | {key: as_json_rpc(value[key]) for key in _KEYS_THAT_HOLD_PARTS if key in value}
    parts = value.get("content", value.get("parts"))
    if isinstance(parts, list):
        converted["parts"] = [_read_part(part) for part in parts]
    return converted


def _read_part(part: Any) -> Any:
    if not isinstance(part, dict) or "kind" in part:  # some servers use the JSON-RPC shapes here too
        return part
    if isinstance(part.get("data"), dict):
        return part | {"kind": "data", "data": part["data"].get("data", {})}
    if isinstance(part.get("file"), dict):
        file = part["file"]
        return part | {"file": file | {"uri": file.get("fileWithUri"), "bytes": _file_bytes(file)}}
    return part


def _file_bytes(file: Json) -> Any:
    """A file's bytes in base64. The official Python SDK encodes them twice, so one layer is removed.

    A text may itself read as base64, so a text file counts as encoded twice only if that gives text again.
    """
    content = file.get("fileWithBytes")
    with suppress(ValueError, TypeError):
        inner = base64.b64decode(content, validate=True)  # type: ignore[arg-type]
        decoded = base64.b64decode(inner, validate=True)
        is_text = str(file.get("mimeType")).startswith(("text/", "application/json"))
        if not is_text or "".join(decoded.decode().split()).isprintable():
            return inner.decode()
    return content
