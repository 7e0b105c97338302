"""What the run page says about undoing: how far each step's undo has come, and what a cancel would do."""

from collections.abc import Mapping
from enum import Enum

from workflows import specs
from workflows.catalog import Runnable
from workflows.models import Run
from workflows.runs import actions
from workflows.runs.undo_paths import DOUBT_APPROVAL, RETRY_APPROVAL, UNDO, name_of, owner_of
from workflows.runs.unfinished import reached_from


class Undo(Enum):
    """The label, the explanation, and the state that a completed step is shown in."""

    RUNNING = ("being undone", "Its undo steps are running.", "undoing")
    WAITING = ("undo waits", "Its undo waits for a person, a timer or an event.", "undoing")
    DONE = ("undone", "Its undo steps have taken it back.", "undone")
    BY_HAND = ("undone by hand", "Its undo failed, and a member chose to undo it by hand.", "undone")
    NO_EFFECT = ("had no effect", "A member said that it had no effect, so its undo steps did not run.", "")
    BROKEN = ("not undone", "Its undo stopped before it had finished.", "")

    def __init__(self, label: str, explanation: str, step_state: str) -> None:
        self.label = label
        self.explanation = explanation
        self.step_state = step_state

    @property
    def is_under_way(self) -> bool:
        return self.step_state == "undoing"


UNFINISHED_UNDOS = {"running": Undo.RUNNING, "waiting": Undo.WAITING, "failed": Undo.BROKEN, "canceled": Undo.BROKEN}


def undos_in(states: Mapping[str, str], children: Mapping[str, list[str]]) -> dict[str, Undo]:
    """By the path of each step whose undo has begun, how far it has come. The arguments are by path too."""
    undos = {}
    for path, state in states.items():
        if name_of(path) == UNDO:
            failed = [name_of(child) for child in children.get(path, []) if states[child] == "failed"]
            undos[owner_of(path)] = UNFINISHED_UNDOS.get(state) or _finished_undo(failed)
    return undos


def _finished_undo(failed_names: list[str]) -> Undo:
    """An approval that a member has rejected is a failed step."""
    if DOUBT_APPROVAL in failed_names:
        return Undo.NO_EFFECT
    if any(name.startswith(RETRY_APPROVAL) for name in failed_names):
        return Undo.BY_HAND
    return Undo.DONE


def cancel_warning(run: Run, top: Runnable | None, has_failed: bool) -> str:
    """`top` is what the run runs. `has_failed` says that its undo and `on_failure` steps have begun."""
    if has_failed:
        return (
            "It has failed, and a cancel does not stop the steps that follow a failure. "
            "It would end as canceled, and could not be resumed."
        )
    if run.options.get("gateway"):
        return "It ends at once, and the agent is asked to cancel its task. What the agent has done stays done."
    if top and _has_undo(run, top):
        return "Its finished steps that have undo steps are then undone. What the others have done stays done."
    return "What it has done stays done."


def _has_undo(run: Run, top: Runnable) -> bool:
    catalog = actions.current_catalog(run.account)
    used = [name for kind, name in reached_from(catalog, run.as_of, [top.spec]) if kind == "definition"]
    reachable = [top.spec, *(catalog.runnable(name, run.as_of).spec for name in used)]
    workflows = [spec for spec in reachable if isinstance(spec, specs.Workflow)]
    return any(step.undo for workflow in workflows for _, step in workflow.walk())
