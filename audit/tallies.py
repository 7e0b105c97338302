"""Counts of finished calls. The sealer keeps them, so charts and metrics never read invocations."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from django.utils import timezone

from audit.models import Tally, Total, milliseconds_between
from audit.records import FAILURES
from plumbing.sql import execute, rows_of
from protocol.types import State

# The upper bound of each latency bucket. One more bucket holds all slower calls.
BOUNDS_MS = (
    *(step * 10**power for power in range(5) for step in (2, 3, 4, 5, 7, 10, 12, 15)),
    300_000,
    3_600_000,
)
HOUR = timedelta(hours=1)
HOUR_SECONDS = 3600

# ORDER BY makes concurrent sealers lock rows in the same order, so that they cannot deadlock.
ADD_TALLIES = f"""
    INSERT INTO audit_tally (account_id, hour, direction, status, bucket, calls, total_ms)
    SELECT account_id, hour, direction, status, bucket, calls, total_ms
    FROM {rows_of(Tally, "account_id, hour, direction, status, bucket, calls, total_ms")}
    ORDER BY account_id, hour, direction, status, bucket
    ON CONFLICT (account_id, hour, direction, status, bucket) DO UPDATE
    SET calls = audit_tally.calls + excluded.calls,
        total_ms = audit_tally.total_ms + excluded.total_ms
"""

ADD_TOTALS = f"""
    INSERT INTO audit_total (direction, status, bucket, calls, total_ms)
    SELECT direction, status, bucket, SUM(calls), SUM(total_ms)
    FROM {rows_of(Total, "direction, status, bucket, calls, total_ms")}
    GROUP BY direction, status, bucket
    ORDER BY direction, status, bucket
    ON CONFLICT (direction, status, bucket) DO UPDATE
    SET calls = audit_total.calls + excluded.calls,
        total_ms = audit_total.total_ms + excluded.total_ms
"""


def add(account_id: int, invocations: Iterable[Mapping[str, Any]]) -> None:
    """Add finished invocations to the account's tallies and to the installation's totals."""
    rows: dict[tuple[float, str, str, int], dict[str, Any]] = {}
    for invocation in invocations:
        started_at = invocation["started_at"]
        duration_ms = 0  # a summary of several refusals has no duration
        if invocation["count"] == 1:
            duration_ms = milliseconds_between(started_at, invocation["ended_at"])
        hour = started_at.timestamp() // HOUR_SECONDS
        bucket = bisect_left(BOUNDS_MS, duration_ms)
        key = (hour, invocation["direction"], invocation["status"], bucket)
        if key not in rows:
            rows[key] = _empty_row(account_id, *key)
        row = rows[key]
        row["calls"] += invocation["count"]
        row["total_ms"] += duration_ms
    execute(ADD_TALLIES, list(rows.values()))
    execute(ADD_TOTALS, list(rows.values()))


def _empty_row(account_id: int, hour: float, direction: str, status: str, bucket: int) -> dict[str, Any]:
    return {
        "account_id": account_id,
        "hour": datetime.fromtimestamp(hour * HOUR_SECONDS, UTC),
        "direction": direction,
        "status": status,
        "bucket": bucket,
        "calls": 0,
        "total_ms": 0,
    }


class Point(NamedTuple):
    """One step of a chart. The latencies are estimates, and None if no call was carried out."""

    start: datetime
    calls: int
    failures: int
    median_ms: int | None
    p95_ms: int | None


def series(since: datetime, step: timedelta = HOUR, direction: str | None = None) -> list[Point]:
    """The calls of the account in scope, from the hour of `since` on. `step` is in whole hours."""
    start = since.astimezone(UTC).replace(minute=0, second=0, microsecond=0)
    tallies = Tally.objects.filter(hour__gte=start)
    if direction:
        tallies = tallies.filter(direction=direction)
    by_step: defaultdict[int, list[Tally]] = defaultdict(list)
    for tally in tallies:
        by_step[(tally.hour - start) // step].append(tally)
    step_count = (timezone.now() - start) // step + 1
    return [_point(start + index * step, by_step[index]) for index in range(step_count)]


def _point(start: datetime, tallies: list[Tally]) -> Point:
    # Refusals are left out of the latency, which a flood of them would make look better.
    carried_out = [tally for tally in tallies if tally.status != State.REJECTED]
    return Point(
        start=start,
        calls=sum(tally.calls for tally in tallies),
        failures=sum(tally.calls for tally in tallies if tally.status in FAILURES),
        median_ms=_quantile(carried_out, 0.5),
        p95_ms=_quantile(carried_out, 0.95),
    )


def _quantile(tallies: list[Tally], share: float) -> int | None:
    """Estimate a quantile of the latency as the mean of the bucket that it falls in."""
    calls: Counter[int] = Counter()
    total_ms: Counter[int] = Counter()
    for tally in tallies:
        calls[tally.bucket] += tally.calls
        total_ms[tally.bucket] += tally.total_ms
    remaining = share * calls.total()
    for bucket in sorted(calls):
        remaining -= calls[bucket]
        if remaining <= 0:
            return round(total_ms[bucket] / calls[bucket])
    return None


def totals() -> list[Total]:
    """The calls of all accounts since the installation was made. Buckets are not cumulative."""
    return list(Total.objects.order_by("direction", "status", "bucket"))
