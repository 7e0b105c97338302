"""The list of runs, and the page of one run."""

from typing import Any
from uuid import UUID

from django import forms
from django.contrib import admin
from django.db.models import Exists, OuterRef
from django.http import Http404, HttpResponseBase, JsonResponse
from django.shortcuts import redirect

from accounts.roles import Right
from dragoman.admin.base import page
from dragoman.admin.forms import caller_names
from dragoman.admin.requests import AdminRequest, cleaned_query, wants_json
from dragoman.admin.runs import panels, payloads
from dragoman.admin.runs.composer import answer_from
from dragoman.admin.runs.playground.pages import PlaygroundViews
from dragoman.admin.runs.timeline import format_duration
from dragoman.admin.site import site
from dragoman.pagination import paginate
from protocol.types import State
from workflows import manual_calls
from workflows.models import Definition, InboxItem, Run, Step
from workflows.runs import actions

STATES = [
    State.SUBMITTED,
    State.WORKING,
    State.INPUT_REQUIRED,
    State.AUTH_REQUIRED,
    State.COMPLETED,
    State.FAILED,
    State.CANCELED,
    State.REJECTED,
]


class RunFilterForm(forms.Form):
    state = forms.CharField(required=False)
    name = forms.CharField(required=False)
    caller = forms.CharField(required=False)
    agent = forms.CharField(required=False)


@admin.register(Run, site=site)
class RunAdmin(PlaygroundViews):
    def changelist_view(self, request: AdminRequest, extra_context: Any = None) -> HttpResponseBase:
        filters = cleaned_query(RunFilterForm(request.GET))
        open_items = InboxItem.objects.filter(run=OuterRef("pk"), state=InboxItem.State.OPEN)
        matching = Run.objects.filter(**filters).annotate(in_inbox=Exists(open_items))
        runs, older = paginate(matching.defer("options"), ("-created_at", "-id"), request.GET.get("before"))
        resumptions = _resumptions_of(runs)
        context = {
            "selects": _filter_selects(filters, runs),
            "filters": filters,
            "rows": [(run, format_duration(run.created_at, run.ended_at), resumptions.get(run.pk)) for run in runs],
            "older": older,
        }
        return self.render(request, "runs/list", "Runs", **context)

    @page("<object_id>/change/", get=Right.READ)
    def change(self, request: AdminRequest, obj: Run) -> HttpResponseBase:
        snapshot = panels.change_mark(obj) | panels.snapshot(request, obj)
        panel_html = snapshot.pop("panels")
        context = {"run": obj, "panels": panel_html, "snapshot": snapshot}
        return self.render(request, "runs/run", str(obj), **context)

    @page("<object_id>/live/", get=Right.READ)
    def live(self, request: AdminRequest, obj: Run) -> HttpResponseBase:
        return panels.poll_response(request, obj, lambda: panels.snapshot(request, obj))

    @page("<object_id>/download/", get=Right.READ_PAYLOADS)
    def download(self, request: AdminRequest, obj: Run) -> HttpResponseBase:
        query = cleaned_query(payloads.PayloadQuery(request.GET))
        if "step" in query:
            attempt = query.get("attempt", 1)
            step = Step.objects.filter(run=obj, path=query["step"], attempt=attempt).first()
            candidates = payloads.step_payloads(obj, step) if step else []
        else:
            candidates = payloads.Dialogue(obj).payloads
        for payload in candidates:
            if payload.query["of"] == query.get("of"):
                return payloads.download(payload, query.get("part"))
        raise Http404("The run has no such input or output.")

    @page("<object_id>/answer/", post=Right.RUN)
    def answer(self, request: AdminRequest, obj: Run) -> HttpResponseBase:
        manual_calls.answer(request.actor, obj, answer_from(request, obj))
        return JsonResponse({})

    @page("<object_id>/cancel/", post=Right.RUN)
    def cancel(self, request: AdminRequest, obj: Run) -> HttpResponseBase:
        actions.cancel_run(request.actor, obj)
        return JsonResponse({}) if wants_json(request) else _redirect_to_run(obj)

    @page("<object_id>/resume/", post=Right.RUN)
    def resume(self, request: AdminRequest, obj: Run) -> HttpResponseBase:
        resumed = actions.resume_run(request.actor, obj)
        message = "This new run keeps the finished steps, and does the rest."
        return self.redirect_with_message(request, message, "change", resumed.pk)

    @page("<object_id>/again/", post=Right.RUN)
    def again(self, request: AdminRequest, obj: Run) -> HttpResponseBase:
        return _redirect_to_run(actions.run_again(request.actor, obj))


def _redirect_to_run(run: Run) -> HttpResponseBase:
    return redirect("admin:workflows_run_change", run.pk)


def _resumptions_of(runs: list[Run]) -> dict[UUID | None, Run]:
    """By the id of each of these runs that was resumed, the run that resumed it."""
    # A resumption keeps the context, which has an index.
    same_context = Run.objects.filter(context_id__in=[run.context_id for run in runs])
    return {run.resumed_from: run for run in same_context.filter(resumed_from__in=[run.pk for run in runs])}


def _filter_selects(filters: dict[str, Any], runs: list[Run]) -> list[tuple[str, list[str], Any]]:
    """The name, the options and the chosen option of each menu above the list."""
    selects = [("state", [state.value for state in STATES], filters.get("state"))]
    configured: dict[str, Any] = {
        "name": Definition.objects.values_list("name", flat=True),
        "caller": caller_names(),
    }
    for field, names in configured.items():
        # A listed run may name something that is no longer configured.
        options = {*names, *(getattr(run, field) for run in runs), filters.get(field, "")}
        selects.append((field, sorted(options - {""}), filters.get(field)))
    return selects
