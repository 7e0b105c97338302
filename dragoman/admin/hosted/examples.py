"""The input that a hosted agent's sample programs send."""

from collections.abc import Iterator
from itertools import count
from math import ceil
from typing import Any, NamedTuple

from django.conf import settings
from msgspec import UNSET

from plumbing import json_text
from plumbing.errors import Path, Problem
from protocol.a2a.card import Skill
from workflows import specs
from workflows.catalog import Runnable
from workflows.expressions import condition_template, templates
from workflows.expressions.rewriting import compile_template
from workflows.inputs.prose import read_prose
from workflows.schemas import Shape

PLACEHOLDER = "<FILL IN>"
MAX_VALUES = 100  # A schema can refer to itself.
_CONSTANTS = {"boolean": True, "null": None}


class Example(NamedTuple):
    value: Any  # A string is sent as text, and anything else as data.
    to_fill_in: list[Problem]  # empty if the value can be sent as it is


def example_for(skill: Runnable) -> Example:
    """The author's first input that the skill accepts, or else an input that is made up for it."""
    for value in _authors_inputs(skill.spec):
        if _is_accepted(skill, value):
            return Example(value, [])
    if skill.input.schema is not None:
        return _example_from_schema(skill)
    fields = _fields_read(skill.spec)
    if fields:
        return Example(_placeholders(fields), [Problem("The skill reads this field.", path) for path in fields])
    return Example("Hello", [])


def example_on_card(skill: Skill) -> Example:
    """The input for a skill of the agent behind a gateway."""
    return Example(skill.examples[0] if skill.examples else "Hello", [])


def _authors_inputs(spec: specs.Recipe | specs.Workflow) -> Iterator[Any]:
    """The examples, and then the inputs of the tests that expect no error."""
    for example in spec.examples:
        try:
            value = json_text.loads(example, settings.LIMIT_NESTING)
        except ValueError:
            value = example
        yield value if isinstance(value, dict | list) else example
    tests = spec.tests
    for test in tests:
        value = test.text if test.input is UNSET else test.input
        if test.error is None and value is not None:
            yield value


def _is_accepted(skill: Runnable, value: Any) -> bool:
    if skill.input.schema is None:
        return isinstance(value, dict) or not _fields_read(skill.spec)
    if isinstance(value, str):
        value = read_prose(value, skill.input)
    return value is not UNSET and not skill.input.problems(skill.input.normalise(value))


def _fields_read(spec: specs.Recipe | specs.Workflow) -> list[Path]:
    """The paths of the input's fields that the definition's expressions read."""
    written: list[Any] = [spec.output, spec.text, spec.files]
    if isinstance(spec, specs.Recipe):
        written.append(spec.templates())
    else:
        for _, step in spec.walk():
            written.append(step.templates())
            written += [condition_template(test) for _, test in step.conditions() if isinstance(test, str)]
    references = [path for _, source in templates(written) for path in compile_template(source).references]
    return list(dict.fromkeys(path[1:] for path in references if path[0] == "input" and path[1:]))


def _placeholders(paths: list[Path]) -> Any:
    """A value with a placeholder at the end of each path. A list gets one item."""
    paths = [path for path in paths if path]
    if not paths:
        return PLACEHOLDER
    if isinstance(paths[0][0], int):
        return [_placeholders([path[1:] for path in paths])]
    names = dict.fromkeys(path[0] for path in paths)
    return {name: _placeholders([path[1:] for path in paths if path[0] == name]) for name in names}


def _example_from_schema(skill: Runnable) -> Example:
    value = _simplest_value(skill.input.shape, count())
    problems = skill.input.problems(value)
    faulty_paths = dict.fromkeys(problem.path for problem in problems)
    to_fill_in = []
    for path in faulty_paths:
        wanted = str(skill.input.shape.at(path)) or "a value"
        to_fill_in.append(Problem(f"The schema asks for {wanted}.", path))
    return Example(_with_placeholders(value, set(faulty_paths), ()), to_fill_in)


def _with_placeholders(value: Any, faulty_paths: set[Path], path: Path) -> Any:
    """A copy of the value, with a placeholder at each faulty path."""
    if path in faulty_paths:
        return PLACEHOLDER
    if isinstance(value, dict):
        return {name: _with_placeholders(item, faulty_paths, (*path, name)) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_placeholders(item, faulty_paths, (*path, index)) for index, item in enumerate(value)]
    return value


def _simplest_value(shape: Shape, counter: Iterator[int]) -> Any:
    """A value that is likely to fit the shape. `counter` counts the values made, across all the recursive calls."""
    is_over_limit = next(counter) >= MAX_VALUES
    keywords = shape.keywords
    suggested = list(keywords.get("examples", []))
    suggested += [keywords[key] for key in ("const", "default") if key in keywords]
    suggested += keywords.get("enum", [])
    if suggested:
        return suggested[0]
    if is_over_limit:
        return None

    json_type = next(iter(shape.types), "object" if shape.names or shape.required else "string")
    if json_type == "object":
        names = shape.required or shape.names
        return {name: _simplest_value(shape.field(name), counter) for name in names}
    if json_type == "array":
        length = min(max(1, int(keywords.get("minItems", 1))), MAX_VALUES)
        return [_simplest_value(shape.item(), counter) for _ in range(length)]
    if json_type in ("integer", "number"):
        lowest = max(1, ceil(keywords.get("minimum", 1)), keywords.get("exclusiveMinimum", 0) + 1)
        return min(lowest, keywords.get("maximum", lowest))
    if json_type == "string":
        return "text"
    return _CONSTANTS[json_type]
