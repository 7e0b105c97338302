"""The pages of triggers and of events."""

import json

import httpx
from django.urls import reverse
from playwright.sync_api import expect

from accounts.roles import Role
from hosted.models import Trigger
from tests.harness.services import eventually
from workflows.models import EventWait, ExternalEvent

BUNDLE = """
recipes:
  echo: {compute: "{{ input }}"}
workflows:
  order: {steps: [{id: paid, event: {name: paid, key: "{{ input.order }}"}}]}
"""
ADD = "admin:hosted_trigger_add"


def test_a_schedule_is_written_with_its_next_times_in_view_and_run_now(team, browse):
    team.apply(BUNDLE)
    page = browse(team, Role.EDITOR, reverse(ADD))
    page.get_by_label("Name", exact=True).fill("yearly")
    page.get_by_label("Schedule", exact=True).fill("0 25 1 1 *")
    expect(page.locator("#next-times")).to_contain_text("Bad hour")
    page.get_by_label("Schedule", exact=True).fill("0 2 1 1 *")
    page.get_by_label("Time zone").fill("Europe/Paris")
    expect(page.locator("#next-times li")).to_contain_text(["01-01 02:00:00 CET"] * 5)
    expect(page.get_by_label("Signed as")).to_be_hidden()
    page.get_by_label("Runs", exact=True).select_option("echo")
    page.get_by_label("Input").fill('day: "{{ trigger.time }}"')
    page.get_by_role("button", name="Save").click()
    page.get_by_role("button", name="Run now").click()
    expect(page.locator("#state")).to_have_text("completed")
    entry = {"schedule": "0 2 1 1 *", "timezone": "Europe/Paris", "run": "echo", "input": {"day": "{{ trigger.time }}"}}
    assert Trigger.objects.get().definition == entry


def test_a_webhook_shows_its_deliveries_and_gives_one_to_the_editor(team, browse):
    team.apply(BUNDLE)
    page = browse(team, Role.EDITOR, reverse(ADD))
    page.get_by_label("Name", exact=True).fill("tickets")
    page.get_by_label("Fires").select_option("webhook")
    page.get_by_label("Signed as").select_option("token")
    page.get_by_label("Signing secret").select_option("+")
    page.get_by_label("The new secret").fill("s3cret")
    page.get_by_label("Runs", exact=True).select_option("echo")
    page.get_by_role("button", name="Save").click()

    address = page.text_content("#address")
    body = {"title": "Printer on fire", "labels": ["urgent"], "by": {"id": 7}}
    for secret in ("wrong", "s3cret"):
        httpx.post(address, json=body, headers={"Authorization": f"Bearer {secret}"}, trust_env=False)
    page.reload()
    expect(page.get_by_role("row").last).to_contain_text("Send the trigger's secret")
    page.get_by_role("link", name="Use as sample").click()
    page.get_by_role("button", name="Run the draft").click()
    expect(page.locator("#pane pre.code")).to_have_text(json.dumps(body, indent=2))
    expect(page.get_by_text("Started by tickets")).to_be_visible()


def test_editing_keeps_what_was_not_touched_and_drops_what_no_longer_applies(team, sign_in):
    stored = {"every": 3600, "overlap": True, "if": True, "run": "echo", "input": 0, "enabled": False}
    secret = {"type": "signing_secret", "secret": "s"}
    team.apply(BUNDLE)
    team.apply({"credentials": {"hook": secret}, "triggers": {"one": stored}})
    client = sign_in(team)
    address = reverse("admin:hosted_trigger_edit", args=[Trigger.objects.get().pk])
    form = client.get(address, follow=True).context["form"]
    shown = {field.name: field.value() for field in form if field.value() not in (None, False)}
    assert client.post(address, shown).status_code == 302
    assert Trigger.objects.get().definition == stored

    webhook = {"source": "webhook", "signature": "stripe", "credential": "hook", "enabled": "on", "input": ""}
    event = {"run": "+", "event_name": "paid", "event_key": "{{ request.bdy }}"}
    assert "Did you mean" in client.post(address, shown | webhook | event).context["form"].errors["event_key"][0]
    client.post(address, shown | webhook | event | {"event_key": "{{ request.body.id }}"})
    assert Trigger.objects.values_list("definition", "due_at").get() == (
        {
            "if": True,
            "webhook": {"signature": "stripe", "credential": "hook"},
            "event": {"name": "paid", "key": "{{ request.body.id }}"},
        },
        None,
    )


def test_an_event_is_sent_kept_and_discarded(team, sign_in):
    team.apply(BUNDLE)
    run = team.start("order", {"order": "A-1"})
    eventually(EventWait.objects.exists)
    client = sign_in(team, Role.EDITOR)
    events = reverse("admin:workflows_externalevent_changelist")
    assert "A-1" in client.get(events, follow=True).text
    assert "A-1" not in sign_in(team, Role.VIEWER).get(events, follow=True).text
    assert "key" in client.post(f"{events}add/", {"name": "paid", "key": "x" * 201}).context["form"].errors
    client.post(f"{events}add/", {"name": "paid", "key": "A-1", "value": "amount: 5"})
    assert team.finish(run).output == {"amount": 5}

    client.post(f"{events}add/", {"name": "paid", "key": "A-2"})
    assert "A-2" in client.get(events, {"show": "kept"}, follow=True).text
    client.post(f"{events}{ExternalEvent.objects.get(key='A-2').pk}/remove/")
    assert not ExternalEvent.objects.filter(key="A-2").exists()
