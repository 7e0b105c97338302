"""Choosing operations, naming what is left out, and reading documents as they are saved."""

import json

import pytest

from plumbing import yaml_io
from plumbing.errors import Invalid
from tests.dragoman.bundles.openapi.documents import SHOP, TEXT, convert, document_of, record, with_body
from tests.harness.api import Api

KEY = {"type": "apiKey", "in": "header", "name": "X-Key"}
SCHEMES = {
    "key": KEY,
    "app": KEY | {"name": "X-App"},
    "digest": {"type": "http", "scheme": "digest"},
    "basic": {"type": "http", "scheme": "basic"},
    "tls": {"type": "mutualTLS"},
    "login": {"type": "openIdConnect"},
}


def test_what_cannot_be_converted_is_named_and_the_rest_is_kept():
    converted = convert(SHOP)
    assert list(converted.bundle["recipes"]) == ["orders-get", "delete-orders-id"]
    assert converted.notes == [
        "probe cannot be converted. A recipe cannot send OPTIONS.",
        "The secret SHOP_EXAMPLE_COM_KEY_SECRET will be sent to https://shop.example.com/v1.",
    ]


def test_options():
    chosen = ["orders/get", "DELETE /orders/{id}", "eu-orders-get"]
    bundle = convert(SHOP, operations=chosen, base_url="https://test.example.com/", credential="my", prefix="eu").bundle
    assert list(bundle) == ["dragoman", "recipes"]
    assert list(bundle["recipes"]) == ["eu-orders-get", "eu-delete-orders-id"]
    http = bundle["recipes"]["eu-orders-get"]["http"]
    assert (http["base_url"], http["credential"]) == ("https://test.example.com", "my")


@pytest.mark.parametrize(
    ("operation", "reason"),
    [
        ({"security": [{"key": [], "app": []}]}, "It needs 'key' and 'app' together"),
        ({"security": [{"digest": []}]}, "No type of credential fits its security scheme 'digest'"),
        ({"security": [{"other": []}]}, "which the document does not define"),
        (with_body({}, "multipart/mixed"), "cannot write a body of type 'multipart/mixed'"),
        (with_body({}, "a/b;{{ run.id }}"), "cannot write a body"),
        ({"requestBody": {"$ref": "other.yaml#/Body"}}, "requestBody: 'other.yaml#/Body' is in another file"),
        ({"parameters": [{"in": "query"}]}, r"parameters\[0\]: 'name' is required"),
        ({"parameters": [{"name": "a", "in": "formData"}]}, "no parameters in 'formData'"),
        ({"parameters": [{"name": "a b", "in": "header"}]}, "'a b' is not a header name"),
        ({"parameters": [{"name": "a", "in": "query", "style": "tabs"}]}, "'a' has the style 'tabs'"),
    ],
)
def test_reasons(operation, reason):
    with pytest.raises(Invalid, match=f"^work cannot be converted.*{reason}"):
        convert(document_of(operation, components={"securitySchemes": SCHEMES}))


@pytest.mark.parametrize(
    ("security", "credential"),
    [
        ([], None),
        ([{"tls": []}], "shop-example-com-tls"),
        ([{}, {"digest": []}], None),
        ([{}, {"app": []}], "shop-example-com-app"),
        ([{"digest": []}, {"login": []}, {"basic": []}], "shop-example-com-basic"),
        ([{"basic": []}, {"app": []}], "shop-example-com-app"),
    ],
)
def test_the_choice_among_alternatives(security, credential):
    top = {"security": [{"key": []}], "components": {"securitySchemes": SCHEMES}}
    recipe = convert(document_of({"security": security}, **top)).bundle["recipes"]["work"]
    assert recipe["http"].get("credential") == credential


