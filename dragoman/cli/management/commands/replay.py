import os
from argparse import ArgumentParser
from textwrap import indent
from typing import Any

from django.core.management.base import CommandError

from dragoman.bundles.environment import resolve_environment
from dragoman.cli import backend_command, bundle_files
from dragoman.cli.backend import Backend, Json
from dragoman.cli.console import positive_number, printable

RUNS_SHOWN = 3  # in each group
SUBJECTS = {"bundle": "the bundle", "draft": "its draft", "live": "its live version, since it has no draft"}


class Command(backend_command.Command):
    help = "Show what a change would have done to past runs. Nothing is sent. Exits with 1 if any run differs."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", metavar="NAME", help="A workflow, or a recipe that workflows use.")
        super().add_arguments(parser)
        parser.add_argument(
            "--file",
            dest="paths",
            action="append",
            metavar="BUNDLE",
            help="The change, in place of the draft: a file or a folder. May be repeated.",
        )
        parser.add_argument("--last", type=positive_number, metavar="N", help="How many runs. By default, 200.")
        parser.add_argument("--json", action="store_true", help="Print the report as JSON, with the id of every run.")

    def handle(self, *, name: str, account: str | None, paths: list[str] | None, **options: Any) -> None:
        with self.open_backend(account) as backend, self.reporting_progress("Replaying"):
            report = _replay(backend, name, paths, options["last"])
        if options["json"]:
            self.write_json(report)
        else:
            self.show_report(report)
        if report["differs"]:
            raise CommandError("Some runs differ.")
        if report["total"] and not report["counts"]["same"]:
            raise CommandError("None of the runs could be replayed, so this shows nothing about the change.")

    def show_report(self, report: Json) -> None:
        if not report["total"]:
            self.stdout.write(f"{report['name']} has no finished run to replay.")
            return
        self.stdout.write(f"Replayed {report['name']} against {SUBJECTS[report['against']]}.")
        self.stdout.write(f"{report['counts']['same']} of {report['total']} runs would be the same.")
        for group in report["groups"]:
            self.stdout.write(printable(f"\n{group['sentence']}."))
            for run in group["runs"][:RUNS_SHOWN]:
                self.show_run(run)
            if len(group["runs"]) > RUNS_SHOWN:
                self.stdout.write(f"  And {len(group['runs']) - RUNS_SHOWN} more, which --json lists.")

    def show_run(self, run: Json) -> None:
        self.stdout.write(f"  Run {run['id']} of {run['name']}")
        for each in run["diffs"]:
            self.stdout.write(printable(f"    At {each['step']}:" if each["step"] else "    Its result:"))
            self.stdout.write(printable(indent(each["diff"], " " * 6)))


def _replay(backend: Backend, name: str, paths: list[str] | None, last: int | None) -> Json:
    if not paths:
        return backend.replay(name, None, last)
    with bundle_files.Bundle(bundle_files.read(paths)).placing() as bundle:
        # An HTTP recipe's address is part of its call. A replay needs no other value, and no secret.
        resolve_environment({"recipes": bundle.get("recipes")}, os.environ)
        return backend.replay(name, bundle, last)
