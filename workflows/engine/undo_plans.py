"""Storing what `undo` and `on_failure` steps will need, before the steps that they stand behind begin.

A replay does not enter finished blocks, so a loop's item or a sub-workflow's input could not be found later.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
from msgspec import Struct

from plumbing.errors import Path
from workflows import specs
from workflows.engine.attempts import Attempt
from workflows.engine.execution import Execution
from workflows.engine.frames import Frame, run_names
from workflows.engine.leases import StepRecord
from workflows.expressions import condition_template, templates
from workflows.expressions.rewriting import compile_template
from workflows.runs.outcomes import Outcome, files_of
from workflows.runs.step_state import StepState
from workflows.runs.undo_paths import FAILURE_PLAN, UNDO_PLAN, beneath


class Plan(Struct, omit_defaults=True):
    workflow: str
    step: str = ""  # the id of the step that has `undo`. Empty for `on_failure`
    hops: int = 0
    names: dict[str, Any] = {}  # only the values that the steps' expressions refer to
    message: dict[str, Any] = {}  # where a calling step has given the workflow another text or other files


def keep_for_undo(parent: Attempt, path: str, step: specs.Step, frame: Frame) -> StepRecord:
    return _keep(parent.execution, beneath(path, UNDO_PLAN), step.id, step.undo, frame)


def keep_for_failure(attempt: Attempt, workflow: specs.Workflow, frame: Frame) -> None:
    plan = _keep(attempt.execution, beneath(attempt.record.path, FAILURE_PLAN), "", workflow.on_failure, frame)
    note_end(attempt.execution, plan, attempt.record)


def note_end(execution: Execution, plan: StepRecord, step: StepRecord) -> None:
    """Give the plan the place of the step's latest attempt. A counter serves where workers' clocks may differ."""
    with execution.journal.lock:
        if plan.state.ordered_attempt != step.attempt:
            plan.state.ordered_attempt = step.attempt
            execution.history.last_order += 1
            plan.state.order = execution.history.last_order
            execution.journal.put_step(plan)


def plan_in(record: StepRecord) -> Plan:
    assert record.outcome
    return msgspec.convert(record.outcome.output, Plan)


def first_names(execution: Execution) -> dict[str, Any]:
    """`run`, and `message` as the caller sent it."""
    message = execution.message
    return run_names(execution.lease, message, files_of(message.parts), message.metadata)


def _keep(execution: Execution, path: str, step_id: str, steps: list[specs.Step], frame: Frame) -> StepRecord:
    if path not in execution.records:
        plan = Plan(frame.name, step_id, frame.hops)
        for reference in sorted(set(_references(steps)), key=len, reverse=True):  # a shorter one includes a longer
            if reference[0] == "steps" and reference[1:]:
                _copy(frame.steps, reference[1:], plan.names.setdefault("steps", {}))
            elif reference[0] not in ("run", "message"):
                _copy(frame.names, reference, plan.names)
        first = first_names(execution)["message"]
        given = frame.names["message"]
        plan.message = {key: given[key] for key in ("text", "files") if given[key] != first[key]}
        outcome = Outcome(msgspec.structs.asdict(plan))
        execution.records[path] = StepRecord(path, 1, "plan", "completed", StepState(), outcome)
        execution.journal.put_step(execution.records[path])
    return execution.records[path]


def _references(steps: list[specs.Step]) -> Iterator[Path]:
    for _, step in specs.walk(steps):
        conditions = (condition for _, condition in (*step.conditions(), *step.closing_conditions()))
        written = [condition_template(condition) for condition in conditions if isinstance(condition, str)]
        for _, source in templates([step.templates(), written]):
            yield from compile_template(source).references


def _copy(source: Mapping[str, Any], path: Path, target: dict[str, Any]) -> None:
    """Copy the value at `path`, under the same keys. A name or a step that does not exist yet is left out."""
    key, *rest = path
    if key not in source or not isinstance(key, str):
        return
    value = source[key]
    # A field that is missing may be a method, such as `get`, which needs the whole value.
    if rest and isinstance(value, Mapping) and rest[0] in value:
        _copy(value, tuple(rest), target.setdefault(key, {}))
    else:
        target[key] = dict(value) if isinstance(value, Mapping) else value
