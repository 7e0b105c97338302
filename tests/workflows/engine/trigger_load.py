"""A schedule and a stream of events for the fault test, with an agent that counts their effects."""

import time
from collections import Counter
from contextlib import suppress
from datetime import datetime

import httpx

from plumbing.json_text import decode
from tests.harness.agents import CountingAgent
from tests.harness.rpc import Rpc
from tests.harness.services import eventually

SECRET = "s3cret"
TICK_SECONDS = 1
TICK = {"every": TICK_SECONDS, "overlap": True, "run": "tick", "input": {"time": "{{ trigger.time }}"}}


class TriggerLoad(CountingAgent):
    """Each run tells this agent of its time or of its event. A message that is repeated with its id is one effect."""

    def __init__(self):
        super().__init__()
        self.listeners = []
        self.events = []

    def add_to(self, bundle):
        def tell(value):
            return {"id": "tell", "agent": "counter", "input": {"of": value, "at": "{{ now() }}", "id": "{{ uuid() }}"}}

        event = {"name": "paid", "key": "shared"}
        bundle["credentials"] = {"hook": {"type": "signing_secret", "secret": SECRET}}
        bundle["agents"]["counter"] = {"card": self.url, "idempotent": True}
        bundle["workflows"]["tick"] = {"steps": [tell("{{ input }}")]}
        bundle["workflows"]["listen"] = {"steps": [{"id": "paid", "event": event}, tell("{{ steps.paid.output }}")]}
        webhook = {"signature": "token", "credential": "hook"}
        bundle["triggers"] = {
            "tick": TICK,
            "listen": {"webhook": webhook, "run": "listen"},
            "paid": {"webhook": webhook, "event": event},
        }

    def submit(self, stack, senders, chance):
        """Start a run and send an event, in either order. All the runs wait on one key."""
        number = len(self.events)
        self.listeners.append(senders.submit(_deliver, stack, "listen", number, chance.uniform(0, 1.5)))
        self.events.append(senders.submit(_deliver, stack, "paid", number, chance.uniform(0, 1.5)))

    def stop(self, stack):
        for delivery in (*self.listeners, *self.events):
            delivery.result()
        stack.apply("team", {"triggers": {"tick": TICK | {"enabled": False}}})

    def check(self, stack):
        """Call this once every run has ended. It returns the ids of this load's runs."""
        runs = stack.rows("SELECT task_id, name, state FROM workflows_run WHERE name IN ('tick', 'listen')")
        assert {state for _, _, state in runs} == {"completed"}
        counts = Counter(name for _, name, _ in runs)
        assert {task_id for task_id, name, _ in runs if name == "listen"} == {
            delivery.result()["run_id"] for delivery in self.listeners
        }

        effects = {}
        for message in self.messages:
            data = message["parts"][0]["data"]
            assert effects.setdefault(message["messageId"], data) == data  # with the same now() and uuid()
        told = [data["of"] for data in effects.values()]
        assert sorted(each["number"] for each in told if "number" in each) == list(range(len(self.events)))

        times = sorted(datetime.fromisoformat(each["time"]) for each in told if "time" in each)
        assert len(set(times)) == len(times) == counts["tick"]
        [(skipped,)] = stack.rows("SELECT skipped FROM hosted_trigger WHERE name = 'tick'")
        skips = [(datetime.fromisoformat(skip["first"]), skip["count"]) for skip in decode(skipped)]
        # Only the latest skips are kept. From there on, each time has either fired or been skipped.
        since = max([times[0], *[first for first, _ in skips[-1:]]])
        fired = sum(moment >= since for moment in times)
        skipped_count = sum(count for first, count in skips if first >= since)
        assert fired + skipped_count == (times[-1] - since).total_seconds() / TICK_SECONDS + 1
        print(f"{counts['tick']} times fired and {sum(count for _, count in skips)} skipped; {len(self.events)} events")
        return [task_id for task_id, _, _ in runs]


def _deliver(stack, trigger, number, delay):
    """Like a careful sender, it repeats a delivery until some web process accepts it."""
    time.sleep(delay)
    headers = {"Authorization": f"Bearer {SECRET}", "Idempotency-Key": str(number)}

    def accepted():
        for web in stack.webs:
            with suppress(httpx.TransportError):
                url = f"http://127.0.0.1:{web.port}/hooks/team/{trigger}"
                reply = Rpc.http.post(url, json={"number": number}, headers=headers)
                if reply.status_code == 202:
                    return reply.json()
        return None

    return eventually(accepted, 120, "a web process to accept a delivery")
