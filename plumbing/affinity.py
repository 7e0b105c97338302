"""Keeping a busy process's threads on one core.

Only one thread runs Python at a time, but the kernel wakes each next thread on another core, whose caches are cold.
That costs a busy worker a quarter of its processor time. Nothing here takes effect until `core_choice` sets cores.
"""

import os
import threading
import time
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress

QUICK_SECONDS = 0.001  # too short to start a process or to gain from a second core
QUICK_STREAK = 100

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
    """For work that may be parallel. New threads and processes inherit the cores of the thread that starts them."""
    _run_on(_all_cores)


@contextmanager
def all_cores_unless_quick(work: Hashable) -> Iterator[None]:
    """Work that has been quick many times in a row stays where it is, since moving would cost more than the work."""
    if _quick_streaks[work] < QUICK_STREAK:
        use_all_cores()
    began = time.monotonic()
    try:
        yield
    finally:
        is_quick = time.monotonic() - began < QUICK_SECONDS
        _quick_streaks[work] = _quick_streaks[work] + 1 if is_quick else 0


def _run_on(cores: Cores) -> None:
    if cores != _thread.cores:
        _thread.cores = cores
        with suppress(OSError):  # The operator has just taken the core away, or a sandbox forbids the call.
            os.sched_setaffinity(0, cores)
