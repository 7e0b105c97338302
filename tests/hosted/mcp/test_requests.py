"""Versions, headers, sessions and keys."""

import json

import pytest

from tests.harness.mcp_caller import FORMS, HANDSHAKE, STATELESS, McpCaller, text_in
from tests.hosted.mcp.conftest import ORDER_LINE

http = McpCaller.http
PRICE = {"name": "price", "arguments": ORDER_LINE}


def test_discovery_names_every_version_and_the_agent(connect):
    result = connect().call("server/discover")
    assert result["supportedVersions"] == [STATELESS, HANDSHAKE, "2025-06-18", "2025-03-26", "2024-11-05"]
    assert result["capabilities"] == {"tools": {}, "extensions": {"io.modelcontextprotocol/tasks": {}}}
    assert result["instructions"] == "Does many things."
    assert result["_meta"]["io.modelcontextprotocol/serverInfo"]["title"] == "Tools"


@pytest.mark.parametrize(("wanted", "agreed"), [("2025-03-26",) * 2, (STATELESS, HANDSHAKE), ("x", HANDSHAKE)])
def test_the_handshake_agrees_on_a_version(connect, wanted, agreed):
    client = connect(HANDSHAKE)
    result = client.call("initialize", {"protocolVersion": wanted, "capabilities": {}})
    assert result["protocolVersion"] == agreed
    assert ("tasks" in result["capabilities"]) == (agreed == HANDSHAKE)
    assert client.send(method="notifications/initialized").status_code == 202
    assert client.call("ping") == {}


def test_a_call_needs_no_handshake_or_headers(connect):
    client = connect(HANDSHAKE)
    result = client.use("price", ORDER_LINE, headers={"Mcp-Session-Id": None, "MCP-Protocol-Version": None})
    assert result["structuredContent"] == {"cents": 40}
    assert client.post("ping", headers={"Mcp-Session-Id": "another server's"}).status_code == 404
    assert client.error("ping", headers={"MCP-Protocol-Version": "1999-01-01"})["code"] == -32022
    assert [http.request(verb, client.url, headers=client.headers).status_code for verb in ("GET", "DELETE")] == [
        405
    ] * 2


@pytest.mark.parametrize(
    ("params", "headers", "code"),
    [
        (PRICE, {"Mcp-Method": "tools/list"}, -32020),
        (PRICE, {"Mcp-Name": None}, -32020),
        (PRICE, {"Mcp-Name": "=?base64?!?="}, -32020),
        (PRICE, {"MCP-Protocol-Version": HANDSHAKE}, -32020),
        (PRICE, {"MCP-Protocol-Version": None}, -32020),
        ({"_meta": {"io.modelcontextprotocol/protocolVersion": "2099"}}, {"MCP-Protocol-Version": "2099"}, -32022),
        ({"_meta": {"io.modelcontextprotocol/protocolVersion": []}}, {}, -32602),
        ({"_meta": {"io.modelcontextprotocol/clientCapabilities": None}}, {}, -32602),
    ],
)
def test_a_malformed_stateless_request_is_refused_with_400(connect, params, headers, code):
    response = connect().post("tools/call", params, "r1", headers)
    assert (response.status_code, response.json()["id"], response.json()["error"]["code"]) == (400, "r1", code)


def test_an_unknown_method_does_not_end_a_session(connect, version):
    response = connect(version).post("prompts/list")
    assert response.json()["error"]["code"] == -32601
    assert response.status_code == {STATELESS: 404, HANDSHAKE: 200}[version]


def test_what_is_no_message_is_refused(connect):
    client = connect(HANDSHAKE)
    bodies = {
        b"{": -32700,
        b"[]": -32600,
        b'{"jsonrpc": "2.0", "id": null, "method": "ping"}': -32600,
        b'{"jsonrpc": "2.0", "id": 1, "method": 5}': -32600,
        b'{"id": 1, "method": "ping"}': -32600,
        b'{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": []}': -32602,
        b'{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "echo", "arguments": 1}}': -32602,
        b'{"jsonrpc": "2.0", "id": "never asked", "result": {}}': -32602,
    }
    for body, code in bodies.items():
        assert http.post(client.url, content=body, headers=client.headers).json()["error"]["code"] == code


def test_keys_and_limits_work_as_they_do_for_a2a(connect, shop, settings):
    keyless = connect(caller=None).post("tools/list", request_id="r1")
    assert (keyless.status_code, keyless.json()["id"]) == (401, "r1")
    assert keyless.headers["WWW-Authenticate"] == 'Bearer realm="mcp"'
    assert connect(caller=None).post("tools/list", headers={"X-API-Key": shop.client("tools").key}).is_success
    assert connect(caller=None).post("tools/list", headers={"X-API-Key": shop.client("echo").key}).status_code == 401
    assert connect(caller=None, agent="none").post("tools/list").status_code == 404
    assert http.post(f"{shop.url}/mcp/").status_code == 404

    slow = connect(caller="slow")
    slow.use("price", ORDER_LINE)
    limited = slow.post("tools/call", PRICE)
    assert (limited.status_code, limited.json()["error"]["code"]) == (429, 429)
    assert int(limited.headers["Retry-After"]) > 0
    assert slow.post("tools/list").is_success
    settings.LIMIT_REQUEST_BYTES = 10
    assert slow.post("tools/list").status_code == 413


