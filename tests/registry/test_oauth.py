"""How an OAuth client proves itself and reports refusals, and the identity that is attached to the service."""

import base64
import time
from urllib.parse import parse_qsl, urlsplit

import jwt
import pytest
import trustme
from cryptography.hazmat.primitives import hashes
from joserfc.jwk import ECKey, OKPKey, RSAKey

from dragoman.bundles.format import entry_of
from plumbing import pem
from plumbing.errors import Invalid
from registry.models import Credential
from tests.harness.network import Authority

RSA_KEY = RSAKey.generate_key(2048).as_pem(private=True).decode()


def form_of(request):
    return dict(parse_qsl(request.body.decode()))


@pytest.fixture
def call(team, make_server):
    """Runs an HTTP recipe with a credential."""
    api = make_server(lambda request: {})

    def call(credential, api=api):
        recipe = {"http": {"base_url": api.url, "credential": "key"}}
        team.apply({"credentials": {"key": credential}, "recipes": {"look": recipe}})
        return team.run("look")

    call.api = api
    return call


def oauth(server, **fields):
    return {"type": "oauth2", "token_url": server.url, "client_id": "us", "secret": "s3cret"} | fields


@pytest.mark.parametrize(
    ("secret", "algorithm"),
    [
        (RSA_KEY, "RS256"),
        (ECKey.generate_key("P-256").as_pem(private=True).decode(), "ES256"),
        (ECKey.generate_key("P-384").as_pem(private=True).decode(), "ES384"),
        (Authority().client_secret("us.test", key_type=trustme.KeyType.RSA), "PS256"),
    ],
    ids=["RSA", "P-256", "P-384", "with a certificate"],
)
def test_a_private_key_signs_an_assertion_and_is_never_sent(call, team, make_server, secret, algorithm):
    server = make_server(lambda request: {"access_token": "token", "expires_in": 0})
    fields = {"auth_method": "private_key_jwt", "secret": secret, "key_id": "k1", "resource": "https://api.test/v1"}
    assert [call(oauth(server, **fields)).state, team.run("look").state] == ["completed"] * 2
    first, second = map(form_of, server.requests)
    assertion = first.pop("client_assertion")
    assert first == {
        "grant_type": "client_credentials",
        "resource": "https://api.test/v1",
        "client_id": "us",
        "client_assertion_type": "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
    }
    assert server.requests[0].headers["Authorization"] is None
    key = pem.private_key(secret).public_key()
    claims = jwt.decode(assertion, key, [algorithm], audience=server.url, issuer="us", subject="us")
    assert claims["jti"] != jwt.decode(second["client_assertion"], key, [algorithm], audience=server.url)["jti"]
    header = jwt.get_unverified_header(assertion)
    assert header["kid"] == "k1"
    if algorithm == "PS256":
        thumbprint = pem.certificates(secret)[0].fingerprint(hashes.SHA256())
        assert base64.urlsafe_b64decode(header["x5t#S256"] + "=") == thumbprint


def test_an_assertion_may_name_another_audience(call, make_server):
    server = make_server(lambda request: {"access_token": "token"})
    call(oauth(server, auth_method="private_key_jwt", secret=RSA_KEY, assertion_audience="https://id.test/"))
    assertion = form_of(server.requests[0])["client_assertion"]
    assert jwt.decode(assertion, options={"verify_signature": False})["aud"] == "https://id.test/"


def test_one_certificate_serves_the_token_server_and_the_service(call, make_server, authority):
    clients = Authority()
    server = make_server(lambda request: {"access_token": "token"}, authority.server_context(clients=clients))
    api = make_server(lambda request: {}, authority.server_context(clients=clients))
    credential = oauth(server, auth_method="tls_client_auth", secret=clients.client_secret("us.test"))
    assert call(credential, api).state == "completed"
    assert form_of(server.requests[0]) == {"grant_type": "client_credentials", "client_id": "us"}
    assert (server.requests[0].client_name, api.requests[0].client_name) == ("us.test", "us.test")
    assert api.requests[0].headers["Authorization"] == "Bearer token"


@pytest.mark.parametrize(
    ("in_header", "in_body", "shown"),
    [
        ({"error": "invalid_scope", "error_description": "s3cret"}, {"error": "invalid_client"}, " (invalid_scope)"),
        ({"error": "invalid_client"}, {"error": "invalid_target"}, " (invalid_target)"),
        ({}, {"error": "invalid_client", "error_codes": [7000215]}, " (invalid_client, AADSTS7000215)"),
        ({}, {"error": "wrong s3cret", "error_codes": ["s3cret"]}, ""),
        (b"<html>", [], ""),
    ],
)
def test_a_refusal_shows_the_servers_code_and_nothing_else(call, make_server, in_header, in_body, shown):
    server = make_server(lambda request: (400, in_header if request.headers["Authorization"] else in_body))
    assert call(oauth(server)).error_message.endswith(f"Its token server answered HTTP 400{shown}.")


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"auth_method": "magic"}, "auth_method: Expected private_key_jwt or tls_client_auth"),
        ({"auth_method": "private_key_jwt"}, "no private key"),
        ({"auth_method": "private_key_jwt", "secret": OKPKey.generate_key().as_pem(private=True).decode()}, "be RSA"),
        ({"auth_method": "private_key_jwt", "secret": RSA_KEY + Authority().text}, "none of its certificates"),
        ({"auth_method": "tls_client_auth"}, "token_url: Mutual TLS needs an https"),
        ({"key_id": "k1"}, "key_id: This is only for"),
        ({"resource": "crm"}, "resource: Expected an absolute URI"),
        ({"type": "token_exchange", "flow": "on_behalf_of"}, "scopes: The on-behalf-of flow needs this"),
        ({"type": "token_exchange", "subject_token_type": "saml"}, "Expected id_token or jwt"),
    ],
)
def test_a_bad_client_is_explained(team, fields, problem):
    credential = {"type": "oauth2", "token_url": "http://id.test", "client_id": "us", "secret": "s3cret"} | fields
    with pytest.raises(Invalid, match=problem):
        team.apply({"credentials": {"key": credential}})


