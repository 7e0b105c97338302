"""Recording refused calls.

Each account has a small budget of records. Refusals beyond the budget are only counted, and a few
summary records are written for them each minute.
"""

import threading
import time
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from audit.records import INSERT_ENDED, NewInvocation, ended_row
from plumbing.batching import writer
from plumbing.periodic import run_periodically
from plumbing.sql import execute

BURST = 30
REFILL_SECONDS = 10
SUMMARY_SECONDS = 60
MAX_SUMMARIES = 4  # for each account and minute, plus one summary for all other refusals

Row = dict[str, Any]

_NO_EXCHANGE = {"request": "", "response": ""}


@dataclass
class _Budget:
    """One account's token bucket, and the summaries of the refusals that exceeded it."""

    refilled_at: float
    tokens: float = BURST
    summaries: dict[tuple[str, ...], Row] = field(default_factory=dict)

    def refill(self, now: float) -> None:
        earned = (now - self.refilled_at) / REFILL_SECONDS
        self.tokens = min(BURST, self.tokens + earned)
        self.refilled_at = now

    def add_to_summary(self, refusal: NewInvocation) -> None:
        reason = refusal.error.partition(":")[0]
        group: tuple[str, ...] = (refusal.agent, refusal.caller, refusal.person, refusal.source_ip, reason)
        if group not in self.summaries and len(self.summaries) >= MAX_SUMMARIES:
            group = ()
            refusal = NewInvocation(
                account_id=refusal.account_id,
                direction=refusal.direction,
                agent="",
                status=refusal.status,
                error="Refusals of several kinds or callers.",
            )
        if group not in self.summaries:
            self.summaries[group] = ended_row(refusal, count=0) | _NO_EXCHANGE
        self.summaries[group]["count"] += 1


_budgets: dict[int, _Budget] = {}
_budgets_lock = threading.Lock()
_unwritten: list[Row] = []  # summaries stay here until an insert succeeds
_unwritten_lock = threading.Lock()


async def record(refusal: NewInvocation) -> None:
    now = time.monotonic()
    with _budgets_lock:
        budget = _budgets.setdefault(refusal.account_id, _Budget(refilled_at=now))
        budget.refill(now)
        if budget.tokens < 1:
            budget.add_to_summary(refusal)
            _summarise_regularly()
            return
        budget.tokens -= 1
        row = ended_row(refusal, count=1)
        # A lasting flood keeps the budget low. Its exchanges are dropped, as they take most space.
        if budget.tokens < BURST / 2:
            row |= _NO_EXCHANGE
    await writer.ask(_insert, row)


def summarise() -> None:
    """Write the summaries. Each has the details of the first refusal that it counts."""
    with _unwritten_lock:
        with _budgets_lock:
            for budget in _budgets.values():
                _unwritten.extend(budget.summaries.values())
                budget.summaries = {}
        if _unwritten:
            _insert(_unwritten)
            _unwritten.clear()


@cache
def _summarise_regularly() -> None:
    run_periodically(summarise, SUMMARY_SECONDS)


def _insert(rows: list[Row]) -> None:
    execute(INSERT_ENDED, rows)
