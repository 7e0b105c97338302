"""The users of an email address, and checking their passwords within limits.

The user whose username is the address has proved to own it: to the operator, by a mailed link or by
single sign-on. Opening an invitation is no such proof, because the owner who made the link can open it
too. So a password chosen there creates an "invited" user, with a generated username. An invited user
reaches only the accounts whose invitations it accepted, and gets nothing that is granted to the address.
"""

import secrets
from typing import Any

from django.contrib import auth
from django.contrib.auth.models import User
from django.db.models import Q, QuerySet
from django.http import HttpRequest

from accounts import attempts

# Failed attempts allowed in each window.
MAX_ATTEMPTS = 5  # for one email address from one network, or from one known browser
MAX_ATTEMPTS_PER_EMAIL = 50
MAX_ATTEMPTS_PER_NETWORK = 100
TOO_MANY = "Too many sign-ins have failed."

# No email address has a colon, so an invited user's username never equals an address.
INVITED_MARKER = "#invited:"


def create_invited(email: str, password: str) -> User:
    username = f"{email[:120]}{INVITED_MARKER}{secrets.token_hex(8)}"
    return User.objects.create_user(username, email, password)


def invited_users() -> QuerySet[User]:
    return User.objects.filter(username__contains=INVITED_MARKER)


def is_invited(user: Any) -> bool:
    return INVITED_MARKER in user.username


def users_with_address(email: str) -> QuerySet[User]:
    return User.objects.filter(Q(username__iexact=email) | Q(email=email))


def new_browser_id(user: User) -> str:
    """The value of the signed cookie that a browser gets once it has signed in as this user."""
    return f"{user.pk}.{secrets.token_hex(16)}"


def authenticate(request: HttpRequest, email: str, password: str, browser: str = "") -> Any:
    """Django's `authenticate`, which here raises Invalid after too many failures.

    A browser that has signed in as a user has its own limit for that user, so strangers cannot lock
    the user out.
    """
    users = list(users_with_address(email))
    # An invited user who shares the address gets no advantage, or it could guess at the others' passwords.
    trusted = [user for user in users if len(users) == 1 or not is_invited(user)]
    limits = _limits_for_strangers(request, email)
    if any(browser.startswith(f"{user.pk}.") for user in trusted):
        limits = {("browser", browser): MAX_ATTEMPTS}
    attempt = attempts.record(limits, TOO_MANY)

    # `createsuperuser` keeps the capitals of a username.
    username = next((user.username for user in users if user.username.lower() == email), email)
    user = auth.authenticate(request, username=username, password=password)
    if user and (user in trusted or user not in users):
        attempt.delete()
    return user


def reauthenticate(request: HttpRequest, user: User, password: str) -> bool:
    """Check the password of a user who is signed in. Raises Invalid after too many failures."""
    attempt = attempts.record({("user", str(user.pk)): MAX_ATTEMPTS}, TOO_MANY)
    is_right = auth.authenticate(request, username=user.username, password=password) == user
    if is_right:
        attempt.delete()
    return is_right


def _limits_for_strangers(request: HttpRequest, email: str) -> attempts.Limits:
    network = attempts.network_of(request)
    email = email.upper()  # the database compares in upper case, so all spellings share one limit
    return {
        ("both", email, network): MAX_ATTEMPTS,
        ("person", email): MAX_ATTEMPTS_PER_EMAIL,
        ("place", network): MAX_ATTEMPTS_PER_NETWORK,
    }