def test_names_are_valid_and_do_not_depend_on_the_choice(team):
    ids = ["a.b", "a/b", "a.b", "x" * 70 + "1", "x" * 70 + "2", "注文", "_private"]
    paths = {f"/{index}": {"get": {"operationId": given}} for index, given in enumerate(ids)}
    document = document_of({}, paths=paths)
    bundle = convert(document).bundle
    assert len(team.apply(bundle)) == len(ids)
    assert list(convert(document, operations=["a/b"]).bundle["recipes"]) == ["a-b-2"]


def test_services_with_the_same_title_share_no_credential():
    top = {"security": [{"key": []}], "components": {"securitySchemes": SCHEMES}}
    documents = [
        document_of({}, **top),
        document_of({}, servers=[{"url": "https://other.example.com"}], **top),
        document_of({}, servers=[], **top),
        document_of({}, "/other", servers=[], **top),
    ]
    assert len({name for document in documents for name in convert(document).bundle["credentials"]}) == 4


def test_a_bundle_is_cut_to_fit_or_else_refused(settings):
    document = document_of(with_body(record(**{f"f{n}": TEXT | {"description": "word " * 50} for n in range(20)})))
    settings.LIMIT_BUNDLE_BYTES = 3000
    converted = convert(document)
    assert yaml_io.load(yaml_io.dump(converted.bundle)).data == converted.bundle
    assert "are cut to fit" in converted.notes[0]
    settings.LIMIT_BUNDLE_BYTES = 500
    with pytest.raises(Invalid, match="Pick fewer operations"):
        convert(document)


@pytest.mark.parametrize(
    "saved",
    [
        SHOP.replace("\n", "\r\n").encode("utf-8-sig"),
        SHOP.encode("utf-16"),
        SHOP.replace("3.0.3", "3.1"),
        json.dumps(yaml_io.load(SHOP).data, indent="\t").encode("utf-16"),
    ],
    ids=["Notepad", "PowerShell", "a version that is a number", "JSON"],
)
def test_a_document_as_people_save_it(saved):
    assert convert(saved) == convert(SHOP)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "not an OpenAPI document"),
        ("<html></html>", {}, "not an OpenAPI document"),
        ("swagger: '2.0'", {}, "Convert it to OpenAPI 3 first"),
        ("openapi: 4.0.0", {}, "Only OpenAPI 3.0 and 3.1"),
        ("openapi: 3.1.0\nwebhooks: {paid: {}}", {}, "no operations.\nThe document's webhooks"),
        ("openapi: 3.1.0\npaths: {/a: {$ref: a.yaml}}", {}, "at /a cannot be converted. 'a.yaml' is in another file"),
        ("openapi: 3.1.0\npaths: [", {}, "line 3: Not valid YAML"),
        (SHOP, {"operations": ["orders/gte"]}, "Did you mean 'orders/get'"),
        (SHOP, {"operations": ["orders/get", "probe"]}, "probe cannot be converted"),
        (SHOP, {"base_url": "shop.example.com"}, "base_url: Expected an address"),
    ],
)
def test_bad_input(content, options, message):
    with pytest.raises(Invalid, match=message):
        convert(content, **options)


def test_the_api(team, closing):
    api = closing(Api(team, "editor"))
    listed = api.ok("POST", "openapi/operations/", {"document": SHOP})["operations"]
    assert [(each["route"], bool(each["reason"])) for each in listed] == [
        ("GET /orders/{id}", False),
        ("DELETE /orders/{id}", False),
        ("OPTIONS /orders/{id}", True),
    ]
    bundle = api.ok("POST", "openapi/convert/", {"document": SHOP, "operations": ["orders/get"]})["bundle"]
    bundle["credentials"]["shop-example-com-key"]["secret"] = "a secret"
    assert [change["name"] for change in api.ok("POST", "bundle/", bundle)["changes"]] == [
        "shop-example-com-key",
        "orders-get",
    ]
    assert "Swagger" in api.refused(400, "POST", "openapi/convert/", {"document": "swagger: 2"})["message"]
