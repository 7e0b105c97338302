"""Who is told of an inbox item, who may decide it, and the reminders."""

import time

import pytest
from django.core.exceptions import PermissionDenied

from accounts.roles import Actor, Role
from dragoman import tenants
from plumbing.errors import Invalid
from registry.channel_models import OutboxMessage
from tests.harness.channels import add_channel, tried
from tests.harness.services import eventually
from tests.workflows.building import define, outbound, parked
from workflows.engine import announcements
from workflows.models import Step
from workflows.runs import actions, inbox


def approval(**more):
    return {"id": "sign", "approval": {"message": "Refund 40?", **more}}


@pytest.fixture
def people(team):
    """A member of each role, and a second approver, Ana."""
    actors = {role: team.actor(role) for role in ("owner", "approver", "editor", "viewer")}
    actors["ana"] = Actor(team.account, f"ana@{team.slug}.example", Role.APPROVER)
    for actor in actors.values():
        tenants.set_member(team.operator, tenants.get_or_create_user(actor.name), actor.role)
    return actors


def names(people, *keys):
    return sorted(people[key].name for key in keys)


@pytest.mark.parametrize(
    ("step", "subject", "told"),
    [
        (approval(), "Approval for flow", ["owner", "approver", "ana"]),
        (approval(role="owner"), "Approval for flow", ["owner"]),
        ({"id": "q", "ask": {"message": "Refund 40?"}}, "Question for flow", ["owner", "approver", "ana", "editor"]),
    ],
)
def test_an_item_is_mailed_to_those_who_may_decide_it(team, people, smtp, step, subject, told):
    define(team, step)
    team.start("flow")
    [item] = team.inbox()
    [mail] = smtp.about(team, 1)
    assert (mail.recipients, mail["Subject"]) == (names(people, *told), f"[{team.slug}] {subject}")
    assert mail.get_content() == f"Refund 40?\n\n{team.url}/admin/@{team.slug}/workflows/inboxitem/{item.pk}/change/\n"


def test_without_a_mail_server_no_mail_is_left_in_the_outbox(team, people, settings):
    settings.EMAIL_BACKEND = "django.core.mail.backends.dummy.EmailBackend"
    define(team, approval())
    team.start("flow")
    team.inbox()
    eventually(lambda: not OutboxMessage.objects.exists())


def test_only_those_who_are_named_and_have_the_role_are_told_and_decide(team, people, smtp):
    define(team, approval(to=["{{ input.manager }}", people["editor"].name, "stranger@example.com"]))
    run = team.start("flow", {"manager": people["ana"].name.upper()})
    [item] = team.inbox()
    assert smtp.about(team, 1)[0].recipients == names(people, "ana")
    for actor in (people["approver"], people["owner"], people["editor"], team.operator):
        for decide in (inbox.approve, inbox.reject):
            with pytest.raises(PermissionDenied):
                decide(actor, item)
    inbox.approve(people["ana"], item)
    assert team.finish(run).output["by"] == people["ana"].name


def test_the_owners_hear_of_an_approval_that_nobody_can_decide(team, people, smtp):
    define(team, approval(to="left@example.com"))
    team.start("flow")
    [mail] = smtp.about(team, 1)
    assert mail.recipients == names(people, "owner")
    assert mail.get_content().startswith("Nobody can decide this approval. It names left@example.com,")


@pytest.mark.parametrize("to", [[], "", "Ana", ["ana@example.com", "bob"]])
def test_a_written_list_must_name_someone(team, to):
    with pytest.raises(Invalid, match=r"approval\.to"):
        define(team, approval(to=to))


@pytest.mark.parametrize("to", [None, [], "", [None], {"email": "ana@example.com"}, 7])
def test_a_computed_list_that_names_nobody_fails_the_step(team, to):
    define(team, approval(to="{{ input.to }}"))
    assert team.run("flow", {"to": to}).error_code == "invalid_input"


def test_the_named_channel_and_the_alerts_channels_are_each_told_once(team, receiver):
    add_channel(team, receiver, alerts=["approval_waiting"])
    add_channel(team, receiver, name="all", alerts=["approval_waiting"])
    define(team, approval(channel="ops"))
    run = parked(team.start("flow"))
    [item] = team.inbox()
    messages = tried(team, 2)
    assert sorted((each.channel, each.topic) for each in messages) == [("all", "approval_waiting"), ("ops", "approval")]
    for request in receiver.requests:
        assert request.json["data"]["message"] == "Refund 40?"
        assert request.json["data"]["link"].endswith(f"/workflows/inboxitem/{item.pk}/change/")
    assert team.steps(run) == {"sign": "waiting"}
    inbox.approve(team.owner, item)
    assert team.finish(run).state == "completed"
    assert (outbound("agent", "status"), OutboxMessage.objects.count()) == ([("ops", "completed")], 2)


def test_reminders_are_planned_for_half_time_and_for_the_last_tenth(team):
    define(team, approval(expires="100h"))
    run = parked(team.start("flow"))
    hours = [(moment - time.time()) / 3600 for moment in Step.objects.get().memo["announce_at"]]
    assert hours == pytest.approx([50, 90], abs=0.1)
    assert (run.due_at - time.time()) / 3600 == pytest.approx(50, abs=0.1)


def test_a_reminder_goes_to_everyone_who_was_told(team, people, receiver, smtp, monkeypatch):
    monkeypatch.setattr(announcements, "REMINDERS", (1 / 3600,))
    add_channel(team, receiver)
    define(team, approval(channel="ops", expires="1h", to=[people["ana"].name]))
    run = team.start("flow")
    [item] = team.inbox()
    mails = smtp.about(team, 2)
    eventually(lambda: OutboxMessage.objects.filter(state="delivered").count() == 4)
    subjects = [message.subject for message in OutboxMessage.objects.order_by("created_at")]
    assert subjects == ["Approval for flow"] * 2 + ["Reminder: Approval for flow"] * 2
    for mail in mails:
        assert mail.recipients == names(people, "ana")
        assert f"It lapses on {item.expires_at:%Y-%m-%d at %H:%M} UTC.\n\n" in mail.get_content()
        assert str(item.pk) in mail.get_content()
    inbox.approve(people["ana"], item)
    assert team.finish(run).state == "completed"


@pytest.mark.parametrize("closing_it", ["approve", "cancel"])
def test_an_undelivered_message_is_withdrawn_when_its_item_closes(team, make_server, closing_it):
    add_channel(team, make_server(lambda request: (503, b"Down")))
    define(team, approval(channel="ops", expires="1h"))
    run = team.start("flow")
    [item] = team.inbox()
    tried(team)
    if closing_it == "approve":
        inbox.approve(team.owner, item)
    else:
        actions.cancel_run(team.owner, run)
    team.finish(run)
    assert list(OutboxMessage.objects.values_list("state", "due_at")) == [("withdrawn", None)]
