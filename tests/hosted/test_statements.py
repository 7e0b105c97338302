"""What the hot paths ask of the database. A statement more is a cost on every call, so it must be added here too."""

import re
import threading
from collections import Counter

import pytest
from django.db import connection
from django.db.backends.utils import CursorWrapper

from accounts import scope
from audit import records
from audit.models import Invocation
from plumbing import sql
from plumbing.batching import reader
from plumbing.database import POSTGRES
from registry.models import Agent
from tests.harness.mcp_caller import McpCaller
from tests.harness.services import eventually
from workflows.budgets import ledger
from workflows.engine import journal, leases, worker
from workflows.models import Run
from workflows.runs import statements

NAMES = {
    text: name
    for name, text in (vars(statements) | vars(records) | vars(ledger)).items()
    if name[0] != "_" and "%s" in str(text)
}
THREADS = ("reader", "writer", "rates", "database", "claimer", "run", "budgets")  # not those of the periodic tasks
ACCEPT = Counter(REVISIONS=1, INSERT_RUNS=1, INSERT_EVENTS=1, INSERT_INVOCATIONS=1)
CHECKPOINT = Counter(UPDATE_RUNS=1, UPSERT_STEPS=1)
STATUS = Counter(INSERT_EVENTS=1, UPDATE_INBOUND=1)


@pytest.fixture
def cost(team, make_agent, monkeypatch):
    """Counts the statements of a request to a hosted agent whose configuration is in memory."""
    shouts = [{"id": f"s{n}", "recipe": "shout", "input": {"text": "a"}} for n in range(10)]
    loop = {"items": "{{ range(200) | list }}", "steps": [{"id": "one", "set": "{{ item }}"}]}
    recipes = {"echo": {"compute": "{{ input }}"}, "shout": {"python": "shout"}, "count": {"python": "count_aloud"}}
    workflows = {
        "ten": {"steps": shouts},
        "loop": {"steps": [{"id": "each", "for_each": loop}]},
        "relay": {"steps": [{"id": "call", "agent": "other", "text": "a"}]},
    }
    hosted = {name: {"skills": [name]} for name in recipes | workflows}
    team.apply(
        {"agents": {"other": {"card": make_agent().url}}, "recipes": recipes, "workflows": workflows, "hosted": hosted}
    )
    seen, execute = [], CursorWrapper._execute

    def noting(cursor, statement, params, *rest):
        if threading.current_thread().name.startswith(THREADS):
            # PostgreSQL gets several as one, each with a condition added.
            plain = " ".join(statement.replace(" AND run_id IN (SELECT id FROM written)", "").split())
            plain = re.sub(r"\$\d+", "%s", plain)
            names = [name for known, name in NAMES.items() if " ".join(known.split()) in plain]
            seen.extend((name, repr(params), scope._current.get()) for name in names or [statement])
        return execute(cursor, statement, params, *rest)

    monkeypatch.setattr(CursorWrapper, "_execute", noting)
    monkeypatch.setattr(journal._Flusher, "add", lambda *_: None)  # it commits sooner when a step is slow
    monkeypatch.setattr(worker, "SILENT_SECONDS", 3600)  # so does a slow run's status
    swept = []

    def claiming(statement, *params, **options):
        claimed = leases.claim(statement, *params, **options)
        if statement != statements.CLAIM_NAMED:
            swept.extend(str(lease.run_id) for lease in claimed)
        return claimed

    monkeypatch.setattr(worker, "claim", claiming)

    def count(agent, request=None, data=None):
        client = team.client(agent)
        first = client.send({"data": data or {}})
        eventually(lambda: not Run.objects.filter(leased=True).exists())
        seen.clear()
        task = request(client, first) if request else client.send({"data": data or {}})
        calls = Invocation.objects.filter(run_id=task["id"]).values_list("id", flat=True)
        namespace = Run.objects.get(pk=task["id"]).namespace
        marks = (task["id"].replace("-", ""), team.slug, namespace.hex, str(namespace), *(call.hex for call in calls))
        names = Counter(
            name
            for name, params, account in list(seen)
            if account == team.account.pk or any(m in params for m in marks)
        )
        # If a sweep gets there first, the run has two tasks, and each may try to claim it.
        assert names.pop("CLAIM_NAMED", 0) <= (2 if task["id"] in swept else 1)
        return names - Counter(READ_RUNS=names["RENEW"], RENEW=names["RENEW"])

    return count


