"""An OpenAPI 3.0 or 3.1 document: its operations, and the targets of its references."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import unquote

from msgspec import Struct, field

from dragoman.bundles.openapi import names
from plumbing import validation
from plumbing.errors import Invalid, errors_at
from plumbing.validation import quote

T = TypeVar("T")
METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace")


class Encoding(Struct, rename="camel"):
    content_type: str = ""
    style: str = ""
    explode: bool | None = None


class MediaType(Struct):
    schema: Any = None
    encoding: dict[str, Encoding] = {}


class Parameter(Struct, rename="camel"):
    name: str
    location: str = field(name="in")
    description: Any = ""
    required: bool = False
    style: str = ""
    explode: bool | None = None
    allow_reserved: bool = False
    is_multi_segment: bool = field(default=False, name="x-multi-segment")  # GitHub's mark for a value with slashes
    schema: Any = None
    content: dict[str, MediaType] = {}


class Payload(Struct):
    """A request's body, or a response."""

    description: Any = ""
    required: bool = False
    content: dict[str, MediaType] = {}


@dataclass(frozen=True)
class Operation:
    id: str  # its `operationId`, or else its route
    name: str  # of its recipe, and unique in the document
    method: str
    path: str
    fields: dict[str, Any]
    path_fields: dict[str, Any]  # what the operations at its path share

    @property
    def route(self) -> str:
        return f"{self.method} {self.path}"


class Document:
    def __init__(self, data: Any) -> None:
        _check_version(data)
        self.data: dict[str, Any] = data
        self.title = names.plain_text(mapping_at(data, "info").get("title"))
        self.notes: list[str] = []  # what the document has that is no operation to convert
        self.operations = list(self._operations())
        webhooks = mapping_at(data, "webhooks")
        if webhooks:
            self.notes.append("The document's webhooks are left out: the service sends those.")

    def target(self, reference: str) -> Any:
        """What a `$ref` points at. Nothing is fetched, so a reference to another file is an error."""
        if not reference.startswith("#"):
            raise Invalid(f"{quote(reference)} is in another file. Bundle the document into one file first.")
        found: Any = self.data
        root, *keys = unquote(reference).split("/")
        try:
            for key in keys:
                key = key.replace("~1", "/").replace("~0", "~")
                found = found[int(key)] if isinstance(found, list) else found[key]
        except (LookupError, TypeError, ValueError):
            found = None
        if found is None or root != "#":
            raise Invalid(f"{quote(reference)} is not in the document.")
        return found

    def target_of(self, schema: Any) -> Any:
        """What a schema's `$ref` points at, or None if it has none that can be followed."""
        if isinstance(schema, dict) and isinstance(schema.get("$ref"), str):
            with suppress(Invalid):
                return self.target(schema["$ref"])
        return None

    def resolve(self, value: Any) -> Any:
        """Follow references until something else is reached. The keys beside a `$ref` win."""
        seen = set()
        while isinstance(value, dict) and isinstance(value.get("$ref"), str):
            reference = value["$ref"]
            if reference in seen:
                raise Invalid(f"{quote(reference)} refers only to itself.")
            seen.add(reference)
            target = self.target(reference)
            siblings = {key: item for key, item in value.items() if key != "$ref"}
            value = target | siblings if isinstance(target, dict) else target
        return value

    def read(self, value: Any, struct: type[T], *path: str | int) -> T:
        """Resolve one of the document's objects, and check it. `path` places its problems."""
        with errors_at(*path):
            return validation.read(_without_nulls(self.resolve(value)), struct)

    def _operations(self) -> Iterator[Operation]:
        taken: dict[str, int] = {}
        for path, item in mapping_at(self.data, "paths").items():
            if path.startswith("x-"):
                continue
            try:
                path_fields = self.read(item or {}, dict)
            except Invalid as error:
                self.notes.append(f"The operations at {names.plain_text(path)} cannot be converted. {error}")
                continue
            for method in METHODS:
                if method in path_fields:
                    fields = mapping_at(path_fields, method)
                    given_id = names.plain_text(fields.get("operationId"))
                    name = names.unique(names.slug(given_id) or names.slug(f"{method} {path}"), taken)
                    route = f"{method.upper()} {path}"
                    yield Operation(given_id or route, name, method.upper(), path, fields, path_fields)


def mapping_at(value: Any, key: str) -> dict[str, Any]:
    found = value.get(key) if isinstance(value, dict) else None
    return found if isinstance(found, dict) else {}


def list_at(value: Any, key: str) -> list[Any]:
    found = value.get(key) if isinstance(value, dict) else None
    return found if isinstance(found, list) else []


def _without_nulls(value: Any) -> Any:
    """Generators write null for what is absent. A media type with no details is null in YAML, but is not absent."""
    if not isinstance(value, dict):
        return value
    fields = {key: item for key, item in value.items() if item is not None}
    if isinstance(fields.get("content"), dict):
        fields["content"] = {name: _without_nulls(media or {}) for name, media in fields["content"].items()}
    return fields


def _check_version(data: Any) -> None:
    if isinstance(data, dict) and "swagger" in data:
        raise Invalid("This is a Swagger 2.0 document. Convert it to OpenAPI 3 first.")
    if not isinstance(data, dict) or "openapi" not in data:
        raise Invalid("This is not an OpenAPI document: it has no 'openapi' key at its top.")
    if str(data["openapi"]).strip().split(".")[:2] not in (["3", "0"], ["3", "1"]):
        raise Invalid(f"Only OpenAPI 3.0 and 3.1 can be read, and this is {quote(data['openapi'])}.")
