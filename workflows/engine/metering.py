"""Pricing each send to a target, and holding it to its run's ceiling and to the budgets.

A ceiling is checked in memory, because all the branches of a run are threads of one process. Budgets are shared, and
are checked in the database: see `workflows.budgets.ledger`.
"""

import random
import time
from collections import Counter
from typing import Any, NamedTuple

from uuid_utils.compat import uuid4

from plumbing.database import releasing_connection
from protocol import ceilings
from protocol.ceilings import Amounts
from protocol.errors import CallError
from protocol.types import Task
from registry.models import Agent
from workflows.budgets import alerts, ledger
from workflows.budgets.ledger import Claim, Decision
from workflows.budgets.limits import BUDGET_EXCEEDED, PER_RUN, Limit, Standing, Verdict
from workflows.engine.leases import OPEN_STATUSES
from workflows.engine.targets import Route
from workflows.runs.spending import Charge, Spending
from workflows.runs.undo_paths import ON_FAILURE

WAIT_SECONDS = (0.1, 5)  # between these, a call that waits asks again after half of its wait so far


class OverBudget(CallError):
    def __init__(self, message: str) -> None:
        super().__init__(BUDGET_EXCEEDED, message, nothing_ran=True)


class Tokens(NamedTuple):
    input: int
    output: int
    cached: int = 0  # among the input
    is_estimate: bool = False


class Forecast(NamedTuple):
    """What is known of a request to a model before it is sent."""

    unanswered: Tokens  # what it counts as if no answer comes
    at_most: Tokens


