"""A private authority, and client certificates, over real TLS."""

import ssl
from datetime import UTC, datetime, timedelta

import pytest
from cryptography.hazmat.primitives import serialization

from dragoman.cli import network_checks
from plumbing import pem
from plumbing.errors import Invalid
from registry.http import tls
from registry.models import Credential
from tests.harness.network import Authority
from tests.registry.http.test_transport import client, failure

CLIENTS = Authority()
SECRET = CLIENTS.client_secret("shop.test")


def certificate(secret=SECRET, **fields):
    return {"type": "client_certificate", "secret": secret, **fields}


def apply_recipe(team, url, credential):
    team.apply(
        {"credentials": {"key": credential}, "recipes": {"look": {"http": {"base_url": url, "credential": "key"}}}}
    )


@pytest.fixture
def api(make_server, authority):
    return make_server(lambda request: {"client": request.client_name}, authority.server_context(clients=CLIENTS))


def test_a_private_authority_is_trusted_beside_the_systems(make_server, authority, monkeypatch, tmp_path):
    system = Authority()
    system.cert_pem.write_to_path(tmp_path / "system.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "system.pem"))
    tls.default_context.cache_clear()
    for trusted in (authority, system):
        assert client().get(make_server(lambda request: b"hello", trusted.server_context()).url).text == "hello"
    stranger = make_server(lambda request: b"", Authority().server_context())
    assert "certificate verify failed" in failure(lambda: client().get(stranger.url)).message


def test_an_agent_that_needs_a_certificate_even_for_its_card_is_called(team, register, make_agent, authority):
    agent = make_agent(tls=authority.server_context(clients=CLIENTS))
    with pytest.raises(Invalid, match="wants a client certificate"):
        register(agent.url)
    register(agent.url, certificate())
    assert team.run("ask").output == "hi"
    assert {request.client_name for request in agent.requests} == {"shop.test"}


def test_a_kept_connection_serves_only_its_own_certificate(make_team, api):
    api.server.RequestHandlerClass = type(
        "KeepAlive", (api.server.RequestHandlerClass,), {"protocol_version": "HTTP/1.1"}
    )
    teams = {name: make_team() for name in ("one.test", "two.test")}
    for name, team in teams.items():
        apply_recipe(team, api.url, certificate(CLIENTS.client_secret(name)))
    teams["one.test"].apply({"recipes": {"bare": {"http": {"base_url": api.url}}}})
    for name, team in [*teams.items()] * 2:
        assert team.run("look").output == {"client": name}
    assert teams["one.test"].run("bare").error_code == "unauthorized"


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_a_refused_certificate_is_not_an_unknown_outcome(team, make_server, authority, version):
    context = authority.server_context(clients=Authority())
    context.maximum_version = version
    api = make_server(lambda request: {}, context)
    recipe = {"http": {"base_url": api.url, "method": "POST", "credential": "key"}}
    team.apply({"credentials": {"key": certificate()}, "recipes": {"pay": recipe}})
    run = team.run("pay")
    assert (run.error_code, api.requests) == ("unauthorized", []), run.error_message
    assert "(unknown ca)" in run.error_message


def test_a_certificate_is_not_shown_to_the_target_of_a_redirect(team, api, make_server, authority):
    context = authority.server_context(clients=CLIENTS)
    context.verify_mode = ssl.CERT_OPTIONAL
    there = make_server(lambda request: {"client": request.client_name}, context)
    api.respond = lambda request: (302, b"", {"Location": there.url})
    apply_recipe(team, api.url, certificate())
    assert team.run("look").output == {"client": None}


def test_a_credential_may_name_the_only_authority_that_it_trusts(team, api, make_server):
    partner = Authority().create_child_ca()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    partner.issue_cert("127.0.0.1").configure_cert(context)
    partners_api = make_server(lambda request: {}, context)
    credential = certificate(ca=partner.cert_pem.bytes().decode())
    apply_recipe(team, partners_api.url, credential)
    assert team.run("look").state == "completed"
    assert "certificate verify failed" in failure(lambda: client().get(partners_api.url)).message
    with pytest.raises(Invalid, match="Changing ca needs the secret"):
        team.apply({"credentials": {"key": {"type": "client_certificate", "ca": CLIENTS.text}}})
    apply_recipe(team, api.url, credential)
    assert "certificate verify failed" in team.run("look").error_message


def test_the_credentials_authority_also_serves_the_search_for_a_card(team, register, make_agent):
    partner = Authority()
    agent = make_agent(tls=partner.server_context(clients=CLIENTS))
    register(agent.url, certificate(ca=partner.text))
    assert team.run("ask").output == "hi"


@pytest.mark.parametrize("line_break", ["\r\n", " ", ""], ids=["Windows", "pasted with spaces", "pasted without"])
def test_a_chain_works_in_any_order_and_however_it_was_pasted(team, api, line_break):
    leaf = CLIENTS.create_child_ca().issue_cert("shop.test")
    blobs = [*reversed(leaf.cert_chain_pems), leaf.private_key_pem]
    apply_recipe(team, api.url, certificate("".join(blob.bytes().decode() for blob in blobs).replace("\n", line_break)))
    assert team.run("look").output == {"client": "shop.test"}


def key_of(secret, encryption):
    key = pem.private_key(secret)
    return key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption).decode()


@pytest.mark.parametrize(
    ("credential", "problem"),
    [
        (certificate(CLIENTS.text), "holds no private key"),
        (certificate(key_of(SECRET, serialization.NoEncryption())), "holds no certificate"),
        (certificate(key_of(SECRET, serialization.NoEncryption()) + CLIENTS.text), "none of its certificates"),
        (certificate(key_of(SECRET, serialization.BestAvailableEncryption(b"x"))), "has a password"),
        (certificate(CLIENTS.client_secret("a.test", not_after=datetime(2020, 1, 2))), "expired on 2020-01-02"),
        (certificate(ca="ours"), "ca: .* no certificate"),
        (certificate(ca=SECRET), "ca: Every member could read"),
    ],
)
def test_a_bad_certificate_is_explained(team, credential, problem):
    with pytest.raises(Invalid, match=problem):
        team.apply({"credentials": {"key": credential}})


def test_a_certificate_needs_https(team, make_server):
    with pytest.raises(Invalid, match="needs an https address"):
        apply_recipe(team, make_server(lambda request: {}).url, certificate())


def test_the_doctor_and_calls_name_a_certificate_that_runs_out(team, api):
    end = datetime.now(UTC) + timedelta(days=3)
    apply_recipe(team, api.url, certificate(CLIENTS.client_secret("shop.test", not_after=end)))
    assert f"{team.slug}/key on {end:%Y-%m-%d}" in network_checks.client_certificates()
    Credential.objects.update(secret_expires_at=datetime(2020, 1, 2, tzinfo=UTC))
    team.set(name="Read again")
    assert team.run("look").error_message.endswith("Its certificate expired on 2020-01-02.")
    with pytest.raises(Invalid, match=f"expired: {team.slug}/key"):
        network_checks.client_certificates()
    apply_recipe(team, api.url, certificate())
    assert team.slug not in network_checks.client_certificates()


def test_the_doctor_reads_the_authorities(authority, settings):
    assert "and 1 in OUTBOUND_CA_FILE" in network_checks.authorities()
    old = authority.issue_cert("a.test", not_after=datetime(2020, 1, 2))
    old.cert_chain_pems[0].write_to_path(settings.OUTBOUND_CA_FILE)
    with pytest.raises(Invalid, match="has expired"):
        network_checks.authorities()
