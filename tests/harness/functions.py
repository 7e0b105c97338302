"""Python recipes that the tests install."""

import os
import signal
import time
from contextlib import suppress

from dragoman import Context, recipe

flooded = {}  # how far each call of `flood` came


@recipe
def shout(text: str) -> str:
    return text.upper()


@recipe
def count_aloud(up_to: int, context: Context, pause: float = 0) -> None:
    for number in range(up_to):
        context.stream(f"{number} ")
        time.sleep(pause)


@recipe(idempotent=True)
def kill_my_worker() -> None:
    os.kill(os.getpid(), signal.SIGKILL)


@recipe
def flood(how: str, context: Context) -> None:
    """Streams or reports 50 MB, and swallows errors as a careless function would."""
    for number in range(500):
        with suppress(Exception):
            getattr(context, how)(f"{number} " + "x" * 100_000)
        flooded[context.idempotency_key] = number


@recipe
def crash(text: str) -> None:
    raise ValueError(text)
