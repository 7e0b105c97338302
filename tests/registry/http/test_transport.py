import gzip
import time
from itertools import repeat

import pytest

from protocol.addresses import origin
from protocol.errors import CallError
from registry.http.connections import deadline_in
from registry.http.guard import NetworkPolicy
from registry.http.masking import HiddenAddress
from registry.http.transport import GuardedTransport

LOOPBACK = NetworkPolicy(("127.0.0.1/32",))


def client(seconds=20):
    return GuardedTransport(LOOPBACK, deadline_in(seconds)).client()


def failure(send):
    with pytest.raises(CallError) as raised:
        send()
    return raised.value


def test_a_dripping_reply_ends_at_the_deadline(make_server):
    server = make_server(lambda request: (time.sleep(0.02) or b"." for _ in range(1000)))
    error = failure(lambda: client(0.5).get(server.url))
    assert (error.code, error.retryable, error.nothing_ran) == ("timeout", True, False)


@pytest.mark.parametrize(
    "reply",
    [
        lambda: repeat(b"0" * 4096, 100),
        lambda: (200, gzip.compress(b"0" * 400_000), {"Content-Encoding": "gzip"}),
        lambda: (200, gzip.compress(gzip.compress(b"0" * 400_000)), {"Content-Encoding": "gzip, gzip"}),
    ],
)
def test_a_reply_is_capped_once_decoded(make_server, settings, reply):
    settings.LIMIT_REPLY_BYTES = 300_000
    server = make_server(lambda request: reply())
    assert "limit of 300000 bytes" in failure(lambda: client().get(server.url)).message


def test_a_compressed_reply_is_read_and_no_cookie_is_kept(make_server):
    headers = {"Content-Encoding": "gzip", "Set-Cookie": "session=1"}
    server, http = make_server(lambda request: (200, gzip.compress(b"hello"), headers)), client()
    assert [http.get(server.url).text for _ in range(2)] == ["hello", "hello"]
    assert "Cookie" not in server.requests[1].headers


def test_each_way_of_breaking_has_its_code(make_server):
    replies = {
        "/drop": None,
        "/gzip": (200, b"not gzip", {"Content-Encoding": "gzip"}),
        "/loop": (302, b"", {"Location": "/loop"}),
        "/odd": (302, b"", {"Location": "http://[odd"}),
        "/scheme": (302, b"", {"Location": "gopher://127.0.0.1/"}),
    }
    server = make_server(lambda request: replies[request.path])
    codes = [failure(lambda path=path: client().get(server.url + path)).code for path in replies]
    assert codes == ["disconnected", "bad_reply", "bad_reply", "bad_reply", "bad_reply"]
    assert failure(lambda: client().get(server.url, headers={"X-Note": "a\r\nb: c"})).code == "invalid_input"
    server.close()
    error = failure(lambda: client().get(server.url))
    assert (error.code, error.nothing_ran) == ("unreachable", True)


def test_a_get_follows_to_another_origin_without_its_headers(make_server):
    there = make_server(lambda request: b"found")
    here = make_server(lambda request: (302, b"", {"Location": there.url}))
    assert client().get(here.url, headers={"X-Key": "k", "Accept": "text/plain"}).text == "found"
    assert (there.requests[0].headers["X-Key"], there.requests[0].headers["Accept"]) == (None, "text/plain")


def test_a_body_follows_only_within_its_origin(make_server):
    there = make_server(lambda request: b"")
    moves = {"/near": (307, b"", {"Location": "/new"}), "/far": (307, b"", {"Location": there.url})}
    here = make_server(lambda request: moves.get(request.path, request.body))
    assert client().post(f"{here.url}/near", content=b"order").content == b"order"
    assert (client().post(f"{here.url}/far", content=b"order").status_code, there.requests) == (307, [])


def test_the_environments_proxy_is_not_used(make_server, monkeypatch):
    proxy, server = make_server(lambda request: b"proxy"), make_server(lambda request: b"direct")
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    monkeypatch.setenv("NO_PROXY", "")
    assert client().get(server.url).text == "direct"


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        ("/a%2Fb/%2E%2E/c", "/a%2Fb/%2E%2E/c"),
        ("/é d", "/%C3%A9%20d"),
        ("/?a=1+2&b=%2B&a=&c&d=x/y:z,[0]", "/?a=1+2&b=%2B&a=&c&d=x/y:z,[0]"),
        ("/?q=é d#part", "/?q=%C3%A9%20d"),
    ],
)
def test_an_address_keeps_its_escapes_and_its_query(make_server, written, sent):
    server = make_server(lambda request: b"")
    client().get(server.url + written)
    assert server.requests[0].path == sent


def test_malformed_punycode_is_not_a_valid_address(make_server):
    assert origin("https://bücher.test") == origin("https://xn--bcher-kva.test") == "https://xn--bcher-kva.test:443"
    with pytest.raises(ValueError, match="not a valid URL"):
        origin("https://xn--a.test")
    server = make_server(lambda request: (302, b"", {"Location": "http://xn--a.test/"}))
    assert failure(lambda: client().post(server.url)).code == "bad_reply"


def test_a_redirect_that_is_not_followed_is_returned_with_its_location_masked(make_server):
    there = make_server(lambda request: b"")
    here = make_server(lambda request: (302, b"", {"Location": there.url + request.path}))
    hidden = HiddenAddress(f"{here.url}/a-long-secret-path", "{credential: hook}", is_secret=True)
    reply = GuardedTransport(LOOPBACK, deadline_in(20), hidden=hidden).client().post(hidden.url)
    assert (reply.status_code, reply.headers["Location"], there.requests) == (302, f"{there.url}***", [])


@pytest.mark.parametrize("method", ["GET", "POST"])
@pytest.mark.parametrize("content", [None, b"", b"{}"])
def test_a_stream_sends_what_a_client_would(make_server, method, content):
    server = make_server(lambda request: b"")
    transport = GuardedTransport(LOOPBACK, deadline_in(20))
    for sender in (transport, transport.client()):
        with sender.stream(method, server.url, content=content, headers={"Accept": "a/b", "Connection": "close"}):
            pass
    ours, clients = server.requests
    assert (dict(ours.headers), ours.body) == (dict(clients.headers), clients.body)
