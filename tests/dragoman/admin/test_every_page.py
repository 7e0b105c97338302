"""Every page of the admin, with the longest names, is accessible and fits the screen of a laptop and of a phone."""

import pytest
from django.contrib.auth.models import User
from django.urls import reverse
from playwright.sync_api import expect

from audit import seal
from audit.models import Invocation
from dragoman import tenants
from hosted.models import HostedAgent
from registry.models import Agent
from tests.dragoman.admin.walking import World, routes
from tests.harness.services import Missing
from tests.harness.stack import ROOT
from workflows.models import Definition

AXE = ROOT / "node_modules" / "axe-core" / "axe.min.js"
LONG_WORD = "unbroken" * 6
SCREENS = {
    "laptop": {"viewport": {"width": 1280, "height": 800}, "color_scheme": "light"},
    "phone": {"viewport": {"width": 390, "height": 800}, "color_scheme": "dark"},
}
SERIOUS_VIOLATIONS = """async () => {
  const { violations } = await axe.run({ resultTypes: ["violations"], preload: false });
  return violations
    .filter(({ impact }) => impact === "serious" || impact === "critical")
    .flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.target} ${node.failureSummary}`));
}"""
TOO_WIDE = """() => [...document.querySelectorAll("html, .card, :has(> table)")]
  .filter((element) => element.scrollWidth > element.clientWidth + 1)
  .map((element) => `too wide: ${element.tagName} ${element.id} ${element.className}`)"""


@pytest.fixture
def peer(make_agent):
    return make_agent()


@pytest.fixture
def world(team, peer):
    world = World(team, peer, LONG_WORD)
    seal.seal(team.account)
    return world


@pytest.fixture(params=SCREENS)
def page(request, team, browse):
    """The page of the operator, who may open everything."""
    page = browse(team, **SCREENS[request.param])
    User.objects.filter(username=team.owner.name).update(is_superuser=True)
    return page


def faults_of(page):
    """What is wrong with the page that is open, each with the page's address."""
    if not AXE.exists():
        raise Missing("axe-core is not installed: run scripts/check")
    page.wait_for_function("document.fonts.status === 'loaded' && !document.querySelector('html[x-cloak]')")
    page.evaluate(AXE.read_text())
    return [f"{page.url} {fault}" for fault in page.evaluate(SERIOUS_VIOLATIONS) + page.evaluate(TOO_WIDE)]


def check(page):
    faults = faults_of(page)
    assert not faults, "\n".join(faults)


def go_to(page, name, *arguments, **query):
    page.goto(reverse(f"admin:{name}", args=arguments, query=query))


def submit(page, button):
    with page.expect_navigation():
        page.get_by_role("button", name=button, exact=True).click()


def addresses_of_pages(page, world):
    """Every address of the admin that answers a GET with a page, and not with a download or a redirect."""
    for route in routes():
        if route.pattern.startswith("/admin/") and "GET" in route.methods:
            address = route.path(world)
            reply = page.request.get(address, max_redirects=0)
            assert reply.status < 500, address
            if reply.ok and reply.headers["content-type"].startswith("text/html"):
                yield address


def test_every_page(world, page):
    addresses = list(addresses_of_pages(page, world))
    assert len(addresses) > 40
    faults = []
    for address in addresses:
        page.goto(address)
        faults += faults_of(page)
    assert not faults, "\n".join(faults)


# The pages below take more than an address to reach.


def test_an_import_errors_and_signing_in(team, page, console_errors):
    go_to(page, "accounts_account_import_bundle")
    bundle = f"recipes: {{{LONG_WORD}: {{compute: 2}}}}".encode()
    page.set_input_files("#bundle", {"name": "a.yaml", "mimeType": "application/yaml", "buffer": bundle})
    page.get_by_role("button", name="Show the changes").click()
    expect(page.get_by_text("+compute: 2")).to_be_visible()
    check(page)

    go_to(page, "audit_change_change", 0)
    check(page)
    page.goto("/nowhere/")
    check(page)
    console_errors[:] = [error for error in console_errors if "404" not in error]

    page.context.clear_cookies()
    go_to(page, "login")
    check(page)
    go_to(page, "invitation", tenants.invite(team.owner, "guest@example.com", "viewer"))
    check(page)


