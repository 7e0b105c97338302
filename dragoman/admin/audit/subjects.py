"""Names and links for what a change is about, where the change log holds only an id."""

from typing import Any, NamedTuple

from django.db.models import QuerySet
from django.urls import reverse

from audit.models import Change, Invocation
from registry.channel_models import OutboxMessage
from workflows.models import InboxItem, Run

SHORT_ID_LENGTH = 8


class Subject(NamedTuple):
    name: str
    url: str = ""  # empty if the subject has no page, or no longer exists


def _objects_by_kind() -> dict[str, QuerySet[Any]]:
    """The kinds of change that are logged under an id, and the objects that have those ids."""
    items = InboxItem.objects.only("kind", "asker")
    return {
        "run": Run.objects.only("name", "agent"),
        "message": OutboxMessage.objects.only("channel"),
        "exchange": Invocation.objects.only("direction", "agent"),
        **dict.fromkeys(InboxItem.Kind.values, items),
    }


def subjects_of(changes: list[Change]) -> list[Subject]:
    """The subject of each change, in the same order."""
    found = {}
    for kind, objects in _objects_by_kind().items():
        ids = [change.name for change in changes if change.kind == kind]
        for obj in objects.filter(pk__in=ids):
            found[kind, str(obj.pk)] = _subject_for(obj)
    return [found.get((change.kind, change.name), Subject(change.name)) for change in changes]


def _subject_for(obj: Any) -> Subject:
    short_id = str(obj.pk)[:SHORT_ID_LENGTH]
    name = str(obj).removesuffix(f" {short_id}")  # A run's own name ends with its short id.
    url = reverse(f"admin:{obj._meta.app_label}_{obj._meta.model_name}_change", args=[obj.pk])
    return Subject(f"{name} {short_id}", url)
