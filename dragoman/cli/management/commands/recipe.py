from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from dragoman.cli import base, testing
from plumbing.errors import Invalid
from plumbing.validation import suggest
from workflows import definitions
from workflows.models import Definition, Kind
from workflows.recipe_tests import run_tests
from workflows.runs.actions import current_catalog


class Command(base.Command):
    help = "Run the tests of an account's recipes and workflows. A recipe's tests make real calls."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        test = actions.add_parser("test", help="Exits with 1 if a test fails.")
        test.add_argument("names", nargs="*", metavar="NAME", help="By default, every recipe and workflow.")
        test.add_argument("--draft", action="store_true", help="Test the draft, where there is one.")
        base.add_account_option(test)

    def handle(self, *, names: list[str], account: str, draft: bool, **_: Any) -> None:
        cases = []
        with base.acting_in(account) as actor:
            catalog = current_catalog(actor.account)
            subjects = _subjects(prefer_drafts=draft)
            for name in names or _tested_by_default(subjects):
                if name not in subjects:
                    hint = suggest(name, subjects)
                    raise Invalid(f"There is no released recipe or workflow named {name}.{hint}")
                subject = definitions.check_definition(catalog, name, *subjects[name])
                for result in run_tests(catalog, subject, actor.name):
                    cases.append(testing.Case.of(name, result))
                    self.stdout.write(str(cases[-1]))
        self.stdout.write(testing.summary(cases))
        if any(case.status == "failed" for case in cases):
            raise CommandError("Some tests fail.")


def _subjects(prefer_drafts: bool) -> dict[str, tuple[str, Any]]:
    """The kind and the definition to test, by name."""
    subjects = {}
    for stored in Definition.objects.all():
        if prefer_drafts and stored.draft:
            subjects[stored.name] = (stored.kind, stored.draft)
        elif stored.definition:
            subjects[stored.name] = (stored.kind, stored.definition)
    return subjects


def _tested_by_default(subjects: dict[str, tuple[str, Any]]) -> list[str]:
    """A workflow with no tests is left out, so that someone's unfinished draft does not stop the command."""
    return [
        name
        for name, (kind, definition) in subjects.items()
        if kind == Kind.RECIPE or (isinstance(definition, dict) and definition.get("tests"))
    ]
