"""Making every action of the admin take effect once, however often the browser sends it.

A POST repeats another if it has the same address, content and token. A form's token is its CSRF
token, which Django masks anew for each page that it renders. A script sends `Idempotency-Key`.
A form that is sent again after signing in has several CSRF tokens, and the first is its own.
"""

import hashlib
import time
from collections.abc import Callable
from typing import Any, Self

import msgspec
from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.middleware.csrf import CSRF_TOKEN_LENGTH
from django.shortcuts import render
from django.urls import reverse

from accounts.submissions import Claim
from dragoman.admin import addresses
from dragoman.admin.requests import problem_response, wants_json
from plumbing.database import release_connection

TOKEN_FIELD = "csrfmiddlewaretoken"
FORM_TYPES = ("application/x-www-form-urlencoded", "multipart/form-data")
MAX_WAIT_SECONDS = 120
POLL_SECONDS = 0.05


class StoredResponse(msgspec.Struct):
    status: int
    headers: dict[str, str]
    cookies: list[str]
    content: bytes
    sessions: list[str]  # the session cookies before and after the request, which alone may see it

    @classmethod
    def of(cls, request: HttpRequest, response: HttpResponse) -> Self:
        sessions = [_session_cookie(request)]
        if settings.SESSION_COOKIE_NAME in response.cookies:
            sessions.append(response.cookies[settings.SESSION_COOKIE_NAME].value)
        cookies = [cookie.OutputString() for cookie in response.cookies.values()]
        return cls(response.status_code, dict(response.headers), cookies, response.content, sessions)

    def restore(self) -> HttpResponse:
        response = HttpResponse(self.content, status=self.status, headers=self.headers)
        for cookie in self.cookies:
            response.cookies.load(cookie)
        return response


class RepeatMiddleware:
    """Answers a repeated POST with the response to the first.

    It comes before the middleware that sets cookies. A browser drops the first response of a double
    click, so the second must carry its session and its messages.
    """

    def __init__(self, get_response: Callable[[HttpRequest], Any]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        token = _token_of(request) if _is_action(request) else ""
        if not token:
            return self.get_response(request)
        claim = Claim(_fingerprint(request, token))
        deadline = time.monotonic() + MAX_WAIT_SECONDS
        while first := claim.acquire():
            if first.finished_at:
                return _repeat_response(request, claim.result_of(first))
            if time.monotonic() > deadline:
                return _refusal(request, "This was sent before, and has not finished.")
            release_connection()
            time.sleep(POLL_SECONDS)

        response = self.get_response(request)
        if _was_refused(request, response) or getattr(response, "allows_repeat", False):
            claim.release()
        else:
            actor = getattr(request, "actor", None)
            result = msgspec.msgpack.encode(StoredResponse.of(request, response))
            claim.finish(result, actor.account.pk if actor else None)
        return response


def allow_repeat(response: HttpResponseBase) -> None:
    """Let a repeat of this response's request reach the view, so that reloading a preview updates it."""
    response.allows_repeat = True  # type: ignore[attr-defined]


def _is_action(request: HttpRequest) -> bool:
    """Signing in is none: it can be repeated safely, and strangers must not fill the table."""
    if request.method != "POST" or not addresses.parse(request.path):
        return False
    return not request.path.startswith(reverse("admin:login"))


def _token_of(request: HttpRequest) -> str:
    if "Idempotency-Key" in request.headers:
        return request.headers["Idempotency-Key"]
    token = request.POST.getlist(TOKEN_FIELD, [""])[0]
    # A program may send the unmasked value of the cookie, which is the same for all its requests.
    return token if len(token) == CSRF_TOKEN_LENGTH else ""


def _fingerprint(request: HttpRequest, token: str) -> bytes:
    content: Any
    if request.content_type in FORM_TYPES:  # The same form may come with another boundary or CSRF token.
        content = [(name, values) for name, values in request.POST.lists() if name != TOKEN_FIELD]
        for name, files in request.FILES.lists():
            for file in files:
                content.append((name, file.name, hashlib.sha256(file.read()).hexdigest()))
                file.seek(0)
    else:
        content = hashlib.sha256(request.body).hexdigest()
    return ascii([token, request.get_full_path(), content]).encode()


def _was_refused(request: HttpRequest, response: HttpResponseBase) -> bool:
    """Whether the request had no effect. One that was asked to sign in has reached no view."""
    return 400 <= response.status_code < 500 or request.resolver_match is None


def _repeat_response(request: HttpRequest, result: bytes | None) -> HttpResponseBase:
    if result:
        stored = msgspec.msgpack.decode(result, type=StoredResponse)
        if _session_cookie(request) in stored.sessions:
            return stored.restore()
    return _refusal(request, "This was sent before, so it is not done again.")


def _session_cookie(request: HttpRequest) -> str:
    return request.COOKIES.get(settings.SESSION_COOKIE_NAME, "")


def _refusal(request: HttpRequest, message: str) -> HttpResponseBase:
    if wants_json(request):
        return problem_response(message, 409)
    return render(request, "dragoman/frame/repeated.html", {"message": message}, status=409)
