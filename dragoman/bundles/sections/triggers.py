from collections.abc import Iterable
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from accounts.roles import Actor
from audit.changes import NewChange, log_changes
from audit.models import Change
from dragoman.bundles.proposal import Proposal
from dragoman.bundles.sections.base import CredentialUse, Section, Stage
from hosted.models import Trigger
from hosted.trigger_specs import TriggerSpec
from hosted.triggers import checks
from hosted.triggers.timetables import first_times
from plumbing import cpu
from plumbing.errors import Invalid, Problem
from plumbing.sql import BULK_ROWS
from workflows.catalog import Catalog


class Triggers(Section):
    """A bundle may hold thousands, so they are written in bulk. Workers change the other columns meanwhile."""

    name = "triggers"
    kind = "trigger"
    spec = TriggerSpec
    model = Trigger
    stage = Stage.DEFINITIONS
    is_read_by_runs = False

    def stored(self) -> QuerySet[Trigger]:
        return Trigger.objects.select_related("account")

    def prepare(self, proposal: Proposal, name: str, entry: Any) -> Trigger:
        trigger = Trigger(account=proposal.actor.account, name=name, definition=entry)
        problems = checks.entry_problems(trigger.spec)
        if problems:
            raise Invalid(*problems)
        if not trigger.spec.webhook:
            [first] = first_times(trigger.spec, timezone.now(), 1)
            trigger.next_at = first if trigger.spec.enabled else None
            trigger.due_at = trigger.next_at
        trigger.replaces = proposal.objects[self.name].get(name)
        return trigger

    def reference_problems(self, proposal: Proposal) -> Iterable[Problem]:
        changed_definitions = {name for name, version in proposal.after.versions.items() if version.pk is None}
        for name, trigger in proposal.objects[self.name].items():
            cpu.take_turn()
            problems = list(checks.missing_references(trigger.spec, proposal.after))
            if name in proposal.entries[self.name] or trigger.spec.run in changed_definitions:
                problems += checks.input_problems(trigger.spec, proposal.after)
            for problem in problems:
                yield problem._replace(path=(name, *problem.path))

    def credential_uses(self, objects: dict[str, Any], catalog: Catalog) -> Iterable[CredentialUse]:
        return []  # a webhook's secret is sent nowhere

    def store(self, proposal: Proposal) -> Iterable[Change | None]:
        created = []
        changed = []
        rescheduled = []
        new_changes = []
        for name in proposal.entries[self.name]:
            trigger = proposal.objects[self.name][name]
            before = trigger.replaces
            if before is None:
                created.append(trigger)
                new_changes.append(NewChange("created", self.kind, name, after=trigger.definition))
            elif repr(before.definition) != repr(trigger.definition):
                trigger.pk = before.pk
                trigger.updated_at = timezone.now()
                changed.append(trigger)
                new_changes.append(NewChange("changed", self.kind, name, before.definition, trigger.definition))
                if _timing(before.spec) != _timing(trigger.spec):
                    rescheduled.append(trigger)
        Trigger.objects.bulk_create(created, BULK_ROWS)
        Trigger.objects.bulk_update(changed, ["definition", "updated_at"], BULK_ROWS)
        Trigger.objects.bulk_update(rescheduled, ["next_at", "due_at"], BULK_ROWS)
        return log_changes(proposal.actor, new_changes)

    def remove(self, actor: Actor, names: list[str], *, is_pruned: bool) -> Iterable[Change]:
        for start in range(0, len(names), BULK_ROWS):
            rows = Trigger.objects.filter(name__in=names[start : start + BULK_ROWS])
            new_changes = [NewChange("removed", self.kind, row.name, row.definition) for row in rows]
            rows.delete()
            yield from log_changes(actor, new_changes)


def _timing(spec: TriggerSpec) -> tuple[Any, ...]:
    """A change to any of these starts the schedule afresh, so the times that it was off for are not made up."""
    return spec.enabled, spec.schedule, spec.every, spec.timezone
