"""Exporting invocations as JSON Lines or CSV, oldest first, a page at a time."""

import csv
import io
import json
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextvars import Context, copy_context
from hashlib import sha256
from itertools import islice
from typing import Any

import msgspec
from django.db.models import Q, QuerySet
from django.utils import timezone
from joserfc.jwk import ECKey

from accounts import signing_keys
from accounts.models import Account
from accounts.scope import scope
from audit import digests, seal
from audit.digests import FIRST_VERSION, PAYLOAD_DIGESTS, PREVIEWS
from audit.logs import Record
from audit.models import Checkpoint, Invocation
from audit.signatures import ClosingStatement, sign
from plumbing.database import in_thread

CONTENT_TYPES = {"jsonl": "application/x-ndjson", "csv": "text/csv; charset=utf-8"}
PAGE = 500

# Newer columns go last, because other programs rely on the positions of the first ones.
COLUMNS = (
    *digests.INVOCATIONS.fields[FIRST_VERSION],
    "duration_ms",
    *PREVIEWS,
    "sequence",
    *digests.INVOCATIONS.added_after(FIRST_VERSION),
)
SEAL_COLUMNS = ("salt", *PAYLOAD_DIGESTS, "digest")

# Spreadsheets also take the full-width forms of these signs for the start of a formula.
FORMULA_SIGNS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")


def lines(queryset: QuerySet[Invocation], format: str) -> Iterator[str]:
    """The export's lines, with their line breaks. They are read in the scope that is in force now."""
    write_lines = {"jsonl": _json_lines, "csv": _csv_lines}[format]
    return write_lines(queryset.defer("request", "response"), copy_context())


def stream(queryset: QuerySet[Invocation], format: str) -> AsyncIterator[str]:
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


def _pages(queryset: QuerySet[Invocation], context: Context) -> Iterator[list[Invocation]]:
    """Paginate by key, so that no cursor or connection is held between pages."""
    ordered = queryset.order_by("started_at", "id")
    remaining = ordered
    while page := context.run(list, remaining[:PAGE]):
        yield page
        last = page[-1]
        is_later = Q(started_at__gt=last.started_at) | Q(id__gt=last.id)
        remaining = ordered.filter(is_later, started_at__gte=last.started_at)


def _plain_record(invocation: Invocation) -> Record:
    return msgspec.to_builtins({name: getattr(invocation, name) for name in COLUMNS})


def _csv_lines(queryset: QuerySet[Invocation], context: Context) -> Iterator[str]:
    yield ",".join(COLUMNS) + "\r\n"
    for page in _pages(queryset, context):
        for invocation in page:
            cells = [_escape_formula(value) for value in _plain_record(invocation).values()]
            line = io.StringIO()
            csv.writer(line, quoting=csv.QUOTE_NONNUMERIC).writerow(cells)
            yield line.getvalue()


def _escape_formula(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if value.startswith(("\t", "\r", "\n")) or value.lstrip().startswith(FORMULA_SIGNS):
        return f"'{value}"
    return value


def _json_lines(queryset: QuerySet[Invocation], context: Context) -> Iterator[str]:
    """Each line is a record. The first also carries any handovers of the key, and the last the closing statement."""
    first = context.run(queryset.order_by("started_at").select_related("account").first)
    if first is None:
        return
    account = first.account
    with scope(account.pk):
        checkpoint = seal.latest_checkpoint()
    chain_size = checkpoint.size if checkpoint else 0
    keys = signing_keys.latest()

    lines_hash = sha256()
    pending = None  # a record is held back until it is known not to be the last
    for page in _pages(queryset.filter(account=account), context):
        for record in _verifiable_records(account, page, chain_size):
            if pending:
                yield _json_line(pending)
            elif keys.handovers:
                record["handovers"] = keys.handovers
            pending = record
            lines_hash.update(canonical_json(record))
    if pending:
        pending["closing"] = _closing_statement(account, chain_size, lines_hash.hexdigest(), keys.current)
        yield _json_line(pending)


def _verifiable_records(account: Account, page: list[Invocation], chain_size: int) -> Iterator[Record]:
    """Add the seal's values to each record. One sealed after the export began is shown as unsealed."""
    sequences = {
        invocation.sequence
        for invocation in page
        if invocation.sequence is not None and invocation.sequence <= chain_size
    }
    statements = _statements_ending_at(account, sequences)
    for invocation in page:
        record = _plain_record(invocation)
        if invocation.sequence in sequences:
            record |= {name: getattr(invocation, name) for name in SEAL_COLUMNS}
            if invocation.digest_version != FIRST_VERSION:
                record["digest_version"] = invocation.digest_version
        else:
            record["sequence"] = None
        if invocation.sequence in statements:
            record["checkpoints"] = statements[invocation.sequence]
        yield record


def _statements_ending_at(account: Account, sequences: set[int]) -> dict[int, list[str]]:
    """The signed checkpoints that end at these records, by the record's sequence."""
    statements = defaultdict(list)
    with scope(account.pk):
        checkpoints = Checkpoint.objects.filter(log=Checkpoint.Log.INVOCATIONS, size__in=sequences)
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
