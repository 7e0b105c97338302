"""The exact request and response of a call."""

from typing import NamedTuple

from accounts.encryption import decrypt
from accounts.roles import Actor, Right
from audit import changes
from audit.models import Invocation


class Exchange(NamedTuple):
    """Either is empty if it was not kept."""

    request: str
    response: str


def open_exchange(actor: Actor, invocation: Invocation) -> Exchange:
    actor.require(Right.READ_EXCHANGES)
    # With the actor's account, not the record's: another account's exchange does not decrypt.
    copies = [decrypt(copy, actor.account.pk) if copy else b"" for copy in (invocation.request, invocation.response)]
    changes.note(actor, "opened", "exchange", str(invocation.pk))
    return Exchange(*(copy.decode(errors="backslashreplace") for copy in copies))
