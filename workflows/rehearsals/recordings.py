"""Past runs, read so that they can be rehearsed: each call is answered as it was then."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import msgspec

from protocol.types import Message, State
from workflows.catalog import Catalog, Runnable
from workflows.engine.attempts import Interrupted
from workflows.engine.clock import RUN_CLOCK
from workflows.engine.leases import Lease, StepRecord, read_steps
from workflows.models import Run
from workflows.rehearsals.rehearsal import Definitions, Rehearsal, Script, Unanswered, Visit
from workflows.runs.intake import RunOptions
from workflows.runs.outcomes import Failure, Outcome, StepError
from workflows.runs.payload_storage import PayloadLost
from workflows.runs.payloads import Payloads
from workflows.runs.reading import EventQuery, load, peek_at_events
from workflows.runs.undo_paths import DOUBT_APPROVAL, RETRY_APPROVAL, UNDO, name_of

BATCH_RUNS = 100
BATCH_BYTES = 16 * 2**20
# Steps that the engine adds in order to ask a person or a model. They have no place in a definition.
_ENGINE_QUESTIONS = ("_input", "_skill", DOUBT_APPROVAL, RETRY_APPROVAL)


@dataclass
class Recording:
    run: Run
    message: Message
    records: dict[str, StepRecord]

    def rehearse(self, catalog: Catalog, definitions: Definitions, script: Script) -> "Take":
        run = self.run
        options = msgspec.convert(run.options, RunOptions)
        options.first_run = options.first_run or run.pk
        options.has_token = False
        lease = Lease(run.pk, run.account_id, run.name, State.SUBMITTED, 0, options, run.caller)
        lease.context_id = run.context_id
        lease.resumed = run.resumed_from is not None
        clock = datetime.fromisoformat(options.started_at).timestamp()
        take = Take(Rehearsal(lease, catalog, definitions, script, clock))
        finished = [replace(record) for path, record in self.records.items() if _is_taken_as_it_was(path, record)]
        try:
            take.result = take.rehearsal.run(self.message, finished)
        except Unanswered as error:
            take.unanswered = error
        return take

    def as_it_was(self, catalog: Catalog) -> "Take":
        """The run on the versions that it had. This shows what each call was sent, whatever its size."""
        return self.rehearse(catalog, self.definitions(catalog), RecordedScript(self))

    def definitions(self, catalog: Catalog) -> Definitions:
        """Those that the run had."""
        run = self.run
        draft = msgspec.convert(run.options, RunOptions).draft
        own = {run.name: Runnable(catalog.account, run.name, *draft)} if draft else {}
        return lambda name: own.get(name) or catalog.runnable(name, run.as_of)


def _is_taken_as_it_was(path: str, record: StepRecord) -> bool:
    is_by_engine = "/" not in path or f"/{UNDO}/" in path
    return record.kind == "undone" or (is_by_engine and name_of(path).startswith(_ENGINE_QUESTIONS))


@dataclass
class Take:
    """One rehearsal of a recording. It has a result, or else it met a step that could not be answered."""

    rehearsal: Rehearsal
    result: Outcome | Failure | None = None
    unanswered: Unanswered | None = None

    @property
    def visits(self) -> dict[str, Visit]:
        """The last visit of each step, by path."""
        return {visit.path: visit for visit in self.rehearsal.visits}

    def is_true_to(self, run: Run) -> bool:
        if isinstance(self.result, Failure):
            return self.result.code == run.error_code
        return self.result is not None and run.state == State.COMPLETED


class RecordedScript(Script):
    def __init__(self, recording: Recording) -> None:
        self._records = recording.records

    def answer(self, visit: Visit) -> Outcome:
        record = self._records.get(visit.path)
        if record is None or record.status == "skipped":
            if visit.step and not visit.step.needs_answer:
                return Outcome(visit.step.usual_output)
            raise Unanswered(visit.path, "would run, which it never did")
        if record.status == "canceled":  # by another branch's failure, or by a timeout around it
            raise Interrupted
        if record.error:
            if visit.record and record.state.may_have_acted:
                visit.record.state.retry_state = record.state.retry_state
            raise StepError.of(msgspec.structs.replace(record.error, retryable=False))
        return record.outcome or Outcome()

    def time_of(self, path: str, stage: str) -> float | None:
        record = self._records.get(path or RUN_CLOCK)
        return record.state.times.get(stage) if record else None

    def failure_that_stopped(self, path: str) -> Failure | None:
        record = self._records.get(path)
        failure = record.error if record else None
        if failure and failure.code == "timeout" and failure.step == path:
            return msgspec.structs.replace(failure, retryable=False)
        return None


def recordings_of(runs: Sequence[Run]) -> Iterator[tuple[Run, Recording | None]]:
    """Each run with its recording, or with None if its payloads are gone."""
    for batch in _batches(runs):
        queries = [EventQuery(run.pk, artifacts=False, until=1) for run in batch]
        steps = read_steps([run.pk for run in batch])
        for run, query, event_log, rows in zip(batch, queries, peek_at_events(queries), steps, strict=True):
            payloads = Payloads(run.account_id, run.pk)
            try:
                messages = load(event_log, query, payloads).messages
                records = {row.path: row.record(payloads) for row in rows}
            except PayloadLost:
                messages = []
            yield run, Recording(run, messages[0], records) if messages else None


def _batches(runs: Sequence[Run]) -> Iterator[list[Run]]:
    batch: list[Run] = []
    size = 0
    for run in runs:
        if batch and (len(batch) == BATCH_RUNS or size + run.size > BATCH_BYTES):
            yield batch
            batch = []
            size = 0
        batch.append(run)
        size += run.size
    if batch:
        yield batch
