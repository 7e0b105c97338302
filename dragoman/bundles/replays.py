"""Replaying past runs against a draft or a bundle, and the report that the API and the command give."""

from collections.abc import Iterable
from typing import Any, Literal
from uuid import UUID

from msgspec import Struct

from accounts.roles import Actor, Right
from dragoman.bundles import offline
from dragoman.bundles.proposal import Proposal
from plumbing import yaml_io
from plumbing.errors import Invalid, NotFound
from plumbing.validation import quote, suggest
from workflows.catalog import Runnable
from workflows.definitions import users_at_any_depth
from workflows.models import Definition, Run
from workflows.rehearsals import replay as engine
from workflows.rehearsals.replay import MAX_RUNS, REPLAYED_STATES, Comparison, Group, Verdict

Against = Literal["bundle", "draft", "live"]

RUNS_WITH_DIFFS = 10  # in each group
DIFFS_FOR_A_RUN = 5  # A step in a loop may differ thousands of times.


class StepDiff(Struct):
    """A unified diff of what a step is sent. If `step` is empty, it is of the run's result."""

    step: str
    diff: str


class ReplayedRun(Struct):
    """Only the first ten runs of a group have `diffs`."""

    id: UUID
    name: str
    diffs: list[StepDiff]


class ReplayGroup(Struct):
    """The runs on which a change has one effect, newest first. A run may be in several groups."""

    sentence: str
    verdict: Verdict
    runs: list[ReplayedRun]


class ReplayReport(Struct):
    """`counts` has the number of runs with each verdict. `differs` says whether any is different or unanswered."""

    name: str
    against: Against
    total: int
    counts: dict[Verdict, int]
    differs: bool
    groups: list[ReplayGroup]


class Effect(Struct):
    """One way in which a change would alter one run."""

    sentence: str
    diffs: list[StepDiff]


def replay(actor: Actor, name: str, bundle: Any, last: int, runs_with_diffs: int = RUNS_WITH_DIFFS) -> ReplayReport:
    """Replay the last runs that used `name`. With no bundle, use its draft, or else its live version."""
    actor.require(Right.BUILD)
    if last > MAX_RUNS:
        raise Invalid(f"A replay takes at most {MAX_RUNS} runs.")
    against: Against = "bundle"
    if bundle is None:
        bundle = _draft_bundle(name)
        against = "draft" if bundle else "live"
    proposal = offline.propose(actor, bundle)
    if against == "bundle":
        _check_relevance(proposal, name)

    report = engine.replay(actor, proposal.before, name, _changed_in(proposal), last)
    return ReplayReport(
        name=name,
        against=against,
        total=len(report.comparisons),
        counts={verdict: report.count(verdict) for verdict in Verdict},
        differs=report.has_differences,
        groups=[_shown_group(group, runs_with_diffs) for group in report.groups()],
    )


def replay_one(actor: Actor, run: Run, bundle: Any) -> list[Effect]:
    """Every effect that a bundle would have on one run."""
    if run.state not in REPLAYED_STATES or not run.name:
        raise Invalid("Only a recipe's or a workflow's run that has completed or failed can be replayed.")
    proposal = offline.propose(actor, bundle)
    [comparison] = engine.compare_runs(actor, proposal.before, [run], _changed_in(proposal))
    if comparison.verdict == Verdict.UNUSABLE:
        return [Effect("It cannot be replayed", [])]
    effects = dict.fromkeys(difference.effect for difference in comparison.differences)
    return [Effect(f"Would now {effect}", _diffs(comparison, effect)) for effect in effects]


def _changed_in(proposal: Proposal) -> dict[str, Runnable]:
    after = proposal.after
    return {name: after.runnable(name) for name, version in after.versions.items() if version.pk is None}


def _draft_bundle(name: str) -> dict[str, Any]:
    """A bundle that holds the draft. It is empty if there is no draft."""
    definition = Definition.objects.filter(name=name).first()
    if definition is None:
        raise _not_found(name, Definition.objects.values_list("name", flat=True))
    if isinstance(definition.draft, str):
        raise Invalid(f"The draft of {name} is not valid YAML. Mend it in the editor.")
    return {} if definition.draft is None else {f"{definition.kind}s": {name: definition.draft}}


def _not_found(name: str, names: Iterable[str]) -> NotFound:
    return NotFound(f"There is no recipe or workflow named {quote(name)}.{suggest(name, names)}")


def _check_relevance(proposal: Proposal, name: str) -> None:
    """With the wrong file, every run would be the same, which would pass for a safe change."""
    after = proposal.after
    if name not in after.versions:
        raise _not_found(name, after.versions)
    listed = {*proposal.entries["recipes"], *proposal.entries["workflows"]}
    if name not in users_at_any_depth(after, listed):
        raise Invalid(f"The bundle holds neither {name} nor a recipe or workflow that it uses.")


def _shown_group(group: Group, runs_with_diffs: int) -> ReplayGroup:
    runs = []
    for position, comparison in enumerate(group.runs):
        diffs = _diffs(comparison, group.effect) if position < runs_with_diffs else []
        runs.append(ReplayedRun(comparison.run_id, comparison.name, diffs))
    return ReplayGroup(group.sentence, group.verdict, runs)


def _diffs(comparison: Comparison, effect: str) -> list[StepDiff]:
    differences = [difference for difference in comparison.differences if difference.effect == effect]
    diffs = [StepDiff(each.path, yaml_io.diff(each.before, each.after)) for each in differences[:DIFFS_FOR_A_RUN]]
    return [diff for diff in diffs if diff.diff]
