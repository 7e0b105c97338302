"""Lists, newest first, that page by position and so never count their table."""

from typing import Any

from django import forms
from django.core.exceptions import BadRequest
from django.db.models import Q, QuerySet
from django.http import HttpRequest

PAGE_SIZE = 50


class Position(forms.Form):
    before = forms.DateTimeField(required=False)
    below = forms.UUIDField(required=False)


def cleaned(form: forms.Form) -> dict[str, Any]:
    """What a query string gives. Pages make these themselves, so a fault has no field to be shown at."""
    if not form.is_valid():
        raise BadRequest(form.errors.as_text())
    return {name: value for name, value in form.cleaned_data.items() if value not in (None, "")}


def page_of(request: HttpRequest, rows: QuerySet[Any]) -> dict[str, Any]:
    position = cleaned(Position(request.GET))
    if before := position.get("before"):
        rows = rows.filter(Q(created_at__lt=before) | Q(pk__lt=position.get("below", 0)), created_at__lte=before)
    found = list(rows.order_by("-created_at", "-pk")[: PAGE_SIZE + 1])
    shown = found[:PAGE_SIZE]
    older = {"before": shown[-1].created_at.isoformat(), "below": shown[-1].pk} if len(found) > PAGE_SIZE else None
    return {"rows": shown, "older": older, "is_first": not before}
