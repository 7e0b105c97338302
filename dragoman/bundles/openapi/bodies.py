"""An operation's request body: which of its media types to send, and how."""

import re
from dataclasses import dataclass, field
from typing import Any

from django.utils.functional import cached_property

from dragoman.bundles.openapi.document import Document, MediaType, Operation, Payload
from dragoman.bundles.openapi.parameters import BODY, form_style
from dragoman.bundles.openapi.schemas import Schema, Summary
from plumbing.content_types import ContentType
from plumbing.errors import Invalid
from plumbing.validation import quote
from workflows.expressions.syntax import string_literal
from workflows.recipes.http_spec import Style

FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"
FILE: Schema = {"format": "binary"}
_MEDIA_TYPE = re.compile(r"[\w.+*-]+/[\w.+*-]+( *;[ -z]*)?", re.ASCII)


@dataclass
class Body:
    content_type: str  # empty if a file's own media type is sent
    schema: Any  # in the document's terms
    has_files: bool = False
    styles: dict[str, Style] = field(default_factory=dict)
    order: list[str] = field(default_factory=list)  # of a form's fields, if it matters
    note: str = ""
    is_required: bool = False
    description: Any = ""

    def request_keys(self) -> dict[str, Any]:
        value = f"input.{BODY}"
        expression = value if self.is_required else f"{value} | default(none)"
        if self.order:
            blanks = ", ".join(f"{string_literal(name)}: none" for name in self.order)
            expression = f"{{{blanks}}} | chain({value})"
            if not self.is_required:
                expression += f" if {value} is defined else none"
        return {"body": f"{{{{ {expression} }}}}", "body_styles": self.styles, "optional_body": not self.is_required}


def body_of(document: Document, operation: Operation) -> Body | None:
    if not operation.fields.get("requestBody"):
        return None
    payload = document.read(operation.fields["requestBody"], Payload, "requestBody")
    if not payload.content:
        return None
    offers = [Offer(document, name, media) for name, media in payload.content.items()]
    sendable = [offer for offer in offers if offer.is_sendable]
    if not sendable:
        raise Invalid(f"Dragoman cannot write a body of type {quote(offers[0].content_type.header)}.")
    chosen = min(sendable, key=Offer.rank)
    if chosen.takes_nothing and (operation.method == "GET" or not payload.required):
        return None
    body = chosen.body()
    if body.schema is FILE and sum(offer.kind == "file" for offer in sendable) > 1:
        body.content_type = ""
    body.is_required = payload.required
    body.description = payload.description
    return body


class Offer:
    """One of the media types in which an operation takes its body."""

    def __init__(self, document: Document, name: str, media: MediaType) -> None:
        self.content_type = ContentType(name.strip())
        self.media = media
        self.summary = Summary(document, media.schema)
        self.is_wildcard = "*" in self.content_type.media_type

    @property
    def is_sendable(self) -> bool:
        media_type = self.content_type.media_type
        is_other_multipart = media_type.startswith("multipart/") and media_type != MULTIPART
        return bool(_MEDIA_TYPE.fullmatch(self.content_type.header)) and not is_other_multipart

    @property
    def takes_nothing(self) -> bool:
        """Whether the schema is an object with no fields, as Stripe gives to each of its GETs."""
        is_closed = self.summary.first("additionalProperties") is False
        return is_closed and not self.summary.field_names and self.summary.first("patternProperties") is None

    @property
    def kind(self) -> str:
        media_type = self.content_type.media_type
        is_data = self.summary.may_be_mapping or self.summary.may_be_list
        if media_type in (FORM, MULTIPART):
            return "form"
        if self.content_type.is_json or (media_type in ("*/*", "application/*") and is_data):
            return "json"
        if self.content_type.is_json_lines and self.summary.may_be_list:
            return "lines"
        if self.content_type.is_text and not self.is_wildcard and not self.summary.is_file:
            return "text"
        return "file"

    def rank(self) -> tuple[int, bool]:
        """Plain JSON comes first. Of two forms, only a multipart one can carry files."""
        is_plain = self.content_type.media_type == "application/json"
        is_best_form = self.content_type.media_type == (MULTIPART if self._file_fields else FORM)
        return ("json", "form", "lines", "text", "file").index(self.kind), not (is_plain or is_best_form)

    def body(self) -> Body:
        header = self.content_type.header
        match self.kind:
            case "json":
                return Body("application/json" if self.is_wildcard else header, self.media.schema)
            case "form":
                return self._form()
            case "lines":
                return Body(header, self.media.schema)
            case "text" if self.summary.may_be_mapping or self.summary.may_be_list:
                note = f"Its body is text that you write as {self.content_type.media_type}, and is not checked."
                return Body(header, {"type": "string", "description": f"The body, as {header}."}, note=note)
            case "text":
                return Body(header, self.media.schema or {"type": "string"})
        return Body("" if self.is_wildcard else header, FILE, has_files=True)

    def _form(self) -> Body:
        is_multipart = self.content_type.media_type == MULTIPART
        schema = self.media.schema if self.summary.may_be_mapping else {"type": "object"}
        body = Body(self.content_type.header, schema, has_files=is_multipart)
        for name, encoding in self.media.encoding.items():
            value = self.summary.field(name)
            style: Style = "repeat"
            if encoding.style or encoding.explode is not None:
                style = form_style(name, encoding.style, encoding.explode, value)
            elif ContentType(encoding.content_type).is_json and name not in self._file_fields:
                style = "json"
            if style != "repeat":
                body.styles[name] = style
        if is_multipart and self._file_fields and len(self.summary.field_names) > 1:
            # A service that streams an upload needs the other fields before the file.
            body.order = sorted(self.summary.field_names, key=self._file_fields.__contains__)
        return body

    @cached_property
    def _file_fields(self) -> set[str]:
        fields = {name: self.summary.field(name) for name in self.summary.field_names}
        return {name for name, value in fields.items() if value.is_file or value.item().is_file}
