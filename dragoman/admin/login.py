"""The sign-in page, and what begins and ends every way of signing in."""

import hashlib
import json
from datetime import timedelta
from typing import Any

from allauth.account.utils import get_next_redirect_url, perform_login
from django import forms
from django.conf import settings
from django.contrib import auth, messages
from django.contrib.auth.forms import AuthenticationForm
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect, QueryDict
from django.urls import reverse
from django.utils.encoding import iri_to_uri
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods

from accounts import sign_in
from accounts.encryption import INSTALLATION, WrongKey, decrypt, encrypt
from dragoman.admin.site import site
from plumbing import mail
from plumbing.errors import Invalid

LAST_USER_COOKIE = "last-user"
COOKIE_LIFETIME = timedelta(days=365)
UNFINISHED_LIFETIME = timedelta(minutes=15)  # of a session that waits for a second factor or for the provider

# Keys in the session.
UNSENT = "unsent"
ISSUER = "issuer"


class SignInForm(AuthenticationForm):
    username = forms.CharField(
        label="Email",
        max_length=150,
        widget=forms.TextInput({"autofocus": True, "autocomplete": "username", "inputmode": "email"}),
    )

    def clean(self) -> dict[str, Any]:
        if settings.OIDC_REQUIRED:
            raise forms.ValidationError("Use single sign-on.")
        if self.errors:
            return self.cleaned_data
        email = self.cleaned_data["username"].lower()
        request: Any = self.request
        browser_id = request.get_signed_cookie(_cookie_name(email), "", salt=email, max_age=COOKIE_LIFETIME)
        try:
            self.user_cache = sign_in.authenticate(request, email, self.cleaned_data["password"], browser_id)
        except Invalid as error:
            raise forms.ValidationError(str(error)) from None
        if self.user_cache is None:
            raise forms.ValidationError("The email or the password is wrong.")
        return self.cleaned_data


@never_cache
@sensitive_post_parameters()
@require_http_methods(["GET", "HEAD", "POST"])
def login(request: HttpRequest) -> HttpResponse:
    address = get_next_redirect_url(request) or ""
    if request.method != "POST":
        if request.user.is_active:
            return HttpResponseRedirect(address or reverse("admin:index"))
        return sign_in_page(request, address)
    form = SignInForm(request, request.POST)
    if not form.is_valid():
        return sign_in_page(request, address, request.POST.get(UNSENT), form)
    return sign_in_as(request, form.get_user(), address, email=form.cleaned_data["username"].lower())


def sign_in_page(
    request: HttpRequest, address: str, unsent: str | None = None, form: SignInForm | None = None
) -> HttpResponse:
    """`unsent` holds the fields of a form that was posted to the address after its session had ended."""
    context = {"form": form or SignInForm(request), "next": address, "unsent": unsent, **ways_to_sign_in()}
    return site.render(request, "sign_in/login", "Sign in", **context).render()


def ways_to_sign_in() -> dict[str, bool]:
    return {
        "offers_single_sign_on": bool(settings.OIDC_ISSUER),
        "offers_passwords": not settings.OIDC_REQUIRED,
        "offers_reset": not settings.OIDC_REQUIRED and mail.is_configured(),
    }


def sign_in_as(request: HttpRequest, user: Any, address: str, email: str | None = None) -> HttpResponse:
    """Sign in a user whose password is known to be right, and go to the address. A second factor may come first."""
    begin(request, address, request.POST.get(UNSENT))
    return perform_login(request, user, redirect_url=address, email=email)


def begin(request: HttpRequest, address: str, unsent: str | None) -> None:
    """Start a sign-in, which may take several requests. The unsent form may hold a secret, so it is encrypted."""
    if request.user.is_authenticated:
        auth.logout(request)
    request.session.set_expiry(UNFINISHED_LIFETIME)
    request.session.pop(UNSENT, None)
    if unsent is not None:
        request.session[UNSENT] = encrypt(json.dumps([iri_to_uri(address), unsent]).encode(), INSTALLATION)


def take_unsent(request: HttpRequest, address: str) -> str | None:
    """The form that `begin` kept, unless a sign-in from another tab has put one for another address in its place."""
    stored = request.session.pop(UNSENT, None)
    if stored is None:
        return None
    try:
        posted_to, unsent = json.loads(decrypt(stored, INSTALLATION))
    except WrongKey:
        return None
    return unsent if posted_to == iri_to_uri(address) else None


def finish(request: HttpRequest, redirect: HttpResponse, email: str, *, by_provider: bool) -> HttpResponse:
    """The response to the request that has signed someone in."""
    if by_provider:
        # Groups are read only at a sign-in, so this is how long a role can outlast its group.
        request.session.set_expiry(timedelta(seconds=settings.OIDC_SESSION_SECONDS))
        request.session[ISSUER] = settings.OIDC_ISSUER
    else:
        request.session.set_expiry(None)
        request.session.pop(ISSUER, None)

    response = redirect
    unsent = take_unsent(request, redirect["Location"])
    if unsent is not None and _was_someone_elses(request):
        messages.warning(request, "The form that was waiting had been filled in by someone else, so it was not sent.")
        response = HttpResponseRedirect(reverse("admin:index"))
    elif unsent is not None:
        response = site.resend_page(request, redirect["Location"], QueryDict(unsent), at_once=True)
    _remember_browser(response, request.user, email)
    return response


def used_single_sign_on(request: HttpRequest) -> bool:
    return request.session.get(ISSUER) == settings.OIDC_ISSUER


def _remember_browser(response: HttpResponse, user: Any, email: str) -> None:
    options: dict[str, Any] = {
        "max_age": COOKIE_LIFETIME,
        "path": "/admin/login/",
        "secure": settings.SESSION_COOKIE_SECURE,
        "httponly": True,
        "samesite": "Lax",  # the browser must send them when the identity provider sends it back
    }
    response.set_signed_cookie(_cookie_name(email), sign_in.new_browser_id(user), salt=email, **options)
    response.set_signed_cookie(LAST_USER_COOKIE, str(user.pk), **options)


def _was_someone_elses(request: HttpRequest) -> bool:
    """Whether another person than the one who has just signed in was the last to do so in this browser."""
    user_id = str(request.user.pk)
    return request.get_signed_cookie(LAST_USER_COOKIE, user_id) != user_id


def _cookie_name(email: str) -> str:
    return f"known-{hashlib.sha256(email.encode()).hexdigest()[:12]}"
