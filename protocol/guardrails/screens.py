"""Redacting texts, JSON values and parts, and noting which guardrails have fired.

Nothing is changed in place. A value in which nothing is found is returned itself, and not as a copy.
"""

import operator
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import count, groupby
from typing import Any, TypeVar
from urllib.parse import quote, unquote, unquote_plus

from msgspec import Struct
from msgspec.structs import replace

from plumbing import json_text
from protocol.a2a.chunks import meet_at_spaces
from protocol.guardrails import files
from protocol.guardrails.rules import (
    BLOCKED,
    REDACTED,
    REPLY,
    REQUEST,
    Finder,
    Finding,
    Match,
    Rule,
    findings_text,
    redacted,
)
from protocol.types import Artifact, Message, Part

S = TypeVar("S", bound=Struct)
T = TypeVar("T")

NOT_KEPT = b"This is not kept, because a guardrail has found something in it or cannot read it."
FILE_KEYS = ("bytes", "raw", "blob")  # under which steps, A2A and MCP give a file's base64
SHORTEST_EXCERPT = 400  # an error that is shorter has not been cut
_LONGEST_AMBIGUOUS = 1000  # a text this short may only happen to be valid base64, as a card number is
_URL_CHARACTERS = "!#$&'()*+,/:;=?@"


class Screen:
    """What one call passes in one direction. A value that blocks is redacted too, so that a refusal can be recorded."""

    def __init__(self, finder: Finder, *, may_block: bool = True) -> None:
        self.finder = finder
        self._may_block = may_block
        self.is_active = bool(finder.detectors)
        self.findings: set[Finding] = set()

    @property
    def judges(self) -> list[Rule]:
        return self.finder.judges

    @property
    def blocker(self) -> Finding | None:
        if not self.findings:
            return None
        return min((finding for finding in list(self.findings) if finding.action == BLOCKED), default=None)

    def note(self, matches: Iterable[Match]) -> None:
        findings = {finding for match in matches for finding in match.findings}
        self.findings |= findings if self._may_block else {finding._replace(action=REDACTED) for finding in findings}

    def only_redacting(self) -> "Screen":
        """This screen, for what cannot be blocked, such as an error."""
        screen = Screen(self.finder, may_block=False)
        screen.findings = self.findings
        return screen

    # Texts

    def text(self, text: str) -> str:
        if not (self.is_active and text):
            return text
        if text.startswith("data:") and ";base64," in text[:300]:
            header, marker, content = text.partition(";base64,")
            screened = self.file(content, header.removeprefix("data:"))
            if screened is not content:
                return header + marker + screened
        matches = self.finder.matches(text)
        if not matches:
            return text
        self.note(matches)
        return self._still_json(text, redacted(text, matches))

    def _still_json(self, text: str, result: str) -> str:
        """A mark in place of a number would break a text that is JSON, such as a tool's arguments."""
        if text.lstrip().startswith(("{", "[")):
            try:
                json_text.loads(result)
            except ValueError:
                with suppress(ValueError):
                    return json_text.encode(self.value(json_text.loads(text))).decode()
        return result

    def excerpt(self, text: str) -> str:
        """A peer's error, which may have been cut short in the middle of a value."""
        if self.is_active and len(text) >= SHORTEST_EXCERPT:
            length = self.finder.settled_length(text, self.finder.matches(text))
            text = text[:length] + "…" if length < len(text) else text
        return self.text(text)

    def _adjacent_texts(self, parts: list[Part]) -> list[str]:
        """A value may lie across them. Unless they read as chunks, a value that is whole within one ends there."""
        texts = [part.text or "" for part in parts]
        if len(texts) == 1:
            return [self.text(texts[0])]
        if any(meet_at_spaces(parts)):
            return [self.text(text) for text in self._across(texts)]
        return self._across([self.text(text) for text in texts])

    def _across(self, texts: list[str]) -> list[str]:
        matches = deque(self.finder.matches("".join(texts)))
        self.note(matches)
        results = []
        offset = 0
        for text in texts:
            results.append(redacted(text, matches, offset) if matches else text)
            offset += len(text)
            while matches and matches[0].end <= offset:
                matches.popleft()
        return results

    def url(self, url: str) -> str:
        """A plus sign in the query is read both as itself and, as forms mean it, as a space."""
        url = self.text(url)
        url = self._url_read_as(url, unquote(url))
        address, separator, query = url.partition("?")
        if "+" not in query:
            return url
        return self._url_read_as(url, unquote(address) + separator + unquote_plus(query))

    def _url_read_as(self, url: str, readable: str) -> str:
        if readable == url:
            return url
        screened = self.text(readable)
        return url if screened is readable else quote(screened, _URL_CHARACTERS, errors="replace")

    def file(self, content: str, media_type: str) -> str:
        """A file's content, in base64."""
        file = files.read_text(content, media_type) if self.is_active else None
        if file is None:
            return content
        screened = self.text(file.text)
        return content if screened is file.text else file.encode(screened)

    # JSON

    def value(self, value: Any) -> Any:
        if not self.is_active:
            return value
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return self._mapping(value)
        if isinstance(value, list):
            return _same_or(value, [self.value(item) for item in value])
        # A2A's protobuf types turn every number into a float.
        if type(value) is int or (type(value) is float and value.is_integer()):
            digits = str(int(value))
            screened = self.text(digits)
            return value if screened is digits else screened
        return value

    def _mapping(self, mapping: dict[str, Any]) -> dict[str, Any]:
        keys = [self.text(key) for key in mapping]
        values = [self._field(mapping, key, value) for key, value in mapping.items()]
        if _are_same(keys, mapping) and _are_same(values, mapping.values()):
            return mapping
        result: dict[str, Any] = {}
        numbers = count(2)
        for key, value in zip(keys, values, strict=True):
            unique_key = key
            while unique_key in result:  # Two keys may now have the same mark.
                unique_key = f"{key} {next(numbers)}"
            result[unique_key] = value
        return result

    def _field(self, mapping: dict[str, Any], key: str, value: Any) -> Any:
        if key in FILE_KEYS and isinstance(value, str):
            media_type = str(mapping.get("media_type") or "")
            is_text = len(value) <= _LONGEST_AMBIGUOUS or not files.is_base64(value)
            value = self.file(value, media_type)
            return self.text(value) if is_text else value
        return self.url(value) if key == "url" and isinstance(value, str) else self.value(value)

    def may_keep(self, body: bytes) -> bool:
        """Whether an exact copy of a request or a reply may be stored: only JSON in which nothing is found."""
        if not (self.is_active and body):
            return True
        if self.findings:
            return False
        trial = Screen(self.finder)
        try:
            trial.value(json_text.loads(body))
        except ValueError:
            return False
        return not trial.findings

    # Parts

    def parts(self, parts: list[Part]) -> list[Part]:
        if not self.is_active:
            return parts
        results = []
        for is_text, group in groupby(map(self.beside_text, parts), lambda part: part.text is not None):
            adjacent = list(group)
            if is_text:
                texts = self._adjacent_texts(adjacent)
                adjacent = [changed(part, text=text) for part, text in zip(adjacent, texts, strict=True)]
            results += adjacent
        return _same_or(parts, results)

    def beside_text(self, part: Part) -> Part:
        """A part with all but its text screened."""
        return changed(
            part,
            data=self.value(part.data),
            raw=part.raw and self.file(part.raw, part.media_type),
            url=part.url and self.url(part.url),
            filename=self.text(part.filename),
            metadata=self.value(part.metadata),
        )

    def message(self, message: Message) -> Message:
        return changed(message, parts=self.parts(message.parts), metadata=self.value(message.metadata))

    def artifact(self, artifact: Artifact) -> Artifact:
        return changed(self.beside_parts(artifact), parts=self.parts(artifact.parts))

    def beside_parts(self, artifact: Artifact) -> Artifact:
        return changed(
            artifact,
            name=self.text(artifact.name),
            description=self.text(artifact.description),
            metadata=self.value(artifact.metadata),
        )


