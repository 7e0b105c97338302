"""Workers that stall, die or are told to stop, in real processes."""

import signal
import threading
import time
from contextlib import closing

import pytest

from tests.harness.agents import Agent, echo, task
from tests.harness.services import Postgres, eventually
from tests.workflows.engine.installation import Installation

LEASE_SECONDS = 2
TABLES = ("workflows_run", "workflows_step", "workflows_event")


@pytest.fixture(scope="module")
def agent():
    agent = Agent()
    yield agent
    agent.close()


@pytest.fixture(scope="module")
def installation(agent):
    calls = [{"id": name, "agent": "peer", "input": {"call": name}} for name in ("one", "two")]
    bundle = {
        "agents": {"peer": {"card": agent.url, "idempotent": True}},
        "recipes": {"kill": {"python": "kill_my_worker"}},
        "workflows": {
            "calls": {"steps": calls, "output": ["{{ steps.one.output }}", "{{ steps.two.output }}"]},
            "killer": {"steps": [{"id": "boom", "recipe": "kill", "retry": {"attempts": 100, "backoff": "400ms"}}]},
        },
    }
    with (
        closing(Postgres()) as postgres,
        Installation(bundle, postgres, LEASE_SECONDS=LEASE_SECONDS, LOG_LEVEL="INFO") as stack,
    ):
        stack.add_web()
        yield stack


@pytest.fixture
def stack(installation, agent):
    agent.messages.clear()
    yield installation
    while installation.workers:
        installation.workers.pop().kill()


@pytest.fixture
def gate():
    gate = threading.Event()
    yield gate
    gate.set()


def test_a_stalled_worker_writes_and_sends_nothing_once_it_wakes(stack, agent, gate):
    def script(message):
        if threading.current_thread() is not stalled_call.setdefault("thread", threading.current_thread()):
            return echo(message)
        gate.wait(120)
        return task("completed", {"data": "stale"})

    def stored():
        tables = {table: sorted(map(repr, stack.rows(f"SELECT * FROM {table}"))) for table in TABLES}
        return tables, stack.rows("SELECT id, status, ended_at, output_preview FROM audit_invocation ORDER BY id")

    agent.script, stalled_call = script, {}
    stalled, task_id = stack.add_worker(), stack.submit("calls", {})
    eventually(lambda: stalled_call, 90)
    stalled.popen.send_signal(signal.SIGSTOP)
    gate.set()
    stack.add_worker()
    assert stack.settled()[task_id][0] == "completed"
    before, sent = stored(), len(agent.messages)

    stalled.popen.send_signal(signal.SIGCONT)
    stalled.stop()  # which waits for the runs that it carries
    assert (stored(), len(agent.messages)) == (before, sent)
    assert stack.output(task_id) == [{"call": "one"}, {"call": "two"}]
    assert stack.open_records == []


def test_a_worker_that_is_told_to_stop_finishes_its_call_and_hands_the_run_over(stack, agent, gate):
    agent.script = lambda message: gate.wait(120) and echo(message)
    leaving, task_id = stack.add_worker(), stack.submit("calls", {})
    eventually(lambda: agent.messages, 90)
    leaving.popen.send_signal(signal.SIGTERM)
    eventually(lambda: "Handing over runs" in leaving.output, 60)
    gate.set()
    assert leaving.popen.wait(60) == 0
    assert stack.rows("SELECT leased FROM workflows_run WHERE task_id = %s", task_id) == [(False,)]
    assert len(agent.messages) == 1
    stack.add_worker()
    assert stack.settled()[task_id][0] == "completed"
    assert [message["parts"][0]["data"]["call"] for message in agent.messages] == ["one", "two"]


def test_a_call_that_ends_while_the_database_is_away_is_not_made_again(stack, agent, gate):
    agent.script = lambda message: gate.wait(120) and echo(message)
    stack.add_worker()
    task_id = stack.submit("calls", {})
    eventually(lambda: agent.messages, 90)
    stack.postgres.crash()
    gate.set()
    time.sleep(LEASE_SECONDS)  # the lease has to lapse
    stack.postgres.start()
    assert (stack.settled()[task_id][0], len(agent.messages)) == ("completed", 2)


def test_a_run_that_kills_workers_fails_with_the_reason_and_spares_its_neighbours(stack, agent, gate):
    deaths = 0

    def keep_a_worker_alive():
        nonlocal deaths
        if worker.popen.poll() is not None:
            deaths += 1
            worker.start()
        if deaths == 2:  # until then, the neighbours are in the middle of a call each time
            gate.set()
        return not stack.rows("SELECT 1 FROM workflows_run WHERE ended_at IS NULL")

    agent.script = lambda message: gate.wait(120) and echo(message)
    worker, neighbours = stack.add_worker(), [stack.submit("calls", {"n": n}) for n in range(3)]
    eventually(lambda: len(agent.messages) >= 3, 90)
    killer = stack.submit("killer", {})
    eventually(keep_a_worker_alive, 240)
    runs = stack.settled()
    assert runs[killer] == ("failed", "worker_lost", "Step boom: 5 workers in a row died while they carried this run.")
    assert [runs[task_id][0] for task_id in neighbours] == ["completed"] * 3
    assert 2 <= deaths <= 5
    assert stack.rows("SELECT count FROM workflows_takeovers")[0][0] >= 5 + 3
    assert stack.open_records == []
