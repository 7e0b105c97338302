import time

import pytest

from plumbing import yaml_io
from plumbing.errors import Invalid
from tests.harness.tool_servers import ScriptedServer, tool_entry
from workflows.catalog import Runnable
from workflows.models import InboxItem, Run, Version
from workflows.recipe_tests import run_tests
from workflows.runs.actions import current_catalog

BUNDLE = """
recipes:
  needs_review: {compute: "{{ input.amount > 100 }}"}
  charge:
    input_schema: {type: object, required: [amount], properties: {amount: {type: number, minimum: 1}}}
    output_schema: {type: object, required: [id], properties: {id: {type: integer}}}
    http: {base_url: "URL", method: POST, path: /pay, body: "{{ input }}"}
workflows:
  mail:
    steps: [{id: send, agent: peer, text: "To {{ input.to }}"}]
  refund:
    steps:
      - {id: large, recipe: needs_review, input: {amount: "{{ input.amount }}"}}
      - {id: review, if: steps.large.output, approval: {message: "Refund {{ input.amount }}?"}}
      - {id: cool, wait: 3d}
      - id: pay
        recipe: charge
        input: {amount: "{{ input.amount }}"}
        retry: {attempts: 2, backoff: 1h}
        undo: [{id: unpay, agent: peer, input: {id: "{{ steps.pay.output.id }}"}}]
      - id: each
        for_each: {items: [a, b], concurrency: 2, steps: [{id: tell, workflow: mail, input: {to: "{{ item }}"}}]}
    output:
      payment: "{{ steps.pay.output.id }}"
      by: "{{ steps.review.output.by if steps.large.output else none }}"
      at: "{{ now() }}"
"""
MOCKS = {"review": {"output": {"by": "ana@example.com"}}, "pay": {"output": {"id": 7}}, "tell/send": {"text": "Sent"}}
LARGE = {"input": {"amount": 250}, "mocks": MOCKS}


@pytest.fixture
def bundle(team, make_agent):
    agent = make_agent()
    bundle = yaml_io.load(BUNDLE.replace("URL", agent.url)).data | {"agents": {"peer": {"card": agent.url}}}
    team.apply(bundle)
    yield bundle
    assert {request.method for request in agent.requests} == {"GET"}
    assert not Run.objects.exists()
    assert not InboxItem.objects.exists()


@pytest.fixture
def result_of(team, bundle):
    def result_of(test, **workflow):
        definition = bundle["workflows"]["refund"] | workflow | {"tests": [test]}
        [result] = run_tests(
            current_catalog(team.account), Runnable(team.account, "refund", "workflow", definition), ""
        )
        return result

    return result_of


def test_a_test_runs_on_mocks_and_its_timers_take_no_time(result_of):
    steps = {
        "pay": {"input": {"amount": 250}},
        "review": {"message": "Refund 250?", "status": "completed"},
        "tell/send": [{"text": "To a"}, {"text": "To b"}],
        "unpay": {"status": "skipped"},
    }
    expect = {"payment": 7, "by": "ana@example.com", "at": "2030-01-04T00:00:00Z"}
    started = time.monotonic()
    result = result_of(LARGE | {"now": "2030-01-01T00:00:00Z", "expect": expect, "steps": steps})
    assert result.fault == ""
    assert time.monotonic() - started < 60
    assert result.reached == {"large", "review", "cool", "pay", "each", "tell"}


def test_a_list_of_mocks_serves_retries_and_a_failure_is_undone(result_of):
    mocks = {
        "pay": [{"error": {"code": "http_503"}}, {"output": {"id": 8}}],
        "tell": {"error": {"code": "agent_rejected"}},
        "unpay": {},
    }
    test = {"input": {"amount": 5}, "mocks": mocks, "error": "agent_rejected", "steps": {"unpay": {"input": {"id": 8}}}}
    assert result_of(test).fault == ""


def test_a_timeout_around_a_timer_passes(result_of):
    block = {
        "id": "both",
        "timeout": "1h",
        "parallel": {"a": [{"id": "a", "wait": "50m"}], "b": [{"id": "b", "wait": "2h"}]},
    }
    assert result_of({"error": "timeout"}, steps=[block], output=1).fault == ""
    block["parallel"]["b"][0]["wait"] = "55m"
    assert result_of({"expect": 1}, steps=[block], output=1).fault == ""


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"mocks": {"review": {}}}, "The step pay has no mock. Add 'pay' to the test's mocks."),
        ({"mocks": MOCKS | {"pay": {"output": {"id": "x"}}}}, "The step pay has a mock that does not fit"),
        ({"mocks": MOCKS | {"tell/send": [{}]}}, "each/1/tell/send runs more often than the 1 times"),
        ({"mocks": MOCKS | {"py": {}}}, "There is no step 'py'. Did you mean"),
        ({"mocks": MOCKS | {"review": {"error": {"code": "rejected"}}}}, "It failed at review with rejected"),
        ({"input": {"amount": 0}}, "It failed at pay with invalid_input"),
        ({"expect": {"payment": 8}}, "output.payment is 7, not 8."),
        ({"steps": {"pay": {"input": {"amount": 25}}}}, "steps.pay.input.amount is 250, not 25."),
        ({"steps": {"review": {"status": "skipped"}}}, 'steps.review.status is "completed", not "skipped".'),
        ({"steps": {"unpay": {}}}, "The step unpay did not run."),
        ({"steps": {"tell": [{}]}}, "The step tell ran 2 times, not 1."),
    ],
)
def test_each_kind_of_fault_is_named(result_of, change, fault):
    assert fault in result_of(LARGE | change).fault


def test_on_error_does_not_hide_a_missing_mock(result_of):
    assert "has no mock" in result_of({}, steps=[{"id": "a", "agent": "peer", "on_error": "skip"}], output=1).fault


def test_a_failing_test_holds_up_the_release_of_a_recipe_that_the_workflow_uses(team, bundle):
    tests = [LARGE | {"steps": {"review": {"status": "completed"}}}]
    team.apply({"workflows": {"refund": bundle["workflows"]["refund"] | {"tests": tests}}})
    raised = {"recipes": {"needs_review": {"compute": "{{ input.amount > 500 }}"}}}
    with pytest.raises(Invalid, match=r"workflows.refund.tests\[0\]: The test fails. The step review did not run"):
        team.apply(raised)
    team.apply(raised, force=True)
    assert Version.objects.filter(name="needs_review").latest("pk").forced


def test_a_tool_call_is_mocked_and_held_to_the_tools_schema(team, closing):
    output_schema = {"type": "object", "required": ["id"]}
    tools = closing(ScriptedServer(tools=[tool_entry("work", outputSchema=output_schema)]))
    team.apply({"mcp_servers": {"crm": {"url": tools.url}}})
    tests = [
        {"mocks": {"find": {"output": {"id": 7}}}, "expect": {"id": 7}, "steps": {"find": {"input": {"text": "Ana"}}}},
        {"mocks": {"find": {"output": {}}}},
        {},
    ]
    steps = [{"id": "find", "mcp": "crm", "tool": "work", "input": {"text": "Ana"}}]
    workflow = Runnable(team.account, "flow", "workflow", {"steps": steps, "tests": tests})
    good, misfit, unmocked = run_tests(current_catalog(team.account), workflow, "")
    assert good.fault == ""
    assert "does not fit" in misfit.fault
    assert "has no mock" in unmocked.fault
    assert tools.received() == []
