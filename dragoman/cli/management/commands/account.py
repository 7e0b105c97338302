from argparse import ArgumentParser, BooleanOptionalAction
from typing import Any

from accounts import groups
from accounts.models import Account
from dragoman import tenants
from dragoman.cli import base
from plumbing.errors import Invalid
from workflows.budgets.specs import from_lines

# The settings that list networks, each with the word that its options use.
NETWORKS = {"allowed_networks": "network", "webhook_networks": "webhook-network"}
BUDGET_HELP = "Such as 500/month, 100000tokens/day, 2/run or none. Give it once for each that the account is to have."


class Command(base.Command):
    help = "Create, change or list accounts."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        actions.add_parser("list", help="List the accounts.")
        for action in ("create", "update"):
            subparser = actions.add_parser(action, help=f"{action.title()} an account.")
            subparser.add_argument("slug")
            _add_setting_options(subparser)

    def handle(self, *, action: str, **options: Any) -> None:
        if action == "list":
            for account in Account.objects.all():
                self.stdout.write(f"{account.slug}\t{account.name}")
        elif action == "create":
            settings = _settings(Account(), options)
            tenants.create_account(base.operator_name(), options["slug"], **settings)
            self.stderr.write(f"Created the account {options['slug']}.")
        elif action == "update":
            with base.acting_in(options["slug"]) as actor:
                tenants.update_account(actor, **_settings(actor.account, options))
            self.stderr.write(f"Updated the account {options['slug']}.")


def _add_setting_options(parser: ArgumentParser) -> None:
    parser.add_argument("--name")
    repeated: dict[str, Any] = {"action": "append", "default": []}
    networks: dict[str, Any] = repeated | {"metavar": "CIDR[:PORT]"}
    for field, word in NETWORKS.items():
        parser.add_argument(f"--allow-{word}", dest=f"add_{field}", help=_help(field), **networks)
        parser.add_argument(f"--remove-{word}", dest=f"remove_{field}", **networks)
    for field in ("inbound", "outbound"):
        parser.add_argument(f"--{field}", action=BooleanOptionalAction, help=_help(field))
    for field in ("max_running", "max_queued", "retention_days"):
        option = "--" + field.replace("_", "-")
        parser.add_argument(option, type=int, metavar="N", help=_help(field))
    parser.add_argument("--queue", metavar="NAME", help=_help("queue"))
    parser.add_argument("--keep-exchanges", choices=Account.Keep.values)
    parser.add_argument("--budget", action="append", metavar="AMOUNT/PERIOD", help=BUDGET_HELP)
    parser.add_argument("--trust", metavar="LEVEL=VERDICT", help=_help("trust_policy"), **repeated)
    parser.add_argument("--group", metavar="GROUP=ROLE", help=_help("group_roles"), **repeated)
    parser.add_argument("--remove-group", metavar="GROUP", **repeated)


def _help(field: str) -> str:
    return str(Account._meta.get_field(field).help_text)  # type: ignore[union-attr]


def _settings(account: Account, options: dict[str, Any]) -> dict[str, Any]:
    """The account's settings as the options would leave them."""
    names = (*tenants.OPERATOR_SETTINGS, *tenants.OWNER_SETTINGS)
    settings = {name: options[name] for name in names if options.get(name) is not None}
    for name in NETWORKS:
        removed = tenants.parse_networks(name, options[f"remove_{name}"])
        kept = [network for network in getattr(account, name) if network not in removed]
        settings[name] = kept + options[f"add_{name}"]
    if options["retention_days"] == 0:
        settings["retention_days"] = None
    if options["budget"]:
        settings["budget"] = from_lines(line for line in options["budget"] if line != "none")
    settings["trust_policy"] = dict(account.trust_policy)
    for rule in options["trust"]:
        level, _, verdict = rule.partition("=")
        settings["trust_policy"][level] = verdict
    settings["group_roles"] = _group_roles(account, options)
    return settings


def _group_roles(account: Account, options: dict[str, Any]) -> list[groups.GroupRole]:
    """A group that is given again keeps its place in the order, and a new one goes last."""
    rules = {rule["group"]: rule for rule in account.group_roles}
    for group in options["remove_group"]:
        if rules.pop(group, None) is None:
            raise Invalid(f"The account gives no role to the group {group}.")
    for rule in map(groups.parse, options["group"]):
        rules[rule["group"]] = rule
    return list(rules.values())
