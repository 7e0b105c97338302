"""Calls through Squid, to servers on loopback. The resolver is a stand-in, so only Squid knows most names."""

import socket
import threading
from urllib.parse import quote

import pytest

from audit.previews import MASK
from dragoman.cli import network_checks
from plumbing.errors import Invalid
from registry.http import guard
from tests.harness import manual
from tests.harness.network import Authority, Squid
from tests.harness.services import free_port
from tests.registry.http.test_transport import client, failure

NAMES = ["agent.test", "known-here.test", "rebound.test"]


@pytest.fixture(scope="module")
def squid():
    proxy = Squid(NAMES)
    yield proxy
    proxy.close()


@pytest.fixture(autouse=True)
def behind_squid(squid, settings, monkeypatch, authority):
    def resolve(host, port):
        if host != "known-here.test":
            raise OSError("no such name")
        return ["127.0.0.1"]

    monkeypatch.setattr(guard, "resolve", resolve)
    settings.OUTBOUND_PROXY = squid.url


def test_an_agent_that_only_the_proxy_can_find_is_registered_and_called(team, register, make_agent, authority, squid):
    agent = make_agent(tls=authority.server_context("agent.test"))
    url = f"https://agent.test:{agent.port}"
    agent.card["supportedInterfaces"][0]["url"] = url
    team.set(allowed_networks=[])
    register(url, {"type": "bearer", "secret": "s3cret"})
    assert team.run("ask").output == "hi"
    squid.wait_for(f"CONNECT agent.test:{agent.port}")
    headers = agent.requests[-1].headers
    assert (headers["Authorization"], headers["Proxy-Authorization"]) == ("Bearer s3cret", None)


def test_a_name_that_the_proxy_takes_to_another_server_is_sent_nothing(make_server, authority):
    inner = make_server(lambda request: b"private", authority.server_context("agent.test"))
    error = failure(lambda: client().get(f"https://rebound.test:{inner.port}"))
    assert "Hostname mismatch" in error.message
    plain = make_server(lambda request: b"private")
    assert "cannot be checked" in failure(lambda: client().get(f"http://rebound.test:{plain.port}")).message
    assert inner.requests == plain.requests == []


def test_plain_http_goes_to_the_checked_address_under_its_own_name(make_server, squid):
    server = make_server(lambda request: request.headers["Host"].encode())
    assert client().get(f"http://known-here.test:{server.port}").text == f"known-here.test:{server.port}"
    squid.wait_for(f"CONNECT 127.0.0.1:{server.port}")


@pytest.mark.parametrize(("host", "proxy_checks"), [("127.0.0.1", False), ("agent.test", True)])
def test_a_forwarded_request_is_not_answered_from_the_cache(make_server, squid, settings, host, proxy_checks):
    settings.OUTBOUND_PROXY_CHECKS_ADDRESSES = proxy_checks
    server = make_server(lambda request: (200, request.headers["X-Key"].encode(), {"Cache-Control": "max-age=600"}))
    url = f"http://{host}:{server.port}/mine"
    assert [client().get(url, headers={"X-Key": key}).text for key in ("one", "two")] == ["one", "two"]
    squid.wait_for(f"GET {url}")
    assert server.requests[0].headers["Proxy-Authorization"] is None


@pytest.mark.parametrize("status", [200, 503])
def test_a_proxy_that_quotes_a_request_does_not_show_its_password(make_server, settings, status):
    def quote_request(request):
        login = request.headers["Proxy-Authorization"]
        return status, f"{login} {quote(login, '')}".encode()

    stand_in = make_server(quote_request)
    settings.OUTBOUND_PROXY = stand_in.url.replace("//", "//us:s3cret-of-proxy@")
    assert client().get(stand_in.url).text == f"Basic {MASK} Basic%20{MASK}"


