"""The checks that need nothing but the definition itself."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from django.conf import settings
from msgspec import UNSET

from plumbing.errors import Invalid, Path, Problem
from plumbing.yaml_io import checked_copy
from workflows import specs
from workflows.catalog import read_spec
from workflows.expressions import ExpressionError, condition_template, templates
from workflows.expressions.rewriting import compile_template
from workflows.expressions.times import as_time
from workflows.schemas import schema_problems

MAX_CONCURRENT_STEPS = 1000


def parse(kind: str, data: Any) -> specs.Recipe | specs.Workflow:
    """Read a recipe or workflow from `data`. Raises Invalid with every problem that is found."""
    spec = read_spec(kind, checked_copy(data))
    problems = [
        *schema_problems(spec.input_schema, ("input_schema",)),
        *schema_problems(spec.output_schema, ("output_schema",)),
        *(_recipe_problems(spec) if isinstance(spec, specs.Recipe) else _workflow_problems(spec)),
        *_test_problems(spec.tests),
        *_syntax_problems({"output": spec.output, "text": spec.text, "files": spec.files}),
    ]
    if problems:
        raise Invalid(*problems)
    return spec


def _syntax_problems(value: Any) -> Iterator[Problem]:
    for path, source in templates(value):
        try:
            compile_template(source)
        except ExpressionError as error:
            yield Problem(error.message, path)


def _recipe_problems(recipe: specs.Recipe) -> Iterator[Problem]:
    yield from _syntax_problems(recipe.templates())
    yield from recipe.problems()


def _test_problems(tests: Sequence[specs.Test]) -> Iterator[Problem]:
    for index, test in enumerate(tests):
        if test.expect is not UNSET and test.error is not None:
            yield Problem("A test has 'expect' or 'error', not both.", ("tests", index, "error"))
        if isinstance(test, specs.WorkflowTest) and test.now is not None:
            try:
                as_time(test.now)
            except ExpressionError as error:
                yield Problem(error.message, ("tests", index, "now"))


def _workflow_problems(workflow: specs.Workflow) -> Iterator[Problem]:
    steps = list(workflow.walk())
    if not workflow.steps or len(steps) > settings.LIMIT_STEPS:
        yield Problem(f"A workflow has from 1 to {settings.LIMIT_STEPS} steps, not {len(steps)}.", ("steps",))
        return
    yield from _policy_problems(workflow.defaults, ("defaults",))
    first_uses: dict[str, Path] = {}
    for path, step in steps:
        first_use = first_uses.setdefault(step.id, path)
        if first_use != path:
            yield Problem(f"The id '{step.id}' is already used at {Problem('', first_use).place}.", (*path, "id"))
        if step.undo and ("undo" in _block_keys(path) or path[0] == "on_failure"):
            yield Problem("This step runs only once the run has failed, so it is never undone.", (*path, "undo"))
        for problem in _step_problems(step):
            yield problem._replace(path=path + problem.path)
    for index, step in enumerate(workflow.steps):
        width = _width([step])
        if width > MAX_CONCURRENT_STEPS:
            message = f"This could run {width} branches and iterations at once; the limit is {MAX_CONCURRENT_STEPS}."
            yield Problem(message, ("steps", index))


def _block_keys(path: Path) -> list[str | int]:
    """The keys of the steps around a step, each of which follows an index."""
    return [key for index, key in pairwise(path) if isinstance(index, int)]


def _width(steps: list[specs.Step]) -> int:
    """The most steps that can run at once in a list of steps."""
    widths = [step.width([_width(branch.steps) for branch in step.branches()]) for step in steps]
    return max([1, *widths])


def _policy_problems(policy: specs.Policy, path: Path) -> Iterator[Problem]:
    if policy.timeout == 0:
        yield Problem("A timeout must be longer than 0.", (*path, "timeout"))


def _step_problems(step: specs.Step) -> Iterator[Problem]:
    yield from _policy_problems(step, ())
    yield from _syntax_problems(step.templates())
    for path, condition in (*step.conditions(), *step.closing_conditions()):
        try:
            if isinstance(condition, str):
                condition_template(condition)
        except ExpressionError as error:
            yield Problem(error.message, path)
    yield from step.problems()
