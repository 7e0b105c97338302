import json
from argparse import ArgumentParser
from collections import defaultdict
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError
from django_filters import FilterSet
from joserfc.errors import JoseError
from joserfc.jwk import ECKey

from accounts import signing_keys
from audit import export, seal, verification
from audit.filters import ChangeFilter, InvocationFilter
from audit.logs import CHANGE_LOG, INVOCATION_LOG
from audit.offline import verify_export
from dragoman.cli import base
from dragoman.cli.console import open_input
from plumbing.errors import Invalid

FILTERS: dict[str, type[FilterSet]] = {INVOCATION_LOG.name.value: InvocationFilter, CHANGE_LOG.name.value: ChangeFilter}


class Command(base.Command):
    help = "Export an account's audit records, or check their seal."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        export_parser = actions.add_parser("export", help="Print the records, oldest first.")
        base.add_account_option(export_parser)
        export_parser.add_argument("--log", choices=FILTERS, default=INVOCATION_LOG.name.value)
        for name, help_text in _filter_options().items():
            export_parser.add_argument(f"--{name}", dest=f"filter_{name}", metavar="VALUE", help=help_text)
        export_parser.add_argument("--format", choices=export.CONTENT_TYPES, default="jsonl")

        verify_parser = actions.add_parser(
            "verify",
            help="Check the chain. Exits 1 if it is broken.",
        )
        source = verify_parser.add_mutually_exclusive_group(required=True)
        source.add_argument(
            "--account",
            metavar="SLUG",
            help="Seal what is due, and check the database.",
        )
        source.add_argument(
            "--file",
            metavar="PATH|-",
            help="Check an unfiltered JSON Lines export, with no database.",
        )
        verify_parser.add_argument(
            "--key",
            metavar="PATH",
            help="With --file: what `audit key` printed.",
        )
        verify_parser.add_argument(
            "--head",
            default="",
            help="A head from an earlier check, which must still be there.",
        )

        actions.add_parser("key", help="Print the public key that checkpoints are signed with.")

    def execute(self, *args: Any, **options: Any) -> Any:
        self.offline = bool(options.get("file"))
        return super().execute(*args, **options)

    def prepare(self) -> None:
        if not self.offline:
            super().prepare()

    def handle(self, *, action: str, **options: Any) -> None:
        if action == "key":
            self.stdout.write(json.dumps(_key_file()))
        elif action == "export":
            self.export(options)
        elif self.offline:
            self.report(_verify_file(options["file"], options["key"], options["head"]))
        else:
            with base.acting_in(options["account"]) as actor:
                self.report(verification.verify(actor.account, options["head"]))

    def export(self, options: dict[str, Any]) -> None:
        with base.acting_in(options["account"]) as actor:
            filterset = _filterset(options)
            if not filterset.is_valid():
                errors = filterset.errors.items()
                raise Invalid(*(f"--{name}: {' '.join(messages)}" for name, messages in errors))
            seal.seal(actor.account)
            for line in export.lines(filterset.qs, options["format"]):
                self.stdout.write(line)

    def report(self, verdict: verification.Verdict) -> None:
        if verdict.is_empty_file:
            raise Invalid(*verdict.faults)
        for sentence in (*verdict.faults, *verdict.notes):
            self.stdout.write(sentence)
        if not verdict.intact:
            raise CommandError(f"The chain is broken. Faults: {verdict.fault_count}.")
        counts = f"{'Changes' if verdict.log is CHANGE_LOG else 'Records'}: {verdict.records}."
        if not self.offline:
            counts += f" Changes: {verdict.changes}."
        if verdict.erased:
            counts += f" Erased: {verdict.erased}, of which {verdict.erased_fields} lost sealed fields."
        self.stdout.write(f"The chain is intact. {counts} Head: {verdict.head or 'none'}")


def _filter_options() -> dict[str, str]:
    """Each filter's name, with what it means for each log that has it."""
    meanings = defaultdict(list)
    for log, filterset in FILTERS.items():
        for name, log_filter in filterset.base_filters.items():
            choices = ", ".join(value for value, _ in log_filter.extra.get("choices", ()))
            meanings[name].append(f"For {log}. {log_filter.extra.get('help_text', choices)}")
    return {name: " ".join(texts) for name, texts in meanings.items()}


def _filterset(options: dict[str, Any]) -> FilterSet:
    """An option of the other log is refused, since ignoring it would export more than was asked for."""
    filterset_class = FILTERS[options["log"]]
    given = {name: options[f"filter_{name}"] for name in _filter_options() if options[f"filter_{name}"] is not None}
    for name in given:
        if name not in filterset_class.base_filters:
            raise Invalid(f"--{name} is not a filter of the {options['log']}. Choose the log with --log.")
    return filterset_class(given)


def _key_file() -> dict[str, Any]:
    """The current public key as a JWK. Its member `replaces` lists any older keys, newest first."""
    current, *older = map(signing_keys.public_jwk, signing_keys.latest().all)
    return current | {"replaces": older} if older else current


def _read_keys(path: str) -> list[ECKey]:
    try:
        current = json.loads(Path(path).read_bytes())
        older = current.pop("replaces", [])
        return [ECKey.import_key(jwk) for jwk in (current, *older)]
    except (JoseError, ValueError, TypeError, KeyError, AttributeError):
        raise Invalid(f"{path} is not a key as `dragoman audit key` prints it.") from None


def _verify_file(path: str, key_path: str | None, head: str) -> verification.Verdict:
    if not key_path:
        raise Invalid(
            "--file needs --key. The installation prints its key with: dragoman audit key",
        )
    try:
        key, *older_keys = _read_keys(key_path)
        with open_input(path) as file:
            return verify_export(file, key, head, older_keys)
    except OSError as error:
        raise Invalid(f"{error.filename} cannot be read: {error.strerror}.") from None
