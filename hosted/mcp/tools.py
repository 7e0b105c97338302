"""Skills as tools: their definitions, and the messages that their arguments stand for."""

import hashlib
import re
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from hosted.snapshots import AgentSnapshot, Principal
from hosted.submission import data_refusal
from plumbing.errors import Invalid
from plumbing.json_text import dumps
from protocol.a2a.card import Card, Skill
from protocol.a2a.gateway_card import AddressHider
from protocol.errors import Code, ProtocolError
from protocol.fields import MAX_ID_LENGTH, Fields
from protocol.mcp.names import Json
from protocol.mcp.param_headers import Path, mirrored_paths, problem_with_marks, without_marks
from protocol.types import Message, Part
from workflows.engine.models.object_schemas import wrap_schema
from workflows.runs.outcomes import StepError, checked_files, file_part
from workflows.runs.reading import EventLog
from workflows.schemas import Schema, Validator, lenient

# MCP's arguments and structured results are objects. Any other value goes in an object, under one of these keys.
INPUT_KEY = "input"
OUTPUT_KEY = "result"
SKILL_KEY = "skillId"  # in the metadata of a task's first message
MAX_NAME_LENGTH = 64

_NOT_IN_NAMES = re.compile(r"[^A-Za-z0-9_-]")
_FILE_SCHEMA = {
    "type": "object",
    "description": "Give one of text, url and bytes.",
    "properties": {
        "name": {"type": "string"},
        "media_type": {"type": "string"},
        "text": {"type": "string"},
        "url": {"type": "string"},
        "bytes": {"type": "string", "description": "In base64."},
    },
}
_MESSAGE_FIELDS = {
    "message": {"type": "string", "description": "What to say to the agent."},
    "data": {"type": "object", "description": "Structured input, if the agent takes any."},
    "files": {"type": "array", "items": _FILE_SCHEMA},
    "context_id": {
        "type": "string",
        "maxLength": MAX_ID_LENGTH,
        "description": "Continues an earlier conversation. Leave it out to start a new one.",
    },
}
_MESSAGE = Validator(
    {
        "type": "object",
        "properties": _MESSAGE_FIELDS | {"data": {}},
        "additionalProperties": False,
    }
)
FOLLOW_UP_ARGUMENTS = Validator(
    {
        "type": "object",
        "required": ["task_id"],
        "properties": {
            "task_id": {"type": "string"},
            "question": {"type": "string", "description": "The id of the question that `answer` answers."},
            "answer": {"type": "string", "description": "Text, or JSON written as text."},
            "cancel": {"type": "boolean", "description": "Stops the task."},
        },
    }
)


class Tool(NamedTuple):
    skill: Skill
    definition: Json
    mirrored: dict[str, Path]  # by header, the argument that it repeats


class Toolset:
    """A hosted agent's tools by name, and the name of the tool that continues a task."""

    def __init__(self, snapshot: AgentSnapshot) -> None:
        if snapshot.gateway:
            skills = _gateway_skills(snapshot, snapshot.gateway.card)
            self.tools = {name: _tool(name, skill, _gateway_schemas(skill)) for name, skill in skills.items()}
        else:
            self.tools = {skill.id: _tool(skill.id, skill, _schemas(skill)) for skill in snapshot.card_skills}
        self.follow_up = "continue_task"
        while self.follow_up in self.tools:
            self.follow_up += "_"


def _tool(name: str, skill: Skill, schemas: Json) -> Tool:
    definition: Json = {"name": name, "description": skill.description or name} | schemas
    if problem_with_marks(definition["inputSchema"]):  # clients would leave the tool out
        definition["inputSchema"] = without_marks(definition["inputSchema"])
    return Tool(skill, definition, mirrored_paths(definition["inputSchema"]))


_toolsets: WeakKeyDictionary[AgentSnapshot, Toolset] = WeakKeyDictionary()


def toolset_of(snapshot: AgentSnapshot) -> Toolset:
    if snapshot not in _toolsets:
        _toolsets[snapshot] = Toolset(snapshot)
    return _toolsets[snapshot]


def _gateway_skills(snapshot: AgentSnapshot, card: Card) -> dict[str, Skill]:
    hide = AddressHider(snapshot.inner_urls, snapshot.agent.mcp_path).hide
    if not card.skills:  # an agent that lists no skill still takes messages
        return {snapshot.agent.name: Skill("", description=hide(card.description))}
    return {
        _tool_name(hide(skill.id)): Skill(
            skill.id, description=hide(skill.description or skill.name), input_schema=hide(skill.input_schema)
        )
        for skill in card.skills
    }


def _tool_name(skill_id: str) -> str:
    """A card may give a skill any id, but models take only simple names. The digest keeps two such ids apart."""
    name = _NOT_IN_NAMES.sub("_", skill_id)
    if name == skill_id and 0 < len(name) <= MAX_NAME_LENGTH:
        return name
    digest = hashlib.sha256(dumps(skill_id).encode()).hexdigest()[:6]
    return f"{name[: MAX_NAME_LENGTH - 7]}_{digest}"


