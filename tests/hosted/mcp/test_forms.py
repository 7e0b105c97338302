import pytest
from msgspec import UNSET

from hosted.mcp.forms import Form

TITLED = [{"const": "r", "title": "Red"}, {"const": "g", "title": "Green"}]
COLOURS = {"type": "array", "items": {"enum": ["red"]}, "maxItems": 2}


def field_for(schema, version="2026-07-28"):
    return Form(schema, version).requested_schema()["properties"]["answer"]


@pytest.mark.parametrize(
    ("schema", "field"),
    [
        (None, {"type": "string"}),
        ({"type": "string", "format": "email", "title": "To"}, {"type": "string", "format": "email", "title": "To"}),
        ({"type": ["integer", "null"], "minimum": 1, "default": None}, {"type": "integer", "minimum": 1}),
        ({"anyOf": [{"type": "boolean"}, {"type": "null"}], "default": True}, {"type": "boolean", "default": True}),
        ({"$ref": "#/$defs/a", "$defs": {"a": {"enum": ["x"]}}}, {"type": "string", "enum": ["x"]}),
        ({"type": "integer", "enum": [1, 2]}, {"type": "integer", "description": "Must be one of 1, 2."}),
        ({"oneOf": TITLED}, {"type": "string", "oneOf": TITLED}),
        (COLOURS, {"type": "array", "items": {"type": "string", "enum": ["red"]}, "maxItems": 2}),
        ({"type": "array", "description": "Sizes."}, {"type": "string", "description": "Sizes. As JSON, a list."}),
    ],
)
def test_a_schema_becomes_the_nearest_field(schema, field):
    assert field_for(schema) == field


def test_an_older_client_gets_only_the_fields_that_it_knows():
    titled = {"type": "string", "enum": ["r", "g"], "enumNames": ["Red", "Green"]}
    assert field_for({"oneOf": TITLED}, "2025-06-18") == titled
    assert field_for(COLOURS, "2025-06-18")["type"] == "string"
    assert Form(COLOURS, "2025-06-18").read({"answer": '["red"]'}).data == ["red"]


def test_an_inner_object_is_entered_as_json_and_text_stays_text():
    inner = {"type": "object", "properties": {"city": {"type": "string"}}}
    form = Form({"properties": {"zip": {"type": "string"}, "to": inner}}, "2026-07-28")
    assert form.requested_schema()["properties"]["to"]["description"] == "As JSON, an object, with the fields city."
    assert form.read({"zip": "123", "to": '{"city": "Lyon"}', "other": 1}).data == {
        "zip": "123",
        "to": {"city": "Lyon"},
    }
    assert form.read({"to": ""}).data == {}
    wrong = form.read({"to": "Lyon"})
    assert (wrong.data, wrong.text) == (UNSET, '{"to":"Lyon"}')
    assert Form(None, "2026-07-28").read({"answer": "123"}).text == "123"
