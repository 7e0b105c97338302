"""Callers' rate limits, and the limit on an account's backlog."""

import math
import time
from collections import Counter
from ipaddress import IPv6Address, IPv6Network
from typing import NamedTuple

from django.conf import settings
from django.db import transaction

from accounts.database import execute, insert_into
from accounts.lanes import Lane, reader
from accounts.models import Account
from accounts.shapes import Rate
from hosted.fronts import Visitor
from hosted.models import RateWindow
from protocol.errors import Code, ProtocolError
from workflows import live, statements

READS_PER_SEND = 10  # following a task has an allowance of its own, so that polling does not use up the sends
BACKLOG_SECONDS = 0.5

_COLUMNS = "account_id, bucket, used, ends_at"
_COUNT = f"""{insert_into(RateWindow, _COLUMNS)} ON CONFLICT (bucket) DO UPDATE
    SET used = hosted_ratewindow.used + excluded.used RETURNING bucket, used, ends_at"""
_FORGET = "DELETE FROM hosted_ratewindow WHERE ends_at <= %s"

_lane = Lane("limits")
_backlogs: dict[int, tuple[float, int]] = {}


class _Use(NamedTuple):
    bucket: str
    seconds: int
    account_id: int


async def check_rate(account: Account, visitor: Visitor, address: str, *, sending: bool) -> None:
    if (rate := visitor.rate_limit) is None:
        return
    if not sending:
        rate = Rate(rate.count * READS_PER_SEND, rate.seconds)
    who = "" if visitor.is_authenticated else subscriber(address)
    bucket = f"dragoman.rate.{visitor.namespace.hex}.{sending:d}.{rate.seconds}.{who}"
    used, seconds_left = await _lane.ask(_count, _Use(bucket, rate.seconds, account.pk))
    if used > rate.count:
        message = f"The limit of {rate} {'messages' if sending else 'requests'} has been reached."
        raise ProtocolError(Code.RATE_LIMITED, message, retry_after=max(1, math.ceil(seconds_left)))


def subscriber(address: str) -> str:
    """One IPv6 subscriber has a whole /64."""
    try:
        parsed = IPv6Address(address)
    except ValueError:
        return address
    return str(parsed.ipv4_mapped or IPv6Network((int(parsed), 64), strict=False))


def _count(uses: list[_Use]) -> list[tuple[int, float]]:
    """For each use, its number in a window that began with the first, and the seconds left of that."""
    if settings.REDIS_URL:
        try:
            pipeline = live.redis_client().pipeline()
            for bucket, seconds, _ in uses:
                pipeline.set(bucket, 0, ex=seconds, nx=True).incr(bucket).pttl(bucket)
            replies = pipeline.execute()
            return [(used, left / 1000) for used, left in zip(replies[1::3], replies[2::3], strict=True)]
        except Exception as error:
            live.complain(error)
    return _count_in_database(uses)


@transaction.atomic
def _count_in_database(uses: list[_Use]) -> list[tuple[int, float]]:
    now, added = time.time(), Counter(uses)
    rows = [
        {"account_id": use.account_id, "bucket": use.bucket, "used": count, "ends_at": now + use.seconds}
        for use, count in sorted(added.items())
    ]
    execute(_FORGET, now)
    windows = {bucket: (used, ends_at - now) for bucket, used, ends_at in execute(_COUNT, rows)}
    numbered = []
    for use in uses:
        added[use] -= 1
        used, seconds_left = windows[use.bucket]
        numbered.append((used - added[use], seconds_left))
    return numbered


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
