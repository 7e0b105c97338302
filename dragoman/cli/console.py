"""The base of every command: errors without tracebacks, progress, and reading files.

Nothing here needs the database.
"""

import json
import re
import sys
import threading
import time
from argparse import ArgumentTypeError
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, BinaryIO

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured, PermissionDenied
from django.core.management.base import BaseCommand, CommandError

from plumbing.errors import Invalid
from protocol.errors import CallError

EXIT_INTERRUPTED = 130
# Control characters and lone surrogates, except for tabs and line ends.
_UNPRINTABLE = re.compile("(?!\r\n)[\0-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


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

    def execute(self, *args: Any, **options: Any) -> Any:
        self.stderr.style_func = None  # stderr carries progress too, which must not be red.
        try:
            with self.execution_context():
                return super().execute(*args, **options)
        except (Invalid, CallError, PermissionDenied, ImproperlyConfigured) as error:
            raise CommandError(printable(str(error))) from None
        except UnicodeEncodeError as error:
            # Python keeps an argument's invalid bytes as surrogates, which a database refuses.
            raise CommandError(f"This is not valid UTF-8: {error.object[:100]!a}") from None
        except KeyboardInterrupt:
            raise SystemExit(EXIT_INTERRUPTED) from None

    def execution_context(self) -> AbstractContextManager[None]:
        """The context manager in which the command runs."""
        return nullcontext()

    def write_json(self, value: Any) -> None:
        self.stdout.write(printable(json.dumps(value, indent=2, ensure_ascii=False)))

    @contextmanager
    def reporting_progress(self, activity: str) -> Iterator[None]:
        """Say every few seconds what is taking so long."""
        done = threading.Event()
        started = time.monotonic()

        def report() -> None:
            while not done.wait(3):
                self.stderr.write(f"{activity} ({time.monotonic() - started:.0f} s)")

        threading.Thread(target=report, daemon=True).start()
        try:
            yield
        finally:
            done.set()


def printable(text: str) -> str:
    """Escape the characters that let untrusted text control a terminal. JSON stays valid."""
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def positive_number(text: str) -> int:
    """The type of an option that counts something, or names a version."""
    if not re.fullmatch("[1-9][0-9]{0,8}", text):
        raise ArgumentTypeError(f"Expected a whole number from 1, not {text!r}.")
    return int(text)


def open_input(path: str) -> AbstractContextManager[BinaryIO]:
    """Open a file for reading, or standard input if the path is `-`."""
    if path == "-":
        return nullcontext(sys.stdin.buffer)
    return open(path, "rb")


def read_file(path: str, limit_setting: str) -> bytes:
    limit = getattr(settings, limit_setting)
    try:
        with open_input(path) as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise Invalid(f"{path} cannot be read: {error.strerror}.") from None
    if len(content) > limit:
        raise Invalid(f"{path} passes the limit of {limit} bytes ({limit_setting}).")
    return content
