"""The diagram and the schema form, on their own in a browser."""

import json

from playwright.sync_api import expect

from tests.dragoman.admin.editing import SHOP, address
from workflows.schemas import Validator

SHOW_FORM = """async ([schema, value]) => {
    const { schemaForm } = await import("/static/dragoman/playground/schema-form.js");
    window.form = schemaForm(dragoman.parseJson(schema), value ? dragoman.parseJson(value) : undefined);
    document.body.replaceChildren(form.element);
}"""
DRAW = """async (steps) => {
    const { drawDiagram } = await import("/static/dragoman/runs/diagram.js");
    drawDiagram(document.body, { steps }, { states: {}, problems: { loop: ["Wrong"] } });
    const words = (node) => [...node.querySelectorAll("strong, small, .sr-only")].map((part) => part.textContent);
    return [...document.querySelectorAll(".flow-node")].map((node) => words(node).join(", "));
}"""
ORDER = {
    "type": "object",
    "required": ["id", "to", "gift"],
    "$defs": {
        "place": {
            "type": "object",
            "required": ["city"],
            "properties": {"city": {"type": "string"}, "via": {"$ref": "#/$defs/place"}},
            "additionalProperties": False,
        }
    },
    "properties": {
        "id": {"type": "integer", "default": 2**63 - 1},
        "to": {"$ref": "#/$defs/place"},
        "gift": {"type": "boolean"},
        "speed": {"enum": [1, "1", None]},
        "floor": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
        "weights": {"type": "array", "items": {"type": "number"}},
        "note": {"type": "string"},
    },
}


def show(page, schema, value=None):
    page.evaluate(SHOW_FORM, [json.dumps(schema), value and json.dumps(value)])


def value_of(page):
    return json.loads(page.evaluate("JSON.stringify(form.value())"))


def test_a_form_gives_what_was_typed_and_keeps_what_it_was_given(team, browse):
    page = browse(team)
    show(page, ORDER)
    page.get_by_label("city").fill("Lyon")
    page.get_by_role("button", name="Fill in via").click()
    page.get_by_label("city").nth(1).fill("Dijon")
    page.get_by_label("gift").select_option("No")
    page.get_by_label("speed").select_option(index=2)
    page.get_by_label("Kind of floor").select_option("Null")
    for typed in ("7", "-.5", "9007199254740993"):
        page.get_by_label("Add item to weights").click()
        page.keyboard.type(typed)
    page.get_by_label("Remove this item").first.click()
    page.get_by_label("Add field to Input").click()
    page.keyboard.type("__proto__")
    page.get_by_label("Field value", exact=True).fill("007")
    typed = {"id": 2**63 - 1, "to": {"city": "Lyon", "via": {"city": "Dijon"}}, "gift": False, "speed": "1"}
    typed |= {"floor": None, "weights": [-0.5, 2**53 + 1], "__proto__": "007"}
    assert value_of(page) == typed

    for problem in (
        {"message": "Too far", "path": ["to", "via", "city"]},
        {
            "message": Validator(ORDER).problems(typed | {"to": {"city": "", "via": {}}})[0].message,
            "path": ["to", "via"],
        },
    ):
        page.evaluate("(problem) => form.showProblems([problem])", problem)
        expect(page.get_by_label("city").nth(1)).to_be_focused()
        expect(page.get_by_label("city").nth(1)).to_have_accessible_description(problem["message"])

    given = typed | {"note": "", "more": [{"a": [], "b": {}}, None, True, "two\nlines"]}
    for schema in (ORDER, None, {}):
        show(page, schema, given)
        assert value_of(page) == given

    show(page, {"required": list("abcdef"), "properties": {key: {"$ref": "#"} for key in "abcdef"}})
    assert page.locator(".field").count() < 400


def test_half_written_steps_are_drawn(team, browse):
    steps = [
        None,
        {"id": "constructor", "set": None},
        {"id": "loop", "for_each": {"steps": [{"id": "fork", "parallel": {"a": None, "b": [{"agent": 3}]}}]}},
        {"id": "<b>", "switch": [None, {"when": 1, "steps": "none"}]},
    ]
    team.apply(SHOP)
    assert browse(team, at=address("quote")).evaluate(DRAW, steps) == [
        "unnamed, Step · of no kind yet",
        "constructor, Set",
        "loop, For each, has a problem",
        "fork, Parallel · 2 branches",
        "unnamed, Agent · 3",
        "<b>, Switch · 2 cases",
    ]
