"""Prometheus metrics, read from the database at each scrape.

So any web process gives the figures of the whole installation, and a call counts nothing as it goes. Every query
reads tallies, or a partial index of unfinished work.
"""

from collections.abc import Iterator

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from accounts import installation
from accounts.database import NOW, execute
from accounts.scope import all_accounts
from hosted import push

CONTENT_TYPE = CONTENT_TYPE_PLAIN_0_0_4


class Installation(Collector):
    def collect(self) -> Iterator[Metric]:
        yield from _runs()
        yield from _push()
        yield GaugeMetricFamily("dragoman_workers", "Workers that are alive.", installation.workers_alive())


def exposition() -> bytes:
    with all_accounts():
        return generate_latest(Installation())


def _runs() -> Iterator[Metric]:
    [(queued, age)] = execute(f"SELECT count(*), {NOW} - min(due_at) FROM workflows_run WHERE due_at <= {NOW}")
    yield GaugeMetricFamily("dragoman_queued_runs", "Runs that are due and that no worker has taken.", queued)
    yield GaugeMetricFamily("dragoman_queue_age_seconds", "How long the oldest of those has waited.", age or 0)


def _push() -> Iterator[Metric]:
    behind = push.backlog().count()
    yield GaugeMetricFamily("dragoman_push_backlog", "Webhooks that have events still to be delivered.", behind)
