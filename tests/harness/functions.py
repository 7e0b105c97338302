"""Python recipes that the tests install."""

import os
import signal
import time

from dragoman import Context, recipe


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
