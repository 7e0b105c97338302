"""The Usage page: calls, tokens and cost by any grouping, and how the budgets stand."""

from datetime import date, timedelta
from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpResponse, HttpResponseBase

from accounts.models import Account
from accounts.roles import Right
from audit.export import CONTENT_TYPES
from audit.models import UsageTally
from audit.usage import reports
from audit.usage.reports import DAY, Report
from dragoman.admin.base import TenantAdmin, page
from dragoman.admin.requests import AdminRequest, cleaned_query
from dragoman.admin.site import site
from dragoman.admin.usage.charts import chart_data
from workflows.budgets import overview
from workflows.budgets.alerts import PERCENTS, Level
from workflows.budgets.limits import PER_RUN, Standing
from workflows.budgets.specs import describe_amount
from workflows.runs.actions import current_catalog

LABELS = {
    "caller": "Caller",
    "person": "Person",
    "hosted": "Hosted agent",
    "workflow": "Workflow",
    "agent": "Agent",
    "model": "Model",
    "mcp_server": "MCP server",
    DAY: "Day",
}
DEFAULT_GROUPING = "caller"
LONGEST_PERIOD_DAYS = 366
ROWS_SHOWN = 100
BUDGETS_SHOWN = 50


def _day_field(label: str) -> forms.DateField:
    return forms.DateField(label=label, required=False, widget=forms.DateInput({"type": "date"}))


class UsageForm(forms.Form):
    since = _day_field("From (UTC)")
    until = _day_field("To")
    group_by = forms.ChoiceField(choices=LABELS, required=False)

    def __init__(self, query: dict[str, str]) -> None:
        today = reports.today()
        defaults = {"since": today.replace(day=1).isoformat(), "until": today.isoformat(), "group_by": DEFAULT_GROUPING}
        super().__init__(defaults | {name: value for name, value in query.items() if value})
        for name in reports.NAMES:
            self.fields[name] = forms.CharField(required=False, widget=forms.HiddenInput)

    def clean(self) -> None:
        since = self.cleaned_data.get("since")
        until = self.cleaned_data.get("until")
        if since and until and not 0 <= (until - since).days < LONGEST_PERIOD_DAYS:
            self.add_error("until", "Choose a day on or after the first, and within a year of it.")


@admin.register(UsageTally, site=site)
class UsageAdmin(TenantAdmin):
    def changelist_view(self, request: AdminRequest) -> HttpResponseBase:
        form = UsageForm(request.GET.dict())
        context = {"form": form, "periods": _periods(), **_budget_context(request.actor.account)}
        if form.is_valid():
            context |= _report_context(Report.of(form.cleaned_data), form.cleaned_data["group_by"])
        return self.render(request, "usage/page", "Usage", **context)

    @page("export.csv", get=Right.READ)
    def export(self, request: AdminRequest) -> HttpResponseBase:
        options = cleaned_query(UsageForm(request.GET.dict()))
        groupings = list(dict.fromkeys([DAY, options["group_by"]]))
        headers = {"Content-Disposition": f'attachment; filename="{request.actor.account.slug}-usage.csv"'}
        return HttpResponse(Report.of(options).csv_lines(groupings), CONTENT_TYPES["csv"], headers=headers)


def _periods() -> dict[str, tuple[date, date]]:
    today = reports.today()
    end_of_last_month = today.replace(day=1) - timedelta(days=1)
    return {
        "7 days": (today - timedelta(days=6), today),
        "This month": (today.replace(day=1), today),
        "Last month": (end_of_last_month.replace(day=1), end_of_last_month),
    }


def _report_context(report: Report, grouping: str) -> dict[str, Any]:
    limit = LONGEST_PERIOD_DAYS if grouping == DAY else ROWS_SHOWN
    rows = report.rows([grouping], limit + 1)
    return {
        "report": report,
        "period": (report.since, report.until),
        "grouping": grouping,
        "grouping_label": LABELS[grouping],
        "filters": [(LABELS[name], value, {name: None}) for name, value in report.filters.items()],
        "total": report.total(),
        "rows": [row | {"name": row[grouping], "query": _narrowed(row, grouping)} for row in rows[:limit]],
        "has_more": len(rows) > limit,
        "chart": chart_data(report, grouping, rows) if rows else None,
    }


def _narrowed(row: dict[str, Any], grouping: str) -> dict[str, Any]:
    """The query that shows one row's calls by another grouping."""
    if grouping == DAY:
        return {"since": row[DAY].isoformat(), "until": row[DAY].isoformat(), "group_by": DEFAULT_GROUPING}
    return {grouping: row[grouping], "group_by": DEFAULT_GROUPING if grouping in reports.TARGETS else "model"}


def _budget_context(account: Account) -> dict[str, Any]:
    """The budgets that are nearest their end come first."""
    standings = overview.standings(account.pk, current_catalog(account).budgets)
    standings.sort(key=lambda standing: (standing.limit.per == PER_RUN, -standing.percent))
    return {
        "budgets": [_budget_row(standing) for standing in standings[:BUDGETS_SHOWN]],
        "more_budgets": len(standings[BUDGETS_SHOWN:]),
    }


def _budget_row(standing: Standing) -> dict[str, Any]:
    limit = standing.limit
    if limit.per == PER_RUN:
        return {"limit": limit}
    state = "wary" if standing.percent >= PERCENTS[Level.NEARLY_USED] else "good"
    return {
        "limit": limit,
        "spent": describe_amount(limit.unit, standing.spent),
        "percent": standing.percent,
        "state": "bad" if standing.is_used_up else state,
    }
