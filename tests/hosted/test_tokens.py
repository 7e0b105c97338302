"""Tokens from an identity provider."""

import base64
import json
import time

import pytest
from joserfc import jwt
from joserfc.jwk import ECKey, OctKey, RSAKey

from audit.models import Invocation
from dragoman.bundles.apply import apply_caller
from hosted import oidc, publishing
from hosted.models import Caller, HostedAgent
from plumbing import memory
from plumbing.errors import Invalid
from tests.harness.api import Api
from tests.harness.mcp_caller import McpCaller
from tests.harness.rpc import Rpc
from tests.hosted.conftest import status


def test_a_token_is_its_subjects_caller(shop, issuer):
    task = issuer.caller(aud=["other", "shop"]).send("Hi")
    assert shop.client("echo", "acme").call("GetTask", {"id": task["id"]}) == task
    assert status(issuer.caller(sub="stranger")) == 403


def send_as_a2a(caller, text):
    caller.send(text)


def send_as_mcp(caller, text):
    McpCaller(caller.url.replace("/a2a/", "/mcp/"), caller.key).use("echo", {"message": text})


def send_as_chat(caller, text):
    url = caller.url.replace("/a2a/", "/openai/") + "/chat/completions"
    caller.http.post(url, json={"messages": [{"role": "user", "content": text}]}, headers=caller.headers)


@pytest.mark.parametrize("send", [send_as_a2a, send_as_mcp, send_as_chat])
def test_the_record_keeps_a_large_request_that_came_with_a_token(shop, issuer, send):
    """Such a body is read only after the token has been checked, and by then the request's origin exists."""
    shop.set(keep_exchanges="always")
    text = "a" * (memory.SMALL + 1)
    send(issuer.caller(), text)
    record = Invocation.objects.get(status="completed")
    with Api(shop) as api:
        kept = api.ok("GET", f"invocations/{record.pk}/exchange/")["request"]
    assert (kept or "").count(text) == 1


def test_a_token_with_a_wrong_claim_is_refused(issuer):
    faults = [
        {"aud": "other"},
        {"aud": "sho"},
        {"aud": []},
        {"aud": None},
        {"aud": "other", "client_id": "shop"},
        {"aud": None, "client_id": "other"},
        {"aud": None, "azp": "shop"},
        {"iss": "other"},
        {"iss": f"{issuer.url}/other"},
        {"iss": None},
        {"exp": 1},
        {"exp": None},
        {"nbf": int(time.time()) + 600},
        {"sub": ["robot"]},
    ]
    for fault in faults:
        assert status(issuer.caller(**fault)) == 401, fault


def test_a_token_that_the_issuer_did_not_sign_is_refused(issuer):
    for kid in "12":
        assert status(issuer.caller(key=ECKey.generate_key(parameters={"kid": kid}))) == 401
    claims = {"iss": issuer.url, "aud": "shop", "sub": "robot", "exp": int(time.time()) + 600}
    shared_secret = jwt.encode({"alg": "HS256", "kid": "1"}, claims, OctKey.generate_key())
    nested = base64.urlsafe_b64encode(b"[" * 5000).decode().rstrip("=")
    for token in (shared_secret, "a.b.c", "..", "eyJhbGciOiJub25lIn0.e30.", "W10.W10.W10", f"{nested}.e30.e30"):
        assert status(Rpc(issuer.caller().url, token)) == 401


def test_a_header_that_must_be_understood_is_not_passed_over(issuer):
    header = json.dumps({"alg": "ES256", "kid": "1", "crit": ["new"], "new": 1}).encode()
    _, payload, _ = issuer.caller().key.split(".")
    signed = f"{base64.urlsafe_b64encode(header).decode().rstrip('=')}.{payload}"
    signature = oidc.JWS_REGISTRY.get_alg("ES256").sign(signed.encode(), issuer.key)
    token = f"{signed}.{base64.urlsafe_b64encode(signature).decode().rstrip('=')}"
    assert status(Rpc(issuer.caller().url, token)) == 401


@pytest.mark.parametrize(
    ("header", "claims"),
    [
        pytest.param({}, {"aud": None, "client_id": "shop", "token_use": "access"}, id="Cognito"),
        pytest.param({"typ": "at+jwt"}, {"aud": ["shop", "userinfo"], "client_id": "app"}, id="Auth0"),
        pytest.param({}, {"aud": ["account", "shop"], "azp": "app", "typ": "Bearer"}, id="Keycloak"),
        pytest.param({"x5t": "abc", "nonce": "n", "tenant": {"id": 1}}, {}, id="private header"),
        pytest.param({"x5c": ["A" * 2000] * 3}, {}, id="long header"),
        pytest.param({}, {"groups": [f"group-{number}" for number in range(1000)]}, id="long claims"),
        pytest.param({}, {"exp": 10**400}, id="distant expiry"),
    ],
)
def test_tokens_as_providers_shape_them(issuer, header, claims):
    assert status(issuer.caller(header=header, **claims)) == 200


