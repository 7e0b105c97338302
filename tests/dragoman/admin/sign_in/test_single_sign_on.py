"""Single sign-on, through a real OpenID Connect provider."""

from contextlib import closing

import pytest
from allauth.socialaccount.models import SocialAccount
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.core.management import CommandError, call_command
from django.utils import timezone
from playwright.sync_api import expect

from accounts.models import Account, Member
from accounts.roles import Actor, Role
from audit.models import Change
from dragoman import offboarding, single_sign_on, tenants, users
from dragoman.admin.sign_in import oidc
from tests.dragoman.admin.conftest import PASSWORD, member
from tests.dragoman.admin.sign_in.support import THEIRS, accounts_of, choose_password, join, link_for
from tests.dragoman.admin.test_every_page import check
from tests.harness.identity_provider import IdentityProvider
from tests.harness.signing_in import app_code
from workflows.models import InboxItem


@pytest.fixture(scope="module")
def running_provider(server):
    with closing(IdentityProvider(server.url)) as provider:
        yield provider


@pytest.fixture
def provider(running_provider, settings):
    for name, value in running_provider.settings.items():
        setattr(settings, name, value)
    return running_provider


@pytest.fixture
def ada(team, provider):
    """Her subject. She has the address of the team's owner, and the team's groups are named after their roles."""
    provider.set(team.slug, email=team.owner.name.upper(), groups=[f"{team.slug}-editor"])
    team.set(group_roles=[{"group": f"{team.slug}-{role}", "role": role} for role in ("approver", "editor")])
    return team.slug


def role_through_provider(team, visit, subject):
    visitor = visit()
    visitor.use_provider(subject)
    return visitor.role_in(team.slug)


def test_a_role_comes_and_goes_with_a_group(team, provider, ada, browse):
    team.apply({"workflows": {"gate": {"steps": [{"id": "review", "approval": {"message": "Pay?"}}]}}})
    team.start("gate")
    provider.set(ada, groups=["other", f"{team.slug}-editor", f"{team.slug}-approver"])
    page = browse(None, at=f"/admin/workflows/inboxitem/{team.inbox()[0].pk}/change/?account={team.slug}")
    check(page)
    page.get_by_role("button", name="Use single sign-on").click()
    page.get_by_label("Who").fill(ada)
    page.get_by_role("button", name="Go on").click()
    expect(page.locator(".who small")).to_have_text("approver")

    page.get_by_label("Comment").fill("Typed before the session ended.")
    page.context.clear_cookies(name="sessionid")
    page.get_by_role("button", name="Approve").click()
    page.get_by_role("button", name="Use single sign-on").click()
    page.get_by_text("Approved by").wait_for()
    assert InboxItem.objects.get().comment == "Typed before the session ended."

    provider.set(ada, groups=["other"])
    page.context.clear_cookies(name="sessionid")
    page.goto("/admin/")
    page.get_by_role("button", name="Use single sign-on").click()
    page.get_by_text("You are not a member of any account").wait_for()
    logged = Change.objects.filter(kind="member").order_by("pk")
    assert [(change.actor, change.action) for change in logged] == [
        ("single sign-on", "created"),
        ("single sign-on", "removed"),
    ]


def test_a_form_is_not_sent_in_the_name_of_the_next_person_to_sign_in(team, provider, ada, browse):
    provider.set(f"{ada}-2", email=f"next@{team.slug}.example", groups=[f"{team.slug}-editor"])
    page = browse(None, at="/admin/registry/credential/add/")
    for subject in (ada, f"{ada}-2"):
        page.get_by_role("button", name="Use single sign-on").click()
        page.get_by_label("Who").fill(subject)
        page.get_by_role("button", name="Go on").click()
        if subject == ada:
            page.get_by_label("Name", exact=True).fill("hers")
            page.context.clear_cookies(name="sessionid")
            page.context.clear_cookies(domain="localhost")
            page.keyboard.press("Enter")
    page.get_by_text("filled in by someone else").wait_for()


def test_a_role_that_a_person_gave_is_not_touched(team, provider, ada, visit):
    member(team, Role.OWNER)
    assert role_through_provider(team, visit, ada) == "owner"
    provider.set(ada, groups=[])
    assert role_through_provider(team, visit, ada) == "owner"
    assert accounts_of(team.owner.name, PASSWORD) == {team.slug}


