"""Switching extensions on, and those that give skills their schemas and let a caller choose a skill."""

import re
from collections.abc import Mapping
from typing import Any

from protocol import ceilings
from protocol.a2a.card import Card, Skill
from protocol.a2a.operations import Send
from protocol.a2a.writing import Json, with_optional
from protocol.fields import Fields
from protocol.types import Dialect, Message, Part

SCHEMAS = "https://a2a-protocol.org/extensions/media-type-schemas/v1"
HINTS = "https://a2a-protocol.org/extensions/skill-invocation-hints/v1"
DEDUPLICATION = "urn:dragoman:deduplication:v1"
HOST_EXTENSIONS = (DEDUPLICATION, ceilings.EXTENSION)  # these describe Dragoman, and not an agent behind it

GENERIC_MODES = ("text/plain", "application/json")
_HINT_KEYS = ("skillId", "skill_id", "skill")
URI_IN_HEADER = re.compile(r"[!-+\--~]+")  # URIs are sent in one header, separated by commas


def extensions_header(dialect: Dialect) -> str:
    return "A2A-Extensions" if dialect == Dialect.V10 else "X-A2A-Extensions"


def extensions_in(headers: Mapping[str, str]) -> list[str]:
    """The URIs that a request or a reply names, in either dialect's header. `headers` must ignore case."""
    listed = f"{headers.get('A2A-Extensions', '')},{headers.get('X-A2A-Extensions', '')}"
    return list(dict.fromkeys(URI_IN_HEADER.findall(listed)))


def _base_media_type(media_type: Any) -> str:
    return media_type.partition(";")[0].strip().lower() if type(media_type) is str else ""


def has_media_type(part: Part, media_type: str) -> bool:
    # Before 1.0 only a file has a media type, so peers put a data part's in its metadata.
    declared = part.media_type or part.metadata.get("mediaType") or part.metadata.get("mimeType")
    base_type = _base_media_type(declared)
    return bool(base_type) and base_type == _base_media_type(media_type)


def skill_hint(send: Send, skills: list[Skill]) -> str | None:
    """The skill that the caller asked for. A skill named in metadata is returned even if `skills` lacks it."""
    return next(iter(skills_named(send.message, send.metadata, skills)), None)


def skills_named(message: Message, request_metadata: dict[str, Any], skills: list[Skill]) -> list[str]:
    """Each skill that a request names in its metadata or selects by a media type, the most explicit first."""
    hints = [metadata.get(key) for metadata in (message.metadata, request_metadata) for key in _HINT_KEYS]
    named = [hint for hint in hints if type(hint) is str and hint]
    return named + [skill.id for part in message.parts for skill in skills if has_media_type(part, skill.input_mode)]


def input_mode(skill: Skill) -> str:
    """The media type that selects the skill. A skill with only a schema gets a media type of ours."""
    if skill.input_schema and not skill.input_mode:
        return f"application/vnd.dragoman.{skill.id}+json"
    return skill.input_mode


def write_extensions(card: Card) -> list[Json]:
    schemas = []
    for skill in card.skills:
        if skill.input_schema:
            schemas.append({"mediaType": input_mode(skill), "schema": skill.input_schema})
        if skill.output_schema:
            schemas.append({"mediaType": skill.output_mode, "schema": skill.output_schema})
    hints = [
        with_optional(
            {"skillId": skill.id}, canonicalInputMode=input_mode(skill), canonicalOutputMode=skill.output_mode
        )
        for skill in card.skills
    ]
    extensions: list[Json] = [
        {"uri": SCHEMAS, "description": "The JSON Schema of each skill's media types.", "params": {"schemas": schemas}},
        {"uri": HINTS, "description": "A part of a skill's media type selects the skill.", "params": {"skills": hints}},
    ]
    if card.deduplicates:
        description = "A repeated messageId from the same caller returns the first task and runs nothing twice."
        extensions.append({"uri": DEDUPLICATION, "description": description})
    if card.takes_ceiling:
        description = f"A task keeps to the ceiling in the header {ceilings.HEADER}, and reports what it spent."
        extensions.append({"uri": ceilings.EXTENSION, "description": description})
    return extensions


class Extensions:
    """What another agent's card says in these extensions."""

    def __init__(self, capabilities: Fields) -> None:
        listed = capabilities.children("extensions")
        params = {item.text("uri"): item.section("params") for item in listed}
        schemas = params.get(SCHEMAS, Fields({}))
        hints = params.get(HINTS, Fields({}))
        self.deduplicates = DEDUPLICATION in params
        self.takes_ceiling = ceilings.EXTENSION in params
        self.required = [item.text("uri") for item in listed if item.flag("required") and item.text("uri")]
        self._schemas = {
            _base_media_type(item.text("mediaType")): item.typed("schema", dict) for item in schemas.children("schemas")
        }
        # An earlier draft kept the hints in the first extension.
        self._hints = {hint.text("skillId"): hint for hint in schemas.children("skills") + hints.children("skills")}

    def describe(self, skill: Skill, listed: Fields) -> None:
        """Give `skill` its schemas and the media type that selects it. `listed` is its entry on the card."""
        hint = self._hints.get(skill.id, Fields({}))
        mode, skill.input_schema = self._mode_and_schema(hint.text("canonicalInputMode"), listed.texts("inputModes"))
        skill.input_mode = "" if _base_media_type(mode) in GENERIC_MODES else mode
        mode, skill.output_schema = self._mode_and_schema(hint.text("canonicalOutputMode"), listed.texts("outputModes"))
        skill.output_mode = "" if _base_media_type(mode) in GENERIC_MODES else mode

    def _mode_and_schema(self, canonical: str, modes: list[str]) -> tuple[str, Json | None]:
        """The canonical mode if the card names one, or else the first mode that has a schema."""
        with_schema = (mode for mode in modes if self._schemas.get(_base_media_type(mode)) is not None)
        mode = canonical or next(with_schema, "")
        if not mode:
            return "", None
        return mode, self._schemas.get(_base_media_type(mode))
