"""Applying guardrails to what comes in, before any of it is stored."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from accounts.models import Account
from audit import records
from audit.previews import preview
from plumbing.errors import Invalid
from plumbing.sql import execute
from protocol.guardrails.screens import Guard, block_message
from protocol.types import Message, Part, State
from workflows.catalog import Catalog

if TYPE_CHECKING:
    from workflows.runs.starting import Origin


class Blocked(Invalid):
    pass


def screen_message(catalog: Catalog, message: Message, origin: "Origin", guardrails: Sequence[str] = ()) -> None:
    """Redact a message in place, once, under these guardrails and the account's. Follow with `raise_if_blocked`.

    A repeat of a message is compared with the stored one, so it must be redacted first too.
    """
    origin.guard = origin.guard or catalog.guard(guardrails)
    screen = origin.guard.requests
    if not screen.is_active or origin.screened is message:
        return
    origin.screened = message
    message.parts = screen.parts(message.parts)
    message.metadata = screen.value(message.metadata)
    origin.options.metadata = screen.value(origin.options.metadata)
    if catalog.account.keep_exchanges != Account.Keep.NEVER:
        origin.may_keep_body()  # The answer is remembered, and this thread may take the time.


def raise_if_blocked(guard: Guard) -> None:
    blocker = guard.requests.blocker
    if blocker:
        raise Blocked(block_message(blocker))


def record_block(account: Account, origin: "Origin", name: str, caller: str, parts: list[Part], **columns: Any) -> None:
    """Record a member's request if it is blocked. Call it outside any transaction that the refusal will undo."""
    blocker = origin.guard.requests.blocker
    if blocker:
        columns |= {"status": State.REJECTED, "error": block_message(blocker), "input_preview": preview(parts)}
        execute(records.INSERT_ENDED, [records.ended_row(origin.invocation(account, name, caller, **columns))])
