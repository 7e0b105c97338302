"""Checking an account's chain against the records in the database."""

from dataclasses import dataclass, field
from datetime import timedelta

from django.db.models import Count, Max, Q

from accounts.installation import signing_key
from accounts.models import Account
from accounts.scope import scope
from audit import digests, tags
from audit.digests import Link
from audit.logs import LOGS, SET_ASIDE, Log
from audit.models import Checkpoint
from audit.seal import latest, purged_before, seal, was_cut

LATE = timedelta(hours=1)
MOST_FAULTS, MOST_NOTES = 100, 10
LOST_HEAD = "No checkpoint has the head {}: the chain was cut short or made anew."
CUT = "The end of the chain was removed: its newest checkpoints, and any records that they held."


@dataclass
class Verdict:
    records: int = 0
    changes: int = 0
    head: str = ""
    faults: list[str] = field(default_factory=list)  # sentences; the first MOST_FAULTS of them
    fault_count: int = 0
    notes: list[str] = field(default_factory=list)  # on what is no fault, but worth a look

    @property
    def intact(self) -> bool:
        return not self.fault_count

    def fault(self, sentence: str) -> None:
        self.fault_count += 1
        if self.fault_count <= MOST_FAULTS:
            self.faults.append(sentence)


def verify(account: Account, known_head: str = "") -> Verdict:
    """Seal what is due, then check every record. `known_head`, noted at an earlier check, must still be there."""
    seal(account)
    verdict = Verdict()
    with scope(account.pk):
        ends = [_verify(account, log, verdict) for log in LOGS]
        verdict.records, verdict.changes, verdict.head = ends[0].size, ends[1].size, ends[0].head
        if was_cut(account):
            verdict.fault(CUT)
        if known_head and not Checkpoint.objects.filter(head=known_head).exists():
            verdict.fault(LOST_HEAD.format(known_head))
    return verdict


def _verify(account: Account, log: Log, verdict: Verdict) -> Checkpoint:
    checkpoints = Checkpoint.objects.filter(log=log.name).order_by("number")
    last, found = Checkpoint(number=0, size=0, head=""), 0
    while page := list(checkpoints.filter(number__gt=last.number)[:50]):
        for checkpoint in page:
            link = digests.signed(Link, checkpoint.statement, signing_key())
            if not link or not _agrees(link, checkpoint, bytes(checkpoint.entries)):
                verdict.fault(f"The {checkpoint} was altered, or this installation did not sign it.")
            elif (link.number, link.previous) != (last.number + 1, last.head):
                verdict.fault(f"What came before the {checkpoint} was removed or replaced.")
            last, found = checkpoint, found + _check_records(account, log, checkpoint, verdict)
    forged = tags.forged(account.pk, log.rows.filter(sequence=None).values_list("pk", "tag").iterator())
    # A batch and its checkpoint commit together, so whatever is numbered by now is within the latest one.
    numbered = log.rows.aggregate(checked=Count("pk", filter=Q(sequence__lte=last.size)), highest=Max("sequence"))
    strays = numbered["checked"] != found or (numbered["highest"] or 0) > (latest(log) or last).size
    if verdict.fault_count or forged or strays:
        _name_inserted(log, forged, verdict)
    return last


def _check_records(account: Account, log: Log, checkpoint: Checkpoint, verdict: Verdict) -> int:
    """Returns how many of them are there."""
    expected = _expected(log, checkpoint)
    actual = {key: rest for key, *rest in log.read(account.pk, list(expected), purged_before)}
    for key, sealed in expected.items():
        if actual.get(key) != sealed:
            verdict.fault(f"The {log.noun} {key} (number {sealed[0]}) was {'altered' if key in actual else 'removed'}.")
    keys = [
        key
        for key, written in log.rows.filter(pk__in=list(actual)).values_list("pk", log.written)
        if written and checkpoint.sealed_at - written > LATE
    ]
    if keys and len(verdict.notes) < MOST_NOTES:
        verdict.notes.append(
            f"The {checkpoint} sealed {len(keys)} over an hour late, such as the {log.noun} {min(keys)}. "
            "They were open to change for that long."
        )
    return len(actual)


def _agrees(link: Link, checkpoint: Checkpoint, packed: bytes) -> bool:
    columns = ("account_id", "log", "number", "size", "head", "sealed_at", "purged_before")
    return digests.head_after(link.previous, packed) == link.head and all(
        getattr(link, name) == getattr(checkpoint, name) for name in columns
    )


def _expected(log: Log, checkpoint: Checkpoint) -> dict[object, list[object]]:
    """The sequence and digest of each record that a checkpoint adds, by id."""
    entries = list(digests.entries_in(bytes(checkpoint.entries)))
    first = checkpoint.size - len(entries) + 1
    return {log.key(number): [sequence, digest] for sequence, (number, digest) in enumerate(entries, first)}


def _name_inserted(log: Log, forged: set[object], verdict: Verdict) -> None:
    # In this order, since the sealer may be at work.
    numbered = dict(log.rows.filter(sequence__isnull=False).values_list("pk", "sequence").iterator())
    for checkpoint in Checkpoint.objects.filter(log=log.name).iterator(50):
        for key in _expected(log, checkpoint):
            numbered.pop(key, None)
    for key, sequence in (numbered | dict.fromkeys(forged, SET_ASIDE)).items():
        how = (
            "this installation did not write it"
            if sequence == SET_ASIDE
            else f"no checkpoint has it as number {sequence}"
        )
        verdict.fault(f"The {log.noun} {key} was inserted: {how}.")
