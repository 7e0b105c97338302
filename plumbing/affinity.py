"""Keeping a busy process's threads on one core.

Only one thread runs Python at a time, but the kernel wakes each next thread on another core, whose caches are cold.
That costs a busy worker a quarter of its processor time. So its threads share a core that other processes use little.
"""

import math
import os
import random
import socket
import threading
import time
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress

import psutil

LOOK_SECONDS = 0.2
IDLE_SECONDS = 5  # after which the process is left to the kernel again
# A load is a part of one core's time.
BUSY_LOAD = 0.2
WORTH_MOVING = 0.4  # the difference in other processes' load between two cores
# Processes in two containers cannot see each other's claims. If they share a core, they must not both move.
MOVE_CHANCE = 0.5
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
    """Run this thread on the process's core. Call it before each piece of work, since that core may have changed."""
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


def better_cores(current: int | None, own_load: float, loads: Mapping[int, float]) -> list[int]:
    """The cores that are worth moving to, the best first. The load of `current` includes this process's own."""
    cores = sorted(loads, key=lambda core: (loads[core], random.random()))
    if current not in loads:
        return cores
    return [core for core in cores if loads[core] <= loads[current] - own_load - WORTH_MOVING]


class Chooser:
    """Call `look` every LOOK_SECONDS, from a thread that never calls `share_core`."""

    def __init__(self, claim_prefix: str = "dragoman-core-") -> None:
        self.core: int | None = None
        self._claim_prefix = claim_prefix
        self._claim: socket.socket | None = None
        self._busy_at = -math.inf
        self._looked_at = time.monotonic()
        self._process_time = time.process_time()

    def look(self) -> None:
        global _all_cores, _shared_cores
        percents = dict(enumerate(psutil.cpu_percent(percpu=True)))
        _all_cores = frozenset(os.sched_getaffinity(0))
        self.choose(self._own_load(), {core: percents.get(core, 100) / 100 for core in _all_cores})
        _shared_cores = _all_cores if self.core is None else frozenset([self.core])

    def choose(self, own_load: float, loads: Mapping[int, float]) -> None:
        """`loads` has each core that the process may use. It gets none if other processes have claimed them all."""
        if own_load >= BUSY_LOAD:
            self._busy_at = time.monotonic()
        is_idle = time.monotonic() - self._busy_at > IDLE_SECONDS
        if is_idle or self.core not in loads:
            self.release()
        if is_idle or (self.core is not None and random.random() > MOVE_CHANCE):
            return
        for core in better_cores(self.core, own_load, loads):
            if self._take(core):
                return

    def release(self) -> None:
        if self._claim:
            self._claim.close()
        self._claim = None
        self.core = None

    def _take(self, core: int) -> bool:
        """A claim is a socket's name, which is no file and ends with its process. Nothing can connect to it."""
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0{self._claim_prefix}{core}")
        except OSError:
            claim.close()
            return False
        self.release()
        self._claim = claim
        self.core = core
        return True

    def _own_load(self) -> float:
        """Since the last look."""
        now = time.monotonic()
        process_time = time.process_time()
        load = (process_time - self._process_time) / (now - self._looked_at)
        self._looked_at = now
        self._process_time = process_time
        return load
