"""What the seal covers and how it is hashed. The manual describes this for other verifiers.

To seal a new column, add the next version to INVOCATIONS or CHANGES, such as `3: ("region",)`. The
column must be NULL or "" in existing rows. Never edit a released version: its records would stop
verifying.
"""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from hashlib import sha256
from typing import Any

import msgspec

FIRST_VERSION = 1
PREVIEWS = ("input_preview", "output_preview", "error")
PAYLOAD_DIGESTS = ("preview_digest", "exchange_digest")

# A checkpoint has an entry for each of its records: the id, then the digest.
ID_BYTES = 16
ENTRY_BYTES = 48

_encode = msgspec.json.Encoder().encode


def hash_values(values: Sequence[Any]) -> str:
    return sha256(_encode(values)).hexdigest()


class DigestVersions:
    """The versions of one log's digest. Each covers the fields of the one before, then its own."""

    def __init__(self, added: dict[int, tuple[str, ...]], trailing: tuple[str, ...] = ()) -> None:
        """`trailing` names the fields that come last in the digest of every version."""
        self.latest = max(added)
        self.trailing = trailing
        self.fields: dict[int, tuple[str, ...]] = {}
        covered: tuple[str, ...] = ()
        for version in sorted(added):
            covered += added[version]
            self.fields[version] = covered

    @property
    def all_fields(self) -> tuple[str, ...]:
        return self.fields[self.latest]

    def added_after(self, version: int) -> tuple[str, ...]:
        return self.all_fields[len(self.fields[version]) :]

    def covers(self, record: Mapping[str, Any], version: int) -> bool:
        """Whether the record's newer columns are empty. Nothing in this version would vouch for a value there."""
        return all(record.get(name) in (None, "") for name in self.added_after(version))

    def version_for(self, record: Mapping[str, Any]) -> int:
        """The oldest version that covers the record, so that older verifiers can check all that they could before."""
        return next(version for version in self.fields if self.covers(record, version))

    def digest(self, record: Mapping[str, Any], version: int) -> str:
        values = [record[name] for name in self.fields[version] + self.trailing]
        if version == FIRST_VERSION:
            return hash_values(values)
        # The version is hashed too, so a record cannot be passed off as another version.
        return hash_values([f"v{version}", *values])

    def recompute(self, record: Mapping[str, Any], version: int) -> str | None:
        """The digest of a sealed record as it is now, or None if it cannot have this version."""
        if version not in self.fields or not self.covers(record, version):
            return None
        return self.digest(record, version)


INVOCATIONS = DigestVersions(
    {
        1: (
            "id",
            "direction",
            "status",
            "started_at",
            "ended_at",
            "count",
            "kind",
            "agent",
            "skill",
            "caller",
            "address",
            "source_ip",
            "user_agent",
            "dialect",
            "run_id",
            "step",
            "task_id",
            "message_id",
            "trace_id",
            "parent_span",
            "input_tokens",
            "output_tokens",
        ),
        2: ("person", "cost_nanos", "estimated", "remote_tokens", "remote_cost_nanos", "guardrails"),
    },
    trailing=PAYLOAD_DIGESTS,
)

CHANGES = DigestVersions(
    {
        1: ("id", "at", "actor", "action", "kind", "name", "before_text", "after_text"),
    }
)


def preview_digest(record: Mapping[str, Any]) -> str:
    return hash_values([record["salt"], *[record[name] for name in PREVIEWS]])


def previews_are_intact(record: Mapping[str, Any], purged_before: datetime | None) -> bool:
    """Whether a record has the previews that it was sealed with, or lost them to retention."""
    if record["salt"]:
        return preview_digest(record) == record["preview_digest"]
    started_at = msgspec.convert(record["started_at"], datetime)
    if purged_before is None or started_at >= purged_before:
        return False
    return not any(record[name] for name in PREVIEWS)


def pack_entry(record_id: int, digest: str) -> bytes:
    return record_id.to_bytes(ID_BYTES) + bytes.fromhex(digest)


def unpack_entries(packed: bytes) -> Iterator[tuple[int, str]]:
    for start in range(0, len(packed), ENTRY_BYTES):
        entry = packed[start : start + ENTRY_BYTES]
        yield int.from_bytes(entry[:ID_BYTES]), entry[ID_BYTES:].hex()


def next_head(previous_head: str, packed_entries: bytes) -> str:
    return sha256(bytes.fromhex(previous_head) + packed_entries).hexdigest()
