"""Actions on the people who sign in. Each is logged in every account of the person."""

import secrets
from typing import Any

from allauth.mfa.models import Authenticator
from allauth.socialaccount.models import SocialAccount
from django.contrib.auth import SESSION_KEY
from django.contrib.auth.models import User
from django.contrib.auth.password_validation import validate_password
from django.contrib.sessions.models import Session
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
def reset_second_factors(email: str, by: str) -> None:
    """Remove the address's second factors. Its sessions end too, since one may be on the device that was lost."""
    users = _signing_in_as(email)
    Authenticator.objects.filter(user__in=users).delete()
    _end_sessions_and_log(users, "reset", by)


@transaction.atomic
def unlink(email: str, by: str) -> None:
    """Remove the address's link to an identity at the provider, so that another identity can take it."""
    users = _signing_in_as(email)
    SocialAccount.objects.filter(user__in=users).delete()
    _end_sessions_and_log(users, "unlinked", by)


def _end_sessions_and_log(users: list[User], action: str, by: str) -> None:
    user_ids = {str(user.pk) for user in users}
    for session in Session.objects.all():
        if session.get_decoded().get(SESSION_KEY) in user_ids:
            session.delete()
    for user in users:
        log(user, action, by)


def _signing_in_as(email: str) -> list[User]:
    users = list(sign_in.users_with_address(email.strip().lower()))
    if not users:
        raise Invalid(f"Nobody signs in as {email}.")
    return users


def log(user: Any, action: str, by: str = "", before: Any = None, after: Any = None) -> None:
    """Log a change to how the user signs in. By default the user made it."""
    name = display_name(user)
    with all_accounts():
        accounts = list(Account.objects.filter(pk__in=Member.objects.filter(user=user).values("account")))
    for account in accounts:
        changes.log_action(Actor(account, by or name), action, LOGGED_KIND, name, before, after)
