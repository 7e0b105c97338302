"""Prometheus metrics, read from the database at each scrape.

Any web process therefore gives the figures of the whole installation, and calls update no counters.
Every query reads tallies, or a partial index of unfinished work.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from accounts import installation
from accounts.scope import all_accounts
from audit import tallies
from audit.models import Invocation, Total
from audit.usage import reports
from hosted.a2a import push
from plumbing import money
from plumbing.sql import NOW, fetch
from protocol.types import State
from registry.channel_models import OutboxMessage
from registry.channels import sending
from workflows.engine.leases import takeovers

CONTENT_TYPE = CONTENT_TYPE_PLAIN_0_0_4
COUNT_QUEUED_RUNS = f"""
    SELECT count(*) AS queued, {NOW} - min(due_at) AS age_seconds
    FROM workflows_run
    WHERE due_at <= {NOW}
"""
USAGE_LABELS = ("account", "hosted", "caller", "workflow", "kind", "target")
USAGE_COUNTERS = {
    "calls": "Calls to agents, models and MCP servers that have ended.",
    "estimated_calls": "Those whose model did not report its tokens.",
    "unpriced_calls": "Those that completed at a target with no price.",
    "input_tokens": "The tokens that models have read.",
    "output_tokens": "The tokens that models have written.",
}


class Queue(NamedTuple):
    queued: int
    age_seconds: float | None


class InstallationCollector(Collector):
    def collect(self) -> Iterator[Metric]:
        yield from _calls()
        yield from _usage()
        yield from _runs()
        yield from _push()
        yield from _outbox()
        yield GaugeMetricFamily(
            "dragoman_workers",
            "Workers that are alive.",
            installation.workers_alive(),
        )


def exposition() -> bytes:
    with all_accounts():
        return generate_latest(InstallationCollector())


def _calls() -> Iterator[Metric]:
    calls = CounterMetricFamily(
        "dragoman_calls",
        "Calls that have ended.",
        labels=["direction", "status"],
    )
    durations = HistogramMetricFamily(
        "dragoman_call_duration_seconds",
        "How long they took, refusals aside.",
        labels=["direction"],
    )
    all_totals = tallies.totals()
    for direction in Invocation.Direction.values:
        totals = [total for total in all_totals if total.direction == direction]
        for status, count in _count_by_status(totals).items():
            calls.add_metric([direction, status], count)
        accepted = [total for total in totals if total.status != State.REJECTED]
        seconds = sum(total.total_ms for total in accepted) / 1000
        durations.add_metric([direction], _cumulative_buckets(accepted), seconds)
    yield calls
    yield durations


def _count_by_status(totals: list[Total]) -> Counter[str]:
    # These start at 0: a series that appeared with its first failure would hide that from rate().
    always_shown = [State.COMPLETED, State.FAILED, State.REJECTED]
    counts = Counter({state.value: 0 for state in always_shown})
    for total in totals:
        counts[total.status] += total.calls
    return counts


def _cumulative_buckets(totals: list[Total]) -> list[tuple[str, float]]:
    """Each upper bound in seconds, with the number of calls that took no longer."""
    bounds = [str(bound / 1000) for bound in tallies.BOUNDS_MS] + ["+Inf"]
    counts = [0] * len(bounds)
    for total in totals:
        counts[total.bucket] += total.calls
    return list(zip(bounds, accumulate(counts), strict=True))


def _usage() -> Iterator[Metric]:
    counters = {
        name: CounterMetricFamily(f"dragoman_usage_{name}", text, labels=USAGE_LABELS)
        for name, text in USAGE_COUNTERS.items()
    }
    cost = CounterMetricFamily("dragoman_usage_cost", "In each account's own currency.", labels=USAGE_LABELS)
    for total in reports.totals().values("account__slug", *USAGE_LABELS[1:], *USAGE_COUNTERS, "cost_nanos"):
        labels = [total["account__slug"], *(total[name] for name in USAGE_LABELS[1:])]
        cost.add_metric(labels, total["cost_nanos"] / 10**money.PLACES)
        for name, counter in counters.items():
            counter.add_metric(labels, total[name])
    yield from counters.values()
    yield cost


def _runs() -> Iterator[Metric]:
    [queue] = fetch(Queue, COUNT_QUEUED_RUNS)
    yield GaugeMetricFamily(
        "dragoman_queued_runs",
        "Runs that are due and that no worker has taken.",
        queue.queued,
    )
    yield GaugeMetricFamily(
        "dragoman_queue_age_seconds",
        "How long the oldest queued run has waited.",
        queue.age_seconds or 0,
    )
    yield CounterMetricFamily(
        "dragoman_lease_takeovers",
        "Runs taken over from a worker that was lost.",
        takeovers(),
    )


def _push() -> Iterator[Metric]:
    yield GaugeMetricFamily(
        "dragoman_push_backlog",
        "Webhooks that have events still to be delivered.",
        push.backlog().count(),
    )


def _outbox() -> Iterator[Metric]:
    yield GaugeMetricFamily(
        "dragoman_outbox_backlog",
        "Messages and mail that are still to be delivered.",
        sending.backlog().count(),
    )
    yield GaugeMetricFamily(
        "dragoman_outbox_failed",
        "Messages and mail in the outbox that have been given up.",
        OutboxMessage.objects.filter(state=OutboxMessage.State.FAILED).count(),
    )