def test_a_reply_streams_through_a_tunnel(make_server, authority):
    first_was_read = threading.Event()

    def chunks():
        yield b"first\n"
        yield b"second\n" if first_was_read.wait(20) else b"held back\n"

    server = make_server(lambda request: chunks(), authority.server_context("agent.test"))
    with client().stream("POST", f"https://agent.test:{server.port}", content=bytes(2**20)) as reply:
        lines = reply.iter_lines()
        assert next(lines) == "first"
        first_was_read.set()
        assert list(lines) == ["second"]
    assert len(server.requests[0].body) == 2**20


def test_the_proxys_own_failures_prove_that_nothing_ran(settings, squid):
    def outcome(host="agent.test"):
        error = failure(lambda: client().post(f"https://{host}:{free_port()}"))
        assert (error.code, error.nothing_ran) == ("unreachable", True)
        assert "s3cret" not in error.message
        return error.message.partition("the outbound proxy ")[2][:17], error.retryable

    assert outcome("unlisted.test") == ("answered HTTP 403", False)
    assert outcome() == ("answered HTTP 503", True)
    settings.OUTBOUND_PROXY = squid.url.replace("pr%40xy", "wrong")
    assert outcome() == ("answered HTTP 407", False)
    settings.OUTBOUND_PROXY = squid.url.replace(str(squid.port), str(free_port()))
    assert outcome() == ("takes no connecti", True)


def test_a_silent_proxy_is_left_at_the_deadline(settings):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        settings.OUTBOUND_PROXY = f"http://127.0.0.1:{listener.getsockname()[1]}"
        error = failure(lambda: client(0.5).post("https://127.0.0.1:1"))
    assert (error.code, error.nothing_ran) == ("unreachable", True)


def test_exceptions_and_our_own_agents_need_no_proxy(team, settings, make_server):
    settings.OUTBOUND_PROXY = f"http://127.0.0.1:{free_port()}"
    settings.OUTBOUND_NO_PROXY = settings.OUTBOUND_NO_PROXY._replace(domains=["known-here.test"])
    server = make_server(lambda request: b"direct")
    assert client().get(f"http://known-here.test:{server.port}").text == "direct"
    team.apply({"recipes": {"echo": {"compute": "{{ input }}"}}, "hosted": {"shop": {"skills": ["echo"]}}})
    assert client().get(f"{team.url}/a2a/{team.slug}/shop/.well-known/agent-card.json").json()["name"] == "shop"
    assert failure(lambda: client().get(server.url)).code == "unreachable"


def test_the_doctor_tries_the_proxy(settings, squid):
    assert network_checks.outbound_proxy() == "answers"
    settings.OUTBOUND_PROXY_CHECKS_ADDRESSES = True
    with pytest.raises(Invalid, match="connects to its own loopback"):
        network_checks.outbound_proxy()
    settings.OUTBOUND_PROXY = squid.url.replace("pr%40xy", "wrong")
    with pytest.raises(Invalid, match="another user name and password"):
        network_checks.outbound_proxy()
    settings.OUTBOUND_PROXY = f"http://127.0.0.1:{free_port()}"
    with pytest.raises(Invalid, match="takes no connection"):
        network_checks.outbound_proxy()


def test_the_manuals_rules_make_squid_refuse_private_addresses(settings, closing, make_server):
    [rules] = [block.text for block in manual.blocks("docs/guides/use-a-proxy.md") if block.language == "squid"]
    settings.OUTBOUND_PROXY = closing(Squid(NAMES, rules)).url
    settings.OUTBOUND_PROXY_CHECKS_ADDRESSES = True
    assert network_checks.outbound_proxy().endswith("with HTTP 403")
    inner = make_server(lambda request: b"private")
    assert (client().get(f"http://rebound.test:{inner.port}").status_code, inner.requests) == (403, [])


def test_a_server_from_another_authority_is_refused_through_the_proxy_too(make_server):
    server = make_server(lambda request: b"", Authority().server_context("agent.test"))
    assert "certificate verify failed" in failure(lambda: client().get(f"https://agent.test:{server.port}")).message
