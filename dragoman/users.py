"""Actions on the people who sign in. Each is logged in every account of the person."""

import secrets
from typing import Any

from allauth.mfa.models import Authenticator
from allauth.socialaccount.models import SocialAccount
from django.contrib.auth.models import User
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.core.validators import MaxLengthValidator, RegexValidator, validate_email
from django.db import transaction

from accounts import sign_in
from accounts.models import Account, Member, display_name
from accounts.roles import Actor
from accounts.scope import all_accounts
from audit import changes
from plumbing.errors import Invalid, Problem

LOGGED_KIND = "sign-in"

# Django admits a few letters, such as the Kelvin sign, that a change of case turns into another person's address.
_validate_ascii_mailbox = RegexValidator(r"^[\x00-\x7f]+@[^@]+\Z")


def clean_email(email: str) -> str:
    address = email.strip().lower()
    try:
        validate_email(address)
        _validate_ascii_mailbox(email.strip())
        MaxLengthValidator(150)(address)  # the address is also the username
    except ValidationError:
        raise Invalid(Problem(f"{email!r} is not an email address.", ("email",))) from None
    return address


def random_password() -> str:
    return secrets.token_hex(10)


@transaction.atomic
def confirm_address(email: str, by: str, password: str | None = None) -> User:
    """Return the user of someone who has proved to own the address. A given password replaces the user's own.

    The user takes over the memberships of the address's invited users. Those are deleted with their
    passwords, second factors and sessions, which may belong to whoever made the invitation.
    """
    email = clean_email(email)
    user = User.objects.filter(username=email).first() or User(username=email, email=email)
    if password is not None:
        try:
            validate_password(password, user)
        except ValidationError as error:
            raise Invalid(*(Problem(text, ("password",)) for text in error.messages)) from None
    if password is not None or not user.pk:
        user.set_password(password)
        user.save()

    invited = sign_in.invited_users().filter(email=email, is_active=True)
    with all_accounts():
        already_joined = Member.objects.filter(user=user).values("account")
        for member in Member.objects.filter(user__in=invited).exclude(account__in=already_joined):
            member.user = user
            member.save(update_fields=["user"])
            changes.log_action(Actor(member.account, by), "confirmed", LOGGED_KIND, email)
        invited.delete()
    if password is not None:
        log(user, "changed", by, after="password")
    return user


def owner_of_address(email: str) -> User | None:
    """The user for whom a mailed link may set a password, unsaved if the address has only invited users.

    Someone who has only ever used single sign-on gets no password, which would outlast their access there.
    """
    user = User.objects.filter(username=email).first()
    if user:
        return user if user.is_active and user.has_usable_password() else None
    if sign_in.invited_users().filter(email=email, is_active=True).exists():
        return User(username=email, email=email)
    return None


@transaction.atomic
def reset_sign_in(email: str, by: str) -> None:
    """Remove the address's second factors, and its link to an identity at the provider."""
    users = sign_in.users_with_address(email.strip().lower())
    if not users:
        raise Invalid(f"Nobody signs in as {email}.")
    for user in users:
        Authenticator.objects.filter(user=user).delete()
        SocialAccount.objects.filter(user=user).delete()
        log(user, "reset", by)


def log(user: Any, action: str, by: str = "", before: Any = None, after: Any = None) -> None:
    """Log a change to how the user signs in. By default the user made it."""
    name = display_name(user)
    with all_accounts():
        accounts = list(Account.objects.filter(pk__in=Member.objects.filter(user=user).values("account")))
    for account in accounts:
        changes.log_action(Actor(account, by or name), action, LOGGED_KIND, name, before, after)
