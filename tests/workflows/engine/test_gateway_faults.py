"""A gateway's stream, while the processes that carry it are killed."""

import httpx
import pytest

from tests.harness.repertoire import Repertoire
from tests.harness.rpc import Rpc
from tests.harness.sdk_agent import KEY, SdkAgent
from tests.harness.stack import Stack

CHUNKS = 150


def test_nothing_is_lost_or_repeated_when_the_worker_and_then_the_web_process_die(closing):
    agent = closing(SdkAgent(executor=Repertoire()))
    bundle = {
        "credentials": {"key": {"type": "api_key", "secret": KEY}},
        "agents": {"inner": {"card": agent.url, "credential": "key"}},
        "hosted": {"front": {"agent": "inner"}},
    }
    with Stack("production", LEASE_SECONDS=2) as stack:
        stack.run("account", "create", "team", "--allow-network", "127.0.0.0/8")
        stack.apply("team", bundle)
        key = stack.run("key", "create", "front", "--account", "team")
        caller = Rpc(f"{stack.start().url}/a2a/team/front", key)
        params = {"message": caller.message(f"recite {CHUNKS} 0.05")}

        stream = caller.stream("SendStreamingMessage", params)
        events = [next(stream) for _ in range(20)]
        stack.workers[0].kill()
        stack.workers[0].start()
        events += stream
        chunks = [event["artifactUpdate"] for event in events if "artifactUpdate" in event]
        assert [chunk["artifact"]["parts"] for chunk in chunks] == [[{"text": f"{n} "}] for n in range(CHUNKS)]
        assert all(chunk["append"] for chunk in chunks[1:])
        statuses = [event["statusUpdate"]["status"] for event in events if "statusUpdate" in event]
        notes = [status["message"]["parts"][0]["text"] for status in statuses if "message" in status]
        assert notes == [f"At {n}" for n in range(5, CHUNKS, 10)]
        assert statuses[-1]["state"] == "TASK_STATE_COMPLETED"

        params = {"message": caller.message("recite 40 0.05")}
        stream = caller.stream("SendStreamingMessage", params)
        task_id = next(stream)["task"]["id"]
        stack.webs[0].kill()
        with pytest.raises(httpx.TransportError):
            list(stream)
        stack.webs[0].start()
        again = list(caller.stream("SendStreamingMessage", params))
        assert again[0]["task"]["id"] == task_id
        assert sum("artifactUpdate" in event for event in again) == 40
        assert len(agent.stock.messages) == 2
