"""The two sealed logs, invocations and changes: how each is read, sealed and checked."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import Any, NamedTuple
from uuid import UUID

from django.db import transaction
from django.db.models import BooleanField, ExpressionWrapper, F, Func, Q, QuerySet, TextField
from django.db.models.functions import Cast
from django.dispatch import Signal
from django.utils import timezone

from accounts import signing_keys
from accounts.encryption import WrongKey, decrypt
from accounts.signing_keys import KeyRing
from audit import digests, edges, tags, tallies
from audit.digests import PAYLOAD_DIGESTS, PREVIEWS
from audit.models import ERASED, Change, Checkpoint, Invocation
from audit.usage import tallies as usage_tallies
from plumbing.database import POSTGRES
from plumbing.sql import execute, rows_of

Record = dict[str, Any]
PurgeDateGetter = Callable[[], datetime | None]

# Sent for each sealed batch of invocations, in its account's scope, with `account_id` and `ids`.
sealed = Signal()

# The sequence of a record that this installation did not write. Such a record is never sealed.
FORGED_SEQUENCE = 0
# The digest of an exchange that the sealer had no key to decrypt.
UNREADABLE = "unreadable"
SALT_LENGTH = 32
# The columns that only the sums of usage need. Sealing empties them, so no digest has to cover them.
UNTIL_SEALED = ("hosted", "workflow")
# A process tags records with a replaced key until its next heartbeat. This leaves ample room for that, and for clocks.
RETIRED_TAG_GRACE = timedelta(hours=1)

_SEAL_STATE = ("sequence", "digest", "digest_version", "erasure", "erasure_tag")
HAS_EXCHANGE = ExpressionWrapper(~Q(request="", response=""), BooleanField())

_INVOCATION_SEAL_COLUMNS = "id, sequence, salt, preview_digest, exchange_digest, digest, digest_version"
SEAL_INVOCATIONS = f"""
    UPDATE audit_invocation
    SET sequence = t.sequence,
        salt = t.salt,
        preview_digest = t.preview_digest,
        exchange_digest = t.exchange_digest,
        digest = t.digest,
        digest_version = t.digest_version,
        hosted = '',
        workflow = ''
    FROM {rows_of(Invocation, _INVOCATION_SEAL_COLUMNS)}
    WHERE audit_invocation.id = t.id
"""

SEAL_CHANGES = f"""
    UPDATE audit_change
    SET sequence = t.sequence,
        digest_version = {digests.CHANGES.latest}
    FROM {rows_of(Change, "id, sequence")}
    WHERE audit_change.id = t.id
"""


class RecordSeal(NamedTuple):
    """A record's place in the chain and its digest, which is None if the record is inconsistent."""

    sequence: int | None
    digest: str | None


class Log(ABC):
    """A table whose rows are sealed into a chain of checkpoints."""

    name: Checkpoint.Log
    noun: str  # what a message calls one row
    started_field: str  # the time at which a row was written and tagged
    finished_field: str  # the time from which a row can be sealed
    rows: QuerySet[Any]
    versions: digests.DigestVersions

    def with_ids(self, ids: Iterable[Any]) -> QuerySet[Any]:
        return self.rows.model.objects.by_keys(pk__in=ids)

    def forged_ids(self, keys: KeyRing, account_id: int, records: Iterable[Record]) -> set[Any]:
        """The ids of the unsealed records whose tag is wrong, or is from a key that was replaced before they began."""
        forged = set()
        last_starts = {}
        for record in records:
            pk = record["id"]
            if tags.is_current(keys, account_id, pk, record["tag"]):
                continue
            retired_at = tags.retired_at(keys, account_id, pk, record["tag"])
            if retired_at:
                last_starts[pk] = retired_at + RETIRED_TAG_GRACE
            else:
                forged.add(pk)
        for pk, row in self.rows.only(self.started_field).in_bulk(last_starts).items():
            if getattr(row, self.started_field) > last_starts[pk]:
                forged.add(pk)
        return forged

    @abstractmethod
    def primary_key(self, entry_id: int) -> Any:
        """The primary key that an id in a checkpoint's entries stands for."""

    @abstractmethod
    def due(self, reply_wait: timedelta) -> QuerySet[Any]:
        """The rows that are ready to be sealed, in the order in which to seal them."""

    @abstractmethod
    def read_unsealed(self, rows: QuerySet[Any]) -> list[Record]:
        """Read each row's `id`, its `tag` and all that `seal` needs."""

    @abstractmethod
    def seal(self, account_id: int, records: list[Record], first_sequence: int) -> list[bytes]:
        """Number the records, and return their entries for a checkpoint."""

    @abstractmethod
    def recompute_seals(
        self, account_id: int, ids: list[Any], get_purge_date: PurgeDateGetter
    ) -> dict[Any, RecordSeal]:
        """The seals of these rows as they are now, by id. For an erased row, see `erasures.current_seals`."""

    @abstractmethod
    def read_erased(self, ids: list[Any]) -> list[Record]:
        """The erased ones among these rows. Each has `remainder`: its digest as it is now, or None if inconsistent."""


