"""The limit on an account's runs that wait for a worker."""

import time

from accounts.models import Account
from plumbing.batching import reader
from plumbing.sql import execute
from protocol.errors import Code, ProtocolError
from workflows.runs import statements

BACKLOG_SECONDS = 0.5

_backlogs: dict[int, tuple[float, int]] = {}


async def check(account: Account) -> None:
    """Refuse a new run if too many wait. Between counts, each accepted run is assumed to be still waiting."""
    counted_at, queued = _backlogs.get(account.pk, (0, 0))
    if time.monotonic() - counted_at > (BACKLOG_SECONDS if queued < account.max_queued else BACKLOG_SECONDS / 10):
        counted_at = time.monotonic()
        queued = await reader.ask(_queued, account.pk)
    _backlogs[account.pk] = (counted_at, queued + 1)
    if queued >= account.max_queued:
        message = f"The account has reached its limit of {account.max_queued} runs waiting for a worker."
        raise ProtocolError(Code.RATE_LIMITED, message, retry_after=1)


def _queued(account_ids: list[int]) -> list[int]:
    counts = {account_id: execute(statements.QUEUED, account_id)[0][0] for account_id in set(account_ids)}
    return [counts[account_id] for account_id in account_ids]
