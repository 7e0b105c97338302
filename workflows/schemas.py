"""Checking and compiling the JSON Schemas of accounts and peers, and explaining validation errors."""

import copy
import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import jsonschema_rs
from django.conf import settings
from django.utils.functional import cached_property

from plumbing.errors import Invalid, Path, Problem, errors_at
from plumbing.validation import quote, suggest

Schema = dict[str, Any]

MAX_PROBLEMS = 20
MAX_SCHEMA_VALUES = 20_000
MAX_REFERENCES = 500  # compiling a chain of references takes quadratic time
_MAX_EXPLAINED_VALUES = 20_000  # the library builds every error before it yields the first
_NORMALISED_TYPES = (float, list, dict)
_SURROGATE = re.compile("[\ud800-\udfff]")
_TYPES = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "an object",
    "null": "null",
}
_BOUNDS = {
    "minimum": "at least {}",
    "exclusiveMinimum": "more than {}",
    "maximum": "at most {}",
    "exclusiveMaximum": "less than {}",
    "multipleOf": "a multiple of {}",
    "minLength": "of length {} or more",
    "maxLength": "of length {} or less",
    "minItems": "of {} or more items",
    "maxItems": "of {} or fewer items",
    "minProperties": "of {} or more fields",
    "maxProperties": "of {} or fewer fields",
    "pattern": "in the pattern {}",
    "format": "in the format {}",
}


def check_schema(schema: Schema) -> None:
    """Raise Invalid unless `schema` can be enforced."""
    Validator(schema)


def schema_problems(schema: Schema | None, path: Path) -> list[Problem]:
    try:
        with errors_at(*path):
            Validator(schema)
    except Invalid as error:
        return error.problems
    return []


def lenient(schema: Schema | None, media_type: str = "") -> "Validator":
    """A validator for a peer's schema. If the schema is broken, the validator accepts anything."""
    try:
        return Validator(schema, media_type)
    except Invalid:
        return Validator(None, media_type)


class Validator:
    """A compiled schema, which threads may share. With no schema, it accepts anything."""

    def __init__(self, schema: Schema | None, media_type: str = "") -> None:
        self.schema = schema
        self.media_type = media_type  # the media type under which a card publishes the schema
        self._compiled = None if schema is None else _compile(schema)
        self._keys = {path[-1] for path, _ in _walk(schema) if path}
        self._normalises = self.mentions("default") or any(value == "integer" for _, value in _walk(schema))
        self._shapes: dict[tuple[int, ...], Shape] = {}

    def mentions(self, *keywords: str) -> bool:
        return not self._keys.isdisjoint(keywords)

    def problems(self, value: Any) -> list[Problem]:
        """The first MAX_PROBLEMS problems of `value`. The list is empty if the value is valid."""
        return [problem for _, problem in self.problems_by_keyword(value)]

    def problems_by_keyword(self, value: Any) -> list[tuple[str, Problem]]:
        """The problems, each with the keyword that it breaks."""
        try:
            return self._find_problems(value)
        except ValueError:
            return self._find_problems(_representable(value))

    def _find_problems(self, value: Any) -> list[tuple[str, Problem]]:
        if self._compiled is None or self._compiled.is_valid(value):
            return []
        errors: Any = []
        is_too_large = any(islice(_walk(value), _MAX_EXPLAINED_VALUES, None))
        if not is_too_large:
            errors = self._compiled.iter_errors(value)
        elif self.mentions("anyOf", "oneOf"):
            return [("anyOf", Problem("Does not fit the schema, and is too large to say where."))]
        else:
            try:
                self._compiled.validate(value)
            except jsonschema_rs.ValidationError as error:
                errors = [error]
        explained = (problem for error in errors for problem in _explain(error, self.shape))
        return list(islice(explained, MAX_PROBLEMS))

    @cached_property
    def shape(self) -> "Shape":
        return Shape.of(self.schema or {}, [self.schema or {}], self._shapes)

    def normalise(self, value: Any) -> Any:
        """Fill in defaults, and turn 2.0 into 2 where an integer is wanted, since some peers send only floats."""
        return _normalise(value, self.shape) if self._normalises else value


