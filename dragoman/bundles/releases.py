"""Storing and removing many recipes and workflows with few statements.

On SQLite, every other write waits for the transaction that these run in. Call them with the account's lock held.
"""

from collections.abc import Iterator, Sequence

from django.db.models import Max

from accounts.roles import Actor
from audit import changes
from audit.changes import NewChange
from audit.models import Change
from plumbing.errors import Problem
from plumbing.sql import BULK_ROWS, in_batches
from workflows import definitions
from workflows.models import Definition, Version

RELEASED_FIELDS = ["kind", "version", "definition", "draft", "edits", "updated_at"]


def release(actor: Actor, versions: list[Version], failed_tests: dict[str, list[Problem]]) -> Iterator[Change]:
    """Make checked versions the live ones. Each must differ from the version that it replaces."""
    for batch in in_batches(versions):
        _insert_versions(actor, batch, failed_tests)
        stored = Definition.objects.filter(name__in=[version.name for version in batch])
        by_name = {definition.name: definition for definition in stored}
        updated = []
        new_changes = []
        for version in batch:
            definition = by_name.get(version.name) or Definition(account_id=actor.account.pk, name=version.name)
            before = definition.definition
            action = "created" if before is None else "changed"
            new_changes.append(NewChange(action, version.kind, version.name, before, version.definition))
            if version.forced:
                details = {"failed_tests": [str(problem) for problem in failed_tests[version.name]]}
                new_changes.append(NewChange("forced", version.kind, version.name, after=details))
            _make_live(definition, version)
            updated.append(definition)
        Definition.objects.bulk_create(
            updated,
            batch_size=BULK_ROWS,
            update_conflicts=True,
            unique_fields=["account", "name"],
            update_fields=RELEASED_FIELDS,
        )
        yield from changes.log_changes(actor, new_changes)


def _insert_versions(actor: Actor, versions: Sequence[Version], failed_tests: dict[str, list[Problem]]) -> None:
    earlier = Version.objects.filter(name__in=[version.name for version in versions])
    last_numbers = dict(earlier.values_list("name").annotate(Max("number")))
    for version in versions:
        version.number = last_numbers.get(version.name, 0) + 1
        version.author = actor.name
        version.forced = version.name in failed_tests
    Version.objects.bulk_create(versions, batch_size=BULK_ROWS)


def _make_live(definition: Definition, version: Version) -> None:
    # Saving a draft does not change the account's revision, so there may be one that the plan did not see.
    definitions.check_no_draft_of_other_kind(definition, version.kind)
    if repr(definition.draft) == repr(version.definition):
        definition.draft = None
    definition.kind = version.kind
    definition.version_id = version.pk
    definition.definition = version.definition
    definition.edits += 1


def remove(actor: Actor, kind: str, names: list[str], *, keep_drafts: bool) -> Iterator[Change]:
    remove_drafted = definitions.withdraw if keep_drafts else definitions.remove
    for batch in in_batches(names):
        stored = list(Definition.objects.filter(kind=kind, name__in=batch))
        plain = [definition for definition in stored if definition.draft is None]
        Definition.objects.filter(pk__in=[definition.pk for definition in plain]).delete()
        removals = [NewChange("removed", kind, definition.name, definition.definition) for definition in plain]
        yield from changes.log_changes(actor, removals)
        for definition in stored:
            if definition.draft is not None:
                yield remove_drafted(actor, definition)