def test_a_private_key_cannot_be_turned_into_a_client_secret(team):
    credential = {"type": "oauth2", "token_url": "http://id.test", "client_id": "us"}
    team.apply({"credentials": {"key": credential | {"auth_method": "private_key_jwt", "secret": RSA_KEY}}})
    with pytest.raises(Invalid, match="Changing auth_method needs the secret"):
        team.apply({"credentials": {"key": credential}}, team.actor("editor"))


# The attached identity

ATTACHED = {"type": "google_attached_identity"}


@pytest.fixture
def metadata(make_server, settings):
    """A stand-in for the metadata server. The setting that names it is in place before any account is named."""

    def respond(request):
        url = urlsplit(request.path)
        assert request.headers["Metadata-Flavor"] == "Google"
        assert url.path == "/computeMetadata/v1/instance/service-accounts/default/identity"
        claims = {"aud": dict(parse_qsl(url.query))["audience"], "exp": time.time() + server.lifetime}
        return jwt.encode(claims, "k" * 32).encode()

    server = make_server(respond)
    server.lifetime = 3600
    settings.GCE_METADATA_HOST = f"127.0.0.1:{server.port}"
    yield server
    settings.GOOGLE_IDENTITY_ACCOUNTS = []


def audiences(api):
    tokens = [request.headers["Authorization"].removeprefix("Bearer ") for request in api.requests]
    return [jwt.decode(token, options={"verify_signature": False})["aud"] for token in tokens]


def test_only_a_named_account_reaches_the_metadata_server(call, team, metadata, settings):
    settings.GOOGLE_IDENTITY_ACCOUNTS = ["another"]
    with pytest.raises(Invalid, match=f"has not named {team.slug}"):
        call(ATTACHED)
    assert metadata.requests == []

    settings.GOOGLE_IDENTITY_ACCOUNTS = [team.slug]
    team.set(allowed_networks=[f"127.0.0.1/32:{call.api.port}"])
    assert [call(ATTACHED).state, team.run("look").state] == ["completed"] * 2
    assert (audiences(call.api), len(metadata.requests)) == ([call.api.url] * 2, 1)
    team.apply({"recipes": {"peek": {"http": {"base_url": metadata.url}}}})
    assert team.run("peek").error_code == "private_address"

    settings.GOOGLE_IDENTITY_ACCOUNTS = []
    assert "has not named" in team.run("look").error_message
    assert (len(call.api.requests), len(metadata.requests)) == (2, 1)


def test_an_attached_token_is_good_only_where_it_is_sent(call, team, metadata, settings, make_server):
    settings.GOOGLE_IDENTITY_ACCOUNTS = [team.slug]
    call(ATTACHED)
    other = make_server(lambda request: {})
    team.apply({"recipes": {"other": {"http": {"base_url": other.url, "credential": "key"}}}}, team.actor("editor"))
    assert team.run("other").state == "completed"
    assert audiences(other) == [other.url]
    for field in ("audience", "secret"):
        with pytest.raises(Invalid, match=f"{field}: A credential of type google_attached_identity"):
            call(ATTACHED | {field: "https://bank.test"})


def test_an_attached_token_is_kept_only_as_long_as_it_says(call, team, metadata, settings):
    settings.GOOGLE_IDENTITY_ACCOUNTS = [team.slug]
    metadata.lifetime = 0
    call(ATTACHED)
    metadata.respond = lambda request: b"<html>"
    assert team.run("look").error_message.endswith("gave no usable identity token.")


def test_a_credential_changes_to_and_from_a_type_with_no_secret(call, team, metadata, settings):
    settings.GOOGLE_IDENTITY_ACCOUNTS = [team.slug]
    call({"type": "bearer", "secret": "s3cret"})
    call(ATTACHED)
    assert (entry_of(Credential.objects.get()), Credential.objects.get().secret) == (ATTACHED, "")
    assert not team.apply({"credentials": {"key": ATTACHED}})
    with pytest.raises(Invalid, match="needs its secret"):
        call({"type": "bearer"})
    assert call({"type": "bearer", "secret": "again"}).state == "completed"
