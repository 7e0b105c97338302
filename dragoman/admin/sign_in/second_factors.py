"""Authenticator apps, passkeys and recovery codes: allauth's views, in the admin's pages."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from allauth.account.utils import get_next_redirect_url
from allauth.mfa import signals
from allauth.mfa.models import Authenticator
from allauth.mfa.webauthn.views import LoginWebAuthnView
from django.conf import settings
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.dispatch import receiver
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.template.response import TemplateResponse
from django.urls import reverse
from django.views.decorators.http import require_GET

from accounts import sign_in
from dragoman import users
from dragoman.admin import login
from dragoman.admin.site import site
from plumbing import mail

View = Callable[..., HttpResponseBase]

TITLE = "Sign-in and security"
NAMES = {
    Authenticator.Type.TOTP: "authenticator app",
    Authenticator.Type.WEBAUTHN: "passkey",
    Authenticator.Type.RECOVERY_CODES: "recovery codes",
}
LOGGED_ACTIONS = {
    signals.authenticator_added: "added",
    signals.authenticator_removed: "removed",
    signals.authenticator_reset: "changed",
}


def page(view_class: Any, template: str, title: str, extra: dict[str, str] | None = None, **options: Any) -> View:
    """One of allauth's views, with our template and the context of every admin page."""
    view = view_class.as_view(template_name=f"dragoman/sign_in/{template}.html", **options)

    @wraps(view)
    def view_in_admin(request: Any, **arguments: Any) -> HttpResponseBase:
        response = view(request, **arguments)
        # After a password check, allauth may answer with the response of another of these views.
        if isinstance(response, TemplateResponse) and "title" not in (response.context_data or {}):
            frame = {"title": title, "parent": (TITLE, reverse("mfa_index")), **(extra or {})}
            response.context_data = site.each_context(request) | frame | (response.context_data or {})
        return response

    return view_in_admin


def _needs_confirmation(user: Any) -> bool:
    """A mailed link replaces an invited user with all its second factors, so those would protect nothing."""
    return sign_in.is_invited(user) and mail.is_configured()


def only_if_confirmed(view: View) -> View:
    @wraps(view)
    def checked_view(request: HttpRequest) -> HttpResponseBase:
        if _needs_confirmation(request.user):
            raise PermissionDenied("First confirm your email address, by setting your password through a mailed link.")
        return view(request)

    return checked_view


@require_GET
def overview(request: Any) -> HttpResponseBase:
    authenticators = Authenticator.objects.filter(user=request.user).order_by("pk")
    recovery = authenticators.filter(type=Authenticator.Type.RECOVERY_CODES).first()
    context = {
        "has_password": request.user.has_usable_password(),
        "needs_confirmation": _needs_confirmation(request.user),
        "app": authenticators.filter(type=Authenticator.Type.TOTP).first(),
        "passkeys": authenticators.filter(type=Authenticator.Type.WEBAUTHN),
        "codes_left": len(recovery.wrap().get_unused_codes()) if recovery else None,
    }
    return site.render(request, "sign_in/security", TITLE, **context)


class PasskeyLoginView(LoginWebAuthnView):
    """It keeps the sign-in form's `next` and `unsent`, which allauth's own view would lose."""

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        if settings.OIDC_REQUIRED:
            raise Http404("Use single sign-on.")
        self.address = get_next_redirect_url(request) or ""
        if request.method == "GET" and not request.user.is_authenticated:
            request.session.set_expiry(login.UNFINISHED_LIFETIME)  # the challenge is kept in a session
        return super().dispatch(request, *args, **kwargs)

    def form_valid(self, form: Any) -> HttpResponse:
        login.begin(self.request, self.address, self.request.POST.get(login.UNSENT))
        return super().form_valid(form)

    def form_invalid(self, form: Any) -> HttpResponse:
        messages.error(self.request, "This passkey is not accepted.")
        return login.sign_in_page(self.request, self.address, self.request.POST.get(login.UNSENT))


@receiver(list(LOGGED_ACTIONS))
def log_change(signal: Any, user: Any, authenticator: Authenticator, **_: Any) -> None:
    users.log(user, LOGGED_ACTIONS[signal], after=NAMES[authenticator.type])
