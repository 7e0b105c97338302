"""An erasure leaves the seal intact, and tampering cannot pass for one."""

import json
from datetime import timedelta

import pytest
from django.utils import timezone

from accounts import signing_keys
from accounts.encryption import encrypt
from accounts.installation import signing_key
from audit import digests, erasures, export, retention, verification
from audit.key_rotation import rotate_signing_key
from audit.logs import INVOCATION_LOG
from audit.models import Change, Invocation
from audit.offline import verify_export
from tests.audit.conftest import audit, record  # noqa: F401 (fixtures)
from tests.dragoman.erasure.conftest import erase, faults, verdicts
from tests.dragoman.erasure.dumps import ADDRESS

BLANK = {"input_preview": "", "request": "", "response": "", "salt": ""}


@pytest.fixture
def calls(team, record):  # noqa: F811
    """Three sealed calls: one with the address in its content, one with it in a sealed field, and one without."""
    made = {
        "content": record(input_preview=ADDRESS, exchange=b"a request"),
        "field": record(message_id=ADDRESS),
        "other": record(),
    }
    assert verification.verify(team.account).intact
    return {name: Invocation.objects.filter(pk=call.pk) for name, call in made.items()}


def is_named_everywhere(team, call):
    online, of_calls, _ = verdicts(team)
    name = f"record {call.get().pk} "
    return all(any(name in fault and "altered" in fault for fault in each.faults) for each in (online, of_calls))


def test_the_chain_keeps_its_head_and_says_what_was_erased(team, calls, audit):  # noqa: F811
    head = verification.verify(team.account).head
    change = erase(team, containing=ADDRESS).change
    assert f"Erased: 2, of which 1 lost sealed fields. Head: {head}" in audit("verify", "--head", head)
    lines = audit("export").splitlines()
    offline = verify_export(lines, signing_key(), head)
    assert (offline.faults, offline.erased, offline.erased_fields) == ([], 2, 1)

    content, field, other = map(json.loads, lines)
    assert content["erasure"] == field["erasure"] == change and "erasure" not in other
    assert content["erased_digest"] == content["digest"]
    # With the salted digest of its previews, the chain's digest would confirm a guess at the field.
    assert digests.INVOCATIONS.digest(field | {"message_id": ADDRESS}, 1) != field["digest"]


@pytest.mark.parametrize("name", ["content", "field"])
@pytest.mark.parametrize(
    "columns",
    [{"status": "failed"}, {"input_preview": "forged"}, {"erasure": 1}, {"erasure": None}, {"erasure_tag": ""}],
    ids=str,
)
def test_an_erased_record_that_is_altered_is_named(team, calls, name, columns):
    erase(team, containing=ADDRESS)
    calls[name].update(**columns)
    assert is_named_everywhere(team, calls[name])


def test_an_exchange_cannot_be_added_to_an_erased_record(team, calls):
    erase(team, containing=ADDRESS)
    calls["content"].update(request=encrypt(b"forged", team.account.pk))
    assert is_named_everywhere(team, calls["content"])


def test_an_erasure_cannot_be_forged_with_another_records_tag(team, calls):
    erase(team, containing=ADDRESS)
    calls["other"].update(**BLANK, **calls["content"].values("erasure", "erasure_tag").get())
    assert is_named_everywhere(team, calls["other"])


def test_an_erasure_cannot_be_forged_in_an_export(team, calls):
    lines = [json.loads(line) for line in export.lines(Invocation.objects.all(), "jsonl")]
    lines[1] |= {"input_preview": "", "salt": "", "status": "failed", "erasure": 1}
    lines[1]["erased_digest"] = digests.INVOCATIONS.digest(lines[1], 1)
    assert not verify_export(map(json.dumps, lines), signing_key()).intact


@pytest.mark.parametrize("columns", [{"status": "failed"}, {"output_preview": "forged"}], ids=str)
def test_an_erasure_does_not_hide_earlier_tampering(team, calls, columns):
    calls["field"].update(**columns)
    erase(team, containing=ADDRESS)
    assert calls["field"].get().message_id == ""
    assert is_named_everywhere(team, calls["field"])


def test_an_erased_change_that_is_altered_is_named(team):
    team.apply({"recipes": {"echo": {"compute": "{{ input }}", "tests": [{"input": ADDRESS, "expect": ADDRESS}]}}})
    erase(team, containing=ADDRESS)
    assert faults(team) == []
    change = Change.objects.get(name="echo")
    Change.objects.filter(pk=change.pk).update(actor="eve")
    assert [f"change {change.pk} " in fault for fault in faults(team)] == [True, True]


def test_a_record_can_be_purged_and_erased_in_any_order_and_twice(team, calls, record):  # noqa: F811
    erase(team, containing=ADDRESS)
    record(person="ada (u1)", user_agent="a browser", task_id="her-task")
    verification.verify(team.account)
    retention.purge_payloads(team.account, timezone.now())
    erase(team, person="u1")
    erase(team, containing="her-task")
    assert not Invocation.objects.exclude(person="", user_agent="", task_id="").exists()
    assert faults(team) == []


def test_only_the_current_key_vouches_for_an_erasure(team, calls):
    erase(team, containing=ADDRESS)
    old_key = signing_keys.latest().current
    rotate_signing_key("test", timedelta(0))
    assert faults(team) == []

    calls["field"].update(status="failed")
    [forged] = INVOCATION_LOG.read_erased([calls["field"].get().pk])
    calls["field"].update(erasure_tag=erasures._tag(team.account.pk, INVOCATION_LOG, forged, old_key))
    assert is_named_everywhere(team, calls["field"])
