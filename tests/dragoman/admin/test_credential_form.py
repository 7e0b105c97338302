"""The credential form in a browser, for the types whose secret is a key or is absent."""

from registry.directory import Directory
from registry.models import Credential
from tests.harness.network import Authority


def test_a_pasted_key_works_and_a_type_with_no_secret_asks_for_none(team, browse, settings):
    settings.GCE_METADATA_HOST = "127.0.0.1:1"
    settings.GOOGLE_IDENTITY_ACCOUNTS = [team.slug]
    page = browse(team, at="/admin/registry/credential/add/")
    page.fill("[name=name]", "as-user")
    page.select_option("[name=type]", "token_exchange")
    page.fill("[name=token_url]", "https://id.test/token")
    page.fill("[name=client_id]", "us")
    page.select_option("[name=auth_method]", "private_key_jwt")
    page.focus("[name=secret]")
    page.keyboard.insert_text(Authority().client_secret("us.test"))
    with page.expect_navigation():
        page.press("[name=client_id]", "Enter")
    stored = Directory(team.account).credentials["as-user"]
    assert (stored.type.auth_method, stored.secret_expires_at is not None) == ("private_key_jwt", True)

    page.goto("/admin/registry/credential/add/")
    page.fill("[name=name]", "cloud-run")
    page.fill("[name=secret]", "typed before the type was chosen")
    page.select_option("[name=type]", "google_attached_identity")
    assert not page.is_visible("[name=secret]")
    with page.expect_navigation():
        page.press("[name=name]", "Enter")
    assert Credential.objects.get(name="cloud-run").secret == ""

    authority = Authority()
    entry = {"type": "client_certificate", "ca": authority.text, "secret": authority.client_secret("us.test")}
    team.apply({"credentials": {"partner": entry}})
    page.goto(f"/admin/registry/credential/{Credential.objects.get(name='partner').pk}/change/")
    assert "Certificate expires" in page.content()
    page.click("a:has-text('Edit')")
    page.click("[name=ca]")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert "needs the secret" not in page.content()
