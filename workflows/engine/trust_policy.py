"""Applying the account's trust policy to a call to an agent or an MCP server."""

from collections.abc import Callable, Sequence
from functools import partial

from protocol.errors import CallError
from protocol.types import Part
from registry import trust
from registry.models import Peer
from workflows.engine import human_input
from workflows.engine.effects import SideEffect
from workflows.engine.execution import Execution


def obey(side_effect: SideEffect, peer: Peer, question: Callable[[], str], attachments: Sequence[Part] = ()) -> bool:
    """Whether the call needed a person's approval, which it then has. `question` gives what that person is asked."""
    attempt = side_effect.attempt
    execution = attempt.execution
    try:
        needs_approval = trust.needs_approval(execution.catalog.account, peer)
    except CallError:
        if not attempt.state.invocation:
            side_effect.open_record("")  # the refusal goes into it as the step fails
        raise
    # An approval is for one target, so each fallback has a step of its own.
    step = f"policy-{peer.name}" if attempt.state.fallback else "policy"
    if needs_approval or attempt.path_of(step) in execution.records:
        approval = partial(
            human_input.approval, asker=execution.lease.name, message=question(), attachments=attachments
        )
        with attempt.waiting_for_a_person():
            attempt.do(step, "approval", approval)
    return needs_approval


def describe(peer: Peer) -> str:
    return f"{peer.name}, whose trust level is {peer.get_trust_display().lower()}"


def confirm(execution: Execution, peer: Peer, *, approved: bool) -> None:
    """Look again, now that the commit of the intent has brought the configuration up to date."""
    if trust.needs_approval(execution.catalog.account, peer) and not approved:
        raise CallError("denied", "The account's policy has just changed.", retryable=True, nothing_ran=True)
