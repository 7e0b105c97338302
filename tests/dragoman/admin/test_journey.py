"""A team's whole job, with clicks and typing alone."""

from playwright.sync_api import expect

from tests.dragoman.admin.conftest import PASSWORD, member
from tests.dragoman.admin.editing import Editor
from tests.harness.rpc import Rpc
from tests.harness.sdk_agent import SdkAgent
from tests.harness.services import eventually


def register(user, agent):
    user.click("Connections", "link")
    user.page.locator("a[href*='/registry/agent/add/']:visible").first.click()
    user.field("The agent's address").fill(agent.url)
    user.click("Look")
    expect(user.page.get_by_text("Availability and unit price of a reference.")).to_be_visible()
    user.page.locator("[name=name]").fill("stock")
    user.field("Secret").fill(agent.key)
    user.click("Register")


def build(user):
    user.create("workflow", "quote")
    user.click("Create workflow")
    user.open("Input")
    user.add_field("Input", "sku")
    user.add_field("Input", "quantity")
    user.field("Type of quantity").select_option("Whole number")

    user.add_step("Agent", "stock")
    user.field("Agent").select_option("stock")
    user.add_field("Input", "sku")
    user.pick("Value of sku", "input.sku")

    user.add_step("Parallel", "both")
    user.add_step("Set", "total", to="branch first of both")
    user.field("Kind of Value").select_option("Expression")
    user.field("Value").fill("{{ (input.quantity * steps.stock.output.unit_price) | money }}")
    user.add_step("Approval", "review", to="branch second of both")
    user.field("Message").press_sequentially("Quote for ")
    user.pick("Message", "input.sku")

    user.open("Output")
    user.add_field("Output", "total")
    user.pick("Value of total", "steps.total.output")
    user.saved()
    expect(user.page.locator("#problems")).to_be_empty()


def approve(user, message):
    user.page.get_by_role("link", name="Approval for quote").click()
    expect(user.page.get_by_text(message, exact=True)).to_be_visible()
    user.click("Approve")


def test_from_signing_in_to_the_run_behind_an_audit_record(team, browse, closing):
    agent, page = closing(SdkAgent()), browse(None)
    user = Editor(page)
    user.field("Email").fill(member(team).email)
    user.field("Password").fill(PASSWORD)
    user.click("Sign in")
    register(user, agent)
    build(user)

    user.click("Test run", "tab")
    user.field("sku").fill("VIS-M6")
    user.field("quantity").fill("500")
    user.click("Run the draft")
    user.click("Open the run", "link")
    approve(user, "Quote for VIS-M6")
    page.locator("a[href*='/workflows/run/'][href*='/change/']").click()
    expect(page.locator("#state")).to_have_text("completed")

    page.locator("#summary").get_by_role("link", name="quote").click()
    user.click("Release…", "link")
    user.click("Release")
    user.click("Publish", "link")
    user.click("Publish")
    key, card = (page.locator(f"#{name}").inner_text() for name in ("key", "card-url"))

    caller = Rpc(card.partition("/.well-known/")[0], key)
    task = caller.send({"data": {"sku": "ECR-M6", "quantity": 100}}, wait=False)
    team.inbox()
    page.locator("a[href$='/workflows/inboxitem/']:visible").first.click()
    approve(user, "Quote for ECR-M6")
    artifacts = eventually(lambda: caller.call("GetTask", {"id": task["id"]}).get("artifacts"), what="the quote")
    assert artifacts[0]["parts"][0]["data"] == {"total": 5}
    assert len(agent.stock.messages) == 2

    user.click("Audit", "link")
    page.get_by_role("row").filter(has_text="inbound").get_by_role("link").click()
    user.click("Open the run", "link")
    assert task["id"] in page.url
    expect(page.locator("#diagram [data-step][data-state=completed]")).to_have_count(4)
