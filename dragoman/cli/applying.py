"""The base of the commands that release something: their options, and how they print the changes."""

from argparse import ArgumentParser

from dragoman.cli import backend_command
from dragoman.cli.backend import Json
from dragoman.cli.console import printable


class Command(backend_command.Command):
    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--dry-run", action="store_true", help="Show the differences, and change nothing.")
        parser.add_argument("--force", action="store_true", help="Release although tests fail. This is logged.")

    def show_changes(self, applied: Json) -> None:
        for change in applied["changes"]:
            action = f"would be {change['action']}" if applied["dry_run"] else change["action"]
            self.stdout.write(f"{change['kind']} {change['name']}: {action}")
            if change["diff"]:
                self.stdout.write(printable(change["diff"]))
        if not applied["changes"]:
            self.stdout.write("No changes.")
        for caller in applied.get("kept_callers", []):
            self.stderr.write(f"The caller {caller} is not in the bundle, but stays until its keys are revoked.")
