"""Reading usage, for the admin, the API and the command: by any grouping, and for one run."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from typing import Any
from uuid import UUID

from django.db.models import Case, F, Q, QuerySet, Sum, TextField, Value, When

from accounts.scope import all_accounts
from audit.models import Invocation, UsageTally
from audit.usage.tallies import FIGURES, figures_of, is_metered
from plumbing import money, validation
from plumbing.csv_text import csv_line
from plumbing.errors import Invalid, Problem

Row = dict[str, Any]

DAY = "day"
# The groupings that name a call's target, each with its kind of invocation.
TARGETS = {"agent": "agent", "model": "model", "mcp_server": "mcp"}
NAMES = ("caller", "person", "hosted", "workflow", *TARGETS)  # each is a filter too
GROUPINGS = (*NAMES, DAY)
COLUMNS = ("calls", "input_tokens", "output_tokens", "cost", "estimated_calls", "unpriced_calls")
DESCRIPTIONS = {
    "caller": "A hosted agent's caller, a trigger, a member or a token.",
    "person": "The person behind a caller that is matched by claims.",
    "hosted": "The hosted agent at which the run came in.",
    "workflow": "The workflow or recipe that the run started with.",
    "agent": "The registered agent that was called.",
    "model": "The model that was called.",
    "mcp_server": "The MCP server that was called.",
}


def today() -> date:
    return datetime.now(UTC).date()


def read_groupings(text: str) -> list[str]:
    """Read a list such as `day,model`."""
    names = [name.strip() for name in text.split(",") if name.strip()]
    for name in names:
        if name not in GROUPINGS:
            hint = validation.suggest(name, GROUPINGS) or f" The groupings are {', '.join(GROUPINGS)}."
            raise Invalid(Problem(f"There is no grouping {validation.quote(name)}.{hint}", ("group_by",)))
    return list(dict.fromkeys(names))


@dataclass(frozen=True)
class Report:
    """The usage of the account in scope. Days are in UTC, and both ends of the period are included."""

    since: date | None = None
    until: date | None = None
    filters: Mapping[str, str] = field(default_factory=dict)  # by one of NAMES

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Report":
        """`options` has what was given of `since`, `until` and NAMES."""
        filters = {name: options[name] for name in NAMES if options.get(name)}
        report = cls(options.get("since"), options.get("until"), filters)
        if report.since and report.until and report.until < report.since:
            raise Invalid(Problem("The period ends before it begins.", ("until",)))
        return report

    def total(self) -> Row:
        sums = self._tallies([]).aggregate(**_sums())
        return _row({}, sums)

    def rows(self, groupings: Sequence[str], limit: int | None = None) -> list[Row]:
        """A row for each group, oldest day first and then the costliest. A name is None where it does not apply."""
        if not groupings:
            return [self.total()]
        names = {f"by_{grouping}": _name_for(grouping) for grouping in groupings}
        order: list[Any] = ["by_day"] if DAY in groupings else []
        order += ["-sum_cost_nanos", (F("sum_input_tokens") + F("sum_output_tokens")).desc(), "-sum_calls", *names]
        groups: Any = self._tallies(groupings).values(**names).annotate(**_sums()).order_by(*order)
        return [_row({name: group[f"by_{name}"] or None for name in groupings}, group) for group in groups[:limit]]

    def days_of(self, grouping: str, names: Sequence[str]) -> list[Row]:
        """A row for each day of each of these groups."""
        tallies = self._tallies([grouping]).annotate(name=_name_for(grouping)).filter(name__in=names)
        groups = tallies.values(DAY, "name").annotate(**_sums())
        return [_row({DAY: group[DAY], grouping: group["name"]}, group) for group in groups]

    def csv_lines(self, groupings: Sequence[str]) -> Iterator[str]:
        yield ",".join([*groupings, *COLUMNS]) + "\r\n"
        for row in self.rows(groupings):
            yield csv_line(row.values())

    def _tallies(self, groupings: Sequence[str]) -> QuerySet[UsageTally]:
        """An account may have thousands of people, so their rows are read only if they are asked for."""
        is_by_person = "person" in groupings or "person" in self.filters
        tallies = UsageTally.objects.filter(grain=UsageTally.Grain.PERSON if is_by_person else UsageTally.Grain.DAY)
        if self.since:
            tallies = tallies.filter(day__gte=self.since)
        if self.until:
            tallies = tallies.filter(day__lte=self.until)
        for name, value in self.filters.items():
            tallies = tallies.filter(Q(kind=TARGETS[name], target=value) if name in TARGETS else Q(**{name: value}))
        return tallies


def _name_for(grouping: str) -> Any:
    if grouping in TARGETS:
        return Case(When(kind=TARGETS[grouping], then="target"), default=Value(""), output_field=TextField())
    return F(grouping)


def _sums() -> dict[str, Sum]:
    return {f"sum_{name}": Sum(name, default=0) for name in FIGURES}


def _row(names: Row, sums: Mapping[str, int]) -> Row:
    return names | _shown({name: sums[f"sum_{name}"] for name in FIGURES})


def _shown(figures: Mapping[str, int]) -> Row:
    return {name: money.as_text(figures["cost_nanos"]) if name == "cost" else figures[name] for name in COLUMNS}


def of_run(run_id: UUID) -> Row:
    """What a run has used so far, and what other Dragomans have reported to it. Check the run's account first."""
    columns = ("direction", "kind", "status", "input_tokens", "output_tokens", "cost_nanos", "estimated")
    remote_columns = ("remote_tokens", "remote_cost_nanos")
    # With the account in this query, SQLite would read all of the account's calls.
    with all_accounts():
        calls = list(Invocation.objects.filter(run_id=run_id).values(*columns, *remote_columns))
    figures: Counter[str] = Counter()
    for call in filter(is_metered, calls):
        figures.update(figures_of(call) | {name: call[name] or 0 for name in remote_columns})
    remote = {"remote_tokens": figures["remote_tokens"], "remote_cost": money.as_text(figures["remote_cost_nanos"])}
    return _shown(figures) | remote


def totals() -> QuerySet[UsageTally]:
    """The usage of the accounts in scope, since each was made."""
    return UsageTally.objects.filter(grain=UsageTally.Grain.TOTAL)
