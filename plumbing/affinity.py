"""Keeping a busy process's threads on one core.

Only one thread runs Python at a time, but the kernel wakes each next thread on another core, whose caches are cold.
That costs a busy worker a quarter of its processor time. Nothing here takes effect until `core_choice` sets cores.
"""

import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache, wraps
from typing import TypeVar

QUICK_SECONDS = 0.001  # too short to gain from a second core
QUICK_STREAK = 100
# Python's audit events that come just before a process starts, or a library that may start threads of its own.
STARTING_EVENTS = {
    "_posixsubprocess.fork_exec",
    "subprocess.Popen",
    "os.fork",
    "os.forkpty",
    "os.posix_spawn",
    "os.system",
    "import",
}

T = TypeVar("T")
Cores = frozenset[int]


class _Thread(threading.local):
    cores: Cores = frozenset()  # that were last set for it
    is_sharing = False


_thread = _Thread()
_all_cores: Cores = frozenset()
_shared_cores: Cores = frozenset()
_quick_streaks: Counter[Hashable] = Counter()


def set_cores(allowed: Cores, shared: int | None) -> None:
    """Each thread follows when it next calls one of the functions below."""
    global _all_cores, _shared_cores
    _all_cores = allowed
    _shared_cores = allowed if shared is None else frozenset([shared])


def share_core() -> None:
    """Run this thread on the process's core. Call it before each piece of work, since that core may have changed."""
    _thread.is_sharing = True
    _run_on(_shared_cores)


def return_to_core() -> None:
    """Like `share_core`, but only for a thread that has called that before."""
    if _thread.is_sharing:
        _run_on(_shared_cores)


def use_all_cores() -> None:
    """For work that may be parallel."""
    _run_on(_all_cores)


@cache
def start_others_on_all_cores() -> None:
    """A new thread or process inherits the cores of the thread that starts it, and would keep the one for good."""

    is_finalizing = sys.is_finalizing  # The hook outlives this module's names.
    start_thread = threading.Thread.start

    def on_event(event: str, _: object) -> None:
        if not is_finalizing() and event in STARTING_EVENTS:
            use_all_cores()

    @wraps(start_thread)
    def start_on_all_cores(self: threading.Thread) -> None:
        use_all_cores()
        start_thread(self)

    sys.addaudithook(on_event)
    # Python 3.11 has no audit event for a new thread, and `threading.setprofile` can kill threads that start together.
    threading.Thread.start = start_on_all_cores  # type: ignore[method-assign]


def call_on_all_cores_unless_quick(kind: Hashable, work: Callable[[], T]) -> T:
    """A kind of work that has been quick many times in a row stays where it is, since moving would cost more."""
    if _quick_streaks[kind] < QUICK_STREAK:
        use_all_cores()
    was_sharing = _thread.is_sharing
    _thread.is_sharing = False  # The work may call back into code that would return to the core.
    began = time.monotonic()
    try:
        return work()
    finally:
        _thread.is_sharing = was_sharing
        is_quick = time.monotonic() - began < QUICK_SECONDS
        _quick_streaks[kind] = _quick_streaks[kind] + 1 if is_quick else 0


def _run_on(cores: Cores) -> None:
    if cores != _thread.cores:
        _thread.cores = cores
        with suppress(OSError):  # The operator has just taken the core away, or a sandbox forbids the call.
            os.sched_setaffinity(0, cores)