class Shape:
    """What a schema says for certain about one place in a value, through `$ref`, `allOf` and optional values."""

    def __init__(self, root: Schema, parts: list[Schema], cache: dict[tuple[int, ...], "Shape"]) -> None:
        self.root = root
        self._cache = cache
        self._parts = parts
        self._children: dict[str | None, Shape] = {}
        self.names = list(dict.fromkeys(name for part in parts for name in part.get("properties", ())))
        self.required = list(dict.fromkeys(name for part in parts for name in part.get("required", ())))
        self.keywords = {key: value for part in reversed(parts) for key, value in part.items()}
        self.types = self._types()

    @classmethod
    def of(cls, root: Schema, schemas: list[Any], cache: dict[tuple[int, ...], "Shape"]) -> "Shape":
        """The shape of a value that follows all of `schemas`. Caching makes a recursive schema's shapes finite."""
        parts: dict[int, Schema] = {}
        queue = list(schemas)
        for schema in queue:
            if isinstance(schema, dict) and id(schema) not in parts:
                parts[id(schema)] = schema
                queue += [_resolve(root, schema.get("$ref")), *schema.get("allOf", ())]
                not_null = [option for option in _alternatives(schema) if option != {"type": "null"}]
                if len(not_null) == 1:
                    queue += not_null
        key = tuple(parts)
        if key not in cache:
            cache[key] = cls(root, list(parts.values()), cache)
        return cache[key]

    def _types(self) -> list[str]:
        """The JSON types that the value may have. The list is empty if the schema does not say."""
        declared = self.keywords.get("type", [])
        types = [declared] if isinstance(declared, str) else list(declared)
        optional = any({"type": "null"} in _alternatives(part) for part in self._parts)
        return [*types, "null"] if types and optional and "null" not in types else types

    @cached_property
    def defaults(self) -> dict[str, Any]:
        """What the fields get if they are left out."""
        defaults = {}
        for name in self.names:
            field = self.field(name)
            if "default" in field.keywords:
                default = field.keywords["default"]
                # Generated schemas often give `default: null` to a field that may not be null.
                if default is not None or not field.types or "null" in field.types:
                    defaults[name] = default
        return defaults

    def field(self, name: str) -> "Shape":
        if name not in self._children:
            if name not in self.names:
                rest = [part.get("additionalProperties") for part in self._parts if "patternProperties" not in part]
                return Shape.of(self.root, rest, self._cache)
            schemas = [part.get("properties", {}).get(name) for part in self._parts]
            self._children[name] = Shape.of(self.root, schemas, self._cache)
        return self._children[name]

    def item(self) -> "Shape":
        if None not in self._children:
            schemas = [part.get("items") for part in self._parts if "prefixItems" not in part]
            self._children[None] = Shape.of(self.root, schemas, self._cache)
        return self._children[None]

    def at(self, path: Path) -> "Shape":
        shape = self
        for key in path:
            shape = shape.field(key) if isinstance(key, str) else shape.item()
        return shape

    def rules_out(self, name: str) -> bool:
        """Whether no valid value has a field `name`."""
        if self.types and "object" not in self.types:
            return True
        closed = (part for part in self._parts if part.get("additionalProperties") is False)
        return any("patternProperties" not in part and name not in part.get("properties", ()) for part in closed)

    def __bool__(self) -> bool:
        return bool(self._parts)

    def __str__(self) -> str:
        """The shape in words, such as "a whole number, at least 1"."""
        if "enum" in self.keywords or "const" in self.keywords:
            return _choices(self.keywords.get("enum") or [self.keywords.get("const")])
        bounds = [words.format(quote(self.keywords[key])) for key, words in _BOUNDS.items() if key in self.keywords]
        return ", ".join(filter(None, [in_words(self.types), *bounds]))


