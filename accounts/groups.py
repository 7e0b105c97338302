"""The roles that an account gives to the identity provider's groups."""

from collections.abc import Collection
from typing import TypedDict

from accounts.roles import Role
from plumbing.errors import Invalid, Problem

MAX_GROUP_LENGTH = 255


class GroupRole(TypedDict):
    group: str
    role: str


def parse(text: str) -> GroupRole:
    """Read GROUP=ROLE. A group may have `=` in its name, as one from LDAP does."""
    group, _, role = text.rpartition("=")
    return GroupRole(group=group.strip(), role=role.strip())


def as_text(rule: GroupRole) -> str:
    return f"{rule['group']}={rule['role']}"


def clean(key: str, rules: list[GroupRole]) -> list[GroupRole]:
    """Check the rules that are given for the account's setting `key`."""
    seen = set()
    for rule in rules:
        group = rule["group"]
        if not 0 < len(group) <= MAX_GROUP_LENGTH or not group.isprintable() or rule["role"] not in Role.values:
            message = f"Write GROUP=ROLE, where the role is one of {', '.join(Role.values)}."
            raise Invalid(Problem(message, (key,)))
        if group in seen:
            raise Invalid(Problem(f"The group {group} is listed twice.", (key,)))
        seen.add(group)
    return rules


def rule_for(rules: list[GroupRole], groups: Collection[str]) -> GroupRole | None:
    """The first rule that names one of the groups. Roles do not rank, so the order decides."""
    return next((rule for rule in rules if rule["group"] in groups), None)
