"""The request of an HTTP recipe: its address, headers and body, made from the recipe's templates."""

import base64
import codecs
from dataclasses import dataclass
from hashlib import sha256
from mimetypes import guess_extension
from typing import Any
from urllib.parse import quote

import httpx
from msgspec import UNSET

from plumbing import json_text
from plumbing.content_types import BYTES, ContentType
from protocol.guardrails.screens import Screen
from workflows.engine.frames import Frame
from workflows.recipes.http_fields import Json, as_text, fields_of, is_file, urlencoded
from workflows.recipes.http_spec import Http, Style
from workflows.runs.outcomes import Outcome, StepError, checked_files, within_limits

FormPart = tuple[str | None, bytes, str | None]  # a file name, the content and its type


@dataclass
class Body:
    content: bytes = b""
    content_type: str = ""
    preview: str = ""


@dataclass
class ServiceRequest:
    path: str
    query: str
    headers: httpx.Headers
    body: Body
    values: dict[str, Any]  # that the path, the query, the body and the templated headers are made from

    def address(self, base_url: str) -> str:
        """The queries of the base and of the path are kept as they are written, and `query` follows them."""
        address, _, base_query = base_url.partition("?")
        path, _, path_query = self.path.partition("#")[0].partition("?")
        if path:
            address = f"{address.rstrip('/')}/{path.lstrip('/')}"
        query = "&".join(part for part in (base_query, path_query, self.query) if part)
        return f"{address}?{query}" if query else address


def render_request(http: Http, frame: Frame, screen: Screen) -> ServiceRequest:
    """The path's own words and a fixed header are the recipe's, so `screen` leaves them alone."""
    rendered = frame.value("headers", http.headers)
    templated = {name: screen.value(value) for name, value in rendered.items() if value != http.headers.get(name)}
    given = rendered | templated
    try:
        path = frame.text("path", http.path, lambda value: _segment(screen.text(value)))
        values = {"path": path, "query": screen.value(frame.value("query", http.query))}
        if templated:
            values["headers"] = templated
        query = urlencoded(fields_of(values["query"], http.query_styles))
        headers = httpx.Headers(
            {name.encode(): _header(name, value) for name, value in given.items() if value is not None}
        )
        body = Body()
        if http.body is not UNSET:
            values["body"] = screen.value(within_limits(Outcome(frame.value("body", http.body))).output)
            body = _encoded_body(http, values["body"], ContentType(headers.pop("Content-Type", "")))
        if body.content_type:
            headers.update({b"Content-Type": _header("Content-Type", body.content_type)})
    except UnicodeEncodeError as error:
        character = ascii(error.object[error.start])
        raise StepError("invalid_input", f"The request holds {character}, which its charset lacks.") from None
    return ServiceRequest(path, query, headers, body, values)


def _encoded_body(http: Http, value: Any, content_type: ContentType) -> Body:
    if value is None and http.optional_body:
        return Body()
    is_fixed = content_type.is_json and content_type.header in http.headers.values()
    return _body(value, content_type, is_fixed, http.body_styles)


def _segment(value: str) -> str:
    # Servers resolve these segments even when they are escaped, so the request would reach another resource.
    if value in ("", ".", ".."):
        raise StepError("invalid_input", f"path: {value!r} cannot be a value in a path.")
    return quote(value, safe="")


def _header(name: str, value: Any) -> bytes:
    text = as_text(value).strip()
    if not text.isprintable():
        raise StepError("invalid_input", f"headers.{name}: a header cannot hold a line break or a control character.")
    return text.encode()


def _body(value: Any, content_type: ContentType, is_fixed: bool, styles: dict[str, Style]) -> Body:
    """Encode a body. `is_fixed` is true if the recipe has a literal JSON Content-Type, not one taken from a file."""
    if content_type.media_type.startswith("multipart/"):
        return _multipart(value, content_type, styles)
    if content_type.media_type == "application/x-www-form-urlencoded" and isinstance(value, dict):
        form = urlencoded(fields_of(value, styles), _charset(content_type))
        return Body(form.encode(), content_type.header, form)

    if content_type.is_json or not content_type.header:
        # Data such as {name, text} is everyday JSON, so only a file that states its media type counts as one here.
        if is_file(value) and "media_type" in value and not is_fixed:
            return _whole_file(value, content_type)
        text = _json(value, content_type)
    elif content_type.is_json_lines and isinstance(value, list):
        text = "".join(f"{_json(item, content_type)}\n" for item in value)
    elif is_file(value):
        return _whole_file(value, content_type)
    elif isinstance(value, list) and any(map(is_file, value)):
        raise StepError("invalid_input", "body: this is a list of files. Pick one, or send multipart/form-data.")
    else:
        text = _body_text(value, content_type)
    return Body(text.encode(_charset(content_type)), content_type.header or "application/json", text)


