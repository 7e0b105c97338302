"""The times of a schedule, also when the clocks change. In 2030 Paris does so on 31 March and 27 October."""

from datetime import UTC, datetime
from itertools import islice

import pytest

from hosted.trigger_specs import TriggerSpec
from hosted.triggers.timetables import MOST_COUNTED, timetable_of
from plumbing import validation


def timetable(**keys):
    return timetable_of(validation.read(keys, TriggerSpec))


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


@pytest.mark.parametrize(
    ("schedule", "after", "times"),
    [
        ("30 2 * * *", "2030-03-30 02:00", ["2030-03-31 01:00", "2030-04-01 00:30"]),
        ("30 2 * * *", "2030-10-26 02:00", ["2030-10-27 00:30", "2030-10-28 01:30"]),
        ("30 2 * * *", "2030-10-27 01:10", ["2030-10-28 01:30"]),
        ("0,30 2,3 * * *", "2030-03-30 23:00", ["2030-03-31 01:00", "2030-03-31 01:30", "2030-04-01 00:00"]),
        ("30 * * * *", "2030-10-27 00:00", ["2030-10-27 00:30", "2030-10-27 01:30", "2030-10-27 02:30"]),
        ("0 30 2 * * *", "2030-03-30 02:00", ["2030-03-31 01:00", "2030-04-01 00:30"]),
        ("10,40 30 2 * * *", "2030-10-27 00:30:10", ["2030-10-27 00:30:40", "2030-10-28 01:30:10"]),
        ("@monthly", "2030-01-15", ["2030-01-31 23:00"]),
        ("*/20 * * * * *", "2030-01-15", ["2030-01-15 00:00:20", "2030-01-15 00:00:40"]),
    ],
)
def test_each_time_comes_once(schedule, after, times):
    found = timetable(schedule=schedule, timezone="Europe/Paris").times_after(utc(after))
    assert list(islice(found, len(times))) == list(map(utc, times))


@pytest.mark.parametrize(
    ("keys", "now", "latest", "missed"),
    [
        ({"schedule": "0 * * * *"}, "2030-01-01 00:59:59", "2030-01-01 00:00", 0),
        ({"schedule": "0 * * * *"}, "2030-01-01 03:00", "2030-01-01 03:00", 3),
        ({"schedule": "* 0-5 * * *"}, "2033-01-01 18:00", "2033-01-01 05:59", MOST_COUNTED),
        ({"every": "7m"}, "2030-01-01 00:30", "2030-01-01 00:28", 4),
        ({"every": "2s"}, "2033-01-01 00:00:01", "2033-01-01 00:00", MOST_COUNTED),
    ],
)
def test_the_latest_time_after_an_outage(keys, now, latest, missed):
    assert timetable(**keys).due(utc("2030-01-01"), utc(now)) == (utc(latest), missed)
