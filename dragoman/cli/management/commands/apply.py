import os
from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from dragoman.bundles.environment import resolve_environment
from dragoman.cli import applying, bundle_files
from plumbing.errors import Invalid


class Command(applying.Command):
    help = "Create or update what a bundle describes: all of it, or nothing."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "paths",
            nargs="+",
            metavar="PATH",
            help="A YAML or JSON file, or a folder of them. Together they are one bundle. - reads standard input.",
        )
        super().add_arguments(parser)
        parser.add_argument("--check", action="store_true", help="A dry run that exits with 1 if anything differs.")
        parser.add_argument("--prune", action="store_true", help="Remove what the bundle leaves out.")

    def handle(self, *, paths: list[str], account: str | None, check: bool, **options: Any) -> None:
        dry_run = options["dry_run"] or check
        activity = "Fetching cards and running tests"
        with self.open_backend(account) as backend, self.reporting_progress(activity):
            try:
                with bundle_files.Bundle(bundle_files.read(paths)).placing() as bundle:
                    resolve_environment(bundle, os.environ)
                    applied = backend.apply(bundle, dry_run=dry_run, prune=options["prune"], force=options["force"])
            except Invalid as error:
                raise Invalid(f"Applying {' '.join(paths)} failed.", *error.problems) from None
        self.show_changes(applied)
        if check and applied["changes"]:
            raise CommandError("The account differs from the bundle.")
