"""`undo`, `on_failure`, `repeat` and `wait` in the editor."""

import re

from playwright.sync_api import expect

from tests.dragoman.admin.editing import stored


def test_undo_and_failure_steps_are_added_renamed_through_checked_and_moved(edit):
    user = edit("quote")
    page = user.page
    user.open("shelf")
    user.click("+ Add undo step")
    user.choose("Set")
    user.field("Step id").fill("restock")
    expect(page.get_by_role("button", name="+ Add undo step")).to_have_count(0)
    user.add_field("Value", "price")
    user.pick("Value of price", "steps.shelf.output.unit_price")

    user.open("If the run fails")
    user.add_step("Wait", "cool", to="the steps after a failure")
    user.field("Kind of wait").select_option("Until a time")
    expect(page.locator("[data-open] .error")).to_have_text("Give the time to wait until.")
    expect(page.locator("#problems code")).to_have_text(re.compile(r"^cool . wait\.until$"))
    expect(page.locator(".flow-node[data-step=cool]")).to_have_attribute("data-state", "bad")
    user.pick("Wait until", "error.message")
    user.field("Step id").fill("restock")
    expect(page.locator(".name-note")).to_contain_text("is taken")

    user.open("shelf")
    user.field("Step id").fill("rack")
    user.saved()
    restock = {"id": "restock", "set": {"price": "{{ steps.rack.output.unit_price }}"}}
    cool = {"id": "cool", "wait": {"until": "{{ error.message }}"}}
    assert stored("quote").draft["steps"][0]["undo"] == [restock]
    assert stored("quote").draft["on_failure"] == [cool]
    expect(page.get_by_role("group", name="undo rack").locator("[data-step=restock]")).to_be_visible()

    page.locator(".flow-node[data-step=cool]").click()
    user.click("Move to…")
    user.choose("Start of the undo of price")
    user.open("restock")
    user.click("Remove this step")
    user.saved()
    draft = stored("quote").draft
    assert [step.get("undo") for step in draft["steps"]] == [None, [cool]]
    assert "on_failure" not in draft
    expect(page.locator("#problems")).to_be_empty()


def test_a_repeat_is_built_renamed_copied_and_run(edit):
    outer = {"items": [{"count": 1}], "as": "previous", "steps": [{"id": "other", "set": "{{ previous.count }}"}]}
    user = edit("quote", {"steps": [{"id": "each", "for_each": outer}]})
    page = user.page
    user.add_step("Repeat", "rounds")
    user.add_step("Set", "count", to="the loop rounds")
    user.add_field("Value", "now")
    user.pick("Value of now", "index")
    user.add_field("Value", "before")
    user.pick("Value of before", "previous.count.status")
    user.open("rounds")
    user.pick("Until", "steps.count.output.now")
    page.keyboard.type(" == 2")
    user.open("count")
    user.field("Step id").fill("tally")
    expect(page.locator(".flow-loop").last.locator(".flow-label")).to_have_text(["each round", "until tally.now == 2"])
    user.open("rounds")
    user.click("Duplicate")
    user.saved()

    def loop(step_id):
        step = {"id": step_id, "set": {"now": "{{ index }}", "before": f"{{{{ previous.{step_id}.status }}}}"}}
        return {"steps": [step], "until": f"steps.{step_id}.output.now == 2"}

    assert stored("quote").draft["steps"] == [
        {"id": "each", "for_each": outer},
        {"id": "rounds", "repeat": loop("tally")},
        {"id": "rounds_2", "repeat": loop("tally_2")},
    ]
    user.click("Test run", "tab")
    user.click("Run the draft")
    expect(page.locator("[data-step=rounds_2] .flow-note")).to_have_text("index 2 · 3 rounds")
