"""Choosing the caller whose `claims` a token has."""

from collections.abc import Iterable, Mapping
from typing import Any

from hosted.models import Caller
from hosted.specs import ClaimValue
from protocol.claims import has_verified_email, values_of
from protocol.errors import Code, ProtocolError

SPACE_SEPARATED = ("scope", "scp")


def caller_for(callers: Iterable[Caller], claims: Mapping[str, Any]) -> Caller:
    """The matching caller with the highest priority. Raises ProtocolError unless there is exactly one.

    A workflow may treat any caller as privileged, so nothing but its owner can tell which of two is narrower.
    """
    matching = [caller for caller in callers if _has_all(claims, caller)]
    if not matching:
        raise ProtocolError(Code.PERMISSION_DENIED, "The token is valid, but no caller has its subject or its claims.")
    highest = max(caller.spec.priority for caller in matching)
    chosen = [caller for caller in matching if caller.spec.priority == highest]
    if len(chosen) > 1:
        names = ", ".join(caller.name for caller in chosen)
        advice = "The agent's owner must give one of them a higher priority."
        raise ProtocolError(Code.PERMISSION_DENIED, f"The token matches several callers: {names}. {advice}")
    return chosen[0]


def _has_all(claims: Mapping[str, Any], caller: Caller) -> bool:
    return all(_has_any(claims, name, accepted) for name, accepted in caller.spec.accepted_claims.items())


def _has_any(claims: Mapping[str, Any], name: str, accepted: list[ClaimValue]) -> bool:
    if name == "email" and not has_verified_email(claims):  # Many issuers let people choose their own address.
        return False
    values = values_of(claims, name)
    if name in SPACE_SEPARATED:
        values = [word for value in values if isinstance(value, str) for word in value.split()]
    # The types are compared too, because Python takes True for 1.
    return any(type(value) is type(wanted) and value == wanted for wanted in accepted for value in values)
