from argparse import ArgumentParser
from typing import Any

from dragoman.cli import backend_command, run_command
from dragoman.cli.backend import Backend, Json
from dragoman.cli.console import printable


class Command(run_command.FollowingCommand):
    help = "List the triggers, or fire a schedule now."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        listing = actions.add_parser("list", help="List each with its next time or its address.")
        run = actions.add_parser("run", help="Fire a schedule now, and follow its run as `run` does.")
        run.add_argument("name", metavar="NAME")
        run_command.add_idempotency_key_option(run)
        for subparser in (listing, run):
            backend_command.add_account_option(subparser)

    def handle(self, *, action: str, account: str | None, **options: Any) -> None:
        def fire(backend: Backend) -> Json:
            return backend.run_trigger(options["name"], options["idempotency_key"])

        if action == "run":
            self.start_and_follow(account, fire)
            return
        with self.open_backend(account) as backend:
            for trigger in backend.triggers():
                self.stdout.write(printable(_line(trigger)))


def _line(trigger: Json) -> str:
    definition = trigger["definition"]
    target = f"runs {definition['run']}" if definition.get("run") else f"sends {definition['event']['name']}"
    if not definition.get("enabled", True):
        when = "switched off"
    elif trigger["next_times"]:
        when = f"next at {trigger['next_times'][0]}"
    else:
        when = trigger["path"] or "no time left"
    return "\t".join([trigger["name"], target, when])
