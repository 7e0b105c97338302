"""How cost grows with the size of the input, and what happens past the limits."""

import base64
import json
import os
import statistics
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import httpx2

from benchmarks import peers, work
from benchmarks.load import Connection, Work, message, once, request
from benchmarks.report import Report
from benchmarks.subject import ACCOUNT, Dragoman, Peak, megabytes

STEP = {"id": "one", "recipe": "add_one", "input": {"number": "{{ item }}"}}
LOOP = {"steps": [{"id": "each", "for_each": {"items": "{{ input.numbers }}", "steps": [STEP]}}]}


def _file(size: int) -> Work:
    raw = base64.b64encode(os.urandom(size)).decode()

    async def relay(connection: Connection) -> None:
        result = await connection.rpc("SendMessage", message({"text": "A file"}, {"raw": raw, "filename": "a.bin"}))
        assert [part["raw"] for part in result["task"]["artifacts"][0]["parts"] if "raw" in part] == [raw]

    return relay


def _loop(items: int) -> Work:
    async def loop(connection: Connection) -> None:
        result = await connection.rpc("SendMessage", message({"data": {"numbers": list(range(items))}}))
        assert work.answer(result)["data"] == list(range(1, items + 1))

    return loop


def _memory(dragoman: Dragoman) -> Peak:
    return Peak(lambda: megabytes(dragoman.webs[0]) + megabytes(dragoman.workers[0]), 0.01)


def growth(report: Report) -> None:
    """Time, and memory added to web and worker, from a small input to a large one."""
    cases: list[tuple[str, str, Callable[[int], Work], int, int]] = [
        ("A relayed file, 100 KB to 10 MB", "relay", _file, 100_000, 10_000_000),
        ("50 to 500 steps", "steps{}", lambda size: partial(work.add, steps=size), 50, 500),
        ("1,000 to 10,000 loop items", "loop", _loop, 1000, 10_000),
        ("1,000 to 10,000 chunks", "count", lambda size: partial(work.stream, chunks=size), 1000, 10_000),
    ]
    workflows = {"relay": work.RELAY, "loop": LOOP, "steps50": work.adding(50), "steps500": work.adding(500)}
    for title, name, job, small, large in cases:
        with peers.trivial_agent() as agent, Dragoman(agents={"trivial": {"card": agent.url}}, **workflows) as dragoman:
            once(dragoman.target("relay"), work.echo)
            figures = []
            for size in (small, large):
                target = dragoman.target(name.format(size))
                with _memory(dragoman) as memory:
                    seconds = statistics.median(once(target, job(size))[1] for _ in range(report.rounds))
                figures.append((seconds, memory.added))
        (quick, little), (slow, much), times = *figures, large / small
        linear = slow / quick < 1.5 * times and much < 1.5 * times * max(little, 2)
        report.say(title, f"{quick:.3f} s to {slow:.2f} s ({slow / quick:.1f}x), {little:.0f} to {much:.0f} MB", linear)


def limits(report: Report) -> None:
    """Input past each limit."""
    nested: Any = "[" * 1_000_000 + "]" * 1_000_000
    send = json.dumps(request("SendMessage", message({"data": "DATA"})))
    aliases = "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12))
    fuel = "{% for a in input.numbers %}{% for b in input.numbers %}{% set c = a %}{% endfor %}{% endfor %}"
    numbers = lambda count: send.replace('"DATA"', json.dumps({"numbers": list(range(count))}))  # noqa: E731
    with peers.trivial_agent() as agent, httpx2.Client(timeout=60, trust_env=False) as http:
        workflows = {"loop": LOOP, "relay": work.RELAY, "fuel": {"steps": [{"id": "burn", "set": fuel}]}}
        with Dragoman(agents={"trivial": {"card": agent.url}}, **workflows) as dragoman:
            targets = {name: dragoman.target(name) for name in ("echo", *workflows)}
            token = dragoman.run("token", "create", "--account", ACCOUNT, "--role", "owner")

            def call(name: str, body: Any, **headers: str) -> str:
                with suppress(httpx2.WriteError, httpx2.ReadError):
                    return http.post(targets[name].url, content=body, headers=targets[name].headers | headers).text
                return "hung up at the limit"

            def apply(bundle: str) -> str:
                headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/yaml"}
                return http.post(f"{dragoman.url}/api/v1/bundle/", content=bundle, headers=headers).text

            cases = [
                ("A request of 64 MiB", "limit", lambda: call("echo", (b" " * 2**20 for _ in range(64)))),
                (
                    "A reply that inflates to 1 GiB",
                    "reply_too_large",
                    lambda: call("relay", send.replace('"data": "DATA"', '"text": "inflate"')),
                ),
                ("A card of 8 MiB", "limit", lambda: apply(f"agents: {{big: {{card: '{agent.url}big.json'}}}}")),
                ("A bundle whose aliases make 9^12 values", "limit", lambda: apply(f"a0: &a0 x\n{aliases}")),
                ("JSON nested a million deep", "nested", lambda: call("echo", send.replace('"DATA"', nested))),
                ("5,000 steps", "500", lambda: apply(json.dumps({"workflows": {"long": work.adding(5000)}}))),
                ("100,000 loop items", "too_many_items", lambda: call("loop", numbers(100_000))),
                (
                    "A ninth hop",
                    "hop_limit",
                    lambda: call(
                        "relay",
                        numbers(1).replace('"data": {"numbers": [0]}', '"text": "go"'),
                        **{"Dragoman-Hops": "8"},
                    ),
                ),
                ("A template of 10^10 turns", "expression_error", lambda: call("fuel", numbers(100_000))),
            ]
            for title, named, attempt in cases:
                with _memory(dragoman) as memory:
                    said = attempt()
                holds = named in said and memory.seconds < 3 and memory.added < 150
                report.say(
                    title, f"{memory.seconds:.2f} s, {memory.added:.0f} MB{'' if holds else ': ' + said[:300]}", holds
                )
