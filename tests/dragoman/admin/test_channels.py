"""Channels, the outbox, and the links that messages hold, as people meet them in the admin."""

import re

import pytest
from django.test import Client
from django.urls import reverse
from playwright.sync_api import expect

from accounts.roles import Role
from dragoman import tenants
from registry.channel_models import Channel, OutboxMessage
from registry.models import Credential
from tests.dragoman.admin.conftest import PASSWORD, member
from tests.dragoman.admin.editing import stored
from tests.harness.channels import SECRET_PATH, SIGNING_SECRET, add_channel, notify
from tests.harness.services import eventually
from tests.workflows.building import define, in_turn


def url(name, *arguments):
    return reverse(f"admin:{name}", args=arguments)


def click(page, button):
    page.get_by_role("button", name=button, exact=True).click()


def test_a_slack_channel_is_added_tested_and_its_failed_message_retried(team, browse, make_server):
    slack = make_server(in_turn((404, b"no_service"), b"ok", (403, b"action_prohibited"), b"ok"))
    page = browse(team, Role.EDITOR, url("registry_channel_add"))
    page.get_by_label("Name", exact=True).fill("ops")
    expect(page.get_by_label("To", exact=True)).to_be_hidden()
    page.get_by_label("The credential's name").fill("ops-url")
    page.get_by_label("Secret", exact=True).fill(slack.url + SECRET_PATH)
    page.get_by_label("A run fails").check()
    click(page, "Save")
    click(page, "Send a test")
    assert Channel.objects.get().definition == {"type": "slack", "credential": "ops-url", "alerts": ["run_failed"]}
    expect(page.get_by_text("The test failed. HTTP 404: no_service")).to_be_visible()
    click(page, "Send a test")
    expect(page.get_by_text("The test is delivered.")).to_be_visible()
    assert SECRET_PATH not in page.content()

    message = notify(team)
    page.goto(url("workflows_run_change", message.run_id) + "?step=tell")
    expect(page.get_by_role("link", name="Message to ops")).to_be_visible()
    page.goto(url("index"))
    page.get_by_role("link", name="See why").click()
    page.locator(f"a[href*='{message.pk}']").click()
    expect(page.get_by_text("HTTP 403: action_prohibited")).to_be_visible()
    click(page, "Try again now")
    eventually(OutboxMessage.objects.filter(pk=message.pk, state="delivered").exists)


def test_the_form_keeps_only_what_the_chosen_type_takes(team, sign_in, receiver):
    client = sign_in(team, Role.EDITOR)
    posted = {"name": "ops", "url": receiver.url, "to": "a@example.com\r\nb@example.com", "credential": "+"}
    posted |= {"new-name": "signing", "new-secret": SIGNING_SECRET}
    client.post(url("registry_channel_add"), posted | {"type": "email"})
    channel = Channel.objects.get()
    assert channel.definition == {"type": "email", "to": ["a@example.com", "b@example.com"]}
    assert not Credential.objects.exists()

    edit = url("registry_channel_edit", channel.pk)
    assert "must start with http" in client.post(edit, posted | {"type": "slack"}).text
    client.post(edit, posted | {"type": "webhook"})
    assert Channel.objects.get().definition == {"type": "webhook", "url": receiver.url, "credential": "signing"}
    assert Credential.objects.get().spec.type == "signing_secret"


def test_the_editor_offers_the_accounts_channels(team, receiver, edit):
    add_channel(team, receiver)
    editor = edit("quote")
    editor.add_step("Notify", "tell")
    expect(editor.page.get_by_text("Choose a channel.").first).to_be_visible()
    editor.field("Channel").select_option("ops")
    editor.field("Message").fill("Quoted")
    expect(editor.page.locator(".flow-node[data-step=tell]")).to_contain_text("ops")
    editor.add_step("Approval", "sign")
    editor.field("Also tell this channel").select_option("ops")
    editor.click("Add an item to Only these members decide")
    editor.field("Only these members decide 1").fill("ana@example.com")
    steps = [
        {"id": "tell", "notify": {"channel": "ops", "message": "Quoted"}},
        {"id": "sign", "approval": {"message": "", "channel": "ops", "to": ["ana@example.com"]}},
    ]
    eventually(lambda: (stored("quote").draft or {}).get("steps", [])[-2:] == steps)


def test_an_approvals_link_opens_on_the_decision_after_signing_in(team, browse, smtp):
    ana = member(team, Role.APPROVER)
    define(team, {"id": "sign", "approval": {"message": "Refund 40?", "to": [ana.email]}})
    run = team.start("flow")
    link = smtp.about(team, 1)[0].get_content().split()[-1]
    owners_page = browse(team, at=link)
    expect(owners_page.get_by_text(f"It waits for {ana.email}.")).to_be_visible()
    expect(owners_page.get_by_role("button", name="Approve")).to_have_count(0)

    page = browse(None, at=link)
    page.get_by_label("Email").fill(ana.email)
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    click(page, "Approve")
    assert team.finish(run).output["by"] == ana.email


def test_an_invitation_is_mailed_and_its_link_is_shown_to_nobody_else(team, sign_in, smtp):
    owner = sign_in(team)
    invited = owner.post(url("accounts_member_invite"), {"email": "guest@example.com", "role": "editor"})
    assert "This link is being mailed to guest@example.com." in invited.text
    [mail] = smtp.about(team, 1)
    link = mail.get_content().split()[-1]
    secret = re.fullmatch(rf"{team.url}/admin/invitation/(\w+)/", link)[1]
    assert (mail.recipients, tenants.find_invitation(secret).role) == (["guest@example.com"], "editor")
    assert Client().get(link).status_code == 200

    message = eventually(OutboxMessage.objects.filter(state="delivered").first)
    assert (message.secret_link, secret in str(vars(message))) == ("", False)
    page = url("registry_outboxmessage_change", message.pk)
    assert "guest@example.com" in owner.get(page).text
    assert sign_in(team, Role.EDITOR).get(page).status_code == 404


@pytest.mark.parametrize("backend", ["dummy", "smtp"])
def test_an_invitation_that_is_not_delivered_leaves_no_readable_link(team, smtp, settings, backend):
    settings.EMAIL_BACKEND = f"django.core.mail.backends.{backend}.EmailBackend"
    smtp.refusals["guest@example.com"] = "451 Try later"
    secret = tenants.invite(team.owner, "guest@example.com", "viewer")
    assert OutboxMessage.objects.count() == (1 if backend == "smtp" else 0)
    assert secret not in str(list(OutboxMessage.objects.values()))
