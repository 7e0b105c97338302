"""Sealing each account's finished records into a chain of signed checkpoints."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any, NamedTuple, TypeVar

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone
from joserfc.jwk import ECKey

from accounts import signing_keys
from accounts.models import Account
from accounts.scope import all_accounts, scope
from audit import digests, tags
from audit.logs import FORGED_SEQUENCE, INVOCATION_LOG, LOGS, Log
from audit.models import Checkpoint
from audit.signatures import CheckpointStatement, read_signed, sign
from plumbing.database import DB_UNAVAILABLE, POSTGRES
from plumbing.sql import execute

logger = logging.getLogger(__name__)

T = TypeVar("T")

BATCH = 500
MAX_BATCHES_PER_ACCOUNT = 20  # in one pass, so that a busy account does not hold up the others

# How long a finished call waits for its reply to be stored before it is sealed without it.
REPLY_WAIT = timedelta(seconds=5)
REPLY_WAIT_ON_DEMAND = timedelta(seconds=1)

ADVISORY_LOCK_CLASS = 0x5EA1
ALL_CHAINS = 0  # in place of an account's id
# The timeout releases the lock of a process that has frozen.
_TIME_OUT = "set_config('idle_in_transaction_session_timeout', '30s', true)"
LOCK_CHAIN = f"""
    SELECT {_TIME_OUT},
           pg_advisory_xact_lock_shared({ADVISORY_LOCK_CLASS}, {ALL_CHAINS}),
           pg_advisory_xact_lock({ADVISORY_LOCK_CLASS}, %s)
"""
LOCK_ALL_CHAINS = f"SELECT {_TIME_OUT}, pg_advisory_xact_lock({ADVISORY_LOCK_CLASS}, {ALL_CHAINS})"


def seal(account: Account) -> None:
    """Seal all of an account's due records now."""
    for log in LOGS:
        while _seal_batch(account.pk, log, log.due(REPLY_WAIT_ON_DEMAND)):
            pass


def seal_at_once(account_id: int, log: Log, ids: list[Any]) -> None:
    """Seal those of these records that have finished, without waiting for any reply to be stored."""
    while _seal_batch(account_id, log, log.due(timedelta(0)).filter(pk__in=ids)):
        pass


def seal_due() -> None:
    """Seal every account's due records. A record that commits late stays due, so none is missed."""
    for log in LOGS:
        for account_id in _accounts_with_due_records(log):
            try:
                for _ in range(MAX_BATCHES_PER_ACCOUNT):
                    if not _seal_batch(account_id, log, log.due(REPLY_WAIT)):
                        break
            except DB_UNAVAILABLE:
                raise
            except Exception:
                logger.exception("The %s of account %s cannot be sealed", log.name, account_id)


def declare_purge(account: Account, before: datetime) -> None:
    """Record in the chain that older calls may lose their payloads. Any other loss is a fault."""
    with locked_chain(account.pk, INVOCATION_LOG) as last:
        key = signing_keys.latest().current
        declared = _signed_purge_date(last, key) or before
        _add_checkpoint(last, [], max(before, declared), key)


def lock_all_chains() -> None:
    """Keep every other process from extending any chain until this transaction ends."""
    if POSTGRES:
        execute(LOCK_ALL_CHAINS)


def hand_over(account: Account, old_key: ECKey, new_key: ECKey) -> None:
    """End each of the account's logs with a checkpoint under the new key. The caller holds `lock_all_chains`.

    Only the current key is believed about a chain's end and its purge date. So from here on the old key cannot alter
    anything, while a cut that was made before stays visible.
    """
    ends_key = old_key
    with scope(account.pk):
        for last in filter(None, map(latest_checkpoint, LOGS)):
            _add_checkpoint(last, [], _signed_purge_date(last, old_key), new_key, ends_key)
            ends_key = new_key


def purged_before() -> datetime | None:
    """The time before which calls of the account in scope may have lost their payloads."""
    return read_under_one_key(lambda key: _signed_purge_date(latest_checkpoint(), key))


def latest_checkpoint(log: Log = INVOCATION_LOG) -> Checkpoint | None:
    return Checkpoint.objects.filter(log=log.name).defer("entries").order_by("-number").first()


def was_cut(account: Account) -> bool:
    """Whether the account's newest checkpoints were removed."""
    return read_under_one_key(lambda key: _is_cut(account.pk, _last_checkpoints(), key))


def read_under_one_key(read: Callable[[ECKey], T]) -> T:
    """Read the end of a chain with the current key, and again if that key was replaced meanwhile."""
    keys = signing_keys.cached()
    result = read(keys.current)
    if signing_keys.latest().generation != keys.generation:
        return read_under_one_key(read)
    return result


