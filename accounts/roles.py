"""Roles, and the rights that each role has."""

from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING

from django.core.exceptions import PermissionDenied
from django.db import models

if TYPE_CHECKING:
    from accounts.models import Account


class Role(models.TextChoices):
    OWNER = "owner"
    EDITOR = "editor"
    APPROVER = "approver"
    AUDITOR = "auditor"
    VIEWER = "viewer"


class Right(Enum):
    """Each value completes the sentence "The role ... may not"."""

    READ = "see this account"
    READ_PAYLOADS = "see inputs and outputs"
    READ_EXCHANGES = "open the exact exchange of a call"
    BUILD = "change agents, credentials, recipes, workflows and keys"
    RUN = "start, cancel and resume runs"
    ANSWER = "answer an agent's question"
    APPROVE = "decide an approval"
    GOVERN = "change members, tokens, trust and policy"
    ERASE = "erase what the account holds"
    OPERATE = "do what only the installation's operator may"


RIGHTS = {
    Role.OWNER: set(Right) - {Right.OPERATE},
    Role.EDITOR: {Right.READ, Right.READ_PAYLOADS, Right.BUILD, Right.RUN, Right.ANSWER},
    Role.APPROVER: {Right.READ, Right.ANSWER, Right.APPROVE},
    Role.AUDITOR: {Right.READ, Right.READ_PAYLOADS, Right.READ_EXCHANGES},
    Role.VIEWER: {Right.READ},
}


@dataclass(frozen=True)
class Actor:
    """Who is acting in an account: a member, a token, the command line or a worker."""

    account: "Account"
    name: str
    role: Role = Role.OWNER
    operator: bool = False

    @property
    def rights(self) -> set[Right]:
        return set(Right) if self.operator else RIGHTS[self.role]

    def can(self, right: Right) -> bool:
        return right in self.rights

    def require(self, right: Right) -> None:
        if not self.can(right):
            raise PermissionDenied(f"The role {self.role} may not {right.value}.")