def test_each_of_several_cognito_app_clients_is_a_caller(issuer):
    issuer.trust(oidc={"audience": ["one", "two"]}, callers={"a": {"subject": "one"}, "b": {"subject": "two"}})
    statuses = [status(issuer.caller(aud=None, client_id=client, sub=client)) for client in ("one", "two", "three")]
    assert statuses == [200, 200, 401]


def test_a_key_set_with_an_encryption_key_and_private_members(issuer):
    encryption = RSAKey.generate_key(parameters={"kid": "e", "use": "enc", "alg": "RSA-OAEP"})
    issuer.other_keys = [encryption.as_dict(private=False)]
    issuer.key = RSAKey.generate_key(parameters={"kid": "s", "use": "sig", "issuer": issuer.url})
    assert status(issuer.caller(header={"alg": "RS256"})) == 200


@pytest.mark.parametrize(("configured", "claimed"), [("", "/"), ("/", ""), ("/", "/")])
def test_an_issuers_final_slash_does_not_matter(issuer, configured, claimed):
    issuer.trust(oidc={"issuer": issuer.url + configured})
    assert status(issuer.caller(iss=issuer.url + claimed)) == 200


def test_google_may_leave_out_its_scheme(issuer, monkeypatch):
    async def keys(*_):
        return oidc.KeySet([issuer.key])

    monkeypatch.setattr(oidc, "_keys", keys)
    issuer.trust(oidc={"issuer": "https://accounts.example"})
    assert status(issuer.caller(iss="accounts.example")) == 200
    assert status(issuer.caller(iss="http://accounts.example")) == 401


def test_an_issuer_may_be_away_and_may_change_its_key(issuer, monkeypatch):
    monkeypatch.setattr(oidc, "RETRY_SECONDS", 0)
    respond = issuer.respond
    issuer.respond = lambda request: (500, b"")
    assert status(issuer.caller()) == 503
    issuer.respond = respond
    assert status(issuer.caller()) == 200
    issuer.key = ECKey.generate_key(parameters={"kid": "2"})
    assert status(issuer.caller()) == 200


def test_a_subject_cannot_be_given_to_a_second_caller(shop, issuer):
    robot = {"subject": "robot"}
    for callers in ({"wide": robot}, {"wide": robot, "acme": robot}):
        with pytest.raises(Invalid, match=r"^hosted\.echo\.callers\.wide\.subject: The caller acme has the same"):
            issuer.trust(callers=callers)
    with pytest.raises(Invalid, match=r"^subject: The caller acme has the same"):
        apply_caller(shop.owner, "echo", "aaa", robot)
    assert [caller.name for caller in Caller.objects.all()] == ["acme"]


def test_a_subject_can_move_to_another_caller(shop, issuer):
    issuer.trust(callers={"beta": {"subject": "robot"}, "acme": {"subject": "other"}})
    task = issuer.caller().send("Hi")
    assert shop.client("echo", "beta").call("GetTask", {"id": task["id"]}) == task


def test_a_subject_that_two_stored_callers_have_is_neither_until_that_is_put_right(shop, issuer):
    publishing.store_caller(shop.owner, HostedAgent.objects.get(name="echo"), "wide", {"subject": "robot"})
    reply = issuer.caller().post("ListTasks", {})
    assert (reply.status_code, "several callers" in reply.text) == (403, True)
    assert status(shop.client("echo", "acme")) == 200
    shop.apply({"hosted": {"greet": {"skills": ["greet", "price"]}}})
    apply_caller(shop.owner, "echo", "wide", {})
    assert status(issuer.caller()) == 200


def test_a_token_for_another_servers_mcp_address_is_refused_whatever_the_host_header(shop, issuer, settings):
    settings.ALLOWED_HOSTS = [*settings.ALLOWED_HOSTS, "ours.test", "*"]
    issuer.trust(callers={"ada": {"subject": "ada"}})
    path = f"/mcp/{shop.slug}/echo"

    def status_under(host):
        caller = issuer.caller(sub="ada", aud=f"http://{host}{path}")
        return caller.http.get(shop.url + path, headers=caller.headers | {"Host": host}).status_code

    assert [status_under(host) for host in ("ours.test", "another.test")] == [405, 401]
