"""Removing a member, with the tokens and keys that they made."""

import io

import httpx
import pytest
from django.core.management import call_command

from accounts.models import Member, Token
from accounts.roles import Role
from dragoman import tenants
from hosted import publishing
from hosted.models import HostedAgent, Key
from tests.dragoman.admin.conftest import member
from tests.dragoman.admin.test_every_page import check


@pytest.fixture
def leaver(team):
    """An owner who made a token, a key, and another key through that token. The operator made a token too."""
    member(team)
    team.apply({"recipes": {"echo": {"compute": 1}}, "hosted": {"desk": {"skills": ["echo"]}}})
    tenants.create_token(team.operator, Role.VIEWER, "kept")
    _, secret = tenants.create_token(team.owner, Role.EDITOR, "ci")
    publishing.create_key(team.owner, HostedAgent.objects.get(), "shop")
    address = f"{team.url}/api/v1/hosted/desk/keys/"
    httpx.post(address, json={"caller": "shop"}, headers={"Authorization": f"Bearer {secret}"}).raise_for_status()
    return Member.objects.get()


def working():
    return [token.name for token in Token.objects.filter(revoked_at=None)], Key.objects.filter(revoked_at=None).count()


def test_the_page_offers_to_revoke_what_they_made_and_shows_what_is_left(team, leaver, browse):
    page = browse(team, Role.EDITOR)
    tenants.set_member(team.operator, Member.objects.get(role=Role.EDITOR).user, Role.OWNER)
    page.goto("/admin/accounts/member/")
    page.locator("tr", has_text=str(leaver)).get_by_role("link", name="Remove").click()
    page.get_by_label("API token").uncheck()
    assert page.get_by_role("checkbox").count() == 3
    check(page)
    page.get_by_role("button", name="Remove").click()
    page.get_by_text(f"{leaver} is no longer a member").wait_for()
    assert (sorted(working()[0]), working()[1]) == (["ci", "kept"], 0)
    check(page)
    page.get_by_role("button", name="Revoke").click()
    page.get_by_text("Revoked: API token").wait_for()
    assert working() == (["kept"], 0)


def test_nothing_is_revoked_if_the_member_must_stay(team, leaver, sign_in):
    hints = list(Token.objects.values_list("hint", flat=True))
    page = sign_in(team).post(f"/admin/accounts/member/{leaver.pk}/remove/", {"revoke": hints}, follow=True)
    assert "without an owner" in page.text
    assert len(working()[0]) == 2


def test_the_command_lists_them_and_revokes_when_asked(team, leaver):
    said = io.StringIO()
    call_command("member", "remove", str(leaver), "--account", team.slug, stderr=said)
    assert "ci (editor)" in said.getvalue()
    assert said.getvalue().count("of desk/shop") == 2
    assert working()[1] == 2
    call_command("member", "remove", str(leaver), "--account", team.slug, "--revoke", stderr=said)
    assert working() == (["kept"], 0)
