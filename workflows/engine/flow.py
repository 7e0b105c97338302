"""The interpreter: it calls a recipe or workflow with an input, and runs lists of steps."""

from functools import partial
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from plumbing.json_text import dumps
from workflows import specs
from workflows.catalog import Runnable
from workflows.engine import clock, undo_plans
from workflows.engine.attempts import ONCE, Attempt
from workflows.engine.frames import Frame, views_of_steps
from workflows.engine.leases import StepRecord
from workflows.expressions import ExpressionError
from workflows.inputs.data_parts import pick
from workflows.runs.outcomes import Outcome, StepError, checked_files
from workflows.schemas import Validator


def call(attempt: Attempt, runnable: Runnable, value: Any, outer: Frame) -> Outcome:
    """Run a recipe or workflow, holding it to its schemas. Of `outer`'s names it sees only `run` and `message`."""
    spec = runnable.spec
    value = _checked(runnable.input, value, "invalid_input", f"The input of {runnable.name}")
    steps: dict[str, Any] = {}
    names = {"input": value, "steps": steps, "run": outer.names["run"], "message": outer.names["message"]}
    answering = outer.answering and spec.output is UNSET
    frame = Frame(runnable.name, names, outer.hops, answering, steps, sent=outer.sent)
    scripted = attempt.execution.outcome_of_call(attempt, runnable, frame)
    if scripted:
        return scripted
    if isinstance(spec, specs.Workflow):
        frame.defaults = spec.defaults
        if spec.on_failure:
            undo_plans.keep_for_failure(attempt, spec, frame)
        return _result(attempt, runnable, run_steps(attempt, spec.steps, frame), frame, keep_files=False)
    result = _result(attempt, runnable, spec.run(attempt, runnable, frame), frame, keep_files=spec.keeps_files)
    spec.finish(attempt)
    return result


def _result(attempt: Attempt, runnable: Runnable, raw: Outcome, frame: Frame, *, keep_files: bool) -> Outcome:
    spec = runnable.spec
    if spec.output is UNSET and spec.text is None and spec.files is UNSET:  # Nothing will read the clock.
        return _mapped(runnable, raw, frame, keep_files=keep_files)
    with clock.using(clock.StepClock(attempt.execution, attempt.record, clock.RESULT)):
        return _mapped(runnable, raw, frame, keep_files=keep_files)


def _mapped(runnable: Runnable, raw: Outcome, frame: Frame, *, keep_files: bool) -> Outcome:
    """Map and check what a definition's body gave. An agent's answer that nothing changes is passed on whole."""
    spec = runnable.spec
    if spec.output is not UNSET:
        frame.names["output"] = raw.output
        raw = Outcome(frame.value("output", spec.output), files=raw.files if keep_files else [])
    elif raw.artifacts and spec.output_schema and pick(raw.parts(), runnable.output):
        raw = Outcome.of_artifacts(raw.artifacts, wanted=runnable.output)
    output = _checked(runnable.output, raw.output, "invalid_output", f"The output of {runnable.name}")
    frame.names["output"] = output
    if raw.artifacts and spec.text is None and spec.files is UNSET and _is_same(output, raw.output):
        return Outcome(raw.output, raw.text, raw.files, artifacts=raw.artifacts)
    text = raw.text if spec.text is None else frame.text("text", spec.text)
    files = raw.files if spec.files is UNSET else checked_files(frame.value("files", spec.files))
    return Outcome(output, text, files)


def _is_same(one: Any, other: Any) -> bool:
    """Whether two values are written alike in JSON, where 2.0 is not 2."""
    return one is other or dumps(one) == dumps(other)


def _checked(validator: Validator, value: Any, code: str, subject: str) -> Any:
    if validator.schema is None:
        return value
    value = validator.normalise(value)
    if problems := validator.problems_by_keyword(value):
        reasons = "; ".join(str(problem) for _, problem in problems[:10])
        raise StepError(code, f"{subject} does not fit its schema: {reasons}")
    return value


def run_steps(parent: Attempt, steps: list[specs.Step], frame: Frame, prefix: str = "") -> Outcome:
    """The outcome of the last step that was not skipped. Only the last step of the list can give the run's answer."""
    outcome = Outcome()
    not_answering = replace(frame, answering=False) if frame.answering else frame
    for step in steps:
        record = _run_step(parent, prefix + step.id, step, frame if step is steps[-1] else not_answering)
        # A replay has not been inside a finished block, so the steps in its branches are read from their records.
        frame.steps.update(views_of_steps(parent.execution.records, record.path.removesuffix(step.id), [step]))
        if record.error and not record.state.tolerated:
            raise StepError.of(record.error)
        if record.status != "skipped":
            outcome = record.outcome or Outcome()
    return outcome


def _run_step(parent: Attempt, name: str, step: specs.Step, frame: Frame) -> StepRecord:
    record = parent.execution.records.get(parent.path_of(name))
    body = parent.execution.body_of(step, frame)
    # A step that has begun in this attempt of its parent has passed its condition, which may read the clock.
    is_undecided = record is None or (record.error and record.state.epoch != parent.epoch)
    if is_undecided and step.condition is not True:
        try:
            with clock.using(clock.ConditionClock(parent.execution, parent.path_of(name))):
                holds = frame.holds("if", step.condition)
            if not holds:
                return parent.skip(name, step.key, record)
        except ExpressionError as error:
            body = partial(_raise, error)
    retry = step.retry
    timeout = step.timeout
    if step.is_call:
        retry = retry or frame.defaults.retry
        timeout = timeout or frame.defaults.timeout
    tolerated = (step.on_error or frame.defaults.on_error) == "skip"
    plan = undo_plans.keep_for_undo(parent, parent.path_of(name), step, frame) if step.undo else None
    record = parent.perform(
        name, step.key, body, retry=retry or ONCE, timeout=timeout or step.default_timeout, tolerated=tolerated
    )
    if plan:
        undo_plans.note_end(parent.execution, plan, record)
    return record


def _raise(error: Exception, _: Attempt) -> Outcome:
    raise error
