"""The steps that a workflow's test can name, for the editor's forms of mocks and expectations."""

from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import Any

from dragoman.admin.editor import choices
from dragoman.admin.editor.review import PLACEHOLDER_PREFIX, parse_with_placeholders
from workflows import definitions, specs
from workflows.catalog import Catalog
from workflows.checks.scopes import Known, Scope
from workflows.models import Definition

MAX_STEPS = 1000  # A workflow may call itself.


def steps_for_tests(catalog: Catalog, obj: Definition, draft: dict[str, Any]) -> list[dict[str, Any]]:
    """The draft's own steps, and then those of the workflows that it calls."""
    spec, _ = parse_with_placeholders(obj.kind, draft)
    if not isinstance(spec, specs.Workflow):
        return []
    known = definitions.known_to(catalog)
    recent_outputs = choices.recent_outputs(obj.name)
    scope = Scope({})
    described = []
    for key, step in islice(_keyed_steps(obj.name, spec, known), MAX_STEPS):
        shape = choices.shape_or_sample(step.output_shape(scope, known), recent_outputs, step.id)
        described.append(
            {
                "key": key,
                "label": step.editor.label,
                "icon": step.editor.icon,
                "needs_mock": _needs_mock(step, known),
                "gives": choices.shape_outline(shape),
                "fills_in": bool(step.usual_output),
            }
        )
    return described


def _keyed_steps(name: str, workflow: specs.Workflow, known: Known) -> Iterator[tuple[str, specs.Step]]:
    """Each step under the key that a test names it by. A call of a workflow from inside itself is not followed."""
    queue = deque([("", workflow, {name})])
    while queue:
        prefix, spec, callers = queue.popleft()
        for _, step in spec.walk():
            if step.id.startswith(PLACEHOLDER_PREFIX):
                continue
            yield prefix + step.id, step
            for called_name, called in _called_by(step, known):
                if isinstance(called, specs.Workflow) and called_name not in callers:
                    queue.append((f"{prefix}{step.id}/", called, callers | {called_name}))


def _called_by(step: specs.Step, known: Known) -> list[tuple[str, specs.Definition]]:
    names = [reference.name for reference in step.references() if reference.kind in ("recipe", "workflow")]
    return [(name, known.definitions[name]) for name in names if name in known.definitions]


def _needs_mock(step: specs.Step, known: Known) -> bool:
    if step.is_external:
        return step.needs_answer
    return any(isinstance(called, specs.Recipe) and not called.is_pure for _, called in _called_by(step, known))
