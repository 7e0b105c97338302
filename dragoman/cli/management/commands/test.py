import time
from argparse import ArgumentParser
from collections.abc import Iterator
from typing import Any

from django.core.management.base import CommandError
from django.db import connection

from dragoman.bundles import offline
from dragoman.cli import bundle_files, console, testing
from dragoman.cli.console import printable
from dragoman.cli.testing import Case, Suite
from plumbing.errors import Invalid, Problem

SEPARATE = "Some of these files define the same name, so they are tested as separate bundles."
HOW_TO_SEPARATE = "If these are separate bundles, begin each with `dragoman: 1`."


class Command(console.Command):
    help = "Check bundles and run their tests, with no server, data, secret or network. Exits with 1 on a failure."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "paths", nargs="+", metavar="PATH", help="A YAML or JSON file, or a folder of them. - reads standard input."
        )
        parser.add_argument("--junit", metavar="FILE", help="Also write the results there, as JUnit XML.")
        parser.add_argument(
            "--run-python",
            action="store_true",
            help="Also run the tests of the functions in PYTHON_RECIPES. Any call that they make is real.",
        )

    def handle(self, *, paths: list[str], junit: str | None, run_python: bool, **_: Any) -> None:
        if not connection.introspection.table_names():  # The database of `config.offline` begins empty.
            offline.create_tables()
        suites = []
        for suite in self.run_suites(paths, run_python):
            self.stdout.write(printable(suite.name))
            for case in suite.cases:
                self.stdout.write("\n".join(f"  {line}" for line in str(case).splitlines()))
            suites.append(suite)
        cases = [case for suite in suites for case in suite.cases]
        self.stdout.write(testing.summary(cases))
        if junit:
            testing.write_junit(junit, suites)

        invalid = [case.subject for case in cases if case.status == "error"]
        if invalid:
            raise CommandError(printable(f"Not valid, and so not tested: {', '.join(invalid)}"))
        if any(case.status == "failed" for case in cases):
            raise CommandError("Some tests fail.")

    def run_suites(self, paths: list[str], run_python: bool) -> Iterator[Suite]:
        try:
            bundles = list(bundle_files.separate_bundles(bundle_files.read(paths)))
        except Invalid as error:
            yield _invalid_suite(" ".join(paths), str(error))
            return
        if len(bundles) > 1:
            self.stderr.write(SEPARATE)
        for bundle in bundles:
            yield _run_suite(bundle, run_python)


def _run_suite(bundle: bundle_files.Bundle, run_python: bool) -> Suite:
    started = time.monotonic()
    try:
        with bundle.placing() as data:
            tests = offline.run_bundle_tests(data, runs_python=run_python)
    except Invalid as error:
        return _invalid_suite(bundle.source.name, f"{error}\n{HOW_TO_SEPARATE}" if bundle.clashes else str(error))
    cases = []
    places = bundle.locate([Problem("", test.path) for test in tests])
    for test, place in zip(tests, places, strict=True):
        case = Case.of(test.subject, test.result)
        case.file = place.file
        case.line = place.problem.line
        cases.append(case)
    return Suite(bundle.source.name, cases, time.monotonic() - started)


def _invalid_suite(name: str, problems: str) -> Suite:
    return Suite(name, [Case(name, "the bundle is valid", "error", problems)])
