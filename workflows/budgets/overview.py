"""Each of an account's budgets with what has been spent of it, for the admin, the API, the command and alerts."""

from typing import Any

from protocol.ceilings import write_amount
from workflows.budgets import ledger
from workflows.budgets.limits import PER_RUN, Budgets, Standing


def standings(account_id: int, budgets: Budgets) -> list[Standing]:
    """A ceiling holds for each run by itself, so nothing is spent of it."""
    limits = budgets.all()
    periodic = ledger.standings(account_id, [limit for limit in limits if limit.per != PER_RUN])
    return periodic + [Standing(limit, 0) for limit in limits if limit.per == PER_RUN]


def as_data(standing: Standing) -> dict[str, Any]:
    limit = standing.limit
    is_ceiling = limit.per == PER_RUN
    return {
        "hosted": limit.hosted or None,
        "caller": limit.caller or None,
        "per": limit.per,
        "unit": limit.unit,
        "limit": write_amount(limit.unit, limit.amount),
        "spent": None if is_ceiling else write_amount(limit.unit, standing.spent),
        "percent": None if is_ceiling else standing.percent,
        "resets_at": None if is_ceiling else f"{limit.resets_at():%Y-%m-%dT%H:%M:%SZ}",
    }