def _may_use(principal: Principal, skill: Skill) -> bool:
    return principal.allowed is None or skill.id in principal.allowed


def tools_of(principal: Principal) -> dict[str, Tool]:
    tools = toolset_of(principal.snapshot).tools
    return {name: tool for name, tool in tools.items() if _may_use(principal, tool.skill)}


def tool_named(principal: Principal, name: str) -> Tool | None:
    tool = toolset_of(principal.snapshot).tools.get(name)
    return tool if tool and _may_use(principal, tool.skill) else None


def tool_that_started(snapshot: AgentSnapshot, event_log: EventLog) -> Tool | None:
    """The tool whose call started a task, if the agent still has it."""
    skill_id = event_log.messages[0].metadata.get(SKILL_KEY, "")
    return next((tool for tool in toolset_of(snapshot).tools.values() if tool.skill.id == skill_id), None)


def is_object(schema: Schema) -> bool:
    return schema.get("type", "object" if "properties" in schema else None) == "object"


def follow_up_definition(snapshot: AgentSnapshot) -> Json:
    return {
        "name": toolset_of(snapshot).follow_up,
        "description": "Waits for the result of a task that another of these tools started, answers the task's "
        "question, or cancels it. Use it only when a result tells you to.",
        "inputSchema": FOLLOW_UP_ARGUMENTS.schema,
    }


def _schemas(skill: Skill) -> Json:
    schemas = {"inputSchema": {"type": "object", "properties": _MESSAGE_FIELDS}}
    if skill.input_schema is not None:
        schemas["inputSchema"] = _as_object(skill.input_schema, INPUT_KEY)
    if skill.output_schema is not None:
        schemas["outputSchema"] = _as_object(skill.output_schema, OUTPUT_KEY)
    return schemas


def _gateway_schemas(skill: Skill) -> Json:
    """There is no output schema, since nothing holds the agent to the one on its card."""
    if lenient(skill.input_schema).schema is None:
        return {"inputSchema": {"type": "object", "required": ["message"], "properties": _MESSAGE_FIELDS}}
    typed = wrap_schema(skill.input_schema or {}, "data")
    return {"inputSchema": typed | {"required": [], "properties": _MESSAGE_FIELDS | typed["properties"]}}


def _as_object(schema: Schema, key: str) -> Schema:
    if not is_object(schema):
        return wrap_schema(schema, key)
    # The TypeScript client refuses the whole list of tools if a field's schema is `true` or `false`.
    fields = {name: _spelled_out(field) for name, field in schema.get("properties", {}).items()}
    return {"type": "object"} | schema | {"properties": fields}


def _spelled_out(schema: Schema | bool) -> Schema:
    if isinstance(schema, bool):
        return {} if schema else {"not": {}}
    return schema


def check_arguments(arguments: Json, validator: Validator) -> None:
    problems = validator.problems(arguments)
    if problems:
        raise data_refusal(Invalid(*problems))


def message_for(snapshot: AgentSnapshot, skill: Skill, arguments: Json) -> Message:
    """The message that a call of the skill's tool sends. `submit` checks its data against the skill's schema."""
    if _is_message(snapshot, skill, arguments):
        message = _read_message(arguments)
    else:
        message = Message("user", [Part(data=_input_in(arguments, skill.input_schema))])
    if skill.id:
        message.metadata = {SKILL_KEY: skill.id}
    return message


def _input_in(arguments: Json, schema: Schema | None) -> Any:
    if schema is None or is_object(schema):
        return arguments
    if INPUT_KEY not in arguments:
        raise ProtocolError(Code.INVALID_PARAMS, f"The argument {INPUT_KEY!r} is required.")
    return arguments[INPUT_KEY]


def _is_message(snapshot: AgentSnapshot, skill: Skill, arguments: Json) -> bool:
    """Whether the arguments are a message's fields, and not the skill's input itself."""
    if snapshot.gateway:
        takes_object = skill.input_schema is not None and is_object(skill.input_schema)
        return not (takes_object and arguments.keys().isdisjoint(_MESSAGE_FIELDS))
    return skill.input_schema is None and bool(arguments) and arguments.keys() <= _MESSAGE_FIELDS.keys()


def without_nulls(arguments: Json) -> Json:
    """Models often give null for an argument that they mean to leave out."""
    return {name: value for name, value in arguments.items() if value is not None}


def _read_message(arguments: Json) -> Message:
    given = without_nulls(arguments)
    check_arguments(given, _MESSAGE)
    if given.get("message") and given.get("data") == {}:  # or the empty object would be the input, and not the words
        del given["data"]
    parts = [Part(text=given["message"])] if "message" in given else []
    if "data" in given:
        parts.append(Part(data=given["data"]))
    try:
        parts += map(file_part, checked_files(given.get("files")))
    except StepError as error:
        raise ProtocolError(Code.INVALID_PARAMS, str(error)) from None
    if not parts:
        raise ProtocolError(Code.INVALID_PARAMS, "Give a `message`, `data` or `files`.")
    return Message("user", parts, context_id=Fields(given, strict=True).id("context_id"))
