"""What a resumed run takes over from the one that failed."""

from collections.abc import Iterator
from typing import Any
from uuid import UUID

from plumbing.errors import Conflict
from workflows import checks, specs
from workflows.catalog import Catalog, Runnable
from workflows.models import Run, Step
from workflows.runs import payload_storage
from workflows.runs.redoing import without_undone
from workflows.runs.step_state import is_inherited, state_of

Versions = tuple[str, specs.Workflow, specs.Workflow]  # a name, what the failed run ran, and what the new run will


def inherit(catalog: Catalog, failed: Run, draft: tuple[str, Any] | None, run_id: UUID) -> None:
    definitions = list(_workflows(catalog, failed, draft))
    steps = without_undone(list(Step.objects.filter(run=failed).order_by("attempt")), _pure_ids(catalog, definitions))
    latest = {step.path: step for step in steps}
    call_kinds = {key for key, kind in specs.AnyStep.kinds().items() if kind.is_call}
    called = {
        path.rpartition("/")[2]
        for path, step in latest.items()
        if step.kind in call_kinds and step.status != "skipped" and is_inherited(step.status, state_of(step.memo))
    }
    for name, before, after in definitions:
        _refuse_moves(name, before, after, called)
    # The trust policy's approval was for one message to one agent, and today's version may send another.
    failed_calls = {path for path, step in latest.items() if step.kind in ("agent", "mcp") and step.error}
    lapsed = {path for path in latest if _is_policy_approval(path, failed_calls)}
    payload_storage.copy(failed, run_id)
    for step in steps:
        step.run_id = run_id
    Step.objects.bulk_create([step for step in steps if step.path not in lapsed], batch_size=500)


def _is_policy_approval(path: str, calls: set[str]) -> bool:
    """Its name is `policy`, or `policy-NAME` for a fallback."""
    call, _, name = path.rpartition("/")
    return call in calls and name.partition("-")[0] == "policy"


def _workflows(catalog: Catalog, failed: Run, draft: tuple[str, Any] | None) -> Iterator[Versions]:
    """Each workflow that the failed run could reach."""
    names = [failed.name]
    for name in names:
        if draft and name == failed.name:
            before = after = Runnable(catalog.account, name, *draft).spec
        elif name in catalog.versions:
            before = catalog.runnable(name, failed.as_of).spec
            after = catalog.runnable(name).spec
        else:
            continue
        names += {used for kind, used in checks.uses(before) if kind == "definition"} - set(names)
        if not (isinstance(before, specs.Workflow) and isinstance(after, specs.Workflow)):
            continue
        yield name, before, after


def _pure_ids(catalog: Catalog, definitions: list[Versions]) -> set[str]:
    """The ids that, in each of these workflows that has them, are of a step whose recipe only computes."""
    pure: dict[str, bool] = {}
    for _, before, _ in definitions:
        for _, step in before.walk():
            names = [reference.name for reference in step.references() if reference.kind == "recipe"]
            recipes = [catalog.runnable(name).spec for name in names if name in catalog.versions]
            is_pure = any(isinstance(recipe, specs.Recipe) and recipe.is_pure for recipe in recipes)
            pure[step.id] = pure.get(step.id, True) and is_pure
    return {step_id for step_id, is_pure in pure.items() if is_pure}


def _refuse_moves(name: str, before: specs.Workflow, after: specs.Workflow, called: set[str]) -> None:
    """Steps are inherited by path, so a call that a mend has moved would be made a second time."""
    places = dict(_places(after.steps))
    for step_id, place in _places(before.steps):
        if step_id in called and places.get(step_id, place) != place:
            raise Conflict(
                f"The step {step_id} of {name} has moved from {place} to {places[step_id]}, so resuming "
                "would make its call again. Put it back, or give it a new id if that is what you want."
            )


def _places(steps: list[specs.Step], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Each step's id and path, with `*` for a loop's index."""
    for step in steps:
        yield step.id, prefix + step.id
        for branch in step.branches():
            yield from _places(branch.steps, f"{prefix}{step.id}/{branch.name or '*'}/")
