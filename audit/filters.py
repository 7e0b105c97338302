"""Choosing invocations, alike in the command, the admin and the API."""

import django_filters
from django.db.models import QuerySet

from audit.models import UNUSUAL_KIND, UNUSUAL_STATUS, Invocation
from protocol.types import State

NEWEST_FIRST = ("-started_at", "-id")  # the order that the indexes serve


class InvocationFilter(django_filters.FilterSet):
    direction = django_filters.ChoiceFilter(choices=Invocation.Direction.choices)
    status = django_filters.ChoiceFilter(choices=[(state.value, state.value) for state in State], method="_status")
    since = django_filters.DateTimeFilter("started_at", "gte", label="Since", help_text="Begun at or after this.")
    until = django_filters.DateTimeFilter("started_at", "lt", label="Until", help_text="Begun before this.")
    agent = django_filters.CharFilter()
    caller = django_filters.CharFilter()
    task = django_filters.CharFilter("task_id", label="Task")
    run = django_filters.UUIDFilter("run_id", label="Run")
    kind = django_filters.ChoiceFilter(choices=Invocation.Kind.choices, method="_kind")

    class Meta:
        model = Invocation
        fields: list[str] = []

    # SQLite uses a partial index only if the query repeats its condition.

    def _status(self, calls: QuerySet[Invocation], _: str, status: str) -> QuerySet[Invocation]:
        return calls.filter(*[] if status == State.COMPLETED else [UNUSUAL_STATUS], status=status)

    def _kind(self, calls: QuerySet[Invocation], _: str, kind: str) -> QuerySet[Invocation]:
        return calls.filter(*[] if kind == Invocation.Kind.AGENT else [UNUSUAL_KIND], kind=kind)
