"""Replacing the signing key. These tests replace the key of the installation that all tests share."""

import io
import json
import uuid
from datetime import timedelta

import msgspec
import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone
from joserfc.jwk import ECKey

from accounts import signing_keys
from accounts.encryption import WrongKey
from accounts.models import Installation
from audit import seal, tags, verification
from audit.models import Change, Checkpoint
from audit.retention import purge_payloads
from audit.signatures import CheckpointStatement, read_signed, sign
from protocol import handovers
from protocol.a2a.signatures import sign_card, verify_card
from registry import health
from registry.directory import Directory
from registry.models import Agent
from tests.harness.rpc import Rpc
from tests.harness.stack import Stack

SHOP = {"recipes": {"echo": {"compute": "{{ input }}"}}, "hosted": {"shop": {"skills": ["echo"]}}}


def command(*words):
    out = io.StringIO()
    call_command(*words, stdout=out)
    return out.getvalue()


def rotate():
    """Replace the key, and return the old one. With no overlap, other tests' cards have one signer."""
    old = signing_keys.latest().current
    command("rotate_signing_key", "--leaked")
    return old


def faults(team, head=""):
    return verification.verify(team.account, head).faults


def checked(team):
    health.check(Directory(team.account), Agent.objects.get(), lambda card: [])
    return Agent.objects.get()


def test_the_trail_and_its_exports_verify_across_replacements(team, record, audit, tmp_path):
    def keep(name):
        (tmp_path / f"{name}.key").write_text(command("audit", "key"))
        (tmp_path / f"{name}.jsonl").write_text(audit("export"))

    def verify(export, key):
        return command("audit", "verify", "--file", tmp_path / f"{export}.jsonl", "--key", tmp_path / f"{key}.key")

    record(age=900)
    record()
    still_open = record(ended_at=None, status="working")
    seal.seal(team.account)
    purge_payloads(team.account, timezone.now() - timedelta(seconds=500))
    head = verification.verify(team.account).head
    keep("old")
    first_key = rotate()
    record()
    rotate()
    still_open.ended_at = timezone.now()
    still_open.save()
    assert faults(team, head) == []
    keep("new")

    assert verify("new", "new").startswith("The chain is intact. Records: 4.")
    assert f"replaced by {signing_keys.latest().current.kid}" in verify("new", "old")
    assert f"signed with the key {first_key.kid}, which has been replaced" in verify("old", "new")
    (tmp_path / "other.key").write_text(json.dumps(ECKey.generate_key("P-256").as_dict(private=False)))
    with pytest.raises(CommandError, match="broken"):
        verify("new", "other")
    assert '"d"' not in (tmp_path / "new.key").read_text()
    logged = Change.objects.filter(kind="signing key").order_by("pk")
    assert (len(logged), logged[0].before) == (2, {"kid": first_key.kid})


def test_the_old_key_can_no_longer_change_the_trail(make_team, record):
    teams = {name: make_team() for name in ("inserted", "purged", "cut", "cut before")}
    for team in teams.values():
        for _ in range(2):
            record(account=team.account)
            seal.seal(team.account)
    with teams["cut before"].scope():
        seal.latest_checkpoint().delete()
    with teams["cut"].scope():
        ends_before = list(Checkpoint.objects.values_list("pk", "tag"))
    old_key = rotate()

    team = teams["inserted"]
    late, lagging = uuid.uuid4(), uuid.uuid4()
    for pk, age in ((late, -2 * 3600), (lagging, -10)):
        tag = tags.record_tag(team.account.pk, pk, old_key)
        record(account=team.account, id=pk, tag=tag, age=age)
    assert faults(team) == [f"The record {late} was inserted: this installation did not write it."]

    with teams["purged"].scope():
        last = seal.latest_checkpoint()
        statement = read_signed(CheckpointStatement, last.statement, signing_keys.latest().current)
        last.purged_before = timezone.now()
        last.statement = sign(msgspec.structs.replace(statement, purged_before=last.purged_before), old_key)
        last.save()
        assert seal.purged_before() is None

    with teams["cut"].scope():
        Checkpoint.objects.exclude(pk__in=dict(ends_before)).delete()
        for pk, tag in ends_before:
            Checkpoint.objects.filter(pk=pk).update(tag=tag)
    assert verification.CUT in faults(teams["cut"])
    assert verification.CUT in faults(teams["cut before"])