class InvocationLog(Log):
    name = Checkpoint.Log.INVOCATIONS
    noun = "record"
    started_field = "started_at"
    finished_field = "ended_at"
    rows = Invocation.objects.all()
    versions = digests.INVOCATIONS

    def primary_key(self, entry_id: int) -> UUID:
        return UUID(int=entry_id)

    def due(self, reply_wait: timedelta) -> QuerySet[Any]:
        # The reply to an inbound call is stored just after the call ends, so the sealer waits for it.
        just_ended = Q(direction="inbound", ended_at__gt=timezone.now() - reply_wait)
        awaits_reply = just_ended & Q(response="") & ~Q(request="")
        unsealed = self.rows.filter(sequence=None, ended_at__isnull=False)
        return unsealed.filter(~awaits_reply).order_by("ended_at")

    def read_unsealed(self, rows: QuerySet[Any]) -> list[Record]:
        fields = [name for name in self.versions.all_fields if name not in ("started_at", "ended_at")]
        records = list(
            rows.values(
                *fields,
                *PREVIEWS,
                "tag",
                *UNTIL_SEALED,
                has_exchange=HAS_EXCHANGE,
                started_utc=_in_utc("started_at"),
                ended_utc=_in_utc("ended_at"),
            )
        )
        for record in records:
            record["started_at"] = record["started_utc"].replace(tzinfo=UTC)
            record["ended_at"] = record["ended_utc"].replace(tzinfo=UTC)
        return records

    def seal(self, account_id: int, records: list[Record], first_sequence: int) -> list[bytes]:
        for record, salt in zip(records, _new_salts(len(records)), strict=True):
            record["salt"] = salt
        exchange_digests = _exchange_digests(account_id, records)

        updates = []
        entries = []
        for sequence, record in enumerate(records, first_sequence):
            record["preview_digest"] = digests.preview_digest(record)
            record["exchange_digest"] = exchange_digests[record["id"]] if record["has_exchange"] else ""
            version = self.versions.version_for(record)
            digest = self.versions.digest(record, version)
            entries.append(digests.pack_entry(record["id"].int, digest))
            updates.append(
                {
                    "id": record["id"],
                    "sequence": sequence,
                    "salt": record["salt"],
                    "preview_digest": record["preview_digest"],
                    "exchange_digest": record["exchange_digest"],
                    "digest": digest,
                    "digest_version": version,
                }
            )
        execute(SEAL_INVOCATIONS, updates)
        tallies.add(account_id, records)
        edges.add(account_id, records)
        usage_tallies.add(account_id, records)

        ids = [record["id"] for record in records]
        transaction.on_commit(lambda: sealed.send_robust(Invocation, account_id=account_id, ids=ids))
        return entries

    def recompute_seals(
        self, account_id: int, ids: list[Any], get_purge_date: PurgeDateGetter
    ) -> dict[Any, RecordSeal]:
        records = self._read_sealed(ids)
        exchange_digests = _exchange_digests(account_id, records.values())

        # Retention may be purging meanwhile. So records that lost their exchange between the two
        # reads are read again, and the purge date is read last.
        records |= self._read_sealed(exchange_digests, salt="")
        any_purged = not all(record["salt"] for record in records.values())
        purged_before = get_purge_date() if any_purged else None

        keys = signing_keys.cached()
        seals = {}
        for pk, record in records.items():
            is_consistent = (
                any(record["tag"] == tags.record_tag(account_id, pk, key) for key in keys.all)
                and digests.previews_are_intact(record, purged_before)
                and not any(record[name] for name in (*UNTIL_SEALED, "erasure_tag"))
                and _exchange_is_intact(record, exchange_digests)
                and record["digest"] == self.versions.recompute(record, record["digest_version"])
            )
            seals[pk] = RecordSeal(record["sequence"], record["digest"] if is_consistent else None)
        return seals

    def read_erased(self, ids: list[Any]) -> list[Record]:
        records = list(self._read_sealed(ids, erasure__isnull=False).values())
        for record in records:
            has_content = record["has_exchange"] or any(record[name] for name in (*PREVIEWS, *UNTIL_SEALED, "salt"))
            record["remainder"] = None if has_content else self.versions.recompute(record, record["digest_version"])
        return records

    def _read_sealed(self, ids: Iterable[UUID], **filters: Any) -> dict[UUID, Record]:
        records = (
            self.with_ids(ids)
            .filter(**filters)
            .values(
                *self.versions.all_fields,
                *PREVIEWS,
                *PAYLOAD_DIGESTS,
                *UNTIL_SEALED,
                *_SEAL_STATE,
                "salt",
                "tag",
                has_exchange=HAS_EXCHANGE,
            )
        )
        return {record["id"]: record for record in records}


