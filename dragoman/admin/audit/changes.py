"""The change log."""

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpResponseBase
from django.utils.text import capfirst

from accounts.roles import Right
from audit import changes
from audit.filters import ChangeFilter
from audit.models import Change
from dragoman.admin.audit import exports
from dragoman.admin.audit.subjects import subjects_of
from dragoman.admin.base import TenantAdmin, page
from dragoman.admin.requests import AdminRequest
from dragoman.admin.site import site
from dragoman.bundles.format import SECTIONS
from dragoman.pagination import paginate
from plumbing import yaml_io
from workflows.models import InboxItem

KINDS = [
    *SECTIONS.values(),
    "caller",
    "key",
    "trust",
    "card",
    "run",
    "message",
    "event",
    "data",
    *InboxItem.Kind.values,
    "account",
    "member",
    "encryption key",
    "signing key",
]


def _filter_form(change_filter: ChangeFilter) -> forms.Form:
    form = exports.browser_form(change_filter)
    kinds = sorted({*KINDS, *changes.RESTRICTED_KINDS})
    form.fields["kind"].widget = forms.Select(choices=[("", "Any"), *((kind, kind) for kind in kinds)])
    return form


@admin.register(Change, site=site)
class ChangeAdmin(TenantAdmin):
    def get_queryset(self, request: AdminRequest) -> QuerySet[Change]:
        return changes.visible_to(request.actor)

    def changelist_view(self, request: AdminRequest) -> HttpResponseBase:
        change_filter = ChangeFilter(request.GET, self.get_queryset(request).defer("before", "after"))
        form = _filter_form(change_filter)
        matching = change_filter.qs if change_filter.is_valid() else Change.objects.none()
        found, older = paginate(matching, ("-id",), request.GET.get("before"))
        context = {"form": form, "rows": list(zip(found, subjects_of(found), strict=True)), "older": older}
        return self.render(request, "audit/changes", "Changes", **context)

    # Any other role's export would lack some changes, and so would not verify.
    @page("export.<format>", get=Right.READ_EXCHANGES)
    def export(self, request: AdminRequest, format: str) -> HttpResponseBase:
        return exports.download(request, ChangeFilter(request.GET, self.get_queryset(request)), "changes", format)

    @page("<object_id>/change/", get=Right.READ_PAYLOADS)
    def change(self, request: AdminRequest, obj: Change) -> HttpResponseBase:
        sides = {"Before": obj.before, "After": obj.after}
        [subject] = subjects_of([obj])
        context = {
            "change": obj,
            "subject": subject,
            "difference": yaml_io.diff(obj.before, obj.after),
            "sides": {title: yaml_io.dump(data) for title, data in sides.items() if data is not None},
        }
        title = capfirst(subject.name) if subject.url else f"{obj.kind.capitalize()} {obj.name}"
        return self.render(request, "audit/change", title, **context)
