"""A workflow's `tests`: rehearsals whose script is the test's mocks."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any
from uuid import NAMESPACE_URL, uuid5

from django.utils.functional import cached_property
from msgspec import UNSET

from audit.trace import Trace
from plumbing.validation import quote, suggest
from protocol.types import State
from workflows import specs
from workflows.catalog import Catalog, Runnable
from workflows.checks.scopes import Known, Scope
from workflows.definitions import known_to
from workflows.engine.frames import view_of
from workflows.engine.leases import Lease
from workflows.expectations import Result, difference, fault_of, message_for
from workflows.expressions.times import as_time
from workflows.rehearsals.rehearsal import Definitions, Rehearsal, Script, Unanswered, Visit
from workflows.runs import events
from workflows.runs.intake import RunOptions
from workflows.runs.outcomes import Failure, Outcome, StepError, checked_files
from workflows.schemas import lenient

RUN_ID = uuid5(NAMESPACE_URL, "urn:dragoman:test")  # so that `uuid()` gives the same values in every run of a test
RETRIED_CODES = {"unreachable", "disconnected", "timeout", "unknown_outcome", "rate_limited", "unavailable"}
RETRIED_CODES |= {"agent_failed", "exception", "http_408", "http_429", "http_500", "http_502", "http_503", "http_504"}


class Subject:
    """The workflow under test, which may be a draft, among the account's other definitions."""

    def __init__(self, catalog: Catalog, workflow: Runnable, others: Definitions | None = None) -> None:
        self.catalog = catalog
        self.workflow = workflow
        self._others = others or catalog.runnable

    def runnable(self, name: str) -> Runnable:
        return self.workflow if name == self.workflow.name else self._others(name)

    @cached_property
    def known(self) -> Known:
        return known_to(self.catalog)

    def is_step(self, key: str) -> bool:
        """Whether a test may name a step so: by its id, after the ids of the steps that call its workflow."""
        steps = {step.id: step for step in self._steps(self.workflow.name)}
        *callers, last = key.split("/")
        for caller in callers:
            references = steps[caller].references() if caller in steps else ()
            called = [reference.name for reference in references if reference.kind == "workflow"]
            steps = {step.id: step for name in called for step in self._steps(name)}
        return last in steps

    def step_ids(self) -> list[str]:
        return [step.id for step in self._steps(self.workflow.name)]

    def _steps(self, name: str) -> list[specs.Step]:
        spec = self.runnable(name).spec
        return [step for _, step in spec.walk()] if isinstance(spec, specs.Workflow) else []


class _Mocks(Script):
    def __init__(self, subject: Subject, test: specs.WorkflowTest) -> None:
        self._subject = subject
        self._mocks = test.mocks
        self._uses: Counter[str] = Counter()

    def stands_in_for(self, visit: Visit) -> bool:
        return visit.key in self._mocks

    def answer(self, visit: Visit) -> Outcome:
        assert visit.step
        mock = self._next_mock(visit)
        if mock.error:
            raise StepError(mock.error.code, mock.error.message, retryable=mock.error.code in RETRIED_CODES)
        output = mock.output
        if output is UNSET:
            output = mock.text
        if visit.step.usual_output and isinstance(output, dict | None):
            output = visit.step.usual_output | (output or {})
        validator = lenient(visit.step.output_shape(Scope({}), self._subject.known).root)
        output = validator.normalise(output)
        problems = "; ".join(map(str, validator.problems(output)[:10]))
        if problems:
            raise Unanswered(visit.path, f"has a mock that does not fit what the step gives: {problems}")
        return Outcome(output, mock.text or "", checked_files(mock.files))

    def _next_mock(self, visit: Visit) -> specs.Mock:
        assert visit.step
        given = self._mocks.get(visit.key)
        if given is None and visit.step.needs_answer:
            raise Unanswered(visit.path, f"has no mock. Add {quote(visit.key)} to the test's mocks")
        if not isinstance(given, list):
            return given or specs.Mock()
        self._uses[visit.key] += 1
        if self._uses[visit.key] > len(given):
            raise Unanswered(visit.path, f"runs more often than the {len(given)} times that it has a mock for")
        return given[self._uses[visit.key] - 1]


def rehearsal_for(subject: Subject, test: specs.WorkflowTest) -> Rehearsal:
    clock = as_time(test.now).timestamp() if test.now else float(int(time.time()))
    options = RunOptions(Trace(), events.timestamp(datetime.fromtimestamp(clock, UTC)))
    account_id = subject.catalog.account.pk
    lease = Lease(
        RUN_ID, account_id, subject.workflow.name, State.SUBMITTED, 0, options, test.caller, context_id="test"
    )
    return Rehearsal(lease, subject.catalog, subject.runnable, _Mocks(subject, test), clock)


def run_tests(catalog: Catalog, workflow: Runnable) -> list[Result]:
    assert isinstance(workflow.spec, specs.Workflow)
    subject = Subject(catalog, workflow)
    tests = enumerate(workflow.spec.tests, 1)
    return [_run(subject, test, test.name or f"test {number}") for number, test in tests]


def _run(subject: Subject, test: specs.WorkflowTest, name: str) -> Result:
    for key in (*test.mocks, *test.steps):
        if not subject.is_step(key):
            return Result(name, f"There is no step {quote(key)}.{suggest(key, subject.step_ids())}")
    message = message_for(test, subject.workflow)
    if isinstance(message, Failure):
        return Result(name, fault_of(test, message))
    rehearsal = rehearsal_for(subject, test)
    output = None
    missing_mock = ""
    try:
        result = rehearsal.run(message)
    except Unanswered as error:
        fault = f"The step {error.path} {error.reason.rstrip('.')}."
        stopped = (visit.key for visit in rehearsal.visits if visit.path == error.path and visit.is_answered)
        missing_mock = next((key for key in stopped if key not in test.mocks), "")
    else:
        output = result.output if isinstance(result, Outcome) else None
        fault = fault_of(test, result) or next(_step_faults(test, rehearsal.visits), "")
    seen = defaultdict(list)
    for visit in rehearsal.visits:
        seen[visit.key].append(seen_at(visit))
    reached = frozenset(key for key in seen if "/" not in key)
    return Result(name, fault, output, reached, seen=dict(seen), missing_mock=missing_mock)


def unreached_steps(workflow: Runnable, results: list[Result]) -> list[str]:
    """The ids of the workflow's own steps that none of its tests began. A recipe has none."""
    if not isinstance(workflow.spec, specs.Workflow):
        return []
    reached = frozenset().union(*(result.reached for result in results))
    return [step.id for _, step in workflow.spec.walk() if step.id not in reached]


def seen_at(visit: Visit) -> dict[str, Any]:
    """What a test can expect of one run of a step: what it was sent, and how it ended."""
    view = view_of(visit.record)
    return visit.sent | {key: view[key] for key in ("status", "output", "error")}


def _step_faults(test: specs.WorkflowTest, visits: list[Visit]) -> Iterator[str]:
    for key, expected in test.steps.items():
        seen = [seen_at(visit) for visit in visits if visit.key == key]
        if isinstance(expected, list):
            if len(seen) != len(expected):
                yield f"The step {key} ran {len(seen)} times, not {len(expected)}."
            else:
                yield from filter(None, [difference(expected, seen, f"steps.{key}")])
        elif seen:
            yield from filter(None, (difference(expected, each, f"steps.{key}") for each in seen))
        elif expected.get("status") != "skipped":
            yield f"The step {key} did not run."
