"""Time zones by the names that users give."""

from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from plumbing.validation import quote, suggest


@cache
def zone_names() -> frozenset[str]:
    """The IANA names. Some systems also list `localtime`, which would differ between machines."""
    return frozenset(available_timezones() - {"localtime"})


def zone_named(name: str) -> ZoneInfo:
    """Raises a ValueError whose message can be shown to a user."""
    if name not in zone_names():
        hint = suggest(name, zone_names()) or " Give a name such as 'Europe/Paris' or 'UTC'."
        raise ValueError(f"Unknown time zone {quote(name)}.{hint}")
    return ZoneInfo(name)
