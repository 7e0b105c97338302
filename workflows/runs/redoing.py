"""What a resumed run does again, because the run that it resumes has undone it."""

from collections.abc import Collection

from workflows import specs
from workflows.models import Step
from workflows.runs.undo_paths import BOOKKEEPING, UNDO, UNDONE, beneath, is_compensation, name_of, owner_of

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
    inherited = []
    for step in kept:
        is_later = step.ended_at is not None and step.ended_at >= since
        is_computed = step.kind in COMPUTED_KINDS or (step.kind == "recipe" and name_of(step.path) in pure_ids)
        if is_later and (is_computed or step.status == Step.Status.SKIPPED):
            continue
        if is_later and step.kind in blocks and step.status == Step.Status.COMPLETED:
            step.status = Step.Status.CANCELED
            step.outcome = None
            step.error = REOPENED
        inherited.append(step)
    return inherited + [_mark_of(latest[path], latest.get(beneath(path, UNDONE))) for path in undone]


def _has_undone(undo: Step) -> bool:
    return undo.status == Step.Status.COMPLETED and undo.outcome == {"output": True}


def _is_left_behind(path: str, undone: set[str]) -> bool:
    name = name_of(path)
    if name == UNDONE:
        return False
    if name in BOOKKEEPING or is_compensation(path):
        return True
    while path and path not in undone:
        path = owner_of(path)
    return bool(path)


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
