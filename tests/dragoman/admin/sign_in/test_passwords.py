"""Signing in with a password, its limits, and setting one by mail."""

from datetime import timedelta

import pytest
from django.contrib.auth.backends import BaseBackend
from django.contrib.auth.models import User
from django.db.models import F
from django.test import Client

from accounts import attempts, sign_in
from accounts.models import SignInAttempt
from audit.models import Change
from dragoman.admin.sign_in import passwords
from tests.dragoman.admin.conftest import PASSWORD, member
from tests.dragoman.admin.sign_in.support import accounts_of, choose_password, mailed_link, new_client, reset_mails

NEW = "quite another phrase"


def try_password(client, email, password, source="192.0.2.1", **fields):
    return client.post("/admin/login/", {"username": email, "password": password, **fields}, REMOTE_ADDR=source)


def test_guessing_is_throttled_for_a_while(team):
    email = member(team).email.upper()
    client = Client()
    for _ in range(sign_in.MAX_ATTEMPTS):
        assert "is wrong" in try_password(client, email, "guess", "2001:db8::1").text
    assert "Too many" in try_password(client, email, PASSWORD, "2001:db8::2").text
    assert try_password(Client(), email, PASSWORD).status_code == 302

    SignInAttempt.objects.update(at=F("at") - attempts.WINDOW - timedelta(seconds=1))
    assert try_password(client, email, PASSWORD, "2001:db8::1").status_code == 302


def test_spellings_that_a_database_takes_for_one_address_share_their_tries(team):
    email = f"s@{team.slug}.example"
    for _ in range(sign_in.MAX_ATTEMPTS):
        try_password(Client(), email, "guess")
    assert "Too many" in try_password(Client(), "\N{LATIN SMALL LETTER LONG S}" + email[1:], "guess").text


def test_strangers_cannot_lock_out_a_browser_that_has_signed_in(team, monkeypatch):
    monkeypatch.setattr(sign_in, "MAX_ATTEMPTS_PER_EMAIL", 3)
    email = member(team).email
    known = Client()
    try_password(known, email, PASSWORD)
    known.post("/admin/logout/")
    for host in range(3):
        try_password(Client(), email, "guess", f"198.51.100.{host}")
    assert "Too many" in try_password(Client(), email, PASSWORD).text
    assert try_password(known, email, PASSWORD).status_code == 302


class Directory(BaseBackend):
    def authenticate(self, request, username, password):
        return User.objects.get(username=username) if password == "known to the directory" else None

    def get_user(self, user_id):
        return User.objects.get(pk=user_id)


def test_another_backend_can_sign_people_in(team, settings):
    settings.AUTHENTICATION_BACKENDS = [*settings.AUTHENTICATION_BACKENDS, f"{__name__}.Directory"]
    email = member(team).email
    assert accounts_of(email, "known to the directory") == {team.slug}
    assert accounts_of(email, PASSWORD) == {team.slug}


def test_a_superuser_signs_in_by_name_and_an_inactive_user_does_not(team):
    user = User.objects.create_superuser(f"Root-{team.slug}", password=PASSWORD)
    assert team.slug in accounts_of(user.username, PASSWORD)
    user.is_active = False
    user.save()
    assert accounts_of(user.username, PASSWORD) == set()


@pytest.mark.parametrize(("asked", "reached"), [("/admin/a/?b=c", "/admin/a/?b=c"), ("//other.test/", "/admin/")])
def test_signing_in_goes_on_only_within_the_site(team, asked, reached):
    assert try_password(Client(), member(team).email, PASSWORD, next=asked).url == reached


@pytest.mark.parametrize(("password", "accepted"), [("password", False), (NEW, True)])
def test_changing_the_password(team, sign_in, password, accepted):
    fields = {"old_password": PASSWORD, "new_password1": password, "new_password2": password}
    assert ("is changed" in sign_in(team).post("/admin/password_change/", fields, follow=True).text) is accepted
    assert bool(accounts_of(team.owner.name, password)) is accepted


def test_a_mailed_link_sets_the_password_once_and_comes_back_to_the_page(team, sign_in):
    earlier_session = sign_in(team)
    email = team.owner.name
    wanted = f"/admin/@{team.slug}/accounts/token/"
    link = mailed_link(email, next=wanted)
    assert "too common" in choose_password(link, "password").text
    assert choose_password(link, NEW).wsgi_request.path == wanted
    assert (accounts_of(email, NEW), accounts_of(email, PASSWORD)) == ({team.slug}, set())
    assert earlier_session.get("/admin/").status_code == 302
    assert choose_password(link, PASSWORD).status_code == 404
    assert Change.objects.filter(kind="sign-in").latest("pk").actor == f"{email} (by mail)"


def test_a_link_is_for_one_address_and_expires(team, settings):
    email = member(team).email
    colleague = member(team, "editor").email
    link = mailed_link(email)
    assert Client().get(link.replace("owner%40", "editor%40")).status_code == 404
    assert Client().get(link.replace("owner%40", "%00")).status_code == 404
    assert Client().get(link).status_code == 200
    settings.PASSWORD_RESET_TIMEOUT = -1
    assert Client().get(link).status_code == 404
    assert reset_mails(colleague) == []


def test_the_mail_names_this_server_whatever_the_request_says(team, settings, monkeypatch):
    monkeypatch.setattr(passwords, "spawn", lambda work: work())
    settings.ALLOWED_HOSTS = ["*"]
    settings.PUBLIC_URL = "http://agents.test"
    email = member(team).email
    new_client().post("/admin/login/reset/", {"email": email}, headers={"Host": "other.test"})
    assert "http://agents.test/admin/set_password/?" in reset_mails(email)[0].body


def test_asking_for_links_is_limited_and_reveals_no_address(team, monkeypatch):
    monkeypatch.setattr(passwords, "spawn", lambda work: work())
    for email, mails in [(member(team).email, passwords.MAX_MAILS_PER_EMAIL), (f"nobody@{team.slug}.example", 0)]:
        for _ in range(passwords.MAX_MAILS_PER_EMAIL):
            assert "on its way" in new_client().post("/admin/login/reset/", {"email": email}).text
        assert "Too many links" in new_client().post("/admin/login/reset/", {"email": email}).text
        assert len(reset_mails(email)) == mails


def test_without_mail_no_reset_is_offered(server, no_mail):
    assert "The operator can set a new one" in Client().get("/admin/login/").text
    assert Client().get("/admin/login/reset/").status_code == 404