def changed(struct: S, **fields: Any) -> S:
    """The struct with these fields, or the struct itself if it has them already."""
    if all(getattr(struct, name) is value for name, value in fields.items()):
        return struct
    return replace(struct, **fields)


def _are_same(one: Iterable[Any], other: Iterable[Any]) -> bool:
    return all(map(operator.is_, one, other))


def _same_or(given: list[T], results: list[T]) -> list[T]:
    return given if _are_same(given, results) else results


class Guardrails:
    """A set of rules, ready for any number of calls."""

    def __init__(self, rules: Sequence[Rule] = ()) -> None:
        self.rules = rules
        self.for_requests = Finder(rules, REQUEST)
        self.for_replies = Finder(rules, REPLY)

    def new_guard(self) -> "Guard":
        return Guard(self) if self.rules else NO_GUARD


class Guard:
    """The guardrails of one call, and what they have found in it. It is false if there are none."""

    def __init__(self, guardrails: Guardrails) -> None:
        self.rules = guardrails.rules
        self.requests = Screen(guardrails.for_requests)
        self.replies = Screen(guardrails.for_replies)

    def __bool__(self) -> bool:
        return bool(self.rules)

    @property
    def findings_text(self) -> str:
        return findings_text(self.requests.findings | self.replies.findings) if self.rules else ""


NO_GUARD = Guard(Guardrails())


def block_message(finding: Finding) -> str:
    return f"The guardrail {finding.guardrail} blocked the {finding.direction}. It found: {finding.kind}."
