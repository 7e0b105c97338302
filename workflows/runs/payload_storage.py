"""Where payloads' bytes are kept: in the database, or if they are large and one is set, in the payload store.

A payload belongs to one run and goes with it, so no account shares one with another. It is stored before the row
that refers to it, and a large one by the thread that made it, so that no batch waits for a large write.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from functools import partial
from typing import Any, NamedTuple
from uuid import UUID

from django.conf import settings
from django.db import connection, transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Length
from django.utils import timezone

from accounts.scope import all_accounts
from plumbing import object_store
from plumbing.batching import reader
from plumbing.database import release_connection
from plumbing.sql import execute, fetch_bytes, rows_of, sql_timestamp
from plumbing.threads import spawn
from workflows.models import Payload, Run

logger = logging.getLogger(__name__)
LEAST_EXTERNAL = 256 * 1024  # bytes, compressed: a smaller payload costs less in the database than a request would
ORPHAN_AGE = timedelta(hours=1)

# Writing a payload again renews its time, so that it is not taken for an orphan just before its run is stored.
# A repeat of an erased run's message, or a worker that has lost its lease, must not bring a payload back.
UPSERT_PAYLOAD = """
    INSERT INTO workflows_payload (account_id, run_id, digest, created_at, content)
    SELECT %s, %s, %s, %s, %s
    WHERE NOT EXISTS (SELECT 1 FROM workflows_run WHERE id = %s AND erased_at IS NOT NULL)
    ON CONFLICT (run_id, digest) DO UPDATE
    SET created_at = excluded.created_at, content = COALESCE(workflows_payload.content, excluded.content)
"""
IS_ERASED = "SELECT 1 FROM workflows_run WHERE id = %s AND erased_at IS NOT NULL"
CLEAR_CONTENT = "UPDATE workflows_payload SET content = NULL WHERE run_id = %s AND digest = %s"
READ_PAYLOAD = "SELECT content FROM workflows_payload WHERE run_id = %s AND digest = %s"
READ_PAYLOADS = f"""
    SELECT payload.content
    FROM {rows_of(Payload, "run_id, digest", place="integer")}
    LEFT JOIN workflows_payload AS payload ON payload.run_id = t.run_id AND payload.digest = t.digest
    ORDER BY t.place
"""

_defers_uploads = ContextVar("defers_uploads", default=False)


class PayloadLost(Exception):
    """A payload that a row refers to is missing or damaged."""

    def __init__(self, run_id: UUID, digest: str) -> None:
        super().__init__(f"A stored payload of run {run_id} is missing or damaged. Its digest is {digest}.")


def _object_name(run_id: UUID, digest: str) -> str:
    return f"{run_id}/{digest}"


# Writing


@contextmanager
def deferring_uploads() -> Iterator[None]:
    """For a thread that other runs wait for: payloads go to the database first, and to the store in the background."""
    token = _defers_uploads.set(True)
    try:
        yield
    finally:
        _defers_uploads.reset(token)


class Unwritten(NamedTuple):
    account_id: int
    run_id: UUID
    digest: str
    content: bytes


def _row(account_id: int, run_id: UUID, digest: str, content: bytes | None, now: str) -> tuple[Any, ...]:
    """The parameters of UPSERT_PAYLOAD."""
    return (account_id, run_id.hex, digest, now, content, run_id.hex)


def write_small(payloads: list[Unwritten]) -> None:
    """Write payloads that are too small for the payload store, in one exchange with the database."""
    now = sql_timestamp()
    rows = [_row(*payload, now) for payload in payloads]
    with connection.cursor() as cursor:
        cursor.executemany(UPSERT_PAYLOAD, rows)


def write(account_id: int, run_id: UUID, digest: str, content: bytes) -> None:
    """Safe to repeat. An object's row is committed first, so the store holds none that the database does not list."""

    def upsert(stored: bytes | None) -> None:
        execute(UPSERT_PAYLOAD, *_row(account_id, run_id, digest, stored, sql_timestamp()))

    if not settings.PAYLOAD_STORE_URL or len(content) < LEAST_EXTERNAL:
        upsert(content)
    elif connection.in_atomic_block or _defers_uploads.get():
        upsert(content)
        transaction.on_commit(lambda: spawn(partial(_move_to_store, run_id, digest)))
    else:
        upsert(None)
        if not _upload(run_id, digest, content):
            upsert(content)


