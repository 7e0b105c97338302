"""Invocations: the list, the page of one call, the export and the seal."""

from collections.abc import Iterable
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.forms import Form
from django.http import HttpRequest, HttpResponseBase

from accounts.roles import Right
from audit import seal, verification
from audit.filters import NEWEST_FIRST, InvocationFilter
from audit.logs import CHANGE_LOG
from audit.models import Invocation
from dragoman.admin.audit import exports
from dragoman.admin.audit.tree import TREE_SIZE, call_tree
from dragoman.admin.base import TenantAdmin, page
from dragoman.admin.forms import caller_names, names_in_section
from dragoman.admin.requests import AdminRequest
from dragoman.admin.site import site
from dragoman.pagination import paginate
from workflows.models import Run
from workflows.runs.exchanges import open_exchange


def _calls_without_exchanges() -> QuerySet[Invocation]:
    return Invocation.objects.defer("request", "response")


def latest_calls(limit: int = 8, **filters: Any) -> list[Invocation]:
    calls = InvocationFilter(filters, _calls_without_exchanges()).qs
    return list(calls.order_by(*NEWEST_FIRST)[:limit])


def _filter_suggestions() -> dict[str, list[str]]:
    """Names for the filter's fields, from the configuration. The calls are too many to search."""
    agents = [name for section in ("agents", "mcp_servers", "hosted", "models") for name in names_in_section(section)]
    return {
        "agent": sorted(set(agents)),
        "caller": sorted(set(caller_names())),
        "guardrail": names_in_section("guardrails"),
    }


def _filter_form(call_filter: InvocationFilter, suggested_fields: Iterable[str]) -> Form:
    form = exports.browser_form(call_filter)
    for name in ("direction", "status", "kind"):
        choices = call_filter.filters[name].extra["choices"]
        form.fields[name].widget.choices = [("", "Any"), *choices]
    for name in suggested_fields:
        form.fields[name].widget.attrs["list"] = f"known-{name}"
    return form


@admin.register(Invocation, site=site)
class InvocationAdmin(TenantAdmin):
    def get_queryset(self, request: HttpRequest) -> QuerySet[Invocation]:
        return Invocation.objects.all()

    def changelist_view(self, request: AdminRequest) -> HttpResponseBase:
        call_filter = InvocationFilter(request.GET, _calls_without_exchanges())
        suggestions = _filter_suggestions()
        form = _filter_form(call_filter, suggestions)
        matching = call_filter.qs if call_filter.is_valid() else Invocation.objects.none()
        calls, older = paginate(matching, ("-started_at", "-id"), request.GET.get("before"))
        context = {"form": form, "suggestions": suggestions, "calls": calls, "older": older}
        return self.render(request, "audit/calls", "Calls", **context)

    @page("<object_id>/change/", get=Right.READ)
    def change(self, request: AdminRequest, obj: Invocation, **context: Any) -> HttpResponseBase:
        run = Run.objects.filter(pk=obj.run_id).first() if obj.run_id else None
        title = f"{obj.get_direction_display()} call to {obj.agent}"
        return self.render(
            request,
            "audit/call",
            title,
            call=obj,
            run=run,
            tree=call_tree(obj),
            tree_size=TREE_SIZE,
            **context,
        )

    @page("<object_id>/exchange/", post=Right.READ_EXCHANGES)
    def exchange(self, request: AdminRequest, obj: Invocation) -> HttpResponseBase:
        return self.change(request, obj, exchange=open_exchange(request.actor, obj))

    @page("export.<format>", get=Right.READ_PAYLOADS)
    def export(self, request: AdminRequest, format: str) -> HttpResponseBase:
        return exports.download(request, InvocationFilter(request.GET, Invocation.objects.all()), "calls", format)

    @page("seal/", get=Right.READ, post=Right.READ_EXCHANGES)
    def seal(self, request: AdminRequest) -> HttpResponseBase:
        account = request.actor.account
        verdict = verification.verify(account) if request.method == "POST" else None
        context = {"seal": seal.state(account), "of_changes": seal.latest_checkpoint(CHANGE_LOG), "verdict": verdict}
        return self.render(request, "audit/seal", "The seal", **context)
