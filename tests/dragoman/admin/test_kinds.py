"""The editor and the diagram take each kind of step and recipe from its declaration on the server."""

from typing import Any, get_args

import pytest
from msgspec import Struct
from playwright.sync_api import expect

from tests.dragoman.admin.editing import SHOP, Editor, address, stored
from workflows import definitions
from workflows.editor_forms import Editor as Declaration
from workflows.editor_forms import Field, Widget
from workflows.runs.outcomes import Outcome
from workflows.specs import AnyRecipe, AnyStep, Recipe, Step


class Stamp(Struct, forbid_unknown_fields=True):
    text: str
    tag: str = ""
    copies: int = 1
    lasts: str = ""
    ink: str = "black"
    urgent: bool = False
    extra: Any = None
    shape: Any = None
    channel: str = ""
    signers: list[str] = []
    unless: str = ""


STAMP_EDITOR = Declaration(
    label="Stamp",
    icon="approval",
    help="Stamp a text",
    initial={"text": ""},
    group="Call",
    summary=(("stamp", "text"),),
    fields=(
        Field(("stamp", "text"), "Wording", "template"),
        Field(("stamp", "tag"), "Tag", "code"),
        Field(("stamp", "copies"), "Copies", "number"),
        Field(("stamp", "lasts"), "Lasts", "duration"),
        Field(("stamp", "ink"), "Ink", "choice", choices=((None, "Black"), ("red", "Red"))),
        Field(("stamp", "urgent"), "Urgent", "checkbox"),
        Field(("stamp", "extra"), "Extra", "value"),
        Field(("stamp", "shape"), "Shape", "schema"),
        Field(("stamp", "channel"), "Channel", "channel"),
        Field(("stamp", "signers"), "Signers", "texts"),
        Field(("stamp", "unless"), "Unless", "condition"),
    ),
)


class StampStep(Step, kw_only=True):
    key = "stamp"
    editor = STAMP_EDITOR

    stamp: Stamp

    def run(self, attempt, frame):
        return Outcome(self.stamp.text * self.stamp.copies)


class StampRecipe(Recipe, kw_only=True):
    key = "stamp"
    editor = STAMP_EDITOR

    stamp: Stamp


@pytest.fixture
def edit(team, browse):
    team.apply(SHOP)
    return lambda name: Editor(browse(team, at=address(name)))


def test_every_kind_of_step_has_a_form(edit):
    """For a kind with neither declared fields nor a custom form, the script throws and shows no form."""
    user = edit("quote")
    for key, kind in AnyStep.kinds().items():
        user.add_step(kind.editor.label, f"new_{key}")
        expect(user.page.locator(f"[data-step=new_{key}]")).to_contain_text(kind.editor.label)
    user.saved()
    added = stored("quote").draft["steps"][2:]
    assert added == [{"id": f"new_{key}", key: kind.editor.initial} for key, kind in AnyStep.kinds().items()]


def test_every_kind_of_recipe_has_a_form(edit):
    user = edit("totals")
    for key, kind in reversed(AnyRecipe.kinds().items()):
        user.field("Kind of recipe").select_option(kind.editor.label)
        section = user.page.locator("section", has=user.field("Kind of recipe"))
        expect(section.locator(".field").first).to_be_visible()
        user.saved()
        recipe = stored("totals").draft or stored("totals").definition
        assert recipe.keys() & AnyRecipe.kinds().keys() == {key}


def test_a_new_kind_of_step_is_edited_run_and_drawn_with_no_script_of_its_own(team, edit, monkeypatch):
    team.apply({"channels": {"ops": {"type": "email", "to": ["ops@example.com"]}}})
    assert {field.widget for field in STAMP_EDITOR.fields} == set(get_args(Widget))
    monkeypatch.setitem(AnyStep.kinds(), "stamp", StampStep)
    user = edit("quote")
    user.add_step("Stamp", "seal")
    for label, text in {"Wording": "PAID", "Tag": "007", "Copies": "2", "Lasts": "1h"}.items():
        user.field(label).fill(text)
    user.field("Ink").select_option("Red")
    user.field("Urgent").check()
    user.pick("Unless", "input.quantity")
    user.add_field("Extra", "by")
    user.field("Value of by").fill("7")
    user.field("Type of Shape").select_option("Text")
    user.field("Channel").select_option("ops")
    user.click("Add an item to Signers")
    user.field("Signers 1").fill("007")
    user.saved()
    assert stored("quote").draft["steps"][-1]["stamp"] == {
        "text": "PAID",
        "tag": "007",
        "copies": 2,
        "lasts": "1h",
        "ink": "red",
        "urgent": True,
        "unless": "input.quantity",
        "extra": {"by": 7},
        "shape": {"type": "string"},
        "channel": "ops",
        "signers": ["007"],
    }

    user.click("Test run", "tab")
    user.field("quantity").fill("1")
    user.click("Run the draft")
    expect(user.page.locator("#pane pre")).to_have_text("PAIDPAID")
    user.click("Open the run", "link")
    expect(user.page.get_by_role("button", name="seal Stamp · PAID completed")).to_be_visible()


def test_emptying_a_field_removes_its_key_unless_a_new_one_has_that_key(edit, monkeypatch):
    monkeypatch.setitem(AnyRecipe.kinds(), "stamp", StampRecipe)
    user = edit("totals")
    user.field("Kind of recipe").select_option("Stamp")
    for label in ("Wording", "Tag"):
        user.field(label).fill("x")
        user.field(label).clear()
    user.field("Urgent").check()
    user.field("Urgent").uncheck()
    user.field("Ink").select_option("Red")
    user.field("Ink").select_option("Black")
    user.saved()
    assert stored("totals").draft["stamp"] == {"text": ""}


def test_an_agent_tool_says_who_answers_its_questions(team, edit):
    recipe = stored("totals")
    draft = {"prompt": {"tools": [{"agent": "helper"}]}}
    definitions.save_draft(team.owner, "totals", "recipe", draft, recipe.edits)
    user = edit("totals")
    for label, keys in {
        "Pass the question to the caller": {"on_input": "caller"},
        "Put the question in the inbox": {"on_input": "inbox"},
        "Fail the tool call": {"on_input": "fail"},
        "Ask the caller in a chat, or else the inbox": {},
    }.items():
        user.field("If the agent asks a question").select_option(label)
        user.saved()
        assert stored("totals").draft["prompt"]["tools"] == [{"agent": "helper"} | keys]
