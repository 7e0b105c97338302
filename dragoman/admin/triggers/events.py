"""The events that are kept, and the runs that wait for one."""

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponseBase

from accounts.roles import Right
from dragoman.admin.base import TenantAdmin, page, show_problems
from dragoman.admin.requests import AdminRequest, post_data
from dragoman.admin.site import site
from dragoman.admin.triggers.forms import EventForm, ValueField
from dragoman.pagination import paginate
from plumbing.errors import Invalid
from workflows.models import ExternalEvent
from workflows.runs import external_events
from workflows.runs.starting import Origin

NEWEST_FIRST = ("-created_at", "-id")


@admin.register(ExternalEvent, site=site)
class EventAdmin(TenantAdmin):
    def get_queryset(self, request: HttpRequest) -> QuerySet[ExternalEvent]:
        return external_events.kept_events()

    def changelist_view(self, request: AdminRequest) -> HttpResponseBase:
        shows_kept = request.GET.get("show") == "kept"
        if shows_kept:
            rows, older = paginate(self.get_queryset(request).defer("data"), NEWEST_FIRST, request.GET.get("before"))
        else:
            waits = external_events.open_waits().select_related("run")
            rows, older = paginate(waits, NEWEST_FIRST, request.GET.get("before"))
        context = {"rows": rows, "older": older, "shows_kept": shows_kept, "days_kept": external_events.KEEP.days}
        return self.render(request, "triggers/events", "Events", **context)

    @page("<object_id>/change/", get=Right.READ)
    def change(self, request: AdminRequest, obj: ExternalEvent) -> HttpResponseBase:
        return self.render(request, "triggers/event", obj.name, event=obj)

    @page("add/", get=Right.RUN, post=Right.RUN)
    def add(self, request: AdminRequest) -> HttpResponseBase:
        form = EventForm(post_data(request), initial={key: request.GET.get(key) for key in ("name", "key")})
        if form.is_valid():
            given = form.cleaned_data
            data = ValueField.value_of(given["value"])
            origin = Origin.of_request(request.META, b"")
            try:
                receipt = external_events.send_as_member(request.actor, given["name"], given["key"], data, origin)
            except Invalid as error:
                show_problems(form, error)
            else:
                outcome = f"Run {receipt.run_id.hex[:8]} has it." if receipt.run_id else "No run waits, so it is kept."
                return self.redirect_with_message(request, f"The event is sent. {outcome}", "changelist")
        return self.render(request, "form", "Send an event", form=form, submit="Send")

    @page("<object_id>/remove/", post=Right.RUN)
    def remove(self, request: AdminRequest, obj: ExternalEvent) -> HttpResponseBase:
        external_events.discard(request.actor, obj)
        return self.redirect_with_message(request, "The event is discarded.", "changelist")
