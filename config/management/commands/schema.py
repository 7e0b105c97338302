import json
from typing import Any

from config.bundles.format import json_schema
from config.management import plain


class Command(plain.Command):
    help = "Print the JSON Schema of a bundle, for editors."

    def handle(self, **_: Any) -> None:
        self.stdout.write(json.dumps(json_schema(), indent=2))
