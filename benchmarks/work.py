"""The calls that are timed. Each checks its reply."""

import random
import uuid
from typing import Any

from benchmarks.load import Connection, message


def answer(result: dict[str, Any]) -> dict[str, Any]:
    """The first part of a task that must have completed."""
    task = result.get("task", result)
    assert task["status"]["state"] == "TASK_STATE_COMPLETED", task["status"]
    return task["artifacts"][0]["parts"][0]


async def echo(connection: Connection, more: str = "") -> str:
    text = f"Say this back to me: {uuid.uuid4()}{more}"
    result = await connection.rpc("SendMessage", message({"text": text}))
    assert answer(result)["text"] == text
    return result["task"]["id"]


def prose(characters: int) -> str:
    """Words in no order, with the quotes, line ends and accents that JSON has to escape."""
    words = [f"{random.getrandbits(random.randint(4, 40)):x}" for _ in range(5000)] + ['"', "\n", "é"] * 100
    return " ".join(random.choices(words, k=characters))[:characters]


async def stream(connection: Connection, chunks: int = 100, pause: float = 0) -> None:
    events = await connection.rpc("SendStreamingMessage", message({"data": {"chunks": chunks, "pause": pause}}))
    texts = [event["artifactUpdate"]["artifact"]["parts"][0]["text"] for event in events if "artifactUpdate" in event]
    assert list(filter(None, texts)) == [f"{number} " for number in range(chunks)]
    assert events[-1]["statusUpdate"]["status"]["state"] == "TASK_STATE_COMPLETED"


async def add(connection: Connection, steps: int) -> None:
    number = random.randrange(10**9)
    result = await connection.rpc("SendMessage", message({"data": {"number": number}}))
    assert answer(result)["data"] == number + steps


def adding(steps: int) -> dict[str, Any]:
    """The workflow that `add` calls."""
    numbers = ["input.number", *(f"steps.s{index}.output" for index in range(steps - 1))]
    calls = [{"recipe": "add_one", "input": {"number": f"{{{{ {number} }}}}"}} for number in numbers]
    return {"steps": [{"id": f"s{index}"} | call for index, call in enumerate(calls)]}


RELAY = {"steps": [{"id": "call", "agent": "trivial", "text": "{{ input }}", "files": "{{ message.files }}"}]}
_STEP = {"id": "one", "recipe": "echo", "input": "{{ item + 1 }}"}
LOOP = {"steps": [{"id": "each", "for_each": {"items": "{{ input.numbers }}", "steps": [_STEP]}}]}
