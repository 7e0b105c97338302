from argparse import ArgumentParser
from typing import Any

from dragoman.cli import applying
from dragoman.cli.console import positive_number


class Command(applying.Command):
    help = "Release an earlier version of a recipe or workflow again."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", metavar="NAME")
        parser.add_argument("number", type=positive_number, metavar="VERSION", help="As `versions list` shows it.")
        super().add_arguments(parser)

    def handle(self, *, name: str, number: int, account: str | None, dry_run: bool, force: bool, **_: Any) -> None:
        with self.open_backend(account) as backend, self.reporting_progress("Running tests"):
            applied = backend.roll_back(name, number, dry_run=dry_run, force=force)
        self.show_changes(applied)
