"""Registering agents, their trust and health, credentials and models."""

import json

import pytest
from django.contrib.auth.models import User
from joserfc.jwk import RSAKey

from accounts.encryption import decrypt
from accounts.roles import Role
from plumbing.errors import Invalid
from registry import trust
from registry.models import Agent, Credential, LanguageModel, Listing, VerifiedCard
from tests.dragoman.admin.editing import address
from tests.harness.sdk_agent import SdkAgent
from workflows import health

ADD = "/admin/registry/agent/add/"
CALLS_IT = {"workflows": {"ask": {"steps": [{"id": "one", "agent": "peer", "skill": "work", "text": "Hello"}]}}}


def page_of(thing, name="change"):
    return f"/admin/registry/{thing._meta.model_name}/{thing.pk}/{name}/"


def as_operator(team, sign_in):
    client = sign_in(team)
    User.objects.filter(username=team.owner.name).update(is_superuser=True)
    return client


def test_the_operator_allows_an_address_and_registers_it_with_a_new_credential(make_team, browse, closing):
    team, agent = make_team(allowed_networks=[]), closing(SdkAgent())
    page = browse(team)
    page.get_by_role("link", name="Register an agent").click()
    page.get_by_label("The agent's address").fill(agent.url)
    page.keyboard.press("Enter")
    page.get_by_text("is not a public address").wait_for()

    User.objects.filter(username=team.owner.name).update(is_superuser=True)
    page.get_by_role("button", name="Look", exact=True).click()
    page.get_by_role("button", name="Allow it").click()
    page.get_by_text("check-stock").wait_for()
    assert not page.get_by_label("Token URL").is_visible()
    page.get_by_label("Secret", exact=True).fill(agent.key)
    page.get_by_role("button", name="Register").click()
    page.get_by_text("The agent stock-agent is registered.").wait_for()

    team.account.refresh_from_db()
    assert team.account.allowed_networks == [f"127.0.0.1/32:{agent.url.rpartition(':')[2]}"]
    team.apply({"workflows": {"ask": {"steps": [{"id": "one", "agent": "stock-agent", "input": {"sku": "VIS-M6"}}]}}})
    assert team.run("ask").output["unit_price"] == 0.08

    page.get_by_role("link", name="Home").click()
    page.wait_for_function("window.Chart?.getChart('latency')")


def test_only_the_operator_allows_an_address(make_team, sign_in, make_agent):
    team = make_team(allowed_networks=[])
    assert sign_in(team).post(ADD, {"card": make_agent().url, "allow": "127.0.0.1/32"}).status_code == 403


