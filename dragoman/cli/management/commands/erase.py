import json
from argparse import ArgumentParser
from typing import Any

from dragoman.cli import backend_command
from dragoman.cli.backend import Json
from dragoman.cli.console import printable, read_file
from dragoman.cli.run_command import EXIT_WAITING
from dragoman.erasure.subjects import Subject, label_of


class Command(backend_command.Command):
    help = "Erase what is held about a run, a conversation, a caller, a person or a text. It cannot be undone."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--run", metavar="ID", help="A run, with those that it resumes or that resume it.")
        parser.add_argument("--context", metavar="ID", help="A conversation. --caller and --person narrow it.")
        parser.add_argument("--caller", metavar="[AGENT/]NAME", help="All that a caller has sent.")
        parser.add_argument("--person", metavar="ADDRESS|SUBJECT", help="All that someone behind a caller has sent.")
        parser.add_argument("--containing", metavar="TEXT|-", help="All that holds a text. - reads standard input.")
        parser.add_argument("--dry-run", action="store_true", help="Say what would go, and change nothing.")
        parser.add_argument("--force", action="store_true", help="Also erase the runs that are still being undone.")
        parser.add_argument("--json", action="store_true", help="Print the report as the API gives it.")

    def handle(self, *, account: str | None, dry_run: bool, force: bool, **options: Any) -> None:
        if options["containing"] == "-":
            options["containing"] = read_file("-", "LIMIT_REQUEST_BYTES").decode(errors="surrogateescape")
        subject = Subject(**{name: options[name] for name in Subject.__struct_fields__})
        subject.check()
        with self.open_backend(account) as backend, self.reporting_progress("Searching" if dry_run else "Erasing"):
            report = backend.erase(subject.given, dry_run=dry_run, force=force)
        lines = [json.dumps(report, indent=2)] if options["json"] else _lines(report)
        self.stdout.write(printable("\n".join(lines)))
        if report["pending"]:
            raise SystemExit(EXIT_WAITING)


def _lines(report: Json) -> list[str]:
    counts = report["counts"]
    if not counts:
        return ["Nothing was found to erase.", *report["stays"]]
    lines = ["Would erase:" if report["dry_run"] else f"Erased, as change {report['change']}:"]
    lines += [f"{count:8}  {label_of(name)}" for name, count in counts.items()]
    if report["unfinished_runs"]:
        verb = "would be" if report["dry_run"] else "were"
        lines.append(f"Unfinished runs that {verb} canceled first: {report['unfinished_runs']}.")
    if report["dry_run"] and report["runs"]:
        lines.append("The runs:" if len(report["runs"]) == counts["runs"] else "The newest runs:")
        for run in report["runs"]:
            lines.append("\t".join([run["id"], run["created_at"][:10], run["state"], run["name"] or run["agent"]]))
    return lines + report["stays"] + report["pending"]
