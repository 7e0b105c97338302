"""Authenticator apps, recovery codes and passkeys."""

from django.contrib.sessions.models import Session
from django.core.management import call_command
from playwright.sync_api import expect

from accounts.models import Token
from accounts.roles import Role
from audit.models import Change
from tests.dragoman.admin.conftest import PASSWORD, member
from tests.dragoman.admin.sign_in.support import choose_password, join, link_for, link_in_mail, mailed_link
from tests.dragoman.admin.test_every_page import SCREENS, check
from tests.harness.signing_in import app_code

CODE = "/admin/login/code/"
SECURITY_KEY = {
    "protocol": "ctap2",
    "transport": "internal",
    "hasResidentKey": True,
    "hasUserVerification": True,
    "isUserVerified": True,
}


def add_app(team, visit):
    visitor = visit()
    visitor.use_password(member(team).email, PASSWORD)
    return visitor.add_app(PASSWORD)


def role_with_code(team, visit, code):
    visitor = visit()
    assert visitor.use_password(team.owner.name, PASSWORD).url.path == CODE
    visitor.submit(CODE, code=code)
    return visitor.role_in(team.slug)


def test_each_code_signs_in_once(team, visit):
    key, recovery_codes = add_app(team, visit)
    code = app_code(key, 1)
    roles = [role_with_code(team, visit, each) for each in ("", code, code, recovery_codes[0], recovery_codes[0])]
    assert roles == [None, "owner", None, "owner", None]
    logged = Change.objects.filter(kind="sign-in", action="added")
    assert {change.after for change in logged} == {"authenticator app", "recovery codes"}


def test_guessing_codes_is_limited(team, visit):
    key, _ = add_app(team, visit)
    visitor = visit()
    visitor.use_password(team.owner.name, PASSWORD)
    for _ in range(5):
        assert "not accepted" in visitor.submit(CODE, code="guess").text
    assert "Too many codes" in visitor.submit(CODE, code=app_code(key)).text


def test_an_unsent_form_waits_encrypted_for_the_code(team, visit):
    key, _ = add_app(team, visit)
    visitor = visit()
    visitor.use_password(team.owner.name, PASSWORD, next="/admin/accounts/token/create/", unsent="name=typed-earlier")
    assert "typed-earlier" not in str(Session.objects.get(pk=visitor.cookies["sessionid"]).get_decoded())
    page = visitor.submit(CODE, code=app_code(key))
    assert 'action="/admin/accounts/token/create/"' in page.text
    assert 'name="name" value="typed-earlier"' in page.text


def test_a_mailed_link_does_not_replace_the_second_factor_but_the_operator_can(team, visit):
    add_app(team, visit)
    assert choose_password(mailed_link(team.owner.name), PASSWORD).wsgi_request.path == CODE
    call_command("member", "reset", team.owner.name)
    visitor = visit()
    visitor.use_password(team.owner.name, PASSWORD)
    assert visitor.role_in(team.slug) == "owner"
    call_command("member", "reset", team.owner.name)
    assert not Session.objects.filter(pk=visitor.cookies["sessionid"]).exists()


def test_an_invited_user_first_confirms_the_address_if_mail_could_replace_them(team, request):
    client = join(link_for(team, f"new@{team.slug}.example"), PASSWORD)
    assert "Confirm your email address" in client.get("/admin/security/").text
    assert client.get("/admin/security/app/add/").status_code == 403
    assert client.get("/admin/security/passkeys/add/").status_code == 403
    request.getfixturevalue("no_mail")
    assert "security/check/" in client.get("/admin/security/app/add/").url


def test_checking_the_password_again_is_limited(team, sign_in):
    client = sign_in(team)
    for _ in range(5):
        assert "is wrong" in client.post("/admin/security/check/", {"password": "guess"}).text
    assert "Too many" in client.post("/admin/security/check/", {"password": PASSWORD}).text


def press(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).or_(page.get_by_role("link", name=name, exact=True)).click()


def enter_password(page, team):
    page.get_by_label("Email").fill(team.owner.name)
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "Sign in")


def test_a_passkey_signs_in_alone_or_after_the_password(team, browse, server):
    member(team, Role.OWNER)
    site = server.url.replace("127.0.0.1", "localhost")
    page = browse(None, at=f"{site}/admin/security/", **SCREENS["phone"])
    devtools = page.context.new_cdp_session(page)
    devtools.send("WebAuthn.enable")
    devtools.send("WebAuthn.addVirtualAuthenticator", {"options": SECURITY_KEY})
    enter_password(page, team)
    press(page, "Add a passkey")
    check(page)
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "Confirm")
    page.get_by_label("Name").fill("Laptop")
    check(page)
    press(page, "Add the passkey")
    check(page)
    press(page, "Done")
    check(page)
    press(page, "Add an app")
    check(page)

    page.goto(f"{site}/admin/accounts/token/")
    page.get_by_label("Name").fill("ci")
    page.context.clear_cookies(name="sessionid")
    press(page, "Create a token")
    page.get_by_role("button", name="Use a passkey").click()
    page.locator("#token").wait_for()
    assert Token.objects.get().name == "ci"

    page.context.clear_cookies()
    page.goto(f"{site}/admin/security/")
    enter_password(page, team)
    check(page)
    press(page, "Use a passkey")
    press(page, "Remove Laptop")
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "Confirm")
    check(page)
    press(page, "Confirm")

    page.context.clear_cookies()
    page.reload()
    press(page, "Use a passkey")
    expect(page.get_by_role("alert")).to_have_text("This passkey is not accepted.")
    page.goto("/admin/login/")
    page.get_by_role("button", name="Use a passkey").click()
    expect(page.get_by_role("alert")).to_contain_text("Passkeys need a host name")
    page.goto("/admin/login/reset/")
    page.get_by_label("Email").fill(team.owner.name)
    press(page, "Send a link")
    check(page)
    page.goto(link_in_mail(team.owner.name))
    check(page)