def test_a_new_key_webhooks_an_exchange_and_a_held_card(team, world, page, peer, make_server):
    hosted = HostedAgent.objects.get()
    go_to(page, "hosted_hostedagent_change", hosted.pk)
    submit(page, "Create a key")
    check(page)

    team.set(webhook_networks=["127.0.0.0/8"])
    hook = {"taskId": world.task, "url": make_server(lambda request: {}).url}
    world.rpc.call("CreateTaskPushNotificationConfig", hook)
    go_to(page, "hosted_hostedagent_deliveries", hosted.pk)
    check(page)

    go_to(page, "audit_invocation_change", world.objects[Invocation].pk)
    submit(page, "Open the exact exchange")
    check(page)

    go_to(page, "registry_agent_add")
    page.get_by_label("The agent's address").fill(peer.url)
    submit(page, "Look")
    check(page)

    peer.card["supportedInterfaces"][0]["url"] = make_server(lambda request: {}).url
    go_to(page, "registry_agent_change", Agent.objects.get().pk)
    submit(page, "Check now")
    expect(page.get_by_role("button", name="Accept")).to_be_visible()
    check(page)


def test_a_failed_run_and_a_question(team, page, make_server):
    refusing = make_server(lambda request: (429, {}))
    call = {"id": LONG_WORD, "recipe": "refused", "retry": {"attempts": 2, "backoff": "1ms"}}
    schema = {"type": "object", "properties": {LONG_WORD: {"type": "integer"}, "gift": {"type": "boolean"}}}
    held = {"id": f"{LONG_WORD}_held", "set": 1, "undo": [{"id": f"{LONG_WORD}_undo", "set": 0}]}
    workflows = {
        "fails": {"steps": [held, {"id": "each", "for_each": {"items": [1, 2], "steps": [call]}}]},
        "asks": {"steps": [{"id": "which", "ask": {"message": "Which order?", "schema": schema}}]},
    }
    team.apply({"recipes": {"refused": {"http": {"base_url": refusing.url}}}, "workflows": workflows})
    failed = team.run("fails")
    for step in ("each", f"each/0/{LONG_WORD}"):
        go_to(page, "workflows_run_change", failed.pk, step=step)
        check(page)
    go_to(page, "workflows_workflow_save_test", failed.pk)
    expect(page.get_by_label("The test")).to_be_visible()
    check(page)
    go_to(page, "index")
    check(page)

    go_to(page, "workflows_run_change", team.start("asks").pk)
    expect(page.get_by_role("button", name="Answer")).to_be_visible()
    check(page)


def test_a_draft_and_a_conversation(world, page):
    workflow = Definition.objects.get(name=world.name)
    test = {"name": LONG_WORD, "mocks": {"call": {"text": LONG_WORD}}, "steps": {"call": {"status": "completed"}}}
    workflow.draft = workflow.definition | {"description": "Changed", "tests": [test]}
    workflow.save()
    go_to(page, "workflows_workflow_release", workflow.pk)
    expect(page.locator("#tests")).to_contain_text("has no mock")
    check(page)

    go_to(page, "workflows_workflow_change", workflow.pk, test=1)
    expect(page.get_by_role("button", name="Add a mock for review")).to_be_visible()
    check(page)
    page.locator(".flow-node[data-step=call]").click()
    check(page)
    for tab in ("Test run", "YAML"):
        page.get_by_role("tab", name=tab).click()
        check(page)

    go_to(page, "workflows_run_playground", agent=world.name)
    page.get_by_label("Show the wire messages").check()
    page.get_by_label("Message", exact=True).fill(LONG_WORD)
    page.get_by_role("button", name="Send").click()
    page.locator("summary", has_text="Call to").click()
    check(page)
