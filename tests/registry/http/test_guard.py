"""The resolver is a stand-in, and a socket opens only to a server that the test made, whatever the guard decides."""

import time

import httpcore
import httpx
import pytest

from accounts.networks import AllowedNetwork
from protocol.errors import CallError
from registry.http import guard
from registry.http.connections import deadline_in
from registry.http.guard import NetworkPolicy, permitted_addresses
from registry.http.transport import GuardedTransport
from workflows.models import Run

PUBLIC = "93.184.216.34"  # only ever judged, never dialled

NOT_PUBLIC = [
    *("127.0.0.1", "127.9.9.9", "0.0.0.0", "10.0.0.7", "172.16.0.7", "192.168.0.7", "255.255.255.255"),
    *("100.64.0.7", "100.127.255.7", "169.254.0.7", "192.0.0.7", "198.18.0.7", "224.0.0.7", "240.0.0.7"),
    *("::1", "::", "fd00::7", "fe80::7", "fe80::7%lo", "fec0::7", "ff02::7", "2001:db8::7"),
    *("::ffff:127.0.0.1", "::ffff:a00:7", "::127.0.0.1", "64:ff9b::10.0.0.7", "64:ff9b:1::7"),
    *("2002:7f00:1::", "2001:0:a00:7::"),
]


@pytest.fixture
def names(monkeypatch):
    """What each name under .test resolves to: a list of addresses, or a function that gives one."""
    answers = {}

    def resolve(host, port):
        if host not in answers:
            raise OSError("no such name")
        return answers[host]() if callable(answers[host]) else answers[host]

    monkeypatch.setattr(guard, "resolve", resolve)
    return answers


@pytest.fixture
def dialled(monkeypatch):
    """Every address that a socket was asked for. Only loopback is let through."""
    asked, connect = [], httpcore.SyncBackend.connect_tcp

    def only_loopback(self, host, port, *rest):
        asked.append((host, port))
        if host != "127.0.0.1":
            raise httpcore.ConnectError("the test has no server there")
        return connect(self, host, port, *rest)

    monkeypatch.setattr(httpcore.SyncBackend, "connect_tcp", only_loopback)
    return asked


def judged(host, *networks, port=80):
    try:
        return permitted_addresses(host, port, NetworkPolicy(networks), 5)
    except CallError as error:
        return error.code


def get(url, *networks):
    return GuardedTransport(NetworkPolicy(networks), deadline_in(20)).client().get(url)


@pytest.mark.parametrize("address", NOT_PUBLIC)
def test_an_address_that_is_not_public_is_refused_by_number_and_by_name(names, address):
    names["agent.test"] = [address]
    assert judged(address) == judged("agent.test") == "private_address"


def test_only_the_public_answers_of_a_name_are_kept(names):
    names["agent.test"] = ["10.0.0.7", PUBLIC, f"::ffff:{PUBLIC}", "::1", "2606:2800::7"]
    assert [guard.unwrap_ipv4(guard.ip_address(each)).compressed for each in judged("agent.test")] == [
        PUBLIC,
        PUBLIC,
        "2606:2800::7",
    ]


def test_an_allowance_opens_its_network_and_its_port_alone(names):
    assert judged("10.1.0.7", "10.1.0.0/16") == judged("10.1.0.7", "10.1.0.0/16:80") == ["10.1.0.7"]
    assert judged("fd00::7", "fd00::/64:80") == ["fd00::7"]
    assert judged("::ffff:10.1.0.7", "10.1.0.0/16") != "private_address"
    for host, network in [("10.2.0.7", "10.1.0.0/16"), ("10.1.0.7", "10.1.0.0/16:81"), ("::ffff:10.1.0.7", "::/0")]:
        assert judged(host, network) == "private_address"


def test_a_wide_allowance_leaves_link_local_addresses_shut(names):
    assert judged("169.254.0.7", "0.0.0.0/0") == judged("fe80::7", "::/0") == "private_address"
    assert judged("169.254.0.7", "169.254.0.7/32") == ["169.254.0.7"]


@pytest.mark.parametrize("text", ["", "intranet", "10.0.0.0/33", "10.0.0.0/8:0", "10.0.0.0/8:65536", "10.0.0.0/8:x"])
def test_a_bad_allowance_is_explained(text):
    with pytest.raises(ValueError, match="is not a network"):
        AllowedNetwork.parse(text)


