"""What the recipes that are made from a document send to a real server."""

import base64
from urllib.parse import parse_qsl

import pytest

from tests.dragoman.bundles.openapi.documents import TEXT, record, with_body
from tests.workflows.recipes.test_http_bodies import FILE, PDF, parts_of

ANY_SHAPE = {"oneOf": [TEXT, {"type": "array"}, {"type": "object"}]}
VALUES = ["a b,c", ["a,b", 2], {"R": 1, "G": "x/y"}]
BINARY = {"type": "string", "format": "binary"}


def parameter(name, location, schema=TEXT, **more):
    return {"name": name, "in": location, "schema": schema} | more


@pytest.mark.parametrize(
    ("style", "explode", "sent"),
    [
        ("simple", False, ["a%20b%2Cc", "a%2Cb,2", "R,1,G,x%2Fy"]),
        ("simple", True, ["a%20b%2Cc", "a%2Cb,2", "R=1,G=x%2Fy"]),
        ("label", False, [".a%20b%2Cc", ".a%2Cb,2", ".R,1,G,x%2Fy"]),
        ("label", True, [".a%20b%2Cc", ".a%2Cb.2", ".R=1.G=x%2Fy"]),
        ("matrix", False, [";v=a%20b%2Cc", ";v=a%2Cb,2", ";v=R,1,G,x%2Fy"]),
        ("matrix", True, [";v=a%20b%2Cc", ";v=a%2Cb;v=2", ";R=1;G=x%2Fy"]),
    ],
)
def test_styles_in_a_path(imported, style, explode, sent):
    call = imported({"parameters": [parameter("v", "path", ANY_SHAPE, style=style, explode=explode)]}, "/things/{v}")
    assert [call({"v": value}).path.removeprefix("/things/") for value in VALUES] == sent


@pytest.mark.parametrize(
    ("keys", "sent"),
    [
        ({}, ["v=a+b%2Cc", "v=a%2Cb&v=2", "R=1&G=x%2Fy"]),
        ({"explode": False}, ["v=a+b%2Cc", "v=a%2Cb,2", "v=R,1,G,x%2Fy"]),
        ({"style": "spaceDelimited"}, ["v=a+b%2Cc", "v=a%2Cb%202", "v=R%201%20G%20x%2Fy"]),
        ({"style": "pipeDelimited"}, ["v=a+b%2Cc", "v=a%2Cb%7C2", "v=R%7C1%7CG%7Cx%2Fy"]),
        ({"style": "deepObject"}, ["v=a+b%2Cc", "v%5B0%5D=a%2Cb&v%5B1%5D=2", "v%5BR%5D=1&v%5BG%5D=x%2Fy"]),
    ],
)
def test_styles_in_a_query(imported, keys, sent):
    call = imported({"parameters": [parameter("v", "query", ANY_SHAPE, **keys)]})
    assert [call({"v": value}).path.partition("?")[2] for value in VALUES] == sent
    assert call({}).path == "/things"


@pytest.mark.parametrize(
    ("explode", "headers", "cookies"),
    [
        (False, ["a b,c", "a,b,2", "R,1,G,x/y"], ["v=a%20b%2Cc", "v=a%2Cb,2", "v=R,1,G,x/y"]),
        (True, ["a b,c", "a,b,2", "R=1,G=x/y"], ["v=a%20b%2Cc", "v=a%2Cb; v=2", "R=1; G=x/y"]),
    ],
)
def test_styles_in_headers_and_cookies(imported, explode, headers, cookies):
    header = parameter("X-V", "header", ANY_SHAPE, explode=explode)
    call = imported({"parameters": [header, parameter("v", "cookie", ANY_SHAPE, explode=explode)]})
    sent = [call({"X-V": value, "v": value}).headers for value in VALUES]
    assert [each["X-V"] for each in sent] == headers
    assert [each["Cookie"] for each in sent] == cookies
    assert not {"X-V", "Cookie"} & set(call({}).headers)


