"""Usage and budgets through the API and the metrics."""

import csv
from datetime import timedelta

import httpx
import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from audit import retention, verification
from audit.models import SpendTally, UsageTally
from audit.usage.reports import GROUPINGS, Report, today
from plumbing.money import LARGEST_SUM
from tests.harness.usage import PRICE, add_calls
from tests.workflows.recipes.stand_in import Model

NO_TOKENS = {"input_tokens": None, "output_tokens": None}


@pytest.fixture
def calls(team):
    add_calls(team, 3, person="ada (1)")
    add_calls(team, 2, days_ago=2, caller="=globex", agent="large", cost_nanos=10**9, estimated=True)
    add_calls(team, 4, kind="agent", agent="peer", hosted="", workflow="flow", cost_nanos=None, **NO_TOKENS)
    add_calls(team, kind="http", agent="rest", cost_nanos=None, **NO_TOKENS)
    add_calls(team, direction="inbound", kind="agent", cost_nanos=None, **NO_TOKENS)


def grouped(api, group_by, **query):
    rows = api.ok("GET", "usage/", params={"group_by": group_by} | query)["results"]
    return [(*(row[name] for name in group_by.split(",")), row["calls"], row["cost"]) for row in rows]


def test_each_grouping_adds_up_to_the_total(api, calls):
    [total] = api.ok("GET", "usage/")["results"]
    assert total == {
        "calls": 9,
        "input_tokens": 500,
        "output_tokens": 50,
        "cost": "2.3",
        "estimated_calls": 2,
        "unpriced_calls": 4,
    }
    assert grouped(api, "caller") == [("=globex", 2, "2"), ("acme", 7, "0.3")]
    assert grouped(api, "person") == [(None, 6, "2"), ("ada (1)", 3, "0.3")]
    assert grouped(api, "agent") == [(None, 5, "2.3"), ("peer", 4, "0")]
    assert grouped(api, "model") == [("large", 2, "2"), ("default", 3, "0.3"), (None, 4, "0")]
    assert grouped(api, "hosted,workflow") == [("desk", "think", 5, "2.3"), (None, "flow", 4, "0")]
    assert grouped(api, "day") == [(str(today() - timedelta(days=2)), 2, "2"), (str(today()), 7, "0.3")]


def test_filters(api, calls):
    assert grouped(api, "caller", since=today()) == [("acme", 7, "0.3")]
    assert grouped(api, "caller", until=today() - timedelta(days=2)) == [("=globex", 2, "2")]
    assert grouped(api, "model", person="ada (1)") == [("default", 3, "0.3")]
    assert grouped(api, "caller", model="peer") == []


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("group_by=modle", "Did you mean 'model'?"),
        ("since=yesterday", "YYYY-MM-DD"),
        ("since=2026-02-02&until=2026-02-01", "ends before it begins"),
        ("groupby=day", "Did you mean 'group_by'?"),
    ],
)
def test_a_bad_query_is_refused(api, query, message):
    assert message in api.refused(400, "GET", f"usage/?{query}")["message"]


def test_the_export_is_safe_in_a_spreadsheet(api, calls):
    rows = list(csv.DictReader(api.get("usage/export/?group_by=caller").text.splitlines()))
    assert [(row["caller"], row["cost"]) for row in rows] == [("'=globex", "2"), ("acme", "0.3")]


def test_usage_outlives_a_purge_and_reads_no_invocation(team, api, calls):
    retention.purge_payloads(team.account, timezone.now())
    with CaptureQueriesContext(connection) as queries:
        totals = {sum(row["calls"] for row in Report().rows([grouping])) for grouping in GROUPINGS}
    assert totals == {9}
    assert not any("audit_invocation" in query["sql"] for query in queries)


def test_no_sum_can_stop_the_seal(team):
    add_calls(team)
    for model in (UsageTally, SpendTally):
        model.objects.update(cost_nanos=LARGEST_SUM)
    add_calls(team)
    assert set(UsageTally.objects.values_list("calls", "cost_nanos")) == {(2, LARGEST_SUM)}
    assert verification.verify(team.account).intact


def test_the_metrics_have_the_same(team, calls, settings):
    settings.METRICS_TOKEN = "a token for the metrics"
    text = httpx.get(
        f"{team.url}/metrics", headers={"Authorization": "Bearer a token for the metrics"}, trust_env=False
    ).text
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    labels = {"account": team.slug, "hosted": "desk", "caller": "=globex", "workflow": "think", "kind": "model"}
    assert {sample.name: sample.value for sample in samples if sample.labels == labels | {"target": "large"}} == {
        "dragoman_usage_calls_total": 2,
        "dragoman_usage_estimated_calls_total": 2,
        "dragoman_usage_unpriced_calls_total": 0,
        "dragoman_usage_input_tokens_total": 200,
        "dragoman_usage_output_tokens_total": 20,
        "dragoman_usage_cost_total": 2,
    }


def test_a_run_and_its_calls_show_their_cost(team, api, closing):
    model = closing(Model("Hello."))
    team.apply({"models": {"default": model.entry | {"price": PRICE}}, "recipes": {"think": {"prompt": {}}}})
    run = api.ok("POST", "runs/?wait=30", {"name": "think", "text": "Hi"})
    assert (run["usage"]["input_tokens"], run["usage"]["cost"]) == (11, "0.0000775")
    [call] = api.ok("GET", "invocations/?kind=model")["results"]
    assert (call["cost"], call["cost_nanos"]) == ("0.0000775", 77_500)
    assert api.ok("GET", "models/default/")["definition"]["price"] == PRICE


def test_the_accounts_budget_is_set_and_listed(api, calls):
    budget = [{"cost": 1, "per": "day"}, {"tokens": 50, "per": "run"}]
    daily, ceiling = api.ok("PUT", "account/budget/", {"budget": budget})["results"]
    assert (daily["limit"], daily["spent"], daily["percent"]) == ("1", "0.3", 30)
    assert daily["resets_at"] == f"{today() + timedelta(days=1)}T00:00:00Z"
    assert (ceiling["per"], ceiling["unit"], ceiling["limit"], ceiling["spent"]) == ("run", "tokens", "50", None)
    api.ok("PUT", "account/budget/", {"budget": None})
    assert api.ok("GET", "budgets/")["results"] == []
