"""What calls have used and cost, and the budgets that limit them."""

from typing import Any

from django.http import HttpResponse
from drf_spectacular.types import OpenApiTypes
from msgspec import Struct, to_builtins
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from accounts.roles import Right
from audit.export import CONTENT_TYPES
from audit.usage import reports
from audit.usage.reports import Report
from dragoman import tenants
from dragoman.api.base import View, endpoint
from workflows.budgets import overview
from workflows.budgets.specs import Budget
from workflows.runs.actions import current_catalog

EXACT = "An exact decimal number, as text."


class UsageQuery(serializers.Serializer[Any]):
    group_by = serializers.CharField(
        default="",
        help_text=f"One or more of {', '.join(reports.GROUPINGS)}, with commas. Without it, there is one row.",
    )
    since = serializers.DateField(required=False, help_text="The first day, in UTC.")
    until = serializers.DateField(required=False, help_text="The last day, which is included.")

    def get_fields(self) -> dict[str, Any]:
        filters = {
            name: serializers.CharField(required=False, help_text=text) for name, text in reports.DESCRIPTIONS.items()
        }
        return super().get_fields() | filters


class UsageFigures(serializers.Serializer[Any]):
    calls = serializers.IntegerField(help_text="To agents, models and MCP servers.")
    input_tokens = serializers.IntegerField()
    output_tokens = serializers.IntegerField()
    cost = serializers.CharField(help_text=EXACT)
    estimated_calls = serializers.IntegerField(help_text="Those whose model did not report its tokens.")
    unpriced_calls = serializers.IntegerField(help_text="Those that completed at a target with no price.")


class UsageRow(UsageFigures):
    """It has a field for each grouping, which is null for the calls that the grouping does not apply to."""

    day = serializers.DateField(required=False)

    def get_fields(self) -> dict[str, Any]:
        names = {name: serializers.CharField(required=False, allow_null=True) for name in reports.NAMES}
        return names | super().get_fields()


class UsageReport(serializers.Serializer[Any]):
    results = UsageRow(many=True)


class RunUsage(UsageFigures):
    remote_tokens = serializers.IntegerField(help_text="What other Dragomans reported under the run's ceiling.")
    remote_cost = serializers.CharField(help_text=EXACT)


class BudgetStanding(serializers.Serializer[Any]):
    hosted = serializers.CharField(allow_null=True, help_text="Null for the account's own.")
    caller = serializers.CharField(allow_null=True)
    per = serializers.CharField(help_text="day, month or run.")
    unit = serializers.CharField(help_text="cost or tokens.")
    limit = serializers.CharField(help_text=EXACT)
    spent = serializers.CharField(allow_null=True, help_text="In this period. Null for a run's ceiling.")
    percent = serializers.IntegerField(allow_null=True)
    resets_at = serializers.DateTimeField(allow_null=True)


class BudgetStandings(serializers.Serializer[Any]):
    results = BudgetStanding(many=True)


class AccountBudget(Struct, forbid_unknown_fields=True):
    budget: Budget


class UsageView(View):
    @endpoint(Right.READ, "Add up calls, tokens and cost", UsageReport, query=UsageQuery)
    def retrieve(self, request: Request) -> Response:
        """A call is counted a few seconds after it ends."""
        return Response({"results": Report.of(self.query).rows(self._groupings())})

    @endpoint(Right.READ, "Export the same as CSV", {(200, "text/csv"): OpenApiTypes.BINARY}, query=UsageQuery)
    def download(self, request: Request) -> HttpResponse:
        return HttpResponse(Report.of(self.query).csv_lines(self._groupings()), CONTENT_TYPES["csv"])

    def _groupings(self) -> list[str]:
        return reports.read_groupings(self.query["group_by"])


class BudgetView(View):
    @endpoint(Right.READ, "List the budgets, with what has been spent of each", BudgetStandings)
    def retrieve(self, request: Request) -> Response:
        account = self.actor.account
        standings = overview.standings(account.pk, current_catalog(account).budgets)
        return Response({"results": [overview.as_data(standing) for standing in standings]})

    @endpoint(Right.GOVERN, "Set the account's own budget", BudgetStandings, body=AccountBudget)
    def update(self, request: Request) -> Response:
        """Null removes it. The budgets of hosted agents and callers are in their entries."""
        tenants.update_account(self.actor, budget=to_builtins(self.body().budget))
        return self.retrieve(request)
