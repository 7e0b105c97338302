import sys
from argparse import ArgumentParser
from typing import Any

from django.contrib.auth.models import User
from django.db import transaction

from accounts.models import Member
from accounts.problems import Invalid
from accounts.roles import Role
from audit import changes
from config import tenants
from config.management import base


class Command(base.Command):
    help = "Add, remove or list an account's members."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        add = actions.add_parser("add", help="Add a person, or change their role. They sign in with this email.")
        add.add_argument("email")
        add.add_argument("--role", required=True, choices=Role.values)
        add.add_argument("--password-stdin", action="store_true", help="Otherwise a new person gets a random one.")
        add.add_argument("--operator", action="store_true", help="Also make them an operator of the installation.")
        remove = actions.add_parser("remove", help="Remove a person from the account.")
        remove.add_argument("email")
        for each in (add, remove, actions.add_parser("list", help="List the members.")):
            base.add_account(each)

    def handle(self, *, action: str, account: str, **options: Any) -> None:
        with base.acting_in(account) as actor, transaction.atomic():
            if action == "list":
                for member in Member.objects.select_related("user").order_by("user__username"):
                    self.stdout.write(f"{member}\t{member.role}")
                return
            known = User.objects.filter(username=options["email"].strip().lower()).first()
            if action == "remove":
                if not (known and Member.objects.filter(user=known).exists()):
                    raise Invalid(f"{options['email']} is not a member of {account}.")
                tenants.set_member(actor, known, None)
                return
            given = sys.stdin.readline().rstrip("\r\n") if options["password_stdin"] else None
            made = tenants.random_password() if given is None and known is None else None
            user = tenants.user_for(options["email"], made or given)
            tenants.set_member(actor, user, options["role"])
            if options["operator"] and not user.is_superuser:
                User.objects.filter(pk=user.pk).update(is_superuser=True, is_staff=True)
                changes.note(actor, "created", "operator", user.username)
        self.stderr.write(f"{user.username} is {options['role']} in {account}." + (" Their password:" if made else ""))
        if made:
            self.stdout.write(made)