def _in_utc(column: str) -> F | Func:
    """Select a time without its zone. Django parses PostgreSQL's zoned times slowly, in Python."""
    if POSTGRES:
        return Func(column, template="%(expressions)s AT TIME ZONE 'UTC'")
    return F(column)


def _new_salts(count: int) -> list[str]:
    """Draw a batch's salts with one system call."""
    digits = secrets.token_hex(count * SALT_LENGTH // 2)
    return [digits[start : start + SALT_LENGTH] for start in range(0, len(digits), SALT_LENGTH)]


def _exchange_digests(account_id: int, records: Iterable[Record]) -> dict[UUID, str]:
    """Hash the exchanges of the records that have one. Plain text is hashed, so keys can rotate."""
    salts = {record["id"]: record["salt"] for record in records if record["has_exchange"]}
    exchanges = Invocation.objects.by_keys(pk__in=salts).values("id", "request", "response")
    found = {}
    for exchange in exchanges.iterator(chunk_size=8):  # exchanges can be large
        pk = exchange["id"]
        try:
            request_hash = _plain_text_hash(exchange["request"], account_id)
            response_hash = _plain_text_hash(exchange["response"], account_id)
        except WrongKey:
            found[pk] = UNREADABLE
        else:
            found[pk] = digests.hash_values([salts[pk], request_hash, response_hash])
    return found


def _plain_text_hash(encrypted: str, account_id: int) -> str:
    return sha256(decrypt(encrypted, account_id)).hexdigest() if encrypted else ""


def _exchange_is_intact(record: Record, current_digests: dict[UUID, str]) -> bool:
    if not record["salt"]:  # a purged record must have lost its exchange too
        return not record["has_exchange"]
    current = current_digests.get(record["id"]) if record["has_exchange"] else ""
    return record["exchange_digest"] in (current, UNREADABLE)


class ChangeLog(Log):
    name = Checkpoint.Log.CHANGES
    noun = "change"
    started_field = "at"
    finished_field = "at"
    rows = Change.objects.all()
    versions = digests.CHANGES

    def primary_key(self, entry_id: int) -> int:
        return entry_id

    def due(self, reply_wait: timedelta) -> QuerySet[Any]:
        return self.rows.filter(sequence=None).order_by("id")

    def read_unsealed(self, rows: QuerySet[Any]) -> list[Record]:
        return self._read(rows, "tag")

    def seal(self, account_id: int, records: list[Record], first_sequence: int) -> list[bytes]:
        updates = []
        entries = []
        for sequence, record in enumerate(records, first_sequence):
            digest = self.versions.digest(record, self.versions.latest)
            entries.append(digests.pack_entry(record["id"], digest))
            updates.append({"id": record["id"], "sequence": sequence})
        execute(SEAL_CHANGES, updates)
        return entries

    def recompute_seals(
        self, account_id: int, ids: list[Any], get_purge_date: PurgeDateGetter
    ) -> dict[Any, RecordSeal]:
        seals = {}
        for record in self._read(self.with_ids(ids), *_SEAL_STATE):
            has_erasure_columns = record["digest"] or record["erasure_tag"]
            digest = None if has_erasure_columns else self.versions.recompute(record, record["digest_version"])
            seals[record["id"]] = RecordSeal(record["sequence"], digest)
        return seals

    def read_erased(self, ids: list[Any]) -> list[Record]:
        records = self._read(self.with_ids(ids).filter(ERASED), *_SEAL_STATE)
        for record in records:
            record["remainder"] = self.versions.recompute(record, record["digest_version"])
        return records

    def _read(self, rows: QuerySet[Any], *more_fields: str) -> list[Record]:
        return list(with_stored_text(rows).values(*self.versions.all_fields, *more_fields))


def with_stored_text(changes: QuerySet[Change]) -> QuerySet[Any]:
    """A change's digest covers `before` and `after` as their stored text, not as parsed JSON."""
    return changes.annotate(before_text=Cast("before", TextField()), after_text=Cast("after", TextField()))


INVOCATION_LOG = InvocationLog()
CHANGE_LOG = ChangeLog()
LOGS: tuple[Log, ...] = (INVOCATION_LOG, CHANGE_LOG)
