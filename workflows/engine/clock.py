"""Where a run's expressions get `now()` and `uuid()`.

A step reads the clock when one of its expressions first calls `now()`, and the time goes into the step's state.
A run's writes are committed in order, so whatever was computed from that time is never stored or sent before it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from workflows.engine.execution import Execution
from workflows.engine.leases import StepRecord
from workflows.expressions.recorded import Source, current_source
from workflows.runs.step_state import RetryState, StepState
from workflows.runs.undo_paths import UNDONE, beneath, path_and_owners

# The stages of a step, which are the keys of `StepState.times`. A kind of step may add its own.
START = "start"  # its `if` and its own keys
RESULT = "result"  # the `output`, `text` and `files` of the recipe or workflow that it runs
# A run's own workflow has no step. Its time is stored with a step that has this path.
RUN_CLOCK = "_now"


class StepClock(NamedTuple):
    """The source for one stage of a step that has begun."""

    execution: Execution
    record: StepRecord
    stage: str = START

    def now(self) -> float:
        record = self.record if self.record.path else _run_clock(self.execution)
        if self.stage not in record.state.times:
            record.state.times[self.stage] = self.execution.now(self.record.path, self.stage)
            self.execution.journal.put_step(record)
        return record.state.times[self.stage]

    def seed(self) -> str:
        return _seed(self.execution, self.record.path, self.stage)


class ConditionClock(NamedTuple):
    """The source for a step's `if`, which is evaluated before the step has a record. `first_times` hands it over."""

    execution: Execution
    path: str

    def now(self) -> float:
        execution = self.execution
        if self.path not in execution.condition_times:
            kept = _kept_times(execution, execution.records.get(self.path))
            execution.condition_times[self.path] = kept.get(START, execution.now(self.path, START))
        return execution.condition_times[self.path]

    def seed(self) -> str:
        return _seed(self.execution, self.path, START)


@contextmanager
def using(source: Source) -> Iterator[None]:
    token = current_source.set(source)
    try:
        yield
    finally:
        current_source.reset(token)


def first_times(execution: Execution, path: str, before: StepRecord | None) -> dict[str, float]:
    """The times that a new attempt at a step begins with."""
    times = _kept_times(execution, before)
    if path in execution.condition_times:
        times[START] = execution.condition_times.pop(path)
    return times


def _kept_times(execution: Execution, before: StepRecord | None) -> dict[str, float]:
    """A retry or a resumed run keeps a step's times if it builds on the earlier attempt.

    A message that is sent again with the same id must say the same, and finished inner steps have used the old time.
    """
    if before is None or not before.state.times:
        return {}
    prefix = f"{before.path}/"
    has_sent = before.state.retry_state not in (None, RetryState())
    if has_sent or any(path.startswith(prefix) for path in list(execution.records)):
        return {stage: moment for stage, moment in before.state.times.items() if stage != RESULT}
    return {}


def _run_clock(execution: Execution) -> StepRecord:
    """A resumed run inherits the failed run's record, and makes its own."""
    run_id = execution.lease.run_id.hex
    before = execution.records.get(RUN_CLOCK)
    if before is None or before.state.epoch != run_id:
        number = before.attempt + 1 if before else 1
        execution.records[RUN_CLOCK] = StepRecord(RUN_CLOCK, number, "clock", "completed", StepState(epoch=run_id))
    return execution.records[RUN_CLOCK]


def _seed(execution: Execution, path: str, stage: str) -> str:
    """A step that is done again after its undo gets new values, or the other side might take it for a repeat."""
    lease = execution.lease
    seed = f"{lease.options.first_run or lease.run_id} {path} {stage}"
    if lease.resumed:
        for owner in path_and_owners(path):
            undone = execution.records.get(beneath(owner, UNDONE))
            seed += f" {undone.attempt}" if undone else ""
    return seed
