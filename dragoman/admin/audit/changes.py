"""The change log."""

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponseBase
from django.utils.text import capfirst

from accounts.roles import Right
from audit.models import Change
from dragoman.admin.audit.subjects import subjects_of
from dragoman.admin.base import TenantAdmin, can, page
from dragoman.admin.forms import text_field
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
    *InboxItem.Kind.values,
    "account",
    "member",
    "encryption key",
    "signing key",
]
# These changes tell who was given access and who read what. Only owners and auditors see them.
RESTRICTED_KINDS = ["invitation", "token", "exchange", "operator", "sign-in"]

# Part of a name is enough, so that a short id or a token's name finds its changes.
LOOKUPS = {"kind": "kind", "name": "name__icontains", "actor": "actor__icontains"}


class ChangeFilter(forms.Form):
    kind = forms.ChoiceField(
        required=False,
        choices=[("", "Any"), *((kind, kind) for kind in sorted(KINDS + RESTRICTED_KINDS))],
    )
    name = text_field("Name")
    actor = text_field("By")


@admin.register(Change, site=site)
class ChangeAdmin(TenantAdmin):
    def get_queryset(self, request: HttpRequest) -> QuerySet[Change]:
        if can(request, Right.READ_EXCHANGES):
            return Change.objects.all()
        return Change.objects.exclude(kind__in=RESTRICTED_KINDS)

    def changelist_view(self, request: AdminRequest) -> HttpResponseBase:
        form = ChangeFilter(request.GET)
        matching = Change.objects.none()
        if form.is_valid():
            filters = {LOOKUPS[name]: value for name, value in form.cleaned_data.items() if value}
            matching = self.get_queryset(request).filter(**filters).defer("before", "after")
        changes, older = paginate(matching, ("-id",), request.GET.get("before"))
        context = {"form": form, "rows": list(zip(changes, subjects_of(changes), strict=True)), "older": older}
        return self.render(request, "audit/changes", "Changes", **context)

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
