"""The sidebar is short, and its sections lead to every list."""

import re

import pytest
from django.urls import reverse
from playwright.sync_api import expect

from accounts.roles import Role
from dragoman.admin import addresses
from dragoman.admin.urls import site

NAVIGATION = re.compile(r'<nav (?:aria-label="Sections"|class="section-tabs).*?</nav>', re.S)


def reached_by_navigation(client):
    """The pages that the sidebar and the tabs lead to from Home. Each of them must open."""
    reached = set()
    waiting = {"/admin/"}
    while waiting:
        path = waiting.pop()
        reached.add(path)
        reply = client.get(path)
        assert reply.status_code == 200, path
        links = re.findall(r'href="([^"]+)"', "".join(NAVIGATION.findall(reply.text)))
        waiting |= set(map(without_account, links)) - reached
    return reached


def without_account(path):
    return re.sub(r"@[^/]+/", "", path)


@pytest.mark.parametrize("role", [Role.OWNER, Role.VIEWER])
def test_every_list_that_a_role_may_open_is_reached(team, sign_in, role):
    client = sign_in(team, role)
    lists = {
        without_account(reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_changelist"))
        for model in site._registry
    }
    allowed = {path for path in lists if client.get(path).status_code == 200}
    assert len(allowed) > 15
    assert allowed - reached_by_navigation(client) == set()


def test_a_secondary_page_is_shown_under_its_parent(team, browse):
    page = browse(team, at=addresses.home_of(team.slug))
    sidebar = page.get_by_role("navigation", name="Sections")
    assert sidebar.get_by_role("link").count() <= 9

    sidebar.get_by_role("link", name="Connections").click()
    page.get_by_role("link", name="Channels").click()
    page.get_by_role("link", name="Outbox").click()
    page.wait_for_url("**/outboxmessage/")
    assert sidebar.locator("[aria-current=page]").inner_text().endswith("Connections")
    breadcrumbs = page.get_by_role("navigation", name="Breadcrumbs")
    assert breadcrumbs.get_by_role("link").all_inner_texts() == [str(team.account), "Channels"]


@pytest.mark.parametrize(
    ("path", "label", "is_signed_in"),
    [
        ("/admin/login/", "Email", False),
        ("/admin/registry/agent/add/", "The agent's address", True),
        ("/admin/workflows/workflow/add/", "Name", True),
    ],
)
def test_a_form_opens_with_the_cursor_in_its_first_field(team, browse, path, label, is_signed_in):
    def send_late(route):
        page.wait_for_timeout(300)
        route.continue_()

    page = browse(team if is_signed_in else None)
    page.route("**/alpine/alpine.js", send_late)  # the page is hidden until this has run
    page.goto(path)
    expect(page.get_by_label(label)).to_be_focused()
