"""The switch, the rest and the queue of a target, and the switch of a hosted agent, in the admin and the API."""

import pytest
from django.urls import reverse
from django.utils.html import strip_tags
from playwright.sync_api import expect

from accounts.roles import Role
from audit.models import Change
from hosted.models import HostedAgent
from registry.models import Agent, LanguageModel
from tests.dragoman.admin.test_every_page import AXE, check, submit
from tests.dragoman.api.conftest import make_api  # noqa: F401
from tests.harness.agents import task
from tests.harness.services import Missing, eventually
from tests.hosted.conftest import status
from tests.workflows.building import define, parked

CALL = {"id": "call", "agent": "peer", "text": "pay"}


def page_of(target, name="change"):
    return reverse(f"admin:registry_{target._meta.model_name}_{name}", args=[target.pk])


@pytest.fixture
def rested(team, make_agent):
    agent = make_agent(lambda _: (503, b"out of order"))
    define(team, CALL, agent=agent)
    for _ in range(5):
        team.run("flow")
    return Agent.objects.get()


def test_a_member_ends_a_rest_and_pulls_the_switch(team, rested, browse):
    if not AXE.exists():
        raise Missing("axe-core is not installed: run scripts/check")
    page = browse(team, Role.EDITOR)
    page.get_by_text("kept failing, and is resting").get_by_role("link").click()
    expect(page.get_by_text("Last error: HTTP 503: out of order")).to_be_visible()
    check(page)
    submit(page, "End the rest")
    assert team.run("flow").error_code == "unavailable"

    submit(page, "Switch off")
    check(page)
    assert team.run("flow").error_code == "disabled"
    change = Change.objects.latest("pk")
    assert (change.actor, change.after["enabled"]) == (team.actor(Role.EDITOR).name, False)
    submit(page, "Switch on")
    assert "enabled" not in Agent.objects.get().definition


def test_a_viewer_sees_the_rest_but_not_the_agents_words(team, rested, sign_in):
    text = sign_in(team, Role.VIEWER).get(page_of(rested), follow=True).text
    assert "has been resting since" in text
    assert "out of order" not in text
    assert "Switch off" not in text


def test_the_form_sets_the_fallback_and_the_limit_and_keeps_the_switch(team, sign_in):
    entry = {"base_url": "http://127.0.0.1:9/v1", "model": "small"}
    team.apply({"models": {"main": entry | {"enabled": False}, "spare": entry}})
    main, spare = LanguageModel.objects.all()
    client = sign_in(team)
    client.post(page_of(main, "edit"), entry | {"fallback": "spare", "max_concurrent": "3"})
    main.refresh_from_db()
    assert main.definition == entry | {"enabled": False, "fallback": "spare", "max_concurrent": 3}
    assert "in a circle" in client.post(page_of(spare, "edit"), entry | {"fallback": "main"}).text
    assert "main (as its fallback)" in client.get(page_of(spare), follow=True).text


def test_the_pages_show_a_queue(team, make_agent, sign_in):
    agent = make_agent(lambda _: task("working"))
    define(team, CALL, agent=agent)
    team.apply({"agents": {"peer": {"card": agent.url, "max_concurrent": 1}}})
    team.start("flow")
    eventually(lambda: agent.messages)
    queued = parked(team.start("flow"))
    client = sign_in(team)
    assert "1 of at most 1, and 1 queued" in client.get(page_of(Agent.objects.get()), follow=True).text
    run_page = reverse("admin:workflows_run_change", args=[queued.pk], query={"step": "call"})
    assert "It is queued" in client.get(run_page, follow=True).text
    agent.script = lambda _: task("completed")
    agent.tasks = dict.fromkeys(agent.tasks, task("completed"))
    assert team.finish(queued).state == "completed"


def test_the_api(team, rested, make_api):  # noqa: F811
    api = make_api(team)
    assert api.ok("GET", "agents/peer/")["resting"]
    assert not api.ok("POST", "agents/peer/end-rest/")["resting"]
    api.refused(409, "POST", "agents/peer/end-rest/")
    assert api.ok("POST", "agents/peer/disable/")["definition"]["enabled"] is False
    assert team.run("flow").error_code == "disabled"
    assert "enabled" not in api.ok("POST", "agents/peer/enable/")["definition"]


def test_a_hosted_agent_has_the_switch_too(team, make_agent, make_api, sign_in):  # noqa: F811
    entry = {"agent": "peer", "callers": {"acme": {"rate_limit": "100/s"}}}
    team.apply({"agents": {"peer": {"card": make_agent().url}}, "hosted": {"front": entry}})
    caller = team.client("front", "acme")
    api = make_api(team)
    assert api.ok("POST", "hosted/front/disable/")["definition"] == entry | {"enabled": False}
    assert status(caller) == 503
    assert api.ok("POST", "hosted/front/enable/")["definition"] == entry
    assert status(caller) == 200

    switch_url = reverse("admin:hosted_hostedagent_switch", args=[HostedAgent.objects.get().pk])
    assert sign_in(team, Role.VIEWER).post(switch_url, {"switch": "off"}).status_code == 403
    assert "Switch on" in sign_in(team, Role.EDITOR).post(switch_url, {"switch": "off"}, follow=True).text
    assert status(caller) == 503

    viewer = sign_in(team, Role.VIEWER)
    assert "A hosted agent is switched off" in viewer.get(reverse("admin:index"), follow=True).text
    api.ok("POST", "hosted/front/enable/")
    assert "is switched off" not in viewer.get(reverse("admin:index"), follow=True).text


def test_home_says_how_many_more_are_switched_off_than_it_shows(team, make_agent, sign_in):
    card = make_agent().url
    agents = {f"peer-{number}": {"card": card, "enabled": False} for number in range(8)}
    hosted = {f"front-{number}": {"agent": "peer-0", "enabled": False} for number in range(9)}
    team.apply({"agents": agents, "hosted": hosted})
    html = sign_in(team, Role.VIEWER).get(reverse("admin:index"), follow=True).text
    text = " ".join(strip_tags(html).split())
    assert "2 more are resting or switched off." in text
    assert "refuse new messages: front-0, front-1, front-2, front-3, front-4, front-5 and 3 more." in text
    assert "Make the first call" not in text
    assert "Publish another agent" in text
