"""Budgets for a day or a month: what has been spent, and admitting calls against the rest.

Nothing here counts by itself. What is spent is what the sealer has added up, with the invocations that it has not come
to yet. A call is admitted under a lock on its account's budgets, and leaves a hold until its invocation has a charge.
"""

from collections import Counter, defaultdict
from collections.abc import Collection
from datetime import UTC, datetime, time
from typing import NamedTuple
from uuid import UUID

from django.conf import settings
from django.db import transaction

from audit.models import SpendTally
from audit.usage.reports import today
from audit.usage.tallies import scopes_of
from plumbing.batching import BatchExecutor
from plumbing.database import POSTGRES
from plumbing.sql import NOW, execute, fetch, rows_of, sql_timestamp
from protocol.ceilings import COST, TOKENS, Amounts
from workflows.budgets.limits import Limit, Standing, Verdict
from workflows.budgets.models import BudgetHold

HELD = "held"

# A hold need not reach the disk by itself: its call's intent is committed after it, and takes it along.
LOCK_BUDGETS = """
    SELECT set_config('synchronous_commit', 'off', true),
           pg_advisory_xact_lock(hashtextextended('budgets ' || %s::text, 0))
"""

# A hold with no invocation was left by a worker that died, once that worker's lease has lapsed.
RELEASE_HOLDS = f"""
    DELETE FROM workflows_budgethold
    WHERE account_id = %s AND COALESCE(
        (SELECT status <> 'submitted' FROM audit_invocation WHERE audit_invocation.id = workflows_budgethold.id),
        created_at < {NOW} - %s
    )
"""

# One statement, so that a call which is being sealed is seen exactly once. The parameters are today, the owners, the
# account and the month's first day; the start of today and of the month, and the account; and the account.
# `+ 0` keeps the planner to the index of unsealed spending, and from reading all that the account ever had.
READ_SPENDING = f"""
    SELECT true AS is_tally, tally.hosted, tally.caller,
        CASE WHEN tally.day >= %s THEN 'day' ELSE 'month' END AS period,
        SUM(tally.tokens) AS tokens, SUM(tally.cost_nanos) AS cost
    FROM {rows_of(SpendTally, "hosted, caller")}
    JOIN audit_spendtally AS tally
        ON tally.account_id = %s AND tally.hosted = t.hosted AND tally.caller = t.caller AND tally.day >= %s
    GROUP BY 2, 3, 4
    UNION ALL
    SELECT false, hosted, caller,
        CASE WHEN started_at >= %s THEN 'day' WHEN started_at >= %s THEN 'month' ELSE 'past' END,
        COALESCE(SUM(input_tokens), 0) + COALESCE(SUM(output_tokens), 0), COALESCE(SUM(cost_nanos), 0)
    FROM audit_invocation
    WHERE sequence IS NULL AND (cost_nanos > 0 OR input_tokens > 0) AND account_id + 0 = %s
    GROUP BY 2, 3, 4
    UNION ALL
    SELECT false, hosted, caller, '{HELD}', SUM(tokens), SUM(cost_nanos)
    FROM workflows_budgethold
    WHERE account_id = %s
    GROUP BY 2, 3
"""

_HOLD_COLUMNS = "id, account_id, hosted, caller, tokens, cost_nanos"
INSERT_HOLDS = f"""
    INSERT INTO workflows_budgethold ({_HOLD_COLUMNS}, created_at)
    SELECT {_HOLD_COLUMNS}, {NOW}
    FROM {rows_of(BudgetHold, _HOLD_COLUMNS)}
    WHERE true
    ON CONFLICT DO NOTHING
"""

# It waits for other processes' locks, which checkpoints must not queue behind.
_executor = BatchExecutor("budgets")


class Claim(NamedTuple):
    """A call that asks to be admitted."""

    id: UUID  # of the invocation that it will have
    account_id: int
    hosted: str
    caller: str
    limits: list[Limit]
    needed: Amounts  # what must be left of each limit
    held: Amounts  # the most that it is expected to use


class Decision(NamedTuple):
    verdict: Verdict
    standing: Standing | None = None  # of the limit that decided, unless the call may go


