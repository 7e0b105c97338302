"""A channel keeps the heads of the audit chain."""

import pytest
from django.utils import timezone

from accounts import signing_keys
from audit import seal, verification
from audit.models import Checkpoint
from audit.signatures import CheckpointStatement, read_signed
from registry.channel_models import Channel, OutboxMessage
from registry.channels import heads
from tests.harness.channels import add_channel, tried
from tests.harness.services import eventually


def look_now(team):
    seal.seal(team.account)
    Channel.objects.update(heads_due_at=timezone.now())
    heads.queue_due()


def test_a_webhook_gets_each_new_head_signed_and_none_twice(team, receiver):
    add_channel(team, receiver, alerts=["audit_head"])
    team.apply({"recipes": {"echo": {"compute": 1}}, "hosted": {"shop": {"skills": ["echo"]}}})
    team.client("shop").send("Hi")
    eventually(lambda: verification.verify(team.account).records == 1)
    newest = {checkpoint.log: checkpoint.head for checkpoint in Checkpoint.objects.order_by("number")}

    def newest_are_received():
        look_now(team)
        tried(team, OutboxMessage.objects.count())
        details = receiver.requests[-1].json["data"]["details"] if receiver.requests else {}
        return {log: each["head"] for log, each in details.items()} == newest and details

    for log, each in eventually(newest_are_received).items():
        statement = read_signed(CheckpointStatement, each["statement"], signing_keys.latest().current)
        assert (statement.log, statement.head, statement.size) == (log, each["head"], each["size"])
        assert verification.verify(team.account, known_head=each["head"]).intact
    count = OutboxMessage.objects.count()
    look_now(team)
    assert OutboxMessage.objects.count() == count
    team.set(name="Changed")
    look_now(team)
    assert len(tried(team, count + 1)) == count + 1


def test_people_get_the_heads_unasked_and_at_most_hourly(team, smtp):
    seal.seal(team.account)
    team.apply({"channels": {"evidence": {"type": "email", "to": ["audit@example.com"], "alerts": ["audit_head"]}}})
    [mail] = smtp.about(team, 1)
    head = mail.get_content().splitlines()[0].split()[-1]
    assert Checkpoint.objects.get(head=head).log == "changes"
    assert (Channel.objects.get().heads_due_at - timezone.now()).total_seconds() == pytest.approx(3600, abs=60)


def test_heads_do_not_pile_up_behind_a_channel_that_is_down(team, make_server):
    seal.seal(team.account)
    add_channel(team, make_server(lambda request: (503, b"Down")), alerts=["audit_head"])
    look_now(team)
    tried(team)
    team.set(name="Changed")
    look_now(team)
    assert OutboxMessage.objects.count() == 1
