"""Callers' rate limits, and the limit on an account's backlog."""

import math
import time

from django.conf import settings

from accounts.database import execute
from accounts.lanes import Lane, reader
from accounts.models import Account
from accounts.shapes import Rate
from hosted.fronts import Visitor
from protocol.errors import Code, ProtocolError
from workflows import live, statements

READS_PER_SEND = 10  # following a task has an allowance of its own, so that polling does not use up the sends
BACKLOG_SECONDS = 0.5

_lane = Lane("limits")
_windows: dict[str, tuple[int, float]] = {}
_backlogs: dict[int, tuple[float, int]] = {}


async def check_rate(visitor: Visitor, address: str, *, sending: bool) -> None:
    if (rate := visitor.rate_limit) is None:
        return
    if not sending:
        rate = Rate(rate.count * READS_PER_SEND, rate.seconds)
    who = "" if visitor.is_authenticated else address
    bucket = f"dragoman.rate.{visitor.namespace.hex}.{sending:d}.{rate.seconds}.{who}"
    used, seconds_left = await _lane.ask(_count, (bucket, rate.seconds))
    if used > rate.count:
        message = f"The limit of {rate} {'messages' if sending else 'requests'} has been reached."
        raise ProtocolError(Code.RATE_LIMITED, message, retry_after=max(1, math.ceil(seconds_left)))


def _count(uses: list[tuple[str, int]]) -> list[tuple[int, float]]:
    """For each use, its number in a window that began with the first, and the seconds left of that."""
    if settings.REDIS_URL:
        try:
            pipeline = live.redis_client().pipeline()
            for bucket, seconds in uses:
                pipeline.set(bucket, 0, ex=seconds, nx=True).incr(bucket).pttl(bucket)
            replies = pipeline.execute()
            return [(used, left / 1000) for used, left in zip(replies[1::3], replies[2::3], strict=True)]
        except Exception as error:  # each process then counts for itself
            live.complain(error)
    return [_count_here(bucket, seconds) for bucket, seconds in uses]


def _count_here(bucket: str, seconds: int) -> tuple[int, float]:
    now = time.monotonic()
    used, ends_at = _windows.get(bucket, (0, 0))
    if ends_at <= now:
        used, ends_at = 0, now + seconds
        if len(_windows) % 1024 == 1023:
            for over in [name for name, (_, end) in _windows.items() if end <= now]:
                del _windows[over]
    _windows[bucket] = (used + 1, ends_at)
    return used + 1, ends_at - now


async def check_backlog(account: Account) -> None:
    """Shed load at the door. Between counts, each run let in is assumed to be still waiting."""
    counted_at, queued = _backlogs.get(account.pk, (0, 0))
    if time.monotonic() - counted_at > (BACKLOG_SECONDS if queued < account.max_queued else BACKLOG_SECONDS / 10):
        counted_at, queued = time.monotonic(), await reader.ask(_queued, account.pk)
    _backlogs[account.pk] = (counted_at, queued + 1)
    if queued >= account.max_queued:
        message = f"This agent's account has reached its limit of {account.max_queued} tasks waiting for a worker."
        raise ProtocolError(Code.RATE_LIMITED, message, retry_after=1)


def _queued(account_ids: list[int]) -> list[int]:
    counts = {account_id: execute(statements.QUEUED, account_id)[0][0] for account_id in set(account_ids)}
    return [counts[account_id] for account_id in account_ids]
