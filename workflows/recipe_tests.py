"""Running a recipe's tests in this process, against a configuration that need not be stored yet."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from django.db import transaction
from django.utils import timezone
from uuid_utils.compat import uuid4

from accounts.models import Account
from accounts.scope import all_accounts
from audit import records
from audit.models import UNUSUAL_STATUS, Invocation
from audit.trace import Trace
from plumbing.ids import new_id
from plumbing.sql import execute
from protocol.types import Message, State
from workflows import specs
from workflows.catalog import Catalog, Runnable
from workflows.engine import mcp_sessions
from workflows.engine.attempts import Attempt
from workflows.engine.checkpoints import Writes
from workflows.engine.cleanup import clean_up
from workflows.engine.execution import Execution, Parked
from workflows.engine.frames import CALL_TIMEOUT
from workflows.engine.journal import Journal
from workflows.engine.leases import History, Lease, StepRecord
from workflows.engine.running import attempt_run
from workflows.expectations import Result, fault_of, message_for
from workflows.rehearsals import workflow_tests
from workflows.runs.intake import RunOptions
from workflows.runs.outcomes import Failure, Outcome

ABANDONED_AFTER = timedelta(seconds=CALL_TIMEOUT + 60)  # no test lasts this long
ABANDONED = "unknown_outcome: The process that ran this test stopped. It is not known whether the call took effect."


class _AuditOnly(Journal):
    """A journal that stores only invocations, because a test has no run."""

    def edit(self) -> Writes:
        return self._pending

    def put_step(self, record: StepRecord, shown_input: object = None) -> None:
        pass

    def save(self) -> None:
        with self.lock:
            writes = self._pending
            self._pending = Writes(0)
        for invocation in writes.invocations:
            invocation.run_id = None
        if writes.invocations or writes.outbound_updates:
            with transaction.atomic():
                execute(records.INSERT_INVOCATIONS, writes.invocations)
                execute(records.UPDATE_OUTBOUND, list(writes.outbound_updates.values()))


class _TestExecution(Execution):
    max_idle_seconds = float("inf")  # a test cannot be parked, because it has no row in the database
    has_row = False

    def __init__(self, lease: Lease, catalog: Catalog, subject: Runnable) -> None:
        super().__init__(lease, _AuditOnly)
        self._catalog = catalog
        self._subject = subject

    @property
    def catalog(self) -> Catalog:
        return self._catalog

    def runnable(self, name: str) -> Runnable:
        return self._subject if name == self._subject.name else self._catalog.runnable(name)

    def wait(self, attempt: Attempt, ready: Callable[[], bool] | None, until: float) -> bool:
        if ready and not ready():
            raise Parked
        return super().wait(attempt, ready, until)


def run_tests(catalog: Catalog, subject: Runnable, tester: str, *, may_call: bool = True) -> list[Result]:
    """A recipe's tests make its real calls, or are skipped if they may not. A workflow's make none."""
    if isinstance(subject.spec, specs.Workflow):
        return workflow_tests.run_tests(catalog, subject)
    results = []
    for number, test in enumerate(subject.spec.tests, 1):
        name = test.name or f"test {number}"
        message = message_for(test, subject)
        if isinstance(message, Failure):
            results.append(Result(name, fault_of(test, message)))
        elif may_call or subject.spec.is_pure:
            result = _execute(catalog, subject, tester, message)
            output = result.output if isinstance(result, Outcome) else None
            results.append(Result(name, fault_of(test, result), output))
        else:
            results.append(Result(name, "", is_skipped=True))
    return results


def _execute(catalog: Catalog, recipe: Runnable, tester: str, message: Message) -> Outcome | Failure:
    with unstored_execution(catalog, recipe, tester, message) as execution:
        try:
            return attempt_run(execution)
        except Parked:
            return Failure("input_required", "It waits for a person.")


@contextmanager
def unstored_execution(catalog: Catalog, recipe: Runnable, tester: str, message: Message) -> Iterator[Execution]:
    """An execution in this process, of which only the calls are recorded."""
    options = RunOptions(Trace(), timezone.now().isoformat())
    lease = Lease(uuid4(), catalog.account.pk, recipe.name, State.SUBMITTED, 0, options, tester, context_id=new_id())
    execution = _TestExecution(lease, catalog, recipe)
    execution.restore(History(message))
    try:
        yield execution
    finally:
        clean_up(execution)
        execution.journal.save()
        mcp_sessions.end_all(execution)


def close_abandoned() -> None:
    """Close the invocations of tests whose process died. A test has no lease whose expiry would close them."""
    now = timezone.now()
    with all_accounts():
        Invocation.objects.filter(
            UNUSUAL_STATUS,
            account__in=Account.objects.all(),  # lets the database use the index on account and status
            status__in=(State.SUBMITTED, State.WORKING),
            started_at__lt=now - ABANDONED_AFTER,
            run_id=None,
            ended_at=None,
        ).update(status=State.FAILED, ended_at=now, error=ABANDONED)
