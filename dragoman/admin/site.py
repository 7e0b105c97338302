"""The admin site: who may enter it, and the context of every page."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase, QueryDict
from django.template.response import TemplateResponse
from django.urls import URLPattern
from django.utils.cache import add_never_cache_headers
from unfold.sites import UnfoldAdminSite

from dragoman.admin.navigation import navigation_context
from dragoman.admin.requests import AdminRequest, actor_context, problem_response, wants_json

# These routes of Django and Unfold ignore the account scope, so they are left out.
UNSCOPED_ROUTES = {"index", "search", "autocomplete", "app_list", "view_on_site"}
REPLACED_ROUTES = {"login", "password_change", "password_change_done"}


class Site(UnfoldAdminSite):
    final_catch_all_view = False

    def has_permission(self, request: HttpRequest) -> bool:
        return request.user.is_active

    def get_urls(self) -> list[URLPattern]:
        left_out = UNSCOPED_ROUTES | REPLACED_ROUTES
        return [url for url in super().get_urls() if getattr(url, "name", None) not in left_out]

    def resend_page(self, request: HttpRequest, address: str, fields: QueryDict, *, at_once: bool) -> HttpResponse:
        """A page whose form posts these fields to the address, with a current CSRF token."""
        context = {"address": address, "fields": list(fields.lists()), "at_once": at_once}
        response = self.render(request, "account/resend", "Send the form again", **context)
        add_never_cache_headers(response)
        return response.render()

    def get_app_list(self, request: HttpRequest, app_label: str | None = None) -> list[Any]:
        return []

    def each_context(self, request: AdminRequest) -> dict[str, Any]:
        context = super().each_context(request)
        if hasattr(request, "actor"):
            context |= navigation_context(request) | actor_context(request.actor)
        return context

    def render(self, request: Any, template: str, title: str, **context: Any) -> TemplateResponse:
        request.current_app = self.name
        context = self.each_context(request) | {"title": title} | context
        return TemplateResponse(request, f"dragoman/{template}.html", context)

    def admin_view(self, view: Callable[..., Any], cacheable: bool = False) -> Any:
        @wraps(view)
        def view_with_error_pages(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
            try:
                return view(request, *args, **kwargs)
            except PermissionDenied as error:
                message = str(error) or "Your role does not open this page."
                return self._error_page(request, 403, "Not allowed", message)
            except Http404 as error:
                message = str(error) or "There is no such page."
                return self._error_page(request, 404, "Not found", message)

        return super().admin_view(view_with_error_pages, cacheable)

    def _error_page(self, request: HttpRequest, status: int, title: str, message: str) -> HttpResponseBase:
        if wants_json(request):
            return problem_response(message, status)
        response = self.render(request, "refused", title, message=message, status=status)
        response.status_code = status
        return response


site = Site()
