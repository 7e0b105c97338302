"""Records of refused calls. Past a small budget they are counted, and one record a minute stands for them all."""

import threading
import time
from dataclasses import dataclass
from functools import cache
from typing import Any

import msgspec

from accounts.database import execute, insert_into, stamp
from accounts.lanes import writer
from accounts.periodic import repeat
from audit.models import Invocation
from audit.records import Opening

BURST = 30
REFILL_SECONDS = 10
SUMMARY_SECONDS = 60

_INSERT = (
    insert_into(Invocation, ", ".join([*Opening.__struct_fields__, "ended_at", "count"])) + " ON CONFLICT DO NOTHING"
)


@dataclass
class _Budget:
    left: float = BURST
    at: float = 0
    counted: int = 0
    example: Opening | None = None


_budgets: dict[int, _Budget] = {}
_lock = threading.Lock()


async def record(refusal: Opening) -> None:
    now = time.monotonic()
    with _lock:
        budget = _budgets.setdefault(refusal.account_id, _Budget(at=now))
        budget.left, budget.at = min(BURST, budget.left + (now - budget.at) / REFILL_SECONDS), now
        if budget.left < 1:
            budget.counted, budget.example = budget.counted + 1, budget.example or refusal
            _summarise_regularly()
            return
        budget.left -= 1
    await writer.ask(_insert, _row(refusal, 1))


def summarise() -> None:
    """Write what has only been counted so far. The record shows the first of the refusals that it stands for."""
    with _lock:
        rows = [_row(budget.example, budget.counted) for budget in _budgets.values() if budget.example]
        for budget in _budgets.values():
            budget.counted, budget.example = 0, None
    if rows:
        _insert(rows)


@cache
def _summarise_regularly() -> None:
    repeat(summarise, SUMMARY_SECONDS)


def _row(refusal: Opening, count: int) -> dict[str, Any]:
    return msgspec.structs.asdict(refusal) | {"ended_at": stamp(), "count": count}


def _insert(rows: list[dict[str, Any]]) -> None:
    execute(_INSERT, rows)
