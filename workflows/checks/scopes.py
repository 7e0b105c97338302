"""The names that an expression can use, and their shapes. A value whose shape is unknown passes every check."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from msgspec import UNSET

from plumbing.errors import Path, Problem
from plumbing.validation import quote, suggest
from protocol.a2a.card import Card
from protocol.mcp.client.tools import Tool
from workflows import specs
from workflows.expressions import templates
from workflows.expressions.rewriting import compile_template
from workflows.expressions.values import dotted
from workflows.schemas import Schema, Shape, Validator, in_words, lenient

ROOT_NAMES = ("input", "steps", "run", "message")
_JSON_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}
_FIELD_KEYWORDS = ("required", "additionalProperties", "falseSchema")


def record(fields: Mapping[str, Schema]) -> Schema:
    """The schema of an object that has no fields but these."""
    return {"type": "object", "properties": dict(fields), "additionalProperties": False}


def schema_of(value: Any) -> Schema:
    """The schema that `value` is certain to follow once it is rendered."""
    if isinstance(value, dict):
        return record({key: schema_of(item) for key, item in value.items()})
    if any(compile_template(source).expression for path, source in templates(value) if not path):
        return {}
    return {"type": _JSON_TYPES[type(value)]} if type(value) in _JSON_TYPES else {}


def output_schema_of(spec: specs.Definition) -> Schema | None:
    """The declared schema of a definition's output, or else what its template is sure to give."""
    if spec.output_schema is not None:
        return spec.output_schema
    if spec.output is UNSET and isinstance(spec, specs.Recipe):
        return schema_of(spec.result_template())
    return schema_of(spec.output)


@dataclass(frozen=True)
class Known:
    """The definitions, agents, models, credentials and functions of an account, by name."""

    definitions: Mapping[str, specs.Definition] = field(default_factory=dict)
    agents: Mapping[str, Card] = field(default_factory=dict)
    models: Collection[str] = ()
    credentials: Collection[str] = ()
    functions: Collection[str] | None = ()  # None if it is not known which are installed
    channels: Collection[str] = ()
    mcp_servers: Mapping[str, Mapping[str, Tool] | None] = field(default_factory=dict)  # the tools of each, if known
    guardrails: Collection[str] = ()


@dataclass(frozen=True)
class Scope:
    """The names and steps that the expressions at one place in a definition can use."""

    names: Mapping[str, Shape]
    steps: Mapping[str, tuple[Shape, Shape]] = field(default_factory=dict)  # the shapes of `steps.ID` and its output
    all_steps: frozenset[str] = frozenset()
    validators: dict[str, Validator] = field(default_factory=dict)  # a cache, shared with derived scopes

    def validator(self, schema: Schema | None) -> Validator:
        key = repr(schema)
        if key not in self.validators:
            self.validators[key] = lenient(schema)
        return self.validators[key]

    def shape(self, schema: Schema | None) -> Shape:
        return self.validator(schema).shape

    def adding(self, **names: Shape) -> "Scope":
        return replace(self, names={**self.names, **names})

    def resolve(self, path: Path) -> Shape:
        """The shape of the value at `path`. Raises LookupError, with the reason, if no value can be there."""
        root = str(path[0])
        if root not in self.names:
            hint = f" Did you mean 'steps.{root}'?" if root in self.steps else suggest(root, self.names)
            hint = hint or f" Here are {', '.join(self.names)}."
            raise LookupError(f"Unknown name {quote(root)}.{hint}")
        shape = self.names[root]
        start = 1
        if root == "steps" and len(path) > 1:
            fields, output = self._step(str(path[1]))
            is_output = path[2:3] == ("output",)
            shape = output if is_output else fields
            start = 3 if is_output else 2
        for position, key in enumerate(path[start:], start):
            if isinstance(key, str) and shape.rules_out(key):
                hint = suggest(key, shape.names) or f" It {_describe_contents(shape)}."
                raise LookupError(f"'{dotted(path[:position])}' has no field {quote(key)}.{hint}")
            shape = shape.at((key,))
        return shape

    def _step(self, name: str) -> tuple[Shape, Shape]:
        if name in self.steps:
            return self.steps[name]
        if name in self.all_steps:
            raise LookupError(
                f"The step '{name}' cannot be seen from here: it has not ended yet, or is in another branch or a loop."
            )
        raise LookupError(f"Unknown step {quote(name)}.{suggest(name, self.steps)}")

    def name_problems(self, value: Any, path: Path) -> Iterator[Problem]:
        for place, source in templates(value, path):
            template = compile_template(source)
            if template.refusal:
                yield Problem(template.refusal, place)
            for reference in template.references:
                try:
                    self.resolve(reference)
                except LookupError as error:
                    yield Problem(str(error), place)

    def shape_of(self, value: Any) -> Shape:
        """What is known of the value that a template gives."""
        is_template = isinstance(value, str) and any(templates(value))
        path = compile_template(value).path if is_template else None
        try:
            return self.resolve(path) if path else self.shape(schema_of(value))
        except LookupError:
            return self.shape(None)

    def mismatches(self, value: Any, target: Validator, path: Path, partial: bool = False) -> Iterator[Problem]:
        """The ways in which `value` is certain to break `target`, whatever its templates give.

        With `partial`, missing required fields are accepted.
        """
        if value is UNSET:
            return
        template_sources = dict(templates(value))
        dynamic_paths = {place[:end] for place in template_sources for end in range(len(place) + 1)}
        for place, source in template_sources.items():
            given = self.shape_of(source).types
            wanted = target.shape.at(place).types
            if given and wanted and _json_types(given).isdisjoint(_json_types(wanted)):
                yield Problem(f"Expected {in_words(wanted)}, but this gives {in_words(given)}.", path + place)
        if template_sources and target.mentions("if"):
            return  # which rules apply may depend on what a template gives
        for keyword, problem in target.problems_by_keyword(target.normalise(value)):
            if problem.path in template_sources:
                certain = keyword in _FIELD_KEYWORDS
            elif template_sources and keyword in ("anyOf", "oneOf", "unevaluatedProperties"):
                certain = False
            else:
                certain = keyword in (*_FIELD_KEYWORDS, "type") or problem.path not in dynamic_paths
            if certain and not (partial and keyword == "required"):
                yield problem._replace(path=path + problem.path)


def _json_types(types: list[str]) -> set[str]:
    return {"number" if name == "integer" else name for name in types}


def _describe_contents(shape: Shape) -> str:
    if shape.names:
        return f"has {', '.join(shape.names[:30])}"
    return f"is {in_words(shape.types) or 'empty'}"