def test_a_card_is_shown_as_text_and_a_foreign_endpoint_is_not_the_default(team, sign_in, make_agent):
    elsewhere = [{"url": "http://127.0.0.2:1/rpc", "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}]
    agent = make_agent(description="<script>alert(1)</script>", supportedInterfaces=elsewhere)
    text = sign_in(team).post(ADD, {"card": agent.url}).text
    assert "&lt;script&gt;alert" in text
    assert f'name="endpoint" value="{agent.url}/rpc"' in text


def test_registering_replaces_nothing_and_never_shows_the_secret(team, sign_in, make_agent):
    first, second = make_agent(), make_agent()
    team.apply({"agents": {"peer": {"card": first.url}}})
    fields = {"card": second.url, "name": "peer", "credential": "+", "new-name": "key", "new-type": "basic", "save": ""}
    client = sign_in(team)
    assert "Another agent has this name" in client.post(ADD, fields).text
    reply = client.post(ADD, fields | {"name": "other", "new-secret": "s3cr3t-value"})
    assert "needs this" in reply.context["form"].credential_form.errors["username"][0]
    assert "s3cr3t-value" not in reply.text
    assert not Credential.objects.exists()


def test_moving_an_agent_needs_its_secret_again(team, sign_in, make_agent):
    first, second = make_agent(), make_agent()
    credentials = {"key": {"type": "bearer", "secret": "one"}}
    team.apply({"credentials": credentials, "agents": {"peer": {"card": first.url, "credential": "key"}}})
    client, edit = sign_in(team, Role.EDITOR), page_of(Agent.objects.get(), "edit")
    fields = {"card": second.url, "credential": "key", "idempotent": "False"}
    assert "Give its secret again" in client.post(edit, fields).text
    assert client.post(edit, fields | {"secret_again": "two"}).status_code == 302
    assert Agent.objects.get().definition == {"card": second.url, "credential": "key", "idempotent": False}
    assert Credential.objects.get().addresses == [second.url]


@pytest.mark.parametrize("typed", ["{env: PEER_URL}", "{url}"])
def test_editing_keeps_what_came_from_the_environment(team, sign_in, make_agent, typed):
    card = {"env": "PEER_URL", "value": make_agent().url}
    team.apply({"agents": {"peer": {"card": card, "trust": "self_hosted"}}})
    fields = {"card": typed.replace("{url}", card["value"]), "description": "Ours"}
    sign_in(team, Role.EDITOR).post(page_of(Agent.objects.get(), "edit"), fields)
    assert Agent.objects.get().definition == {"card": card, "trust": "self_hosted", "description": "Ours"}


def test_a_browser_edits_agents_and_models_without_losing_their_other_keys(team, browse, make_agent):
    agent = {"card": make_agent().url, "extensions": ["urn:a", "urn:b"], "headers": {"X-Team": "7", "env": "a: b"}}
    model = {
        "base_url": {"env": "MODEL_URL", "value": "http://127.0.0.1:1/v1"},
        "model": {"env": "MODEL", "value": "small"},
        "extra_body": {"env": "prod", "reasoning": {"effort": "low"}, "stop": ["no", "\n"], "top_p": 1.0},
        "headers": {"X-Title": "Shop"},
    }
    team.apply({"agents": {"peer": agent}, "models": {"default": model}})
    page = browse(team, at=page_of(Agent.objects.get(), "edit"))
    page.get_by_label("Extensions").fill("urn:a\n\nurn:c")
    page.get_by_role("button", name="Save").click()
    page.get_by_text("urn:c").wait_for()
    assert Agent.objects.get().definition == agent | {"extensions": ["urn:a", "urn:c"]}

    page.goto(page_of(LanguageModel.objects.get(), "edit"))
    assert page.get_by_label("Model", exact=True).input_value() == "{env: MODEL}"
    page.get_by_label("Headers").fill("X-Title: Store")
    page.get_by_role("button", name="Save").click()
    page.get_by_text('"X-Title": "Store"').wait_for()
    assert repr(LanguageModel.objects.get().definition) == repr(model | {"headers": {"X-Title": "Store"}})


def test_an_agent_is_registered_with_extensions_and_headers(team, sign_in, make_agent):
    url = make_agent(capabilities={"extensions": [{"uri": "urn:b", "required": True}]}).url
    refused = sign_in(team).post(ADD, {"card": url, "name": "peer", "save": ""})
    assert "urn:b" in refused.context["form"].errors["extensions"][0]
    assert "<details open>" in refused.text
    fields = {"card": url, "name": "peer", "extensions": "urn:a\r\nurn:b", "headers": "X-Team: 7", "save": ""}
    sign_in(team).post(ADD, fields)
    assert Agent.objects.get().definition == {"card": url, "extensions": ["urn:a", "urn:b"], "headers": {"X-Team": "7"}}


@pytest.mark.parametrize(
    ("field", "typed", "words"),
    [
        ("headers", "X-Team", "Name: value"),
        ("headers", "X-Team: 1\nx-team: 2", "given twice"),
        ("headers", "Authorization: Bearer abc", "Name a 'credential'"),
        ("extra_body", "[1]", "keys and values"),
        ("extra_body", "{a: ", "Not valid YAML"),
        ("model", "{env: OTHER}", "OTHER has no value"),
    ],
)
def test_a_fault_in_a_models_form_shows_at_its_field(team, sign_in, field, typed, words):
    fields = {"name": "default", "base_url": "http://127.0.0.1:1/v1", "model": "small", field: typed}
    reply = sign_in(team).post("/admin/registry/languagemodel/add/", fields)
    assert words in reply.context["form"].errors[field][0]


def test_a_secret_address_is_not_offered_to_a_model(team, sign_in):
    team.apply({"credentials": {"hook": {"type": "secret_url", "secret": "http://127.0.0.1:1/hook"}}})
    page = sign_in(team).get("/admin/registry/languagemodel/add/").text
    assert 'value="hook"' not in page
    assert 'value="secret_url"' not in page


def test_a_held_card_is_shown_and_accepted(team, sign_in, make_agent):
    peer, client = make_agent(), sign_in(team, Role.EDITOR)
    team.apply({"agents": {"peer": {"card": peer.url}}} | CALLS_IT)
    agent = Agent.objects.get()
    peer.card["skills"][0]["id"] = "toil"
    shown = client.post(page_of(agent, "check"), follow=True)
    assert "drops the skill work" in shown.text
    assert "&quot;toil&quot;" in shown.text
    assert "card held" in client.get("/admin/").text
    client.post(page_of(agent, "accept"), {"seen": json.dumps(["Another reason."])})
    assert Agent.objects.get().held
    client.post(page_of(agent, "accept"), {"seen": shown.context["seen"]})
    assert Agent.objects.get().card.skills[0].id == "toil"


def test_an_agent_is_removed_only_once_nothing_uses_it(team, sign_in, make_agent):
    team.apply({"agents": {"peer": {"card": make_agent().url}}} | CALLS_IT)
    client, remove = sign_in(team), page_of(Agent.objects.get(), "remove")
    assert f'{address("ask").removeprefix("/admin")}">ask</a>' in client.post(remove).text
    team.apply({}, remove=[("workflows", "ask")])
    assert "Remove the agent peer?" in client.get(remove).text
    assert Agent.objects.exists()
    client.post(remove)
    assert not Agent.objects.exists()


def test_trust_is_declared_verified_and_withdrawn(team, sign_in, make_agent):
    team.apply({"agents": {"peer": {"card": make_agent().url}}})
    trust_page = page_of(Agent.objects.get(), "trust")
    assert sign_in(team).post(trust_page, {"action": "verify"}).status_code == 403
    client = as_operator(team, sign_in)
    for action, level in [("self_hosted",) * 2, ("verify", "verified"), ("unverify", "self_hosted"), ("unknown",) * 2]:
        client.post(trust_page, {"action": action})
        assert Agent.objects.get().trust == level


def test_a_shared_agent_is_found_and_endorsed(team, make_team, sign_in, make_agent):
    peer, other = make_agent(name=f"Almanac {team.slug[5:]}"), make_team()
    for each in (team, other):
        each.apply({"agents": {"peer": {"card": peer.url}}} | CALLS_IT)
    sign_in(team).post(page_of(Agent.objects.get(), "trust"), {"action": "share"})
    client, listing = sign_in(other), Listing.objects.get(name=peer.card["name"])
    found = client.get("/admin/registry/listing/", {"q": f"almanac {team.slug[5:]}"}).text
    assert peer.url in found
    assert team.slug not in found

    other.run("ask")
    with other.scope():
        client.post(page_of(Agent.objects.get(), "trust"), {"action": "endorse"})
    assert list(listing.endorsed_by.all()) == [other.account]
    assert client.post(page_of(listing, "unshare")).status_code == 403
    sign_in(team).post(page_of(listing, "unshare"))
    assert not Listing.objects.filter(pk=listing.pk).exists()


@pytest.mark.parametrize(
    "fields",
    [
        {"type": "api_key", "query": "key"},
        {"type": "bearer"},
        {"type": "basic", "username": "me"},
        {"type": "oauth2", "token_url": "http://127.0.0.1:1/token", "client_id": "me", "scopes": "a b"},
        {"type": "google_id_token", "audience": "them"},
        {"type": "secret_url"},
    ],
    ids=lambda fields: fields["type"],
)
def test_a_credential_is_written_and_never_read(team, sign_in, fields):
    secret = "s3cr3t-value"
    if fields["type"] == "google_id_token":
        private_key = RSAKey.generate_key().as_pem(private=True).decode()
        secret = json.dumps({"client_email": secret, "private_key": private_key, "token_uri": "http://127.0.0.1:1/"})
    elif fields["type"] == "secret_url":
        secret = f"http://127.0.0.1:1/{secret}"
    client, left_over = sign_in(team, Role.EDITOR), {} if fields["type"] == "basic" else {"username": "hidden"}
    pages = [client.post("/admin/registry/credential/add/", left_over | fields | {"name": "key", "secret": secret})]
    edit = page_of(Credential.objects.get(), "edit")
    assert client.post(edit, fields).status_code == 302
    pages += [client.get(edit), client.get(pages[0].url), client.get("/admin/registry/credential/")]
    assert not any("s3cr3t-value" in page.text for page in pages)
    stored = Credential.objects.get()
    assert stored.definition == fields | {"secret": {"env": "KEY_SECRET"}}
    assert decrypt(stored.secret, team.account.pk).decode() == secret


def test_a_model_is_added_with_its_credential(team, sign_in):
    fields = {"name": "default", "base_url": "http://127.0.0.1:1/v1", "model": "small", "credential": "+"}
    new = {"new-name": "key", "new-type": "bearer", "new-secret": "one"}
    client = sign_in(team)
    assert "small" in client.post("/admin/registry/languagemodel/add/", fields | new, follow=True).text
    assert (
        page_of(LanguageModel.objects.get()).removeprefix("/admin")
        in client.get(page_of(Credential.objects.get())).text
    )


def test_register_looks_again_at_an_address_that_was_corrected(team, browse, make_agent):
    first = make_agent(name="First")
    second = make_agent(name="Second")
    page = browse(team, at=ADD)
    page.get_by_label("The agent's address").fill(first.url)
    page.keyboard.press("Enter")
    page.get_by_label("Credential", exact=True).select_option("+")
    page.get_by_label("The credential's name").fill("key")
    page.get_by_label("Secret", exact=True).fill("s3cr3t-value")
    page.get_by_label("The agent's address").fill(second.url)
    page.get_by_role("button", name="Register").click()
    page.get_by_text("nothing is registered yet").wait_for()
    assert not Agent.objects.exists() and not Credential.objects.exists()
    assert "s3cr3t-value" not in page.content()

    page.get_by_label("Name", exact=True).press("Enter")
    page.get_by_text("The agent second is registered.").wait_for()
    assert Agent.objects.get().card.name == "Second"


def test_accept_takes_only_the_card_that_the_page_shows(team, browse, make_agent):
    peer = make_agent()
    team.apply({"agents": {"peer": {"card": peer.url}}} | CALLS_IT)
    peer.card["skills"][0]["id"] = "toil"
    health.check(Agent.objects.get())
    page = browse(team, at=page_of(Agent.objects.get()))
    peer.card["description"] = "Changed once more."
    health.check(Agent.objects.get())
    page.get_by_role("button", name="Accept the new card").click()
    page.get_by_text("The card has changed again").wait_for()
    assert Agent.objects.get().held and "Changed once more." in page.inner_text(".diff")
    page.get_by_role("button", name="Accept the new card").click()
    page.get_by_text("Calls use the new card.").wait_for()


def test_an_agent_with_its_own_endpoint_cannot_verify_the_card(team, sign_in, make_agent):
    entry = {"card": make_agent().url, "endpoint": make_agent().url}
    team.apply({"agents": {"peer": entry}})
    agent = Agent.objects.get()
    reply = as_operator(team, sign_in).post(page_of(agent, "trust"), {"action": "verify"}, follow=True)
    assert "Only the endpoint that a card announces" in reply.text
    with pytest.raises(Invalid, match="Only the endpoint that a card announces"):
        team.apply({"agents": {"peer": entry | {"trust": "verified"}}}, team.operator)
    assert not VerifiedCard.objects.filter(card_url=agent.card_url).exists()


def test_the_catalogue_follows_the_public_card_and_finds_skill_ids_and_tags(team, browse, make_agent):
    peer = make_agent()
    credentials = {"key": {"type": "bearer", "secret": "s3cr3t-value"}}
    team.apply({"credentials": credentials, "agents": {"peer": {"card": peer.url, "credential": "key"}}})
    trust.share(team.owner, Agent.objects.get())
    skill = {"id": f"id-{team.slug}", "name": "Tides", "description": "High and low.", "tags": [f"tag-{team.slug}"]}
    peer.card |= {"name": "Renamed", "skills": [skill]}
    health.check(Agent.objects.get())
    peer.respond = lambda request: peer.card | {"name": "Private"} if "Authorization" in request.headers else (401, b"")
    health.check(Agent.objects.get())
    assert Agent.objects.get().card.name == "Private"

    page = browse(team)
    for query in (skill["id"], *skill["tags"]):
        page.goto(f"/admin/registry/listing/?q={query}")
        assert page.locator(".columns h2").all_inner_texts() == ["Renamed"]
