"""The recipe for one operation."""

from typing import Any, NamedTuple, get_args, get_type_hints

from dragoman.bundles.openapi import bodies, names, parameters, responses, security
from dragoman.bundles.openapi.document import Document, Operation, list_at, mapping_at
from dragoman.bundles.openapi.input_schemas import InputSchemas
from dragoman.bundles.openapi.schemas import Schema
from plumbing.errors import Invalid
from plumbing.yaml_io import checked_copy
from workflows import checks
from workflows.recipes.http_spec import Http
from workflows.schemas import check_schema

METHODS = get_args(get_type_hints(Http)["method"])
# How deep an input schema goes. The next depth is tried if the schema would pass one of Dragoman's limits.
INPUT_DEPTHS = (20, 12, 8, 6, 4, 3, 2, 1, 0)
MAX_DESCRIPTION_LENGTH = 500


class Detail(NamedTuple):
    """How much a recipe says beyond what its request needs."""

    description_length: int  # of a field
    output_depth: int


class Converter:
    """Raises Invalid, with the reason, if the operation cannot be converted."""

    def __init__(
        self,
        document: Document,
        operation: Operation,
        credentials: security.Credentials,
        base_url: str,
        credential_name: str | None,
    ) -> None:
        """`base_url` and `credential_name` replace what the document says, if they are given."""
        self.document = document
        self.operation = operation
        if operation.method not in METHODS:
            raise Invalid(f"A recipe cannot send {operation.method}.")
        self.notes: list[str] = []
        self.server = base_url or security.server_of(operation.fields, operation.path_fields, document.data)
        declared = parameters.parameters_of(document, operation)

        self.credential: security.Credential | None = None
        try:
            self.credential = credentials.needed_by(operation, declared, self.server)
        except Invalid:
            if not credential_name:
                raise
        filled = self.credential.places if self.credential else []
        if credential_name:
            self.credential = None
        self.credential_name = self.credential.name if self.credential else credential_name

        self.body = bodies.body_of(document, operation)
        self.arguments = parameters.arguments_of(document, declared, filled, has_body=self.body is not None)
        self.successes = responses.successes_of(document, operation)
        self.http = self._http(credentials.label)
        checks.parse("recipe", {"http": self.http | {"base_url": "https://example.com"}})
        if self.body and self.body.note:
            self.notes.append(self.body.note)
        if mapping_at(operation.fields, "callbacks"):
            self.notes.append("Its callbacks are left out: the service sends those.")

    def recipe(self, detail: Detail) -> dict[str, Any]:
        tags = [names.plain_text(tag) for tag in list_at(self.operation.fields, "tags")]
        output_schema = responses.output_schema(
            self.document, self.successes, detail.output_depth, detail.description_length
        )
        recipe = {
            "description": self._description(),
            "tags": list(filter(None, tags)),
            "http": self.http,
            "input_schema": self._input_schema(detail),
            "output_schema": output_schema,
        }
        return checked_copy(_without_empty(recipe), ("recipes", self.operation.name))

    def _description(self) -> str:
        fields = self.operation.fields
        texts = [names.description(fields.get(key), MAX_DESCRIPTION_LENGTH) for key in ("summary", "description")]
        sentences = [text if text.endswith((".", "!", "?")) else f"{text}." for text in texts if text]
        if fields.get("deprecated") is True:
            sentences.insert(0, "Deprecated.")
        return " ".join(dict.fromkeys(sentences)) or names.plain_text(self.operation.route)

    def _http(self, label: str) -> dict[str, Any]:
        base_url: Any = self.server
        path = self.operation.path
        if not security.is_usable(self.server):
            base_url = {"env": names.variable(label, "url")}
            if self.server.startswith("/") and "{" not in self.server:
                path = self.server + path
        request = parameters.request_templates(path, self.arguments)
        request["headers"] |= _without_empty(
            {"Accept": responses.accept_header(self.successes), "Content-Type": self.body and self.body.content_type}
        )
        http = {"base_url": base_url, "credential": self.credential_name, "method": self.operation.method} | request
        return _without_empty(http | (self.body.request_keys() if self.body else {}))

    def _input_schema(self, detail: Detail) -> Schema:
        roots = [argument.schema for argument in self.arguments]
        if self.body:
            roots.append(self.body.schema)
        for depth in INPUT_DEPTHS:
            schemas = InputSchemas(self.document, roots, depth, detail.description_length)
            schema = self._input_fields(schemas)
            try:
                check_schema(checked_copy(schema, ("recipes", self.operation.name, "input_schema")))
            except Invalid:
                if depth == INPUT_DEPTHS[-1]:
                    raise
            else:
                break
        self.notes += schemas.notes
        return schema

    def _input_fields(self, schemas: InputSchemas) -> Schema:
        fields = {argument.key: _argument_schema(argument, schemas) for argument in self.arguments}
        required = [argument.key for argument in self.arguments if argument.is_required]
        if self.body:
            described = schemas.described({"description": self.body.description})
            fields[parameters.BODY] = described | schemas.convert(self.body.schema, has_files=self.body.has_files)
            if self.body.is_required:
                required.append(parameters.BODY)
        schema = {"type": "object", "properties": fields, "required": required, "$defs": schemas.definitions()}
        # A misspelt filter must not pass for an absent one.
        return _without_empty(schema) | {"additionalProperties": False}


def _argument_schema(argument: parameters.Argument, schemas: InputSchemas) -> Schema:
    schema = schemas.convert(argument.schema)
    if argument.parameter.description:
        default = argument.summary.first("default")
        schema = schema | schemas.described({"description": argument.parameter.description, "default": default})
    if argument.parameter.location == "path" and not argument.parameter.content:
        # An empty list or mapping would leave its segment out, and so reach another resource.
        if argument.summary.may_be_list:
            schema = schema | {"minItems": max(schema.get("minItems", 0), 1)}
        if argument.summary.may_be_mapping:
            schema = schema | {"minProperties": max(schema.get("minProperties", 0), 1)}
    return schema


def _without_empty(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value}
