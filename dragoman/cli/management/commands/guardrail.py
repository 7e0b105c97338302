import sys
from argparse import ArgumentParser
from typing import Any

from dragoman.cli import backend_command
from dragoman.cli.backend import Json
from dragoman.cli.console import printable
from plumbing.errors import Invalid
from workflows.runs.content import Content


class Command(backend_command.Command):
    help = "List the guardrails, or try one on a text."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        listing = actions.add_parser("list", help="List each with what it finds and what it does.")
        trial = actions.add_parser("try", help="Print the text as it would pass. Exits with 1 if it is blocked.")
        trial.add_argument("name", metavar="NAME")
        trial.add_argument("text", metavar="TEXT|-", help="The text itself, or standard input.")
        for subparser in (listing, trial):
            backend_command.add_account_option(subparser)

    def handle(self, *, action: str, account: str | None, **options: Any) -> None:
        with self.open_backend(account) as backend:
            if action == "list":
                for guardrail in backend.guardrails():
                    self.stdout.write(printable(_line(guardrail)))
                return
            text = sys.stdin.read() if options["text"] == "-" else options["text"]
            trial = backend.try_guardrail(options["name"], Content(text=text))
        if not trial["allowed"]:
            raise Invalid(trial["reason"])
        self.stdout.write(trial["text"])
        kinds = ", ".join(finding["kind"] for finding in trial["findings"])
        self.stderr.write(f"Redacted: {kinds}." if kinds else "It passes as it is.")


def _line(guardrail: Json) -> str:
    columns = [guardrail["name"], "blocks" if guardrail["blocks"] else "redacts", guardrail["looks_for"]]
    if guardrail["definition"].get("everywhere"):
        columns.append("everywhere")
    return "\t".join(columns)