class SealState(NamedTuple):
    sealed: int
    unsealed: int  # calls that have finished and wait to be sealed
    checkpoint: Checkpoint | None


def state(account: Account) -> SealState:
    with scope(account.pk):
        last = latest_checkpoint()
        return SealState(
            sealed=last.size if last else 0,
            unsealed=INVOCATION_LOG.due(timedelta(0)).count(),
            checkpoint=last,
        )


def _accounts_with_due_records(log: Log) -> list[int]:
    with all_accounts():
        due = log.due(REPLY_WAIT).filter(account=OuterRef("pk"))
        return list(Account.objects.filter(Exists(due)).values_list("pk", flat=True))


def _seal_batch(account_id: int, log: Log, rows: QuerySet[Any]) -> bool:
    """Seal up to BATCH of these due rows under one checkpoint. Return whether more may be due."""
    with locked_chain(account_id, log) as last:
        due = log.read_unsealed(rows.select_for_update(skip_locked=True)[:BATCH])
        keys = signing_keys.latest()
        forged = log.forged_ids(keys, account_id, due)
        set_aside = log.rows.filter(pk__in=forged).update(sequence=FORGED_SEQUENCE) if forged else 0
        records = [record for record in due if record["id"] not in forged]
        if records:
            entries = log.seal(account_id, records, last.size + 1)
            purge_date = _signed_purge_date(last, keys.current) if last.purged_before else None
            _add_checkpoint(last, entries, purge_date, keys.current)
    return len(records) + set_aside == BATCH


@contextmanager
def locked_chain(account_id: int, log: Log) -> Iterator[Checkpoint]:
    """Open a transaction in which nobody else extends the chain or replaces the key, and give its last checkpoint."""
    signing_keys.cached()  # the first use stores the key, which a rollback must not undo
    with scope(account_id), transaction.atomic():
        if POSTGRES:  # SQLite runs one write transaction at a time anyway
            execute(LOCK_CHAIN, account_id)
        last = latest_checkpoint(log)
        yield last or Checkpoint(account_id=account_id, log=log.name, number=0, size=0, head="")


def _add_checkpoint(
    last: Checkpoint, entries: list[bytes], purge_date: datetime | None, key: ECKey, ends_key: ECKey | None = None
) -> None:
    """`ends_key` is the key that tagged the account's newest checkpoint, if that is not `key`."""
    packed = b"".join(entries)
    statement = CheckpointStatement(
        account_id=last.account_id,
        log=last.log,
        number=last.number + 1,
        first=last.size + 1,
        size=last.size + len(entries),
        previous=last.head,
        head=digests.next_head(last.head, packed),
        sealed_at=timezone.now(),
        purged_before=purge_date,
    )
    ends = _last_checkpoints()
    if _is_cut(last.account_id, ends, ends_key or key):
        tag = ""  # a new tag would hide the cut
    else:
        tag = _end_tag(last.account_id, _heads(ends) | {statement.log: statement.head}, key)
    Checkpoint.objects.filter(pk__in=[end.pk for end in ends if end.tag]).update(tag="")
    Checkpoint.objects.create(
        entries=packed,
        statement=sign(statement, key),
        tag=tag,
        **{name: getattr(statement, name) for name in Checkpoint.SIGNED_FIELDS},
    )


def _signed_purge_date(checkpoint: Checkpoint | None, key: ECKey) -> datetime | None:
    """Read the date from the statement, not the column, so that a forged date is never signed."""
    if checkpoint is None:
        return None
    statement = read_signed(CheckpointStatement, checkpoint.statement, key)
    if statement is None or statement.account_id != checkpoint.account_id:
        return None
    return statement.purged_before


def _last_checkpoints() -> list[Checkpoint]:
    """The last checkpoint of each log. One query reads both, since a sealer may be adding more."""
    is_last = Q()
    for log in LOGS:
        newest_first = Checkpoint.objects.filter(log=log.name).order_by("-number")
        is_last |= Q(pk=newest_first.values("pk")[:1])
    return list(Checkpoint.objects.filter(is_last).only("log", "head", "tag"))


def _heads(ends: list[Checkpoint]) -> dict[str, str]:
    return {end.log: end.head for end in ends}


def _end_tag(account_id: int, heads: dict[str, str], key: ECKey) -> str:
    """The tag of an account's newest checkpoint, which covers the heads of both logs."""
    ordered_heads = [heads.get(log.name, "") for log in LOGS]
    return tags.tag(account_id, " ".join(["end", *ordered_heads]), key)


def _is_cut(account_id: int, ends: list[Checkpoint], key: ECKey) -> bool:
    """Only the newest checkpoint has a tag, and whoever removes it cannot tag an older one."""
    expected = _end_tag(account_id, _heads(ends), key)
    return bool(ends) and all(end.tag != expected for end in ends)
