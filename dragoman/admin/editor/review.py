"""Finding the problems in a draft.

Names and types can be checked only in a definition that parses. So those checks get a copy of the
draft in which each faulty part is replaced by a placeholder.
"""

import copy
from functools import reduce
from operator import getitem
from typing import Any

from msgspec import UNSET

from audit.references import references_in
from plumbing import yaml_io
from plumbing.errors import Invalid, Path, Problem
from workflows import checks, definitions, specs
from workflows.catalog import Catalog
from workflows.editor_forms import Keys, Nesting
from workflows.models import Definition, Kind

UNTYPED_EXPRESSION = "{{ none or none }}"  # fits wherever an expression is allowed
PLACEHOLDER_PREFIX = "placeholder_step_"  # starts the id of a step that has none yet
STEP_LIST_KEYS = ("steps", "undo", "on_failure")
CONDITION_KEYS = ("if", "when", "until")
MAX_REPAIR_ROUNDS = 6


def working_copy(obj: Definition) -> Any:
    """The draft, or else the live definition. A draft that is text is YAML that does not parse."""
    return obj.definition if obj.draft is None else obj.draft


def is_identical(first: Any, second: Any) -> bool:
    """Unlike `==`, this tells 1 from 1.0 and True, and compares the order of keys."""
    return repr(first) == repr(second)


def load_source(source: str) -> dict[str, Any]:
    data = yaml_io.load(source).data
    if not isinstance(data, dict):
        raise Invalid("Expected keys and values, such as 'description: ...'.")
    return data


def with_stored_values(obj: Definition, data: Any) -> Any:
    """Put back the stored value of each `{env: NAME}`, which the browser is never sent."""
    stored = [*references_in(obj.draft), *references_in(obj.definition)]
    values = {reference["env"]: reference["value"] for reference in stored if "value" in reference}
    for reference in references_in(data):
        if reference["env"] in values:
            reference.setdefault("value", values[reference["env"]])
    return data


def problems_in(catalog: Catalog, obj: Definition, source: str) -> list[Problem]:
    try:
        draft = with_stored_values(obj, load_source(source))
    except Invalid as error:
        return error.problems
    spec, problems = parse_with_placeholders(obj.kind, draft)
    if spec:
        replaced = _replaced_paths(problems)
        found = checks.check_references(obj.name, spec, definitions.known_to(catalog))
        problems += [problem for problem in found if problem.path not in replaced]
    return [_with_empty_message(problem, draft) for problem in problems]


def _with_empty_message(problem: Problem, draft: dict[str, Any]) -> Problem:
    """For a value that is still empty, ask for the value in place of calling it wrong."""
    if _value_at(draft, problem.path) not in ("", []):
        return problem
    keys = tuple(key for key in problem.path if isinstance(key, str))
    for suffix, message in _empty_messages().items():
        if keys[-len(suffix) :] == suffix:
            return problem._replace(message=message)
    return problem


def _empty_messages() -> dict[Keys, str]:
    """The first whose keys end a problem's path is taken, so the most general comes last."""
    messages: dict[Keys, str] = {}
    for kind in [*specs.AnyStep.choices(), *specs.AnyRecipe.choices()]:
        messages |= kind.editor.empty_messages
    return messages | {("steps",): "Add a first step."}


def _value_at(data: Any, path: Path) -> Any:
    try:
        return reduce(getitem, path, data)
    except (LookupError, TypeError):
        return UNSET


def parse_with_placeholders(
    kind: Any, draft: dict[str, Any]
) -> tuple[specs.Recipe | specs.Workflow | None, list[Problem]]:
    """Parse a copy of the draft with placeholders for its faulty parts. Steps keep their paths.

    Returns the spec, or None if the copy still does not parse, and the problems of those parts.
    """
    draft = copy.deepcopy(draft)
    problems: list[Problem] = []
    for _ in range(MAX_REPAIR_ROUNDS):  # One fault can hide another.
        try:
            return checks.parse(kind, draft), problems
        except Invalid as error:
            replaced = _replaced_paths(problems)
            problems += [problem for problem in error.problems if problem.path not in replaced]
            for path in dict.fromkeys(problem.path for problem in error.problems):
                _insert_placeholder(kind, draft, path)
    return None, problems


def _replaced_paths(problems: list[Problem]) -> set[Path]:
    """The paths of these problems, and of all that contains them.

    A placeholder may stand at any of them, so a later problem there is not the author's.
    """
    paths = [problem.path for problem in problems]
    return {path[:length] for path in paths for length in range(len(path) + 1)}


def _insert_placeholder(kind: str, draft: dict[str, Any], path: Path) -> None:
    """Replace or remove the faulty value at `path`."""
    if not path:  # The draft has no body.
        draft.setdefault("steps" if kind == Kind.WORKFLOW else "compute", [])
        return
    parent = _value_at(draft, path[:-1])
    value = _value_at(draft, path)
    if value is UNSET or isinstance(parent, str):  # Something that held it has been replaced.
        return
    key = path[-1]
    needs_a_step = path == ("steps",) or (key == "steps" and _nesting_under(path[-2]) == "rounds")
    if needs_a_step and not value:
        parent[key] = [_placeholder_step(path, {})]
        return
    if isinstance(key, int):
        placeholder = _placeholder_item(path, value)
    else:
        placeholder = UNTYPED_EXPRESSION if _takes_expression(key, value) else UNSET
    if placeholder is UNSET or value == placeholder == UNTYPED_EXPRESSION:
        del parent[key]
    else:
        parent[key] = placeholder


def _placeholder_item(path: Path, value: Any) -> Any:
    """A replacement for a faulty item of a list. Removing it would shift the items after it."""
    list_key = path[-2]
    given = value if isinstance(value, dict) else {}
    is_in_branch = len(path) > 2 and _nesting_under(path[-3]) == "branches"
    if list_key in STEP_LIST_KEYS or is_in_branch:
        return _placeholder_step(path, given)
    if _nesting_under(list_key) == "cases":
        return {"steps": [], **given, "when": UNTYPED_EXPRESSION}
    placeholders = {"tests": {}, "tools": "tool"}
    return placeholders.get(str(list_key), UNTYPED_EXPRESSION)


def _nesting_under(key: str | int) -> Nesting | None:
    """How steps are nested under this key, if it is the key of a kind of step."""
    kind = specs.AnyStep.kinds().get(str(key))
    return kind.editor.nesting if kind else None


def _placeholder_step(path: Path, given: dict[str, Any]) -> dict[str, Any]:
    """The given step with an id and a kind, if it lacks them."""
    step = {"id": f"{PLACEHOLDER_PREFIX}{abs(hash(path))}"}
    if all(given.get(key) is None for key in specs.AnyStep.kinds()):
        step["set"] = UNTYPED_EXPRESSION
    return step | given


def _takes_expression(key: str, value: Any) -> bool:
    return isinstance(value, str) and (key in CONDITION_KEYS or "{" in value)
