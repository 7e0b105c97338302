"""Turning a document's schemas into the `input_schema` of a recipe.

A rule that cannot be carried over is dropped, never tightened: the service checks it, and no valid input is refused.
"""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from dragoman.bundles.openapi import names
from dragoman.bundles.openapi.document import Document, list_at, mapping_at
from dragoman.bundles.openapi.schemas import ALTERNATIVES, Schema, declared_types, is_binary
from plumbing import json_text
from plumbing.errors import Invalid
from plumbing.text import UNSTORABLE
from workflows.schemas import Validator, schema_problems

FILE: Schema = {
    "type": "object",
    "description": "A file: its name and media_type, and either bytes (base64) or text.",
    "properties": {key: {"type": "string"} for key in ("name", "media_type", "bytes", "text")} | {"metadata": {}},
    "required": ["media_type"],
    "anyOf": [{"required": ["bytes"]}, {"required": ["text"]}],
    "additionalProperties": False,
}
# The keywords that hold no schema, and mean the same in both versions. `multipleOf` is not among them, because
# services and validators round differently.
PLAIN_KEYWORDS = (
    *("enum", "const", "format", "pattern", "minLength", "maxLength"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    *("minItems", "maxItems", "uniqueItems", "minProperties", "maxProperties"),
)
EXCLUSIVE_BOUNDS = {"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"}
MAX_DEFAULT_LENGTH = 80
MAX_REPEATED_ENUM = 20


class InputSchemas:
    """Converts the schemas of one operation. A schema that they use more than once goes into `definitions`."""

    def __init__(self, document: Document, roots: list[Any], max_depth: int, description_length: int) -> None:
        self.document = document
        self.max_depth = max_depth
        self.description_length = description_length
        self.notes: list[str] = []
        self._uses: Counter[str] = Counter()
        self._combines_fields = False
        self._survey(roots)
        self._read_only_at: dict[str, frozenset[str]] = {}  # by reference
        self._taken: dict[str, int] = {}
        self._names: dict[tuple[str, bool], str] = {}
        self._pending: list[tuple[str, Any, int, bool]] = []

    def definitions(self) -> Schema:
        """The `$defs` of all that has been converted. Converting one definition may add others."""
        return {name: self.convert(schema, depth, has_files) for name, schema, depth, has_files in self._pending}

    def convert(
        self, schema: Any, depth: int = 0, has_files: bool = False, hidden: frozenset[str] = frozenset()
    ) -> Schema:
        """`has_files` is true where a binary string is a file. `hidden` names read-only fields, from an `allOf`."""
        if not isinstance(schema, dict):
            return {}
        if depth > self.max_depth:
            self.notes.append("Its input schema is too large to keep whole, so the deepest fields are not checked.")
            return {}
        if has_files and is_binary(schema):
            return FILE | self.described(schema, FILE["description"])
        hidden = hidden | self._read_only_fields(schema)
        converted = self._rules(schema) | self._fields(schema, depth, has_files, hidden)
        converted |= self._items(schema, depth, has_files)

        parts = [self.convert(part, depth + 1, has_files, hidden) for part in list_at(schema, "allOf")]
        if isinstance(schema.get("$ref"), str):
            parts.append(self._reference(schema["$ref"], depth, has_files, hidden))
        for keyword in ALTERNATIVES:
            # `oneOf` becomes `anyOf`: alternatives often overlap, and the service tells them apart.
            options = [self.convert(option, depth + 1, has_files, hidden) for option in list_at(schema, keyword)]
            if options and all(options):
                parts.append({"anyOf": options})
        converted = _combined(converted, [part for part in parts if part])

        if schema.get("nullable") is True:
            converted = _nullable(converted)
        return converted | self.described(schema)

    def described(self, schema: Schema, last: str = "") -> Schema:
        """A default is only mentioned. Dragoman would fill it in, and an update would then overwrite the field."""
        if not self.description_length:
            return {}
        sentences = [names.description(schema.get("description"), self.description_length)]
        if schema.get("default") is not None and _is_storable(schema["default"]):
            default = json_text.dumps(schema["default"])
            if len(default) <= MAX_DEFAULT_LENGTH:
                sentences.append(f"(Default: {default})")
        text = " ".join(filter(None, [*sentences, last]))
        return {"description": text} if text else {}

    def _rules(self, schema: Schema) -> Schema:
        rules = {keyword: schema[keyword] for keyword in PLAIN_KEYWORDS if keyword in schema}
        for exclusive, inclusive in EXCLUSIVE_BOUNDS.items():
            if rules.get(exclusive) is True and inclusive in rules:  # as 3.0 writes it
                rules[exclusive] = rules.pop(inclusive)
        rules = {keyword: value for keyword, value in rules.items() if _is_enforceable(keyword, value)}
        if "pattern" in schema and "pattern" not in rules:
            self.notes.append("A pattern in its input is not checked, because Dragoman cannot run it.")

        types = declared_types(schema)
        if not types:
            return rules
        typed = {"type": types[0] if len(types) == 1 else types}
        if "enum" in rules and all(map(_validator_of(tuple(types)).problems, rules["enum"])):
            del rules["enum"]  # No value could fit both, as with `type: string` and `enum: [1, 2]`.
        return typed | rules

    def _fields(self, schema: Schema, depth: int, has_files: bool, hidden: frozenset[str]) -> Schema:
        converted: Schema = {}
        required = [name for name in list_at(schema, "required") if isinstance(name, str) and name not in hidden]
        if required:
            converted["required"] = list(dict.fromkeys(required))
        declared = mapping_at(schema, "properties")
        if declared:
            converted["properties"] = {
                name: self.convert(field, depth + 1, has_files)
                for name, field in declared.items()
                if name not in hidden
            }
        others = schema.get("additionalProperties")
        if "patternProperties" in schema:
            return converted
        # Generators also close a schema that another extends, which would refuse the added fields.
        if others is False and not self._combines_fields:
            converted["additionalProperties"] = False
        elif isinstance(others, dict):
            converted["additionalProperties"] = self.convert(others, depth + 1, has_files)
        return converted

    def _items(self, schema: Schema, depth: int, has_files: bool) -> Schema:
        converted: Schema = {}
        first_items = list_at(schema, "prefixItems")
        if first_items:
            converted["prefixItems"] = [self.convert(item, depth + 1, has_files) for item in first_items]
        if isinstance(schema.get("items"), dict) or schema.get("type") == "array":  # OpenAI's tools need `items`
            converted["items"] = self.convert(schema.get("items"), depth + 1, has_files)
        return converted

    def _reference(self, reference: str, depth: int, has_files: bool, hidden: frozenset[str]) -> Schema:
        try:
            target = self.document.target(reference)
            self.document.resolve(target)
        except Invalid as error:
            self.notes.append(f"A part of its input is not checked. {error}")
            return {}
        if self._uses[reference] == 1 or _is_small(target):
            return self.convert(target, depth, has_files, hidden)
        key = (reference, has_files)
        if key not in self._names:
            self._names[key] = names.unique(names.slug(reference.rpartition("/")[2]) or "schema", self._taken)
            self._pending.append((self._names[key], target, depth, has_files))
        return {"$ref": f"#/$defs/{self._names[key]}"}

    def _survey(self, roots: list[Any]) -> None:
        """A reference that closes a circle is met twice, so it is never written in place."""
        queue = [root for root in roots if isinstance(root, dict)]
        for schema in queue:
            found = list(_subschemas(schema))
            self._combines_fields |= _combines_fields(schema)
            if isinstance(schema.get("$ref"), str):
                self._uses[schema["$ref"]] += 1
                if self._uses[schema["$ref"]] == 1:
                    found.append(self.document.target_of(schema))
            queue += [inner for inner in found if isinstance(inner, dict)]

    def _read_only_fields(self, schema: Schema) -> frozenset[str]:
        """A read-only field is not sent, even if the schema requires it. Each reference is searched only once."""
        found = self._own_read_only_fields(schema)
        for part in list_at(schema, "allOf"):
            if isinstance(part, dict):
                found |= self._read_only_fields(part)
        reference = schema.get("$ref")
        if isinstance(reference, str):
            if reference not in self._read_only_at:
                self._read_only_at[reference] = self._read_only_behind(schema)
            found |= self._read_only_at[reference]
        return frozenset(found)

    def _read_only_behind(self, referrer: Schema) -> frozenset[str]:
        found: set[str] = set()
        seen = set()
        queue = [self.document.target_of(referrer)]
        for schema in queue:
            if isinstance(schema, dict) and id(schema) not in seen:
                seen.add(id(schema))
                found |= self._own_read_only_fields(schema)
                queue += [*list_at(schema, "allOf"), self.document.target_of(schema)]
        return frozenset(found)

    def _own_read_only_fields(self, schema: Schema) -> set[str]:
        return {name for name, field in mapping_at(schema, "properties").items() if self._is_read_only(field)}

    def _is_read_only(self, field: Any) -> bool:
        parts = [field, *list_at(field, "allOf")]
        parts += [self.document.target_of(part) for part in parts]
        return any(isinstance(part, dict) and part.get("readOnly") is True for part in parts)


def _subschemas(schema: Any) -> Iterator[Any]:
    if isinstance(schema, dict):
        yield from mapping_at(schema, "properties").values()
        for keyword in ("allOf", "prefixItems", *ALTERNATIVES):
            yield from list_at(schema, keyword)
        for keyword in ("items", "additionalProperties"):
            if isinstance(schema.get(keyword), dict):
                yield schema[keyword]


def _combines_fields(schema: Schema) -> bool:
    """Whether the fields of one object may be declared in several schemas."""
    sources = len(list_at(schema, "allOf")) + len(schema.keys() & {"$ref", *ALTERNATIVES})
    declares_own = bool(schema.keys() & {"properties", "additionalProperties"})
    return sources + declares_own > 1


def _is_small(schema: Any) -> bool:
    if not isinstance(schema, dict):
        return True
    return "$ref" not in schema and not list(_subschemas(schema)) and len(list_at(schema, "enum")) <= MAX_REPEATED_ENUM


def _combined(own: Schema, parts: list[Schema]) -> Schema:
    """A schema that holds `own` and every part. A single part is merged if that changes no meaning."""
    if len(parts) == 1 and _can_merge(own, parts[0]):
        return own | parts[0]
    return own | {"allOf": parts} if parts else own


def _can_merge(own: Schema, part: Schema) -> bool:
    if own and "additionalProperties" in own | part:  # Its meaning depends on the `properties` beside it.
        return False
    return all(own[keyword] == part[keyword] for keyword in own.keys() & part.keys())


def _nullable(schema: Schema) -> Schema:
    if schema.keys() & {"allOf", "anyOf", "$ref", "const"}:
        return {"anyOf": [schema, {"type": "null"}]}
    widened = dict(schema)
    types = declared_types(schema)
    if types and "null" not in types:
        widened["type"] = [*types, "null"]
    if "enum" in schema and None not in schema["enum"]:
        widened["enum"] = [*schema["enum"], None]
    return widened


def _is_storable(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(_is_storable, [*value, *value.values()]))
    if isinstance(value, list):
        return all(map(_is_storable, value))
    if isinstance(value, float):
        return abs(value) != float("inf")
    return not (isinstance(value, str) and UNSTORABLE.search(value))


def _is_enforceable(keyword: str, value: Any) -> bool:
    if not _is_storable(value):
        return False
    if keyword == "enum":
        return isinstance(value, list) and bool(value)
    if keyword == "const":
        return True
    return not isinstance(value, dict | list) and _compiles(keyword, value)


@lru_cache(maxsize=4096, typed=True)
def _compiles(keyword: str, value: Any) -> bool:
    return not schema_problems({keyword: value}, ())


@lru_cache
def _validator_of(types: tuple[str, ...]) -> Validator:
    return Validator({"type": list(types)})
