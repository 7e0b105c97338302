import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from uuid import uuid4

import pytest
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.utils import timezone

from audit.models import Change
from plumbing.database import releasing_connection
from plumbing.errors import Conflict
from registry.channel_models import Channel, OutboxMessage, Topic
from registry.channels import outbox, sending
from registry.channels.notices import Notice
from tests.harness.channels import add_channel, tried
from tests.harness.services import eventually
from tests.workflows.building import in_turn


@transaction.atomic
def queue(team, *texts, channel="ops", **columns):
    for text in texts:
        message = outbox.new_message(team.account, Topic.NOTIFY, Notice("Subject", text), channel=channel, **columns)
        message.save()


def texts(receiver):
    return [request.json["data"]["message"] for request in receiver.requests]


def delivered(count):
    eventually(lambda: OutboxMessage.objects.filter(state="delivered").count() == count)


def test_several_senders_deliver_each_message_once(team, receiver):
    add_channel(team, receiver)
    queue(team, *map(str, range(20)))
    with ThreadPoolExecutor(4) as senders:
        list(senders.map(releasing_connection()(sending.send_now), [team.account] * 4))
    delivered(20)
    assert sorted(map(int, texts(receiver))) == list(range(20))


def test_a_channel_that_hangs_delays_no_other_and_gets_its_messages_in_order(team, receiver, make_server):
    released = threading.Event()
    slow = make_server(lambda request: released.wait(30) and b"ok")
    add_channel(team, slow, name="slow")
    add_channel(team, receiver)
    queue(team, "1", "2", "3", channel="slow")
    eventually(lambda: slow.requests)
    queue(team, "quick")
    delivered(1)
    assert (texts(slow), texts(receiver)) == (["1"], ["quick"])
    released.set()
    delivered(4)
    assert texts(slow) == ["1", "2", "3"]


def test_a_rate_limit_pauses_the_whole_channel(team, make_server):
    limited = make_server(in_turn((429, b"", {"Retry-After": "600"}), b"ok"))
    add_channel(team, limited)
    queue(team, "1", "2", "3")
    eventually(lambda: OutboxMessage.objects.filter(due_at__gt=timezone.now() + timedelta(seconds=590)).count() == 3)
    assert texts(limited) == ["1"]


def test_pauses_grow_and_a_message_is_given_up_in_the_end(team, make_server):
    add_channel(team, make_server(lambda request: (503, b"Down")))
    queue(team, "fifth", attempts=4)
    queue(team, "last", attempts=sending.MAX_ATTEMPTS - 1)
    fifth, last = tried(team, 2)
    assert (fifth.state, last.state, last.due_at, last.error) == ("retrying", "failed", None, "HTTP 503: Down")
    assert 16 <= (fifth.due_at - fifth.tried_at).total_seconds() < 32


def test_a_message_whose_worker_died_is_sent_once_its_lease_ends(team, receiver):
    add_channel(team, receiver)
    began = time.monotonic()
    queue(team, "Hello", state="sending", attempts=1, due_at=timezone.now() + timedelta(seconds=0.7))
    delivered(1)
    assert time.monotonic() - began > 0.7
    assert texts(receiver) == ["Hello"]


def test_a_builder_retries_what_has_failed_and_that_is_logged(team, receiver):
    queue(team, "1", "2")
    first, _ = tried(team, 2)
    assert (first.state, first.error) == ("failed", "The account has no channel named ops.")
    add_channel(team, receiver)
    with pytest.raises(PermissionDenied):
        outbox.retry(team.actor("approver"), first)
    outbox.retry(team.actor("editor"), first)
    assert outbox.retry_channel(team.actor("editor"), Channel.objects.get()) == 1
    tried(team, 2)
    assert sorted(texts(receiver)) == ["1", "2"]
    with pytest.raises(Conflict, match="this one is delivered"):
        outbox.retry(team.owner, first)
    logged = Change.objects.filter(action="retried").order_by("pk").values_list("kind", "name")
    assert list(logged) == [("message", str(first.pk)), ("channel", "ops")]


def test_ended_messages_go_after_30_days_or_with_the_accounts_retention(team, make_team):
    def ago(days):
        return timezone.now() - timedelta(days=days)

    other = make_team()
    for each in (team, other):
        queue(each, "old", state="failed", due_at=None, created_at=ago(31))
        queue(each, "recent", state="delivered", due_at=None, created_at=ago(3))
        queue(each, "unsent", state="retrying", due_at=ago(-1), created_at=ago(31))
    outbox.delete_old([(other.account, ago(2))])
    assert set(OutboxMessage.objects.values_list("text", flat=True)) == {"recent", "unsent"}
    with other.scope():
        assert set(OutboxMessage.objects.values_list("text", flat=True)) == {"unsent"}


def test_adding_an_id_again_adds_nothing(team, receiver):
    add_channel(team, receiver)
    message_id = uuid4()
    for _ in range(2):
        outbox.add(team.account, "ops", Topic.NOTIFY, Notice("Subject", "Once"), message_id)
        tried(team)
    assert texts(receiver) == ["Once"]
