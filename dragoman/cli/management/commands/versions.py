from argparse import ArgumentParser
from datetime import datetime
from typing import Any

from dragoman.cli import backend_command
from dragoman.cli.backend import Backend, Json
from dragoman.cli.console import positive_number, printable
from plumbing import yaml_io


class Command(backend_command.Command):
    help = "List, show or compare the versions of a recipe or workflow."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        listing = actions.add_parser("list", help="List them, newest first.")
        show = actions.add_parser("show", help="Print one as a bundle.")
        diff = actions.add_parser("diff", help="Print what one changed.")
        for subparser in (listing, show, diff):
            subparser.add_argument("name", metavar="NAME")
            backend_command.add_account_option(subparser)
            subparser.add_argument("--json", action="store_true", help="Print what the API gives.")
        for subparser in (show, diff):
            subparser.add_argument(
                "number", nargs="?", type=positive_number, metavar="VERSION", help="By default, the latest."
            )
        diff.add_argument("--against", type=positive_number, metavar="VERSION", help="By default, the one before.")

    def handle(self, *, action: str, name: str, account: str | None, **options: Any) -> None:
        answer: Any
        with self.open_backend(account) as backend:
            if action == "list":
                answer = backend.versions(name)
                text = "\n".join(map(_line, answer))
            elif action == "show":
                answer = backend.version(name, options["number"] or _latest(backend, name))
                text = yaml_io.dump({f"{answer['kind']}s": {name: answer["definition"]}})
            else:
                answer = backend.version_diff(name, options["number"] or _latest(backend, name), options["against"])
                text = answer["diff"] or "No changes."
        if options["json"]:
            self.write_json(answer)
        else:
            self.stdout.write(printable(text))


def _latest(backend: Backend, name: str) -> int:
    return backend.versions(name)[0]["number"]


def _line(version: Json) -> str:
    released_at = datetime.fromisoformat(version["created_at"])
    marks = [mark for mark in ("live", "forced") if version[mark]]
    return "\t".join([str(version["number"]), f"{released_at:%Y-%m-%d %H:%M}", version["author"], *marks])
