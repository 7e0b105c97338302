"""Input past each stated limit: how soon it is refused, and how much memory that takes."""

import json
from typing import Any

from benchmarks import peers, work
from benchmarks.load import Target, message, request
from benchmarks.report import Report
from benchmarks.subject import Dragoman
from tests.harness.rpc import Rpc

MAX_SECONDS = 3
MAX_MEGABYTES = 400
WORKFLOWS = {"loop": work.LOOP, "relay": work.RELAY, "slow": work.SLOW_TEMPLATE}


def _send_body(**part: Any) -> str:
    return json.dumps(request("SendMessage", message(part)))


def _bundle_of_aliases() -> str:
    lines = ["a0: &a0 x"]
    for level in range(1, 13):
        aliases = ", ".join([f"*a{level - 1}"] * 9)
        lines.append(f"a{level}: &a{level} [{aliases}]")
    return "\n".join(lines)


def limits(report: Report) -> None:
    """Input past each limit, to processes whose memory is capped."""
    with peers.trivial_agent() as agent, Dragoman(agents={"trivial": {"card": agent.url}}, **WORKFLOWS) as dragoman:
        echo = dragoman.target("echo")
        relay = dragoman.target("relay")
        distant_relay = Target(relay.url, relay.headers | {"Dragoman-Hops": "8"})
        bundle = Target(f"{dragoman.url}/api/v1/bundle/", {"Authorization": f"Bearer {dragoman.owner_token()}"})
        numbers = _send_body(data={"numbers": list(range(100_000))})
        nested = _send_body(data="DATA").replace('"DATA"', "[" * 1_000_000 + "]" * 1_000_000)
        cases = [
            ("A request of 64 MiB, in chunks", echo, (b" " * 2**20 for _ in range(64)), "limit of 16777216 bytes"),
            ("A reply that inflates to 1 GiB", relay, _send_body(text="inflate"), "reply_too_large"),
            ("A card of 8 MiB", bundle, f"agents: {{big: {{card: '{agent.url}big.json'}}}}", "1048576 bytes"),
            ("A bundle whose aliases make 9^12 values", bundle, _bundle_of_aliases(), "With its aliases"),
            ("JSON nested a million deep", echo, nested, "nested"),
            ("5,000 steps", bundle, json.dumps({"workflows": {"long": work.adding(5000)}}), "500 steps"),
            ("100,000 loop items", dragoman.target("loop"), numbers, "too_many_items"),
            ("A ninth hop", distant_relay, _send_body(text="go"), "hop_limit"),
            ("A template of 10^10 turns", dragoman.target("slow"), numbers, "expression_error"),
        ]
        dragoman.cap_memory()
        for title, target, body, expected_error in cases:
            with dragoman.memory() as memory:
                reply = Rpc.http.post(target.url, content=body, headers=target.headers).text
            refused = expected_error in reply
            figures = f"{memory.seconds:.2f} s, {memory.added:.0f} MB"
            if not refused:
                figures += f": {reply[:300]}"
            report.check(title, figures, refused and memory.seconds < MAX_SECONDS and memory.added < MAX_MEGABYTES)