def describe(schema: Schema | None, given: Any = None) -> str:
    """Tell a person or a model what is missing or wrong in `given`, or else what the schema expects."""
    validator = Validator(schema)
    shape = validator.shape
    problems = [] if given is None else validator.problems(given)
    lines = [f"- {problem}" for problem in problems]
    if lines:
        lines.insert(0, "Missing or wrong:")
    wanted = [name for name in shape.names if not isinstance(given, dict) or name not in given]
    if not problems or not isinstance(given, dict):
        lines.append(f"Expected {_summary(shape) or ('an object' if shape.names else 'any value')}")
        outlined = shape if shape.names else shape.item()
        lines += _outline(outlined, outlined.names, 0)
    elif wanted:
        lines += ["Fields not given:", *_outline(shape, wanted, 0)]
    return "\n".join(islice(lines, 200))


def in_words(types: list[str]) -> str:
    return " or ".join(_TYPES.get(name, name) for name in types)


def _summary(shape: Shape) -> str:
    items = f"each {shape.item()}" if str(shape.item()) else ""
    default = f"by default {quote(shape.keywords['default'])}" if "default" in shape.keywords else ""
    description = shape.keywords.get("description", "")[:300]
    words = ", ".join(filter(None, [str(shape), items, default]))
    return " ".join(filter(None, [words and f"{words}.", description]))


def _outline(shape: Shape, names: list[str], depth: int) -> Iterator[str]:
    for name in names[: 100 if depth == 0 else 20]:
        inner = shape.field(name)
        need = "required" if name in shape.required else "optional"
        yield f"{'  ' * depth}- {name} ({need}): {_summary(inner) or 'any value.'}"
        if depth < 2:
            inner = inner.item() or inner
            yield from _outline(inner, inner.names, depth + 1)


def _compile(schema: Schema) -> jsonschema_rs.Validator:
    references = 0
    for count, (path, value) in enumerate(_walk(schema)):
        if path[-1:] in (("$ref",), ("$dynamicRef",)):
            references += 1
        if count > MAX_SCHEMA_VALUES or references > MAX_REFERENCES or len(path) > settings.LIMIT_NESTING:
            limits = f"{MAX_SCHEMA_VALUES} values, {MAX_REFERENCES} references, {settings.LIMIT_NESTING} levels"
            raise Invalid(f"The schema is past a limit: {limits}.")
        if path[-1:] == ("$ref",) and isinstance(value, str) and value.startswith(("http:", "https:", "file:")):
            raise Invalid(Problem("A $ref must point inside this schema, as in '#/$defs/address'.", path))
    try:
        return jsonschema_rs.validator_for(schema, offline=True, pattern_options=jsonschema_rs.RegexOptions())
    except jsonschema_rs.ValidationError as error:
        if error.kind.name == "format" and error.kind.as_dict()["format"] == "regex":
            message = "Not a regular expression that runs in linear time: no lookaround and no backreferences."
            raise Invalid(Problem(message, tuple(error.instance_path))) from None
        raise Invalid(*(problem for _, problem in _explain(error, Validator(None).shape))) from None
    except ValueError as error:
        raise Invalid(f"Not a usable schema: {str(error)[:200]}.") from None


