import json
import os
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.db import transaction
from django.utils import timezone
from joserfc.jwk import ECKey

from accounts.encryption import encrypt
from accounts.installation import signing_key
from audit import digests, seal, tallies, verification
from audit.models import Change, Checkpoint, Invocation
from audit.offline import verify_export
from audit.retention import purge_payloads
from plumbing.database import releasing_connection
from tests.harness.services import eventually
from tests.harness.stack import ROOT


@pytest.fixture
def calls(team, record):
    """Six records under at least three checkpoints, in the order of the chain."""
    for age in (600, 400, 200):
        record(age=age, exchange=b"a request"), record(age=age - 1, status="failed", error="é \u2028 broke")
        seal.seal(team.account)
    return list(Invocation.objects.order_by("sequence"))


def change(call, **columns):
    Invocation.objects.filter(pk=call.pk).update(**columns)


def faults(team, **options):
    return verification.verify(team.account, **options).faults


def test_a_worker_seals_finished_records_and_leaves_open_ones(team, record):
    finished, working = record(), record(ended_at=None, status="working")
    eventually(lambda: seal.state(team.account).sealed == 1)
    assert dict(Invocation.objects.values_list("pk", "sequence")) == {finished.pk: 1, working.pk: None}
    change(working, status="completed", ended_at=finished.started_at)  # earlier than all that is sealed
    assert verification.verify(team.account).records == 2
    assert (faults(team), seal.state(team.account)[:2]) == ([], (2, 0))


def test_sealers_at_once_make_one_chain_and_count_each_call_once(team, record, monkeypatch):
    monkeypatch.setattr(seal, "BATCH", 7)
    for _ in range(50):
        record()
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(releasing_connection()(seal.seal), [team.account] * 4))
    assert sorted(Invocation.objects.values_list("sequence", flat=True)) == list(range(1, 51))
    assert faults(team) == []
    assert sum(point.calls for point in tallies.series(timezone.now() - timedelta(hours=2))) == 50


def test_any_altered_column_is_named(team, calls):
    call = calls[2]
    by_type = {"UUIDField": uuid.uuid4(), "DateTimeField": timezone.now(), "TextField": "x", "CharField": "x"}
    others = {"request": encrypt(b"another request", team.account.pk), "response": "", "estimated": True}
    for field in Invocation._meta.concrete_fields:
        if field.name not in ("id", "account"):
            change(call, **{field.name: others.get(field.name, by_type.get(field.get_internal_type(), 5))})
            assert faults(team) == [f"The record {call.pk} (number 3) was altered."], field.name
            change(call, **{field.name: getattr(call, field.name)})
    assert faults(team) == []


@pytest.mark.parametrize("index", [0, 3, 5])
def test_a_removed_record_is_named(team, calls, audit, index):
    Invocation.objects.filter(pk=calls[index].pk).delete()
    assert faults(team) == [f"The record {calls[index].pk} (number {index + 1}) was removed."]
    with pytest.raises(CommandError, match="broken"):
        audit("verify")


@pytest.mark.parametrize("sequence", [-1, 2, 7, 1000])
def test_an_inserted_record_is_named(team, calls, record, sequence):
    forged = record(sequence=sequence)
    assert faults(team) == [f"The record {forged.pk} was inserted: no checkpoint has it as number {sequence}."]


@pytest.mark.parametrize("columns", [{}, {"ended_at": None}])
def test_a_forged_record_is_named_and_never_sealed(team, calls, record, audit, monkeypatch, columns):
    monkeypatch.setattr(seal, "BATCH", 1)
    forged, later = record(age=100, tag=calls[0].tag, **columns), record()
    verdict = verification.verify(team.account)
    assert verdict.faults == [f"The record {forged.pk} was inserted: this installation did not write it."]
    assert verdict.records == Invocation.objects.get(pk=later.pk).sequence == 7
    change(forged, ended_at=forged.started_at)
    assert offline(audit("export").splitlines()) == [f"The record {forged.pk} (line 7) was inserted."]


def test_a_forged_change_is_named(team):
    copy = Change.objects.values(*["account_id", "at", "actor", "action", "kind", "name", "tag"]).latest("pk")
    forged = Change.objects.create(**copy)
    assert faults(team) == [f"The change {forged.pk} was inserted: this installation did not write it."]


def test_a_record_that_is_sealed_late_is_pointed_out(team, calls, record, audit):
    assert verification.verify(team.account).notes == []
    backdated = record(age=2 * 3600)
    assert f"sealed 1 over an hour late, such as the record {backdated.pk}" in audit("verify")


def test_rehashing_does_not_help_without_the_key(team, calls):
    change(calls[0], caller="someone else")
    forged = digests.INVOCATIONS.digest(Invocation.objects.values().get(pk=calls[0].pk), version=1)
    change(calls[0], digest=forged)
    assert faults(team) == [f"The record {calls[0].pk} (number 1) was altered."]
    first = Checkpoint.objects.get(log="invocations", number=1)
    first.entries = digests.pack_entry(calls[0].pk.int, forged) + bytes(first.entries)[digests.ENTRY_BYTES :]
    first.head = digests.next_head("", first.entries)
    first.save()
    assert "checkpoint 1 of the invocations was altered" in faults(team)[0]


def test_a_removed_checkpoint_shows(team, calls):
    Invocation.objects.filter(sequence__lte=2).delete()
    Checkpoint.objects.filter(log="invocations", size__lte=2).delete()
    assert "was removed or replaced" in faults(team)[0]


