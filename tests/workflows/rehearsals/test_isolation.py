"""A rehearsal asks no judge, charges no budget and writes nothing."""

from django.db import connection
from django.test.utils import CaptureQueriesContext

from tests.harness.agents import echo
from workflows.catalog import Runnable
from workflows.models import Run
from workflows.recipe_tests import run_tests
from workflows.rehearsals import saved_tests
from workflows.rehearsals.replay import compare_runs
from workflows.runs.actions import current_catalog


def test_a_judged_and_budgeted_run_is_replayed_and_tested_with_nothing_sent_or_stored(team, make_agent, make_server):
    agent = make_agent(echo)
    judge = make_server(lambda request: {"allow": True})
    flow = {"steps": [{"id": "pay", "agent": "peer", "text": "pay"}]}
    team.apply(
        {
            "agents": {"peer": {"card": agent.url, "guardrails": ["tone"], "price": {"call": 1}}},
            "recipes": {"screen": {"http": {"base_url": judge.url, "method": "POST", "path": "/"}}},
            "guardrails": {"tone": {"recipe": "screen", "action": "block"}},
            "workflows": {"flow": flow},
            "hosted": {"front": {"skills": ["flow"], "guardrails": ["tone"], "budget": {"cost": 1, "per": "day"}}},
        }
    )
    team.client("front").send("Hello")
    run = Run.objects.get(state="completed")
    catalog = current_catalog(team.account)
    verdicts_asked = len(judge.requests)
    assert verdicts_asked

    with CaptureQueriesContext(connection) as queries:
        [comparison] = compare_runs(team.owner, catalog, [run], {})
        test = saved_tests.test_from(team.owner, catalog, run)
        [result] = run_tests(catalog, Runnable(team.account, "flow", "workflow", flow | {"tests": [test]}), "")

    assert (comparison.verdict, result.fault) == ("same", "")
    assert (len(judge.requests), len(agent.messages)) == (verdicts_asked, 1)
    assert not [query for query in queries if query["sql"].lstrip().startswith(("INSERT", "UPDATE", "DELETE"))]
