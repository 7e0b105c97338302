"""Many calls, streams and waiting runs at once, and load that goes on for a long time."""

import asyncio
import json
import random
import time
from collections import Counter, defaultdict
from functools import partial

import uvloop

from benchmarks import peers, work
from benchmarks.load import CALLERS, Connection, Target, Timings, at_once, measure, measure_warm, message, once, request
from benchmarks.processes import Peak, cpu_seconds, megabytes, usage
from benchmarks.report import Report
from benchmarks.subject import Dragoman
from tests.harness.services import eventually

APPROVAL = {"steps": [{"id": "review", "approval": {"message": "May it go on?"}}]}
TIMER = {"steps": [{"id": "pause", "wait": "1d"}]}


async def start_tasks(target: Target, count: int) -> None:
    """Start tasks from twenty callers, without waiting for the tasks to end."""

    async def start_in_turn(times: int) -> None:
        connection = await Connection.open(target)
        while times:
            status, _ = await connection.post(request("SendMessage", message({"text": "go"}, wait=False)))
            if status == 429:
                await asyncio.sleep(0.5)
                continue
            assert status == 200, status
            times -= 1

    async with asyncio.timeout(600):
        await asyncio.gather(*(start_in_turn(count // 20) for _ in range(20)))


def flight(report: Report) -> None:
    """1,000 calls in flight to an agent that takes 2 s."""
    with (
        peers.trivial_agent(2) as agent,
        Dragoman(agents={"trivial": {"card": agent.url}}, relay=work.RELAY) as dragoman,
    ):
        target = dragoman.target("relay")
        once(target, work.echo)
        with Peak(lambda: megabytes(dragoman.workers[0])) as memory, Peak(dragoman.connections, 0.5) as connections:
            seconds = at_once(target, [work.echo] * 1000)
        report.check("All finished in", f"{seconds:.1f} s", seconds < 10)
        report.check("The worker's peak", f"{memory.highest:.0f} MB", memory.highest < 400)
        report.check("Database connections", f"{connections.highest}", connections.highest <= 40)


def streams(report: Report) -> None:
    """5,000 open streams, each on a task of its own that waits for approval."""

    async def run(dragoman: Dragoman, target: Target) -> None:
        web = dragoman.webs[0]
        opened = []
        for _ in range(50):
            batch = [await Connection.open(target) for _ in range(100)]
            for connection in batch:
                connection.post(request("SendStreamingMessage", message({"text": "go"})))
            for connection in batch:
                await connection.wait_for(b"TASK_STATE_WORKING")
            opened += batch
        before = cpu_seconds(web)
        await asyncio.sleep(20)  # long enough for a keep-alive on each
        assert not any(connection.reply.done() for connection in opened)
        report.check("The web process", f"{megabytes(web):.0f} MB", megabytes(web) < 400)
        report.check("Its threads", f"{usage(web).num_threads()}", usage(web).num_threads() < 50)
        report.show("Its share of a core", f"{(cpu_seconds(web) - before) / 20:.1%}")
        report.check("Database connections", f"{dragoman.connections()}", dragoman.connections() <= 40)
        for connection in opened:
            connection.close()

    with Dragoman(approval=APPROVAL) as dragoman:
        uvloop.run(run(dragoman, dragoman.target("approval")))


def waiting(report: Report) -> None:
    """10,000 runs that wait for approval or on timers, beside an installation with none."""
    with Dragoman(approval=APPROVAL, timer=TIMER) as full, Dragoman() as empty:
        for name in ("approval", "timer"):
            uvloop.run(start_tasks(full.target(name), 5000))
        full.wait_until_idle()
        eventually(lambda: not full.sql("SELECT count(due_at) FROM registry_outboxmessage"), 300)
        assert full.sql("SELECT count(*) FROM workflows_run WHERE ended_at IS NULL") == 10_000
        full_before = cpu_seconds(full.workers[0])
        empty_before = cpu_seconds(empty.workers[0])
        time.sleep(10)
        full_share = (cpu_seconds(full.workers[0]) - full_before) / 10
        empty_share = (cpu_seconds(empty.workers[0]) - empty_before) / 10
        figures = f"{full_share:.1%} against {empty_share:.1%}"
        report.check("The worker's share of a core", figures, full_share < empty_share + 0.02)
        full_turn = partial(measure, full.target("echo"), work.echo, CALLERS, report.turn_seconds / 2)
        empty_turn = partial(measure, empty.target("echo"), work.echo, CALLERS, report.turn_seconds / 2)
        full_turn()  # to warm up
        empty_turn()
        full_timings = Timings()
        empty_timings = Timings()
        for _ in range(3 * report.rounds):
            full_timings += full_turn()
            empty_timings += empty_turn()
        ratio = full_timings.rate / empty_timings.rate
        report.check("New work", f"{ratio:.2f}x as fast", ratio > 0.9)


def overload(report: Report) -> None:
    """Calls that arrive five times as fast as they can be served."""
    statuses: Counter[int] = Counter()
    accepted: dict[str, int] = {}

    async def offer(target: Target, rate: float, seconds: float) -> None:
        connection = await Connection.open(target)
        started = time.perf_counter()
        for sent in range(int(rate * seconds)):
            number = random.randrange(10**9)
            await asyncio.sleep(max(0, started + sent / rate - time.perf_counter()))
            status, body = await connection.post(
                request("SendMessage", message({"data": {"number": number}}, wait=False))
            )
            statuses[status] += 1
            if status == 200:
                accepted[json.loads(body)["result"]["task"]["id"]] = number + 10

    async def flood(target: Target, rate: float) -> float:
        started = time.perf_counter()
        await asyncio.wait_for(asyncio.gather(*(offer(target, rate / 200, 20) for _ in range(200))), 300)
        return statuses.total() / (time.perf_counter() - started)

    async def count_right(target: Target) -> int:
        connection = await Connection.open(target)
        right = 0
        for task_id, expected in accepted.items():
            task = await connection.rpc("GetTask", {"id": task_id})
            right += work.answer(task)["data"] == expected
        return right

    with Dragoman(ten=work.adding(10)) as dragoman:
        target = dragoman.target("ten")
        capacity = measure_warm(target, work.add_ten, CALLERS, 4 * report.turn_seconds).rate
        offered = uvloop.run(flood(target, 5 * capacity))
        refusals = set(statuses) - {200}
        figures = f"{offered:.0f}/s, {offered / capacity:.1f}x capacity: {dict(statuses)}"
        report.check("Offered", figures, offered > 4.5 * capacity and bool(refusals) and refusals <= {429, 503})
        dragoman.wait_until_idle()
        right = uvloop.run(count_right(target))
        report.check("Accepted and finished right", f"{right} of {len(accepted)}", right == len(accepted))
        after = measure(target, work.add_ten, CALLERS, 4 * report.turn_seconds).rate / capacity
        report.check("Afterwards", f"{after:.2f}x as fast as before", after > 0.75)


def steady(report: Report) -> None:
    """Steady load of sends, streams and relayed calls, for ten minutes."""
    with (
        peers.trivial_agent() as agent,
        Dragoman(agents={"trivial": {"card": agent.url}}, relay=work.RELAY) as dragoman,
    ):
        jobs = [
            (dragoman.target("echo"), work.echo),
            (dragoman.target("count"), work.stream),
            (dragoman.target("relay"), work.echo),
        ]
        samples = defaultdict(list)
        timings = Timings()
        for _ in range(20):  # Sixty turns in all, so each takes a second for every minute of the load.
            for target, job in jobs:
                timings += measure(target, job, CALLERS, report.minutes)
            samples["Web, MB"].append(megabytes(dragoman.webs[0]))
            samples["Worker, MB"].append(megabytes(dragoman.workers[0]))
            samples["Connections"].append(dragoman.connections())
        report.show("Tasks", f"{timings.count} in {timings.seconds:.0f} s")
        for title, series in samples.items():
            early = max(series[:5])
            late = max(series[-5:])
            figures = f"{early:.0f} in the first quarter, {late:.0f} in the last"
            report.check(title, figures, late <= early * 1.05 + 2)
