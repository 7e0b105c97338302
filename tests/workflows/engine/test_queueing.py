"""`max_concurrent`: how many calls a target has at once, and what becomes of the others."""

import threading
import time

import pytest

from registry.models import Agent
from tests.harness.agents import echo, task
from tests.harness.services import eventually
from tests.workflows.building import in_turn, parked
from tests.workflows.engine.installation import Installation
from tests.workflows.recipes.stand_in import Model
from workflows.models import Run, Slot
from workflows.runs import actions, inbox, slots

CALL = {"id": "call", "agent": "peer", "input": "{{ input }}"}


class Gate:
    """A script that holds each call until it is let through, and counts the calls that it holds."""

    def __init__(self, reply=echo, is_open=False):
        self.reply = reply
        self.opened = threading.Event()
        self.lock = threading.Lock()
        self.inside = 0
        self.most = 0
        if is_open:
            self.opened.set()

    def __call__(self, message):
        with self.lock:
            self.inside += 1
            self.most = max(self.most, self.inside)
        self.opened.wait(120)
        time.sleep(0.02)
        with self.lock:
            self.inside -= 1
        return self.reply(message)

    def close(self):
        self.opened.set()


@pytest.fixture
def gate(closing):
    return closing(Gate())


def limit(team, agent, places, *steps, **entry):
    agents = {"peer": {"card": agent.url, "max_concurrent": places} | entry}
    team.apply({"agents": agents, "workflows": {"flow": {"steps": list(steps) or [CALL]}}})


def start_in_turn(team, count):
    runs = []
    for number in range(count):
        runs.append(team.start("flow", {"n": number}))
        eventually(Slot.objects.filter(run=runs[-1]).exists)
    return runs


def received(agent):
    return [message["parts"][0]["data"]["n"] for message in agent.messages]


def test_queued_runs_hold_no_thread_and_go_in_order(team, make_agent, gate):
    agent = make_agent(gate)
    limit(team, agent, 1)
    runs = start_in_turn(team, 6)
    for run in runs[1:]:
        parked(run)
    assert slots.occupancy(Agent.objects.get()) == (1, 5)
    assert team.steps(runs[1]) == {"call": "waiting"}
    gate.opened.set()
    assert [team.finish(run).output["n"] for run in runs] == received(agent) == list(range(6))
    assert (gate.most, Slot.objects.count()) == (1, 0)


def test_the_iterations_of_one_run_share_the_places(team, make_agent, gate):
    agent = make_agent(gate)
    loop = {"items": list(range(12)), "concurrency": 12, "steps": [CALL | {"input": {"n": "{{ item }}"}}]}
    limit(team, agent, 3, {"id": "each", "for_each": loop})
    run = team.start("flow")
    eventually(lambda: gate.inside == 3 and Slot.objects.count() == 12)
    gate.opened.set()
    assert team.finish(run).output == [{"n": number} for number in range(12)]
    assert gate.most == 3


def test_a_task_keeps_its_place_while_it_is_polled_and_not_while_it_asks(team, make_agent):
    agent = make_agent(in_turn(task("working"), echo))
    limit(team, agent, 1)
    first, second = start_in_turn(team, 2)
    parked(second)
    [task_id] = eventually(lambda: list(agent.tasks))
    assert received(agent) == [0]
    agent.tasks[task_id] = task("input-required", said="Sure?")
    assert team.finish(second).state == "completed"
    inbox.answer(team.owner, team.inbox()[0], "Yes")
    assert (team.finish(first).output, Slot.objects.count()) == ("Yes", 0)


def test_failures_and_cancels_free_their_places(team, make_agent, gate):
    gate.reply = in_turn(None, task("failed"), echo)
    agent = make_agent(gate)
    limit(team, agent, 1)
    runs = start_in_turn(team, 4)
    actions.cancel_run(team.owner, parked(runs[1]))
    team.finish(runs[1])
    gate.opened.set()
    assert [team.finish(run).state for run in runs] == ["failed", "canceled", "failed", "completed"]
    assert (received(agent), Slot.objects.count()) == ([0, 2, 3], 0)


