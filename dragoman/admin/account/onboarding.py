"""Creating an account, and accepting an invitation."""

from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.auth.forms import SetPasswordForm
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.http import HttpRequest, HttpResponseBase, HttpResponseRedirect
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_http_methods

from accounts import sign_in
from accounts.models import Account, Invitation, display_name
from dragoman import tenants
from dragoman.admin import addresses, login
from dragoman.admin.base import show_problems
from dragoman.admin.forms import text_field
from dragoman.admin.requests import post_data
from dragoman.admin.sign_in.passwords import with_short_help
from dragoman.admin.site import site
from plumbing.errors import Invalid


class AccountForm(forms.Form):
    slug = text_field(
        "Slug",
        "It is part of its hosted agents' addresses, and cannot be changed later.",
        required=True,
    )
    name = text_field("Name", "Optional.")


def _redirect_to_account(account: Account) -> HttpResponseBase:
    return HttpResponseRedirect(addresses.home_of(account.slug))


@require_http_methods(["GET", "POST"])
def new_account(request: Any) -> HttpResponseBase:
    if not request.user.is_superuser:
        raise PermissionDenied("Only the installation's operator may make an account.")
    form = AccountForm(post_data(request))
    try:
        if form.is_valid():
            account = tenants.create_account(display_name(request.user), **form.cleaned_data)
            return _redirect_to_account(account)
    except Invalid as error:
        show_problems(form, error)
    return site.render(request, "form", "New account", form=form, submit="Create")


@never_cache
@sensitive_post_parameters()
@require_http_methods(["GET", "POST"])
def invitation(request: HttpRequest, secret: str) -> HttpResponseBase:
    """An invitee who is signed in only confirms. A newcomer chooses a password, and anyone else signs in first."""
    invite = tenants.find_invitation(secret)
    if not invite:
        response = site.render(request, "account/invitation", "This invitation cannot be used")
        response.status_code = 404
        return response

    user: Any = request.user
    is_invitee = user.is_active and display_name(user).lower() == invite.email
    form = None
    if not is_invitee and tenants.may_choose_password(invite):
        form = with_short_help(SetPasswordForm(User(email=invite.email), post_data(request)))
    try:
        if is_invitee and request.method == "POST":
            tenants.accept_invitation(invite, user)
            return _redirect_to_account(invite.account)
        if form and form.is_valid():
            return _join_with_password(request, invite, form.cleaned_data["new_password1"])
    except Invalid as error:
        messages.error(request, str(error))

    context = {"invitation": invite, "is_invitee": is_invitee, "form": form, **login.ways_to_sign_in()}
    return site.render(request, "account/invitation", f"Join {invite.account}", **context)


def _join_with_password(request: HttpRequest, invite: Invitation, password: str) -> HttpResponseBase:
    if tenants.is_member_elsewhere(invite):
        # Of two users with one address and one password, only the first could ever sign in.
        known = sign_in.authenticate(request, invite.email, password)
        if known:
            return login.sign_in_as(request, known, request.path)
    with transaction.atomic():
        user = sign_in.create_invited(invite.email, password)
        tenants.accept_invitation(invite, user)
    return login.sign_in_as(request, user, addresses.home_of(invite.account.slug))