def _walk(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    yield path, value
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _walk(item, (*path, key))


def _resolve(root: Schema, reference: Any) -> Any:
    if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
        return None
    target: Any = root
    for key in reference.split("/")[1:]:
        target = target.get(key.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
    return target


def _alternatives(schema: Schema) -> list[Any]:
    return schema.get("anyOf") or schema.get("oneOf") or []


def _normalise(value: Any, shape: Shape) -> Any:
    if not isinstance(value, _NORMALISED_TYPES) or not shape:
        return value
    if isinstance(value, float):
        return int(value) if "integer" in shape.types and value.is_integer() else value
    if isinstance(value, list):
        item = shape.item()
        return [_normalise(each, item) for each in value] if item else value
    filled = dict(value)
    for name, each in value.items():
        if isinstance(each, _NORMALISED_TYPES):
            filled[name] = _normalise(each, shape.field(name))
    for name, default in shape.defaults.items():
        if name not in filled:
            filled[name] = copy.deepcopy(default)
    return filled


def _representable(value: Any) -> Any:
    """A copy of `value` without the lone surrogates and huge integers that jsonschema_rs refuses."""
    if isinstance(value, str):
        return _SURROGATE.sub("\ufffd", value)
    if isinstance(value, dict):
        return {_representable(key): _representable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_representable(item) for item in value]
    if isinstance(value, int) and value.bit_length() > 4000:
        return 10**1000 if value > 0 else -(10**1000)
    return value


def _choices(options: list[Any]) -> str:
    shown = [json.dumps(option)[:60] if isinstance(option, dict | list) else quote(option) for option in options[:50]]
    more = f" and {len(options) - 50} more" if len(options) > 50 else ""
    return ("one of " if len(options) > 1 else "") + ", ".join(shown) + more


def _explain(error: jsonschema_rs.ValidationError, root: Shape) -> Iterator[tuple[str, Problem]]:
    keyword = error.kind.name
    details = error.kind.as_dict()
    path = tuple(error.instance_path)
    shape = root.at(path)
    if keyword == "required":
        wanted = str(shape.field(details["property"]))
        hint = f": {wanted}" if wanted else ""
        yield keyword, Problem(f"{quote(details['property'])} is required{hint}.", path)
    elif keyword in ("additionalProperties", "unevaluatedProperties"):
        for name in details["unexpected"]:
            yield keyword, Problem(f"Unknown field {quote(name)}.{suggest(name, shape.names)}", (*path, name))
    elif keyword in ("anyOf", "oneOf") and all(details["context"]):
        yield from ((keyword, problem) for problem in _explain_alternatives(error, details["context"], root))
    else:
        yield keyword, Problem(_message(error, keyword, details), path)


def _explain_alternatives(error: Any, branches: list[list[Any]], root: Shape) -> Iterator[Problem]:
    """Explain the closest alternative of the right type. If there is none, list the accepted types."""
    type_errors = [
        [inner for inner in branch if inner.kind.name == "type" and inner.instance_path == error.instance_path]
        for branch in branches
    ]
    near = [branch for branch, errors in zip(branches, type_errors, strict=True) if not errors]
    if near:
        yield from (problem for inner in min(near, key=len) for _, problem in _explain(inner, root))
    else:
        types = list(dict.fromkeys(name for errors in type_errors for name in errors[0].kind.types))
        yield Problem(_message(error, "type", {"types": types}), tuple(error.instance_path))


def _message(error: jsonschema_rs.ValidationError, keyword: str, details: dict[str, Any]) -> str:
    given = "an object" if isinstance(error.instance, dict) else quote(error.instance)
    if keyword == "type":
        return f"Expected {in_words(details['types'])}, not {given}."
    if keyword in ("enum", "const"):
        options = details["options"] if keyword == "enum" else [details["expected_value"]]
        hint = suggest(error.instance, options[:1000]) if isinstance(error.instance, str) else ""
        return f"Expected {_choices(options)}, not {given}.{hint}"
    if keyword in _BOUNDS:
        bound = next(iter(details.values()))
        return f"Must be {_BOUNDS[keyword].format(quote(bound))}; it is {given}."
    if keyword == "falseSchema":
        return "Is not allowed."
    if keyword == "uniqueItems":
        return "Must not hold the same item twice."
    message = error.message
    return (message if len(message) <= 240 else f"{message[:100]} ... {message[-100:]}") + "."
