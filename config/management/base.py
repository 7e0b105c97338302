"""What Dragoman's commands share: a prepared database, an account's scope, and errors without tracebacks."""

import getpass
import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured, PermissionDenied
from django.core.management.base import BaseCommand, CommandError
from django.db.models import Q, QuerySet

from accounts.database import DATABASE_AWAY
from accounts.encryption import WrongKey
from accounts.models import Account, BearerSecret
from accounts.problems import Invalid
from accounts.roles import Actor
from accounts.scope import scope
from accounts.shapes import Duration, suggest
from config import startup, tenants
from protocol.errors import CallError
from workflows import live

S = TypeVar("S", bound=BearerSecret)


class Command(BaseCommand):
    requires_system_checks: Any = []
    suppressed_base_arguments = {
        "--version",
        "--verbosity",
        "--settings",
        "--pythonpath",
        "--traceback",
        "--no-color",
        "--force-color",
    }

    def prepare(self) -> None:
        startup.prepare()

    def execute(self, *args: Any, **options: Any) -> Any:
        self.stderr.style_func = None  # it carries progress too, which is no error
        try:
            self.prepare()
            return super().execute(*args, **options)
        except (Invalid, CallError, PermissionDenied, ImproperlyConfigured, WrongKey) as error:
            raise CommandError(str(error)) from None
        except DATABASE_AWAY as error:
            raise CommandError(f"The database cannot be reached: {error}") from None
        except KeyboardInterrupt:
            raise SystemExit(130) from None
        finally:
            live.flush()


def add_account(parser: ArgumentParser) -> None:
    parser.add_argument("--account", required=True, metavar="SLUG")


def operator_name() -> str:
    try:
        return f"command line ({getpass.getuser()})"
    except (KeyError, OSError):  # a container's user may have no name
        return "command line"


@contextmanager
def acting_in(slug: str) -> Iterator[Actor]:
    """Whoever can run a command has the database, and so is the operator."""
    account = Account.objects.filter(slug=slug).first()
    if account is None:
        hint = suggest(slug, Account.objects.values_list("slug", flat=True))
        raise Invalid(f"There is no account named {slug}.{hint or f' Make it: dragoman account create {slug}'}")
    with scope(account.pk):
        yield tenants.operator(account, operator_name())


def read_file(path: str, limit_setting: str) -> bytes:
    limit = getattr(settings, limit_setting)
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise Invalid(f"{path} cannot be read: {error.strerror}.") from None
    if len(content) > limit:
        raise Invalid(f"{path} passes the limit of {limit} bytes ({limit_setting}).")
    return content


def add_expiry(parser: ArgumentParser) -> None:
    def duration(text: str) -> Duration:
        return Duration.parse(text)  # argparse names this function in its error

    parser.add_argument("--expires", type=duration, metavar="90d", help="By default it never does.")


def secret_line(secret: BearerSecret, *columns: str) -> str:
    state = "valid" if secret.is_valid else "revoked" if secret.revoked_at else "expired"
    expiry = f"expires {secret.expires_at:%Y-%m-%d %H:%M}" if secret.expires_at else "no expiry"
    use = f"last used {secret.last_used_at:%Y-%m-%d %H:%M}" if secret.last_used_at else "never used"
    return "\t".join([secret.hint, *columns, state, expiry, use])


def find_secret(secrets: QuerySet[S], given: str) -> S:
    found = list(secrets.filter(Q(hint=given.rstrip("…")) | Q(digest=BearerSecret.digest_of(given))))
    if len(found) != 1:
        raise Invalid("That does not name exactly one. Give it whole, or as `list` shows it.")
    return found[0]
