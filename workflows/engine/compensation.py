"""What follows a run's failure or its cancel: each finished step's `undo`, newest first, and then `on_failure`.

These are ordinary steps, so they wait, retry and survive a crash as any do. A cancel does not interrupt them.
"""

import math
from functools import partial
from itertools import count
from typing import Any

from accounts.scope import scope
from plumbing.database import releasing_connection
from protocol.types import TERMINAL, State
from workflows import specs
from workflows.engine import human_input
from workflows.engine.attempts import Attempt
from workflows.engine.execution import Execution
from workflows.engine.flow import run_steps
from workflows.engine.frames import Frame, views_of_steps
from workflows.engine.leases import StepRecord
from workflows.engine.undo_plans import Plan, first_names, plan_in
from workflows.runs import broken_undoing
from workflows.runs.outcomes import Failure, Outcome, StepError
from workflows.runs.step_state import StepState
from workflows.runs.undo_paths import (
    DOUBT_APPROVAL,
    FAILURE,
    FAILURE_PLAN,
    ON_FAILURE,
    RETRY_APPROVAL,
    UNDO,
    UNDO_PLAN,
    beneath,
    is_compensation,
    name_of,
    owner_of,
    path_and_owners,
)

DOUBT = (
    "The run is being undone, and it is not known whether its step {path} took effect. {reason}\n\n"
    "Approve to run the step's undo. Reject if it had no effect."
)
FAILED_UNDO = (
    "The undo of the step {path} failed, and the earlier steps wait to be undone. {reason}\n\n"
    "Approve to try again, which also repeats any call whose outcome is unknown. Reject if you undo it by hand."
)


def failure_under_way(execution: Execution) -> Failure | None:
    """The failure that an earlier lease has begun to undo."""
    record = execution.records.get(FAILURE)
    if record is None:
        return None
    execution.begin_undoing()
    return record.error


def is_needed(execution: Execution, failure: Failure) -> bool:
    if execution.lease.state in TERMINAL - {State.CANCELED}:  # a late signal has woken a run that is over
        return False
    if not (_to_undo(execution) or _to_tell(execution, failure)):
        return False
    return not (execution.is_undoing and execution.has_row and _was_handed_over(execution))


def _was_handed_over(execution: Execution) -> bool:
    """A person's decision wakes the run, but that person has undone the rest by hand."""
    with scope(execution.lease.account_id), releasing_connection():
        return execution.journal.patiently(broken_undoing.was_handed_over, execution.lease.run_id)


def run(root: Attempt, failure: Failure) -> Outcome:
    execution = root.execution
    if not execution.is_undoing:
        record = StepRecord(FAILURE, 1, "failure", "completed", StepState(), error=failure)
        execution.records[FAILURE] = record
        execution.journal.put_step(record)
        execution.begin_undoing()
        execution.report("Undoing what was done." if _to_undo(execution) else "")
    for plan in _to_undo(execution):
        path = owner_of(plan.path)
        root.do(beneath(path, UNDO), "undo", partial(_undo, path=path, plan=plan_in(plan), failure=failure))
    for plan in _to_tell(execution, failure):
        path = owner_of(plan.path)
        body = partial(_on_failure, path=path, plan=plan_in(plan), failure=failure)
        root.perform(beneath(path, ON_FAILURE), "on_failure", body, tolerated=True)
    return Outcome()


def _plans(execution: Execution, name: str) -> list[StepRecord]:
    """Newest first. A plan with no place in the order belongs to a step that was under way.

    A workflow that an `undo` or an `on_failure` calls may have plans too, but its work must stand.
    """
    records = list(execution.records.values())
    plans = [record for record in records if name_of(record.path) == name and not is_compensation(record.path)]
    return sorted(plans, key=lambda plan: (plan.state.order or math.inf, plan.path), reverse=True)


def _to_undo(execution: Execution) -> list[StepRecord]:
    plans = _plans(execution, UNDO_PLAN)
    if not plans:
        return []
    acted = {_undoable_around(execution, record) for record in list(execution.records.values())}
    return [plan for plan in plans if owner_of(plan.path) in acted]