class Meter:
    """The account of one step's sends to its target."""

    def __init__(self, route: Route[Any]) -> None:
        self.route = route
        self.attempt = route.attempt
        self.execution = route.execution
        self.state = route.state
        self.forecast: Forecast | None = None  # a model's request sets it before each send
        self.invocation_id = uuid4()  # for the next record
        self._price: Any = None  # when the send was admitted
        self._is_charged = False  # whether the send that is under way began a call

    @property
    def _spending(self) -> Spending:
        if self.state.spending is None:
            self.state.spending = Spending()
        return self.state.spending

    # Before a send

    def admit(self, *, is_idempotent: bool) -> None:
        """Return once the route and the budgets let the send go, or raise CallError."""
        while True:
            self._wait_if_told_to()
            self.route.admit()
            self.attempt.check()
            decision = self._decide(is_idempotent)
            if decision.verdict == Verdict.GO:
                self.state.budget_wait_began = None
                return
            self.route.withdraw()
            if decision.verdict == Verdict.STOP:
                assert decision.standing
                raise self._refusal(decision.standing)
            self._plan_wait()

    def _decide(self, is_idempotent: bool) -> Decision:
        target = self.route.target
        self._price = target.spec.price
        self._is_charged = False
        if self._continues_call(is_idempotent):
            return Decision(Verdict.GO)
        if self.state.spending:
            with self.execution.journal.lock:
                self.state.spending.close_call()
        takes_ceiling = isinstance(target, Agent) and target.card.takes_ceiling
        if not (self.forecast or self._price or takes_ceiling):
            return Decision(Verdict.GO)

        charge, held, needed = self._expectation()
        limits = self._limits()
        run_limits = [limit for limit in limits if limit.per == PER_RUN and (takes_ceiling or needed[limit.unit])]
        period_limits = [limit for limit in limits if limit.per != PER_RUN and needed[limit.unit]]
        if not (run_limits or period_limits or self.forecast or self._price):
            return Decision(Verdict.GO)
        with self.execution.admission_lock:
            standings = self._run_standings(run_limits)
            decision = ledger.decide(standings, needed)
            if decision.verdict == Verdict.GO and takes_ceiling and any(standing.held for standing in standings):
                return Decision(Verdict.WAIT)  # The other Dragoman is given all that is left, which is not known yet.
            if decision.verdict == Verdict.GO and period_limits:
                decision = self._claim(period_limits, needed, held)
            if decision.verdict == Verdict.GO:
                self._begin_call(charge, held, _rest_of(standings, needed) if takes_ceiling else {})
        return decision

    def _continues_call(self, is_idempotent: bool) -> bool:
        """Whether the send is an answer to the target's question, or a repeat that the target will recognise."""
        if self.forecast:
            return False
        retry_state = self.attempt.retry_state
        is_second_call = retry_state.outcome_unknown and not is_idempotent
        return bool(retry_state.task_id) or (retry_state.is_charged and not is_second_call)

    def _expectation(self) -> tuple[Charge, Counter[str], Counter[str]]:
        """The send's charge if nothing more is learnt, the most that it should use, and what must be left for it."""
        if self.forecast is None:
            charge = Charge(cost_nanos=self._price.nanos if self._price else None)
            return charge, charge.amounts, charge.amounts
        held = self._charge_for(self.forecast.at_most).amounts
        # What a model's call needs is not known, so it goes as long as anything is left.
        needed = Counter({unit: min(amount, 1) for unit, amount in held.items()})
        return self._charge_for(self.forecast.unanswered), held, needed

    def _limits(self) -> list[Limit]:
        execution = self.execution
        # An undo puts back what was paid for. `on_failure` must obey, or each refused run could spend again.
        if execution.is_undoing and ON_FAILURE not in self.attempt.record.path.split("/"):
            return []
        lease = execution.lease
        given = [Limit("", "", PER_RUN, unit, amount, is_given=True) for unit, amount in lease.options.ceiling.items()]
        budgets = execution.journal.patiently(lambda: execution.catalog.budgets)
        return given + budgets.of(lease.options.hosted, lease.caller)

    def _run_standings(self, limits: list[Limit]) -> list[Standing]:
        if not limits:
            return []
        spent: Counter[str] = Counter()
        held: Counter[str] = Counter()
        # A guardrail's judge runs inside the call that it judges, so it must not wait for that call to settle.
        outer_paths = {outer.record.path for outer in self.attempt.parents}
        with self.execution.journal.lock:  # under which steps settle
            for record in list(self.execution.records.values()):
                share = record.state.spending
                if share and record.status in OPEN_STATUSES and record.path not in outer_paths:
                    spent.update(share.spent)
                    held.update(share.unsettled)
                elif share:
                    spent.update(share.total)
        return [Standing(limit, spent[limit.unit], held[limit.unit]) for limit in limits]

    def _claim(self, limits: list[Limit], needed: Amounts, held: Amounts) -> Decision:
        journal = self.execution.journal
        lease = self.execution.lease
        if journal.has_unsaved_updates:  # The run's last call must count at what it used, and not at its hold.
            journal.save()
        claim = Claim(self.invocation_id, lease.account_id, lease.options.hosted, lease.caller, limits, needed, held)
        return journal.patiently(ledger.admit, claim)

    def _begin_call(self, charge: Charge, held: Amounts, granted: Amounts) -> None:
        spending = self._spending
        spending.charge = charge
        spending.held = {unit: amount for unit, amount in held.items() if amount}
        spending.granted = granted
        self._is_charged = True
        self.attempt.retry_state.is_charged = self.forecast is None

    def _refusal(self, standing: Standing) -> OverBudget:
        limit = standing.limit
        if limit.per != PER_RUN:
            with releasing_connection():
                self.execution.journal.patiently(alerts.note, self.execution.catalog, standing, has_refused=True)
        return OverBudget(limit.refusal(is_used_up=standing.is_used_up))

    def _plan_wait(self) -> None:
        now = time.time()
        began = self.state.budget_wait_began or now
        seconds = min(max((now - began) / 2, WAIT_SECONDS[0]), WAIT_SECONDS[1])
        self.state.budget_wait_began = began
        self.state.budget_retry_at = now + seconds * random.uniform(0.5, 1)
        self.attempt.save("waiting")

    def _wait_if_told_to(self) -> None:
        """The step's clock stops meanwhile. The calls that it waits for have timeouts of their own."""
        if self.state.budget_retry_at is None:
            return
        with self.attempt.waiting_for_a_person():
            self.attempt.wait(until=self.state.budget_retry_at)
        self.state.budget_retry_at = None

    # The send

    def record_columns(self) -> dict[str, Any]:
        """What a new invocation starts with. Its charge comes later, once it is known that something ran."""
        invocation_id = self.invocation_id
        self.invocation_id = uuid4()
        lease = self.execution.lease
        cost = 0 if self.route.target.spec.price else None
        return {"id": invocation_id, "hosted": lease.options.hosted, "workflow": lease.name, "cost_nanos": cost}

    def headers(self) -> dict[str, str]:
        granted = self.state.spending and self.state.spending.granted
        return {ceilings.HEADER: ceilings.write_header(granted)} if granted else {}

    def count(self, tokens: Tokens) -> None:
        """Charge a model's send for these tokens."""
        self._spending.charge = self._charge_for(tokens)

    def take_report(self, task: Task) -> None:
        """Learn what another Dragoman has spent, if its task has ended."""
        if self.state.spending:
            with self.execution.journal.lock:
                self.state.spending.take_report(task)

    def refund(self) -> None:
        """The send that is under way has used nothing."""
        if not self._is_charged:
            return
        self._is_charged = False
        self.attempt.retry_state.is_charged = False
        with self.execution.journal.lock:
            self.state.spending = Spending(self._spending.spent)

    def _charge_for(self, tokens: Tokens) -> Charge:
        cost = self._price.nanos_for(tokens.input, tokens.output, tokens.cached) if self._price else None
        return Charge(tokens.input, tokens.output, cost, tokens.is_estimate or None)


def _rest_of(standings: list[Standing], needed: Amounts) -> Amounts:
    """What the lowest ceiling in each unit leaves, once the call's own price is paid."""
    rest: Amounts = {}
    for limit, spent, _ in standings:
        left = max(limit.amount - spent - needed[limit.unit], 0)
        rest[limit.unit] = min(left, rest.get(limit.unit, left))
    return rest
