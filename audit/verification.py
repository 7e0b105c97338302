"""Checking an account's chain against the records in the database."""

from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from django.db.models import Count, Max, Q
from joserfc.jwk import ECKey

from accounts import signing_keys
from accounts.models import Account
from accounts.scope import scope
from audit import digests, erasures, seal
from audit.logs import CHANGE_LOG, FORGED_SEQUENCE, INVOCATION_LOG, Log, RecordSeal
from audit.models import Checkpoint
from audit.signatures import CheckpointStatement, read_signed

LATE = timedelta(hours=1)
MAX_FAULTS = 100
MAX_NOTES = 10
CHECKPOINTS_PER_PAGE = 50

LOST_HEAD = "No checkpoint has the head {}: the chain was cut short or made anew."
CUT = "The end of the chain was removed: its newest checkpoints, and any records that they held."


@dataclass
class Verdict:
    """The result of a check. `notes` point out what is not a fault but deserves a look."""

    log: Log = INVOCATION_LOG  # the one that `records` and `head` are about
    records: int = 0
    changes: int = 0
    erased: int = 0  # the records and changes that an erasure has taken content from
    erased_fields: int = 0  # those of them that lost sealed fields, so that the erasure vouches for the rest
    head: str = ""
    faults: list[str] = field(default_factory=list)  # only the first MAX_FAULTS
    fault_count: int = 0
    notes: list[str] = field(default_factory=list)
    is_empty_file: bool = False

    @property
    def intact(self) -> bool:
        return not self.fault_count

    def count_erased(self, *, lost_sealed_fields: bool) -> None:
        self.erased += 1
        self.erased_fields += lost_sealed_fields

    def add_fault(self, message: str) -> None:
        self.fault_count += 1
        if self.fault_count <= MAX_FAULTS:
            self.faults.append(message)


def verify(account: Account, known_head: str = "") -> Verdict:
    """Seal what is due, then check every record. The chain must lead through `known_head`."""
    seal.seal(account)
    verdict = Verdict()
    with scope(account.pk):
        last = _verify_log(account, INVOCATION_LOG, verdict)
        verdict.records = last.size
        verdict.head = last.head
        verdict.changes = _verify_log(account, CHANGE_LOG, verdict).size
        if seal.was_cut(account):
            verdict.add_fault(CUT)
        if known_head and not Checkpoint.objects.filter(head=known_head).exists():
            verdict.add_fault(LOST_HEAD.format(known_head))
    return verdict


def _verify_log(account: Account, log: Log, verdict: Verdict) -> Checkpoint:
    """Check one log, and return the last checkpoint that was checked."""
    checkpoints = Checkpoint.objects.filter(log=log.name).order_by("number")
    last = Checkpoint(number=0, size=0, head="")
    records_found = 0
    while page := list(checkpoints.filter(number__gt=last.number)[:CHECKPOINTS_PER_PAGE]):
        keys = signing_keys.latest()  # Read after the page, it has every key that signed the page.
        for checkpoint in page:
            _check_checkpoint(checkpoint, last, keys.all, verdict)
            records_found += _check_records(account, log, checkpoint, verdict)
            last = checkpoint

    unsealed = list(log.rows.filter(sequence=None).values("id", "tag"))
    forged = log.forged_ids(signing_keys.latest(), account.pk, unsealed)
    if verdict.fault_count or forged or _has_stray_records(log, last, records_found):
        _report_inserted(log, forged, verdict)
    return last


def _check_checkpoint(checkpoint: Checkpoint, previous: Checkpoint, keys: list[ECKey], verdict: Verdict) -> None:
    statement = read_signed(CheckpointStatement, checkpoint.statement, *keys)
    if statement is None or not _matches_statement(checkpoint, statement):
        verdict.add_fault(f"The {checkpoint} was altered, or this installation did not sign it.")
    elif statement.number != previous.number + 1 or statement.previous != previous.head:
        verdict.add_fault(f"What came before the {checkpoint} was removed or replaced.")


def _matches_statement(checkpoint: Checkpoint, statement: CheckpointStatement) -> bool:
    if digests.next_head(statement.previous, bytes(checkpoint.entries)) != statement.head:
        return False
    return all(getattr(statement, name) == getattr(checkpoint, name) for name in Checkpoint.SIGNED_FIELDS)


def _check_records(account: Account, log: Log, checkpoint: Checkpoint, verdict: Verdict) -> int:
    """Check the records that a checkpoint lists, and return how many of them exist."""
    listed = _listed_seals(log, checkpoint)
    current, erased = erasures.current_seals(account.pk, log, list(listed))
    for remains in erased.values():
        verdict.count_erased(lost_sealed_fields=remains.remainder != remains.digest)
    for pk, listed_seal in listed.items():
        if current.get(pk) != listed_seal:
            fate = "altered" if pk in current else "removed"
            verdict.add_fault(f"The {log.noun} {pk} (number {listed_seal.sequence}) was {fate}.")
    _note_late_records(log, checkpoint, list(current), verdict)
    return len(current)


def _note_late_records(log: Log, checkpoint: Checkpoint, ids: list[Any], verdict: Verdict) -> None:
    finish_times = log.with_ids(ids).values_list("pk", log.finished_field)
    late = [pk for pk, finished_at in finish_times if finished_at and checkpoint.sealed_at - finished_at > LATE]
    if late and len(verdict.notes) < MAX_NOTES:
        verdict.notes.append(
            f"The {checkpoint} sealed {len(late)} over an hour late, "
            f"such as the {log.noun} {min(late)}. They were open to change for that long."
        )


def _listed_seals(log: Log, checkpoint: Checkpoint) -> dict[Any, RecordSeal]:
    """The seal of each record that a checkpoint adds, by primary key."""
    entries = list(digests.unpack_entries(bytes(checkpoint.entries)))
    first_sequence = checkpoint.size - len(entries) + 1
    return {
        log.primary_key(entry_id): RecordSeal(sequence, digest)
        for sequence, (entry_id, digest) in enumerate(entries, first_sequence)
    }


def _has_stray_records(log: Log, last_checked: Checkpoint, records_found: int) -> bool:
    """Whether some record has a sequence that no checkpoint accounts for."""
    numbered = log.rows.aggregate(
        checked=Count("pk", filter=Q(sequence__lte=last_checked.size)),
        highest=Max("sequence", default=0),
    )
    # A batch commits with its checkpoint, so the latest checkpoint covers all that was just counted.
    latest = seal.latest_checkpoint(log) or last_checked
    return numbered["checked"] != records_found or numbered["highest"] > latest.size


def _report_inserted(log: Log, forged: set[Any], verdict: Verdict) -> None:
    # Records are read before checkpoints, or a batch sealed in between would look inserted.
    numbered = log.rows.filter(sequence__isnull=False).values_list("pk", "sequence")
    unlisted = dict(numbered.iterator())
    for checkpoint in Checkpoint.objects.filter(log=log.name).iterator(CHECKPOINTS_PER_PAGE):
        for pk in _listed_seals(log, checkpoint):
            unlisted.pop(pk, None)
    unlisted |= dict.fromkeys(forged, FORGED_SEQUENCE)

    for pk, sequence in unlisted.items():
        if sequence == FORGED_SEQUENCE:
            reason = "this installation did not write it"
        else:
            reason = f"no checkpoint has it as number {sequence}"
        verdict.add_fault(f"The {log.noun} {pk} was inserted: {reason}.")
