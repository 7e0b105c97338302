from argparse import ArgumentParser
from typing import Any

from accounts.models import Member
from accounts.roles import Actor, Role
from dragoman import offboarding, tenants
from dragoman.cli import base, users
from dragoman.users import reset_second_factors, unlink
from plumbing.errors import Invalid


class Command(base.Command):
    help = "Add, remove or list an account's members, or reset a person's sign-in."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        add = actions.add_parser(
            "add",
            help="Add a person, or change their role. They sign in with this email.",
        )
        users.add_arguments(add)
        add.add_argument("--role", required=True, choices=Role.values)
        add.add_argument(
            "--operator",
            action="store_true",
            help="Also make them an operator of the installation.",
        )
        remove = actions.add_parser("remove", help="Remove a person from the account.")
        remove.add_argument("email")
        remove.add_argument(
            "--revoke",
            action="store_true",
            help="Also revoke the API tokens and keys that they made. This works after they have left, too.",
        )
        listing = actions.add_parser("list", help="List the members.")
        for subparser in (add, remove, listing):
            base.add_account_option(subparser)
        reset = actions.add_parser("reset", help="Remove a person's second factors, and sign them out.")
        reset.add_argument("email")
        unlinking = actions.add_parser("unlink", help="Let another identity at the provider sign in with this address.")
        unlinking.add_argument("email")

    def handle(self, *, action: str, **options: Any) -> None:
        if action == "reset":
            reset_second_factors(options["email"], base.operator_name())
            self.stderr.write(f"{options['email']} is signed out, and has no second factor now.")
            return
        if action == "unlink":
            unlink(options["email"], base.operator_name())
            self.stderr.write(f"{options['email']} is signed out, and has no link to single sign-on now.")
            return
        with base.acting_in(options["account"]) as actor:
            if action == "list":
                for member in Member.objects.select_related("user").order_by("user__email"):
                    self.stdout.write(f"{member}\t{member.role}\t{member.group}".rstrip())
            elif action == "remove":
                self.remove(actor, options["email"].strip().lower(), revoke=options["revoke"])
            elif action == "add":
                new_role = f"{options['role']} in {actor.account.slug}"
                with users.adding_user(self, options, new_role) as user:
                    tenants.set_member(actor, user, options["role"])
                    if options["operator"]:
                        users.set_operator(user, True)

    def remove(self, actor: Actor, email: str, *, revoke: bool) -> None:
        member = Member.objects.filter(user__email=email).first()
        secrets = offboarding.secrets_made_by(email)
        hints = [secret.hint for secret in secrets] if revoke else []
        if member:
            offboarding.remove_member(actor, member, hints)
            self.stderr.write(f"Removed {email} from {actor.account.slug}.")
            if member.group:
                self.stderr.write(f"They come back at their next sign-in, unless they leave the group {member.group}.")
        elif hints:
            offboarding.revoke_made_by(actor, email, hints)
        else:
            raise Invalid(f"{email} is not a member of {actor.account.slug}.")
        if secrets:
            self.stderr.write("Revoked:" if revoke else "These still work. To revoke them, run this with --revoke:")
        for secret in secrets:
            self.stderr.write(f"  {offboarding.describe(secret)}")
