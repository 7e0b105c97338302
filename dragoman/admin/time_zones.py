"""The reader's time zone, in which the admin shows times and reads the times typed into filters."""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponseBase
from django.utils import timezone

from plumbing.time_zones import zone_names

COOKIE = "time_zone"  # time-zone.js sets it


class TimeZoneMiddleware:
    """Runs each admin request in the browser's time zone. The API and unknown zones stay in UTC."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponseBase]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        zone = request.COOKIES.get(COOKIE)
        if not request.path.startswith("/admin/") or zone not in zone_names():
            return self.get_response(request)
        with timezone.override(zone):
            return self.get_response(request)
