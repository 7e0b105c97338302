"""Python recipes that the tests of hosted agents install."""

import asyncio
import threading
from collections import Counter, defaultdict
from typing import Literal

from dragoman import Context, Failed, File, recipe

calls, gates, noticed = Counter(), defaultdict(threading.Event), set()


@recipe
def gated(name: str, context: Context) -> None:
    """Streams a chunk, waits for its gate, and streams more."""
    calls[name] += 1
    context.progress("At the gate.")
    context.stream("before ")
    while not gates[name].wait(0.01):
        if context.canceled:
            noticed.add(name)
            return
    for number in range(50):
        context.stream(f"{number} ")


@recipe
def recall(context: Context) -> str:
    return " | ".join(
        f"{turn.role}: {turn.text}" for turn in [*context.history, context.message] if turn.role == "user"
    )


@recipe(name="interview")
async def two_questions(context: Context) -> dict:
    await asyncio.sleep(0)
    if not context.message.files:
        context.ask("Your photo?")
    age = context.ask("Your age?", {"type": "integer", "minimum": 0})
    return {"age": age, "photo": context.message.files[0].content.hex()}


@recipe
def misbehave(how: Literal["fail", "raise", "exit", "nan", "type", "schema", "file"], context: Context) -> int:
    if how == "fail":
        raise Failed("Not today.", "closed")
    if how == "raise":
        raise ValueError("an inner secret")
    if how == "exit":
        raise SystemExit(1)
    if how == "schema":
        context.ask("What?", {"type": "no such type"})
    if how == "file":
        context.attach(File(url=5))
    return float("nan") if how == "nan" else "a string"


@recipe
def draw(colours: list[str] = ["red"]) -> File:  # noqa: B006
    colours.append("black")
    return File("picture.txt", "text/plain", " ".join(colours).encode())


@recipe
def stubborn(name: str, context: Context) -> str:
    """Returns only when its gate opens, whatever becomes of its step."""
    calls[name] += 1
    gates[name].wait(60)
    context.stream("late")
    noticed.add(name)
    return "late"


@recipe
def chart(context: Context) -> str:
    context.progress("Measuring.")
    context.progress("Drawing.")
    context.attach(File("chart.png", "image/png", b"\x89PNG"))
    return "Here it is."
