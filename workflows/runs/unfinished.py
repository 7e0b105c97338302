"""What unfinished runs may still call. A run pins its recipes and workflows, but no agent, model or credential."""

from collections.abc import Collection, Iterator
from datetime import datetime
from typing import Any
from uuid import UUID

import msgspec
from django.db.models import QuerySet

from workflows import checks, specs
from workflows.catalog import Catalog, Runnable
from workflows.models import Run, Step
from workflows.runs.caller_tokens import Use
from workflows.runs.intake import RunOptions
from workflows.runs.step_queries import OPEN, has_work_left
from workflows.runs.step_state import state_of
from workflows.runs.undo_paths import UNDO_PLAN, name_of

Spec = specs.Recipe | specs.Workflow
DONE = (Step.Status.COMPLETED, Step.Status.SKIPPED)


def runs_needing(catalog: Catalog, wanted: Collection[Use], since: datetime | None) -> Iterator[tuple[Use, UUID]]:
    """Each of `wanted` with each run that may still need it, among the runs created after `since` if that is given."""
    runs = Run.objects.filter(has_work_left())
    if since:
        runs = runs.filter(created_at__gte=since)
    yield from _fallbacks_in_use(runs, wanted)
    reached_by_start: dict[Any, set[Use]] = {}
    for run in runs.only("name", "as_of", "options", "ended_at").order_by("created_at"):
        options = msgspec.convert(run.options, RunOptions)
        if options.gateway:
            yield from ((use, run.pk) for use in wanted if use == ("agent", options.gateway))
            continue
        starts = _possible_starts(catalog, run, options)
        # Most runs share their definitions, and need no look at their steps.
        key = (run.name, run.as_of, repr(options.draft), *options.skills)
        if key not in reached_by_start:
            reached_by_start[key] = reached_from(catalog, run.as_of, starts)
        if reached_by_start[key].isdisjoint(wanted):
            continue
        statuses = dict(Step.objects.filter(run=run).order_by("attempt").values_list("path", "status"))
        # A step that is behind the run counts for as long as anything in it may be undone.
        statuses |= {path.partition("/")[0]: Step.Status.WAITING for path in statuses if name_of(path) == UNDO_PLAN}
        needed = reached_from(catalog, run.as_of, [_remainder(spec, run, statuses) for spec in starts])
        yield from ((use, run.pk) for use in wanted if use in needed)


def _fallbacks_in_use(runs: QuerySet[Run], wanted: Collection[Use]) -> Iterator[tuple[Use, UUID]]:
    """No definition names the fallback that a step has moved to."""
    steps = Step.objects.filter(run__in=runs, status__in=OPEN, kind__in={kind for kind, _ in wanted})
    for run_id, kind, memo in steps.values_list("run_id", "kind", "memo"):
        use = (kind, state_of(memo).fallback)
        if use in wanted:
            yield use, run_id


def _possible_starts(catalog: Catalog, run: Run, options: RunOptions) -> list[Spec]:
    """The definition that the run carries out, or each one that its caller may still choose."""
    if options.draft:
        return [Runnable(catalog.account, run.name, *options.draft).spec]
    names = [run.name] if run.name else options.skills
    return [catalog.runnable(name, run.as_of).spec for name in names]


def _remainder(spec: Spec, run: Run, statuses: dict[str, str]) -> Spec:
    """A workflow without the top-level steps that are behind the run."""
    if not isinstance(spec, specs.Workflow):
        return spec
    if run.ended_at:
        steps = [step for step in spec.steps if statuses.get(step.id) in OPEN]
    else:
        steps = [step for step in spec.steps if statuses.get(step.id) not in DONE]
    return msgspec.structs.replace(spec, steps=steps)


def reached_from(catalog: Catalog, as_of: int | None, starts: list[Spec]) -> set[Use]:
    """All that these definitions use, directly or through the versions that were live at `as_of`."""
    reached: set[Use] = set()
    pending = list(starts)
    while pending:
        new = checks.uses(pending.pop()) - reached
        reached |= new
        pending += [catalog.runnable(name, as_of).spec for kind, name in new if kind == "definition"]
    return reached
