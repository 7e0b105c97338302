import pytest

from plumbing import cpu


class Clock:
    """Stands in for `time`. Every sleep ends late by `lateness`."""

    def __init__(self, lateness):
        self.lateness = lateness
        self.now = 0.0
        self.used = 0.0
        self.sleeps = []

    def monotonic(self):
        return self.now

    def thread_time(self):
        return self.used

    def sleep(self, seconds):
        self.sleeps.append(seconds)
        self.now += seconds + self.lateness

    def compute(self, seconds):
        self.now += seconds
        self.used += seconds


@pytest.mark.parametrize("lateness", [0, 0.005, 1])
def test_a_late_start_does_not_take_away_the_room_between_slices(monkeypatch, lateness):
    clock = Clock(lateness)
    monkeypatch.setattr(cpu, "time", clock)
    monkeypatch.setattr(cpu, "_thread", cpu._Thread())
    monkeypatch.setattr(cpu, "_free_at", 0.0)
    cpu.begin_work()

    for _ in range(4):
        clock.compute(0.02)
        cpu.take_turn()

    assert clock.sleeps == pytest.approx([0, 0.004, 0.004, 0.004])
