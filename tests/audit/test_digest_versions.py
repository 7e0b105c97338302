"""Digest versions: version 1 stays as it was published, and a further version can be added."""

import json
import shutil
import sys
import uuid
from hashlib import sha256
from pathlib import Path

import pytest
from joserfc.jwk import ECKey

from audit import digests, verification
from audit.models import Change
from audit.offline import verify_export
from tests.harness.stack import ROOT, Stack
from tests.upgrade.restore import DATA, read_facts, restore

PACKAGES = ["accounts", "audit", "config", "dragoman", "hosted", "plumbing", "protocol", "registry", "workflows"]


def published_hash(*values):
    compact = json.dumps(values, separators=(",", ":"), ensure_ascii=False)
    return sha256(compact.encode()).hexdigest()


def test_a_verifier_written_from_the_first_manual_accepts_an_export(record, audit):
    record(exchange=b"a request", error="é broke", input_tokens=3, run_id=uuid.uuid4())
    line = json.loads(audit("export"))
    released = (DATA / "embedded" / "audit.jsonl").read_text().splitlines()
    released_keys = {key for text in released for key in json.loads(text)}
    added = {"person", "cost_nanos", "estimated", "remote_tokens", "remote_cost_nanos", "cost", "guardrails"}
    assert set(line) - {"handovers"} == released_keys | added  # Another test may have replaced the key.

    names = list(line)
    facts = [line[name] for name in names[: names.index("parent_span") + 1]]
    rest = [line[name] for name in ("input_tokens", "output_tokens", "preview_digest", "exchange_digest")]
    previews = [line[name] for name in ("salt", "input_preview", "output_preview", "error")]
    assert line["digest"] == published_hash(*facts, *rest)
    assert line["preview_digest"] == published_hash(*previews)


def test_a_later_version_hashes_its_number_and_appends_its_fields():
    versions = digests.DigestVersions({1: ("id",), 2: ("cost",), 3: ("person",)}, trailing=("last",))
    record = {"id": "a", "cost": 5, "person": "ada", "last": "z"}
    assert versions.digest(record, 1) == published_hash("a", "z")
    assert versions.digest(record, 2) == published_hash("v2", "a", 5, "z")
    assert versions.digest(record, 3) == published_hash("v3", "a", 5, "ada", "z")


def test_a_change_with_an_unknown_version_is_named(team):
    assert verification.verify(team.account).intact
    change = Change.objects.latest("pk")
    Change.objects.filter(pk=change.pk).update(digest_version=99)
    faults = verification.verify(team.account).faults
    assert faults == [f"The change {change.pk} (number {change.sequence}) was altered."]


class NextRelease(Stack):
    """A copy of the code in which each log has a new column, sealed by one new row of its table."""

    code = ROOT

    def command(self, *words):
        return [sys.executable, str(self.code / "manage.py"), *map(str, words)]

    def add_second_version(self):
        self.code = self.home / "code"
        for package in PACKAGES:
            shutil.copytree(ROOT / package, self.code / package)
        shutil.copy(ROOT / "manage.py", self.code)
        for file, anchor, addition in [
            ("models.py", "    input_preview = ", "    fee = models.IntegerField(null=True)\n"),
            ("models.py", "    actor = ", "    person = models.TextField(db_default='')\n"),
            ("digests.py", "    },\n    trailing=", "        3: ('fee',),\n"),
            ("digests.py", "    }\n)", "        2: ('person',),\n"),
        ]:
            path = self.code / "audit" / file
            source = path.read_text()
            assert source.count(anchor) == 1, anchor
            path.write_text(source.replace(anchor, addition + anchor))
        self.run_all(["makemigrations", "audit"], ["migrate"])


# Runs in the next release. Each case alters a row, checks the chain online and offline, and rolls back.
TAMPERING = """
import json, uuid
from django.db import transaction
from django.utils import timezone
from accounts.installation import signing_key
from accounts.models import Account
from accounts.scope import scope
from audit import changes, export, offline, seal, tags, verification
from audit.models import Change, Invocation
from dragoman.tenants import operator

account = Account.objects.get(slug="acme")

def add_call(fee, person=""):
    pk = uuid.uuid4()
    return Invocation.objects.create(
        id=pk, tag=tags.record_tag(account.pk, pk), account=account, direction="outbound",
        agent="shop", status="completed", ended_at=timezone.now(), fee=fee, person=person,
    )

def faults_after(row, **columns):
    with transaction.atomic():
        type(row).objects.filter(pk=row.pk).update(**columns)
        online = verification.verify(account).faults
        exported = offline.verify_export(export.lines(type(row).objects.all(), "jsonl"), signing_key())
        transaction.set_rollback(True)
    name = f"{'change' if isinstance(row, Change) else 'record'} {row.pk} "
    return {
        "online": any(name in fault and "altered" in fault for fault in online),
        "offline": any(name in fault and "altered" in fault for fault in exported.faults),
    }

with scope(account.pk):
    old = Invocation.objects.get(sequence=1)
    old_change = Change.objects.get(sequence=1)
    paid = add_call(7)
    add_call(None)
    named = add_call(None, person="ada")
    change = changes.log_action(operator(account, "ada"), "opened", "exchange", "x")
    Change.objects.filter(pk=change.pk).update(person="ada")
    seal.seal(account)
    print(json.dumps({
        "calls": {
            "new column altered": faults_after(paid, fee=1),
            "new column erased and version lowered": faults_after(paid, fee=None, digest_version=1),
            "version lowered": faults_after(paid, digest_version=2),
            "person altered": faults_after(named, person="eve"),
            "person erased and version lowered": faults_after(named, person="", digest_version=1),
            "version raised": faults_after(old, digest_version=2),
            "new column filled in on an old record": faults_after(old, fee=0),
        },
        "changes": {
            "new column altered": faults_after(change, person="eve"),
            "new column erased and version lowered": faults_after(change, person="", digest_version=1),
            "version raised": faults_after(old_change, digest_version=2),
            "new column filled in on an old record": faults_after(old_change, person="eve"),
        },
    }))
"""


@pytest.mark.parametrize("kind", ["embedded", "production"])
def test_a_second_version_seals_a_new_column_and_older_records_still_verify(kind):
    facts = read_facts(kind)
    old_head = facts["verdict"].split()[-1]
    key = str(DATA / kind / "audit-key.json")
    with NextRelease(kind) as stack:
        restore(stack, facts["peer"]["url"])
        stack.add_second_version()

        named = json.loads(stack.run("shell", "--no-imports", "--command", TAMPERING))
        for log, cases in named.items():
            for case, found in cases.items():
                assert found == {"online": True, "offline": True}, (log, case)

        exported = stack.run("audit", "export", "--account", "acme")
        sealed = [line for line in map(json.loads, exported.splitlines()) if line["sequence"]]
        assert {(line.get("digest_version"), line["fee"]) for line in sealed} == {
            (None, None),
            (2, None),
            (3, 7),
        }
        (stack.home / "new.jsonl").write_text(exported)
        verdicts = stack.run_all(
            ["audit", "verify", "--account", "acme", "--head", old_head],
            ["audit", "verify", "--file", "new.jsonl", "--key", key, "--head", old_head],
            ["audit", "verify", "--file", str(DATA / kind / "audit.jsonl"), "--key", key],
        )
        assert verdicts.count("The chain is intact") == 3

    todays = verify_export(exported.splitlines(), ECKey.import_key(json.loads(Path(key).read_text())))
    assert todays.fault_count == 1
    assert all("needs a newer Dragoman" in fault for fault in todays.faults)
