"""The versions of recipes and workflows: finding and comparing them, releasing one, and rolling back."""

from typing import Any

from django.db.models import Exists, OuterRef, QuerySet
from msgspec import Struct

from accounts.roles import Actor
from audit.fingerprints import with_fingerprints
from audit.models import Change
from dragoman.bundles import sections
from dragoman.bundles.apply import apply
from plumbing import yaml_io
from plumbing.errors import NotFound
from plumbing.validation import quote, suggest
from workflows import draft_credentials
from workflows.definitions import check_definition
from workflows.models import Definition, Kind, Version
from workflows.runs.actions import current_catalog


class VersionDiff(Struct):
    """A unified diff to the version `number` from the version `against`, which is null for a first version."""

    number: int
    against: int | None
    diff: str


def history(name: str) -> QuerySet[Version]:
    """The versions of a name, newest first, each with `is_live`. They outlast the removal of their definition."""
    is_live = Exists(Definition.objects.filter(name=name, version=OuterRef("pk")))
    return Version.objects.filter(name=name).annotate(is_live=is_live).order_by("-number")


def listed(name: str) -> QuerySet[Version]:
    """The history without the definitions. Raises NotFound if it is empty."""
    if not history(name).exists():
        hint = suggest(name, Version.objects.values_list("name", flat=True).distinct())
        raise NotFound(f"No recipe or workflow named {quote(name)} has been released.{hint}")
    return history(name).defer("definition")


def find(name: str, number: int) -> Version:
    version = history(name).filter(number=number).first()
    if version is None:
        raise NotFound(f"{name} has no version {number}. Its latest is {listed(name)[0].number}.")
    return version


def previous(version: Version) -> Version | None:
    return history(version.name).filter(number__lt=version.number).first()


def difference(account_id: int, before: Any, after: Any) -> str:
    """A diff of two definitions, in which values from the environment appear only as fingerprints."""
    return yaml_io.diff(with_fingerprints(account_id, before), with_fingerprints(account_id, after))


def compare(name: str, number: int, against: int | None) -> VersionDiff:
    """By default, a version is compared with the one before it."""
    version = find(name, number)
    other = previous(version) if against is None else find(name, against)
    if other is None:
        return VersionDiff(number, None, difference(version.account_id, None, version.definition))
    return VersionDiff(number, other.number, difference(version.account_id, other.definition, version.definition))


def release_bundle(actor: Actor, name: str, kind: str, definition: Any) -> dict[str, Any]:
    """The bundle that releases a stored draft or an earlier version. Call it from the function that `apply` takes."""
    section = sections.BY_NAME[f"{kind}s"]
    section.check_single_entry(name)
    if kind == Kind.RECIPE:
        catalog = current_catalog(actor.account)
        draft_credentials.check_release(catalog, check_definition(catalog, name, kind, definition))
    return {section.name: {name: definition}}


def roll_back(actor: Actor, version: Version, *, dry_run: bool, force: bool) -> list[Change]:
    """Release the text of an earlier version as a new version. Nothing changes if that text is live."""

    def bundle() -> Any:
        return release_bundle(actor, version.name, version.kind, version.definition)

    return apply(actor, bundle, dry_run=dry_run, force=force)
