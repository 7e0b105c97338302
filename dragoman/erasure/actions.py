"""Erasing on an owner's request. The admin, the API and the command all call `erase`."""

from collections import Counter
from uuid import UUID

from django.template.defaultfilters import pluralize

from accounts.roles import Actor, Right
from audit import changes
from dragoman.erasure import runs
from dragoman.erasure.finding import find
from dragoman.erasure.places import PLACES
from dragoman.erasure.selection import Selection
from dragoman.erasure.subjects import ErasureReport, FoundRun, Subject
from plumbing.database import empty_write_ahead_log
from workflows.engine.worker import Worker
from workflows.models import Run

WAIT_SECONDS = 10  # for workers to stop the unfinished runs
RUNS_LISTED = 50
LOGGED_KIND = "data"


def erase(
    actor: Actor, subject: Subject, *, dry_run: bool = False, force: bool = False, as_worker: bool = False
) -> ErasureReport:
    """Erase what the account holds about a subject. It is safe to repeat.

    With `force`, a run that has not stopped in time is erased too, and the rest of its `undo` never runs.
    With `as_worker`, this process itself does the work that the canceled runs have left.
    """
    actor.require(Right.ERASE)
    selection = find(subject)
    report = _describe(selection, dry_run)
    if dry_run or not report.counts:
        return report

    # The change comes first, so that nothing is ever erased without it.
    logged = report.counts | {"unfinished_runs": report.unfinished_runs, "forced": force}
    erasure = changes.log_action(actor, "erased", LOGGED_KIND, subject.logged_name, after=logged)
    report.change = erasure.pk
    for batch in selection.run_batches():
        runs.mark(batch, erasure.pk)
    _stop_runs(selection, force, as_worker)
    for place in PLACES:
        place.erase_rows(selection, erasure)
    runs.erase_stopped(actor.account.pk)
    report.pending = _finish(selection)
    empty_write_ahead_log()
    return report


def _describe(selection: Selection, dry_run: bool) -> ErasureReport:
    counts: Counter[str] = Counter()
    for place in PLACES:
        counts[place.name] += place.count(selection)

    unfinished = 0
    newest: list[FoundRun] = []
    for batch in selection.run_batches():
        found = Run.objects.by_keys(pk__in=batch, erased_at=None)
        unfinished += found.filter(ended_at=None).count()
        newest += [FoundRun(*run) for run in found.values_list(*FoundRun.__struct_fields__)]
        newest = sorted(newest, key=lambda run: run.created_at, reverse=True)[:RUNS_LISTED]

    stays = [f"The text stays {where} ({count} record{pluralize(count)})." for where, count in selection.stays.items()]
    if selection.unreadable:
        stays.append(
            f"Stored values that are damaged or lack their key, and were not searched: {selection.unreadable}."
        )
    return ErasureReport(dry_run=dry_run, counts=dict(+counts), unfinished_runs=unfinished, runs=newest, stays=stays)


def _stop_runs(selection: Selection, force: bool, as_worker: bool) -> None:
    runs.cancel_marked()
    if as_worker:
        due = runs.marked().filter(runs.has_work(), leased=False).values_list("pk", flat=True)
        for run_id in selection.run_ids.intersection(due):
            _advance(run_id)
    runs.wait_for_workers(selection.run_ids, WAIT_SECONDS)
    if force:
        for batch in selection.run_batches():
            runs.abandon(batch)


def _advance(run_id: UUID) -> None:
    worker = Worker(only=run_id).start()
    try:
        runs.wait_for_workers({run_id}, WAIT_SECONDS, for_webhooks=False)
    finally:
        worker.stop()


def _finish(selection: Selection) -> list[str]:
    """Erase what belongs to runs that have no row, and say what is left to workers."""
    waiting: list[UUID] = []
    objects_left = 0
    for batch in selection.run_batches():
        waiting += runs.marked_among(batch).values_list("pk", flat=True)
        stored = Run.objects.by_keys(pk__in=batch).values_list("pk", flat=True)
        runs.erase_parts(sorted(set(batch).difference(stored)))
        objects_left += runs.delete_objects(batch)

    pending = [
        f"The run {run_id} is canceled, and is erased once a worker has stopped it and finished its undo."
        for run_id in waiting[:RUNS_LISTED]
    ]
    if len(waiting) > RUNS_LISTED:
        pending.append(f"So are {len(waiting) - RUNS_LISTED} more.")
    if objects_left:
        pending.append(f"The payload store is down. Objects that a worker deletes when it is back: {objects_left}.")
    return pending
