"""Dragoman beside each peer. The two take turns under the same load, on the same PostgreSQL."""

import random
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import TypeVar
from urllib.parse import urljoin

from benchmarks import peers, work
from benchmarks.load import CALLERS, WARM_UP_SECONDS, Connection, Target, Timings, Work, measure, measure_warm, once
from benchmarks.report import Report, Requirement
from benchmarks.subject import ACCOUNT, Dragoman, copy_rows, postgres

Peer = TypeVar("Peer")
TASKS = 100_000
TWICE_AS_FAST = Requirement(2, 4)


@dataclass(frozen=True)
class Row:
    """One comparison. With one caller it compares median times, and otherwise rates."""

    name: str
    title: str
    agent: str
    job: Work
    requirement: Requirement = TWICE_AS_FAST
    callers: int = CALLERS
    sustained: bool = False  # Each side takes one long turn instead of several short ones.

    @property
    def unit(self) -> str:
        return " ms" if self.callers == 1 else "/s"

    def figure(self, timings: Timings) -> float:
        return timings.median_ms if self.callers == 1 else timings.rate

    def turns(self, report: Report) -> list[float]:
        """The seconds of each turn that a side takes."""
        if self.sustained:
            return [report.sustained_seconds]
        return [report.turn_seconds] * report.rounds


def compare(report: Report, row: Row, ours: Target, theirs: Target) -> None:
    our_timings = Timings()
    their_timings = Timings()
    for seconds in row.turns(report):
        our_timings += measure_warm(ours, row.job, row.callers, seconds)
        their_timings += measure_warm(theirs, row.job, row.callers, seconds)
    our_figure = row.figure(our_timings)
    their_figure = row.figure(their_timings)
    ratio = our_figure / their_figure
    figures = f"{our_figure:.1f}{row.unit} against {their_figure:.1f}{row.unit}: {ratio:.2f}x"
    report.judge(f"{row.name}: {row.title}", figures, ratio, row.requirement)


def _measure_alone(report: Report, row: Row, ours: Target, dragoman: Dragoman) -> None:
    measure(ours, row.job, row.callers, WARM_UP_SECONDS)
    before = dragoman.cpu_seconds()
    timings = measure(ours, row.job, row.callers, sum(row.turns(report)))
    after = dragoman.cpu_seconds()
    costs = ", ".join(f"{part} {(after[part] - before[part]) * 1000 / timings.count:.2f}" for part in after)
    report.show(f"{row.name}: {row.title}", f"{row.figure(timings):.1f}{row.unit}; CPU ms per call: {costs}")


def unless_alone(report: Report, peer: AbstractContextManager[Peer]) -> AbstractContextManager[Peer | None]:
    return nullcontext() if report.alone else peer


def run_rows(report: Report, rows: list[Row], dragoman: Dragoman, theirs: Target | None) -> None:
    for row in rows:
        if not report.wants(row.name):
            continue
        ours = dragoman.target(row.agent)
        if theirs:
            compare(report, row, ours, theirs)
        else:
            _measure_alone(report, row, ours, dragoman)


def sdk(report: Report) -> None:
    """Sending and streaming, beside a2a-sdk on PostgreSQL. Rows: many, one, stream, paced, 50kb, 1mb."""
    rows = [
        Row("many", "Blocking send, 32 callers", "echo", work.echo, Requirement(4, 8)),
        Row("one", "Blocking send, median of 1 caller", "echo", work.echo, Requirement(0.7, 0.4), callers=1),
        Row("stream", "A task of 100 chunks, 32 callers", "count", work.stream),
        Row("paced", "The same, with 5 ms between chunks", "count", partial(work.stream, pause=0.005)),
        Row("50kb", "Sends of 50 KB, 32 callers", "echo", work.echo_50kb, Requirement(3, 6), sustained=True),
        Row("1mb", "Sends of 1 MB, 32 callers", "echo", work.echo_1mb, Requirement(3, 6), sustained=True),
    ]
    with Dragoman() as dragoman, unless_alone(report, peers.sdk()) as theirs:
        run_rows(report, rows, dragoman, theirs)


