"""Which skill a message is for, and what input it gives, as far as that takes no model and no question."""

import re
from collections.abc import Sequence
from typing import Any

from msgspec import UNSET

from protocol.types import Part, data_of, text_of
from workflows.catalog import Runnable
from workflows.prose import read_prose
from workflows.schemas import Validator


def data_for(parts: list[Part], validator: Validator) -> Any:
    """The message's data part, or UNSET. The older dialects wrap whatever is not an object in `result`."""
    data = data_of(parts)
    if data is UNSET or validator.schema is None:
        return data
    if isinstance(data, dict) and data.keys() == {"result"} and validator.schema.get("type", "object") != "object":
        data = data["result"]
    return validator.normalise(data)


def choose(parts: list[Part], skills: Sequence[Runnable]) -> Runnable | None:
    """The only skill, or the only one that the message's data fits."""
    if len(skills) == 1:
        return skills[0]
    has_data, text = data_of(parts) is not UNSET, text_of(parts)
    if not has_data and "{" not in text:
        return None

    def fits(skill: Runnable) -> bool:
        value = data_for(parts, skill.input) if has_data else read_prose(text, skill.input)
        return (has_data or isinstance(value, dict)) and not skill.input.problems(value)

    fitting = [skill for skill in skills if skill.input.schema is not None and fits(skill)]
    if has_data and not fitting:
        fitting = [skill for skill in skills if skill.input.schema is None]
    return fitting[0] if len(fitting) == 1 else None


def named_in(text: str, skills: Sequence[Runnable]) -> Runnable | None:
    """The one skill that an answer to "which skill?" names."""
    words = set(re.findall(r"[\w-]+", text.lower()))
    named = [skill for skill in skills if skill.name.lower() in words]
    return named[0] if len(named) == 1 else None
