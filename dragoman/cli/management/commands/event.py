import json
from argparse import ArgumentParser
from typing import Any

from dragoman.cli import backend_command
from dragoman.cli.run_command import read_json


class Command(backend_command.Command):
    help = "Send an event to the run that waits for it. If none waits yet, the event is kept."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", metavar="NAME")
        parser.add_argument("key", metavar="KEY")
        super().add_arguments(parser)
        parser.add_argument("--data", metavar="JSON|@FILE|-", help="JSON itself, a file, or standard input.")
        parser.add_argument("--idempotency-key", default="", metavar="KEY", help="The same one sends nothing again.")

    def handle(self, *, name: str, key: str, account: str | None, **options: Any) -> None:
        data = None if options["data"] is None else read_json("--data", options["data"])
        with self.open_backend(account) as backend:
            receipt = backend.send_event(name, key, data, options["idempotency_key"])
        self.stdout.write(json.dumps(receipt, indent=2))