def decide(standings: list[Standing], needed: Amounts) -> Decision:
    for verdict in (Verdict.STOP, Verdict.WAIT):
        for standing in standings:
            if standing.verdict(needed[standing.limit.unit]) == verdict:
                return Decision(verdict, standing)
    return Decision(Verdict.GO)


class _Row(NamedTuple):
    is_tally: bool
    hosted: str
    caller: str
    period: str
    tokens: int
    cost: int


class _Sums:
    """What the owners of some limits have spent and hold."""

    def __init__(self, account_id: int, limits: Collection[Limit]) -> None:
        self._sums: Counter[tuple[str, str, str, str]] = Counter()
        day = today()
        first = day.replace(day=1)
        starts = [sql_timestamp(datetime.combine(each, time.min, UTC)) for each in (day, first)]
        owners = [{"hosted": hosted, "caller": caller} for hosted, caller in {limit.scope for limit in limits}]
        tally_parameters = [day.isoformat(), owners, account_id, first.isoformat()]
        for row in fetch(_Row, READ_SPENDING, *tally_parameters, *starts, account_id, account_id):
            row_owners = [(row.hosted, row.caller)] if row.is_tally else scopes_of(row.hosted, row.caller)
            self.add(row_owners, row.period, {TOKENS: int(row.tokens), COST: int(row.cost)})

    def add(self, owners: list[tuple[str, str]], period: str, amounts: Amounts) -> None:
        for owner in owners:
            for unit, amount in amounts.items():
                self._sums[*owner, period, unit] += amount

    def standing(self, limit: Limit) -> Standing:
        def sum_for(period: str) -> int:
            return self._sums[limit.hosted, limit.caller, period, limit.unit]

        earlier = sum_for("month") if limit.per == "month" else 0
        return Standing(limit, earlier + sum_for("day"), sum_for(HELD))


def standings(account_id: int, limits: Collection[Limit]) -> list[Standing]:
    """What has been spent of each limit for a day or a month."""
    if not limits:
        return []
    sums = _Sums(account_id, limits)
    return [Standing(limit, sums.standing(limit).spent) for limit in limits]


def admit(claim: Claim) -> Decision:
    """Decide whether a call may go, and if so hold its amounts."""
    return _executor.call(_admit_batch, claim)


def _admit_batch(claims: list[Claim]) -> list[Decision]:
    by_account = defaultdict(list)
    for claim in claims:
        by_account[claim.account_id].append(claim)
    decisions: dict[UUID, Decision] = {}
    for account_id, its_claims in by_account.items():
        decisions |= _admit_in_account(account_id, its_claims)
    return [decisions[claim.id] for claim in claims]


@transaction.atomic
def _admit_in_account(account_id: int, claims: list[Claim]) -> dict[UUID, Decision]:
    release_holds(account_id)
    sums = _Sums(account_id, [limit for claim in claims for limit in claim.limits])
    decisions = {}
    holds = []
    for claim in claims:
        decision = decide([sums.standing(limit) for limit in claim.limits], claim.needed)
        decisions[claim.id] = decision
        if decision.verdict == Verdict.GO:
            sums.add(scopes_of(claim.hosted, claim.caller), HELD, claim.held)
            holds.append(_hold_row(claim))
    if holds:
        execute(INSERT_HOLDS, holds)
    return decisions


@transaction.atomic(savepoint=False)
def release_holds(account_id: int) -> None:
    """Delete the holds that are over. The account's budgets stay locked until the outermost transaction ends."""
    if POSTGRES:  # SQLite runs one write transaction at a time anyway
        execute(LOCK_BUDGETS, account_id)
    execute(RELEASE_HOLDS, account_id, settings.LEASE_SECONDS)


def _hold_row(claim: Claim) -> dict[str, object]:
    return {
        "id": claim.id,
        "account_id": claim.account_id,
        "hosted": claim.hosted,
        "caller": claim.caller,
        "tokens": claim.held.get(TOKENS, 0),
        "cost_nanos": claim.held.get(COST, 0),
    }
