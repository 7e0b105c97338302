"""The schemas of the recipes that are made from a document."""

import pytest

from tests.dragoman.bundles.openapi.documents import TEXT, convert, document_of, record, reference, with_body
from workflows.schemas import Validator

CLOSED = {"additionalProperties": False}
SCHEMAS = {
    "Colour": {"type": "string", "enum": ["red"]},
    "Id": TEXT | {"readOnly": True},
    "Base": record(id=reference("Id"), name=TEXT) | CLOSED | {"required": ["id", "name"]},
    "Node": record(name=TEXT, children={"type": "array", "items": reference("Alias")}, next=reference("Alias")),
    "Alias": reference("Node"),
    "Pet": {"required": ["kind"], "oneOf": [reference("Cat")]},
    "Cat": {"allOf": [reference("Pet"), record(lives={"type": "integer"})]},
    "Loop": reference("Loop"),
    "a/b c": {"type": "integer"},
}


def converted(schema, schemas=SCHEMAS):
    result = convert(document_of(with_body(schema), components={"schemas": schemas}))
    return Validator(result.bundle["recipes"]["work"]["input_schema"]), result.notes


@pytest.mark.parametrize(
    ("schema", "accepted", "refused"),
    [
        (TEXT | {"nullable": True}, ["a", None], [1]),
        (TEXT, ["a"], [None]),
        ({"type": ["string", None]}, ["a", None], [1]),
        (TEXT | {"enum": ["a"], "nullable": True}, ["a", None], ["b"]),
        ({"allOf": [reference("Colour")], "nullable": True}, ["red", None], ["blue"]),
        (reference("Node") | {"nullable": True}, [{}, None], [1]),
        ({"oneOf": [TEXT, {"type": "integer"}], "nullable": True}, ["a", 1, None], [[]]),
        ({"minimum": 1, "exclusiveMinimum": True, "maximum": 3, "exclusiveMaximum": False}, [2, 3], [1, 4]),
        ({"exclusiveMinimum": 1}, [2], [1]),
        ({"oneOf": [record(a=TEXT), record(b=TEXT)]}, [{"a": "x"}], [1]),
        (reference("Base"), [{"name": "x"}], [{}, {"name": "x", "nmae": "y"}]),
        ({"allOf": [reference("Base"), record(age={}) | {"required": ["id"]}]}, [{"name": "x", "age": 1}], [{}]),
        (reference("Node"), [{"children": [{"next": {"name": "x"}}]}], [{"children": [{"next": {"name": 1}}]}]),
        (reference("Pet"), [{"kind": "cat", "lives": 9}], [{"kind": "cat", "lives": "nine"}]),
        (reference("a~1b%20c"), [1], ["1"]),
        (record(default=TEXT, nullable=TEXT, pattern=TEXT), [{"default": "x"}], [{"pattern": 1}]),
        (TEXT | {"enum": [1, 2], "maxLength": "3", "required": True, "items": []}, ["1"], [1]),
        (TEXT | {"pattern": "^[^\0]+$", "description": "a\0\ud800"}, ["a"], [1]),
    ],
)
def test_what_an_input_schema_accepts(schema, accepted, refused):
    validator, _ = converted(schema)
    assert [value for value in accepted if validator.problems({"body": value})] == []
    assert [value for value in refused if not validator.problems({"body": value})] == []


@pytest.mark.parametrize(
    ("schema", "note"),
    [
        ({"pattern": "^(?!x)"}, "A pattern in its input is not checked"),
        ({"$ref": "common.yaml#/Id"}, "'common.yaml#/Id' is in another file"),
        (reference("Absent"), "is not in the document"),
        (reference("Loop"), "refers only to itself"),
    ],
)
def test_what_cannot_be_checked_is_named(schema, note):
    validator, notes = converted(schema)
    assert not validator.problems({"body": "x"})
    assert note in notes[0]


def test_a_schema_past_the_limits_loses_its_deepest_fields():
    """Each level has 60 references to the next, and a schema may hold 500."""
    levels = {f"L{n}": record(**{f"f{i}": reference(f"L{n + 1}") for i in range(60)}) for n in range(12)}
    validator, notes = converted(reference("L0"), levels | {"L12": TEXT})
    assert validator.problems({"body": {"f1": {"f2": 3}}})
    assert "the deepest fields are not checked" in notes[0]


def test_an_empty_list_cannot_leave_out_a_segment_and_a_misspelt_parameter_is_refused():
    operation = {"parameters": [{"name": "ids", "in": "path", "schema": {"type": "array"}}]}
    recipe = convert(document_of(operation, "/things/{ids}", "delete")).bundle["recipes"]["work"]
    validator = Validator(recipe["input_schema"])
    assert not validator.problems({"ids": [1]})
    assert validator.problems({"ids": []}) and validator.problems({"ids": [1], "onyl": 1})


def test_the_output_schema_outlines_a_reply_that_refers_to_itself():
    responses = {"200": {"content": {"application/json": {"schema": {"type": "array", "items": reference("Node")}}}}}
    bundle = convert(document_of({"responses": responses}, components={"schemas": SCHEMAS})).bundle
    node = Validator(bundle["recipes"]["work"]["output_schema"]).shape.item()
    assert node.names == node.at(("children", 0, "next")).names == ["name", "children", "next"]
    assert node.field("name").keywords == {"description": "(string)"}
