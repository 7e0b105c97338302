"""The times at which a schedule fires. All are given and returned in UTC."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import count, islice, takewhile
from typing import NamedTuple
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from hosted.trigger_specs import TriggerSpec
from plumbing.errors import Invalid, Problem
from plumbing.time_zones import zone_named
from plumbing.validation import quote

MOST_COUNTED = 1000  # of the times that an outage missed
LONGEST_EXPRESSION = 500
SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}


class DueTimes(NamedTuple):
    latest: datetime
    missed: int  # how many came before it, up to MOST_COUNTED


class Timetable(ABC):
    def __init__(self, zone: ZoneInfo) -> None:
        self.zone = zone

    @abstractmethod
    def times_after(self, moment: datetime) -> Iterator[datetime]:
        """An interval is counted from `moment`, so give it the previous time."""

    @abstractmethod
    def latest(self, first: datetime, now: datetime) -> datetime:
        """The last of the times from `first` up to `now`."""

    def following(self, moment: datetime) -> datetime | None:
        return next(self.times_after(moment), None)

    def due(self, first: datetime, now: datetime) -> DueTimes:
        later = list(islice(self._between(first, now), MOST_COUNTED))
        if len(later) == MOST_COUNTED:
            return DueTimes(self.latest(first, now), MOST_COUNTED)
        return DueTimes(later[-1] if later else first, len(later))

    def _between(self, start: datetime, end: datetime) -> Iterator[datetime]:
        return takewhile(lambda moment: moment <= end, self.times_after(start))


class Interval(Timetable):
    def __init__(self, seconds: float, zone: ZoneInfo) -> None:
        super().__init__(zone)
        self.step = timedelta(seconds=seconds)

    def times_after(self, moment: datetime) -> Iterator[datetime]:
        return (moment + number * self.step for number in count(1))

    def latest(self, first: datetime, now: datetime) -> datetime:
        return first + (now - first) // self.step * self.step


class Cron(Timetable):
    """When the clocks change, CronSim follows Debian's cron: a fixed time of day comes once on that day too."""

    def __init__(self, expression: str, zone: ZoneInfo) -> None:
        super().__init__(zone)
        self.expression = SHORTHANDS.get(expression.strip(), expression)

    def times_after(self, moment: datetime) -> Iterator[datetime]:
        # CronSim follows Debian only with five fields, so it gives the minutes, and the seconds are added here.
        seconds = sorted(CronSim(self.expression, moment).seconds)
        five_fields = " ".join(self.expression.split()[-5:])
        previous = moment
        for minute in CronSim(five_fields, (moment - timedelta(minutes=1)).astimezone(self.zone)):
            for second in seconds:
                time = minute.astimezone(UTC) + timedelta(seconds=second)
                # From the second turn of a repeated hour, CronSim goes back to the times of its first turn.
                if time > previous:
                    previous = time
                    yield time

    def latest(self, first: datetime, now: datetime) -> datetime:
        """Looks back twice as far each time, so a long outage costs little more than a short one."""
        window = timedelta(minutes=1)
        while True:
            recent = list(self._between(now - window, now))
            if recent:
                return recent[-1]
            window *= 2


def timetable_of(spec: TriggerSpec) -> Timetable:
    """Raises Invalid."""
    try:
        zone = zone_named(spec.timezone)
    except ValueError as error:
        raise Invalid(Problem(str(error), ("timezone",))) from None
    if spec.every is None:
        return _checked_cron(spec.schedule or "", zone)
    if spec.every < 1:
        raise Invalid(Problem("The shortest interval is 1s.", ("every",)))
    return Interval(spec.every, zone)


def _checked_cron(expression: str, zone: ZoneInfo) -> Cron:
    if len(expression) > LONGEST_EXPRESSION:
        raise Invalid(Problem(f"A schedule has at most {LONGEST_EXPRESSION} characters.", ("schedule",)))
    cron = Cron(expression, zone)
    try:
        CronSim(cron.expression, datetime.now(UTC))
    except CronSimError as error:
        form = "Write the minute, hour, day of the month, month and day of the week, as in '0 2 * * *'."
        raise Invalid(Problem(f"{error} in {quote(expression)}. {form}", ("schedule",))) from None
    return cron


def first_times(spec: TriggerSpec, now: datetime, how_many: int) -> list[datetime]:
    """The first times of a schedule that is saved now. Raises Invalid."""
    times = list(islice(timetable_of(spec).times_after(now.replace(microsecond=0)), how_many))
    if not times:
        raise Invalid(Problem("This schedule has no time in the next 50 years.", ("schedule",)))
    return times
