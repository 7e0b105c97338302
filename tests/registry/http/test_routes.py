"""Which route the guard chooses behind a proxy. The resolver is a stand-in, and no socket is opened."""

import time

import pytest
from django.core.exceptions import ImproperlyConfigured

from config.settings import environment
from protocol.errors import CallError
from registry.http import guard
from registry.http.guard import NetworkPolicy
from registry.http.routes import find_route
from tests.registry.http.test_guard import NOT_PUBLIC, PUBLIC

NAMES = {
    "public.test": [PUBLIC],
    "private.test": ["10.0.0.7"],
    "mixed.test": ["10.0.0.7", PUBLIC],
    "allowed.test": ["10.1.0.7"],
    "nearby.test": ["10.2.0.7"],
    "forbidden-nearby.test": ["10.3.0.7"],
    "corp.test": [PUBLIC],
    "a.corp.test": [PUBLIC],
    "a.corp.test.": [PUBLIC],
    "private.corp.test": ["10.0.0.7"],
    "notcorp.test": [PUBLIC],
}
POLICY = NetworkPolicy(("10.1.0.0/16", "10.2.0.0/16"))


def resolve(host, port):
    if host == "slow.test":
        time.sleep(2)
    if host not in NAMES:
        raise OSError("no such name")
    return NAMES[host]


@pytest.fixture(autouse=True)
def behind_a_proxy(settings, monkeypatch):
    monkeypatch.setattr(guard, "resolve", resolve)
    monkeypatch.setenv("EXCEPTIONS", "*.Corp.test, 10.2.0.0/15")
    settings.OUTBOUND_PROXY = "http://proxy.test:3128"
    settings.OUTBOUND_NO_PROXY = environment.hosts("EXCEPTIONS")


def route(url, policy=POLICY, timeout=10):
    try:
        found = find_route(f"{url}:8443", policy, timeout)
    except CallError as error:
        return error.code
    return " ".join([found.way.value, *found.hosts])


@pytest.mark.parametrize(
    ("url", "by_default", "if_the_proxy_checks"),
    [
        ("https://public.test", "tunnel public.test", "tunnel public.test"),
        ("http://public.test", f"tunnel {PUBLIC}", "forward public.test"),
        (f"http://{PUBLIC}", f"forward {PUBLIC}", f"forward {PUBLIC}"),
        ("https://unknown.test", "tunnel unknown.test", "tunnel unknown.test"),
        ("http://unknown.test", "unreachable", "forward unknown.test"),
        ("https://private.test", "private_address", "private_address"),
        ("https://mixed.test", f"tunnel {PUBLIC}", f"tunnel {PUBLIC}"),
        ("https://allowed.test", "tunnel allowed.test", "tunnel allowed.test"),
    ],
)
def test_the_proxy_gets_a_name_only_where_that_is_safe(settings, url, by_default, if_the_proxy_checks):
    assert route(url) == by_default
    settings.OUTBOUND_PROXY_CHECKS_ADDRESSES = True
    assert route(url) == if_the_proxy_checks


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_nothing_that_is_plainly_private_is_left_to_the_proxy(settings, scheme):
    settings.OUTBOUND_PROXY_CHECKS_ADDRESSES = True
    for address in NOT_PUBLIC:
        host = f"[{address}]" if ":" in address else address
        assert route(f"{scheme}://{host}") == "private_address"
    for host in ("intranet", "intranet.", "a.localhost", "wiki.internal.", "10.0.0.7.", "10.7", "0xa.0x7", "a.."):
        assert route(f"{scheme}://{host}") == "unreachable"


def test_a_name_server_that_is_slow_does_not_open_the_way(settings):
    assert route("https://slow.test", timeout=0.01) == "unreachable"
    settings.OUTBOUND_PROXY_CHECKS_ADDRESSES = True
    assert route("https://slow.test", timeout=0.01) == "tunnel slow.test"


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        ("corp.test", f"direct {PUBLIC}"),
        ("a.corp.test", f"direct {PUBLIC}"),
        ("a.corp.test.", f"direct {PUBLIC}"),
        ("notcorp.test", "tunnel notcorp.test"),
        ("nearby.test", "direct 10.2.0.7"),
        ("10.2.0.8", "direct 10.2.0.8"),
        ("private.corp.test", "private_address"),
        ("forbidden-nearby.test", "private_address"),
    ],
)
def test_an_exception_skips_the_proxy_but_not_the_guard(host, expected):
    assert route(f"https://{host}") == expected


def test_the_installation_reaches_its_own_private_address_directly():
    own = NetworkPolicy(everything=True)
    assert route("http://127.0.0.1", own) == "direct 127.0.0.1"
    assert route("https://public.test", own) == "tunnel public.test"


@pytest.mark.parametrize(
    ("read", "value"),
    [
        (environment.proxy_url, "proxy.test:3128"),
        (environment.proxy_url, "socks5://me:hush@proxy.test"),
        (environment.proxy_url, "http://me:hush@proxy.test/proxy.pac"),
        (environment.hosts, "corp.test:443"),
        (environment.hosts, "10.0.0.256"),
        (environment.hosts, "*"),
        (environment.flag, "perhaps"),
        (environment.certificates_file, "/no/such/file"),
        (environment.certificates_file, __file__),
    ],
)
def test_a_bad_setting_is_named(monkeypatch, read, value):
    monkeypatch.setenv("SETTING", value)
    with pytest.raises(ImproperlyConfigured, match=r"^SETTING must be") as raised:
        read("SETTING")
    assert "hush" not in str(raised.value)
