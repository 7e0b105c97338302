"""Getting a skill and a typed value out of a caller: from its data, from its prose, or by asking."""

from contextlib import suppress
from itertools import count
from typing import Any

from msgspec import UNSET

from protocol.extensions import skill_hint
from protocol.operations import Send
from protocol.types import Message, Part, data_of, text_of
from workflows import routing
from workflows.catalog import Runnable
from workflows.engine import people
from workflows.engine.attempts import Attempt
from workflows.engine.model_call import structured
from workflows.outcomes import Outcome, StepError, files_of
from workflows.prose import read_prose
from workflows.schemas import Validator, describe

MODEL_TIMEOUT = 60
EXTRACT = (
    "Put what the user's message says into JSON that follows the schema. "
    "Leave out whatever the message does not say: never invent a value."
)
CHOOSE = "Choose the skill that the user's message asks for. Answer null if none clearly fits. The skills are:"


def ask(attempt: Attempt, question: str, validator: Validator, hops: int, name: str = "question") -> Outcome:
    answer = people.ask_caller(attempt, name, question, validator.schema)
    return typed(attempt, answer, validator, hops, name, question)


def typed(
    attempt: Attempt, message: Message, validator: Validator, hops: int, name: str, question: str = ""
) -> Outcome:
    """A value that fits, with the caller's text and files. `name` begins the names of any steps that this takes."""
    said = Outcome.of_parts(message.parts)
    if validator.schema is None:
        return said
    value: Any = UNSET
    for turn in count(1):
        known = value if isinstance(value, dict) else None
        value = _read(attempt, f"{name}-reading-{turn}", message.parts, validator, known, hops, question)
        candidate = validator.normalise({} if value is UNSET else value)
        if not validator.problems(candidate):
            break
        question = describe(validator.schema, None if value is UNSET else value)
        value = _sound_part(value, validator)
        if validator.shape.names:  # most callers read and write only text
            question += "\nAnswer with a JSON object, as text or as data."
        message = people.ask_caller(attempt, f"{name}-{turn}", question, _still_wanted(validator.schema, value))
        said.files = said.files + files_of(message.parts)
    return Outcome(candidate, said.text, said.files)


def _read(
    attempt: Attempt, name: str, parts: list[Part], validator: Validator, known: Any, hops: int, question: str
) -> Any:
    """What one message adds to what is known."""
    value, text = routing.data_for(parts, validator), text_of(parts)
    model = attempt.execution.lease.options.model
    if value is UNSET and text and model and "{" not in text:
        instructions = f"{EXTRACT} The user was asked: {question}" if question else EXTRACT
        with suppress(StepError):  # without the model, the caller is asked
            value = _extracted(attempt, name, model, instructions, text, validator, hops)
    if value is UNSET:
        value = read_prose(text, validator, known) if text else UNSET
    if known is not None and (value is UNSET or isinstance(value, dict)):
        return known | (value or {})
    return value


def _extracted(
    attempt: Attempt, name: str, model: str, instructions: str, text: str, validator: Validator, hops: int
) -> Any:
    assert validator.schema is not None
    is_object = validator.schema.get("type", "object") == "object"
    relaxed = Validator(validator.schema | {"required": []} if is_object else validator.schema)
    messages = [{"role": "system", "content": instructions}, {"role": "user", "content": text}]
    return structured(attempt, name, model, messages, relaxed, hops, MODEL_TIMEOUT)


def _sound_part(value: Any, validator: Validator) -> Any:
    """What can be kept of an object that does not fit."""
    if not isinstance(value, dict):
        return UNSET
    wrong = {problem.path[0] for problem in validator.problems(value) if problem.path}
    allowed = (
        value
        if (validator.schema or {}).get("additionalProperties", True)
        else (validator.schema or {}).get("properties", {})
    )
    return {key: item for key, item in value.items() if key not in wrong and key in allowed}


def _still_wanted(schema: dict[str, Any], known: Any) -> dict[str, Any]:
    if not isinstance(known, dict) or "required" not in schema:
        return schema
    return schema | {"required": [name for name in schema["required"] if name not in known]}


def choose(attempt: Attempt, message: Message, skills: list[Runnable], hops: int) -> tuple[Runnable, Message]:
    """The skill that a caller wants, and the message that its input should be read from."""
    menu = "\n".join(f"- {skill.name}: {skill.spec.description}".removesuffix(": ") for skill in skills)
    question = f"Which skill do you want? Answer with its name.\n{menu}"
    schema = {"type": "object", "properties": {"skill": {"enum": [skill.name for skill in skills]}}}
    turn, said = 1, message
    while not (skill := _chosen_by_model(attempt, f"_skill-reading-{turn}", said, skills, menu, hops)):
        answer = people.ask_caller(attempt, f"_skill-{turn}", question, schema)
        if chosen := _chosen_in(answer, message, skills):
            return chosen
        turn, said = turn + 1, Message("user", said.parts + answer.parts)
    return skill, said


def _chosen_by_model(
    attempt: Attempt, name: str, said: Message, skills: list[Runnable], menu: str, hops: int
) -> Runnable | None:
    model, text = attempt.execution.lease.options.model, text_of(said.parts)
    if model and text:
        by_name = {skill.name: skill for skill in skills}
        schema = {"type": "object", "required": ["skill"], "properties": {"skill": {"enum": [*by_name, None]}}}
        messages = [{"role": "system", "content": f"{CHOOSE}\n{menu}"}, {"role": "user", "content": text}]
        with suppress(StepError):
            return by_name.get(
                structured(attempt, name, model, messages, Validator(schema), hops, MODEL_TIMEOUT)["skill"]
            )
    return None


def _chosen_in(answer: Message, first: Message, skills: list[Runnable]) -> tuple[Runnable, Message] | None:
    """An answer may name the skill, which then gets the first message, or bring input that shows which it is."""
    data, by_name = data_of(answer.parts), {skill.name: skill for skill in skills}
    if data is UNSET:
        data = read_prose(text_of(answer.parts), Validator({"type": "object"}))
    name = skill_hint(Send(answer), [skill.skill for skill in skills])
    if isinstance(data, dict) and isinstance(data.get("skill"), str):
        name, data = data["skill"], {key: value for key, value in data.items() if key != "skill"} or UNSET
    if named := by_name.get(name or "") or routing.named_in(text_of(answer.parts), skills):
        return named, Message("user", ([] if data is UNSET else [Part(data=data)]) + first.parts + _files(answer))
    fitting = routing.choose(answer.parts, skills)
    return (fitting, Message("user", _files(first) + answer.parts)) if fitting else None


def _files(message: Message) -> list[Part]:
    return [part for part in message.parts if part.is_file]
