"""Exporting invocations or changes as JSON Lines or CSV, oldest first, a page at a time."""

import json
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextvars import Context, copy_context
from hashlib import sha256
from itertools import islice
from typing import Any

import msgspec
from django.db.models import QuerySet
from django.utils import timezone
from joserfc.jwk import ECKey

from accounts import signing_keys
from accounts.models import Account
from accounts.scope import scope
from audit import erasures, seal
from audit.digests import FIRST_VERSION
from audit.layouts import LAYOUTS, Layout
from audit.logs import Log, Record
from audit.models import Checkpoint
from audit.signatures import ClosingStatement, sign
from plumbing.csv_text import csv_line
from plumbing.database import in_thread

CONTENT_TYPES = {"jsonl": "application/x-ndjson", "csv": "text/csv; charset=utf-8"}
PAGE = 500


def lines(queryset: QuerySet[Any], format: str) -> Iterator[str]:
    """The export's lines, with their line breaks. They are read in the scope that is in force now."""
    write_lines = {"jsonl": _json_lines, "csv": _csv_lines}[format]
    return write_lines(LAYOUTS[queryset.model], queryset, copy_context())


def stream(queryset: QuerySet[Any], format: str) -> AsyncIterator[str]:
    """The export for a StreamingHttpResponse, which under ASGI would buffer a plain iterator."""
    remaining = lines(queryset, format)

    def next_chunk() -> str:
        return "".join(islice(remaining, PAGE))

    async def chunks() -> AsyncIterator[str]:
        while chunk := await in_thread(next_chunk):
            yield chunk

    return chunks()


def canonical_json(record: Record) -> bytes:
    """The form of a line that the closing statement's digest covers."""
    return msgspec.json.encode(record, order="sorted")


def _pages(layout: Layout, queryset: QuerySet[Any], context: Context) -> Iterator[list[Any]]:
    """Paginate by key, so that no cursor or connection is held between pages."""
    ordered = layout.ordered(queryset)
    remaining = ordered
    while page := context.run(list, remaining[:PAGE]):
        yield page
        remaining = ordered.filter(layout.after(page[-1]))


def _plain_record(layout: Layout, row: Any) -> Record:
    return msgspec.to_builtins({name: getattr(row, name) for name in layout.columns})


def _csv_lines(layout: Layout, queryset: QuerySet[Any], context: Context) -> Iterator[str]:
    yield ",".join(layout.columns) + "\r\n"
    for page in _pages(layout, queryset, context):
        for row in page:
            yield csv_line(_plain_record(layout, row).values())


def _json_lines(layout: Layout, queryset: QuerySet[Any], context: Context) -> Iterator[str]:
    """Each line is a record. The first also carries any handovers of the key, and the last the closing statement."""
    first = context.run(layout.ordered(queryset).select_related("account").first)
    if first is None:
        return
    account = first.account
    with scope(account.pk):
        checkpoint = seal.latest_checkpoint(layout.log)
    chain_size = checkpoint.size if checkpoint else 0
    keys = signing_keys.latest()

    lines_hash = sha256()
    pending = None  # a record is held back until it is known not to be the last
    for page in _pages(layout, queryset.filter(account=account), context):
        for record in _verifiable_records(layout, account, page, chain_size):
            if pending:
                yield _json_line(pending)
            elif keys.handovers:
                record["handovers"] = keys.handovers
            pending = record
            lines_hash.update(canonical_json(record))
    if pending:
        pending["closing"] = _closing_statement(account, chain_size, lines_hash.hexdigest(), keys.current)
        yield _json_line(pending)


def _verifiable_records(layout: Layout, account: Account, page: list[Any], chain_size: int) -> Iterator[Record]:
    """Add the seal's values to each record. One sealed after the export began is shown as unsealed."""
    sealed = [row for row in page if row.sequence is not None and row.sequence <= chain_size]
    with scope(account.pk):
        seal_values = layout.seal_values(sealed)
        erased = erasures.remains_of(account.pk, layout.log, [row.pk for row in sealed if row.erasure is not None])
        statements = _statements_ending_at(layout.log, {row.sequence for row in sealed})
    for row in page:
        record = _plain_record(layout, row)
        if row.pk in seal_values:
            record |= seal_values[row.pk]
            if row.digest_version != FIRST_VERSION:
                record["digest_version"] = row.digest_version
            if row.pk in erased:
                # The closing statement will vouch for this line, so a forged erasure must get no digest here.
                record |= {"erasure": row.erasure, "erased_digest": erased[row.pk].remainder or ""}
        else:
            record["sequence"] = None
        if row.sequence in statements:
            record["checkpoints"] = statements[row.sequence]
        yield record


def _statements_ending_at(log: Log, sequences: set[int]) -> dict[int, list[str]]:
    """The signed checkpoints that end at these records, by the record's sequence."""
    statements = defaultdict(list)
    checkpoints = Checkpoint.objects.filter(log=log.name, size__in=sequences)
    for size, statement in checkpoints.order_by("number").values_list("size", "statement"):
        statements[size].append(statement)
    return statements


def _closing_statement(account: Account, chain_size: int, lines_digest: str, key: ECKey) -> str:
    with scope(account.pk):
        statement = ClosingStatement(
            account_id=account.pk,
            account=account.slug,
            exported_at=timezone.now(),
            size=chain_size,
            purged_before=seal.purged_before(),
            digest=lines_digest,
            cut=seal.was_cut(account),
        )
    return sign(statement, key)


def _json_line(record: Record) -> str:
    # Lines are ASCII, because some readers also break lines at characters such as U+2028.
    return json.dumps(record, separators=(",", ":")) + "\n"
