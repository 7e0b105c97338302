"""Checks that a definition's references exist, and that its expressions use only names that are in scope."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial

from msgspec import UNSET

from plumbing.errors import Path, Problem
from plumbing.validation import quote, suggest
from workflows import specs
from workflows.checks.scopes import Known, Scope, output_schema_of, record
from workflows.expressions import condition_template
from workflows.schemas import Schema

DEFINITION_TYPES = {"recipe": specs.Recipe, "workflow": specs.Workflow}
_TEXT: Schema = {"type": "string"}
_LIST: Schema = {"type": "array"}
_ARTIFACT = record({"name": _TEXT, "description": _TEXT, "parts": _LIST, "metadata": {}})
_STEP = {
    "status": _TEXT,
    "output": {},
    "text": {},
    "files": {},
    "data": _LIST,
    "artifacts": _LIST | {"items": _ARTIFACT},
    "error": record({"code": {}, "message": {}}),
}
_PERSON = record({"subject": {}, "name": {}, "email": {}, "claims": {}}) | {"type": ["object", "null"]}
_RUN = record({"id": _TEXT, "caller": {}, "person": _PERSON, "context": _TEXT, "started_at": _TEXT})
_FAILURE = record({"code": _TEXT, "message": _TEXT, "step": _TEXT})
_MESSAGE = record({"text": {}, "data": _LIST, "files": {}, "metadata": {}})


def check_references(name: str, spec: specs.Recipe | specs.Workflow, known: Known) -> list[Problem]:
    """The problems that a parsed definition is certain to meet in the account that `known` describes."""
    known = replace(known, definitions={**known.definitions, name: spec})
    problems = [*_unknown_names(spec, known), *_ExpressionChecker(spec, known).problems]
    return list(dict.fromkeys(problems))


def scopes_of(spec: specs.Recipe | specs.Workflow, known: Known) -> dict[Path, Scope]:
    """The scope at each step and `until`, at `output`, `text` and `files`, and at the empty path for a recipe."""
    return _ExpressionChecker(spec, known).scopes


def uses(spec: specs.Definition) -> set[tuple[str, str]]:
    """What `spec` depends on, as the kind and name of each reference. Recipes and workflows are "definition"."""
    return {
        ("definition" if reference.kind in DEFINITION_TYPES else reference.kind, reference.name)
        for reference in spec.references()
        if reference.kind != "function"
    }


def _unknown_names(spec: specs.Definition, known: Known) -> Iterator[Problem]:
    checks: dict[str, Callable[[str], str]] = {
        "agent": partial(_unknown, "agent", names=known.agents),
        "skill": partial(_unknown_skill, known=known),
        "MCP server": partial(_unknown, "MCP server", names=known.mcp_servers),
        "tool": partial(_unknown_tool, known=known),
        "definition": partial(_unknown, "recipe or workflow", names=known.definitions),
        "recipe": partial(_unknown_definition, "recipe", known=known),
        "workflow": partial(_unknown_definition, "workflow", known=known),
        "model": partial(_unknown, "model", names=known.models),
        "credential": partial(_unknown, "credential", names=known.credentials),
        "function": partial(_unknown, "function", names=known.functions),
        "channel": partial(_unknown, "channel", names=known.channels),
        "guardrail": partial(_unknown, "guardrail", names=known.guardrails),
    }
    for reference in spec.references():
        message = checks[reference.kind](reference.name)
        if message:
            yield Problem(message, reference.path)


def _unknown(kind: str, name: str, names: Collection[str] | None) -> str:
    if names is None or name in names:
        return ""
    return f"Unknown {kind} '{name}'.{suggest(name, names)}"


def _unknown_definition(kind: str, name: str, known: Known) -> str:
    wanted = DEFINITION_TYPES[kind]
    if name not in known.definitions:
        return _unknown(kind, name, [other for other, spec in known.definitions.items() if isinstance(spec, wanted)])
    if isinstance(known.definitions[name], wanted):
        return ""
    [actual] = DEFINITION_TYPES.keys() - {kind}
    return f"'{name}' is a {actual}, but is used here as '{kind}'."


def _unknown_skill(reference: str, known: Known) -> str:
    agent, _, name = reference.partition("/")
    skills = [skill.id for skill in known.agents[agent].skills] if agent in known.agents else []
    if not skills or name in skills:
        return ""
    hint = suggest(name, skills) or f" It has {', '.join(map(quote, skills[:20]))}."
    return f"The agent '{agent}' has no skill {quote(name)}.{hint}"


def _condition_problems(conditions: Iterable[tuple[Path, str | bool]], scope: Scope) -> Iterator[Problem]:
    for path, condition in conditions:
        if isinstance(condition, str):
            template = condition_template(condition)
            yield from scope.name_problems(template, path)
            yield from scope.mismatches(template, scope.validator({"type": "boolean"}), path)


def _unknown_tool(reference: str, known: Known) -> str:
    server, _, name = reference.partition("/")
    tools = known.mcp_servers.get(server)
    if tools is None or not name or name in tools:
        return ""
    hint = suggest(name, tools) or f" It has {', '.join(map(quote, list(tools)[:20])) or 'none'}."
    return f"The MCP server '{server}' has no tool {quote(name)}.{hint}"


class _ExpressionChecker:
    """Walks a definition in order, and collects its problems and the scope at each place."""

    def __init__(self, spec: specs.Recipe | specs.Workflow, known: Known) -> None:
        self.known = known
        self.problems: list[Problem] = []
        self.scopes: dict[Path, Scope] = {}
        empty = Scope({})
        roots = {"input": spec.input_schema, "steps": None, "run": _RUN, "message": _MESSAGE}
        scope = empty.adding(**{name: empty.shape(schema) for name, schema in roots.items()})
        self.scopes[()] = scope
        if isinstance(spec, specs.Workflow):
            ids = frozenset(step.id for _, step in spec.walk())
            scope = self._check_steps(spec.steps, ("steps",), replace(scope, all_steps=ids))
            self._check_steps(spec.on_failure, ("on_failure",), scope.adding(error=scope.shape(_FAILURE)))
            self._check_result(spec, scope.adding(output=scope.shape(None)))
        else:
            self._check_result(spec, self._check_recipe(spec, scope))

    def _check_recipe(self, recipe: specs.Recipe, scope: Scope) -> Scope:
        """Returns the scope of the recipe's `output`."""
        self.problems += scope.name_problems(recipe.templates(), ())
        result = recipe.result_template()
        if recipe.output is UNSET:
            self.problems += scope.mismatches(result, scope.validator(recipe.output_schema), (recipe.key,))
        names = {name: scope.shape(schema) for name, schema in recipe.output_names.items()}
        return scope.adding(output=scope.shape_of(result), **names)

    def _check_result(self, spec: specs.Definition, scope: Scope) -> None:
        self.problems += scope.name_problems(spec.output, ("output",))
        self.problems += scope.mismatches(spec.output, scope.validator(spec.output_schema), ("output",))
        finished = scope.adding(output=scope.shape(output_schema_of(spec)))
        self.problems += finished.name_problems({"text": spec.text, "files": spec.files}, ())
        self.scopes |= {("output",): scope, ("text",): finished, ("files",): finished}

    def _check_steps(self, steps: list[specs.Step], path: Path, scope: Scope) -> Scope:
        """Returns the scope that follows the steps."""
        for index, step in enumerate(steps):
            here = (*path, index)
            self.scopes[here] = scope
            self._add(here, self._step_problems(step, scope))
            visible = dict(scope.steps)
            for branch in step.branches():
                after = self._check_steps(branch.steps, here + branch.path, step.inner_scope(scope))
                self._add(here, _condition_problems(step.closing_conditions(), after))
                self.scopes |= {here + place: after for place, _ in step.closing_conditions()}
                if step.visible_branches(None):
                    visible |= after.steps
            fields = record(_STEP | {name: {} for name in step.view_fields})
            visible[step.id] = (scope.shape(fields), step.output_shape(scope, self.known))
            scope = replace(scope, steps=visible)
            self._check_steps(step.undo, (*here, "undo"), scope.adding(error=scope.shape(_FAILURE)))
        return scope

    def _step_problems(self, step: specs.Step, scope: Scope) -> Iterator[Problem]:
        yield from scope.name_problems(step.templates(), ())
        yield from _condition_problems(step.conditions(), scope)
        yield from step.type_problems(scope, self.known)

    def _add(self, path: Path, problems: Iterable[Problem]) -> None:
        self.problems += (problem._replace(path=path + problem.path) for problem in problems)
