"""Callers' rate limits, counted across processes.

A process takes a hundredth of a limit at a time from the shared count, so most requests ask nobody. With several
processes, a caller may be refused that much early for each of the others.
"""

import math
import time
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple
from uuid import UUID

from django.conf import settings
from django.db import transaction

from accounts.networks import client_network
from hosted.models import RateWindow
from hosted.snapshots import Principal
from plumbing.batching import BatchExecutor
from plumbing.redis_client import redis_client, warn_of_outage
from plumbing.sql import execute, insert_into
from plumbing.validation import Rate
from protocol.errors import Code, ProtocolError

# Times the limit. Each is counted apart, so that polling uses up no messages, and retrying uses up no polling.
ALLOWANCES = {"messages": 1, "requests": 10, "repeats": 10}
LARGEST_SHARE = 100
MAX_REMEMBERED = 10_000

_COUNT = f"""
    {insert_into(RateWindow, "account_id, bucket, used, ends_at")}
    ON CONFLICT (bucket) DO UPDATE SET used = hosted_ratewindow.used + excluded.used
    RETURNING bucket, used, ends_at
"""
_FORGET = "DELETE FROM hosted_ratewindow WHERE ends_at <= %s"


class _Bucket(NamedTuple):
    name: str
    limit: int
    seconds: int
    account_id: int


@dataclass
class _Share:
    """What this process has taken and not used, of a window that began with its first request."""

    left: int
    ends_at: float


_counter = BatchExecutor("rates")
_shares: dict[_Bucket, _Share] = {}


async def check(principal: Principal, address: str, counted: str) -> None:
    """Count a request as one of `ALLOWANCES`, or refuse it. Callers without a key are counted by network."""
    if principal.rate_limit:
        who = "" if principal.is_authenticated else client_network(address)
        await check_rate(principal.snapshot.account.pk, principal.namespace, principal.rate_limit, counted, who)


async def check_rate(account_id: int, namespace: UUID, rate: Rate, counted: str, who: str = "") -> None:
    """Like `check`, for anything that has a namespace and a limit."""
    limit = rate.count * ALLOWANCES[counted]
    name = f"dragoman.rate.{namespace.hex}.{counted}.{rate.seconds}.{who}"
    bucket = _Bucket(name, limit, rate.seconds, account_id)
    share = _shares.get(bucket)
    if not (share and share.left and share.ends_at > time.time()):
        share = _keep(bucket, await _counter.ask(_take, bucket))
        if not share.left:
            message = f"The limit of {Rate(limit, rate.seconds)} {counted} has been reached."
            raise ProtocolError(Code.RATE_LIMITED, message, retry_after=max(1, math.ceil(share.ends_at - time.time())))
    share.left -= 1


def _keep(bucket: _Bucket, taken: _Share) -> _Share:
    """Add to what is held, since several shares may have been on their way at once."""
    held = _shares.pop(bucket, None)
    if not held or (held.ends_at <= time.time() and taken.ends_at > held.ends_at):
        held = _Share(0, taken.ends_at)
    held.left += taken.left
    taken.left = 0
    if len(_shares) >= MAX_REMEMBERED:
        del _shares[next(iter(_shares))]
    _shares[bucket] = held
    return held


def _take(asking: list[_Bucket]) -> list[_Share]:
    """One share for all who ask of the same bucket, with enough for each if the limit allows."""
    wanted = {bucket: max(count, min(bucket.limit // 100, LARGEST_SHARE)) for bucket, count in Counter(asking).items()}
    shares = {
        bucket: _Share(max(0, wanted[bucket] - max(0, used - bucket.limit)), ends_at)
        for bucket, (used, ends_at) in zip(wanted, _count(wanted), strict=True)
    }
    return [shares[bucket] for bucket in asking]


def _count(wanted: dict[_Bucket, int]) -> list[tuple[int, float]]:
    """For each bucket, its count after this, and when its window ends."""
    now = time.time()
    if settings.REDIS_URL:
        try:
            pipeline = redis_client().pipeline()
            for bucket, count in wanted.items():
                pipeline.set(bucket.name, 0, ex=bucket.seconds, nx=True).incrby(bucket.name, count).pttl(bucket.name)
            replies = pipeline.execute()
            return [(used, now + left / 1000) for used, left in zip(replies[1::3], replies[2::3], strict=True)]
        except Exception as error:
            warn_of_outage(error)
    rows = [
        {"account_id": bucket.account_id, "bucket": bucket.name, "used": count, "ends_at": now + bucket.seconds}
        for bucket, count in sorted(wanted.items())
    ]
    with transaction.atomic():
        execute(_FORGET, now)
        windows = {name: (used, ends_at) for name, used, ends_at in execute(_COUNT, rows)}
    return [windows[bucket.name] for bucket in wanted]