def test_a_key_cannot_be_slipped_in_among_the_retired_ones(server):
    row = Installation.objects.get()
    row.retired_keys = json.dumps([{"pem": ECKey.generate_key("P-256").as_pem(private=True).decode()}])
    with pytest.raises(WrongKey):
        signing_keys.KeyRing(row)


def test_a_replacement_that_fails_changes_nothing(team, record, monkeypatch):
    record()
    seal.seal(team.account)
    key = signing_keys.latest().current
    hand_over = seal.hand_over

    def fail_at_this_account(account, *keys):
        hand_over(account, *keys)
        if account == team.account:
            raise RuntimeError("interrupted")

    monkeypatch.setattr(seal, "hand_over", fail_at_this_account)
    with pytest.raises(RuntimeError):
        rotate()
    assert (signing_keys.cached().current.kid, faults(team)) == (key.kid, [])


def test_only_a_handover_from_the_pinned_key_moves_the_pin(team, make_agent, make_server):
    pinned, second, third, stranger = (ECKey.generate_key("P-256", auto_kid=True) for _ in range(4))
    agent = make_agent()
    key_server = make_server(None)

    def publish(key, listed):
        key_server.respond = lambda request: {"keys": [key.as_dict(private=False)], "handovers": listed}
        agent.card = sign_card(agent.card, key, key_server.url)

    publish(pinned, None)
    team.apply({"agents": {"peer": {"card": agent.url}}})
    chain = [handovers.sign(pinned, second), handovers.sign(second, third)]
    for key, listed in [
        (third, [handovers.sign(stranger, third)]),
        (third, chain[1:]),
        (stranger, chain),
        (third, [1, None, {}, "a.b.c", ""]),
        (third, "odd"),
    ]:
        publish(key, listed)
        assert checked(team).held["reasons"] == [f"It is signed with another key, {key.kid}."]
    publish(third, chain)
    assert (checked(team).held, checked(team).signing_key["thumbprint"]) == (None, third.kid)
    publish(pinned, chain)  # There is no way back.
    assert checked(team).held


@pytest.mark.parametrize("kind", ["embedded", "production"])
def test_a_running_installation_takes_the_new_key_and_a_peer_follows(team, kind):
    with Stack(kind) as stack:
        stack.run("account", "create", "acme")
        stack.apply("acme", SHOP | {"hosted": {"shop": {"skills": ["echo"], "public": True}}})
        url = f"{stack.start().url}/a2a/acme/shop"

        def call():
            message = {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": [{"data": {}}]}
            reply = Rpc.http.post(f"{url}/message:send", json={"message": message})
            assert reply.json()["task"]["status"]["state"] == "TASK_STATE_COMPLETED"

        def fetch(name):
            return Rpc.http.get(f"{url}/.well-known/{name}.json")

        call()
        team.apply({"agents": {"peer": {"card": url}}})
        [old_key] = fetch("jwks").json()["keys"]
        etag = fetch("agent-card").headers["ETag"]

        printed = stack.run("rotate-signing-key", "--overlap", "2d")
        new_key, still_published = fetch("jwks").json()["keys"]
        assert new_key["kid"] in printed and still_published == old_key
        assert fetch("agent-card").headers["ETag"] != etag
        assert verify_card(fetch("agent-card").json(), lambda kid, jku: old_key)
        call()
        assert (checked(team).held, checked(team).signing_key["thumbprint"]) == (None, new_key["kid"])
        assert Change.objects.filter(kind="agent").latest("pk").after["signing_key"] == new_key["kid"]

        stack.run("rotate-signing-key", "--leaked")
        [newest_key] = fetch("jwks").json()["keys"]
        call()
        assert checked(team).signing_key["thumbprint"] == newest_key["kid"]
        assert "Records: 3." in stack.run("audit", "verify", "--account", "acme")
        assert "Traceback" not in stack.logs
