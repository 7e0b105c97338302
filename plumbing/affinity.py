"""Keeping a busy process's threads on one core.

Only one thread runs Python at a time, but the kernel wakes each next thread on another core, whose caches are cold.
That costs a busy worker a quarter of its processor time. So its threads share the core that other processes use least.
"""

import math
import os
import random
import threading
import time
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress

import psutil

LOOK_SECONDS = 0.2
IDLE_SECONDS = 5  # after which the process is left to the kernel again
# A load is a part of one core's time.
BUSY_LOAD = 0.25
WORTH_MOVING = 0.4  # the difference in other processes' load between two cores
MOVE_CHANCE = 0.5  # at each look. Two processes that share a core must not both move to the same other one
QUICK_SECONDS = 0.001  # too short to start a process or to gain from a second core
QUICK_STREAK = 100

Cores = frozenset[int]


class _Thread(threading.local):
    cores: Cores = frozenset()  # that were last set for it


_thread = _Thread()
_all_cores: Cores = frozenset()  # that the process may use. Both sets are empty unless a Chooser runs
_shared_cores: Cores = frozenset()
_quick_streaks: Counter[Hashable] = Counter()


def share_core() -> None:
    """Run this thread on the process's core. Call it before each wait, since that core may have changed."""
    if _thread.cores != _shared_cores:
        _run_on(_shared_cores)


@contextmanager
def all_cores_unless_quick(work: Hashable) -> Iterator[None]:
    """Undo `share_core` for work that may be parallel. New threads and processes inherit their starter's cores.

    Work that has been quick many times in a row stays where it is, since moving would cost more than the work.
    """
    if _quick_streaks[work] < QUICK_STREAK and _thread.cores != _all_cores:
        _run_on(_all_cores)
    began = time.monotonic()
    try:
        yield
    finally:
        is_quick = time.monotonic() - began < QUICK_SECONDS
        _quick_streaks[work] = _quick_streaks[work] + 1 if is_quick else 0


def _run_on(cores: Cores) -> None:
    _thread.cores = cores
    with suppress(OSError):  # The operator has just taken the core away, or a sandbox forbids the call.
        os.sched_setaffinity(0, cores)


def choose_core(current: int | None, own_load: float, loads: Mapping[int, float]) -> int:
    """`loads` has the load of each core that may be used, which includes this process's own."""
    other_loads = dict(loads)
    if current in other_loads:
        other_loads[current] -= own_load
    best = min(other_loads, key=lambda core: (other_loads[core], random.random()))
    if current not in other_loads:
        return best
    is_worth_moving = other_loads[current] - other_loads[best] >= WORTH_MOVING
    return best if is_worth_moving and random.random() < MOVE_CHANCE else current


class Chooser:
    """Call `look` every LOOK_SECONDS, from a thread that never calls `share_core`."""

    def __init__(self) -> None:
        self._core: int | None = None
        self._busy_at = -math.inf
        self._looked_at = time.monotonic()
        self._process_time = time.process_time()

    def look(self) -> None:
        global _all_cores, _shared_cores
        own_load = self._own_load()
        percents = dict(enumerate(psutil.cpu_percent(percpu=True)))
        _all_cores = frozenset(os.sched_getaffinity(0))
        if own_load >= BUSY_LOAD:
            self._busy_at = time.monotonic()
        if time.monotonic() - self._busy_at > IDLE_SECONDS:
            self._core = None
            _shared_cores = _all_cores
        else:
            loads = {core: percents.get(core, 100) / 100 for core in _all_cores}
            self._core = choose_core(self._core, own_load, loads)
            _shared_cores = frozenset([self._core])

    def _own_load(self) -> float:
        """Since the last look."""
        now = time.monotonic()
        process_time = time.process_time()
        load = (process_time - self._process_time) / (now - self._looked_at)
        self._looked_at = now
        self._process_time = process_time
        return load
