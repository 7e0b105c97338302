from argparse import ArgumentParser
from datetime import date
from typing import Any

from accounts.models import Account
from audit import seal
from audit.usage import reports
from audit.usage.reports import Report
from dragoman.cli import base
from plumbing.csv_text import csv_line
from workflows.budgets import overview
from workflows.runs.actions import current_catalog

BUDGET_COLUMNS = ("hosted", "caller", "per", "unit", "limit", "spent", "percent", "resets_at")


def day(text: str) -> date:
    return date.fromisoformat(text)  # argparse shows this function's name in its error.


class Command(base.Command):
    help = "Print an account's calls, tokens and cost as CSV."

    def add_arguments(self, parser: ArgumentParser) -> None:
        base.add_account_option(parser)
        groupings = ", ".join(reports.GROUPINGS)
        parser.add_argument("--group-by", default="", metavar="A,B", help=f"One or more of {groupings}.")
        parser.add_argument("--since", type=day, metavar="YYYY-MM-DD", help="The first day, in UTC.")
        parser.add_argument("--until", type=day, metavar="YYYY-MM-DD", help="The last day, which is included.")
        for name, text in reports.DESCRIPTIONS.items():
            parser.add_argument(f"--{name.replace('_', '-')}", metavar="NAME", help=text)
        parser.add_argument("--budgets", action="store_true", help="Print each budget with what has been spent of it.")

    def handle(self, *, account: str, **options: Any) -> None:
        with base.acting_in(account) as actor:
            if options["budgets"]:
                self.print_budgets(actor.account)
                return
            report = Report.of(options)
            groupings = reports.read_groupings(options["group_by"])
            seal.seal(actor.account)
            for line in report.csv_lines(groupings):
                self.stdout.write(line)

    def print_budgets(self, account: Account) -> None:
        self.stdout.write(",".join(BUDGET_COLUMNS) + "\r\n")
        for standing in overview.standings(account.pk, current_catalog(account).budgets):
            data = overview.as_data(standing)
            self.stdout.write(csv_line(data[name] for name in BUDGET_COLUMNS))
