"""Checking an unfiltered JSON Lines export with nothing but the public key."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from hashlib import sha256
from typing import Any, NamedTuple

import msgspec
from joserfc.jwk import ECKey

from audit import digests
from audit.export import canonical_json
from audit.layouts import Layout, layout_of_line
from audit.logs import FORGED_SEQUENCE, Record
from audit.signatures import CheckpointStatement, ClosingStatement, read_signed
from audit.verification import CUT, LOST_HEAD, Verdict
from protocol import handovers

EMPTY_FILE = "The file is empty, so there is nothing to verify. An account with no invocations exports an empty file."
REPLACED_KEY = "The export was signed with the key {}, which has been replaced. If that key leaked, check `--head` too."
NEWER_KEY = "The key has since been replaced by {}. Check that against what `dragoman audit key` prints now."
MALFORMED = (msgspec.DecodeError, KeyError, TypeError, ValueError, AttributeError, OverflowError, RecursionError)


def verify_export(
    lines: Iterable[bytes | str], key: ECKey, known_head: str = "", older_keys: Sequence[ECKey] = ()
) -> Verdict:
    """`key` is the installation's at some time, and `older_keys` are those that it had before."""
    checker = ExportChecker(key, older_keys)
    is_empty = True
    for line_number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        is_empty = False
        try:
            checker.check_line(msgspec.json.decode(line, type=dict[str, Any]), line_number)
        except MALFORMED:
            checker.verdict.add_fault(f"Line {line_number} is not an audit record.")
    if is_empty:
        # Nothing signed tells an export of no records from a file that was emptied, so the check cannot pass.
        return Verdict(faults=[EMPTY_FILE], fault_count=1, is_empty_file=True)
    return checker.finish(known_head)


class PurgedRecord(NamedTuple):
    started_at: datetime
    label: str


