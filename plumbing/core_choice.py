"""Choosing the core that a busy process's threads share: one that is unclaimed, and that others use little."""

import math
import os
import random
import socket
import time
from collections.abc import Mapping

import psutil

from plumbing import affinity
from plumbing.periodic import run_periodically

LOOK_SECONDS = 0.2
IDLE_SECONDS = 5  # after which the process is left to the kernel again
# A load is a part of one core's time.
BUSY_LOAD = 0.2
WORTH_MOVING = 0.4  # the difference in other processes' load between two cores
# Processes in two containers cannot see each other's claims. If they share a core, they must not both move.
MOVE_CHANCE = 0.5


def keep_choosing() -> None:
    """Only Linux lets a thread choose its cores, and a sandbox may hide their loads."""
    if hasattr(os, "sched_setaffinity") and os.access("/proc/stat", os.R_OK):
        affinity.start_others_on_all_cores()
        run_periodically(Chooser("dragoman-core-").look, LOOK_SECONDS, name="core chooser")


def better_cores(current: int | None, own_load: float, loads: Mapping[int, float]) -> list[int]:
    """The cores that are worth moving to, the best first. The load of `current` includes this process's own."""
    cores = sorted(loads, key=lambda core: (loads[core], random.random()))
    if current is None:
        return cores
    return [core for core in cores if loads[core] <= loads[current] - own_load - WORTH_MOVING]


class Chooser:
    def __init__(self, claim_prefix: str) -> None:
        self.core: int | None = None
        self._claim_prefix = claim_prefix
        self._claim: socket.socket | None = None
        self._busy_at = -math.inf
        self._looked_at = time.monotonic()
        self._process_time = time.process_time()
        os.register_at_fork(after_in_child=self.release)  # or the claim would last as long as the child

    def look(self) -> None:
        """The calling thread must not share the core, since its own cores are taken as the allowed ones."""
        percents = dict(enumerate(psutil.cpu_percent(percpu=True)))
        allowed = frozenset(os.sched_getaffinity(0))
        self.choose(self._own_load(), {core: percents.get(core, 100) / 100 for core in allowed})
        affinity.set_cores(allowed, self.core)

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
            if claim := self._try_to_claim(core):
                self.release()
                self._claim = claim
                self.core = core
                return

    def release(self) -> None:
        if self._claim:
            self._claim.close()
        self._claim = None
        self.core = None

    def _try_to_claim(self, core: int) -> socket.socket | None:
        """A claim is a socket's name, which is no file and ends with its process. Nothing can connect to it."""
        try:
            with socket.socket(socket.AF_UNIX) as claim:
                claim.bind(f"\0{self._claim_prefix}{core}")
                return claim.dup()
        except OSError:
            return None

    def _own_load(self) -> float:
        """Since the last look."""
        now = time.monotonic()
        process_time = time.process_time()
        load = (process_time - self._process_time) / (now - self._looked_at)
        self._looked_at = now
        self._process_time = process_time
        return load
