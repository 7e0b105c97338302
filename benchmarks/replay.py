"""Replaying past runs against a change."""

import json
import resource
import time
from typing import Any

from benchmarks import work
from benchmarks.load import at_once
from benchmarks.report import Report
from benchmarks.subject import ACCOUNT, Dragoman

RUNS = 1000
CALLERS = 50
MOST_SECONDS = 10
CHANGES = {
    "No run differs": ({"description": "Adds ten."}, "same"),
    "Every run gives another output": ({"output": "{{ steps.s9.output + 1 }}"}, "different"),
}


def _cpu_seconds(dragoman: Dragoman) -> float:
    """Of the commands that have ended, the web process and the database."""
    commands = resource.getrusage(resource.RUSAGE_CHILDREN)
    servers = dragoman.cpu_seconds()
    return commands.ru_utime + commands.ru_stime + servers["web"] + servers["PostgreSQL"]


def _replay(dragoman: Dragoman, change: dict[str, Any], **variables: str) -> dict[str, int]:
    bundle = json.dumps({"workflows": {"ten": work.adding(10) | change}})
    words = ("replay", "ten", "--account", ACCOUNT, "--file", "-", "--last", RUNS, "--json")
    return json.loads(dragoman.attempt(*words, stdin=bundle, **variables).stdout)["counts"]


def replay(report: Report) -> None:
    """`dragoman replay` of 1,000 runs that each made ten calls, from start to exit."""
    with Dragoman(ten=work.adding(10)) as dragoman:
        target = dragoman.target("ten")
        for _ in range(RUNS // CALLERS):
            at_once(target, [work.add_ten] * CALLERS)
        dragoman.wait_until_idle()
        ways = {"": {}, ", through the API": {"DRAGOMAN_URL": dragoman.url, "DRAGOMAN_TOKEN": dragoman.owner_token()}}
        for title, (change, verdict) in CHANGES.items():
            for way, variables in ways.items():
                cpu_before = _cpu_seconds(dragoman)
                started = time.perf_counter()
                counts = _replay(dragoman, change, **variables)
                seconds = time.perf_counter() - started
                assert counts[verdict] == RUNS, counts
                figures = f"{seconds:.1f} s, {_cpu_seconds(dragoman) - cpu_before:.1f} s of processor time"
                report.check(title + way, figures, seconds <= MOST_SECONDS)
