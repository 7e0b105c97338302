"""Listing the hosted agents that a key or a token opens."""

import httpx

from accounts.roles import Role
from audit.models import Invocation
from dragoman import tenants
from hosted import publishing
from hosted.models import Key


def listing(team, secret=None, slug=None):
    headers = {"Authorization": f"Bearer {secret}"} if secret else {}
    return httpx.get(f"{team.url}/a2a/{slug or team.slug}/", headers=headers, trust_env=False)


def names(response):
    return [agent["name"] for agent in response.raise_for_status().json()["agents"]]


def test_a_key_lists_its_agent_with_the_callers_own_skills(shop):
    both = {"skills": ["price", "greet"], "callers": {"acme": {"skills": ["greet"]}}}
    shop.apply({"hosted": {"both": both, "echo": {"skills": ["echo"], "public": True}}})
    shop.client("price", "acme")
    caller = shop.client("both", "acme")
    response = listing(shop, caller.key)
    [agent] = response.json()["agents"]
    assert (agent["name"], agent["caller"], agent["url"]) == ("both", "acme", f"{caller.url}/")
    assert [skill["id"] for skill in agent["card"]["skills"]] == ["greet"]
    assert response.headers["Cache-Control"] == "no-store"


def test_a_token_lists_each_agent_that_would_let_it_in(shop, issuer):
    issuer.trust("price")
    issuer.trust("greet", oidc={"audience": "other"})
    issuer.trust("gated", callers={"acme": {"subject": "someone else"}})
    issuer.trust("confirm", enabled=False)
    assert names(listing(shop, issuer.caller().key)) == ["echo", "price"]


def test_a_gateway_is_listed_without_its_inner_address(team, make_agent):
    inner = make_agent()
    team.apply({"agents": {"inner": {"card": inner.url}}, "hosted": {"front": {"agent": "inner"}}})
    response = listing(team, team.client("front").key)
    assert [skill["id"] for skill in response.json()["agents"][0]["card"]["skills"]] == ["work"]
    assert inner.url not in response.text


def test_everyone_else_gets_one_and_the_same_refusal(shop, issuer, make_team):
    other = make_team()
    other.apply({"recipes": {"echo": {"compute": 1}}, "hosted": {"echo": {"skills": ["echo"]}}})
    revoked = shop.client("price").key
    publishing.revoke_key(shop.owner, Key.objects.get())
    secrets = [
        None,
        "dgk_wrong",
        "a.b.c",
        revoked,
        other.client("echo").key,
        tenants.create_token(shop.owner, Role.OWNER)[1],
        issuer.caller(sub="stranger").key,
        issuer.caller(exp=1).key,
    ]
    replies = [listing(shop, secret) for secret in secrets] + [listing(shop, slug="no-such-account")]
    assert len({(reply.text, tuple(reply.headers.keys())) for reply in replies}) == 1
    assert {reply.status_code for reply in replies} == {401}
    assert Invocation.objects.filter(status="rejected").count() == len(secrets)


def test_the_operators_switch_applies(shop):
    key = shop.client("echo").key
    shop.set(inbound=False)
    assert (listing(shop, key).status_code, listing(shop).status_code) == (403, 401)


def test_a_message_to_the_account_is_told_where_to_go(shop):
    response = httpx.post(f"{shop.url}/a2a/{shop.slug}", json={}, trust_env=False)
    assert (response.status_code, "/a2a/ACCOUNT/AGENT" in response.text) == (404, True)