def test_a_parameter_with_json_content(imported):
    content = {"application/json": {"schema": {"type": "array"}}}
    parameters = [{"name": location, "in": location, "content": content} for location in ("query", "header")]
    request = imported({"parameters": parameters})({"query": ["a", 1], "header": ["b"]})
    assert parse_qsl(request.path.partition("?")[2]) == [("query", '["a",1]')]
    assert request.headers["header"] == '["b"]'


def test_awkward_names_and_paths(imported):
    parameters = [
        parameter("id", "query", {"type": "boolean"}),
        parameter("body", "query"),
        parameter("in", "query", {"type": "integer"}),
        parameter('a "b" }}[]', "query"),
        parameter("file", "path", **{"x-multi-segment": True}),
        parameter("gone", "path", required=True),
        parameter("Content-Type", "header", required=True),
        parameter("Idempotency-Key", "header", required=True),
    ]
    call = imported({"parameters": parameters} | with_body({}), "/a b/{id}:run/{file}?beta=true#second")
    given = {"id": "x/y", "file": "a b/c.md", "id_query": False, "body_query": "q", "in": 0, 'a "b" }}[]': "z"}
    request = call(given | {"body": 1})
    assert request.path == "/a%20b/x%2Fy:run/a%20b/c.md?beta=true&id=false&body=q&in=0&a+%22b%22+%7D%7D%5B%5D=z"
    assert request.json == 1 and request.headers["Idempotency-Key"]


def test_defaults_are_not_sent_and_a_null_is(imported):
    body = record(private={"type": "boolean", "default": False}, note=TEXT | {"nullable": True})
    operation = {"parameters": [parameter("page", "query", {"type": "integer", "default": 1})]} | with_body(body)
    request = imported(operation, method="patch")({"body": {"note": None}})
    assert (request.method, request.path, request.json) == ("PATCH", "/things", {"note": None})


@pytest.mark.parametrize("media_type", ["application/json", "application/x-www-form-urlencoded", "multipart/form-data"])
def test_an_optional_body_can_be_left_out(imported, media_type):
    call = imported(with_body(record(note=TEXT, scan=BINARY), media_type, required=False))
    assert call({"body": {"note": "x"}}).headers["Content-Type"].startswith(media_type)
    request = call({})
    assert (request.body, request.headers["Content-Type"]) == (b"", None)


def test_json_is_preferred_and_keeps_its_type_even_if_it_looks_like_a_file(imported):
    content = {"application/xml": {}, "application/vnd.api+json": None}
    responses = {"201": {"content": {"text/csv": {}, "application/vnd.api+json": {}}}}
    request = imported({"requestBody": {"content": content}, "responses": responses})({"body": FILE})
    assert request.json == FILE
    assert request.headers["Content-Type"] == request.headers["Accept"] == "application/vnd.api+json"


def test_a_form_follows_its_encodings(imported):
    schema = record(items={"type": "array"}, tags={"type": "array"}, ids={"type": "array"}, extra={"type": "object"})
    encoding = {"items": {"style": "deepObject", "explode": True}, "tags": {"explode": False}}
    call = imported(with_body(schema, "application/x-www-form-urlencoded", encoding=encoding))
    body = {"items": [{"price": {"id": "p"}, "gift": True}], "tags": ["a", "b"], "ids": [1, 2], "extra": {"a": 1}}
    assert parse_qsl(call({"body": body}).body.decode()) == [
        ("items[0][price][id]", "p"),
        ("items[0][gift]", "true"),
        ("tags", "a,b"),
        ("ids", "1"),
        ("ids", "2"),
        ("extra", '{"a":1}'),
    ]


@pytest.mark.parametrize("binary", [BINARY, {"contentMediaType": "application/pdf"}])
def test_a_multipart_form_sends_its_files_last(imported, binary):
    schema = record(scans={"type": "array", "items": binary}, labels={"type": "array"}, about={"type": "object"})
    operation = with_body(schema, "multipart/form-data", encoding={"labels": {"contentType": "application/json"}})
    operation["requestBody"]["content"]["application/x-www-form-urlencoded"] = {"schema": schema}
    request = imported(operation)({"body": {"scans": [FILE], "about": {"a": 1}, "labels": ["x"]}})
    assert parts_of(request) == [
        ("labels", None, "application/json", b'["x"]'),
        ("about", None, "application/json", b'{"a":1}'),
        ("scans", "invoice.pdf", "application/pdf", PDF),
    ]


