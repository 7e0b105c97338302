"""The change log's export, its API and its offline verification."""

import csv
import io
import json
from hashlib import sha256

import pytest
from django.core.management import CommandError, call_command
from joserfc.jwk import ECKey

from accounts import signing_keys
from audit import changes, export, seal, verification
from audit.logs import CHANGE_LOG
from audit.models import Change, Checkpoint
from audit.offline import verify_export
from dragoman import tenants
from tests.harness.api import Api
from tests.workflows.building import define
from workflows.runs import inbox

AWKWARD = {"z": 1.0, "a": "é \0 \ud800 \u2028", "big": 10**30}


@pytest.fixture
def logged(team):
    """Several checkpoints of changes, among them an approval and one that only owners and auditors see."""
    define(team, {"id": "sign", "approval": {"message": "Pay?"}})
    team.start("flow")
    seal.seal(team.account)
    inbox.approve(team.actor("approver"), team.inbox()[0])
    tenants.create_token(team.owner, "viewer")
    seal.seal(team.account)
    changes.log_action(team.owner, "changed", "recipe", "=awkward é", None, AWKWARD)
    seal.seal(team.account)
    return list(Change.objects.order_by("pk"))


@pytest.fixture
def exported(audit):
    return lambda *words: audit("export", "--log", "changes", *words).splitlines()


def public_jwk():
    return signing_keys.public_jwk(signing_keys.latest().current)


def offline(lines, **options):
    return verify_export(lines, ECKey.import_key(public_jwk()), **options).faults


def edited(line, **values):
    return json.dumps(json.loads(line) | values)


def test_a_verifier_written_from_the_manual_reaches_the_head(logged, exported, monkeypatch):
    monkeypatch.setattr(export, "PAGE", 2)
    records = [json.loads(line) for line in exported()]
    assert [record["id"] for record in records] == [change.pk for change in logged]
    assert json.loads(records[-1]["after_text"]) == AWKWARD
    head = b""
    entries = b""
    for record in records:
        values = [record[name] for name in ("id", "at", "actor", "action", "kind", "name", "before_text", "after_text")]
        digest = sha256(json.dumps(values, separators=(",", ":"), ensure_ascii=False).encode())
        assert digest.hexdigest() == record["digest"]
        entries += record["id"].to_bytes(16, "big") + digest.digest()
        if "checkpoints" in record:
            head = sha256(head + entries).digest()
            entries = b""
    assert head.hex() == seal.latest_checkpoint(CHANGE_LOG).head


def test_the_command_verifies_it_against_a_kept_head(logged, exported, tmp_path):
    (tmp_path / "key.json").write_text(json.dumps(public_jwk()))
    (tmp_path / "changes.jsonl").write_text("\n".join(exported()))
    first, *_, last = Checkpoint.objects.filter(log="changes").order_by("number")
    out = io.StringIO()
    words = ["audit", "verify", "--file", str(tmp_path / "changes.jsonl"), "--key", str(tmp_path / "key.json")]
    call_command(*words, "--head", first.head, stdout=out)
    assert out.getvalue() == f"The chain is intact. Changes: {len(logged)}. Head: {last.head}\n"
    with pytest.raises(CommandError, match="broken"):
        call_command(*words, "--head", "0" * 64, stdout=out)


def test_it_shows_what_was_done_to_it(logged, exported, record, audit):
    record()
    lines = exported()
    assert offline(lines) == offline([json.dumps(json.loads(line), sort_keys=True) for line in lines]) == []
    assert offline([edited(lines[0], actor="eve"), *lines[1:]]) == [f"The change {logged[0].pk} (line 1) was altered."]
    assert "number 2 was removed" in offline([lines[0], *lines[2:]])[0]
    assert "filtered" in offline(exported("--kind", "approval"))[0]
    assert offline([*lines[:-1], *audit("export").splitlines()])
    for index, line in enumerate(lines):
        assert offline(lines[:index] + lines[index + 1 :]), index
        assert offline([*lines[: index + 1], *lines[index:]]), index
        for name in json.loads(line):
            for value in ("00", -1):
                assert offline([*lines[:index], edited(line, **{name: value}), *lines[index + 1 :]]), (index, name)


def test_it_names_what_was_done_to_the_database(team, logged, exported):
    approval = Change.objects.get(action="approved")
    Change.objects.filter(pk=approval.pk).update(actor="eve")
    assert offline(exported()) == [f"The change {approval.pk} (line {approval.sequence}) was altered."]
    approval.save()
    forged = Change.objects.create(account=team.account, actor="eve", action="approved", kind="approval", name="x")
    assert offline(exported()) == [f"The change {forged.pk} (line {len(logged) + 1}) was inserted."]
    forged.delete()
    logged[-1].delete()
    Checkpoint.objects.filter(log="changes", size=len(logged)).delete()
    assert offline(exported()) == [verification.CUT]


def test_filters_and_a_spreadsheet(team, logged, exported, audit):
    def actions(*words):
        return [json.loads(line)["action"] for line in exported(*words)]

    assert actions("--kind", "approval") == actions("--action", "approved") == ["approved"]
    assert actions("--actor", "APPROVER@") == ["approved"]
    assert actions("--since", logged[-1].at.isoformat()) == ["changed"]
    assert len(actions("--until", logged[-1].at.isoformat())) == len(logged) - 1
    [row] = csv.DictReader(exported("--name", "awkward", "--format", "csv"))
    assert (row["name"], row["sequence"], json.loads(row["after_text"])) == ("'=awkward é", str(len(logged)), AWKWARD)
    with pytest.raises(CommandError, match="--status is not a filter of the changes"):
        exported("--status", "failed")
    with pytest.raises(CommandError, match="--actor is not a filter of the invocations"):
        audit("export", "--actor", "eve")


def test_the_api_gives_each_role_its_part(team, logged, closing):
    auditor, editor, viewer = (closing(Api(team, role)) for role in ("auditor", "editor", "viewer"))
    seal.seal(team.account)
    assert offline(auditor.get("changes/export/").text.splitlines()) == []
    pages = auditor.pages("changes/?limit=3")
    assert [change["id"] for page in pages for change in page] == [each.pk for each in Change.objects.order_by("-pk")]
    assert editor.ok("GET", f"changes/{logged[-1].pk}/")["after"] == AWKWARD
    assert viewer.ok("GET", f"changes/{logged[-1].pk}/")["after"] is None
    [token, *_] = auditor.ok("GET", "changes/?kind=token")["results"]
    assert editor.ok("GET", "changes/?kind=token")["results"] == []
    editor.refused(404, "GET", f"changes/{token['id']}/")
    editor.refused(404, "GET", f"changes/{10**30}/")
