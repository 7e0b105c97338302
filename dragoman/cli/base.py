"""The base of the commands that use the database, with helpers for accounts, keys and tokens."""

import getpass
from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TypeVar

from django.db.models import Q, QuerySet

from accounts.encryption import WrongKey
from accounts.models import Account, BearerSecret
from accounts.roles import Actor
from accounts.scope import scope
from dragoman import tenants
from dragoman.cli import console
from dragoman.server import startup
from plumbing.database import DB_UNAVAILABLE
from plumbing.errors import Invalid
from plumbing.object_store import StoreUnavailable
from plumbing.validation import Duration, suggest
from workflows.runs import pubsub
from workflows.runs.payload_storage import PayloadLost

S = TypeVar("S", bound=BearerSecret)


class Command(console.Command):
    def prepare(self) -> None:
        startup.prepare()

    def execution_context(self) -> AbstractContextManager[None]:
        return using_database(self.prepare)


@contextmanager
def using_database(prepare: Callable[[], None]) -> Iterator[None]:
    try:
        prepare()
        yield
    except (WrongKey, PayloadLost, StoreUnavailable) as error:
        raise Invalid(str(error)) from None
    except DB_UNAVAILABLE as error:
        raise Invalid(f"The database cannot be reached: {error}") from None
    finally:
        pubsub.publisher.flush(2)


def add_account_option(parser: ArgumentParser) -> None:
    parser.add_argument("--account", required=True, metavar="SLUG")


def operator_name() -> str:
    try:
        return f"command line ({getpass.getuser()})"
    except (KeyError, OSError):  # A container's user may have no name.
        return "command line"


@contextmanager
def acting_in(slug: str) -> Iterator[Actor]:
    """Enter an account's scope as the operator, which anyone with access to the database is."""
    account = Account.objects.filter(slug=slug).first()
    if account is None:
        hint = suggest(slug, Account.objects.values_list("slug", flat=True))
        hint = hint or f" Make it: dragoman account create {slug}"
        raise Invalid(f"There is no account named {slug}.{hint}")
    with scope(account.pk):
        yield tenants.operator(account, operator_name())


def duration(text: str) -> Duration:
    return Duration.parse(text)  # argparse shows this function's name in its error.


def add_expiry_option(parser: ArgumentParser) -> None:
    parser.add_argument("--expires", type=duration, metavar="90d", help="By default, never.")


def secret_line(secret: BearerSecret, *columns: str) -> str:
    """A key or token as `list` prints it."""
    expiry = "no expiry"
    if secret.expires_at:
        expiry = f"expires {secret.expires_at:%Y-%m-%d %H:%M}"
    last_use = "never used"
    if secret.last_used_at:
        last_use = f"last used {secret.last_used_at:%Y-%m-%d %H:%M}"
    return "\t".join([secret.hint, *columns, _state(secret), expiry, last_use])


def _state(secret: BearerSecret) -> str:
    if secret.is_valid:
        return "valid"
    return "revoked" if secret.revoked_at else "expired"


def find_secret(secrets: QuerySet[S], given: str) -> S:
    """The key or token that is given whole, or by its hint."""
    matches = secrets.filter(Q(hint=given.rstrip("…")) | Q(digest=BearerSecret.digest_of(given)))
    if len(matches) != 1:
        raise Invalid("That does not name exactly one. Give it whole, or as `list` shows it.")
    return matches[0]
