"""Runs against agents that count, while processes are killed, Redis is flushed and PostgreSQL crashes.

FAULT_SEED=7 chooses the full form: 200 runs for each agent, 20 faults, and leases of the default length.
"""

import os
import random
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor, wait

import redis

from tests.harness.agents import CountingAgent, task
from tests.harness.services import Postgres, eventually
from tests.workflows.engine.installation import Installation
from tests.workflows.engine.trigger_load import TriggerLoad
from tests.workflows.engine.undo_load import UndoLoad

SEED = os.environ.get("FAULT_SEED")
BATCH, ROUNDS, LEASE_SECONDS = (10, 4, 15) if SEED else (4, 1, 4)
TAKEOVER_MARGIN = 5  # seconds for a worker to claim a run and send its call again, on a busy machine
CALLS = ("first", "slow", "item0", "item1", "last")


def workflow(agent):
    def call(name, value, label=None):
        return {"id": name, "agent": agent, "input": {"n": "{{ input.n }}", "call": label or name, "value": value}}

    items = "{{ [steps.first.output.value, 7] }}"
    loop = {"items": items, "concurrency": 2, "steps": [call("one", "{{ item }}", "item{{ index }}")]}
    branches = {"left": [call("slow", "{{ steps.first.output.value }}")], "right": [{"id": "each", "for_each": loop}]}
    total = "{{ steps.slow.output.value + steps.each.output | sum(attribute='value') }}"
    pause = {"id": "pause", "wait": "500ms"}
    return {"steps": [call("first", "{{ input.n }}"), {"id": "both", "parallel": branches}, pause, call("last", total)]}


def expected(n):
    return {"value": 2 * (4 * n + 4 * n + 14)}


class Doubler(CountingAgent):
    """Doubles a value, in a while. The call named `slow` gets a task that has to be polled."""

    def __init__(self, seed):
        super().__init__(self.double)
        self.random, self.ids, self.open = random.Random(seed), defaultdict(list), threading.Event()

    def double(self, message):
        data = message["parts"][0]["data"]
        self.ids[data["n"], data["call"]].append(message["messageId"])
        self.open.wait(120)
        time.sleep(self.random.uniform(0, 0.4))
        done = task("completed", {"data": {"value": 2 * data["value"]}})
        if data["call"] != "slow":
            return done
        working = task("working")
        threading.Timer(self.random.uniform(0, 1.5), working.update, [done]).start()
        return working


def repeats(agent):
    return sum(len(ids) - 1 for ids in list(agent.ids.values()))


def starts(worker):
    return worker.output.count("Worker started")


def revive(*processes):
    for process in processes:
        process.kill()
    for process in processes:
        process.start()


def faults(stack, chance):
    def restart_postgres():
        stack.postgres.crash()
        time.sleep(chance.uniform(0, LEASE_SECONDS * 1.2))
        stack.postgres.start()

    def flush_redis():
        with redis.Redis.from_url(stack.redis.url) as client:
            client.flushall()
            client.client_kill_filter(_type="pubsub")

    return [
        lambda: revive(chance.choice(stack.workers)),
        lambda: revive(chance.choice(stack.webs)),
        lambda: revive(*stack.workers),
        flush_redis,
        restart_postgres,
    ]


def test_no_run_is_lost_and_nothing_is_sent_twice(closing):
    chance = random.Random(SEED or 0)
    agents = {name: closing(Doubler(chance.random())) for name in ("idempotent", "ordinary")}
    bundle = {
        "agents": {name: {"card": agent.url, "idempotent": name == "idempotent"} for name, agent in agents.items()},
        "workflows": {name: workflow(name) for name in agents},
    }
    triggers = closing(TriggerLoad())
    triggers.add_to(bundle)
    undoing = closing(UndoLoad())
    undoing.add_to(bundle)
    with (
        Installation(bundle, closing(Postgres()), LEASE_SECONDS=LEASE_SECONDS) as stack,
        ThreadPoolExecutor(2 * BATCH) as callers,
        ThreadPoolExecutor(20 * BATCH) as senders,
    ):
        for _ in range(2):
            stack.add_worker()
            stack.add_web()
        submitted = {}

        def submit(name, n, delay):
            time.sleep(delay)
            return stack.submit(name, {"n": n})

        def submit_batch():
            first = len(submitted) // 2
            for n in range(first, first + BATCH):
                triggers.submit(stack, senders, chance)
                undoing.submit(stack, senders, chance)
                for name in agents:
                    submitted[name, n] = callers.submit(submit, name, n, chance.uniform(0, 1.5))

        # Whatever the seed, the first fault finds calls in flight to both agents.
        submit_batch()
        eventually(lambda: all(agent.ids for agent in agents.values()), 120, "the first calls")
        eventually(lambda: all(starts(worker) == 1 for worker in stack.workers), 120, "the workers to start")
        killed_at = time.monotonic()
        revive(*stack.workers)
        for agent in agents.values():
            agent.open.set()
        eventually(lambda: any(starts(worker) == 2 for worker in stack.workers), 120, "a worker to start again")
        takeover_due = max(LEASE_SECONDS, time.monotonic() - killed_at)
        eventually(lambda: repeats(agents["idempotent"]), 120, "a worker to take over")
        takeover = time.monotonic() - killed_at
        assert takeover < takeover_due + TAKEOVER_MARGIN
        plan = faults(stack, chance) * ROUNDS
        del plan[2]
        for fault in chance.sample(plan, len(plan)):
            heard = len(agents["ordinary"].ids)
            submit_batch()
            eventually(lambda heard=heard: len(agents["ordinary"].ids) > heard, 120, "a worker to be busy")
            time.sleep(chance.uniform(0, 1.2))
            fault()

        tasks = {key: future.result() for key, future in submitted.items()}
        triggers.stop(stack)
        wait(undoing.tasks_submitted)
        runs = stack.settled(300)
        assert sorted(runs) == sorted([*tasks.values(), *triggers.check(stack), *undoing.check(stack)])
        fates = Counter()
        for (name, n), task_id in tasks.items():
            state, code, message = runs[task_id]
            fates[name, code or state] += 1
            if name == "ordinary" and code == "unknown_outcome":
                continue
            assert state == "completed", (name, n, code, message)
            assert stack.output(task_id) == expected(n)
            assert all(agents[name].ids[n, call] for call in CALLS)
        print(dict(fates), f"{repeats(agents['idempotent'])} repeats; taken over in {takeover:.1f}s")
        assert {len(set(ids)) for ids in agents["idempotent"].ids.values()} == {1}
        assert {len(ids) for ids in agents["ordinary"].ids.values()} == {1}
        assert fates["ordinary", "unknown_outcome"]
        assert stack.open_records == []
        recorded = {message_id for (message_id,) in stack.rows("SELECT message_id FROM audit_invocation")}
        assert {message["messageId"] for agent in agents.values() for message in agent.messages} <= recorded
        assert "met a fault in Dragoman" not in stack.logs