def test_a_groups_role_holds_only_in_a_short_session_from_the_provider(team, ada, visit, settings):
    visitor = visit()
    visitor.use_provider(ada)
    session = Session.objects.get(pk=visitor.cookies["sessionid"])
    assert 0 < settings.OIDC_SESSION_SECONDS - (session.expire_date - timezone.now()).total_seconds() < 600
    assert users.owner_of_address(team.owner.name) is None  # so no mailed link gives her a password
    tenants.get_or_create_user(team.owner.name, PASSWORD)
    assert accounts_of(team.owner.name, PASSWORD) == set()


def test_changed_rules_apply_at_once(team, ada, visit, sign_in):
    visitor = visit()
    visitor.use_provider(ada)
    call_command("account", "update", team.slug, "--group", f"{team.slug}-editor=owner", "--group", "cn=a,ou=b=viewer")
    assert visitor.role_in(team.slug) == "owner"
    assert "cn=a,ou=b=viewer</textarea>" in visitor.get("/admin/accounts/account/").text

    def save(text):
        return visitor.submit("/admin/accounts/account/save/", card="groups", group_roles=text).text

    assert "Write GROUP=ROLE" in save("staff=boss")
    assert "listed twice" in save("a=owner\r\na=viewer")
    assert "without an owner" in save("")
    with pytest.raises(CommandError, match="gives no role"):
        call_command("account", "update", team.slug, "--remove-group", "unknown")
    call_command("account", "update", team.slug, "--remove-group", f"{team.slug}-editor")
    assert visitor.role_in(team.slug) is None
    assert len(Account.objects.get(pk=team.account.pk).group_roles) == 2


def test_an_invitation_is_accepted_after_single_sign_on(team, ada, visit, settings):
    settings.OIDC_REQUIRED = True
    link = link_for(team, team.owner.name, Role.OWNER)
    assert "Sign in to join" in choose_password(link, PASSWORD).text
    visitor = visit()
    assert visitor.use_provider(ada, next=link).url.path == link
    visitor.submit(link)
    assert (visitor.role_in(team.slug), Member.objects.get().group) == ("owner", "")


def test_the_maker_of_an_invitation_gets_nothing_of_the_groups(team, make_team, ada, visit):
    other = make_team()
    squatter = join(link_for(other, team.owner.name, Role.VIEWER), THEIRS)
    visitor = visit()
    visitor.use_provider(ada)
    assert (visitor.role_in(team.slug), visitor.role_in(other.slug)) == ("editor", "viewer")
    assert squatter.get("/admin/").status_code == 302
    assert accounts_of(team.owner.name, THEIRS) == set()


def test_an_address_counts_only_if_it_is_verified(team, provider, ada, visit, settings):
    member(team, Role.OWNER)
    provider.set(ada, email_verified=False)
    assert "no verified email address" in visit().use_provider(ada).text
    settings.OIDC_TRUST_EMAIL = True
    assert role_through_provider(team, visit, ada) == "owner"


def test_another_identity_does_not_inherit_an_address(team, provider, ada, visit):
    member(team, Role.OWNER)
    visit().use_provider(ada)
    provider.set(f"{ada}-2", email=team.owner.name)
    assert "Another identity" in visit().use_provider(f"{ada}-2").text
    call_command("member", "reset", team.owner.name)
    assert "Another identity" in visit().use_provider(f"{ada}-2").text
    call_command("member", "unlink", team.owner.name)
    assert role_through_provider(team, visit, f"{ada}-2") == "owner"


def test_a_person_keeps_their_role_and_their_tokens_under_a_new_address(team, provider, ada, visit):
    member(team, Role.OWNER)
    visit().use_provider(ada)
    token, _ = tenants.create_token(Actor(team.account, team.owner.name), Role.VIEWER)
    new_email = f"married@{team.slug}.example"
    provider.set(ada, email=new_email)
    assert role_through_provider(team, visit, ada) == "owner"
    assert str(Member.objects.get()) == new_email
    assert offboarding.secrets_made_by(new_email) == [token]


def test_an_owners_invitations_end_with_their_role_under_a_new_address(team, provider, ada, visit):
    team.set(group_roles=[{"group": f"{team.slug}-editor", "role": "owner"}])
    visit().use_provider(ada)
    link = link_for(team, f"guest@{team.slug}.example", Role.OWNER)
    provider.set(ada, email=f"married@{team.slug}.example", groups=[])
    visitor = visit()
    visitor.use_provider(ada)
    assert visitor.get(link).status_code == 404


