"""What schedules and waiting events cost while nothing happens."""

import time

import uvloop

from benchmarks.report import Report
from benchmarks.scale import start_tasks
from benchmarks.subject import ACCOUNT, Dragoman

COUNT = 10_000
MOST_OF_A_CORE = 0.05
LISTEN = {"steps": [{"id": "paid", "event": {"name": "paid", "key": "{{ run.id }}"}, "timeout": "30d"}]}


def _shares_of_a_core(dragoman: Dragoman, seconds: float) -> dict[str, float]:
    dragoman.wait_until_idle()
    time.sleep(5)  # for the audit trail to be sealed
    before = dragoman.cpu_seconds()
    time.sleep(seconds)
    return {part: (used - before[part]) / seconds for part, used in dragoman.cpu_seconds().items()}


def idle(report: Report) -> None:
    """10,000 schedules that are not due, and then also 10,000 runs that wait for an event."""

    def measure(title: str) -> None:
        shares = _shares_of_a_core(dragoman, report.sustained_seconds)
        figures = f"the worker {shares['worker']:.1%} of a core, PostgreSQL {shares['PostgreSQL']:.1%}"
        report.check(title, figures, shares["worker"] < MOST_OF_A_CORE)

    with Dragoman(listen=LISTEN) as dragoman:
        measure("With neither")
        schedule = {"schedule": "0 0 29 2 *", "timezone": "Europe/Paris", "run": "echo"}
        dragoman.apply(ACCOUNT, {"triggers": {f"schedule{number}": schedule for number in range(COUNT)}})
        assert dragoman.sql("SELECT count(due_at) FROM hosted_trigger") == COUNT
        measure("With the schedules")
        uvloop.run(start_tasks(dragoman.target("listen"), COUNT))
        measure("With the waiting runs too")
        assert dragoman.sql("SELECT count(*) FROM workflows_eventwait") == COUNT
