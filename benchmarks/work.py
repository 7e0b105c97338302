"""The calls that are timed, and the workflows that answer them. Each call checks its reply."""

import base64
import math
import os
import random
import uuid
from functools import cache, partial
from itertools import accumulate
from typing import Any

from benchmarks.load import Connection, Work, message

SENTENCE_LENGTH = 160
LARGE_FILE_BYTES = 9_000_000
RELAY = {"steps": [{"id": "call", "agent": "trivial", "text": "{{ input }}", "files": "{{ message.files }}"}]}
LOOP_STEP = {"id": "one", "recipe": "echo", "input": "{{ item + 1 }}"}
LOOP = {"steps": [{"id": "each", "for_each": {"items": "{{ input.numbers }}", "steps": [LOOP_STEP]}}]}
NESTED_LOOPS = "{% for a in input.numbers %}{% for b in input.numbers %}{% set c = a %}{% endfor %}{% endfor %}"
SLOW_TEMPLATE = {"steps": [{"id": "slow", "set": NESTED_LOOPS}]}


def answer(result: dict[str, Any]) -> dict[str, Any]:
    """The first part of a task that must have completed."""
    task = result.get("task", result)
    assert task["status"]["state"] == "TASK_STATE_COMPLETED", task["status"]
    return task["artifacts"][0]["parts"][0]


@cache
def _sentences() -> list[str]:
    """Sentences of made-up words, some far more common than others, with quotes, line ends and accents."""
    letters = "eeeeeeeeeeeettttttttaaaaaaaoooooooiiiiiinnnnnnssssssrrrrrhhhhhddddlllluuucccmmmffwwyyggppbvkxjqzé"
    words = ["".join(random.choices(letters, k=random.randint(2, 10))) for _ in range(20_000)]
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
    sentences = []
    for _ in range(50_000):
        text = " ".join(random.choices(words, cum_weights=weights, k=30))
        ending = random.choice([". ", ". ", ".\n", '." '])
        sentences.append(text[: SENTENCE_LENGTH - len(ending)].ljust(SENTENCE_LENGTH - len(ending)) + ending)
    return sentences


def prose(characters: int) -> str:
    """A new text each time, in which no sentence repeats."""
    count = math.ceil(characters / SENTENCE_LENGTH)
    return "".join(random.sample(_sentences(), count))[:characters]


async def echo(connection: Connection, characters: int = 0) -> None:
    text = f"Say this back to me: {uuid.uuid4()}"
    if characters:
        text += prose(characters)
    result = await connection.rpc("SendMessage", message({"text": text}))
    assert answer(result)["text"] == text


async def call_tool(connection: Connection) -> None:
    """ContextForge gives the agent's whole JSON-RPC reply as the text, and Dragoman only the answer."""
    text = f"Say this back to me: {uuid.uuid4()}"
    name, argument = connection.target.tool
    result = await connection.rpc("tools/call", {"name": name, "arguments": {argument: text}})
    assert not result["isError"], result
    assert text in result["content"][0]["text"]


echo_50kb = partial(echo, characters=50_000)
echo_1mb = partial(echo, characters=1_000_000)


def relaying_file(size: int) -> Work:
    """A call that sends a file of random bytes, and expects the same file back."""
    raw = base64.b64encode(os.urandom(size)).decode()

    async def relay(connection: Connection) -> None:
        result = await connection.rpc("SendMessage", message({"text": "A file"}, {"raw": raw, "filename": "a.bin"}))
        assert answer(result)["text"] == "A file"
        parts = result["task"]["artifacts"][0]["parts"]
        assert [part["raw"] for part in parts if "raw" in part] == [raw]

    return relay


def relaying_large_files() -> list[Work]:
    return [relaying_file(LARGE_FILE_BYTES) for _ in range(12)]


def streamed_texts(events: list[dict[str, Any]]) -> list[str]:
    """The chunks of a stream that must have completed."""
    assert events[-1]["statusUpdate"]["status"]["state"] == "TASK_STATE_COMPLETED"
    artifacts = [event["artifactUpdate"]["artifact"] for event in events if "artifactUpdate" in event]
    texts = [artifact["parts"][0]["text"] for artifact in artifacts]
    return [text for text in texts if text]


async def stream(connection: Connection, chunks: int = 100, pause: float = 0) -> None:
    events = await connection.rpc("SendStreamingMessage", message({"data": {"chunks": chunks, "pause": pause}}))
    assert streamed_texts(events) == [f"{number} " for number in range(chunks)]


async def loop(connection: Connection, items: int) -> None:
    result = await connection.rpc("SendMessage", message({"data": {"numbers": list(range(items))}}))
    assert answer(result)["data"] == list(range(1, items + 1))


async def add(connection: Connection, steps: int) -> None:
    number = random.randrange(10**9)
    result = await connection.rpc("SendMessage", message({"data": {"number": number}}))
    assert answer(result)["data"] == number + steps


async def add_ten(connection: Connection) -> None:
    await add(connection, 10)


def adding(count: int) -> dict[str, Any]:
    """The workflow that `add` calls. Each step adds one to the result of the step before."""
    steps = []
    previous = "input.number"
    for index in range(count):
        steps.append({"id": f"s{index}", "recipe": "add_one", "input": {"number": "{{ " + previous + " }}"}})
        previous = f"steps.s{index}.output"
    return {"steps": steps}
