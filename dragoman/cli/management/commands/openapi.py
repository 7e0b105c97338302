from argparse import ArgumentParser
from typing import Any

from dragoman.bundles.openapi.importer import Importer, OpenApiOptions
from dragoman.cli import console
from dragoman.cli.console import printable, read_file
from plumbing import validation, yaml_io


class Command(console.Command):
    help = "Print a bundle of HTTP recipes for the operations of an OpenAPI document."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", metavar="FILE", help="OpenAPI 3.0 or 3.1, in YAML or JSON; - reads standard input.")
        parser.add_argument(
            "--operation",
            dest="operations",
            action="append",
            default=[],
            metavar="ID",
            help="An operation's id, or its method and path. Repeat it for several. By default, all.",
        )
        parser.add_argument("--list", dest="lists", action="store_true", help="List the operations instead.")
        parser.add_argument("--base-url", default="", metavar="URL", help="In place of the document's servers.")
        parser.add_argument("--credential", metavar="NAME", help="One that the account has, for every recipe.")
        parser.add_argument("--prefix", metavar="NAME", help="Starts the name of each recipe and credential.")

    def handle(self, *, file: str, lists: bool, **given: Any) -> None:
        options = validation.read({key: given[key] for key in OpenApiOptions.__struct_fields__}, OpenApiOptions)
        importer = Importer(read_file(file, "LIMIT_REQUEST_BYTES"), options)
        if lists:
            for operation in importer.operations():
                remark = f"Cannot be converted. {operation.reason}" if operation.reason else operation.summary
                self.stdout.write(printable(f"{operation.id}\t{operation.route}\t{remark}"))
            return
        converted = importer.bundle()
        self.stdout.write(yaml_io.dump(converted.bundle), ending="")
        for note in converted.notes:
            self.stderr.write(printable(note))
