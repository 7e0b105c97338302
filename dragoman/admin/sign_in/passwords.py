"""Changing a password, and setting one through a mailed link."""

import logging
from functools import partial
from typing import Any

from allauth.account.utils import get_next_redirect_url
from django import forms
from django.conf import settings
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.forms import PasswordChangeForm, SetPasswordForm
from django.contrib.auth.models import User
from django.contrib.auth.tokens import default_token_generator
from django.core.mail import send_mail
from django.http import Http404, HttpRequest, HttpResponseBase, HttpResponseRedirect
from django.template.loader import render_to_string
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods

from accounts import attempts
from accounts.installation import public_url
from dragoman import users
from dragoman.admin import login
from dragoman.admin.base import show_problems
from dragoman.admin.requests import post_data
from dragoman.admin.site import site
from plumbing.errors import Invalid
from plumbing.threads import spawn

logger = logging.getLogger(__name__)

# Mails allowed in each window.
MAX_MAILS_PER_EMAIL = 3
MAX_MAILS_PER_NETWORK = 30


class ResetForm(forms.Form):
    email = forms.EmailField(max_length=150, widget=forms.EmailInput({"autofocus": True, "autocomplete": "username"}))


def with_short_help(form: "SetPasswordForm[User]") -> "SetPasswordForm[User]":
    form.fields["new_password1"].help_text = "At least 8 characters, and not a common one."
    form.fields["new_password2"].help_text = ""
    return form


@sensitive_post_parameters()
@require_http_methods(["GET", "POST"])
def change_password(request: Any) -> HttpResponseBase:
    form = with_short_help(PasswordChangeForm(request.user, post_data(request)))
    if not form.is_valid():
        return site.render(request, "form", "Change your password", form=form)
    update_session_auth_hash(request, form.save())
    users.log(request.user, "changed", after="password")
    messages.success(request, "Your password is changed.")
    return HttpResponseRedirect(reverse("admin:index"))


def _require_reset() -> None:
    if not login.ways_to_sign_in()["offers_reset"]:
        raise Http404("Passwords cannot be reset by mail here.")


@never_cache
@require_http_methods(["GET", "POST"])
def request_link(request: HttpRequest) -> HttpResponseBase:
    """The answer is the same, and as quick, whether or not anyone has the address."""
    _require_reset()
    address = get_next_redirect_url(request) or ""
    form = ResetForm(post_data(request), initial={"email": request.GET.get("email")})
    sent_to = ""
    if form.is_valid():
        email = form.cleaned_data["email"].lower()
        limits: attempts.Limits = {
            ("mail to", email): MAX_MAILS_PER_EMAIL,
            ("mail from", attempts.network_of(request)): MAX_MAILS_PER_NETWORK,
        }
        try:
            attempts.record(limits, "Too many links have been asked for.")
        except Invalid as error:
            show_problems(form, error)
        else:
            spawn(partial(_mail_link, email, address))
            sent_to = email
    return site.render(request, "sign_in/reset", "Set a password by mail", form=form, next=address, sent_to=sent_to)


def _mail_link(email: str, address: str) -> None:
    try:
        user = users.owner_of_address(email)
        if user is None:
            return
        # The secret is in the query, which is not logged. The host is not the request's, which a stranger chooses.
        query = {"email": email, "token": default_token_generator.make_token(user), "next": address}
        link = public_url() + reverse("set_password", query=query)
        context = {"email": email, "link": link, "minutes": settings.PASSWORD_RESET_TIMEOUT // 60}
        send_mail("Set your Dragoman password", render_to_string("dragoman/sign_in/reset.txt", context), None, [email])
    except Exception as error:  # nobody waits for this thread
        logger.warning("The link to set a password cannot be mailed: %s", error)


class LinkForm(forms.Form):
    email = forms.EmailField(max_length=150)
    token = forms.CharField()

    def user(self) -> User | None:
        """The user that the link is for. Setting a password, or signing in, outdates the token."""
        user = users.owner_of_address(self.cleaned_data["email"]) if self.is_valid() else None
        return user if user and default_token_generator.check_token(user, self.cleaned_data["token"]) else None


@never_cache
@sensitive_post_parameters()
@require_http_methods(["GET", "POST"])
def set_password(request: HttpRequest) -> HttpResponseBase:
    _require_reset()
    address = get_next_redirect_url(request) or ""
    user = LinkForm(request.GET).user()
    if user is None:
        response = site.render(request, "sign_in/set_password", "This link cannot be used", next=address)
        response.status_code = 404
        return response

    form = with_short_help(SetPasswordForm(user, post_data(request)))
    if not form.is_valid():
        return site.render(request, "sign_in/set_password", "Set your password", form=form, email=user.username)
    user = users.confirm_address(user.username, f"{user.username} (by mail)", form.cleaned_data["new_password1"])
    messages.success(request, "Your password is set.")
    return login.sign_in_as(request, user, address)