class ExportChecker:
    """Checks each line as it is read, and the chain once every line has been read."""

    def __init__(self, key: ECKey, older_keys: Sequence[ECKey]) -> None:
        self.given_key = key
        self.keys = [key, *older_keys]  # newest first
        self.verdict = Verdict()
        self.lines_hash = sha256()
        self.entries: dict[int, bytes] = {}  # by sequence
        self.checkpoints: dict[int, CheckpointStatement] = {}  # by number
        self.closing: ClosingStatement | None = None
        self.newest_purged: PurgedRecord | None = None

    def check_line(self, record: Record, line_number: int) -> None:
        layout = layout_of_line(record)
        label = f"The {layout.log.noun} {layout.id_in(record)} (line {line_number})"
        if self.closing:
            self.verdict.add_fault(f"{label} was inserted after the end of the export.")
            return
        self.verdict.log = layout.log
        for successor in handovers.follow(self.keys[0], record.get("handovers", [])):
            self.keys.insert(0, successor)
        if "closing" in record:
            self._read_closing(record.pop("closing"))
        self.lines_hash.update(canonical_json(record))
        for signed in record.get("checkpoints", []):
            checkpoint = read_signed(CheckpointStatement, signed, *self.keys)
            if checkpoint:
                self.checkpoints[checkpoint.number] = checkpoint
        if record["sequence"] is not None:
            self._check_sealed_record(layout, record, label)

    def _read_closing(self, signed: str) -> None:
        """The closing statement covers the whole export, so its key says how far the export can be trusted."""
        for age, key in enumerate(self.keys):
            self.closing = read_signed(ClosingStatement, signed, key)
            if self.closing is None:
                continue
            if age > 0:
                self.verdict.notes.append(REPLACED_KEY.format(key.thumbprint()))
            elif key is not self.given_key:
                self.verdict.notes.append(NEWER_KEY.format(key.thumbprint()))
            return

    def _check_sealed_record(self, layout: Layout, record: Record, label: str) -> None:
        sequence = msgspec.convert(record["sequence"], int)
        if sequence == FORGED_SEQUENCE:
            self.verdict.add_fault(f"{label} was inserted.")
            return
        version = msgspec.convert(record.get("digest_version", digests.FIRST_VERSION), int)
        is_duplicate = sequence in self.entries
        if version > layout.log.versions.latest:
            self.verdict.add_fault(
                f"{label} has digest version {version}: it was altered, or it needs a newer Dragoman to check it."
            )
        elif not layout.is_consistent(record, version):
            self.verdict.add_fault(f"{label} was {'inserted' if is_duplicate else 'altered'}.")
        elif is_duplicate:
            self.verdict.add_fault(f"{label}, or another that claims number {sequence}, was inserted.")
        elif "erasure" in record:
            self.verdict.count_erased(lost_sealed_fields=record["erased_digest"] != record["digest"])
        elif layout.is_purged(record):
            purged = PurgedRecord(msgspec.convert(record["started_at"], datetime), label)
            self.newest_purged = max(purged, self.newest_purged or purged)
        entry = digests.pack_entry(int(layout.id_in(record)), record["digest"])
        self.entries.setdefault(sequence, entry)

    def finish(self, known_head: str) -> Verdict:
        verdict = self.verdict
        checkpoints = [self.checkpoints[number] for number in sorted(self.checkpoints)]
        if not checkpoints and not self.closing:
            verdict.add_fault("Nothing in this file was signed with this key.")
            return verdict
        verdict.records = self.closing.size if self.closing else checkpoints[-1].size
        self._check_chain(checkpoints)
        if known_head and known_head not in {checkpoint.head for checkpoint in checkpoints}:
            verdict.add_fault(LOST_HEAD.format(known_head))
        if self.closing:
            self._check_closing(self.closing, checkpoints)
        else:
            verdict.add_fault("The export's last line, which closes it, was removed or altered.")
        return verdict

    def _check_chain(self, checkpoints: list[CheckpointStatement]) -> None:
        verdict = self.verdict
        for sequence in range(1, verdict.records + 1):
            if sequence not in self.entries:
                verdict.add_fault(f"The record number {sequence} was removed, or the export is filtered.")

        covered = 0
        for checkpoint in checkpoints:
            if checkpoint.first != covered + 1 or checkpoint.previous != verdict.head:
                verdict.add_fault(f"The checkpoint before number {checkpoint.number} is missing.")
            self._check_head(checkpoint)
            covered = checkpoint.size
            verdict.head = checkpoint.head

        stray = [sequence for sequence in self.entries if not 0 < sequence <= covered]
        if stray:
            verdict.add_fault(f"No checkpoint covers the records numbered {min(stray)} to {max(stray)}.")

    def _check_head(self, checkpoint: CheckpointStatement) -> None:
        sequences = range(checkpoint.first, checkpoint.size + 1)
        if not all(sequence in self.entries for sequence in sequences):
            return  # the missing records have been reported
        packed = b"".join(self.entries[sequence] for sequence in sequences)
        if digests.next_head(checkpoint.previous, packed) != checkpoint.head:
            self.verdict.add_fault(
                f"One of the records numbered {checkpoint.first} to {checkpoint.size} was altered or replaced."
            )

    def _check_closing(self, closing: ClosingStatement, checkpoints: list[CheckpointStatement]) -> None:
        verdict = self.verdict
        purged = self.newest_purged
        if closing.cut:
            verdict.add_fault(CUT)
        if any(checkpoint.account_id != closing.account_id for checkpoint in checkpoints):
            verdict.add_fault("The export holds another account's checkpoints.")
        elif purged and (closing.purged_before is None or purged.started_at >= closing.purged_before):
            verdict.add_fault(f"{purged.label} was altered: retention did not purge it.")
        elif verdict.intact and closing.digest != self.lines_hash.hexdigest():
            verdict.add_fault("A line was altered, moved, removed or inserted after the export was made.")