def test_a_step_waits_in_the_queue_no_longer_than_its_timeout(team, make_agent, gate):
    agent = make_agent(gate)
    limit(team, agent, 1)
    team.apply({"workflows": {"hasty": {"steps": [CALL | {"timeout": 0.5}]}}})
    start_in_turn(team, 1)
    run = team.run("hasty")
    assert run.error_code == "timeout"
    assert run.error_message.endswith("It waited 0.5s in the queue of the agent peer, and nothing was sent.")
    assert Slot.objects.count() == 1


def test_the_clock_starts_again_when_a_step_leaves_the_queue(team, make_agent, gate):
    limit(team, make_agent(gate), 1)
    _, second = start_in_turn(team, 2)
    parked(second)
    opened_at = time.time()
    gate.opened.set()
    state = team.finish(second).step_set.get().memo
    assert state["deadline"] > opened_at + state["timeout"]


@pytest.mark.parametrize("places", [3, None])
def test_a_higher_limit_lets_the_queue_in(team, make_agent, gate, places):
    agent = make_agent(gate)
    limit(team, agent, 1)
    start_in_turn(team, 3)
    limit(team, agent, places)
    slots.sweep()
    eventually(lambda: gate.inside == 3)


def test_the_queue_of_an_agent_that_is_switched_off_goes_to_its_fallback(team, make_agent, gate):
    agent = make_agent(gate)
    spare = make_agent()
    team.apply({"agents": {"spare": {"card": spare.url}}})
    limit(team, agent, 1, fallback="spare")
    first, second = start_in_turn(team, 2)
    eventually(lambda: gate.inside)
    parked(second)
    limit(team, agent, 1, fallback="spare", enabled=False)
    slots.sweep()
    assert team.finish(second).output == {"n": 1}
    gate.opened.set()
    assert team.finish(first).output == {"n": 0}
    assert (received(agent), received(spare)) == ([0], [1])


def test_a_sweep_frees_the_place_of_a_run_that_ended_without_tidying(team, make_agent):
    limit(team, make_agent(), 1)
    ended = team.run("flow")
    slots.add(Agent.objects.get(), ended.pk, ended.pk.hex)
    assert team.run("flow", {"n": 1}).output == {"n": 1}


def test_a_model_has_a_limit_too(team, closing):
    gate = Gate(lambda _: "Hello.", is_open=True)
    model = closing(Model(gate))
    team.apply({"models": {"default": model.entry | {"max_concurrent": 1}}, "recipes": {"think": {"prompt": {}}}})
    runs = [team.start("think", text="Hi") for _ in range(5)]
    assert ([team.finish(run).output for run in runs], gate.most) == (["Hello."] * 5, 1)
    assert not Run.objects.filter(leased=True).exists()


def test_workers_share_the_limit_and_the_rest_and_one_may_die(make_agent, gate):
    limited = make_agent(gate)
    dead = make_agent(lambda _: (503, b"down"))
    retried = {"id": "call", "agent": "dead", "retry": {"attempts": 3, "backoff": 0.1}}
    bundle = {
        "agents": {"peer": {"card": limited.url, "max_concurrent": 2, "idempotent": True}, "dead": {"card": dead.url}},
        "workflows": {"flow": {"steps": [CALL]}, "doomed": {"steps": [retried]}},
    }
    with Installation(bundle, LEASE_SECONDS=3) as stack:
        doomed_worker = stack.add_worker()
        stack.add_web()
        ids = [stack.submit("flow", {"n": number}) for number in range(12)]
        eventually(lambda: len(stack.rows("SELECT 1 FROM workflows_slot")) == 12 and gate.inside == 2, 60)
        stack.add_worker()
        stack.add_worker()
        doomed_worker.kill()
        gate.opened.set()
        ended = stack.settled()
        assert [ended[task_id][0] for task_id in ids] == ["completed"] * 12
        assert (gate.most, len(limited.messages), stack.rows("SELECT 1 FROM workflows_slot")) == (2, 14, [])

        ids = [stack.submit("doomed", {}) for _ in range(40)]
        ended = stack.settled()
        assert {ended[task_id][1] for task_id in ids} <= {"resting", "unavailable"}
        assert len(dead.messages) < 40
