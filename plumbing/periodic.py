"""Work that a process repeats in the background."""

import logging
import threading
from collections.abc import Callable

from plumbing.database import DB_UNAVAILABLE, releasing_connection

logger = logging.getLogger(__name__)


def _name_of(work: Callable[[], object]) -> str:
    return getattr(work, "__name__", "periodic")


def logging_failures(work: Callable[[], object], name: str = "") -> Callable[[], None]:
    """The same work, with a failure logged and not raised. An outage of the database gets one line."""
    name = name or _name_of(work)

    def guarded() -> None:
        try:
            with releasing_connection():
                work()
        except DB_UNAVAILABLE as error:
            logger.warning("%s waits for the database: %s", name, error)
        except Exception:
            logger.exception("%s failed", name)

    return guarded


def run_periodically(
    work: Callable[[], object], seconds: float, stop: threading.Event | None = None, *, name: str = ""
) -> None:
    """Run `work` now and then every so often, on a thread of its own. A failure does not end the series."""
    stopped = stop or threading.Event()
    guarded = logging_failures(work, name)

    def loop() -> None:
        while not stopped.is_set():
            guarded()
            stopped.wait(seconds)

    threading.Thread(target=loop, name=name or _name_of(work), daemon=True).start()
