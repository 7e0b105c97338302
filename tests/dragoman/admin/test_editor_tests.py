"""A workflow's tests in the editor, and saving a run as a test."""

import html

import pytest
from playwright.sync_api import expect

from accounts.roles import Role
from audit.models import Change
from dragoman.admin.editor import saved_tests
from plumbing import yaml_io
from tests.dragoman.admin.editing import Editor, address, stored
from tests.dragoman.admin.test_editor_pages import ask
from tests.dragoman.admin.test_runs import RUNS
from workflows import definitions
from workflows.runs import actions

REFUND = """
input_schema: {type: object, properties: {amount: {type: number}}}
steps:
  - {id: review, if: input.amount > 100, approval: {message: "Refund {{ input.amount }}?"}}
  - {id: pay, agent: peer, input: "{{ input }}", undo: [{id: reverse, agent: peer}]}
output: {paid: "{{ steps.pay.output.amount }}"}
"""
SMALL = {"name": "small", "input": {"amount": 5}, "mocks": {"pay": {"output": {"amount": 5}}}, "expect": {"paid": 5}}


@pytest.fixture
def refund(team, make_agent):
    definition = yaml_io.load(REFUND).data
    team.apply({"agents": {"peer": {"card": make_agent().url}}, "workflows": {"refund": definition}})
    return definition


def save_test_page(run):
    return f"/admin/workflows/workflow/save-test/{run.pk}/"


def test_a_test_is_built_from_what_it_lacks_and_follows_a_renamed_step(refund, edit):
    user = edit("refund")
    page = user.page
    user.click("Tests", "tab")
    user.click("+ Add test")
    page.keyboard.type("large")
    user.field("amount").fill("250")
    user.click("Add a mock for review")
    user.click("Add a mock for pay")
    mock = page.get_by_role("group", name="Mock of pay")
    user.add_field("Output", "amount", within=mock)
    user.field("Value of amount").fill("250")
    expect(page.get_by_label("Test 1").locator("pre")).to_contain_text('"paid": 250')
    user.click("Expect this output")
    user.click("+ Add expectation")
    user.choose("review")
    expect(page.locator("[data-step=review]")).to_have_attribute("data-state", "completed")

    user.click("Design", "tab")
    expect(page.locator("[data-untested]")).to_have_attribute("data-step", "reverse")
    user.open("review")
    user.field("Step id").fill("check")
    user.saved()
    assert stored("refund").draft["tests"] == [
        {
            "name": "large",
            "input": {"amount": 250},
            "mocks": {"check": {}, "pay": {"output": {"amount": 250}}},
            "expect": {"paid": 250},
            "steps": {"check": {"message": "Refund 250?", "status": "completed"}},
        }
    ]
    user.field("Run only if").fill("input.amount > 500")
    page.get_by_role("button", name="Tests 1 of 1 failed").click()
    expect(page.get_by_label("Test 1")).to_contain_text("The step check did not run.")
    expect(page.locator("#pane")).to_contain_text("No test reaches check, reverse.")


def test_mocks_fail_and_repeat_and_a_faulty_test_is_shown_in_its_place(refund, edit):
    refund["steps"][1]["retry"] = {"attempts": 2}
    user = edit("refund", refund | {"tests": [SMALL | {"now": "soon"}]})
    page = user.page
    page.locator("#problems button").click()
    expect(user.field("Starts at")).to_be_focused()
    expect(user.field("Starts at")).to_have_attribute("aria-invalid", "true")
    user.field("Starts at").clear()

    user.click("Add a mock for the next time that pay runs")
    user.field("Outcome of pay, time 1").select_option("Fails")
    user.field("Error code").fill("unreachable")
    expect(page.locator("[data-step=pay] .flow-note")).to_have_text("2 times")
    user.click("+ Add mock")
    expect(page.get_by_role("group", name="Need a mock").locator("strong")).to_have_text(["review", "reverse"])
    page.keyboard.press("Escape")
    user.saved()
    mocks = [{"error": {"code": "unreachable"}}, {"output": {"amount": 5}}]
    assert stored("refund").draft["tests"] == [SMALL | {"mocks": {"pay": mocks}}]
    user.click("Remove this test")
    user.saved()
    assert "tests" not in stored("refund").draft


