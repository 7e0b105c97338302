"""Leasing due runs and advancing them on threads, inside a Celery worker or inside `serve`.

A run that has just fallen due comes by its id, in an `advance_runs` task. A sweep of the database finds the rest:
timers, lapsed leases, runs that had to wait for room, and those whose message was lost. They get such a task too.
"""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection
from concurrent.futures import Future, wait
from functools import partial
from typing import ClassVar
from uuid import UUID

from django.conf import settings

from accounts import installation
from plumbing import log_ids
from plumbing.batching import BatchExecutor, writer
from plumbing.database import DB_UNAVAILABLE, releasing_connection
from plumbing.periodic import run_periodically
from plumbing.sql import execute
from plumbing.threads import spawn
from workflows.engine import parked
from workflows.engine.capacity import Capacity
from workflows.engine.execution import Execution
from workflows.engine.journal import renew
from workflows.engine.leases import Lease, claim
from workflows.engine.overruns import Replaced
from workflows.engine.running import advance
from workflows.runs import pubsub, statements

logger = logging.getLogger(__name__)
SWEEP_SECONDS = 0.2
HANDOVER_SECONDS = 20
SILENT_SECONDS = 0.2  # before the run of a blocking call says that it is working

_claimer = BatchExecutor("claimer")  # claims are made one at a time, so that each knows the room that is left