def reads(report: Report) -> None:
    """Reads among 100,000 tasks, beside a2a-sdk. Each side has two web processes. Rows: get, list."""
    new_id = "md5(n::text)::uuid"
    earlier = "- n * interval '1 second'"
    new_ids = {"id": new_id, "task_id": f"{new_id}::text", "context_id": "md5('context' || n)"}
    their_database = postgres().new_database()
    with Dragoman(web_processes=2) as dragoman, unless_alone(report, peers.sdk(their_database)) as theirs:
        our_database = dragoman.env["DATABASE_URL"]
        once(dragoman.target("echo"), work.echo)
        times = {"created_at": f"created_at {earlier}", "changed_at": f"changed_at {earlier}"}
        copy_rows(our_database, "workflows_run", TASKS - 1, **new_ids, **times)
        copy_rows(our_database, "workflows_event", TASKS - 1, run_id=new_id)
        if theirs:
            once(theirs, work.echo)
            copy_rows(their_database, "tasks", TASKS - 1, **new_ids, last_updated=f"last_updated {earlier}")
        # The newest task is the original, whose id differs between the two sides.
        copies = dragoman.sql("SELECT array_agg(task_id ORDER BY changed_at DESC) FROM workflows_run")[1:]

        async def get_task(connection: Connection) -> None:
            task_id = random.choice(copies)
            task = await connection.rpc("GetTask", {"id": task_id})
            assert task["id"] == task_id
            assert work.answer(task)["text"]

        async def list_tasks(connection: Connection) -> None:
            page = await connection.rpc("ListTasks", {"pageSize": 50})
            assert [task["id"] for task in page["tasks"][1:]] == copies[:49]
            assert page["totalSize"] == TASKS

        rows = [
            Row("get", "GetTask, 32 callers", "echo", get_task),
            Row("list", "ListTasks, pages of 50, 32 callers", "echo", list_tasks),
        ]
        run_rows(report, rows, dragoman, theirs)


def relay(report: Report) -> None:
    """A call relayed to a trivial agent, beside IBM ContextForge."""
    with (
        peers.trivial_agent() as agent,
        Dragoman(agents={"trivial": {"card": agent.url}}, relay=work.RELAY) as dragoman,
        unless_alone(report, peers.contextforge(agent)) as theirs,
    ):
        run_rows(report, [Row("many", "Relayed call, 32 callers", "relay", work.echo)], dragoman, theirs)


def _as_mcp_server(target: Target, path: str, tool: str, argument: str) -> Target:
    headers = {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": "2025-11-25"}
    return Target(urljoin(target.url, path), target.headers | headers, (tool, argument))


def tool(report: Report) -> None:
    """An MCP client's call of a trivial A2A agent as a tool, beside IBM ContextForge."""
    row = Row("many", "Tool call, 32 callers", "gateway", work.call_tool, Requirement(3, 6))
    with (
        peers.trivial_agent() as agent,
        Dragoman() as dragoman,
        unless_alone(report, peers.contextforge(agent)) as theirs,
    ):
        dragoman.add_gateways({row.agent: agent})
        ours = _as_mcp_server(dragoman.target(row.agent), f"/mcp/{ACCOUNT}/{row.agent}", "echo", "message")
        if theirs:
            compare(report, row, ours, _as_mcp_server(theirs, "/mcp/", "a2a-trivial", "query"))
        else:
            _measure_alone(report, row, ours, dragoman)


def steps(report: Report) -> None:
    """A workflow of ten checkpointed Python steps, beside DBOS."""
    rows = [Row("many", "Ten steps, 32 callers", "ten", work.add_ten, Requirement(1, 2))]
    with Dragoman(ten=work.adding(10)) as dragoman, unless_alone(report, peers.dbos()) as theirs:
        run_rows(report, rows, dragoman, theirs)


def restate(report: Report) -> None:
    """A workflow of ten checkpointed Python steps, beside Restate. Rows: many, one."""
    rows = [
        Row("many", "Ten steps, 32 callers", "ten", work.add_ten, Requirement(1.5, 2)),
        Row("one", "Ten steps, median of 1 caller", "ten", work.add_ten, Requirement(1, 0.5), callers=1),
    ]
    with Dragoman(ten=work.adding(10)) as dragoman, unless_alone(report, peers.restate()) as theirs:
        run_rows(report, rows, dragoman, theirs)
