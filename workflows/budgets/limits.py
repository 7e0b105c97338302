"""An account's budgets at one revision, as limits that each have one owner, one period and one unit."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import UTC, date, datetime, time, timedelta
from enum import Enum
from typing import Any, NamedTuple

from accounts.models import Account
from accounts.scope import scope
from audit.usage.reports import today
from audit.usage.tallies import scopes_of
from plumbing.database import releasing_connection
from protocol.ceilings import COST, TOKENS
from workflows.budgets.models import BudgetMark
from workflows.budgets.specs import describe_amount, read_budget

BUDGET_EXCEEDED = "budget_exceeded"
PER_RUN = "run"
UNIT_NOUNS = {COST: "cost", TOKENS: "token"}


class Declared(NamedTuple):
    """The value of a `budget` key, and whose it is."""

    hosted: str
    caller: str
    budget: Any


# The apps above this one add functions that give the budgets of their own objects, in the account that is in scope.
SOURCES: list[Callable[[], Iterable[Declared]]] = []


class Limit(NamedTuple):
    hosted: str  # empty for the account's own
    caller: str  # empty unless it is a caller's
    per: str
    unit: str
    amount: int
    is_given: bool = False  # by the run's caller, with its message

    @property
    def scope(self) -> tuple[str, str]:
        return (self.hosted, self.caller)

    @property
    def owner(self) -> str:
        """Whose it is, for members."""
        if self.caller:
            return f"the caller {self.caller} of {self.hosted}"
        return f"the hosted agent {self.hosted}" if self.hosted else "the account"

    @property
    def description(self) -> str:
        return f"{describe_amount(self.unit, self.amount)} a {self.per}"

    def first_day(self, day: date) -> date:
        """The first day of the period that `day` is in."""
        return day.replace(day=1) if self.per == "month" else day

    def next_period(self, day: date) -> date:
        if self.per == "month":
            return (day.replace(day=1) + timedelta(days=31)).replace(day=1)
        return day + timedelta(days=1)

    def resets_at(self) -> datetime:
        return datetime.combine(self.next_period(today()), time.min, UTC)

    def key(self, day: date) -> str:
        """Another amount or another period gives another key."""
        return "/".join(map(str, [self.hosted, self.caller, self.per, self.unit, self.amount, self.first_day(day)]))

    def refusal(self, *, is_used_up: bool) -> str:
        """What a run's caller is told. A caller learns the amount of its own budget, and of no other."""
        state = "is used up" if is_used_up else "has too little left for the next call"
        whose = "This agent's" if self.hosted else "The account's"
        if self.is_given:
            subject = f"The ceiling that came with the call, {describe_amount(self.unit, self.amount)},"
        elif self.caller:
            subject = f"The budget of the caller {self.caller}, {self.description},"
        elif self.per == PER_RUN:
            subject = f"{whose} {UNIT_NOUNS[self.unit]} ceiling for one run"
        else:
            subject = f"{whose} {UNIT_NOUNS[self.unit]} budget for the {self.per}"
        if self.per == PER_RUN:
            return f"{subject} {state}."
        return f"{subject} {state}. It starts again on {self.resets_at():%Y-%m-%d} at 00:00 UTC."


class Verdict(Enum):
    GO = "go"
    WAIT = "wait"  # for calls that are under way, which may leave enough
    STOP = "stop"


class Standing(NamedTuple):
    """How much of a limit is gone."""

    limit: Limit
    spent: int
    held: int = 0  # by calls that are under way

    @property
    def is_used_up(self) -> bool:
        return self.spent >= self.limit.amount

    @property
    def percent(self) -> int:
        return 100 * self.spent // self.limit.amount if self.limit.amount else 100

    def verdict(self, needed: int) -> Verdict:
        if self.spent + needed > self.limit.amount:
            return Verdict.STOP
        if self.spent + self.held + needed > self.limit.amount:
            return Verdict.WAIT
        return Verdict.GO


class Budgets:
    """The limits of one account. Making it reads the database, and using it does not."""

    def __init__(self, account: Account) -> None:
        self._by_owner: defaultdict[tuple[str, str], list[Limit]] = defaultdict(list)
        # A limit that is used up raises the account's revision, so every process has those marks.
        self.marks: set[tuple[str, str]] = set()
        with scope(account.pk), releasing_connection():
            self._add(Declared("", "", account.budget))
            for source in SOURCES:
                for declared in source():
                    self._add(declared)
            if self._by_owner:
                self.marks.update(BudgetMark.objects.filter(ends_on__gt=today()).values_list("key", "level"))

    def _add(self, declared: Declared) -> None:
        for spec in read_budget(declared.budget):
            for unit, amount in spec.amounts.items():
                limit = Limit(declared.hosted, declared.caller, spec.per, unit, amount)
                self._by_owner[declared.hosted, declared.caller].append(limit)

    def all(self) -> list[Limit]:
        return sorted({limit for limits in self._by_owner.values() for limit in limits})

    def of(self, hosted: str, caller: str) -> list[Limit]:
        """The limits that hold for a run, from its caller's to the account's."""
        return [limit for owner in scopes_of(hosted, caller) for limit in self._by_owner.get(owner, ())]

    def used_up(self, hosted: str, caller: str) -> list[Limit]:
        """Those of them that are known to be used up."""
        if not self.marks:
            return []
        day = today()
        return [limit for limit in self.of(hosted, caller) if (limit.key(day), BudgetMark.Level.USED_UP) in self.marks]
