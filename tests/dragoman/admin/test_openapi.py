from django.urls import reverse
from playwright.sync_api import expect

from accounts.roles import Role
from tests.dragoman.bundles.openapi.documents import SHOP
from workflows.models import Definition


def choose_document(page, text):
    page.set_input_files("#document", {"name": "shop.yaml", "mimeType": "application/yaml", "buffer": text.encode()})


def test_chosen_operations_become_recipes_that_work(team, browse, make_server, console_errors):
    service = make_server(lambda request: {"state": "paid"})
    page = browse(team, Role.EDITOR, reverse("admin:workflows_recipe_changelist"))
    page.get_by_role("link", name="Import from OpenAPI").click()
    choose_document(page, "swagger: '2.0'")
    expect(page.get_by_text("Convert it to OpenAPI 3 first")).to_be_visible()
    console_errors.clear()

    choose_document(page, SHOP)
    expect(page.get_by_label("A recipe cannot send OPTIONS")).to_be_disabled()
    page.get_by_label("Search the operations").fill("show order")
    page.get_by_role("button", name="Choose those shown").click()
    expect(page.get_by_text("1 of 2 chosen. 1 cannot be converted.")).to_be_visible()
    page.get_by_label("Address").fill(service.url)
    page.get_by_label("Prefix").fill("eu")
    page.get_by_role("button", name="Show the changes").click()
    expect(page.get_by_text(f"will be sent to {service.url}")).to_be_visible()
    page.get_by_label("EU_KEY_SECRET").fill("typed-secret")
    page.get_by_role("button", name="Show the changes").click()
    apply = page.get_by_role("button", name="Apply 2 changes")
    expect(apply).to_be_visible()
    assert not Definition.objects.exists()
    apply.click()
    expect(page.get_by_text("Imported, with 2 changes.")).to_be_visible()

    assert team.run("eu-orders-get", {"id": "7"}).output == {"state": "paid"}
    assert (service.requests[0].path, service.requests[0].headers["X-Shop-Key"]) == ("/orders/7", "typed-secret")


def test_a_document_that_is_chosen_before_the_script_has_loaded_is_read(team, browse, console_errors):
    page = browse(team, Role.EDITOR, reverse("admin:workflows_recipe_changelist"))
    held = []
    page.route("**/openapi*.js*", lambda route: held.append(route))
    with page.expect_request("**/openapi*.js*"):
        page.get_by_role("link", name="Import from OpenAPI").click()
    choose_document(page, "swagger: '2.0'")
    while not held:
        page.wait_for_timeout(10)
    held[0].continue_()
    expect(page.get_by_text("Convert it to OpenAPI 3 first")).to_be_visible()
    console_errors.clear()  # The document was refused with 400.
