"""Turning a new run away because a budget that it would need is used up. It asks the database nothing until one is."""

import math
from datetime import UTC, datetime

from plumbing.database import in_thread
from protocol.ceilings import COST, TOKENS
from protocol.errors import Code, ProtocolError
from registry.models import TARGETS, LanguageModel
from workflows.budgets.limits import Limit
from workflows.catalog import Catalog
from workflows.runs.intake import PendingRun, RunOptions
from workflows.runs.unfinished import reached_from


async def check(pending_run: PendingRun) -> None:
    catalog = pending_run.catalog
    budgets = catalog.budgets if catalog.has_read_budgets else await in_thread(lambda: catalog.budgets)
    used_up = budgets.used_up(pending_run.options.hosted, pending_run.run.caller)
    if not used_up:
        return
    units = await in_thread(_units_needed, catalog, pending_run.run.name, pending_run.options)
    stopping = [limit for limit in used_up if limit.unit in units]
    if stopping:
        limit = max(stopping, key=Limit.resets_at)
        seconds = math.ceil((limit.resets_at() - datetime.now(UTC)).total_seconds())
        raise ProtocolError(Code.BUDGET_EXCEEDED, limit.refusal(is_used_up=True), retry_after=seconds)


def _units_needed(catalog: Catalog, name: str, options: RunOptions) -> set[str]:
    """The units in which the run can spend. A run whose skill is still to be chosen is left to its steps."""
    if options.gateway:
        uses = {("agent", options.gateway)}
    elif name and not options.draft:
        uses = reached_from(catalog, None, [catalog.runnable(name).spec])
    else:
        return set()
    units = set()
    for model in TARGETS:
        for target in getattr(catalog, model.section).values():
            if (model.kind, target.name) not in uses:
                continue
            if model is LanguageModel:
                units.add(TOKENS)
            if target.spec.price and not target.spec.price.is_free:
                units.add(COST)
    return units