def _move_to_store(run_id: UUID, digest: str) -> None:
    [content] = fetch_bytes(READ_PAYLOAD, run_id.hex, digest) or [None]  # an erased run has no row
    if content is not None and _upload(run_id, digest, content):
        execute(CLEAR_CONTENT, run_id.hex, digest)


def _upload(run_id: UUID, digest: str, content: bytes) -> bool:
    if execute(IS_ERASED, run_id.hex):
        return False
    release_connection()
    try:
        object_store.put(_object_name(run_id, digest), content)
        if execute(IS_ERASED, run_id.hex):  # The erasure may have looked for the object before it was there.
            object_store.delete(_object_name(run_id, digest))
    except object_store.StoreUnavailable as error:
        logger.warning("A payload is kept in the database instead: %s", error)
        return False
    return True


def copy(source: Run, run_id: UUID) -> None:
    """Give another run of the account a copy of each payload."""
    for digest in list(Payload.objects.filter(run=source).values_list("digest", flat=True)):
        # A worker that died during an upload has left a row with no object, to which nothing refers.
        content = _content(source.pk, digest)
        if content is not None:
            write(source.account_id, run_id, digest, content)


# Reading


def read(run_id: UUID, digest: str, *, is_small: bool = False) -> bytes:
    """A small payload is read in a batch with others, unless this thread's own transaction may have written it."""
    content = None
    if is_small and not connection.in_atomic_block:
        content = reader.call(_read_batch, (run_id, digest))
    content = content or _content(run_id, digest)
    if content is None:
        raise PayloadLost(run_id, digest)
    return content


def _read_batch(keys: list[tuple[UUID, str]]) -> list[bytes | None]:
    rows = [{"run_id": run_id, "digest": digest, "place": place} for place, (run_id, digest) in enumerate(keys)]
    return fetch_bytes(READ_PAYLOADS, rows)


def _content(run_id: UUID, digest: str) -> bytes | None:
    rows = fetch_bytes(READ_PAYLOAD, run_id.hex, digest)
    if not rows:
        return None
    if rows[0] is not None:
        return rows[0]
    release_connection()
    return download(run_id, digest)


def download(run_id: UUID, digest: str) -> bytes | None:
    """A payload's content from the store, or None if the store does not have it."""
    return object_store.get(_object_name(run_id, digest))


# Deleting


def with_objects(payloads: QuerySet[Payload]) -> QuerySet[Payload]:
    """The payloads that may be in the store. An upload that seemed to fail can have left an object too."""
    may_be_stored = Q(content__isnull=True)
    if settings.PAYLOAD_STORE_URL:
        may_be_stored |= Q(length__gte=LEAST_EXTERNAL)
    return payloads.alias(length=Length("content")).filter(may_be_stored)


def delete_objects(payloads: QuerySet[Payload]) -> None:
    """Delete the payloads that may be in the store. If it is down, their rows stay for the next time."""
    try:
        for run_id, digest in list(with_objects(payloads).values_list("run_id", "digest")):
            object_store.delete(_object_name(run_id, digest))
            Payload.objects.filter(run_id=run_id, digest=digest).delete()
    except object_store.StoreUnavailable as error:
        logger.warning("Payloads are left to be deleted later: %s", error)


def delete_orphans() -> None:
    """Delete the payloads of messages whose runs were never stored, as when a process died in between."""
    with all_accounts():
        old = Payload.objects.filter(created_at__lt=timezone.now() - ORPHAN_AGE)
        orphans = old.exclude(Exists(Run.objects.filter(pk=OuterRef("run_id"))))
        delete_objects(orphans)
        orphans.exclude(run_id__in=with_objects(orphans).values("run_id")).delete()