def test_an_address_that_only_lowers_to_a_members_is_refused(team, provider, ada, visit):
    tenants.get_or_create_user(f"kate@{team.slug}.example", PASSWORD)
    provider.set(ada, email=f"\N{KELVIN SIGN}ate@{team.slug}.example")
    assert "is not an email address" in visit().use_provider(ada).text
    assert not SocialAccount.objects.filter(uid=ada).exists()


def test_someone_with_no_password_gets_no_way_in_that_outlasts_the_provider(team, ada, visit):
    visitor = visit()
    visitor.use_provider(ada)
    assert [visitor.get(f"/admin/security/{factor}/add/").status_code for factor in ("passkeys", "app")] == [403, 403]


def test_groups_may_be_in_a_nested_claim(team, provider, settings):
    settings.OIDC_GROUPS_CLAIM = "realm_access.roles"
    team.set(group_roles=[{"group": team.slug, "role": "auditor"}])
    claims = {"sub": team.slug, "email": team.owner.name, "xms_edov": True, "realm_access": {"roles": [team.slug]}}
    single_sign_on.admit(claims)
    assert Member.objects.get().role == "auditor"


def test_requiring_it_ends_every_other_way_in(team, ada, visit, sign_in, settings):
    earlier = sign_in(team)
    settings.OIDC_REQUIRED = True
    assert earlier.get("/admin/").status_code == 302
    visitor = visit()
    assert 'type="password"' not in visitor.use_password(team.owner.name, PASSWORD).text
    assert visitor.role_in(team.slug) is None
    assert {visitor.get(f"/admin/login/{way}/").status_code for way in ("passkey", "reset")} == {404}
    assert role_through_provider(team, visit, ada) == "owner"


def test_a_second_factor_is_still_asked_for_and_no_token_is_stored(team, ada, visit, monkeypatch):
    visitor = visit()
    visitor.use_password(member(team).email, PASSWORD)
    key, _ = visitor.add_app(PASSWORD)
    issued = {}
    parse_token = oidc.ProviderClient.parse_token
    monkeypatch.setattr(oidc.ProviderClient, "parse_token", lambda *args: issued.update(args[1]) or parse_token(*args))

    visitor = visit()
    page = visitor.use_provider(ada, next="/admin/accounts/token/")
    stored = str(Session.objects.get(pk=visitor.cookies["sessionid"]).get_decoded())
    assert visitor.submit(page.url, code=app_code(key)).url.path.endswith("/accounts/token/")
    session = Session.objects.get(pk=visitor.cookies["sessionid"]).get_decoded()
    stored += f"{session} {SocialAccount.objects.get(uid=ada).extra_data}"
    assert session["issuer"]
    assert issued["access_token"] not in stored
    assert issued["id_token"] not in stored


def test_a_failure_is_explained_and_keeps_the_unsent_form(team, ada, visit, settings, caplog, make_server):
    waiting = {"next": "/admin/accounts/token/create/", "unsent": "name=ci"}

    def check_failure(page, words):
        assert words in page.text
        assert 'name="unsent" value="name=ci"' in page.text

    check_failure(visit().use_provider("nobody", **waiting), "did not sign you in")
    assert "took too long" in visit().get("/admin/login/oidc/callback/?code=a&state=b").text
    settings.OIDC_CLIENT_SECRET = "not the secret"
    check_failure(visit().use_provider(ada, **waiting), "Single sign-on failed")
    assert "invalid_client" in caplog.text
    for reply in ((500, {}), b"<html>", [], {"issuer": "https://another.test"}, None):
        settings.OIDC_ISSUER = make_server(lambda request, reply=reply: reply).url
        check_failure(visit().submit("/admin/login/oidc/", **waiting), "Single sign-on failed")
    assert not User.objects.filter(email=team.owner.name).exists()


def test_a_form_that_is_too_large_to_keep_is_not_sent(team, ada, visit, monkeypatch):
    monkeypatch.setattr(oidc, "MAX_UNSENT_LENGTH", 3)
    page = visit().use_provider(ada, next="/admin/accounts/token/create/", unsent="name=ci")
    assert "could not be kept" in page.text
    assert page.url.path == "/admin/"
