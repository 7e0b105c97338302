"""What an empty account suggests: a gateway, a definition of its own, or an example."""

import pytest
from playwright.sync_api import expect

from accounts.encryption import decrypt
from accounts.roles import Role
from dragoman.admin.examples.offered import EXAMPLES
from dragoman.bundles.format import export
from registry.models import Credential
from tests.dragoman.admin.test_every_page import SCREENS, check
from tests.harness.rpc import Rpc
from tests.harness.stack import ROOT


def address(name):
    return f"/admin/workflows/workflow/examples/?example={name}"


def filled_in(client, name, url):
    """A value for each field that the example's form requires."""
    form = client.get(address(name)).context["form"]
    return {field.name: url for field in form if field.field.required}


def test_a_gateway_is_published_from_home(team, browse, make_agent):
    page = browse(team, Role.EDITOR)
    page.get_by_role("link", name="Register an agent").click()
    page.get_by_label("The agent's address").fill(make_agent().url)
    page.get_by_role("button", name="Look").click()
    page.get_by_role("button", name="Register").click()
    page.get_by_role("button", name="Publish").click()
    key = page.locator("#key").inner_text()
    card_url = page.locator("#card-url").inner_text()

    page.get_by_role("link", name="Home").first.click()
    expect(page.get_by_role("link", name="Open scripted")).to_be_visible()

    task = Rpc(card_url.partition("/.well-known/")[0], key).send("Hello")
    assert task["artifacts"][0]["parts"] == [{"text": "Hello"}]
    page.reload()
    expect(page.get_by_role("heading", name="Failure rate")).to_be_visible()
    expect(page.get_by_text("Build your own")).to_have_count(0)


def test_home_offers_to_publish_what_is_there_but_not_a_draft(team, sign_in, make_agent):
    client = sign_in(team)
    client.post("/admin/workflows/workflow/add/", {"name": "sketch"})
    assert "Publish sketch" not in client.get("/admin/").text
    team.apply({"agents": {"stock": {"card": make_agent().url}}, "recipes": {"total": {"compute": 1}}})
    text = client.get("/admin/").text
    assert "?agent=stock" in text
    assert "?skill=total" in text


def test_every_example_is_offered_but_the_one_that_needs_the_operator():
    files = {file.stem for file in ROOT.glob("examples/*.yaml")}
    assert {example.name for example in EXAMPLES} == files - {"ledger"}


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_an_editor_adds_an_example(example, team, sign_in, make_agent):
    client = sign_in(team, Role.EDITOR)
    form = client.get(address(example.name)).context["form"]
    assert [field.name for field in form if not field.help_text and not field.name.endswith(".model")] == []

    values = filled_in(client, example.name, make_agent(skills=["check-stock"]).url)
    reply = client.post(address(example.name), values, follow=True)
    assert "The example is added" in reply.text
    assert reply.context["title"] == example.opens


def test_a_model_gets_its_name_and_key(team, sign_in, make_agent):
    client = sign_in(team)
    url = make_agent().url
    typed = {"models.default.model": "large", "credentials.default-key.secret": "the key"}
    client.post(address("research"), filled_in(client, "research", url) | typed)
    bundle = export(team.account)
    assert bundle["models"] == {"default": {"base_url": url, "model": "large", "credential": "default-key"}}
    assert bundle["agents"]["news"] == {"card": url, "idempotent": True}
    assert decrypt(Credential.objects.get().secret, team.account.pk) == b"the key"


def test_an_example_uses_the_accounts_connections_and_replaces_nothing(team, sign_in, make_agent):
    client = sign_in(team)
    url = make_agent().url
    own_model = {"default": {"base_url": "https://models.example.com/v1", "model": "ours"}}
    team.apply({"models": own_model, "recipes": {"refund": {"compute": 0}}})

    assert "already has the model default" in client.get(address("research")).text
    assert client.post(address("research"), filled_in(client, "research", url)).status_code == 302
    before = export(team.account)
    assert before["models"] == own_model

    reply = client.post(address("refund"), filled_in(client, "refund", url))
    assert "already has the workflow refund" in reply.text
    assert export(team.account) == before


def test_a_wrong_address_is_shown_at_its_field_and_nothing_is_added(team, sign_in, make_server):
    client = sign_in(team)
    values = filled_in(client, "refund", make_server(lambda request: (404, {})).url)
    reply = client.post(address("refund"), values | {"credentials.fraud-key.secret": "SECRET-MARK"})
    assert list(reply.context["form"].errors) == ["agents.payments.card"]
    assert "SECRET-MARK" not in reply.text
    assert export(team.account) == {"dragoman": 1}


def test_only_builders_add_examples_and_only_those_that_are_offered(team, sign_in):
    viewer = sign_in(team, Role.VIEWER)
    assert "example=" not in viewer.get("/admin/").text
    assert viewer.post(address("logistics")).status_code == 403
    assert "There is no such example." in sign_in(team).get(address("ledger"), follow=True).text


def test_the_first_steps_and_an_examples_form_are_accessible_on_a_phone(team, browse):
    page = browse(team, **SCREENS["phone"])
    check(page)
    page.get_by_role("link", name="Handle a support ticket").click()
    page.get_by_role("button", name="Add the example").click()
    expect(page.get_by_text("This field is required.").first).to_be_visible()
    check(page)
