"""The admin site: who may enter, and the frame around every page."""

from typing import Any

from django.http import HttpRequest
from django.urls import URLPattern
from unfold.sites import UnfoldAdminSite

from config.admin.requests import AdminRequest

# Django's and Unfold's other routes (search, autocomplete, app lists, view on site) know nothing of accounts.
UNSCOPED = {"search", "autocomplete", "app_list", "view_on_site"}


class Site(UnfoldAdminSite):
    final_catch_all_view = False

    def has_permission(self, request: HttpRequest) -> bool:
        return request.user.is_active

    def get_urls(self) -> list[URLPattern]:
        return [url for url in super().get_urls() if getattr(url, "name", None) not in UNSCOPED]

    def each_context(self, request: AdminRequest) -> dict[str, Any]:  # type: ignore[override]
        actor = getattr(request, "actor", None)
        can = {right.name.lower(): True for right in actor.rights} if actor else {}
        return super().each_context(request) | {"actor": actor, "can": can}


site = Site()
