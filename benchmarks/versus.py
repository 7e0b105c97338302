"""Dragoman beside each peer. The two take turns under the same load, on the same PostgreSQL."""

import random
from functools import partial

from benchmarks import peers, work
from benchmarks.load import Connection, Measure, Target, Work, measure, once
from benchmarks.report import Report
from benchmarks.subject import Dragoman, multiply, postgres

TASKS = 100_000


def compare(
    report: Report, title: str, job: Work, ours: Target, theirs: Target, required: float = 2, callers: int = 32
) -> None:
    results = Measure(), Measure()
    for target in (ours, theirs):
        measure(target, job, callers, 2)
    for _ in range(report.rounds):
        for target, result in zip((ours, theirs), results, strict=True):
            measure(target, job, callers, report.seconds, result)
    us, peer = (result.median_ms if callers == 1 else result.rate for result in results)
    unit = "ms" if callers == 1 else "/s"
    report.say(
        title,
        f"{us:.1f} {unit} against {peer:.1f} {unit}: {us / peer:.2f}x",
        us / peer <= required if callers == 1 else us / peer >= required,
    )


def sdk(report: Report) -> None:
    """Sending and streaming, beside a2a-sdk with its PostgreSQL task store."""
    with Dragoman() as dragoman, peers.sdk(postgres().new_database()) as theirs:
        echo = dragoman.target("echo")
        compare(report, "Blocking send, 32 callers", work.echo, echo, theirs)
        compare(report, "Blocking send, median of 1 caller", work.echo, echo, theirs, 0.7, callers=1)
        count, paced = dragoman.target("count"), partial(work.stream, pause=0.005)
        compare(report, "Streamed task of 100 chunks, 32 callers", work.stream, count, theirs)
        compare(report, "The same, with 5 ms between chunks", paced, count, theirs)
        for title, size in (("50 KB", 50_000), ("1 MB", 1_000_000)):
            large = partial(work.echo, more=work.prose(size))
            compare(report, f"Blocking send of {title}, 32 callers", large, echo, theirs)


def reads(report: Report) -> None:
    """GetTask and ListTasks among 100,000 tasks, beside the same. Each side has two web processes."""
    database = postgres().new_database()
    with Dragoman(web_processes=2) as dragoman, peers.sdk(database) as theirs:
        ours, url = dragoman.target("echo"), dragoman.env["DATABASE_URL"]
        for target in (ours, theirs):
            once(target, work.echo)
        new_id, back = "md5(n::text)::uuid", "- n * interval '1 second'"
        copy = {"id": new_id, "task_id": f"{new_id}::text", "context_id": "md5('context' || n)"}
        times = {"created_at": f"created_at {back}", "changed_at": f"changed_at {back}"}
        multiply(url, "workflows_run", "true", TASKS - 1, **copy, **times)
        multiply(url, "workflows_event", "true", TASKS - 1, run_id=new_id)
        multiply(database, "tasks", "true", TASKS - 1, **copy, last_updated=f"last_updated {back}")
        ids = dragoman.sql("SELECT array_agg(task_id ORDER BY changed_at DESC) FROM workflows_run")  # the first differs

        async def get(connection: Connection) -> None:
            task = await connection.rpc("GetTask", {"id": (wanted := ids[random.randrange(1, TASKS)])})
            assert task["id"] == wanted and work.answer(task)["text"]

        async def page(connection: Connection) -> None:
            listed = await connection.rpc("ListTasks", {"pageSize": 50})
            assert ([task["id"] for task in listed["tasks"]][1:], listed["totalSize"]) == (ids[1:50], TASKS)

        compare(report, "GetTask, 32 callers", get, ours, theirs)
        compare(report, "ListTasks, pages of 50, 32 callers", page, ours, theirs)


def relay(report: Report) -> None:
    """A call relayed to a trivial agent, beside IBM ContextForge."""
    with (
        peers.trivial_agent() as agent,
        Dragoman(agents={"trivial": {"card": agent.url}}, relay=work.RELAY) as dragoman,
        peers.contextforge(agent) as theirs,
    ):
        compare(report, "Relayed call, 32 callers", work.echo, dragoman.target("relay"), theirs)


def steps(report: Report) -> None:
    """A workflow of ten checkpointed Python steps, beside DBOS."""
    with Dragoman(ten=work.adding(10)) as dragoman, peers.dbos() as theirs:
        job = partial(work.add, steps=10)
        compare(report, "Workflows of ten steps, 32 callers", job, dragoman.target("ten"), theirs, 1)
