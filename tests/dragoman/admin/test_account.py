"""Settings, bundles, members and tokens."""

import os

import httpx
from django.contrib.auth.models import User

from accounts.encryption import decrypt
from accounts.models import Account, Member, Token
from accounts.roles import Role
from dragoman.bundles.format import export
from plumbing import yaml_io
from registry.models import Credential
from workflows.models import Definition

SETTINGS, MEMBERS = "/admin/accounts/account/", "/admin/accounts/member/"


def test_roles_change_but_the_last_owner_stays(team, sign_in):
    client, viewer = sign_in(team), sign_in(team, Role.VIEWER)
    owner, other = Member.objects.order_by("pk")
    assert "without an owner" in client.post(f"{MEMBERS}{owner.pk}/remove/", follow=True).text
    client.post(f"{MEMBERS}{other.pk}/role/", {"role": "owner"})
    assert viewer.post(f"{MEMBERS}{owner.pk}/remove/").status_code == 302
    assert "not a member of any account" in client.get("/admin/").text


def test_a_token_is_shown_once_and_revoked(team, sign_in):
    client = sign_in(team)
    secret = client.post("/admin/accounts/token/create/", {"name": "ci", "role": "viewer"}).context["secret"]
    assert secret not in client.get("/admin/accounts/token/").text
    for status in (200, 401):
        assert (
            httpx.get(f"{team.url}/api/v1/account/", headers={"Authorization": f"Bearer {secret}"}).status_code
            == status
        )
        client.post(f"/admin/accounts/token/{Token.objects.get().pk}/revoke/")


def test_settings_are_the_owners_or_the_operators(team, sign_in):
    client = sign_in(team)
    policy = {"verified": "allow", "self_hosted": "allow", "community": "approve", "unknown": "deny"}
    quotas = {"card": "operator", "inbound": "on", "max_running": 5, "max_queued": 5, "allowed_networks": "10.0.0.0/8"}
    quotas["queue"] = "large"
    client.post(f"{SETTINGS}save/", {"card": "policy"} | policy)
    client.post(f"{SETTINGS}save/", {"card": "general", "name": "Sales", "keep_exchanges": "never"})
    assert client.post(f"{SETTINGS}save/", quotas).status_code == 403
    User.objects.filter(username=team.owner.name).update(is_superuser=True)
    assert "is not a network" in client.post(f"{SETTINGS}save/", quotas | {"webhook_networks": "home"}).text
    client.post(f"{SETTINGS}save/", quotas)
    account = Account.objects.get(pk=team.account.pk)
    assert account.trust_policy == {"community": "approve", "unknown": "deny"}
    assert (account.name, account.outbound, account.allowed_networks) == ("Sales", False, ["10.0.0.0/8"])


def test_the_operator_makes_an_account(team, sign_in):
    client, fields = sign_in(team), {"slug": f"{team.slug}-new"}
    assert client.post("/admin/accounts/new/", fields).status_code == 403
    User.objects.filter(username=team.owner.name).update(is_superuser=True)
    assert client.post("/admin/accounts/new/", fields, follow=True).context["actor"].account.slug == fields["slug"]
    assert "already" in client.post("/admin/accounts/new/", fields).text


def test_a_bundle_is_imported_after_its_diff_and_exported(team, browse):
    page = browse(team, Role.EDITOR, f"{SETTINGS}import/")

    def choose(source):
        page.set_input_files("#bundle", {"name": "a.yaml", "mimeType": "application/yaml", "buffer": source})
        page.get_by_role("button", name="Show the changes").click()

    choose(b"recipes:\n  one: {compute: <b>1</b>}\ncredentials:\n  key: {type: bearer, secret: s3cr3t-value}\n")
    page.get_by_text("+compute: <b>1</b>").wait_for()
    assert "s3cr3t-value" not in page.content()
    assert not Definition.objects.exists()
    page.get_by_role("button", name="Apply 2 changes").click()
    page.get_by_text("Imported").wait_for()
    exported = yaml_io.load(page.request.get(f"{SETTINGS}export/").body()).data
    assert exported["recipes"] == {"one": {"compute": "<b>1</b>"}}


def test_another_accounts_export_is_imported_with_the_values_that_the_page_asks_for(
    team, make_team, browse, make_agent, tmp_path, console_errors
):
    source = make_team()
    peer = make_agent()
    address = {"env": "PEER_URL", "value": peer.url}
    source.apply(
        {
            "credentials": {"key": {"type": "bearer", "secret": "theirs"}},
            "agents": {"peer": {"card": address, "credential": "key"}},
            "recipes": {"get": {"http": {"base_url": address, "path": "/"}}},
        }
    )
    with source.scope():
        exported = yaml_io.dump(export(source.account))
    file = tmp_path / "theirs.yaml"
    file.write_text("recipes: [")
    page = browse(team, at=f"{SETTINGS}import/")
    show_changes = page.get_by_role("button", name="Show the changes")
    page.set_input_files("#bundle", file)
    show_changes.click()
    page.locator("#outcome [data-state=bad]").wait_for()
    assert "400" in console_errors.pop()
    file.write_text(exported)
    os.utime(file, (0, 0))
    show_changes.click()
    page.get_by_text("theirs.yaml has changed since you chose it").wait_for()

    page.set_input_files("#bundle", file)
    show_changes.click()
    page.get_by_text("no value for KEY_SECRET, PEER_URL").wait_for()
    assert page.locator("#outcome h2").all_inner_texts() == ["credential key", "agent peer", "recipe get"]
    page.get_by_label("KEY_SECRET").fill("s3cr3t-value")
    page.get_by_label("PEER_URL").fill(peer.url)
    show_changes.click()
    apply_changes = page.get_by_role("button", name="Apply 3 changes")
    apply_changes.wait_for()
    assert "s3cr3t-value" not in page.content()
    file.write_text("recipes: {unseen: {compute: 1}}")
    apply_changes.click()
    page.get_by_text("Imported").wait_for()
    assert decrypt(Credential.objects.get().secret, team.account.pk) == b"s3cr3t-value"
    assert yaml_io.dump(export(team.account)) == exported
