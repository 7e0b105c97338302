"""What a change would have done to past runs. Each run is rehearsed both as it was and as it would be."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple
from uuid import UUID

import msgspec
from msgspec import Struct

from accounts.roles import Actor, Right
from audit import changes
from plumbing import cpu
from plumbing.json_text import dumps, encode
from protocol.types import TERMINAL, State
from workflows import checks
from workflows.catalog import Catalog, Runnable
from workflows.definitions import users_at_any_depth
from workflows.models import Run
from workflows.rehearsals.recordings import RecordedScript, Recording, Take, recordings_of
from workflows.rehearsals.rehearsal import Definitions, Unanswered, Visit
from workflows.runs.intake import RunOptions
from workflows.runs.outcomes import Failure, Outcome
from workflows.runs.undo_paths import owner_of, path_and_owners
from workflows.steps.wait import WaitStep

DEFAULT_RUNS = 200
MAX_RUNS = 10_000
REPLAYED_STATES = TERMINAL - {State.CANCELED}
LARGEST_SHOWN_BYTES = 20_000
MOST_PARTS_SHOWN = 20  # of a value that is larger
_NOT_PART_OF_A_CALL = {"description": "", "examples": [], "tags": [], "tests": []}


class Verdict(StrEnum):
    SAME = "same"
    DIFFERENT = "different"
    UNANSWERED = "unanswered"  # the change leads to a call that the record cannot answer
    UNUSABLE = "unusable"  # the record cannot be replayed, whatever the change


class Difference(Struct):
    effect: str  # completes "This run would now ...". Runs with the same effect are counted together
    path: str = ""  # of the step
    before: Any = None
    after: Any = None

    def __post_init__(self) -> None:
        self.before = _abridged(self.before)
        self.after = _abridged(self.after)


def _abridged(value: Any) -> Any:
    """The value with a digest in place of each large part. A report would otherwise hold every run's files."""
    encoded = encode(value)
    if len(encoded) <= LARGEST_SHOWN_BYTES:
        return value
    if isinstance(value, dict) and len(value) <= MOST_PARTS_SHOWN:
        return {key: _abridged(part) for key, part in value.items()}
    if isinstance(value, list) and len(value) <= MOST_PARTS_SHOWN:
        return [_abridged(part) for part in value]
    return f"({len(encoded)} bytes, with the digest {hashlib.sha256(encoded).hexdigest()[:12]})"


class Comparison(Struct):
    run_id: UUID
    name: str
    verdict: Verdict
    differences: list[Difference] = []


class Group(NamedTuple):
    sentence: str
    verdict: Verdict
    runs: list[Comparison]
    effect: str


@dataclass
class Report:
    name: str
    comparisons: list[Comparison] = field(default_factory=list)

    def count(self, verdict: Verdict) -> int:
        return sum(comparison.verdict == verdict for comparison in self.comparisons)

    @property
    def has_differences(self) -> bool:
        return bool(self.count(Verdict.DIFFERENT) or self.count(Verdict.UNANSWERED))

    def groups(self) -> list[Group]:
        """The runs by what would happen to them, the most common first. A run may be in several groups."""
        by_effect = defaultdict(list)
        for comparison in self.comparisons:
            for effect in dict.fromkeys(difference.effect for difference in comparison.differences):
                by_effect[comparison.verdict, effect].append(comparison)
        groups = []
        for (verdict, effect), runs in by_effect.items():
            verb = "" if verdict == Verdict.UNUSABLE else "would now "
            sentence = f"{len(runs)} of {len(self.comparisons)} runs {verb}{effect}"
            groups.append(Group(sentence, verdict, runs, effect))
        return sorted(groups, key=lambda group: (list(Verdict).index(group.verdict), -len(group.runs)))


def replay(
    actor: Actor, catalog: Catalog, name: str, changed: Mapping[str, Runnable], last: int = DEFAULT_RUNS
) -> Report:
    """Compare the last runs that used the definition `name` with what they would do if `changed` were released."""
    runs = _recent_runs(catalog, name, min(last, MAX_RUNS))
    report = Report(name, compare_runs(actor, catalog, runs, changed))
    changes.log_action(actor, "replayed", "runs", name, after={"runs": len(report.comparisons)})
    return report


def compare_runs(actor: Actor, catalog: Catalog, runs: list[Run], changed: Mapping[str, Runnable]) -> list[Comparison]:
    actor.require(Right.READ_PAYLOADS)
    comparisons = []
    for run, recording in recordings_of(runs):
        cpu.take_turn()
        comparisons.append(_compare(catalog, changed, run, recording))
    return comparisons


