"""Who calls whom. The sealer counts finished calls for each pair, so the map never reads invocations.

An inbound call joins its caller to the hosted agent or workflow that it reached. An outbound call joins that same
agent or workflow, where its run came in, to the call's target.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import Q, Sum
from django.utils import timezone

from accounts.scope import all_accounts
from audit.models import ENTRY_KINDS, EdgeTally, Invocation
from audit.records import FAILURES
from plumbing.sql import execute, rows_of

Record = Mapping[str, Any]
KEPT = timedelta(days=32)
# Each call is counted in its hour and in its day, so that a month takes few more rows to read than a day.
HOURLY = 1
DAILY = 24
LONGEST_NAME = 200

_KEY = "account_id, hours, start, direction, source, kind, target"
ADD_EDGES = f"""
    INSERT INTO audit_edgetally ({_KEY}, calls, failures)
    SELECT {_KEY}, calls, failures
    FROM {rows_of(EdgeTally, f"{_KEY}, calls, failures")}
    ORDER BY {_KEY}
    ON CONFLICT ({_KEY}) DO UPDATE
    SET calls = audit_edgetally.calls + excluded.calls,
        failures = audit_edgetally.failures + excluded.failures
"""


class Pair(NamedTuple):
    direction: str
    source: str  # empty if it is not known
    kind: str  # of an outbound call's target
    target: str


class Edge(NamedTuple):
    pair: Pair
    calls: int
    failures: int


def add(account_id: int, invocations: Sequence[Record]) -> None:
    entries = _entries_of_runs(invocations)
    calls: Counter[tuple[int, Pair]] = Counter()
    failures: Counter[tuple[int, Pair]] = Counter()
    for invocation in invocations:
        key = (int(invocation["started_at"].timestamp() // 3600), _pair_of(invocation, entries))
        calls[key] += invocation["count"]
        if invocation["status"] in FAILURES:
            failures[key] += invocation["count"]

    rows: dict[tuple[int, int, Pair], dict[str, Any]] = {}
    for (hour, pair), count in calls.items():
        for hours in (HOURLY, DAILY):
            first_hour = hour - hour % hours
            row = rows.setdefault((hours, first_hour, pair), _empty_row(account_id, hours, first_hour, pair))
            row["calls"] += count
            row["failures"] += failures[hour, pair]
    execute(ADD_EDGES, list(rows.values()))


def _empty_row(account_id: int, hours: int, first_hour: int, pair: Pair) -> dict[str, Any]:
    start = datetime.fromtimestamp(first_hour * 3600, UTC)
    return pair._asdict() | {"account_id": account_id, "hours": hours, "start": start, "calls": 0, "failures": 0}


def _pair_of(invocation: Record, entries: Mapping[UUID | None, str]) -> Pair:
    direction = invocation["direction"]
    if direction == Invocation.Direction.OUTBOUND:
        return Pair(direction, entries.get(invocation["run_id"], ""), invocation["kind"], invocation["agent"])
    if not invocation["caller"]:  # A stranger may name any agent, and must not be able to fill the map.
        return Pair(direction, "", "", "")
    return Pair(direction, invocation["caller"][:LONGEST_NAME], "", invocation["agent"])


def _entries_of_runs(invocations: Sequence[Record]) -> dict[UUID | None, str]:
    """Where each run of the outbound calls came in. A short run's inbound call is in the same batch."""
    entries = {}
    wanted = set()
    for invocation in invocations:
        run_id = invocation["run_id"]
        if run_id and invocation["direction"] == Invocation.Direction.OUTBOUND:
            wanted.add(run_id)
        elif run_id and invocation["kind"] in ENTRY_KINDS:
            entries[run_id] = invocation["agent"]
    # With the account in this query, SQLite would read all of the account's calls. The runs are the account's own.
    with all_accounts():
        earlier = Invocation.objects.filter(
            run_id__in=wanted - entries.keys(), direction=Invocation.Direction.INBOUND, kind__in=ENTRY_KINDS
        )
        return entries | dict(earlier.values_list("run_id", "agent"))


def since(start: datetime) -> list[Edge]:
    """The edges of the account in scope, from the hour of `start` on, the busiest first."""
    start = start.astimezone(UTC).replace(minute=0, second=0, microsecond=0)
    midnight = start + timedelta(hours=-start.hour % DAILY)
    in_period = Q(hours=HOURLY, start__gte=start, start__lt=midnight) | Q(hours=DAILY, start__gte=midnight)
    sums = EdgeTally.objects.filter(in_period).values_list(*Pair._fields).annotate(Sum("calls"), Sum("failures"))
    edges = [Edge(Pair(*pair), calls, failures) for *pair, calls, failures in sums]
    return sorted(edges, key=lambda edge: (-edge.calls, edge.pair))


def delete_old() -> None:
    with all_accounts():
        EdgeTally.objects.filter(start__lt=timezone.now() - KEPT).delete()
