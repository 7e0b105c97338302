"""The account that an address names."""

import pytest
from playwright.sync_api import expect

from accounts.roles import Role
from dragoman import tenants

BROWSER = {"Accept": "text/html"}


@pytest.fixture
def other(team, make_team):
    """A second account of the team's owner."""
    other = make_team()
    with other.scope():
        tenants.set_member(other.operator, tenants.get_or_create_user(team.owner.name), Role.OWNER)
    return other


def test_an_older_address_leads_to_the_same_page_in_its_account(team, other, sign_in):
    client = sign_in(team)
    reply = client.get(f"/admin/workflows/run/?account={team.slug}&state=failed", headers=BROWSER, follow=True)
    assert reply.redirect_chain == [(f"/admin/@{team.slug}/workflows/run/?state=failed", 302)]
    assert client.get("/admin/audit/change/", headers=BROWSER).url == f"/admin/@{team.slug}/audit/change/"
    client.get(f"/admin/@{other.slug}", headers=BROWSER, follow=True)
    assert client.get("/admin/", headers=BROWSER).url == f"/admin/@{other.slug}/"
    assert client.get(f"/admin/?account={team.slug}").context["actor"].account == team.account


def test_an_account_of_strangers_looks_like_one_that_does_not_exist(team, make_team, sign_in):
    client = sign_in(team)
    slug = make_team().slug
    for path in (f"/admin/@{slug}/", f"/admin/?account={slug}", "/admin/@nobody/"):
        reply = client.get(path)
        assert reply.status_code == 403
        assert "not a member of that account" in reply.text


def test_a_tab_stays_in_its_account_through_filter_reload_and_back(team, other, browse):
    team.apply({"recipes": {"work": {"compute": 1}}})
    first = browse(team, at=f"/admin/audit/change/?account={team.slug}")
    with first.expect_popup() as opened:
        first.evaluate("() => { open('/admin/') }")
    second = opened.value
    second.get_by_title("Switch account").click()
    second.get_by_role("link", name=other.slug).click()
    second.wait_for_url(f"**/admin/@{other.slug}/")

    def apply_filter():
        first.get_by_role("button", name="Filter").click()
        first.wait_for_url("**/change/?*")

    for move in (apply_filter, first.reload, first.go_back):
        second.reload()
        move()
        expect(first.locator("#current-account")).to_have_text(team.slug)
