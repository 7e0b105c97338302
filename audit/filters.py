"""The filters for invocations and for changes that the command, the admin and the API share."""

import re
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

import django_filters
from django import forms
from django.db.models import Exists, OuterRef, Q, QuerySet
from django_filters.fields import IsoDateTimeField
from drf_spectacular.utils import extend_schema_field

from accounts.scope import all_accounts
from audit.models import (
    ENTRY_KINDS,
    HAS_GUARDRAILS,
    HAS_PERSON,
    IGNORED,
    UNUSUAL_KIND,
    UNUSUAL_STATUS,
    Change,
    Invocation,
)
from protocol.types import State

NEWEST_FIRST = ("-started_at", "-id")  # the order that the indexes serve
STATUS_CHOICES = [(status, status) for status in (*[state.value for state in State], IGNORED)]
RUN_ID_PATTERN = "^[0-9a-fA-F]{8}(-?[0-9a-fA-F]){0,24}$"


class UtcTimeField(forms.DateTimeField):
    """Gives the time in UTC. The databases cannot convert every time that Python can parse."""

    def to_python(self, value: Any) -> datetime | None:
        moment = super().to_python(value)
        try:
            return moment.astimezone(UTC) if moment else None
        except OverflowError:
            raise forms.ValidationError("In UTC, this time must fall within the years 1 to 9999.") from None


class IsoUtcTimeField(UtcTimeField, IsoDateTimeField):
    pass


class TimeFilter(django_filters.DateTimeFilter):
    field_class = UtcTimeField


class IsoTimeFilter(django_filters.IsoDateTimeFilter):
    field_class = IsoUtcTimeField


class RunIdField(forms.CharField):
    """Reads a run's id, or the short id that the admin shows, and gives the range of ids that it stands for."""

    def clean(self, value: Any) -> tuple[UUID, UUID] | None:
        text = super().clean(value)
        if not text:
            return None
        if not re.fullmatch(RUN_ID_PATTERN, text):
            raise forms.ValidationError("Enter a run's id, or its first 8 characters.")
        digits = text.replace("-", "")
        return UUID(digits.ljust(32, "0")), UUID(digits.ljust(32, "f"))


@extend_schema_field({"type": "string", "pattern": RUN_ID_PATTERN})
class RunIdFilter(django_filters.CharFilter):
    field_class = RunIdField


class InvocationFilter(django_filters.FilterSet):
    direction = django_filters.ChoiceFilter(choices=Invocation.Direction.choices)
    status = django_filters.ChoiceFilter(choices=STATUS_CHOICES, method="filter_status")
    since = TimeFilter("started_at", "gte", label="Since", help_text="Begun at or after this.")
    until = TimeFilter("started_at", "lt", label="Until", help_text="Begun before this.")
    agent = django_filters.CharFilter()
    caller = django_filters.CharFilter()
    via = django_filters.CharFilter(
        label="Via", method="filter_via", help_text="The hosted agent, recipe or workflow at which its run came in."
    )
    person = django_filters.CharFilter(method="filter_person", help_text="Part of their address or subject.")
    guardrail = django_filters.CharFilter(
        label="Guardrail", method="filter_guardrail", help_text="The name of one that fired."
    )
    task = django_filters.CharFilter("task_id", label="Task")
    run = RunIdFilter(label="Run", method="filter_run", help_text="A run's id, or its first 8 characters.")
    kind = django_filters.ChoiceFilter(choices=Invocation.Kind.choices, method="filter_kind")

    class Meta:
        model = Invocation
        fields: list[str] = []

    def filter_run(self, calls: QuerySet[Invocation], name: str, id_range: tuple[UUID, UUID]) -> QuerySet[Invocation]:
        # With the account in this query, SQLite would read all of the account's calls. `calls` is in the account.
        with all_accounts():
            matching = Invocation.objects.filter(run_id__range=id_range)
            run_ids = list(matching.values_list("run_id", flat=True).distinct())
        return calls.filter(run_id__in=run_ids)

    def filter_via(self, calls: QuerySet[Invocation], name: str, entry: str) -> QuerySet[Invocation]:
        # The base manager leaves out the account, which the run implies, so that SQLite takes the index by run.
        entries = Invocation._base_manager.filter(
            run_id=OuterRef("run_id"), direction=Invocation.Direction.INBOUND, kind__in=ENTRY_KINDS, agent=entry
        )
        return calls.filter(Exists(entries))

    # SQLite uses a partial index only if the query repeats its condition.

    def filter_status(self, calls: QuerySet[Invocation], name: str, status: str) -> QuerySet[Invocation]:
        if status != State.COMPLETED:
            calls = calls.filter(UNUSUAL_STATUS)
        return calls.filter(status=status)

    def filter_person(self, calls: QuerySet[Invocation], name: str, text: str) -> QuerySet[Invocation]:
        return calls.filter(HAS_PERSON, person__icontains=text)

    def filter_guardrail(self, calls: QuerySet[Invocation], name: str, guardrail: str) -> QuerySet[Invocation]:
        is_named = Q(guardrails__startswith=f"{guardrail}/") | Q(guardrails__contains=f" {guardrail}/")
        return calls.filter(HAS_GUARDRAILS, is_named)

    def filter_kind(self, calls: QuerySet[Invocation], name: str, kind: str) -> QuerySet[Invocation]:
        if kind != Invocation.Kind.AGENT:
            calls = calls.filter(UNUSUAL_KIND)
        return calls.filter(kind=kind)


class ChangeFilter(django_filters.FilterSet):
    kind = django_filters.CharFilter(help_text="What was changed or decided, such as agent, key or approval.")
    action = django_filters.CharFilter(help_text="Such as created, changed, removed or approved.")
    # Part of a name is enough, so that a short id or a token's name finds its changes.
    name = django_filters.CharFilter(lookup_expr="icontains", label="Name", help_text="Part of the object's name.")
    actor = django_filters.CharFilter(lookup_expr="icontains", label="By", help_text="Part of the name of who acted.")
    since = TimeFilter("at", "gte", label="Since", help_text="Made at or after this.")
    until = TimeFilter("at", "lt", label="Until", help_text="Made before this.")

    class Meta:
        model = Change
        fields: list[str] = []
