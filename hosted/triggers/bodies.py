"""Reading a delivery's body, which is JSON or a form."""

import base64
from io import BytesIO
from typing import Any, NamedTuple

from django.conf import settings
from django.core.exceptions import SuspiciousOperation
from django.core.files.uploadhandler import TemporaryFileUploadHandler
from django.http import QueryDict
from django.http.multipartparser import MultiPartParser, MultiPartParserError
from django.utils.datastructures import MultiValueDict

from plumbing import json_text
from plumbing.content_types import ContentType
from plumbing.errors import Invalid
from protocol.types import Part

FORM = "application/x-www-form-urlencoded"
MULTIPART_FORM = "multipart/form-data"


class Body(NamedTuple):
    value: Any
    files: list[Part]


def read_body(content: bytes, content_type: str, json_form_field: str) -> Body:
    """Anything but a form is read as JSON, whatever its type says. Raises Invalid."""
    media_type = ContentType(content_type).media_type
    if not content.strip():
        return Body({}, [])
    if media_type == MULTIPART_FORM:
        return _read_multipart(content, content_type)
    # `curl -d` calls JSON a form. A real form would have escaped the bracket.
    if media_type != FORM or content.lstrip().startswith((b"{", b"[")):
        return Body(_read_json(content), [])
    fields = read_fields(content)
    if list(fields) == [json_form_field] and isinstance(fields[json_form_field], str):
        return Body(_read_json(fields[json_form_field]), [])
    return Body(fields, [])


def read_fields(encoded: bytes | str) -> dict[str, Any]:
    """The fields of a form or a query string. Raises Invalid."""
    try:
        return _plain(QueryDict(encoded))
    except SuspiciousOperation:
        raise Invalid(f"There are more than {settings.DATA_UPLOAD_MAX_NUMBER_FIELDS} fields.") from None


def _plain(fields: MultiValueDict[str, Any]) -> dict[str, Any]:
    """A field that is given several times is a list."""
    return {name: values[0] if len(values) == 1 else values for name, values in fields.lists()}


def _read_json(text: bytes | str) -> Any:
    try:
        return json_text.loads(text, settings.LIMIT_NESTING)
    except ValueError as error:
        raise Invalid(f"The body must be JSON or a form. {error}.") from None


def _read_multipart(content: bytes, content_type: str) -> Body:
    meta = {"CONTENT_TYPE": content_type, "CONTENT_LENGTH": len(content)}
    try:
        fields, uploads = MultiPartParser(meta, BytesIO(content), [TemporaryFileUploadHandler()]).parse()
    except (MultiPartParserError, SuspiciousOperation, LookupError, ValueError) as error:
        raise Invalid(f"The form cannot be read: {error}") from None
    files = []
    for field in uploads:
        for upload in uploads.getlist(field):
            with upload:
                raw = base64.b64encode(upload.read()).decode()
            files.append(Part(raw=raw, filename=upload.name or "", media_type=upload.content_type or ""))
    return Body(_plain(fields), files)
