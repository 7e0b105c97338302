"""The Python recipes that the benchmarks install."""

import time

from dragoman import Context, recipe


@recipe
def add_one(number: int) -> int:
    return number + 1


@recipe
def count(chunks: int, pause: float, context: Context) -> None:
    for number in range(chunks):
        if pause:
            time.sleep(pause)
        context.stream(f"{number} ")
