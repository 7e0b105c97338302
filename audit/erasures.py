"""Taking content out of sealed records in a way that a verifier can tell from tampering.

An erased record keeps the digest that the chain lists. It also gets a keyed tag over that digest and over the digest of
what remains. The two digests are equal unless the record has lost a sealed field. Only the current signing key is
believed about a tag, so a replaced key that leaks cannot forge an erasure.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import Q
from joserfc.jwk import ECKey

from accounts import signing_keys
from accounts.scope import scope
from audit import seal, tags
from audit.digests import PREVIEWS
from audit.logs import CHANGE_LOG, HAS_EXCHANGE, INVOCATION_LOG, LOGS, Log, Record, RecordSeal
from audit.models import ERASED, Change
from audit.retention import PURGED
from plumbing.sql import execute, in_batches, rows_of

BATCH = 100  # for one transaction, which keeps the account's sealer waiting

# The sealed fields of a call that name someone, or that someone outside the account has chosen.
ERASABLE_FIELDS = ("person", "source_ip", "user_agent", "caller", "address", "skill", "task_id", "message_id")
SOURCE_FIELDS = ("source_ip", "user_agent")
HAS_CONTENT = ~Q(**dict.fromkeys((*PREVIEWS, "request", "response", "person"), ""))

FieldChooser = Callable[[Record], set[str]]


def _marking_statement(log: Log) -> str:
    table = log.rows.model._meta.db_table
    return f"""
        UPDATE {table}
        SET erasure = t.erasure, erasure_tag = t.erasure_tag, digest = t.digest
        FROM {rows_of(log.rows.model, "id, erasure, erasure_tag, digest")}
        WHERE {table}.id = t.id
    """


MARK_ERASED = {log.name: _marking_statement(log) for log in LOGS}


class Remains(NamedTuple):
    sequence: int | None
    digest: str  # as the record was sealed
    remainder: str | None  # the digest of what is left. None if no erasure vouches for it


# Checking


def current_seals(account_id: int, log: Log, ids: list[Any]) -> tuple[dict[Any, RecordSeal], dict[Any, Remains]]:
    """The seals of these rows as they are now, and the remains of those that are erased.

    Erased rows are read last, so a row that is erased meanwhile is not taken for an altered one.
    """
    seals = log.recompute_seals(account_id, ids, seal.purged_before)
    erased = remains_of(account_id, log, ids)
    for pk, remains in erased.items():
        seals[pk] = RecordSeal(remains.sequence, remains.digest if remains.remainder else None)
    return seals, erased


def remains_of(account_id: int, log: Log, ids: list[Any]) -> dict[Any, Remains]:
    """By id, for those of these rows that claim to be erased."""

    def read(key: ECKey) -> dict[Any, Remains]:
        found = {}
        for record in log.read_erased(ids):
            remainder = record["remainder"] if _is_vouched_for(account_id, log, record, key) else None
            found[record["id"]] = Remains(record["sequence"], record["digest"], remainder)
        return found

    return seal.read_under_one_key(read) if ids else {}


def _tag(account_id: int, log: Log, record: Record, key: ECKey) -> str:
    facts = [log.name, record["id"], record["erasure"], record["digest"], record["remainder"]]
    return tags.tag(account_id, " ".join(["erased", *map(str, facts)]), key)


def _is_vouched_for(account_id: int, log: Log, record: Record, key: ECKey) -> bool:
    return record["remainder"] is not None and record["erasure_tag"] == _tag(account_id, log, record, key)


# Erasing


def erase_calls(account_id: int, erasure: int, ids: list[UUID], more_fields: FieldChooser | None = None) -> None:
    """Erase the calls' previews, exchanges and persons. `more_fields` picks others of a call's ERASABLE_FIELDS."""
    for batch in in_batches(ids, BATCH):
        calls = INVOCATION_LOG.with_ids(batch)
        ids_by_fields = defaultdict(list)
        for call in calls.values("id", *ERASABLE_FIELDS, *PREVIEWS, has_exchange=HAS_EXCHANGE):
            fields = _fields_to_erase(call, more_fields)
            if fields or call["has_exchange"] or any(call[name] for name in PREVIEWS):
                ids_by_fields[fields].append(call["id"])
        affected = [pk for alike in ids_by_fields.values() for pk in alike]
        if not affected:
            continue
        with _vouching(account_id, INVOCATION_LOG, erasure, affected):
            for fields, alike in ids_by_fields.items():
                INVOCATION_LOG.with_ids(alike).update(**_blank_columns(fields))


def _fields_to_erase(call: Record, more_fields: FieldChooser | None) -> frozenset[str]:
    fields = more_fields(call) if more_fields else set()
    if call["person"]:
        fields = fields | {"person", *SOURCE_FIELDS}
    return frozenset(name for name in fields if call[name])


def _blank_columns(fields: frozenset[str]) -> dict[str, str]:
    if not fields:
        return PURGED
    # The digest hashes this salted value too. Without it, nobody can test a guess at the fields that are gone.
    return PURGED | dict.fromkeys((*fields, "preview_digest"), "")


def rewrite_change(change: Change, erasure: int, values: Mapping[str, Any]) -> None:
    """Give a change another `before` or `after`. Who did what, and when, can never be erased."""
    with _vouching(change.account_id, CHANGE_LOG, erasure, [change.pk]):
        Change.objects.filter(pk=change.pk).update(before=values["before"], after=values["after"])


@contextmanager
def _vouching(account_id: int, log: Log, erasure: int, ids: list[Any]) -> Iterator[None]:
    """Tag what the block leaves of these rows. One that was altered before gets no tag, so it still shows as such.

    A row that is not sealed needs no tag. Finished rows are sealed first, which stops their replies from being stored.
    """
    seal.seal_at_once(account_id, log, ids)
    with seal.locked_chain(account_id, log):
        list(log.with_ids(ids).select_for_update().order_by("pk").values_list("pk"))
        seals, _ = current_seals(account_id, log, ids)
        intact = {pk: found.digest for pk, found in seals.items() if found.sequence and found.digest}
        yield
        log.with_ids(intact).update(erasure=erasure)
        records = [record | {"digest": intact[record["id"]]} for record in log.read_erased(list(intact))]
        _mark(account_id, log, records, signing_keys.latest().current)


def _mark(account_id: int, log: Log, records: list[Record], key: ECKey) -> None:
    rows = [
        {
            "id": record["id"],
            "erasure": record["erasure"],
            "digest": record["digest"],
            "erasure_tag": _tag(account_id, log, record, key),
        }
        for record in records
    ]
    execute(MARK_ERASED[log.name], rows)


def hand_over(account_id: int, old_key: ECKey, new_key: ECKey) -> None:
    """Tag the account's erased records with a new key. The caller holds `seal.lock_all_chains`."""
    with scope(account_id):
        for log in LOGS:
            ids = list(log.rows.filter(ERASED).values_list("pk", flat=True))
            for batch in in_batches(ids):
                genuine = [each for each in log.read_erased(batch) if _is_vouched_for(account_id, log, each, old_key)]
                _mark(account_id, log, genuine, new_key)
