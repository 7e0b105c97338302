from copy import deepcopy

import pytest
from django.core.exceptions import PermissionDenied

from accounts.roles import Role
from plumbing import yaml_io
from plumbing.errors import Conflict
from tests.harness.agents import echo, task
from tests.workflows.building import define
from workflows.catalog import Runnable
from workflows.models import Run, Step
from workflows.recipe_tests import run_tests
from workflows.rehearsals import saved_tests
from workflows.rehearsals.replay import replay
from workflows.runs import actions, inbox

BUNDLE = """
recipes:
  fee: {compute: "{{ input.amount / 10 }}"}
  book: {http: {base_url: "URL", method: POST, path: /book, body: "{{ input }}"}}
workflows:
  refund:
    steps:
      - {id: review, if: input.amount > 100, approval: {message: "Refund {{ input.amount }}?"}}
      - {id: fee, recipe: fee, input: "{{ input }}"}
      - {id: pay, agent: peer, input: {amount: "{{ input.amount }}", key: "{{ uuid() }}", at: "{{ now() }}"}}
      - {id: book, recipe: book, input: {paid: "{{ steps.pay.output }}"}}
    output: {fee: "{{ steps.fee.output }}", paid: "{{ steps.pay.output.amount }}"}
"""


class Shop:
    def __init__(self, team, agent, server):
        self.team = team
        self.agent = agent
        self.bundle = yaml_io.load(BUNDLE.replace("URL", server.url)).data | {"agents": {"peer": {"card": agent.url}}}
        team.apply(self.bundle)
        self.runs = [team.run("refund", {"amount": amount}) for amount in (13, 50, 80)]
        large = team.start("refund", {"amount": 200})
        inbox.approve(team.owner, team.inbox()[0])
        self.runs.append(team.finish(large))

    def replay(self, name, definition, **options):
        kind = "workflow" if "steps" in definition else "recipe"
        changed = {name: Runnable(self.team.account, name, kind, definition)}
        return replay(self.team.owner, actions.current_catalog(self.team.account), name, changed, **options)

    def refund_with(self, index, **changes):
        definition = deepcopy(self.bundle["workflows"]["refund"])
        definition["steps"][index] |= changes
        return self.replay("refund", definition)


@pytest.fixture
def shop(team, make_agent, make_server):
    agent = make_agent(
        lambda message: task("rejected") if message["parts"][0]["data"]["amount"] == 13 else echo(message)
    )
    server = make_server(lambda request: {"ok": True})
    shop = Shop(team, agent, server)

    def stored():
        return len(agent.messages), len(server.requests), list(Run.objects.values()), list(Step.objects.values())

    before = stored()
    yield shop
    assert stored() == before


def sentences(report):
    return [(group.verdict, group.sentence) for group in report.groups()]


def test_runs_are_grouped_by_what_a_change_would_do(shop):
    same = shop.refund_with(1, description="Works out the fee.")
    assert (same.count("same"), same.has_differences) == (4, False)
    assert sentences(shop.refund_with(0, **{"if": "input.amount > 500"})) == [
        ("different", "1 of 4 runs would now skip review")
    ]
    assert sentences(shop.refund_with(0, **{"if": "input.amount > 20"})) == [
        ("unanswered", "2 of 4 runs would now run review, which they never did")
    ]
    assert sentences(shop.refund_with(0, approval={"message": "Sure?"})) == [
        ("different", "1 of 4 runs would now say something else at review")
    ]
    report = shop.refund_with(3, input={"paid": 1})
    assert sentences(report) == [("unanswered", "3 of 4 runs would now send book another input")]
    assert report.comparisons[0].differences[0].after == {"input": {"paid": 1}}
    assert ("different", "4 of 4 runs would now fail with expression_error") in sentences(
        shop.refund_with(1, input="{{ input.missing }}")
    )


