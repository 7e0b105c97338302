"""The filters for times and durations. A time is ISO 8601 text, since every value must be JSON."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from email.utils import parsedate_to_datetime
from typing import Any

from dateutil.relativedelta import MO, relativedelta

from plumbing.time_zones import zone_named
from plumbing.validation import Duration, quote
from workflows.expressions.values import ExpressionError, charge_fuel, is_number, without_zero_fraction

TIME_FUEL = 25
PARSING_FUEL = 500  # each new format is compiled to a regular expression
LONGEST_TIME = 200

_ISO_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:$|[T ])")
_ISO_WITH_OFFSET = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9:.]{5,18}(?:Z|[+-][0-9]{2}:?[0-9]{2})")
_CODE = re.compile(r"%-?.?", re.DOTALL)
# The C library has more codes, but those depend on the machine's own zone or language.
_PARSING_CODES = {f"%{letter}" for letter in "YymdHIMSfpaAbBjzGVu%"}
_FORMATTING_CODES = _PARSING_CODES | {"%Z", "%w", "%-d", "%-m", "%-H", "%-I", "%-j"}

_MIDNIGHT = relativedelta(hour=0, minute=0, second=0, microsecond=0)
STARTS = {
    "day": _MIDNIGHT,
    "minute": relativedelta(second=0, microsecond=0),
    "hour": relativedelta(minute=0, second=0, microsecond=0),
    "week": _MIDNIGHT + relativedelta(weekday=MO(-1)),
    "month": _MIDNIGHT + relativedelta(day=1),
    "year": _MIDNIGHT + relativedelta(month=1, day=1),
}


def as_duration(value: Any) -> float:
    """The seconds in an expression's value: a number, or text such as 1h30m. A negative number has passed: it is 0."""
    return _seconds(max(value, 0) if is_number(value) else value)


def as_time(value: Any, zone: tzinfo = UTC) -> datetime:
    """The time in an expression's value: ISO 8601 text, or seconds since 1970. Text with no offset is in `zone`."""
    try:
        if is_number(value):
            return datetime.fromtimestamp(value, zone)
        if isinstance(value, str) and _ISO_DATE.match(value):
            return _with_zone(datetime.fromisoformat(value), zone)
    except (ValueError, OverflowError, OSError):
        pass
    raise ExpressionError(
        f"Expected a time such as 2030-01-31T09:30:00Z, or seconds since 1970, not {quote(value)}. "
        "Read other forms with '| parse_time(format)'."
    )


def time_text(moment: datetime) -> str:
    return moment.isoformat().replace("+00:00", "Z")


def instants(texts: list[str]) -> list[datetime] | None:
    """The moments that texts name, or None unless each is a time with an offset."""
    if not all(map(_ISO_WITH_OFFSET.fullmatch, texts)):
        return None
    charge_fuel(len(texts))
    try:
        return [datetime.fromisoformat(text) for text in texts]
    except ValueError:
        return None


def _seconds(value: Any) -> float:
    try:
        return float(Duration.parse(value))
    except ValueError as error:
        raise ExpressionError(str(error)) from None


def _zone(name: str | None) -> tzinfo:
    try:
        return UTC if name is None else zone_named(name)
    except ValueError as error:
        raise ExpressionError(str(error)) from None


def _with_zone(moment: datetime, zone: tzinfo) -> datetime:
    """A local time that the clocks skip becomes the time that they show at that moment."""
    if moment.tzinfo:
        return moment
    return _normalised(moment.replace(tzinfo=zone))


def _normalised(moment: datetime) -> datetime:
    return moment.astimezone(UTC).astimezone(moment.tzinfo)


def _read(value: Any, zone_name: str | None) -> datetime:
    """The time as the clocks of a zone show it. With no zone, it keeps its own offset."""
    charge_fuel(TIME_FUEL)
    zone = _zone(zone_name)
    moment = as_time(value, zone)
    return moment if zone_name is None else moment.astimezone(zone)


def _check_format(pattern: str, codes: set[str]) -> None:
    if len(pattern) > LONGEST_TIME or not pattern.replace("\n", "").isprintable():
        raise ExpressionError(f"The format of a time is printable text of at most {LONGEST_TIME} characters.")
    for code in _CODE.findall(pattern):
        if code not in codes:
            raise ExpressionError(f"The format cannot hold {quote(code)}. Its codes are {' '.join(sorted(codes))}.")


def in_zone(value: Any, zone_name: str | None) -> str:
    return time_text(_read(value, zone_name))


def parse_time(value: Any, pattern: str | None, zone_name: str | None) -> str:
    if pattern is None and (is_number(value) or _ISO_DATE.match(value)):
        return in_zone(value, zone_name)
    charge_fuel(PARSING_FUEL)
    if pattern is not None:
        _check_format(pattern, _PARSING_CODES)
    text = str(value).strip()[:LONGEST_TIME]
    try:
        moment = parsedate_to_datetime(text) if pattern is None else datetime.strptime(text, pattern)
    except (ValueError, re.error):
        wanted = "with no format" if pattern is None else f"as {quote(pattern)}"
        raise ExpressionError(f"'parse_time' cannot read {quote(value)} {wanted}.") from None
    return in_zone(moment.isoformat(), zone_name)


def format_time(value: Any, pattern: str, zone_name: str | None) -> str:
    _check_format(pattern, _FORMATTING_CODES)
    return _read(value, zone_name).strftime(pattern)


def add_time(
    value: Any,
    duration: Any,
    years: int,
    months: int,
    weeks: int,
    days: int,
    hours: float,
    minutes: float,
    seconds: float,
    zone_name: str | None,
) -> str:
    """Days and longer units move the calendar and keep the time of day. The rest is time that passes."""
    moment = _read(value, zone_name)
    on_calendar = relativedelta(years=years, months=months, weeks=weeks, days=days)
    if on_calendar:
        moment += on_calendar
    elapsed = timedelta(hours=hours, minutes=minutes, seconds=seconds + to_seconds(duration))
    return time_text((moment.astimezone(UTC) + elapsed).astimezone(moment.tzinfo))


def start_of(value: Any, unit: str, zone_name: str | None) -> str:
    moment = _read(value, zone_name)
    start = moment + STARTS[unit]
    if unit in ("minute", "hour"):
        start = start.replace(fold=moment.fold)  # arithmetic forgets which of a repeated hour's two turns it is
    return time_text(_normalised(start))


def seconds_since(value: Any, earlier: Any) -> float:
    return without_zero_fraction((_read(value, None) - _read(earlier, None)).total_seconds())


def timestamp(value: Any, zone_name: str | None) -> float:
    return without_zero_fraction(_read(value, zone_name).timestamp())


def to_seconds(value: Any) -> float:
    """A duration, which may be negative."""
    if is_number(value):
        return value
    charge_fuel(TIME_FUEL + len(value))
    is_negative = value.startswith("-")
    seconds = _seconds(value.removeprefix("-"))
    return without_zero_fraction(-seconds if is_negative else seconds)
