"""Keeping what someone typed into a form, if their session ended before they sent it.

The fields travel in the sign-in form, and the browser then sends them again. If signing in takes
several requests, the session keeps them meanwhile.
"""

from django.conf import settings
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponseBase
from django.views import csrf
from django.views.decorators.cache import never_cache

from dragoman.admin import addresses
from dragoman.admin.login import sign_in_page
from dragoman.admin.requests import problem_response, wants_json
from dragoman.admin.site import site


@never_cache
def ask_to_sign_in(request: HttpRequest) -> HttpResponseBase:
    if wants_json(request):
        return problem_response("You are signed out.", 401)
    if request.method != "POST":
        return redirect_to_login(request.get_full_path())
    if not _is_from_this_site(request):
        return csrf.csrf_failure(request)
    return sign_in_page(request, request.get_full_path(), request.POST.urlencode())


@never_cache
def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponseBase:
    """Signing in changes the CSRF token, which outdates the forms that other tabs have open."""
    address = addresses.parse(request.path)
    if not address or address.is_public or not _is_from_this_site(request):
        return csrf.csrf_failure(request, reason)
    if wants_json(request):
        return problem_response("This page has expired. Reload it.", 403)
    response = site.resend_page(request, request.get_full_path(), request.POST, at_once=False)
    response.status_code = 403
    return response


def _is_from_this_site(request: HttpRequest) -> bool:
    """A browser names the origin of every form that another site posts."""
    own_origin = f"{request.scheme}://{request.get_host()}"
    return request.headers.get("Origin", own_origin) in (own_origin, *settings.CSRF_TRUSTED_ORIGINS)