def test_a_recipe_is_replayed_through_the_workflows_that_use_it(shop):
    report = shop.replay("fee", {"compute": "{{ [input.amount / 10, 6] | max }}"})
    assert sentences(report) == [("different", "1 of 4 runs would now give another output")]
    [difference] = report.groups()[0].runs[0].differences
    assert (difference.before["output"]["fee"], difference.after["output"]["fee"]) == (5, 6)

    book = shop.bundle["recipes"]["book"]
    assert not shop.replay("book", book | {"description": "Books it."}).has_differences
    moved = shop.replay("book", {"http": book["http"] | {"path": "/v2"}}, last=2)
    assert sentences(moved) == [
        ("unanswered", "2 of 2 runs would now make another call at book, since book has changed")
    ]


def test_it_needs_the_right_to_read_payloads(shop):
    with pytest.raises(PermissionDenied):
        replay(shop.team.actor(Role.VIEWER), actions.current_catalog(shop.team.account), "refund", {})


@pytest.mark.parametrize("index", [0, 3])
def test_a_run_makes_a_test_that_passes_until_the_workflow_changes(shop, index):
    catalog = actions.current_catalog(shop.team.account)
    test = saved_tests.test_from(shop.team.owner, catalog, shop.runs[index])
    definition = deepcopy(shop.bundle["workflows"]["refund"]) | {"tests": [test]}

    def fault():
        return run_tests(catalog, Runnable(shop.team.account, "refund", "workflow", definition), "")[0].fault

    assert fault() == ""
    definition["steps"][2]["input"]["amount"] = 1
    assert fault().startswith("steps.pay.input.amount is 1, not")


def test_runs_that_ended_in_a_timeout_a_failed_branch_or_an_undo_are_rebuilt(team, make_agent):
    agent = make_agent(lambda message: task("working") if "slow" in str(message) else echo(message))
    failing = [{"id": "nap", "wait": "100ms"}, {"id": "stop", "if": "input.stop", "fail": {"message": "No."}}]
    both = {
        "id": "both",
        "timeout": "500ms",
        "parallel": {"a": [{"id": "slow", "agent": "peer", "text": "slow"}], "b": failing},
    }
    steps = [{"id": "hold", "agent": "peer", "text": "hold", "undo": [{"id": "free", "agent": "peer"}]}, both]
    define(team, *steps, agent=agent)
    assert [team.run("flow", {"stop": stop}).error_code for stop in (True, False)] == ["failed", "timeout"]
    assert replay(team.owner, actions.current_catalog(team.account), "flow", {}).count("same") == 2


def test_a_run_that_has_not_ended_makes_no_test(team):
    define(team, {"id": "nap", "wait": "1h"})
    with pytest.raises(Conflict, match="Only a run that has completed or failed"):
        saved_tests.test_from(team.owner, actions.current_catalog(team.account), team.start("flow"))


def test_a_report_holds_a_digest_in_place_of_a_large_value(team):
    define(team, {"id": "both", "set": {"text": "{{ input }}", "count": 1}})
    team.run("flow", text="word " * 100_000)
    changed = {"steps": [{"id": "both", "set": {"text": "{{ input }}!", "count": 2}}]}
    catalog = actions.current_catalog(team.account)
    report = replay(team.owner, catalog, "flow", {"flow": Runnable(team.account, "flow", "workflow", changed)})
    [difference] = report.comparisons[0].differences
    assert difference.before["output"]["text"].startswith("(500002 bytes, with the digest ")
    assert difference.after["output"]["text"].startswith("(500003 bytes, with the digest ")
    assert difference.after["output"]["count"] == 2


def test_a_run_is_the_same_although_a_skill_that_its_caller_passed_over_is_gone(team):
    team.apply("recipes: {alpha: {compute: 1}, beta: {compute: 2}}\nhosted: {desk: {skills: [alpha, beta]}}")
    client = team.client("desk")
    client.send("beta", taskId=client.send("Something, please")["id"])
    team.apply("recipes: {beta: {compute: 2, description: Two.}}\nhosted: {desk: {skills: [beta]}}", prune=True)
    report = replay(team.owner, actions.current_catalog(team.account), "beta", {})
    assert [comparison.verdict for comparison in report.comparisons] == ["same"]


def test_a_saved_test_expects_only_the_keys_that_a_step_has(shop):
    test = saved_tests.test_from(shop.team.owner, actions.current_catalog(shop.team.account), shop.runs[-1])
    assert test["steps"]["review"] == {"message": "Refund 200?"}
