"""How long one account's small calls take while another account works as hard as the limits allow."""

import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import httpx

from benchmarks import peers, work
from benchmarks.load import CALLERS, Connection, Work, at_once, measure, message, once
from benchmarks.probe import Probe
from benchmarks.report import Report, Requirement
from benchmarks.subject import ACCOUNT, Dragoman

NEIGHBOUR = "neighbour"
SMALL_CALL = Requirement(1000, 100, " ms")
LOOP_MEMORY = Requirement(600, 300, " MB")
SLOW_CALLS_PER_ACCOUNT = 1000
COPY_TEXT = {"id": "copy", "set": "{{ item }} {{ input.text }}"}
COPYING_LOOP = {"steps": [{"id": "each", "for_each": {"items": "{{ input.numbers }}", "steps": [COPY_TEXT]}}]}


@contextmanager
def _timing_neighbour(report: Report, dragoman: Dragoman, title: str) -> Iterator[None]:
    """Time another account's small calls while the block runs, and judge their 99th percentile."""
    dragoman.add_account(NEIGHBOUR)
    with Probe(dragoman.target("echo", NEIGHBOUR)) as probe:
        yield
    if probe.errors:
        report.check(title, f"{len(probe.errors)} small calls failed, the first with {probe.errors[0]}", False)
        return
    timings = probe.timings
    figures = f"{timings.p99_ms:.0f} ms, with a median of {timings.median_ms:.0f} ms over {timings.count} calls"
    report.judge(title, figures, timings.p99_ms, SMALL_CALL)


def _repeat(action: Callable[[], object], seconds: float) -> None:
    deadline = time.perf_counter() + seconds
    while time.perf_counter() < deadline:
        action()


def _sustained_calls(report: Report, title: str, agent: str, job: Work) -> None:
    with Dragoman(ten=work.adding(10)) as dragoman:
        target = dragoman.target(agent)
        with _timing_neighbour(report, dragoman, title):
            measure(target, job, CALLERS, report.sustained_seconds)


def _large_files(report: Report, title: str) -> None:
    with (
        peers.trivial_agent() as agent,
        Dragoman(agents={"trivial": {"card": agent.url}}, relay=work.RELAY) as dragoman,
    ):
        target = dragoman.target("relay")
        with _timing_neighbour(report, dragoman, title):
            _repeat(lambda: at_once(target, work.relaying_large_files()), report.sustained_seconds)


def _copying_loop(report: Report, title: str) -> None:
    params = message({"data": {"numbers": list(range(10_000)), "text": work.prose(300_000)}})
    status = {}

    async def run_loop(connection: Connection) -> None:
        result = await connection.rpc("SendMessage", params)
        status.update(result["task"]["status"])

    with Dragoman(loop=COPYING_LOOP) as dragoman:
        target = dragoman.target("loop")
        dragoman.cap_memory()
        with _timing_neighbour(report, dragoman, title), dragoman.memory() as memory:
            once(target, run_loop)
    reason = status["message"]["parts"][0].get("text", "") if "message" in status else ""
    figures = f"after {memory.seconds:.1f} s, {status['state']} {reason}"
    report.check("loop: How it ended, under a memory cap", figures, "too_large" in str(status))
    report.judge("loop: Peak memory above idle", f"{memory.added:.0f} MB", memory.added, LOOP_MEMORY)


async def _slow_template(connection: Connection) -> None:
    result = await connection.rpc("SendMessage", message({"data": {"numbers": list(range(10_000))}}))
    assert "expression_error" in str(result["task"]), result["task"]["status"]


def _slow_templates(report: Report, title: str) -> None:
    with Dragoman(slow=work.SLOW_TEMPLATE) as dragoman:
        target = dragoman.target("slow")
        with _timing_neighbour(report, dragoman, title):
            _repeat(lambda: at_once(target, [_slow_template] * 20), report.sustained_seconds)


def _slow_calls(report: Report, title: str) -> None:
    with peers.trivial_agent(pause=report.sustained_seconds) as agent:
        agents = {"trivial": {"card": agent.url}}
        with Dragoman(agents=agents, relay=work.RELAY) as dragoman:
            dragoman.add_account("second", agents, relay=work.RELAY)
            targets = [dragoman.target("relay", account) for account in (ACCOUNT, "second")]
            jobs = [work.echo] * SLOW_CALLS_PER_ACCOUNT
            with _timing_neighbour(report, dragoman, title), ThreadPoolExecutor() as threads:
                list(threads.map(partial(at_once, jobs=jobs), targets))


def _apply_recipes(url: str, token: str) -> None:
    version = uuid.uuid4()  # so that every recipe changes each time
    recipes = {f"recipe{number}": {"compute": f"{{{{ input }}}} {number} {version}"} for number in range(2000)}
    headers = {"Authorization": f"Bearer {token}"}
    reply = httpx.post(
        f"{url}/api/v1/bundle/", json={"recipes": recipes}, headers=headers, timeout=300, trust_env=False
    )
    assert reply.is_success, reply.text[:500]


def _large_bundle(report: Report, title: str, kind: str) -> None:
    with Dragoman(kind) as dragoman:
        apply = partial(_apply_recipes, dragoman.url, dragoman.owner_token())
        with _timing_neighbour(report, dragoman, title):
            _repeat(apply, report.sustained_seconds)


ROWS = {
    "steps": ("Ten steps, 32 callers", partial(_sustained_calls, agent="ten", job=work.add_ten)),
    "50kb": ("Sends of 50 KB, 32 callers", partial(_sustained_calls, agent="echo", job=work.echo_50kb)),
    "1mb": ("Sends of 1 MB, 32 callers", partial(_sustained_calls, agent="echo", job=work.echo_1mb)),
    "files": ("Twelve relayed files of 9 MB", _large_files),
    "loop": ("10,000 steps that each copy 300 KB", _copying_loop),
    "templates": ("Twenty slow templates", _slow_templates),
    "slow": ("Two accounts with 1,000 slow calls each", _slow_calls),
    "apply": ("Applying 2,000 recipes", partial(_large_bundle, kind="production")),
    "embedded": ("Applying 2,000 recipes, on SQLite", partial(_large_bundle, kind="embedded")),
}


def neighbour(report: Report) -> None:
    """A small call's 99th percentile while another account is busy.

    Rows: steps, 50kb, 1mb, files, loop, templates, slow, apply, embedded.
    """
    for name, (title, run_row) in ROWS.items():
        if report.wants(name):
            run_row(report, f"{name}: {title}")
