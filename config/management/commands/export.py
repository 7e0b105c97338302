from argparse import ArgumentParser
from typing import Any

from accounts import documents
from config.bundles.format import export
from config.management import base


class Command(base.Command):
    help = "Print an account's configuration as a bundle. It holds no secret."

    def add_arguments(self, parser: ArgumentParser) -> None:
        base.add_account(parser)

    def handle(self, *, account: str, **_: Any) -> None:
        with base.acting_in(account) as actor:
            self.stdout.write(documents.dump(export(actor.account)))