def _recent_runs(catalog: Catalog, name: str, last: int) -> list[Run]:
    """A canceled run is left out, since it did not run its course, and so is a trial of a draft."""
    ended = Run.objects.filter(name__in=users_at_any_depth(catalog, {name}), state__in=REPLAYED_STATES)
    runs = []
    for run in ended.filter(erasure=None).order_by("-created_at").iterator():
        if msgspec.convert(run.options, RunOptions).draft is None:
            runs.append(run)
        if len(runs) == last:
            break
    return runs


def _compare(catalog: Catalog, changed: Mapping[str, Runnable], run: Run, recording: Recording | None) -> Comparison:
    if recording is None:
        return Comparison(run.pk, run.name, Verdict.UNUSABLE, [Difference("have lost their payloads")])
    before = recording.as_it_was(catalog)
    if not before.is_true_to(run):
        return Comparison(run.pk, run.name, Verdict.UNUSABLE, [Difference("cannot be rebuilt from their record")])

    def definitions(name: str) -> Runnable:
        if name in changed:
            return changed[name]
        # The skills that a caller chose among may include one that has since been removed.
        return catalog.runnable(name, None if name in catalog.versions else run.as_of)

    script = _SameCallsOnly(recording, before, definitions)
    after = recording.rehearse(catalog, definitions, script)
    differences = list(_path_differences(before, after))
    if after.unanswered:
        differences.append(script.mismatch or _never_made(after.unanswered, after))
        return Comparison(run.pk, run.name, Verdict.UNANSWERED, differences)
    if isinstance(after.result, Failure) and after.result.state == State.CANCELED:
        differences.append(Difference("finish a call that was cut short"))
        return Comparison(run.pk, run.name, Verdict.UNANSWERED, differences)
    differences += _result_differences(before.result, after.result)
    return Comparison(run.pk, run.name, Verdict.DIFFERENT if differences else Verdict.SAME, differences)


class _SameCallsOnly(RecordedScript):
    """A recorded answer is good only for the same call. A person's answer is kept even if the wording changes."""

    def __init__(self, recording: Recording, before: Take, definitions: Definitions) -> None:
        super().__init__(recording)
        self._before = before.visits
        self._definitions_before = before.rehearsal.runnable
        self._definitions = definitions
        self.mismatch: Difference | None = None

    def answer(self, visit: Visit) -> Outcome:
        earlier = self._before.get(visit.path)
        if earlier:
            self.mismatch = self._mismatch(earlier, visit)
            if self.mismatch:
                raise Unanswered(visit.path, self.mismatch.effect)
        return super().answer(visit)

    def _mismatch(self, earlier: Visit, visit: Visit) -> Difference | None:
        if _target(earlier) != _target(visit):
            return Difference(f"call something else at {visit.key}", visit.path, _target(earlier), _target(visit))
        is_to_a_person = visit.step and visit.step.is_to_a_person
        if not is_to_a_person and not _is_same(earlier.sent, visit.sent):
            return Difference(f"send {visit.key} another input", visit.path, earlier.sent, visit.sent)
        if earlier.runnable and visit.runnable and earlier.passed_on != visit.passed_on:
            return Difference(f"send {visit.key} another message", visit.path, earlier.passed_on, visit.passed_on)
        if visit.runnable:
            then = _behaviour(self._definitions_before, visit.runnable.name)
            if repr(then) != repr(_behaviour(self._definitions, visit.runnable.name)):  # in which true is not 1
                return Difference(
                    f"make another call at {visit.key}, since {visit.runnable.name} has changed", visit.path
                )
        return None


def _target(visit: Visit) -> list[str]:
    if visit.step is None:
        return []
    return [visit.step.key, *(reference.name for reference in visit.step.references())]


def _behaviour(definitions: Definitions, name: str) -> list[Any]:
    """A recipe and its tools, without what changes no call. A tool's description does, since a model reads it."""
    names = [name]
    for each in names:
        used = sorted(used for kind, used in checks.uses(definitions(each).spec) if kind == "definition")
        names += [other for other in used if other not in names]
    own = msgspec.structs.replace(definitions(name).spec, **_NOT_PART_OF_A_CALL)
    return [own, *(msgspec.structs.replace(definitions(tool).spec, tests=[]) for tool in names[1:])]


def _is_same(one: Any, other: Any) -> bool:
    """Whether two values are the same in JSON, where true is not 1. The order of keys does not count."""
    return one == other and (dumps(one) == dumps(other) or _sorted_json(one) == _sorted_json(other))


