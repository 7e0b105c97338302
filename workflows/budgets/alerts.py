"""Noting that a budget is nearly or wholly used, once in each period, and telling the account's channels."""

import threading
from collections import defaultdict
from collections.abc import Callable
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from django.db import transaction
from django.db.models import QuerySet

from accounts.models import Account
from accounts.polling import has_rows
from accounts.roles import Actor
from accounts.scope import all_accounts, scope
from audit import changes
from audit.models import SpendTally
from audit.usage.reports import today
from registry.channel_models import Topic
from registry.channels.alerts import raise_alert
from registry.channels.notices import Notice, admin_page
from workflows.budgets import ledger, overview
from workflows.budgets.limits import PER_RUN, Standing
from workflows.budgets.models import BudgetHold, BudgetMark
from workflows.budgets.specs import describe_amount

if TYPE_CHECKING:
    from workflows.catalog import Catalog

Level = BudgetMark.Level
PERCENTS = {Level.NEARLY_USED: 80, Level.USED_UP: 100}
STATES = {
    Level.NEARLY_USED: "is 80% used",
    Level.TOO_LOW: "has too little left for a call",
    Level.USED_UP: "is 100% used",
}
TALLIES_KEPT = timedelta(days=62)

_marking = threading.Lock()  # A burst of refusals takes one connection.


def _grown() -> QuerySet[SpendTally]:
    return SpendTally.objects.filter(has_grown=True)


def has_any_grown() -> bool:
    return has_rows(_grown)


def check_grown(catalog_of: Callable[[Account], "Catalog"]) -> None:
    """Look at the budgets whose owners have spent something since the last look."""
    with all_accounts():
        grown = _grown().select_related("account")
        by_account = defaultdict(list)
        for tally in grown:
            by_account[tally.account].append(tally)
    for account, tallies in by_account.items():
        catalog = catalog_of(account)
        owners = {(tally.hosted, tally.caller) for tally in tallies}
        limits = [limit for limit in catalog.budgets.all() if limit.per != PER_RUN and limit.scope in owners]
        for standing in ledger.standings(account.pk, limits):
            note(catalog, standing)
        with scope(account.pk):
            for tally in tallies:  # One that has grown again meanwhile stays due.
                unchanged = SpendTally.objects.filter(pk=tally.pk, tokens=tally.tokens, cost_nanos=tally.cost_nanos)
                unchanged.update(has_grown=False)


def note(catalog: "Catalog", standing: Standing, *, has_refused: bool = False) -> None:
    """Mark each level that the limit has reached."""
    levels = [level for level, percent in PERCENTS.items() if standing.percent >= percent]
    if has_refused and not standing.is_used_up:
        levels.append(Level.TOO_LOW)
    day = today()
    key = standing.limit.key(day)
    with _marking:
        for level in levels:
            if (key, level) not in catalog.budgets.marks:
                mark = {"key": key, "level": level, "ends_on": standing.limit.next_period(day)}
                _mark(catalog, standing, mark)
                catalog.budgets.marks.add((key, level))


def _mark(catalog: "Catalog", standing: Standing, mark: dict[str, Any]) -> None:
    account = catalog.account
    limit = standing.limit
    with scope(account.pk), transaction.atomic():
        stored, is_new = BudgetMark.objects.get_or_create(account=account, **mark)
        if not is_new:
            return
        raise_alert(catalog, Topic.BUDGET, _notice(account, standing, Level(stored.level)))
        if stored.level == Level.USED_UP:
            details = {"budget": limit.description, "spent": describe_amount(limit.unit, standing.spent)}
            changes.log_change(Actor(account, "Dragoman"), "used up", "budget", limit.owner, after=details)


def _notice(account: Account, standing: Standing, level: Level) -> Notice:
    limit = standing.limit
    spent = describe_amount(limit.unit, standing.spent)
    return Notice(
        subject=f"A budget {STATES[level]}: {limit.description} for {limit.owner}",
        text=f"Spent so far: {spent}. The budget starts again on {limit.resets_at():%Y-%m-%d} at 00:00 UTC.",
        link=admin_page(account, "audit/usagetally/"),
        link_label="Open the usage",
        details=overview.as_data(standing) | {"level": level.value},
    )


def delete_old() -> None:
    """Delete what no budget reads any more."""
    with all_accounts():
        BudgetMark.objects.filter(ends_on__lt=today()).delete()
        SpendTally.objects.filter(day__lt=today() - TALLIES_KEPT).delete()
        for account_id in BudgetHold.objects.values_list("account_id", flat=True).distinct():
            ledger.release_holds(account_id)