def test_a_page_of_another_site_needs_a_key(connect, shop, settings):
    settings.ALLOWED_HOSTS = [*settings.ALLOWED_HOSTS, "*"]
    foreign = {"Origin": "https://other.example"}
    keyless = connect(caller=None, agent="open")
    assert text_in(keyless.use("echo", {"message": "Hi"}, headers={"Origin": shop.url})) == "Hi"
    assert keyless.post("tools/list", headers=foreign).status_code == 403
    assert keyless.post("tools/list", headers={"Origin": "null"}).status_code == 403
    assert connect().post("tools/list", headers=foreign).headers["Access-Control-Allow-Origin"] == "*"


def test_a_refusal_leads_to_the_issuer_whose_token_may_name_the_address(issuer, shop):
    url = f"{shop.url}/mcp/{shop.slug}/echo"
    metadata_url = f"{shop.url}/.well-known/oauth-protected-resource/mcp/{shop.slug}/echo"
    refusal = McpCaller(url).post("tools/list")
    assert refusal.headers["WWW-Authenticate"] == f'Bearer resource_metadata="{metadata_url}"'
    metadata = http.get(metadata_url).json()
    assert (metadata["resource"], metadata["authorization_servers"]) == (url, [issuer.url])
    statuses = [
        McpCaller(url, issuer.caller(aud=audience).key).post("tools/list").status_code
        for audience in ("shop", url, url.replace("echo", "price"))
    ]
    assert statuses == [200, 200, 401]
    assert http.get(metadata_url.replace("echo", "price")).status_code == 404


def test_the_issuer_is_named_as_it_names_itself(shop, make_server):
    server = make_server(lambda request: {"issuer": f"{server.url}/", "jwks_uri": server.url, "keys": []})
    shop.apply({"hosted": {"echo": {"skills": ["echo"], "oidc": {"issuer": server.url, "audience": "shop"}}}})
    metadata = http.get(f"{shop.url}/.well-known/oauth-protected-resource/mcp/{shop.slug}/echo").json()
    assert metadata["authorization_servers"] == [f"{server.url}/"]


@pytest.mark.parametrize("name", ["Zone", "zone_id"])
def test_an_argument_that_a_header_repeats_must_match_it(connect, shop, name):
    schema = {"type": "object", "properties": {"zone": {"type": "integer", "x-mcp-header": name}}}
    shop.apply({"recipes": {"echo": {"input_schema": schema, "compute": "ok"}}})
    client = connect()

    def status(arguments, header):
        return client.post(
            "tools/call", {"name": "echo", "arguments": arguments}, headers={f"Mcp-Param-{name}": header}
        ).status_code

    assert [status({"zone": 7}, header) for header in ("7", "=?base64?Nw==?=", "8", None)] == [200, 200, 400, 400]
    assert [status({}, header) for header in (None, "7")] == [200, 400]


@pytest.mark.parametrize(
    "zone",
    [
        {"type": "number", "x-mcp-header": "Zone"},
        {"type": "integer", "x-mcp-header": "The zone"},
        {"type": "integer", "x-mcp-header": 5},
        {"anyOf": [{"type": "integer", "x-mcp-header": "Zone"}]},
    ],
)
def test_a_mark_for_which_clients_would_drop_the_tool_is_not_served(connect, shop, zone):
    shop.apply({"recipes": {"echo": {"input_schema": {"properties": {"zone": zone}}, "compute": "ok"}}})
    client = connect()
    assert "x-mcp-header" not in str(client.call("tools/list"))
    assert text_in(client.use("echo", {"zone": 7})) == "ok"


ODD_VALUES = [None, True, 1.5, 10**30, "", "\x00\ud800", [[]], {"a": {}}]


def test_no_odd_value_in_a_call_meets_a_fault(connect, version):
    client = connect(version, FORMS)
    asked = connect(capabilities=FORMS).use("confirm")["requestState"]
    meta_keys = ["progressToken", "traceparent", "dragoman/idempotencyKey"]
    for odd in ODD_VALUES:
        cases = [
            *({key: odd} for key in ("name", "arguments", "requestState", "inputResponses", "task")),
            *({"_meta": {key: odd}} for key in meta_keys),
            {"arguments": dict.fromkeys(("data", "context_id"), odd) | {"message": "Hi"}},
            {"arguments": {"message": "Hi", "files": [{"name": odd, "media_type": odd, "text": odd}]}},
            {"name": "continue_task", "arguments": {"task_id": odd}},
            {"name": "confirm", "requestState": asked, "inputResponses": {"answer": {"action": odd, "content": odd}}},
        ]
        for case in cases:
            params = {"name": "echo"} | case
            name = params["name"] if params["name"] in ("echo", "confirm", "continue_task") else None
            request = client.request("tools/call", params, headers={"Mcp-Name": name})
            response = http.request(content=json.dumps(request.pop("json")), **request)
            assert response.status_code in (200, 400), case
            assert "-32603" not in response.text, case