@pytest.mark.parametrize("host", ["127.0.0.1", "[::ffff:127.0.0.1]", "agent.test", "2130706433", "0x7f.1"])
def test_a_refused_server_sees_no_connection(names, dialled, make_server, host):
    server = make_server(lambda request: {})
    names[host] = ["127.0.0.1"]
    with pytest.raises(CallError) as refusal:
        get(f"http://{host}:{server.port}/")
    assert (refusal.value.code, refusal.value.nothing_ran, dialled) == ("private_address", True, [])


def test_a_redirect_is_judged_like_any_address(names, dialled, make_server):
    inner = make_server(lambda request: {})
    outer = make_server(lambda request: (302, b"", {"Location": f"http://inner.test:{inner.port}/"}))
    names["inner.test"] = ["127.0.0.1"]
    with pytest.raises(CallError, match="not a public address"):
        get(outer.url, f"127.0.0.1/32:{outer.port}")
    assert dialled == [("127.0.0.1", outer.port)]


def test_a_name_whose_answer_changes_is_judged_at_each_connection(names, dialled, make_server):
    server, answers = make_server(lambda request: {}), iter([["127.0.0.1"], ["127.0.0.2"]])
    names["agent.test"] = lambda: next(answers)
    assert get(f"http://agent.test:{server.port}/", "127.0.0.1/32").status_code == 200
    with pytest.raises(CallError, match=r"agent.test \(127.0.0.2\) is not a public address"):
        get(f"http://agent.test:{server.port}/", "127.0.0.1/32")
    assert dialled == [("127.0.0.1", server.port)]
    assert server.requests[0].headers["Host"] == f"agent.test:{server.port}"


def test_a_slow_name_server_is_not_waited_for(names):
    names["slow.test"] = lambda: time.sleep(1) or [PUBLIC]
    with pytest.raises(CallError, match="was not found"):
        permitted_addresses("slow.test", 80, NetworkPolicy(), 0.01)


def test_the_installations_agents_need_no_allowance_but_its_other_pages_do(make_team, dialled):
    team = make_team(allowed_networks=[])
    team.apply({"recipes": {"echo": {"compute": "{{ input }}"}}, "hosted": {"shop": {"skills": ["echo"]}}})
    assert get(f"{team.url}/a2a/{team.slug}/shop/.well-known/agent-card.json").json()["name"] == "shop"
    for path in (f"/mcp/{team.slug}/shop", f"/openai/{team.slug}/shop/models"):
        assert get(team.url + path).status_code in (401, 405)
    for path in ("/admin/", "/metrics", "/a2a/../metrics", "/mcp/%2e%2e/metrics", "/?/a2a/", "/openai"):
        with pytest.raises(CallError, match="not a public address"):
            get(httpx.URL(team.url + path))


def test_a_model_that_is_the_agent_itself_is_not_called_without_end(make_team, settings):
    settings.LIMIT_HOPS = 2
    team = make_team(allowed_networks=[])
    team.apply(
        {
            "models": {"self": {"base_url": f"{team.url}/openai/{team.slug}/shop", "model": "shop"}},
            "recipes": {"again": {"prompt": {"model": "self", "user": "Hi"}}},
            "hosted": {"shop": {"skills": ["again"], "public": True}},
        }
    )
    team.run("again")
    with team.scope():
        codes = list(Run.objects.order_by("created_at").values_list("error_code", flat=True))
    assert codes == [*["model_error"] * 3, "hop_limit"]


def test_a_withdrawn_allowance_stops_the_next_call_and_says_what_to_do(team, make_agent):
    agent = make_agent()
    steps = [{"id": "call", "agent": "peer", "text": "hi"}]
    team.apply({"agents": {"peer": {"card": agent.url}}, "workflows": {"ask": {"steps": steps}}})
    assert team.run("ask").state == "completed"
    team.set(allowed_networks=[])
    run = team.run("ask")
    assert (run.error_code, len(agent.messages)) == ("private_address", 1)
    assert f"account update {team.slug} --allow-network 127.0.0.1/32:{agent.port}" in run.error_message