class Worker:
    _current: ClassVar["Worker"]

    def __init__(
        self,
        *,
        queues: Collection[str] = (),
        start_task: Callable[[list[UUID]], object] | None = None,
        only: UUID | None = None,
    ) -> None:
        """With no `queues` it takes every account's runs, and with `only` just that run.

        `start_task` must have `advance` called with the ids, on another thread.
        """
        self.queues = queues
        self.only = only
        self.stopping = threading.Event()
        self._start_task = start_task or self._start_thread
        self._capacity = Capacity()
        self._leased: dict[UUID, Execution] = {}  # and not yet given a thread
        self._leased_at_last_look: set[Execution] = set()
        self._had_their_turn: set[int] = set()  # the accounts that the next claim passes over, in a backlog
        self._swept_at = time.monotonic()
        self._suspects_sought_at = 0.0
        self._renewed_at = 0.0
        self._renewal_seconds = min(settings.LEASE_SECONDS / 5, 3 if settings.REDIS_URL else 1)
        self._sweep_wanted = threading.Event()
        self._stopped = threading.Event()
        self._sweeper = threading.Thread(target=self._keep_sweeping, name="sweeper", daemon=True)

    @classmethod
    def current(cls) -> "Worker":
        """The worker that this process has started."""
        return cls._current

    def start(self) -> "Worker":
        Worker._current = self
        if not settings.REDIS_URL:
            pubsub.subscribe(pubsub.DUE, self._start_task)
        pubsub.subscribe(pubsub.SIGNALS, self._on_signals)
        self._sweeper.start()
        run_periodically(self._renew, self._renewal_seconds, self._stopped)
        run_periodically(self._start_overlooked, self._renewal_seconds, self._stopped)
        run_periodically(self._report_slow_runs, SWEEP_SECONDS, self._stopped)
        if self.only is None:
            run_periodically(parked.drop_old, 60, self.stopping)
            run_periodically(self._heartbeat, installation.HEARTBEAT_SECONDS, self.stopping)
        return self

    def stop(self) -> None:
        """Take no more, let calls in flight finish, and hand every run back at its next checkpoint."""
        self.stopping.set()
        self._sweep_wanted.set()
        self._sweeper.join(5)
        _claimer.flush(5)
        for execution in self._capacity.executions():
            execution.leave()
        self._start_thread(list(self._leased))  # their tasks may never start
        if self.only is None:
            logger.info("Handing over runs", extra={"runs": len(self._capacity.executions())})
        self._capacity.wait_until_empty(HANDOVER_SECONDS)
        self._stopped.set()
        if not settings.REDIS_URL:
            pubsub.unsubscribe(pubsub.DUE, self._start_task)
        pubsub.unsubscribe(pubsub.SIGNALS, self._on_signals)
        pubsub.publisher.flush(2)
        try:
            with releasing_connection():
                installation.worker_left()
        except DB_UNAVAILABLE:
            logger.warning("The database is away, so this worker leaves unannounced.")

    def _heartbeat(self) -> None:
        installation.heartbeat(is_worker=True, address=",".join(self.queues)[:300])

    # Advancing runs

    def _start_thread(self, run_ids: list[UUID]) -> None:
        spawn(partial(self.advance, run_ids))

    def advance(self, run_ids: list[UUID]) -> None:
        """Lease the runs if there is room, and return once each has ended or is parked. The sweep gets the others."""
        unleased = [run_id for run_id in run_ids if run_id not in self._leased]
        if unleased and _claimer.submit(self._claim_named, unleased).exception():
            self._sweep_wanted.set()  # it reports the failure, and goes on trying
        executions = (execution for run_id in run_ids if (execution := self._leased.pop(run_id, None)))
        first = next(executions, None)
        if first is None:
            return
        others = []
        for execution in executions:
            try:
                others.append(spawn(partial(self._advance_one, execution)))
            except RuntimeError as error:
                logger.warning("Run %s waits for a thread: %s", execution.lease.run_id, error)
                self._leased[execution.lease.run_id] = execution
        self._sweep_if_queued()
        self._advance_one(first)
        wait(others)

    def _start_overlooked(self) -> None:
        """A leased run whose task never came, as after `celery control revoke`, would else be renewed for ever."""
        leased = set(self._leased.copy().values())
        overlooked = leased & self._leased_at_last_look
        self._leased_at_last_look = leased
        if overlooked:
            self._start_thread([execution.lease.run_id for execution in overlooked])

    def _report_slow_runs(self) -> None:
        leased_before = time.monotonic() - SILENT_SECONDS
        for execution in self._capacity.executions():
            if execution.is_silent and execution.journal.leased_at < leased_before:
                execution.report_if_silent()

    def _advance_one(self, execution: Execution, *, load: bool = True) -> None:
        lease = execution.lease
        log_ids.begin(run_id=lease.run_id, task_id=lease.task_id, trace_id=lease.options.trace.id)
        execution.own_thread = threading.get_ident()
        execution.replace_thread = lambda: spawn(partial(self._advance_one, execution, load=False))
        try:
            advance(execution, load=load)
        except Replaced:
            return
        except BaseException:
            logger.exception("Run %s is left to its lease", lease.run_id)
        execution.close()
        self._capacity.remove(execution)
        self._sweep_if_queued()

    def _sweep_if_queued(self) -> None:
        if self._capacity.may_have_a_queue:
            self._sweep_wanted.set()

    # Claiming. These run on the claimer's thread.

    def _claim_named(self, batches: list[list[UUID]]) -> None:
        if self.stopping.is_set():
            return
        if self.only or self._had_their_turn or self._has_missed_sweeps():
            self._sweep_wanted.set()  # it knows whose turn it is
            return
        runs = [{"id": run_id} for batch in batches for run_id in batch]
        limit, full_accounts = self._capacity.room(unstarted=len(self._leased))
        leases = self._claim(statements.CLAIM_NAMED, runs, _account_rows(full_accounts), limit=limit)
        if limit and len(leases) == limit:
            self._sweep_wanted.set()

    def _sweep(self, _: list[None]) -> list[bool]:
        """Start what is due, and say whether more may be."""
        if self.only:
            self._start_claimed(statements.CLAIM_ONE, self.only.hex, limit=1)
            return [False]
        limit, full_accounts = self._capacity.room(unstarted=len(self._leased))
        if not limit:
            return [False]
        leases = self._start_claimed(
            statements.CLAIM_DUE, _account_rows(full_accounts | self._had_their_turn), limit=limit
        )
        self._claim_suspect()
        # With a backlog, accounts take turns, so that one's flood does not hold up another's run.
        has_passed_over = bool(self._had_their_turn)
        has_backlog = len(leases) == limit
        self._had_their_turn = self._had_their_turn | _busiest_accounts(leases) if has_backlog else set()
        return [has_passed_over or has_backlog]

    def _claim_suspect(self) -> None:
        """Runs that were on several workers as they died go one at a time, so that only the culprit goes on dying."""
        if time.monotonic() - self._suspects_sought_at < SWEEP_SECONDS:
            return
        if all(execution.lease.crashes < statements.SUSPECT_AFTER for execution in self._capacity.executions()):
            suspects = self._start_claimed(statements.CLAIM_SUSPECT, limit=1)
            self._suspects_sought_at = 0 if suspects else time.monotonic()

    def _start_claimed(self, statement: str, *params: object, limit: int) -> list[Lease]:
        leases = self._claim(statement, *params, limit=limit)
        if leases:
            self._start_task([lease.run_id for lease in leases])
        return leases

    def _claim(self, statement: str, *params: object, limit: int) -> list[Lease]:
        leases = claim(statement, *params, queues=self.queues, limit=limit) if limit else []
        for lease in leases:
            execution = Execution(lease)
            self._capacity.add(execution)
            if stale := self._leased.pop(lease.run_id, None):  # it lapsed before any task picked it up
                self._capacity.remove(stale)
            self._leased[lease.run_id] = execution
        return leases

    # Sweeping

    def _has_missed_sweeps(self) -> bool:
        return time.monotonic() - self._swept_at > settings.LEASE_SECONDS / 2

    def _keep_sweeping(self) -> None:
        while not self.stopping.is_set():
            self._sweep_wanted.clear()
            try:
                if self._has_missed_sweeps():
                    self._let_holders_renew()
                if time.monotonic() - self._renewed_at > settings.LEASE_SECONDS / 2:
                    self._renew()  # or it could take over from itself
                may_be_more = _claimer.call(self._sweep, None)
                self._swept_at = time.monotonic()
            except Exception as error:
                logger.warning("No run can be claimed: %s", error, exc_info=not isinstance(error, DB_UNAVAILABLE))
                self.stopping.wait(1)
            else:
                self._sweep_wanted.wait(0 if may_be_more else SWEEP_SECONDS)

    def _let_holders_renew(self) -> None:
        """After an outage, leases have lapsed on workers that are alive, and that know how their calls ended."""
        _claimer.call(lambda _: execute("SELECT 1"), None)
        self.stopping.wait(self._renewal_seconds + 1)

    # Leases

    def _on_signals(self, run_ids: list[UUID]) -> None:
        for execution in self._capacity.executions():
            if execution.lease.run_id in run_ids:
                writer.submit(renew, execution.journal)

    def _renew(self) -> None:
        began = time.monotonic()
        journals = [execution.journal for execution in self._capacity.executions()]
        renewals: list[Future[None]] = [writer.submit(renew, journal) for journal in journals]
        for renewal in renewals:
            renewal.result()
        self._renewed_at = began


def _busiest_accounts(leases: list[Lease]) -> set[int]:
    """Those with at least an equal share. An account that had only a run or two among them keeps its turn."""
    counts = Counter(lease.account_id for lease in leases)
    return {account_id for account_id, count in counts.items() if count >= len(leases) / len(counts)}


def _account_rows(account_ids: set[int]) -> list[dict[str, int]]:
    return [{"account_id": account_id} for account_id in account_ids]
