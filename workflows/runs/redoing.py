"""What a resumed run does again, because the run that it resumes has undone it."""

from collections.abc import Collection
from datetime import datetime

from workflows import specs
from workflows.models import Step
from workflows.runs.step_state import is_inherited, state_of
from workflows.runs.undo_paths import (
    BOOKKEEPING,
    UNDO,
    UNDONE,
    beneath,
    is_compensation,
    name_of,
    owner_of,
    path_and_owners,
)

COMPUTED_KINDS = ("set", "until")
REOPENED = {"code": "canceled", "message": "A step that it depends on was undone."}


def without_undone(steps: list[Step], pure_ids: Collection[str]) -> list[Step]:
    """The attempts that the new run inherits. `pure_ids` are of the steps that run a recipe which only computes.

    What was computed after an undone step may hold that step's old result, so it is computed again.
    """
    latest = {step.path: step for step in steps}
    undone = {owner_of(path) for path, step in latest.items() if name_of(path) == UNDO and _has_undone(step)}
    kept = [step for step in steps if not _is_left_behind(step.path, undone)]
    if not undone:
        return kept
    since = min(latest[path].started_at for path in undone)
    blocks = {"workflow"} | {key for key, kind in specs.AnyStep.kinds().items() if kind.editor.nesting}
    undone_since = _first_undone_inside([latest[path] for path in undone])
    inherited = []
    for step in kept:
        is_later = step.ended_at is not None and step.ended_at >= since
        is_computed = step.kind in COMPUTED_KINDS or (step.kind == "recipe" and name_of(step.path) in pure_ids)
        if is_later and (is_computed or step.status == Step.Status.SKIPPED):
            continue
        is_entered_again = step.path in undone_since or (is_later and step.kind in blocks)
        if is_entered_again and step.status == Step.Status.COMPLETED:
            step.status = Step.Status.CANCELED
            step.outcome = None
            step.error = REOPENED
        inherited.append(step)
    marks = [_mark_of(latest[path], latest.get(beneath(path, UNDONE))) for path in undone]
    return _without_stale_turns(inherited, undone_since) + marks


def _first_undone_inside(undone: list[Step]) -> dict[str, datetime]:
    """For each path around these steps, when the first of them inside it began."""
    since: dict[str, datetime] = {}
    for step in sorted(undone, key=lambda step: step.started_at):
        for path in path_and_owners(owner_of(step.path)):
            since.setdefault(path, step.started_at)
    return since


def _without_stale_turns(steps: list[Step], undone_since: dict[str, datetime]) -> list[Step]:
    """A prompt's model is asked again after an undone tool, so that it answers from the tool's new result.

    The turns up to the last call that is kept must stay, since a call is inherited by its place in its turn.
    """
    kept_until = dict(undone_since)
    for step in steps:
        if name_of(step.path) == UNDONE or not is_inherited(step.status, state_of(step.memo)):
            continue
        call = owner_of(step.path) if step.kind == "model" else step.path  # a turn is no call of its own prompt
        for path in kept_until.keys() & path_and_owners(owner_of(call)):
            kept_until[path] = max(kept_until[path], step.started_at)

    def is_stale(step: Step) -> bool:
        prompt = owner_of(step.path)
        return step.kind == "model" and prompt in kept_until and step.started_at > kept_until[prompt]

    return [step for step in steps if not is_stale(step)]


def _has_undone(undo: Step) -> bool:
    return undo.status == Step.Status.COMPLETED and undo.outcome == {"output": True}


def _is_left_behind(path: str, undone: set[str]) -> bool:
    name = name_of(path)
    if name == UNDONE:
        return False
    if name in BOOKKEEPING or is_compensation(path):
        return True
    return not undone.isdisjoint(path_and_owners(path))


def _mark_of(step: Step, earlier: Step | None) -> Step:
    return Step(
        account_id=step.account_id,
        path=beneath(step.path, UNDONE),
        attempt=earlier.attempt + 1 if earlier else 1,
        kind="undone",
        status=Step.Status.COMPLETED,
        started_at=step.started_at,
        ended_at=step.ended_at,
        memo={},
    )
