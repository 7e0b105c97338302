"""Tests and replay on the release page."""

import html
import threading

import pytest
from playwright.sync_api import expect

from accounts.roles import Role
from audit.models import Change
from dragoman.bundles import replays
from plumbing import yaml_io
from tests.dragoman.admin.editing import Editor, address, stored
from workflows import definitions
from workflows.runs import inbox

BUNDLE = """
recipes:
  fee: {compute: "{{ input.amount / 10 }}", tests: [{name: a tenth, input: {amount: 10}}]}
workflows:
  refund:
    steps:
      - {id: review, if: input.amount > 100, approval: {message: "Refund {{ input.amount }}?"}}
      - {id: fee, recipe: fee, input: "{{ input }}"}
    output: {fee: "{{ steps.fee.output }}"}
    tests:
      - {name: large ones are reviewed, input: {amount: 200}, mocks: {review: {}}, expect: {fee: 20},
         steps: {review: {status: completed}}}
"""


@pytest.fixture
def runs(team):
    team.apply(BUNDLE)
    small = [team.run("refund", {"amount": amount}) for amount in (0, 50)]
    large = team.start("refund", {"amount": 200})
    inbox.approve(team.owner, team.inbox()[0])
    return [*small, team.finish(large)]


def draft(team, name, data):
    definitions.save_draft(team.owner, name, stored(name).kind, data, stored(name).edits)


def with_threshold(threshold):
    return yaml_io.load(BUNDLE.replace("> 100", f"> {threshold}")).data["workflows"]["refund"]


def check(client, name, path, **query):
    """What the page's script would show: a fragment, or the first problem."""
    send = client.post if path == "replay" else client.get
    reply = send(address(name, f"release/{path}"), query_params={"edits": stored(name).edits} | query).json()
    return html.unescape(reply["html"]) if "html" in reply else reply["problems"][0]["message"]


def test_a_raised_threshold_is_caught_by_a_test_and_shown_by_the_replay(team, runs, browse):
    draft(team, "refund", with_threshold(500))
    page = browse(team, Role.EDITOR, address("refund", "release"))
    for words in ("1 of 1 test fails", "The step review did not run.", "No test reaches review."):
        expect(page.locator("#tests")).to_contain_text(words)
    expect(page.locator("#replay")).to_contain_text("2 of 3 runs would be the same")
    page.get_by_text("1 of 3 runs would now skip review").click()
    page.get_by_text(runs[2].pk.hex[:8]).click()
    expect(page.locator("#replay .diff")).to_contain_text("-message: Refund 200?")
    assert str(runs[2].pk) in page.get_by_role("link", name="Open the run").get_attribute("href")
    assert Change.objects.filter(action="replayed").count() == 1


def test_a_release_does_not_wait_for_the_replay(team, runs, browse, monkeypatch):
    has_begun = threading.Event()
    may_end = threading.Event()
    changed_in = replays._changed_in

    def hold_up(proposal):
        has_begun.set()
        may_end.wait(60)
        return changed_in(proposal)

    monkeypatch.setattr(replays, "_changed_in", hold_up)
    draft(team, "refund", with_threshold(150))
    user = Editor(browse(team, at=address("refund", "release")))
    try:
        assert has_begun.wait(30)
        user.click("Release")
        expect(user.page.locator("#status")).to_have_text("v2 is live")
    finally:
        may_end.set()


def test_a_recipe_is_tested_and_replayed_in_the_workflows_that_use_it(team, runs, sign_in):
    client = sign_in(team)
    draft(team, "fee", stored("fee").definition | {"compute": "{{ input.amount / 5 }}"})
    tests = check(client, "fee", "tests")
    assert "1 of 2 tests fails" in tests
    assert tests.index("a tenth") < tests.index("uses fee") < tests.index("output.fee is 40")
    assert "2 of 3 runs would now give another output" in check(client, "fee", "replay")
    assert "1 of 1 runs would now" in check(client, "fee", "replay", last=1)
    assert "+  fee: 10" in check(client, "fee", f"replay/{runs[1].pk}")
    assert "would be the same" in check(client, "fee", f"replay/{runs[0].pk}")


def test_a_rollback_is_replayed_and_a_stale_or_faulty_draft_is_not(team, runs, sign_in):
    client = sign_in(team)
    team.apply({"workflows": {"refund": with_threshold(10)}})
    assert "3 of 3 runs would be the same" in check(client, "refund", "replay", version=1)
    draft(team, "refund", with_threshold(20))
    assert "1 of 3 runs would now run review, which they never did" in check(client, "refund", "replay")
    assert "Reload it" in check(client, "refund", "replay", edits=0)
    assert "completed or failed" in check(client, "refund", f"replay/{team.start('refund', {'amount': 99}).pk}")
    draft(team, "refund", with_threshold("nothing"))
    for path in ("tests", "replay"):
        assert "Unknown name 'nothing'" in check(client, "refund", path)


def test_opening_the_release_page_makes_no_call(team, sign_in, make_server):
    server = make_server(lambda request: {})
    recipe = {"http": {"base_url": server.url}}
    team.apply({"recipes": {"post": recipe}})
    team.run("post")
    draft(team, "post", {"http": {"base_url": server.url, "path": "/new"}, "tests": [{"input": {}}]})
    client = sign_in(team)
    assert "it runs when you release" in check(client, "post", "tests")
    assert "since post has changed" in check(client, "post", "replay")
    assert len(server.requests) == 1
