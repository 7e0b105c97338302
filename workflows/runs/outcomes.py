"""What a step gives, or fails with, and how that maps to A2A parts."""

from typing import Any

import msgspec
import pybase64
from django.conf import settings
from msgspec import UNSET, Struct

from protocol.a2a.answers import parts_of
from protocol.types import Artifact, Part, State, all_data, data_of, text_of
from workflows.inputs.data_parts import pick
from workflows.schemas import Validator

File = dict[str, Any]  # name, media_type, and bytes (base64) or url


class Outcome(Struct, omit_defaults=True):
    output: Any = None
    text: str = ""
    files: list[File] = []
    context: str = ""  # the remote conversation of an agent step
    # An agent's whole answer, from which the first three fields are taken. One with no id stands for a message.
    artifacts: list[Artifact] = []

    @classmethod
    def of_parts(cls, parts: list[Part], wanted: Validator | None = None) -> "Outcome":
        """With several data parts the output is a list of them all, unless `wanted` picks out one."""
        picked = wanted and pick(parts, wanted)
        data = picked.data if picked else data_of(parts)
        text = text_of(parts)
        return cls(text if data is UNSET else data, text, files_of(parts))

    @classmethod
    def of_artifacts(cls, artifacts: list[Artifact], context: str = "", wanted: Validator | None = None) -> "Outcome":
        outcome = cls.of_parts(parts_of(artifacts), wanted)
        outcome.context = context
        outcome.artifacts = artifacts
        return outcome

    @classmethod
    def of_result(cls, parts: list[Part], picked: int | None) -> "Outcome":
        """What a completed run gave, from the parts of its artifacts. `picked` is stored with its last status."""
        outcome = cls.of_parts(parts)
        data = all_data(parts)
        texts = [part for part in parts if part.text is not None]
        if picked is not None:
            outcome.output = data[picked]
        elif not data and not texts:
            outcome.output = None
        elif not data and [part.media_type for part in texts] == ["", "text/plain"]:  # a string, and the text beside it
            outcome.output = texts[0].text
            outcome.text = texts[1].text or ""
        return outcome

    @classmethod
    def load(cls, stored: dict[str, Any]) -> "Outcome":
        outcome = msgspec.convert(stored, cls)
        if not outcome.artifacts:
            return outcome
        whole = cls.of_artifacts(outcome.artifacts, outcome.context)
        whole.output = stored.get("output", whole.output)
        return whole

    def to_store(self) -> Any:
        """As a step's row holds it: what can be taken from the artifacts is not stored beside them."""
        if not self.artifacts:
            return self
        stored: dict[str, Any] = {"artifacts": self.artifacts}
        if self.context:
            stored["context"] = self.context
        if self.picked is not None:
            stored["output"] = self.output
        return stored

    @property
    def picked(self) -> int | None:
        """Which of several data parts is the output, if one of them is."""
        values = [part.data for part in parts_of(self.artifacts) if part.is_data]
        if len(values) < 2 or self.output == values:
            return None
        return values.index(self.output)

    def parts(self) -> list[Part]:
        if self.artifacts:
            return parts_of(self.artifacts)
        parts = []
        if isinstance(self.output, str):
            if self.output or not (self.text or self.files):
                parts.append(Part(text=self.output))
        elif self.output is not None:
            parts.append(Part(data=self.output))
        if self.text and self.text != self.output:
            # Readers join adjacent plain text parts as chunks of one text.
            parts.append(Part(text=self.text, media_type="text/plain" if parts and not parts[0].is_data else ""))
        return parts + [file_part(file) for file in self.files]


class Failure(Struct, omit_defaults=True):
    code: str
    message: str
    retryable: bool = False
    retry_after: float | None = None
    public: bool = False  # whether the caller may read the message
    explanation: str = ""  # what the caller may read, if not the message
    state: State = State.FAILED
    step: str = ""  # the path of the step where it began


class StepError(Exception):
    def __init__(self, code: str, message: str, **details: Any) -> None:
        super().__init__(message)
        self.failure = Failure(code, message, **details)

    @classmethod
    def of(cls, failure: Failure) -> "StepError":
        error = cls(failure.code, failure.message)
        error.failure = failure
        return error


def within_limits(outcome: Outcome) -> Outcome:
    checked_size([outcome.output, outcome.files] if outcome.files else [outcome.output])
    return outcome


def checked_size(level: list[Any], beside: int = 0) -> int:
    """Roughly the bytes of some values as JSON. They share their parts, so a cheap one may be vast or deep.

    `beside` is the size of other values that count toward the same limit.
    """
    most_bytes = 2 * settings.LIMIT_REPLY_BYTES
    most_levels = 2 * settings.LIMIT_NESTING
    size = 0
    for _ in range(most_levels):
        inner: list[Any] = []
        for value in level:
            if isinstance(value, str):
                size += len(value)
            elif isinstance(value, dict):
                size += sum(map(len, value)) + 2 * len(value)
                inner += value.values()
            elif isinstance(value, list):
                size += 2 * len(value)
                inner += value
            if beside + size > most_bytes:
                raise StepError("too_large", f"The value passes the limit of {most_bytes} bytes.")
        if not inner:
            return size
        level = inner
    raise StepError("too_large", f"The value is nested deeper than the limit of {most_levels}.")


def files_of(parts: list[Part]) -> list[File]:
    return [
        {"name": part.filename, "media_type": part.media_type}
        | ({"url": part.url} if part.raw is None else {"bytes": part.raw})
        | ({"metadata": part.metadata} if part.metadata else {})
        for part in parts
        if part.is_file
    ]


def views_of_artifacts(outcome: Outcome) -> list[dict[str, Any]]:
    """An agent's artifacts as expressions and the API see them."""
    return [
        {
            "name": artifact.name,
            "description": artifact.description,
            "parts": [_view_of_part(part) for part in artifact.parts],
            "metadata": artifact.metadata,
        }
        for artifact in outcome.artifacts
        if artifact.id
    ]


def _view_of_part(part: Part) -> dict[str, Any]:
    """A file has the keys that a `files` key takes."""
    if part.is_file:
        return files_of([part])[0]
    content = {"data": part.data} if part.is_data else {"text": part.text}
    return content | {"media_type": part.media_type, "metadata": part.metadata}


def file_part(file: File) -> Part:
    return Part(
        raw=file.get("bytes"),
        url=file.get("url"),
        filename=file["name"],
        media_type=file["media_type"],
        metadata=file.get("metadata", {}),
    )


def checked_files(given: Any) -> list[File]:
    """What a `files` key rendered to: a file or a list of them. A file may give `text` in place of `bytes`."""
    return [_checked_file(file) for file in (given if isinstance(given, list) else [given]) if file is not None]


def _checked_file(file: Any) -> File:
    contents = [key for key in ("bytes", "url", "text") if isinstance(file, dict) and file.get(key) is not None]
    if len(contents) != 1 or not isinstance(content := file[contents[0]], str):
        raise StepError("invalid_input", "files: a file needs exactly one of bytes (base64), url and text.")
    checked: File = {"name": str(file.get("name") or ""), "media_type": str(file.get("media_type") or "")}
    if contents == ["text"]:
        return checked | {"bytes": pybase64.b64encode_as_string(content.encode(errors="replace"))}
    if contents == ["bytes"]:
        try:
            pybase64.b64decode(content, validate=True)
        except ValueError:
            raise StepError("invalid_input", "files: bytes must be base64. Use text for plain text.") from None
    metadata = {"metadata": file["metadata"]} if isinstance(file.get("metadata"), dict) else {}
    return checked | {contents[0]: content} | metadata
