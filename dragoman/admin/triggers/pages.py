"""The list of triggers, and a trigger's page."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponseBase, JsonResponse
from django.shortcuts import redirect
from django.utils import timezone

from accounts.roles import Right
from dragoman.admin.base import page
from dragoman.admin.entries import EntryAdmin, definition_links
from dragoman.admin.requests import AdminRequest
from dragoman.admin.site import site
from dragoman.admin.templatetags.dragoman import ago, badge
from dragoman.admin.triggers.forms import TriggerForm, ValueField
from dragoman.pagination import paginate
from hosted.models import Trigger
from hosted.trigger_specs import TriggerSpec
from hosted.triggers import schedules
from hosted.triggers.deliveries import recorded_deliveries
from hosted.triggers.timetables import MOST_COUNTED, first_times, timetable_of
from hosted.views import base_url_of
from plumbing import validation
from plumbing.errors import Invalid
from protocol.webhooks.schemes import SCHEMES
from workflows.runs.starting import Origin

TIMES_SHOWN = 5
TIME_FORMAT = "%a %Y-%m-%d %H:%M:%S %Z"  # in the schedule's zone, which may not be the reader's


@admin.register(Trigger, site=site)
class TriggerAdmin(EntryAdmin):
    entry_form = TriggerForm
    form_template = "triggers/form"
    list_display = ["name", "fires", "does", "next_time"]
    add_label = "New trigger"
    empty_text = "A trigger starts a recipe or a workflow on a schedule, or when a webhook is called."
    removal_text = "It stops firing. Its runs go on, and the audit trail keeps its calls."

    def get_queryset(self, request: HttpRequest) -> QuerySet[Trigger]:
        return super().get_queryset(request).select_related("account")

    def fires(self, trigger: Trigger) -> str:
        spec = trigger.spec
        if spec.webhook:
            return f"Webhook: {SCHEMES[spec.webhook.signature].label}"
        return f"Every {spec.every}" if spec.every else f"{spec.schedule} ({spec.timezone})"

    def does(self, trigger: Trigger) -> str:
        return f"Sends the event {trigger.target}" if trigger.spec.event else f"Runs {trigger.target}"

    @admin.display(ordering="next_at")
    def next_time(self, trigger: Trigger) -> str | None:
        if not trigger.spec.enabled:
            return badge("switched off", "wary")
        return ago(trigger.next_at) if trigger.next_at else None

    @page("<object_id>/change/", get=Right.READ)
    def change(self, request: AdminRequest, obj: Trigger) -> HttpResponseBase:
        calls = recorded_deliveries(obj).defer("request", "response")
        deliveries, older = paginate(calls, ("-started_at", "-id"), request.GET.get("before"))
        context = {
            "trigger": obj,
            "fires": self.fires(obj),
            "definition": definition_links([obj.spec.run or ""]),
            "input": ValueField.text_of(obj.definition["input"]) if "input" in obj.definition else "",
            "address": base_url_of(request) + obj.path if obj.spec.webhook else "",
            "times": [f"{moment:{TIME_FORMAT}}" for moment in schedules.next_times(obj, TIMES_SHOWN)],
            "is_late": schedules.is_late(obj),
            "most_counted": MOST_COUNTED,
            "deliveries": deliveries,
            "older": older,
        }
        return self.render(request, "triggers/trigger", obj.name, **context)

    @page("<object_id>/run/", post=Right.RUN)
    def run_now(self, request: AdminRequest, obj: Trigger) -> HttpResponseBase:
        run = schedules.run_now(request.actor, obj, Origin.of_request(request.META, b""))
        return redirect("admin:workflows_run_change", run.pk)

    @page("times/", get=Right.BUILD)
    def times(self, request: AdminRequest) -> HttpResponseBase:
        """The first times of the schedule that is being typed into the form."""
        given: dict[str, Any] = {
            key: request.GET[key] for key in ("schedule", "every", "timezone") if request.GET.get(key)
        }
        try:
            spec = validation.read(given, TriggerSpec)
            times = first_times(spec, timezone.now(), TIMES_SHOWN)
        except Invalid as error:
            return JsonResponse({"times": [], "error": error.problems[0].message})
        zone = timetable_of(spec).zone
        return JsonResponse({"times": [f"{moment.astimezone(zone):{TIME_FORMAT}}" for moment in times], "error": ""})