def _sorted_json(value: Any) -> bytes:
    return msgspec.json.encode(value, order="sorted")


def _never_made(error: Unanswered, after: Take) -> Difference:
    visit = after.visits.get(error.path)
    if visit is None:
        return Difference("ask a question that they never asked", error.path)
    return Difference(f"run {visit.key}, which they never did", visit.path, after=visit.sent)


def _matters(visit: Visit) -> bool:
    """A step that only computes shows in what follows from it, so adding or renaming one is no difference."""
    return visit.is_answered or isinstance(visit.step, WaitStep)


def _path_differences(before: Take, after: Take) -> Iterator[Difference]:
    visits_before = {path: visit for path, visit in before.visits.items() if _matters(visit)}
    visits_after = {path: visit for path, visit in after.visits.items() if _matters(visit)}
    stopped_at = after.unanswered.path if after.unanswered else None
    for path, visit in visits_after.items():
        if path != stopped_at:
            yield from _step_differences(visits_before.get(path), visit)
    yield from _order_differences(before, after, visits_before.keys() & visits_after.keys())
    passed = list(before.visits)
    if stopped_at is not None:  # of what the rehearsal did not reach, only what it passed by is known
        passed = passed[: _position(passed, stopped_at)]
    for path in passed:
        if path in visits_before and path not in visits_after:
            yield Difference(f"skip {visits_before[path].key}", path, before=visits_before[path].sent)


def _step_differences(earlier: Visit | None, visit: Visit) -> Iterator[Difference]:
    if earlier and earlier.is_answered != visit.is_answered:  # a timer has taken the place of a call
        yield Difference(f"skip {earlier.key}", visit.path, earlier.sent, visit.sent)
    elif earlier is None:
        yield Difference(f"run {visit.key}", visit.path, after=visit.sent)
    elif not _is_same(earlier.sent, visit.sent):
        verb = "say something else" if visit.is_answered else "wait another time"
        yield Difference(f"{verb} at {visit.key}", visit.path, earlier.sent, visit.sent)
    if earlier and earlier.is_answered and visit.is_answered and earlier.step and visit.step:
        then = earlier.step.terms()
        now = visit.step.terms()
        if not _is_same(then, now):
            yield Difference(f"ask on other terms at {visit.key}", visit.path, then, now)


def _order_differences(before: Take, after: Take, shared: set[str]) -> Iterator[Difference]:
    """The first change of order in each list of steps. Branches and iterations have no order among themselves."""
    paths = {owner for path in shared for owner in path_and_owners(path)}
    visits_before = before.visits
    visits_after = after.visits
    paths &= visits_before.keys() & visits_after.keys()
    lists_before = _lists_of_steps(visits_before, paths)
    for owner, now in _lists_of_steps(visits_after, paths).items():
        then = lists_before[owner]
        for earlier, visit in zip(then, now, strict=True):
            if earlier.path != visit.path:
                orders = [each.key for each in then], [each.key for each in now]
                yield Difference(f"run {visit.key} before {earlier.key}", visit.path, *orders)
                break


def _lists_of_steps(visits: dict[str, Visit], paths: set[str]) -> dict[str, list[Visit]]:
    """The visits with these paths in the order that they began, by the path of the list that holds their steps."""
    lists = defaultdict(list)
    for path, visit in visits.items():
        if path in paths:
            lists[owner_of(path)].append(visit)
    return lists


def _position(paths: list[str], path: str) -> int:
    return paths.index(path) if path in paths else 0


def _result_differences(before: Outcome | Failure | None, after: Outcome | Failure | None) -> Iterator[Difference]:
    then = _shown(before)
    now = _shown(after)
    if isinstance(after, Failure):
        if not isinstance(before, Failure) or before.code != after.code:
            yield Difference(f"fail with {after.code}", after.step, then, now)
        elif (before.public or after.public) and before.message != after.message:
            yield Difference("tell their caller another reason for failing", after.step, then, now)
    elif isinstance(before, Failure):
        yield Difference("succeed", before.step, then, now)
    elif not _is_same(then, now):
        yield Difference("give another output", "", then, now)


def _shown(result: Outcome | Failure | None) -> dict[str, Any]:
    if isinstance(result, Failure):
        return {"error": {"code": result.code, "message": result.message}}
    assert result
    extras = {"text": result.text, "files": result.files}
    return {"output": result.output} | {key: value for key, value in extras.items() if value and value != result.output}
