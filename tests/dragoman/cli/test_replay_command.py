"""`replay`, mostly on the refund example."""

import json
from types import SimpleNamespace

import pytest

from audit.models import Change
from tests.harness.agents import task
from tests.harness.stack import ROOT
from workflows.definitions import save_draft
from workflows.models import Definition, Run, Version
from workflows.runs import inbox

REFUND = (ROOT / "examples/refund.yaml").read_text()
RAISED = REFUND.replace("input.amount > 100", "input.amount > 500")


@pytest.fixture
def refunds(team, in_account, make_agent, make_server, monkeypatch):
    """Three refunds, of which one was approved. Afterwards the example's variables are unset."""
    payments = make_agent(lambda _: task("completed", {"data": {"reference": "R-1"}}))
    fraud = make_server(lambda request: {"score": 0.1})
    with monkeypatch.context() as environment:
        environment.setenv("FRAUD_URL", fraud.url)
        environment.setenv("FRAUD_KEY", "fraud-key-0123")
        environment.setenv("PAYMENTS_URL", payments.url)
        in_account("apply", "-", stdin=REFUND)
    for amount in (20, 99.5):
        team.run("refund", {"order": "A-1", "amount": amount})
    large = team.start("refund", {"order": "A-2", "amount": 250})
    inbox.approve(team.owner, team.inbox()[0])
    team.finish(large)

    def state():
        return len(payments.requests), len(fraud.requests), list(Run.objects.values()), Version.objects.count()

    before = state()
    yield SimpleNamespace(large=str(large.pk), payments=payments)
    assert state() == before


def test_a_raised_threshold_is_caught_by_a_test_and_shown_by_a_replay(dragoman, in_account, refunds, write):
    write("refund.yaml", RAISED)
    assert "FAIL refund: a refund over 100 is approved, then paid." in dragoman("test", "refund.yaml", exits=1).out

    printed = in_account("replay", "refund", "--file", "refund.yaml", exits=1).out
    assert "2 of 3 runs would be the same." in printed
    assert f"1 of 3 runs would now skip review.\n  Run {refunds.large} of refund\n    At review:" in printed
    assert "-message: Refund 250.00 on A-2? Its risk is 0.1." in printed
    assert "+  approved_by: null" in printed
    assert Change.objects.filter(action="replayed").count() == 1

    report = json.loads(in_account("replay", "refund", "--file", "refund.yaml", "--json", "--last", 2, exits=1).out)
    assert report["counts"] == {"same": 1, "different": 1, "unanswered": 0, "unusable": 0}
    assert [run["id"] for run in report["groups"][0]["runs"]] == [refunds.large]
    assert "3 of 3 runs would be the same." in in_account("replay", "refund", "--file", "-", stdin=REFUND).out


def test_a_call_that_differs_is_shown_and_not_made(in_account, refunds, monkeypatch):
    def replay(name, bundle):
        return in_account("replay", name, "--file", "-", stdin=bundle, exits=1).out

    halved = replay("refund", REFUND.replace('"{{ input.amount | money }}"}', '"{{ (input.amount / 2) | money }}"}'))
    assert "3 of 3 runs would now send pay another input." in halved
    assert "-  amount: 99.5\n      +  amount: 49.75\n" in halved

    new_agent = REFUND.replace("agent: payments", "agent: bank")
    new_agent = new_agent.replace("agents:\n", f"agents:\n  bank: {{card: '{refunds.payments.url}'}}\n")
    assert "3 of 3 runs would now call something else at pay." in replay("refund", new_agent)

    monkeypatch.setenv("FRAUD_URL", "https://elsewhere.example.com")
    moved = replay("fraud-score", REFUND)
    assert "3 of 3 runs would now make another call at fraud, since fraud-score has changed." in moved


def test_a_recipes_draft_is_replayed_through_the_workflows_that_use_it(in_account, team):
    team.apply("recipes: {fee: {compute: '{{ input * 2 }}'}}")
    team.apply("workflows: {bill: {steps: [{id: fee, recipe: fee, input: '{{ input }}'}]}}")
    assert in_account("replay", "fee").out == "fee has no finished run to replay.\n"
    for number in range(5):
        team.run("bill", number)
    assert "since it has no draft.\n5 of 5 runs would be the same." in in_account("replay", "fee").out

    def draft(data):
        save_draft(team.owner, "fee", "recipe", data, Definition.objects.get(name="fee").edits)

    draft({"compute": "{{ input * 3 }}"})
    printed = in_account("replay", "fee", exits=1).out
    assert "against its draft." in printed
    assert "4 of 5 runs would now give another output." in printed
    assert "-output: 8\n      +output: 12\n" in printed
    assert printed.endswith("And 1 more, which --json lists.\n")

    draft({"compute": "{{ inptu }}"})
    assert "recipes.fee.compute: Unknown name 'inptu'" in in_account("replay", "fee", exits=1).err
    draft("compute: [")
    assert "The draft of fee is not valid YAML" in in_account("replay", "fee", exits=1).err


def test_bad_input_is_refused(in_account, team, write):
    team.apply("recipes: {fee: {compute: 1}}")
    write("other.yaml", "recipes: {other: {compute: 1}}")
    write("broken.yaml", "recipes:\n  fee: {compoot: 1}")
    assert "Did you mean 'fee'?" in in_account("replay", "fees", exits=1).err
    assert "Did you mean 'fee'?" in in_account("replay", "fees", "--file", "other.yaml", exits=1).err
    assert "holds neither fee nor" in in_account("replay", "fee", "--file", "other.yaml", exits=1).err
    assert "broken.yaml: line 2: recipes.fee" in in_account("replay", "fee", "--file", "broken.yaml", exits=1).err
    assert "at most 10000" in in_account("replay", "fee", "--last", 10_001, exits=1).err


def test_it_fails_if_no_run_can_be_replayed(team, in_account):
    team.apply({"workflows": {"flow": {"steps": [{"id": "one", "set": 1}]}}})
    team.run("flow")
    Run.objects.update(state="failed", error_code="worker_lost")
    assert "None of the runs could be replayed" in in_account("replay", "flow", exits=1).err