def test_a_send_takes_one_transaction_to_accept_and_one_to_finish(cost):
    expected = ACCEPT + CHECKPOINT + STATUS + Counter(READ_EVENTS=1)
    assert cost("echo") == expected
    assert cost("loop") == expected


@pytest.mark.parametrize(
    ("agent", "data", "checkpoints", "more"),
    [
        ("count", {"up_to": 100}, 2, {}),
        ("ten", None, 11, {}),
        ("relay", None, 2, {"INSERT_INVOCATIONS": 1, "UPDATE_OUTBOUND": 1}),
    ],
)
def test_each_effect_takes_one_checkpoint(cost, agent, data, checkpoints, more):
    names = cost(agent, data=data)
    assert names.pop("READ_EVENTS") <= 2
    assert names == ACCEPT + STATUS + Counter(dict.fromkeys(CHECKPOINT, checkpoints)) + Counter(more)


def test_a_budget_adds_statements_only_to_a_call_that_costs(team, cost):
    unlimited = {agent: cost(agent) for agent in ("echo", "relay")}
    team.set(budget=[{"cost": 5, "tokens": 5, "per": "day"}, {"cost": 5, "per": "run"}])
    assert cost("echo") == unlimited["echo"]
    assert set(cost("relay")) == set(unlimited["relay"])

    card = Agent.objects.get().spec.card
    team.apply({"agents": {"other": {"card": card, "price": {"call": 1}}}})
    assert set(cost("relay")) - set(unlimited["relay"]) == {"INSERT_HOLDS"}  # the others do not name the run
    team.set(budget=[])
    assert set(cost("relay")) == set(unlimited["relay"])


def test_a_budget_reads_no_old_invocation(server):
    def explain(_):
        with connection.cursor() as cursor:
            day = "2001-01-01"
            params = [day, "[]", 1, day, day, day, 1, 1]
            cursor.execute(f"EXPLAIN {'' if POSTGRES else 'QUERY PLAN'} {ledger.READ_SPENDING}", params)
            return ["\n".join(row[-1] for row in cursor.fetchall())]

    assert re.findall(r"\binvocation_\w+", reader.submit(explain, None).result()) == ["invocation_spending"]


def test_reading_tasks(cost):
    assert cost("echo", lambda client, task: client.call("GetTask", {"id": task["id"]})) == Counter(
        REVISIONS=1, READ_EVENTS=1
    )
    assert cost("echo", lambda client, _: client.call("ListTasks", {"pageSize": 1})["tasks"][0]).total() == 4


@pytest.mark.parametrize(
    ("statement", "parameter", "index"),
    [
        (records.UPDATE_INBOUND, [], "invocation_run"),
        (records.UPDATE_OUTBOUND, [], "audit_invocation_(pkey|1)"),
        (statements.QUEUED, 1, "run_due"),
        (statements.CHANGED, [], "workflows_run_(pkey|1)"),
        (statements.READ_STEPS, [], "workflows_step_(pkey|1)"),
    ],
    ids=lambda value: NAMES.get(str(value), ""),
)
def test_a_statement_finds_its_rows_by_their_own_index(server, statement, parameter, index):
    def explain(_):
        with connection.cursor() as cursor:
            params = ["[]" if parameter == [] else parameter]
            cursor.execute(f"EXPLAIN {'' if POSTGRES else 'QUERY PLAN'} {statement}", params)
            return ["\n".join(row[-1] for row in cursor.fetchall())]

    searched = rf"{index} .*\n *Index Cond" if POSTGRES else rf"SEARCH .*{index}"
    assert re.search(searched, reader.submit(explain, None).result())


def test_large_rows_are_written_one_by_one(team, monkeypatch):
    steps = [{"id": "first", "set": "{{ input }}"}, {"id": "second", "set": "{{ steps.first.output }}!"}]
    team.apply({"workflows": {"twice": {"steps": steps}}})
    monkeypatch.setattr(sql, "LARGEST_ROWS", 100)
    run = team.run("twice", text="large")
    assert (run.output, team.steps(run)) == ("large!", {"first": "completed", "second": "completed"})


def test_a_call_of_a_tool_costs_what_a_send_does(cost):
    def call_tool(client, first):
        result = McpCaller(client.url.replace("/a2a/", "/mcp/"), client.key).use("echo")
        return {"id": result["_meta"]["dragoman/taskId"]}

    assert cost("echo", call_tool) == ACCEPT + CHECKPOINT + STATUS + Counter(READ_EVENTS=1)