def _body_text(value: Any, content_type: ContentType) -> str:
    return value if isinstance(value, str) else _json(value, content_type)


def _json(value: Any, content_type: ContentType) -> str:
    """Another charset than UTF-8 may lack a character, so there all but ASCII is escaped."""
    if codecs.lookup(_charset(content_type)).name == "utf-8":
        return json_text.encode(value).decode()
    return json_text.dumps(value)


def _charset(content_type: ContentType) -> str:
    charset = content_type.charset or "utf-8"
    try:
        "text".encode(charset)
    except (LookupError, ValueError):
        raise StepError("invalid_input", f"headers.Content-Type: the charset {charset} is not known.") from None
    return charset


def _read_file(value: dict[str, Any], content_type: ContentType) -> tuple[str, bytes, str]:
    """A file's name, content and media type. Text is encoded in the file's charset, or else the request's."""
    [file] = checked_files(value)
    if "url" in file:
        # Fetching the URL would let a caller choose what is read from the account's private networks.
        raise StepError("invalid_input", "body: a file that is given by its URL has no bytes to send.")
    if not file["media_type"].isprintable():
        raise StepError("invalid_input", "body: a file's media type cannot hold a line break or a control character.")
    if value.get("text") is None:
        return file["name"], base64.b64decode(file["bytes"]), file["media_type"] or BYTES
    own = ContentType(file["media_type"])
    content = value["text"].encode(_charset(own if own.charset else content_type))
    return file["name"], content, file["media_type"] or "text/plain"


def _whole_file(value: dict[str, Any], content_type: ContentType) -> Body:
    if content_type.header:
        value = value | {"media_type": content_type.header}
    name, content, media_type = _read_file(value, content_type)
    return Body(content, media_type, f"[file {name or media_type}]")


def _multipart(value: Any, content_type: ContentType, styles: dict[str, Style]) -> Body:
    if isinstance(value, str) and content_type.boundary:  # the recipe has written the parts out itself
        return Body(value.encode(_charset(content_type)), content_type.header, value)
    if not isinstance(value, dict) or content_type.media_type != "multipart/form-data":
        message = "body: a multipart body is a mapping for multipart/form-data, or text whose boundary is declared."
        raise StepError("invalid_input", message)

    parts = [(name, _form_part(name, item, content_type)) for name, item in fields_of(value, styles)]
    # The boundary is not random, because a service may compare the bodies of requests with the same Idempotency-Key.
    boundary = sha256(repr(parts).encode()).hexdigest()[:32]
    header = f"multipart/form-data; boundary={boundary}"
    content = httpx.Request("POST", "/", files=parts, headers={"Content-Type": header}).read()
    shown = [
        f"{name}=[file {filename}]" if filename else f"{name}={part.decode(errors='replace')}"
        for name, (filename, part, _) in parts
    ]
    if content_type.charset:
        header += f"; charset={content_type.charset}"
    return Body(content or f"--{boundary}--\r\n".encode(), header, " ".join(shown))


def _form_part(name: str, value: Any, content_type: ContentType) -> FormPart:
    if is_file(value):
        filename, content, media_type = _read_file(value, content_type)
        if not filename and value.get("text") is None:  # servers read a part with no file name as a text field
            filename = name + (guess_extension(ContentType(media_type).media_type) or "")
        return filename or None, content, media_type
    charset = _charset(content_type)
    if isinstance(value, Json | dict | list):
        data = value.value if isinstance(value, Json) else value
        return None, _json(data, content_type).encode(charset), "application/json"
    return None, as_text(value).encode(charset), None
