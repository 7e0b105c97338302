"""Applying a bundle, which is the only way that configuration changes.

The admin and the API change one object by applying a bundle that holds only that object.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import timedelta
from itertools import chain, groupby
from typing import Any

from django.db import transaction
from django.utils import timezone

from accounts.roles import Actor, Right
from audit import changes
from audit.models import Change
from dragoman.bundles import sections
from dragoman.bundles.format import entry_of, stored_objects
from dragoman.bundles.plan import Place, Plan
from dragoman.bundles.proposal import TestResults
from plumbing.errors import Conflict, Invalid

MAX_ATTEMPTS = 8
# A run gets its time from another process's clock, and before it is committed.
CLOCK_MARGIN = timedelta(minutes=1)


class TestsFailed(Invalid):
    __test__ = False  # pytest would take it for a class of tests.


def apply(
    actor: Actor,
    bundle: Any,
    *,
    dry_run: bool = False,
    prune: bool = False,
    force: bool = False,
    remove: Collection[Place] = (),
) -> list[Change]:
    """Change all that the bundle names, or nothing.

    This may fetch cards and run tests, so do not call it in a transaction. A bundle that depends on
    what is stored is given as a function, which is called again if the account changes meanwhile.
    `prune` removes what the bundle leaves out, and `force` releases recipes whose tests fail.
    """
    actor.require(Right.BUILD)
    # Tests make real calls, so a later attempt must not repeat them.
    test_results: TestResults = {}
    for _ in range(MAX_ATTEMPTS):
        planned_at = timezone.now()
        plan = Plan(actor, bundle, remove, prune)
        plan.test(test_results, only_pure=dry_run)
        failed_tests = plan.proposal.failed_tests
        if failed_tests and not force:
            raise TestsFailed(*dict.fromkeys(chain.from_iterable(failed_tests.values())))
        with transaction.atomic():
            if changes.lock_account(actor.account.pk).revision == plan.revision:
                # Starting a run does not change the revision, so new runs are checked here.
                plan.check_unfinished_runs(since=planned_at - CLOCK_MARGIN)
                logged = [change for change in _store(actor, plan) if change]
                transaction.set_rollback(dry_run)
                return logged
    raise Conflict("The account keeps changing while this is being checked. Try again.")


def apply_entry(actor: Actor, section: str, name: str, entry: Any, **options: bool) -> list[Change]:
    """Create or change one object. The paths of its problems are relative to its entry."""

    def bundle() -> Any:
        sections.BY_NAME[section].check_single_entry(name)
        return {section: {name: entry}}

    with _paths_relative_to(section, name):
        return apply(actor, bundle, **options)  # type: ignore[arg-type]


def apply_caller(actor: Actor, hosted: str, name: str, entry: Any) -> list[Change]:
    """Create or change one caller, and leave the rest of its hosted agent as it is."""

    def bundle() -> Any:
        agent = stored_objects("hosted").filter(name=hosted).first()
        if agent is None:
            raise Conflict(f"The hosted agent {hosted} has been removed.")
        agent_entry = entry_of(agent)
        agent_entry["callers"] = agent_entry.get("callers", {}) | {name: entry}
        return {"hosted": {hosted: agent_entry}}

    with _paths_relative_to("hosted", hosted, "callers", name):
        return apply(actor, bundle)


def switch(actor: Actor, section: str, name: str, *, enabled: bool) -> list[Change]:
    """Set or clear `enabled: false` in one entry, and leave the rest of it as it is."""

    def bundle() -> Any:
        obj = stored_objects(section).filter(name=name).first()
        if obj is None:
            raise Conflict(f"{name} has been removed.")
        entry = entry_of(obj) | {"enabled": False}
        if enabled:
            del entry["enabled"]
        return {section: {name: entry}}

    with _paths_relative_to(section, name):
        return apply(actor, bundle)


@contextmanager
def _paths_relative_to(*top: str) -> Iterator[None]:
    try:
        yield
    except Invalid as error:
        problems = [problem.seen_from(*top) for problem in error.problems]
        raise type(error)(*problems) from error.__cause__


def remove(actor: Actor, section: str, name: str) -> list[Change]:
    try:
        return apply(actor, {}, remove=[(section, name)])
    except Invalid as error:  # The only possible problem is that something still uses the object.
        raise Conflict(*error.problems) from None


def _store(actor: Actor, plan: Plan) -> Iterator[Change | None]:
    pruned = set(plan.pruned)
    groups = groupby(plan.removed, lambda place: (place[0], place in pruned))
    for (section_name, is_pruned), places in groups:
        names = [name for _, name in places]
        yield from sections.BY_NAME[section_name].remove(actor, names, is_pruned=is_pruned)
    for section in sections.ALL:
        yield from section.store(plan.proposal)
