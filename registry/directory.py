"""An account's agents, credentials and models, read once and then used from memory."""

from collections.abc import Sequence
from functools import cached_property
from typing import TypeVar

from accounts.database import borrowed
from accounts.models import Account, Configured
from accounts.scope import scope
from protocol.card import Security
from protocol.errors import CallError
from registry.authorizers import authorizer
from registry.exit import Exit, permit_of
from registry.models import Agent, Credential, LanguageModel
from registry.sockets import Deadline

C = TypeVar("C", bound=Configured)


class Directory:
    def __init__(self, account: Account) -> None:
        self.account = account

    def load(self, model: type[C]) -> dict[str, C]:
        with scope(self.account.pk), borrowed():
            return {thing.name: thing for thing in model.objects.all()}

    @cached_property
    def agents(self) -> dict[str, Agent]:
        return self.load(Agent)

    @cached_property
    def credentials(self) -> dict[str, Credential]:
        return self.load(Credential)

    @cached_property
    def models(self) -> dict[str, LanguageModel]:
        return self.load(LanguageModel)

    def exit(self, url: str, credential: str | None, deadline: Deadline, schemes: Sequence[Security] = ()) -> Exit:
        """The way out for one call to `url`."""
        permit = permit_of(self.account)
        if credential is None:
            return Exit(permit, deadline)
        return Exit(
            permit, deadline, authorizer(find(self.credentials, "credential", credential), url, permit, schemes)
        )


def find(things: dict[str, C], kind: str, name: str) -> C:
    if name not in things:
        raise CallError(f"unknown_{kind}", f"The account has no {kind} named {name}.", nothing_ran=True)
    return things[name]
