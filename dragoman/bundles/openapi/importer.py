"""Listing a document's operations, and converting some or all of them into a bundle."""

import json
from typing import Annotated, Any

from django.conf import settings
from msgspec import Meta, Struct

from dragoman.bundles.openapi import names, security
from dragoman.bundles.openapi.document import Document, Operation
from dragoman.bundles.openapi.recipes import Converter, Detail
from plumbing import cpu, yaml_io
from plumbing.errors import Invalid, Problem
from plumbing.validation import Name, quote, suggest

# Each is tried in turn, until the bundle fits in LIMIT_BUNDLE_BYTES.
DETAILS = (Detail(300, 3), Detail(100, 1), Detail(0, 1), Detail(0, 0))
MAX_SUMMARY_LENGTH = 120


class OpenApiOptions(Struct, forbid_unknown_fields=True, kw_only=True):
    operations: Annotated[list[str], Meta(description="Ids, routes or recipes' names. By default, all.")] = []
    base_url: Annotated[str, Meta(description="Replaces the address of every server in the document.")] = ""
    credential: Name | None = None  # one of the account's, in place of those that the document describes
    prefix: Name | None = None  # starts the name of each recipe and credential


class OpenApiOperation(Struct):
    """An operation of a document. `reason` says why it cannot be converted, and is otherwise empty."""

    id: str
    route: str
    summary: str
    recipe: str
    reason: str


class OpenApiBundle(Struct):
    """`notes` name what the bundle leaves out, and what its credentials need."""

    bundle: dict[str, Any]
    notes: list[str]


class Importer:
    def __init__(self, content: bytes | str, options: OpenApiOptions) -> None:
        self.options = options
        self.base_url = options.base_url.strip().rstrip("/")
        if self.base_url and not security.is_usable(self.base_url):
            raise Invalid(Problem("Expected an address such as https://api.example.com/v1.", ("base_url",)))
        self.document = Document(yaml_io.parse(content, settings.LIMIT_REQUEST_BYTES))
        label = options.prefix or security.label_of(self.document, self.base_url)
        self.credentials = security.Credentials(self.document, label)

    def operations(self) -> list[OpenApiOperation]:
        listed = []
        for operation in self._chosen():
            reason = ""
            try:
                self._converter(operation)
            except Invalid as error:
                reason = _on_one_line(error)
            summary = names.description(operation.fields.get("summary"), MAX_SUMMARY_LENGTH)
            listed.append(OpenApiOperation(operation.id, operation.route, summary, self._name(operation), reason))
        return listed

    def bundle(self) -> OpenApiBundle:
        """If operations were chosen, all of them must convert. Otherwise those that do not are named in the notes."""
        converters = []
        refusals = []
        for operation in self._chosen():
            try:
                converter = self._converter(operation)
                recipe = converter.recipe(DETAILS[0])
            except Invalid as error:
                refusals.append(f"{operation.id} cannot be converted. {_on_one_line(error)}")
            else:
                converters.append((converter, recipe))
        if refusals and (self.options.operations or not converters):
            raise Invalid(*refusals)
        if not converters:
            raise Invalid("The document has no operations.", *self.document.notes)

        notes = [] if self.options.operations else list(self.document.notes)
        bundle = self._assemble(converters)
        for detail in DETAILS[1:]:
            if _fits(bundle):
                break
            bundle = self._assemble([(converter, converter.recipe(detail)) for converter, _ in converters])
            notes.append("Descriptions and output schemas are cut to fit in a bundle. Pick operations to keep them.")
        if not _fits(bundle):
            limit = f"{settings.LIMIT_BUNDLE_BYTES} bytes (LIMIT_BUNDLE_BYTES)"
            raise Invalid(f"These {len(converters)} recipes do not fit in a bundle of {limit}. Pick fewer operations.")
        notes += refusals + self._notes([converter for converter, _ in converters])
        return OpenApiBundle(bundle, list(dict.fromkeys(notes)))

    def _chosen(self) -> list[Operation]:
        operations = self.document.operations
        if not self.options.operations:
            return operations
        known = {self._name(operation): operation for operation in operations}
        known |= {operation.id: operation for operation in reversed(operations)}
        known |= {operation.route: operation for operation in operations}
        unknown = [given for given in self.options.operations if given not in known]
        if unknown:
            raise Invalid(*(f"The document has no operation {quote(name)}.{suggest(name, known)}" for name in unknown))
        chosen = {known[given].name: known[given] for given in self.options.operations}
        return list(chosen.values())

    def _converter(self, operation: Operation) -> Converter:
        cpu.take_turn()
        return Converter(self.document, operation, self.credentials, self.base_url, self.options.credential)

    def _name(self, operation: Operation) -> str:
        return names.slug(f"{self.options.prefix}-{operation.name}") if self.options.prefix else operation.name

    def _assemble(self, converted: list[tuple[Converter, dict[str, Any]]]) -> dict[str, Any]:
        bundle: dict[str, Any] = {"dragoman": 1}
        credentials = [converter.credential for converter, _ in converted if converter.credential]
        if credentials:
            bundle["credentials"] = {credential.name: credential.entry for credential in credentials}
        bundle["recipes"] = {self._name(converter.operation): recipe for converter, recipe in converted}
        return bundle

    def _notes(self, converters: list[Converter]) -> list[str]:
        notes = [f"{converter.operation.id}: {note}" for converter in converters for note in converter.notes]
        for converter in converters:
            address = converter.http["base_url"]
            if isinstance(address, dict):
                address = address["env"]
                notes.append(f"The document does not say where the service is. {address} gives its address.")
            credential = converter.credential
            if credential:
                token_url = credential.entry.get("token_url")
                receiver = token_url if isinstance(token_url, str) else address
                notes.append(f"The secret {credential.entry['secret']['env']} will be sent to {receiver}.")
                notes.append(credential.note)
        if not self.credentials.schemes and not any(converter.credential_name for converter in converters):
            notes.append("The document describes no security. If the service needs a secret, name a credential.")
        return list(filter(None, notes))


def _on_one_line(error: Invalid) -> str:
    return " ".join(map(str, error.problems))


def _fits(bundle: dict[str, Any]) -> bool:
    """Indented JSON is quick to write, and no shorter than the YAML."""
    return len(json.dumps(bundle, indent=2)) <= settings.LIMIT_BUNDLE_BYTES
