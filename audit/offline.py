"""Checking an unfiltered JSON Lines export with nothing but the public key."""

from collections.abc import Iterable
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any
from uuid import UUID

import msgspec
from joserfc.jwk import ECKey

from audit import digests
from audit.digests import Closing, Link
from audit.export import canonical
from audit.logs import SET_ASIDE
from audit.verification import CUT, LOST_HEAD, Verdict

_ALWAYS = datetime.max.replace(tzinfo=UTC)


class _Reading:
    def __init__(self, key: ECKey) -> None:
        self.key, self.verdict, self.whole = key, Verdict(), sha256()
        self.entries: dict[int, bytes] = {}
        self.links: dict[int, Link] = {}
        self.closing: Closing | None = None
        self.last_purged: tuple[datetime, str] | None = None

    def take(self, record: dict[str, Any], number: int) -> None:
        name = f"The record {UUID(record['id'])} (line {number})"
        if self.closing:
            self.verdict.fault(f"{name} was inserted after the end of the export.")
            return
        if "closing" in record:
            self.closing = digests.signed(Closing, record.pop("closing"), self.key)
        self.whole.update(canonical(record))
        for statement in record.get("checkpoints", []):
            if link := digests.signed(Link, statement, self.key):
                self.links[link.number] = link
        if (sequence := record["sequence"]) is None:
            return
        sequence = msgspec.convert(sequence, int)
        if sequence == SET_ASIDE:
            self.verdict.fault(f"{name} was inserted.")
            return
        if digests.digest_of(record) != record["digest"] or not digests.intact_previews(record, _ALWAYS):
            self.verdict.fault(f"{name} was {'inserted' if sequence in self.entries else 'altered'}.")
        elif sequence in self.entries:
            self.verdict.fault(f"{name}, or another that claims number {sequence}, was inserted.")
        elif not record["salt"]:
            purged = (msgspec.convert(record["started_at"], datetime), name)
            self.last_purged = max(purged, self.last_purged or purged)
        self.entries.setdefault(sequence, digests.entry(UUID(record["id"]).int, record["digest"]))

    def finish(self, known_head: str) -> Verdict:
        verdict, closing = self.verdict, self.closing
        links = [link for _, link in sorted(self.links.items())]
        if not links and not closing:
            verdict.fault("Nothing in this file was signed with this key.")
            return verdict
        verdict.records = closing.size if closing else links[-1].size
        self._follow(links)
        if known_head and known_head not in {link.head for link in links}:
            verdict.fault(LOST_HEAD.format(known_head))
        if closing and closing.cut:
            verdict.fault(CUT)
        if not closing:
            verdict.fault("The export's last line, which closes it, was removed or altered.")
        elif any(link.account_id != closing.account_id for link in links):
            verdict.fault("The export holds another account's checkpoints.")
        elif self.last_purged and not (closing.purged_before and self.last_purged[0] < closing.purged_before):
            verdict.fault(f"{self.last_purged[1]} was altered: retention did not purge it.")
        elif verdict.intact and closing.digest != self.whole.hexdigest():
            verdict.fault("A line was altered, moved, removed or inserted after the export was made.")
        return verdict

    def _follow(self, links: list[Link]) -> None:
        verdict, covered = self.verdict, 0
        for sequence in range(1, verdict.records + 1):
            if sequence not in self.entries:
                verdict.fault(f"The record number {sequence} was removed, or the export is filtered.")
        for link in links:
            entries = [self.entries.get(sequence) for sequence in range(link.first, link.size + 1)]
            if link.first != covered + 1 or link.previous != verdict.head:
                verdict.fault(f"The checkpoint before number {link.number} is missing.")
            if all(entries) and digests.head_after(link.previous, b"".join(filter(None, entries))) != link.head:
                verdict.fault(f"One of the records numbered {link.first} to {link.size} was altered or replaced.")
            covered, verdict.head = link.size, link.head
        if stray := [sequence for sequence in self.entries if not 0 < sequence <= covered]:
            verdict.fault(f"No checkpoint covers the records numbered {min(stray)} to {max(stray)}.")


def verify_export(lines: Iterable[bytes | str], key: ECKey, known_head: str = "") -> Verdict:
    reading = _Reading(key)
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                reading.take(msgspec.json.decode(line, type=dict[str, Any]), number)
        except (msgspec.DecodeError, KeyError, TypeError, ValueError, AttributeError, RecursionError):
            reading.verdict.fault(f"Line {number} is not an audit record.")
    return reading.finish(known_head)
