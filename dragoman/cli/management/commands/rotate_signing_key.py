from argparse import ArgumentParser
from datetime import timedelta
from typing import Any

from audit.key_rotation import rotate_signing_key
from dragoman.cli import base


class Command(base.Command):
    help = "Replace the key that signs cards and the audit trail. Servers and workers can keep running."

    def add_arguments(self, parser: ArgumentParser) -> None:
        old_key = parser.add_mutually_exclusive_group()
        old_key.add_argument(
            "--overlap",
            type=base.duration,
            default="30d",
            metavar="30d",
            help="How long cards are signed with the old key too.",
        )
        old_key.add_argument(
            "--leaked",
            action="store_true",
            help="Stop publishing all older keys, and signing with them, at once.",
        )

    def handle(self, *, overlap: float, leaked: bool, **_: Any) -> None:
        keys = rotate_signing_key(base.operator_name(), timedelta(seconds=0 if leaked else overlap))
        old = keys.retired[-1]
        self.stdout.write(f"The signing key is now {keys.current.kid}. It replaces {old.key.kid}.")
        if not leaked:
            self.stdout.write(f"Cards are signed with both until {old.signs_cards_until:%Y-%m-%d %H:%M} UTC.")
        self.stdout.write("Keep a copy of the new public key: dragoman audit key")
