"""An invitation makes one member, and gives its maker nothing that belongs to the address."""

import pytest
from django.contrib.auth.models import User
from django.test import Client

from accounts import sign_in
from accounts.models import Invitation, Member
from accounts.roles import Role
from dragoman import tenants
from tests.dragoman.admin.conftest import PASSWORD, member
from tests.dragoman.admin.sign_in.support import (
    THEIRS,
    accounts_of,
    choose_password,
    join,
    link_for,
    mailed_link,
    new_client,
)

MEMBERS = "/admin/accounts/member/"


def test_a_link_makes_one_member_once(team, sign_in):
    email = f"new@{team.slug}.example"
    link = sign_in(team).post(f"{MEMBERS}invite/", {"email": email.upper(), "role": "approver"}).context["link"]
    assert "too common" in choose_password(link, "password").text
    actor = join(link, PASSWORD).get("/admin/").wsgi_request.actor
    assert (actor.account, actor.name, actor.role) == (team.account, email, "approver")
    assert Client().get(link).status_code == 404


def test_a_withdrawn_link_opens_nothing(team, sign_in):
    link = link_for(team, "guest@example.com")
    sign_in(team).post(f"{MEMBERS}invitations/{Invitation.objects.get().pk}/withdraw/")
    assert Client().get(link).status_code == 404


def test_someone_with_a_password_signs_in_and_comes_back_to_join(team, make_team, browse):
    other = make_team()
    email = member(team).email
    page = browse(team, Role.VIEWER, link_for(other, email))
    page.get_by_role("button", name="Sign out").click()
    page.get_by_role("link", name="Sign in to join").click()
    page.get_by_label("Email").fill(email)
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Join").click()
    page.wait_for_url(f"**/@{other.slug}/")
    assert page.locator(".choices a[href^='/admin/@'][href$='/']", has_text="team-").count() == 2


@pytest.mark.parametrize("has_mail", [True, False])
def test_an_invitation_does_not_take_over_a_sign_in(team, make_team, request, has_mail):
    if not has_mail:
        request.getfixturevalue("no_mail")
    email = member(team).email
    assert "Sign in to join" in choose_password(link_for(make_team(), email), THEIRS).text
    assert accounts_of(email, THEIRS) == set()
    assert accounts_of(email, PASSWORD) == {team.slug}
    assert User.objects.filter(email=email).count() == 1


def test_the_owner_of_an_address_takes_it_back_by_mail(team, make_team):
    other = make_team()
    email = f"later@{team.slug}.example"
    squatter = join(link_for(other, email), THEIRS)
    link = link_for(team, email)
    assert "Sign in to join" in choose_password(link, PASSWORD).text

    page = choose_password(mailed_link(email, next=link), PASSWORD)
    assert page.wsgi_request.path == link
    page.client.post(link)
    assert accounts_of(email, PASSWORD) == {team.slug, other.slug}
    assert accounts_of(email, THEIRS) == set()
    assert squatter.get("/admin/").status_code == 302


def test_without_mail_an_address_cannot_be_claimed_in_advance(team, make_team, no_mail):
    other = make_team()
    email = f"later@{team.slug}.example"
    join(link_for(other, email), THEIRS)
    join(link_for(team, email), PASSWORD)
    assert accounts_of(email, THEIRS) == {other.slug}
    assert accounts_of(email, PASSWORD) == {team.slug}


def test_what_the_operator_gives_an_address_does_not_reach_an_invited_user(team, make_team):
    other = make_team()
    email = f"later@{team.slug}.example"
    squatter = join(link_for(other, email), THEIRS)
    tenants.set_member(team.operator, tenants.get_or_create_user(email, PASSWORD), Role.OWNER)
    assert accounts_of(email, THEIRS) == set()
    assert squatter.get(f"/admin/@{team.slug}/").status_code == 302
    assert accounts_of(email, PASSWORD) == {team.slug, other.slug}


def test_choosing_the_password_that_one_has_signs_in(team, make_team, no_mail):
    other = make_team()
    email = f"twice@{team.slug}.example"
    join(link_for(other, email), PASSWORD)
    link = link_for(team, email)
    choose_password(link, PASSWORD).client.post(link)
    assert accounts_of(email, PASSWORD) == {team.slug, other.slug}
    assert User.objects.filter(email=email).count() == 1


def test_a_new_invitation_replaces_a_lost_password(team):
    email = f"forgetful@{team.slug}.example"
    before = join(link_for(team, email, Role.OWNER), "the one that was lost")
    join(link_for(team, email, Role.OWNER), PASSWORD)
    assert str(Member.objects.get()) == email
    assert before.get("/admin/").status_code == 302
    assert accounts_of(email, PASSWORD) == {team.slug}


def test_holding_one_sign_in_gives_no_free_guesses_at_another(team, make_team, no_mail):
    email = f"shared@{team.slug}.example"
    join(link_for(team, email), PASSWORD)
    client = join(link_for(make_team(), email), THEIRS)
    for password in [THEIRS] * sign_in.MAX_ATTEMPTS + [PASSWORD]:
        client.post("/admin/logout/")
        reply = client.post("/admin/login/", {"username": email, "password": password})
    assert "Too many" in reply.text


def test_an_owners_invitations_end_with_their_role(team):
    leaver = member(team)
    theirs, other = (tenants.invite(actor, "a@example.com", Role.OWNER) for actor in (team.owner, team.operator))
    tenants.set_member(team.operator, leaver, Role.EDITOR)
    assert not tenants.find_invitation(theirs)
    assert tenants.find_invitation(other)


def test_an_older_invitation_does_not_undo_a_removal_or_a_change_of_role(team):
    user = member(team, Role.VIEWER)
    for role in (Role.EDITOR, None):
        link = link_for(team, user.email, Role.OWNER)
        tenants.set_member(team.operator, user, role)
        assert new_client().get(link).status_code == 404
    assert not Member.objects.exists()
