import asyncio
import importlib.util
from concurrent.futures import ThreadPoolExecutor

import pytest

from plumbing import database


class Clock:
    """Stands in for `time`. Every sleep ends late by `lateness`."""

    def __init__(self, line):
        self.line = line
        self.lateness = 0
        self.now = 0.0
        self.used = 0.0
        self.sleeps = []

    def monotonic(self):
        return self.now

    def thread_time(self):
        return self.used

    def sleep(self, seconds):
        assert self.line.locked()
        self.sleeps.append(seconds)
        self.now += seconds + self.lateness

    def compute(self, seconds):
        self.now += seconds
        self.used += seconds


@pytest.fixture
def cpu():
    """A copy of the module with a clock of its own, since other tests leave threads that use the real one."""
    spec = importlib.util.find_spec("plumbing.cpu")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.time = Clock(module._next_in_line)
    return module


@pytest.mark.parametrize("lateness", [0, 0.005, 1])
def test_a_late_start_does_not_take_away_the_room_between_slices(cpu, lateness):
    clock = cpu.time
    clock.lateness = lateness
    cpu.begin_work()

    for _ in range(4):
        clock.compute(0.02)
        cpu.take_turn()

    assert clock.sleeps == pytest.approx([0, 0.004, 0.004, 0.004])


def test_short_jobs_on_one_database_thread_do_not_add_up_to_a_slice(cpu, monkeypatch):
    clock = cpu.time
    monkeypatch.setattr(database, "cpu", cpu)

    def job():
        clock.compute(0.006)
        cpu.take_turn()

    with ThreadPoolExecutor(1) as thread:
        for _ in range(4):
            asyncio.run(database._run_on(thread, job))

    assert clock.sleeps == []