@pytest.mark.parametrize(
    ("media_type", "schema", "given", "sent_type", "sent"),
    [
        ("application/octet-stream", BINARY, FILE, "application/octet-stream", PDF),
        ("*/*", BINARY, FILE, "application/pdf", PDF),
        ("*/*", record(a={}), {"a": 1}, "application/json", b'{"a":1}'),
        ("text/plain", TEXT, "héllo", "text/plain", "héllo".encode()),
        ("application/xml", record(a={}), "<a/>", "application/xml", b"<a/>"),
        ("application/x-ndjson", {"type": "array"}, [1, {}], "application/x-ndjson", b"1\n{}\n"),
    ],
    ids=["bytes", "any file", "any data", "text", "xml", "lines"],
)
def test_other_bodies(imported, media_type, schema, given, sent_type, sent):
    request = imported(with_body(schema, media_type))({"body": given})
    assert (request.headers["Content-Type"], request.body) == (sent_type, sent)


def secured(imported, scheme, scopes=(), **operation):
    top = {"security": [{"main": list(scopes)}], "components": {"securitySchemes": {"main": scheme}}}
    return imported(operation, **top)


BASIC = base64.b64encode(b"SHOP_MAIN_USERNAME:SHOP_MAIN_SECRET").decode()


@pytest.mark.parametrize(
    ("scheme", "header", "value"),
    [
        ({"type": "apiKey", "in": "header", "name": "X-Key"}, "X-Key", "SHOP_MAIN_SECRET"),
        ({"type": "apiKey", "in": "cookie", "name": "key"}, "Cookie", "theme=dark; key=SHOP_MAIN_SECRET"),
        ({"type": "http", "scheme": "Bearer"}, "Authorization", "Bearer SHOP_MAIN_SECRET"),
        ({"type": "http", "scheme": "basic"}, "Authorization", f"Basic {BASIC}"),
        ({"type": "oauth2", "flows": {"implicit": {}}}, "Authorization", "Bearer SHOP_MAIN_SECRET"),
    ],
)
def test_security_schemes(imported, scheme, header, value):
    call = secured(imported, scheme, parameters=[parameter("theme", "cookie")])
    assert call({"theme": "dark"}).headers[header] == value


def test_a_parameter_that_holds_the_key_is_no_input(imported):
    scheme = {"type": "apiKey", "in": "query", "name": "key"}
    call = secured(imported, scheme, parameters=[parameter("key", "query", required=True)])
    assert call({}).path == "/things?key=SHOP_MAIN_SECRET"
    call = imported({"parameters": [parameter("Authorization", "header", required=True)]})
    assert call({}).headers["Authorization"] == "SHOP_AUTHORIZATION_HEADER_SECRET"


def test_client_credentials(imported, service):
    scheme = {"type": "oauth2", "flows": {"clientCredentials": {"tokenUrl": "/token"}}}
    assert secured(imported, scheme, ["write", "read"])({}).headers["Authorization"] == "Bearer issued"
    asked = service.requests[0]
    assert (asked.path, asked.body) == ("/token", b"grant_type=client_credentials&scope=read+write")
    assert base64.b64decode(asked.headers["Authorization"].split()[1]) == b"SHOP_MAIN_CLIENT_ID:SHOP_MAIN_SECRET"


def test_servers(imported, service):
    assert imported({}, servers=[{"url": "/api/v3/"}])({}).path == "/api/v3/things"
    variables = {"port": {"default": service.port}, "version": {"default": "v2"}}
    own = [{"url": "http://127.0.0.1:{port}/{version}", "variables": variables}]
    assert imported({"servers": own})({}).path == "/v2/things"


def test_a_reply_that_differs_from_the_document_is_passed_on(imported, team):
    schema = record(access_token={"type": "integer"}, more={"default": 1}) | {"required": ["id"]}
    imported({"responses": {"200": {"content": {"application/json": {"schema": schema}}}}})
    assert team.run("shop-work").output == {"access_token": "issued"}
