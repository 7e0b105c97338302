"""Runs that fail or are canceled, for the fault test, with an agent that counts their holds and releases."""

import time
from contextlib import suppress

import httpx
import psycopg

from tests.harness.agents import CountingAgent, echo
from tests.harness.services import eventually


class UndoLoad(CountingAgent):
    """Each run takes two holds. An even run then fails, and an odd one waits until it is canceled."""

    def __init__(self):
        super().__init__(lambda message: time.sleep(0.2) or echo(message))
        self.tasks_submitted = []

    def add_to(self, bundle):
        def call(verb):
            return {"id": verb, "agent": "warehouse", "input": {"n": "{{ input.n }}", "did": f"{verb} {{{{ item }}}}"}}

        holds = {"items": ["a", "b"], "steps": [call("hold") | {"undo": [call("release")]}]}
        steps = [
            {"id": "each", "for_each": holds},
            {"id": "stop", "if": "input.n is even", "fail": {"message": "No."}},
            {"id": "nap", "wait": "1h"},
        ]
        bundle["agents"]["warehouse"] = {"card": self.url, "idempotent": True}
        bundle["workflows"]["saga"] = {"steps": steps}

    def submit(self, stack, senders, chance):
        number = len(self.tasks_submitted)
        self.tasks_submitted.append(senders.submit(_start, stack, number, chance.uniform(0, 1.5)))

    def check(self, stack):
        """Call this once every run has ended. It returns the ids of this load's runs."""
        task_ids = [task.result() for task in self.tasks_submitted]
        states = dict(stack.rows("SELECT task_id, state FROM workflows_run WHERE name = 'saga'"))
        effects = {message["messageId"]: message["parts"][0]["data"] for message in self.messages}
        for number, task_id in enumerate(task_ids):
            assert states[task_id] == ("canceled" if number % 2 else "failed")
            done = [effect["did"] for effect in effects.values() if effect["n"] == number]
            assert done == ["hold a", "hold b", "release b", "release a"], number
        print(f"{len(task_ids)} runs were undone, with {len(self.messages) - len(effects)} messages repeated")
        return task_ids


def _start(stack, number, delay):
    time.sleep(delay)
    task_id = stack.submit("saga", {"n": number})
    if number % 2:
        eventually(lambda: _cancel_once_waiting(stack, task_id), 300, "a run to be canceled")
    return task_id


def _cancel_once_waiting(stack, task_id):
    waiting = (
        "SELECT run.state FROM workflows_step, workflows_run AS run WHERE run_id = id AND task_id = %s AND path = 'nap'"
    )
    time.sleep(0.2)
    with suppress(httpx.TransportError, psycopg.OperationalError):
        states = stack.rows(waiting, task_id)
        if states:
            stack.rpc().post("CancelTask", {"id": task_id})
        return states == [("canceled",)]
    return False
