"""The base of the commands that use the database or, if DRAGOMAN_URL is set, a server's API."""

from argparse import ArgumentParser
from contextlib import AbstractContextManager

from dragoman.cli import console
from dragoman.cli.backend import Backend
from dragoman.cli.main import is_remote
from plumbing.errors import Invalid


class Command(console.Command):
    def add_arguments(self, parser: ArgumentParser) -> None:
        add_account_option(parser)

    def open_backend(self, account: str | None) -> AbstractContextManager[Backend]:
        # The imports are late because the local backend needs Django's apps, and so a data folder.
        if is_remote():
            from dragoman.cli.remote import open_remote_backend

            return open_remote_backend(account, self.stderr.write)
        if account is None:
            advice = "Give --account SLUG, or set DRAGOMAN_URL and DRAGOMAN_TOKEN to use a server's API."
            raise Invalid(advice)
        from dragoman.cli.local import open_local_backend

        return open_local_backend(account, self.stderr.write)


def add_account_option(parser: ArgumentParser) -> None:
    parser.add_argument("--account", metavar="SLUG", help="With DRAGOMAN_TOKEN, by default the token's.")
