from typing import Any

from accounts import documents
from config.management import portable


class Command(portable.Command):
    help = "Print an account's configuration as a bundle. It holds no secret."

    def handle(self, *, account: str | None, **_: Any) -> None:
        with self.backend(account) as backend:
            self.stdout.write(documents.dump(backend.export()))
