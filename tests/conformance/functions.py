"""The Python recipes of mcp_tools.yaml."""

import time

from dragoman import Context, recipe


@recipe
def report_progress(context: Context) -> str:
    for stage in ("Starting.", "Halfway.", "Finishing."):
        context.progress(stage)
    return "Done."


@recipe
def pause(context: Context, seconds: float = 0, label: str = "") -> str:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and not context.canceled:
        time.sleep(0.05)
    return f"Finished {label}."


@recipe
def crash() -> None:
    time.sleep(1)
    raise RuntimeError("It crashed on purpose.")
