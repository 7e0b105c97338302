"""Making a workflow test from a run."""

from collections import defaultdict
from typing import Any

import msgspec
from msgspec import UNSET

from accounts.roles import Actor, Right
from plumbing.errors import Conflict
from protocol.types import TERMINAL, State, data_of, text_of
from workflows import specs
from workflows.catalog import Catalog
from workflows.engine.leases import StepRecord
from workflows.expectations import message_for
from workflows.models import Kind, Run
from workflows.rehearsals.recordings import Recording, recordings_of
from workflows.rehearsals.rehearsal import Unanswered, Visit
from workflows.rehearsals.workflow_tests import Subject, rehearsal_for
from workflows.runs.intake import RunOptions
from workflows.runs.outcomes import Failure

NAME_PREFIX = "like run "  # An erasure of the run finds its tests by their names.
NOT_REPEATABLE = "This run cannot be repeated from its first message and its steps' outcomes, so it makes no test."


def test_from(actor: Actor, catalog: Catalog, run: Run) -> dict[str, Any]:
    """A test that holds the run's input, the outcome of each of its calls, and what each call was sent.

    It passes on the version that the run had.
    """
    actor.require(Right.READ_PAYLOADS)
    if run.state not in TERMINAL - {State.CANCELED}:
        raise Conflict("Only a run that has completed or failed can be saved as a test.")
    [(_, recording)] = recordings_of([run])
    if recording is None or not run.name:
        raise Conflict(NOT_REPEATABLE)
    definitions = recording.definitions(catalog)
    workflow = definitions(run.name)
    if workflow.kind != Kind.WORKFLOW:
        raise Conflict("Only a workflow's run can be saved as a test.")
    take = recording.as_it_was(catalog)
    if not take.is_true_to(run):
        raise Conflict(NOT_REPEATABLE)
    answered = [visit for visit in take.rehearsal.visits if visit.is_answered]
    test = _opening(recording) | {"mocks": _by_step([(visit, _mock_of(visit.record)) for visit in answered])}

    # The expectations come from a run of the test itself, whose `uuid()` and `now()` differ from the real run's.
    spec = msgspec.convert(test, specs.WorkflowTest)
    message = message_for(spec, workflow)
    rehearsal = rehearsal_for(Subject(catalog, workflow, definitions), spec)
    try:
        result = message if isinstance(message, Failure) else rehearsal.run(message)
    except Unanswered:
        raise Conflict(NOT_REPEATABLE) from None
    # A test has no person and no files, for instance, so it may take another path than the run did.
    repeated = [visit for visit in rehearsal.visits if visit.is_answered]
    is_same_path = {visit.path for visit in repeated} == {visit.path for visit in answered}
    if not is_same_path or getattr(result, "code", "") != run.error_code:
        raise Conflict(NOT_REPEATABLE)
    test |= {"error": result.code} if isinstance(result, Failure) else {"expect": result.output}
    return test | {"steps": _by_step([(visit, visit.sent) for visit in repeated])}


def _opening(recording: Recording) -> dict[str, Any]:
    run = recording.run
    message = recording.message
    opening = {
        "name": f"{NAME_PREFIX}{run.pk.hex[:8]}",
        "now": msgspec.convert(run.options, RunOptions).started_at,
        "caller": run.caller,
        "text": text_of(message.parts),
        "metadata": message.metadata,
    }
    opening = {key: value for key, value in opening.items() if value}
    data = data_of(message.parts)
    return opening if data is UNSET else opening | {"input": data}


def _mock_of(record: StepRecord | None) -> dict[str, Any]:
    assert record
    if record.error:
        return {"error": {"code": record.error.code, "message": record.error.message}}
    assert record.outcome
    outcome = record.outcome
    extras = {"text": outcome.text, "files": outcome.files}
    return {"output": outcome.output} | {key: value for key, value in extras.items() if value}


def _by_step(values: list[tuple[Visit, Any]]) -> dict[str, Any]:
    """A step that ran several times has a list."""
    lists = defaultdict(list)
    for visit, value in values:
        lists[visit.key].append(value)
    return {key: each if len(each) > 1 else each[0] for key, each in lists.items()}