def test_a_viewer_reads_the_tests_and_runs_none(refund, edit):
    user = edit("refund", refund | {"tests": [SMALL]}, Role.VIEWER)
    user.click("Tests", "tab")
    user.open("small")
    expect(user.field("Value of amount")).to_have_value("5")
    expect(user.page.locator(".editor :is(textarea:not([readonly]), select:enabled, .tool, .button)")).to_have_count(0)


def test_the_steps_of_called_workflows_can_be_mocked(team, refund, sign_in):
    recipes = {"sum": {"compute": {"total": 1}}, "post": {"http": {"base_url": "http://127.0.0.1:1"}}}
    again = {"id": "again", "if": False, "workflow": "outer"}
    steps = [{"id": "sum", "recipe": "sum"}, {"id": "post", "recipe": "post"}, {"id": "sub", "workflow": "refund"}]
    team.apply({"recipes": recipes, "workflows": {"outer": {"steps": steps}}})
    offered = ask(sign_in(team), "outer", "steps", {"steps": [*steps, again, {}]}).json()["steps"]
    assert {step["key"]: step["needs_mock"] for step in offered} == {
        "sum": False,
        "post": True,
        "sub": False,
        "again": False,
        "sub/review": True,
        "sub/pay": True,
        "sub/reverse": True,
    }
    assert [field["name"] for field in offered[0]["gives"]["fields"]] == ["total"]


def test_a_run_is_saved_as_a_test_with_only_the_data_that_is_left_in(team, refund, browse):
    run = team.run("refund", {"amount": 20, "password": "swordfish"})
    definitions.save_draft(team.owner, "refund", "workflow", refund | {"tests": [SMALL]}, stored("refund").edits)
    user = Editor(browse(team, Role.EDITOR, f"{RUNS}{run.pk}/change/"))
    page = user.page
    user.click("Save as a test", "link")
    expect(page.locator(".notice[data-state=bad]")).to_contain_text("input.password, mocks.pay.output.password")
    assert stored("refund").draft["tests"] == [SMALL]

    user.field("Name").fill("twenty")
    user.field("The test").fill(user.field("The test").input_value().replace("swordfish", "x"))
    user.click("Add to the draft")
    expect(user.field("Test name")).to_have_value("twenty")
    expect(page.get_by_role("button", name="Tests 2 passed")).to_be_visible()
    first, second = stored("refund").draft["tests"]
    assert (first, second["input"], second["expect"]) == (SMALL, {"amount": 20, "password": "x"}, {"paid": 20})
    assert "swordfish" not in str(list(Change.objects.values()))
    assert Change.objects.get(action="saved as a test").name == str(run.pk)


def test_what_cannot_become_a_test_says_why_and_changes_nothing(team, refund, sign_in, monkeypatch):
    client = sign_in(team)
    run = team.run("refund", {"amount": 20})

    def said(posted_run, content="input: {}"):
        return html.unescape(client.post(save_test_page(posted_run), {"name": "one", "content": content}).text)

    assert "Did you mean 'mocks'?" in said(run, "mock: {}")
    assert "line 1" in said(run, "input: [half")
    waiting = team.start("refund", {"amount": 200})
    assert "completed or failed" in said(waiting)
    actions.cancel_run(team.owner, waiting)
    assert "Save as a test" not in client.get(f"{RUNS}{waiting.pk}/change/").text
    assert "NUL" in said(team.run("refund", {"amount": 1, "note": "\0"}))
    assert sign_in(team, Role.AUDITOR).get(save_test_page(run)).status_code == 403
    assert stored("refund").draft is None

    definitions.save_draft(team.owner, "refund", "workflow", "steps: [half", stored("refund").edits)
    assert "Mend it in the editor" in said(run)
    monkeypatch.setattr(saved_tests, "MAX_TEST_BYTES", 10)
    assert "Choose a smaller run" in said(run)
    assert stored("refund").draft == "steps: [half"
    assert "steps: [half" in client.get(address("refund")).text
