"""What the `member` and `operator` commands share: making users, and making them operators."""

import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.contrib.auth.models import User
from django.db import transaction

from accounts import sign_in
from accounts.models import Account
from audit import changes
from dragoman import tenants, users
from dragoman.cli import base


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("email")
    parser.add_argument(
        "--password-stdin",
        action="store_true",
        help="Otherwise a new person gets a random one.",
    )


@contextmanager
def adding_user(command: base.Command, options: dict[str, Any], new_role: str) -> Iterator[User]:
    """The user with the given email, who is made if new. The block runs in the same transaction.

    A generated password is the only thing printed on stdout, so that a script can capture it.
    """
    password = sys.stdin.readline().rstrip("\r\n") if options["password_stdin"] else None
    email = users.clean_email(options["email"])
    with transaction.atomic():
        is_new = not User.objects.filter(username=email).exists()
        was_invited = sign_in.invited_users().filter(email=email).exists()
        is_generated = is_new and password is None
        if is_generated:
            password = users.random_password()
        user = tenants.get_or_create_user(email, password, base.operator_name())
        yield user
    if was_invited and password is not None:
        command.stderr.write("The password and second factors that were chosen after an invitation no longer work.")
    if is_generated:
        command.stderr.write(f"{user.username} is {new_role}. Their password:")
        command.stdout.write(str(password))
    else:
        command.stderr.write(f"{user.username} is {new_role}.")


@transaction.atomic
def set_operator(user: User, is_operator: bool) -> None:
    """An operator can open every account, so the change goes into every account's log."""
    to_change = User.objects.filter(pk=user.pk).exclude(is_superuser=is_operator)
    if not to_change.update(is_superuser=is_operator):
        return
    action = "created" if is_operator else "removed"
    for account in Account.objects.all():
        actor = tenants.operator(account, base.operator_name())
        changes.log_action(actor, action, "operator", user.username)
