import os
from argparse import ArgumentParser
from typing import Any

from accounts import documents
from accounts.problems import Invalid
from config.bundles.apply import apply
from config.bundles.format import resolve_environment
from config.management import base


class Command(base.Command):
    help = "Create or update what a bundle describes: all of it, or nothing."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", metavar="FILE", help="YAML or JSON; - reads standard input.")
        base.add_account(parser)
        parser.add_argument("--dry-run", action="store_true", help="Show the differences, and change nothing.")
        parser.add_argument("--prune", action="store_true", help="Remove what the bundle leaves out.")
        parser.add_argument("--force", action="store_true", help="Release recipes whose tests fail. This is logged.")

    def handle(self, *, file: str, account: str, dry_run: bool, prune: bool, force: bool, **_: Any) -> None:
        with base.acting_in(account) as actor:
            try:
                document = documents.load(base.read_file(file, "LIMIT_BUNDLE_BYTES"))
                resolve_environment(document.data, os.environ)
                try:
                    made = apply(actor, document.data, dry_run=dry_run, prune=prune, force=force)
                except Invalid as error:
                    raise document.locate(error) from None
            except Invalid as error:
                raise Invalid(f"{file} was not applied.", *error.problems) from None
        for change in made:
            self.stdout.write(f"{change.kind} {change.name}: {'would be ' if dry_run else ''}{change.action}")
            if dry_run:
                self.stdout.write(documents.diff(change.before, change.after))
        if not made:
            self.stdout.write("No changes.")