@pytest.mark.parametrize(
    ("model", "log", "kept"), [(Invocation, "invocations", 4), (Invocation, "invocations", 0), (Change, "changes", 0)]
)
def test_a_removed_end_shows_even_after_the_chain_has_gone_on(team, calls, record, audit, model, log, kept):
    team.set(name="Later")
    assert faults(team) == []
    with transaction.atomic():
        model.objects.filter(sequence__gt=kept).delete()
        Checkpoint.objects.filter(log=log, size__gt=kept).delete()
    assert faults(team) == [verification.CUT]
    record(), team.set(name="Later still")
    assert faults(team) == offline(audit("export").splitlines()) == [verification.CUT]


def test_a_restored_backup_shows_only_against_a_known_head(team, calls, record):
    backup = list(Checkpoint.objects.all())
    later = record()
    head = verification.verify(team.account).head
    assert faults(team, known_head=head) == []
    later.delete(), Checkpoint.objects.all().delete(), Checkpoint.objects.bulk_create(backup)
    assert faults(team) == []
    assert "cut short" in faults(team, known_head=head)[0]


def test_the_change_log_is_sealed_too(team):
    team.set(name="Before")
    assert verification.verify(team.account).changes == Change.objects.count()
    last = Change.objects.latest("pk")
    Change.objects.filter(pk=last.pk).update(after={"name": "After"})
    assert faults(team) == [f"The change {last.pk} (number {last.sequence}) was altered."]


def test_a_purge_keeps_the_chain_and_cannot_be_faked(team, calls, audit):
    purge_payloads(team.account, timezone.now() - timedelta(seconds=500))
    kept = Invocation.objects.order_by("sequence").values_list("input_preview", "salt", "request", "error")
    assert [any(payloads) for payloads in kept] == [False, False, True, True, True, True]
    assert faults(team) == offline(audit("export").splitlines()) == []
    change(calls[4], input_preview="", salt="", request="", response="")
    assert faults(team) == [f"The record {calls[4].pk} (number 5) was altered."]
    assert "retention did not purge it" in offline(audit("export").splitlines())[0]


def offline(lines, key=None):
    return verify_export(lines, key or ECKey.import_key(signing_key().as_dict(private=False))).faults


def edited(line, **values):
    return json.dumps(json.loads(line) | values)


def test_an_export_shows_what_was_done_to_it(calls, record, audit):
    record(age=1, ended_at=None, status="working")
    lines = audit("export").splitlines()
    assert offline(lines) == offline([json.dumps(json.loads(line), sort_keys=True) for line in lines]) == []
    for values in ({"status": "canceled"}, {"input_preview": "another"}):
        assert offline([edited(lines[0], **values), *lines[1:]]) == [f"The record {calls[0].pk} (line 1) was altered."]
    assert "number 3 was removed" in offline(lines[:2] + lines[3:])[0]
    forged = edited(lines[0], id=str(new := uuid.uuid4()))
    assert offline([lines[0], forged, *lines[1:]]) == [f"The record {new} (line 2) was inserted."]
    assert "Nothing in this file" in offline(lines, ECKey.generate_key("P-256"))[0]
    assert "filtered" in offline(audit("export", "--status", "failed").splitlines())[0]
    assert offline([*lines[:3], "[1]", *lines[3:]]) == ["Line 4 is not an audit record."]
    for index, line in enumerate(lines):
        assert offline(lines[:index] + lines[index + 1 :]), index
        assert offline(lines[:index]), index
        assert offline([*lines[: index + 1], *lines[index:]]), index
        for name in json.loads(line):
            assert offline([*lines[:index], edited(line, **{name: "00"}), *lines[index + 1 :]]), (index, name)


def test_an_export_does_not_launder_a_rehashed_record(calls, audit):
    change(calls[0], caller="someone else")
    change(calls[0], digest=digests.INVOCATIONS.digest(Invocation.objects.values().get(pk=calls[0].pk), version=1))
    [fault] = offline(audit("export").splitlines())
    assert "One of the records numbered 1 to" in fault


def test_the_command_verifies_an_export_with_the_public_key_alone(calls, audit, tmp_path, capsys):
    call_command("audit", "key")
    (tmp_path / "key.json").write_text(key := capsys.readouterr().out)
    assert "d" not in json.loads(key)
    command = [sys.executable, ROOT / "manage.py", "audit", "verify", "--file", "-", "--key", tmp_path / "key.json"]
    env = {"PATH": os.environ["PATH"], "DRAGOMAN_HOME": str(tmp_path / "elsewhere")}
    done = subprocess.run(command, input=audit("export"), env=env, text=True, capture_output=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("The chain is intact. Records: 6.")


@pytest.mark.parametrize("ending", ["", "\n"])
def test_an_empty_export_is_called_empty_and_does_not_pass(audit, tmp_path, ending):
    key = tmp_path / "key.json"
    key.write_text(json.dumps(signing_key().as_dict(private=False)))
    exported = tmp_path / "acme.jsonl"
    exported.write_text(audit("export") + ending)
    with pytest.raises(CommandError, match=r"^The file is empty, so there is nothing to verify\."):
        call_command("audit", "verify", "--file", str(exported), "--key", str(key))


def test_tallies_give_counts_and_latencies(team, record):
    def total():
        return sum(each.calls for each in tallies.totals() if each.status == "auth-required")

    before, hour = total(), timezone.now().replace(minute=0, second=0, microsecond=0) - timedelta(hours=3)
    for ms in [20] * 18 + [4000] * 2:
        record(started_at=hour, ended_at=hour + timedelta(milliseconds=ms))
    record(started_at=hour, ended_at=hour, status="rejected", count=100)
    record(age=2 * 86400, status="auth-required"), record(age=3 * 86400, status="auth-required")
    seal.seal(team.account)
    first, second, *_ = tallies.series(hour + timedelta(minutes=30), timedelta(hours=2))
    assert first == (hour, 120, 100, 20, 4000)
    assert second == (hour + timedelta(hours=2), 0, 0, None, None)
    assert total() == before + 2