def _undoable_around(execution: Execution, record: StepRecord) -> str | None:
    """The path of the step whose `undo` this record calls for, if any.

    A call that may have taken effect calls for the nearest `undo`, which may be that of a block or a sub-workflow.
    """
    if record.status == "completed":
        return record.path
    if not record.state.may_have_acted or record.kind == "model" or is_compensation(record.path):
        return None
    paths = path_and_owners(record.path)
    return next((path for path in paths if beneath(path, UNDO_PLAN) in execution.records), None)


def _to_tell(execution: Execution, failure: Failure) -> list[StepRecord]:
    """The plans of the run's own workflow, and of the sub-workflows that the failure came from."""
    if failure.state == State.CANCELED:
        return []
    plans = _plans(execution, FAILURE_PLAN)
    return [plan for plan in plans if f"{failure.step}/".startswith(beneath(owner_of(plan.path), ""))]


def _undo(attempt: Attempt, path: str, plan: Plan, failure: Failure) -> Outcome:
    """Outputs whether the step is undone. It is not if a person says that it had no effect."""
    execution = attempt.execution
    record = execution.records[path]
    workflow = _workflow(execution, plan)
    step = next(step for _, step in workflow.walk() if step.id == plan.step)
    if record.status != "completed":
        reason = record.error.message if record.error else ""
        if not _is_approved(attempt, DOUBT_APPROVAL, DOUBT.format(path=path, reason=reason)):
            _allow_repeats(execution, path)
            return Outcome(False)
    views = views_of_steps(execution.records, path.removesuffix(step.id), [step])
    for number in count(1):
        # Each try has an epoch of its own, so it runs the failed steps again and keeps the finished ones.
        attempt.epoch = f"{attempt.lineage[-1].epoch}.undo{number}"
        verdict = execution.records.get(attempt.path_of(f"{RETRY_APPROVAL}{number}"))
        try:
            if verdict is None:
                run_steps(attempt, step.undo, _frame(execution, workflow, plan, views, failure))
                break
            reason = ""
        except StepError as error:
            reason = f"Step {error.failure.step}: {error.failure.message}"
            _allow_repeats(execution, attempt.record.path)
        if not _is_approved(attempt, f"{RETRY_APPROVAL}{number}", FAILED_UNDO.format(path=path, reason=reason)):
            break
    return Outcome(True)


def _allow_repeats(execution: Execution, path: str) -> None:
    """A person decides about the calls of unknown outcome in this step, so they may be made again."""
    for record in list(execution.records.values()):
        if record.state.outcome_unknown and path in path_and_owners(record.path):
            record.state.reported = True
            execution.journal.put_step(record)


def _is_approved(attempt: Attempt, name: str, message: str) -> bool:
    approval = partial(human_input.approval, asker=attempt.execution.lease.name, message=message)
    return attempt.perform(name, "approval", approval, tolerated=True).error is None


def _on_failure(attempt: Attempt, path: str, plan: Plan, failure: Failure) -> Outcome:
    workflow = _workflow(attempt.execution, plan)
    views = views_of_steps(attempt.execution.records, beneath(path, ""), workflow.steps)
    return run_steps(attempt, workflow.on_failure, _frame(attempt.execution, workflow, plan, views, failure))


def _workflow(execution: Execution, plan: Plan) -> specs.Workflow:
    workflow = execution.runnable(plan.workflow).spec
    assert isinstance(workflow, specs.Workflow)
    return workflow


def _frame(
    execution: Execution, workflow: specs.Workflow, plan: Plan, views: dict[str, Any], failure: Failure
) -> Frame:
    steps = plan.names.get("steps", {}) | views
    error = {"code": failure.code, "message": failure.message, "step": failure.step}
    names: dict[str, Any] = {"input": None} | plan.names | first_names(execution) | {"steps": steps, "error": error}
    names["message"] |= plan.message
    # A default of `on_error: skip` would hide an undo that has failed.
    defaults = specs.Policy(retry=workflow.defaults.retry, timeout=workflow.defaults.timeout)
    return Frame(plan.workflow, names, plan.hops, answering=False, steps=steps, defaults=defaults)
