"""What people and pipelines wait for: pages, the API, commands, and the embedded default."""

import statistics
import subprocess
import time
from collections.abc import Callable
from functools import partial

import httpx
import psutil

from benchmarks import peers, work
from benchmarks.load import CALLERS, measure, measure_warm, once
from benchmarks.processes import Peak
from benchmarks.report import Report
from benchmarks.subject import ACCOUNT, Dragoman, copy_rows

EMAIL = "owner@example.com"
PASSWORD = "a password for the benchmark"
# These filters match one record in a hundred, a single record, or none. An index by time alone would serve them worst.
FILTERS = [
    "",
    "direction=outbound",
    "status=failed",
    "status=canceled",
    "agent=agent7",
    "caller=caller7",
    "kind=model",
    "task=task7",
    "run=8f14e45f-ceea-167a-5a36-dedd4bea2543",
    "since=2001-01-01",
    "until=2001-01-01",
]
USAGE_ROWS = 9000  # a hundred callers who each use three models on every day of a month
PAGES_OF_RECORDS = {
    "The home page": ["/admin/"],
    "The audit list": [f"/admin/audit/invocation/?{query}" for query in FILTERS],
    "Usage": ["/admin/audit/usagetally/", *(f"/api/v1/usage/?group_by={name}" for name in ("caller", "model", "day"))],
    "The API's invocations": [f"/api/v1/invocations/?{query}" for query in FILTERS],
}


def _median_ms(action: Callable[[], object], times: int = 15) -> float:
    seconds = []
    for _ in range(times + 1):
        started = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds[1:]) * 1000


def _owner_client(dragoman: Dragoman) -> httpx.Client:
    """A client with an owner's session and token, which raises an error for a failed request."""
    dragoman.run("member", "add", EMAIL, "--account", ACCOUNT, "--role", "owner", "--password-stdin", stdin=PASSWORD)
    token = dragoman.owner_token()
    http = httpx.Client(
        base_url=dragoman.url, headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=60
    )
    http.get("/admin/login/")
    form = {"username": EMAIL, "password": PASSWORD, "csrfmiddlewaretoken": http.cookies["csrftoken"]}
    assert http.post("/admin/login/", data=form).is_redirect
    http.event_hooks = {"response": [httpx.Response.raise_for_status]}
    return http


def _add_records(dragoman: Dragoman, count: int) -> None:
    """Add sealed records, spread over a month, with the hourly tallies of that month."""
    once(dragoman.target("echo"), work.echo)
    time.sleep(1)
    dragoman.run("audit", "verify", "--account", ACCOUNT)
    one_in_a_hundred = "CASE WHEN mod(n, 100) = 0 THEN '{}' ELSE {} END".format
    earlier = f"- n * interval '30 days' / {count}"
    columns = {
        "id": "gen_random_uuid()",
        "run_id": "md5(n::text)::uuid",
        "task_id": "'task' || n",
        "trace_id": "md5(n::text)",
        "agent": "'agent' || mod(n, 100)",
        "caller": "'caller' || mod(n, 97)",
        "direction": one_in_a_hundred("outbound", "direction"),
        "status": one_in_a_hundred("failed", "status"),
        "started_at": f"started_at {earlier}",
        "ended_at": f"ended_at {earlier}",
    }
    copy_rows(dragoman.env["DATABASE_URL"], "audit_invocation", count - 1, **columns)
    hours = {"id": "id + n", "hour": "hour - n * interval '1 hour'", "calls": str(count // 720)}
    copy_rows(dragoman.env["DATABASE_URL"], "audit_tally", 720, **hours)
    figures = f"{count // USAGE_ROWS}, 0, 0, {count}, {count}, {count}"
    dragoman.sql(f"""
        INSERT INTO audit_usagetally (
            account_id, grain, day, hosted, caller, person, workflow, kind, target,
            calls, estimated_calls, unpriced_calls, input_tokens, output_tokens, cost_nanos
        )
        SELECT id, 'day', current_date - mod(n, 30), 'echo', 'caller' || n / 90, '', 'echo', 'model',
            'model' || mod(n / 30, 3), {figures}
        FROM accounts_account, generate_series(0, {USAGE_ROWS - 1}) n
    """)


def _export(dragoman: Dragoman, count: int) -> Peak:
    """Export the audit trail, and give the time and memory that the command took."""
    command = dragoman.command("audit", "export", "--account", ACCOUNT, "--since", "2001-01-01")
    with subprocess.Popen(command, env=dragoman.env, stdout=subprocess.PIPE) as export:
        process = psutil.Process(export.pid)
        with Peak(lambda: process.memory_info().rss / 1e6) as memory:
            assert sum(1 for _ in export.stdout) == count
    return memory


def records(report: Report) -> None:
    """Pages over a million audit records, beside the same over ten thousand."""
    with Dragoman() as few, Dragoman() as many:
        _add_records(few, 10_000)
        _add_records(many, 1_000_000)
        few_client = _owner_client(few)
        many_client = _owner_client(many)
        for title, paths in PAGES_OF_RECORDS.items():
            few_ms = {path: _median_ms(partial(few_client.get, path)) for path in paths}
            many_ms = {path: _median_ms(partial(many_client.get, path)) for path in paths}
            ratios = {path: many_ms[path] / few_ms[path] for path in paths}
            worst = max(ratios, key=ratios.get)
            figures = f"at worst {few_ms[worst]:.0f} to {many_ms[worst]:.0f} ms ({ratios[worst]:.2f}x), {worst}"
            report.check(title, figures, ratios[worst] < 2)
        small = _export(few, 10_000)
        large = _export(many, 1_000_000)
        figures = f"{small.highest:.0f} to {large.highest:.0f} MB, {1_000_000 / large.seconds:.0f} records/s"
        report.check("Export", figures, large.highest < 1.2 * small.highest)


def embedded(report: Report) -> None:
    """The embedded default: one process on SQLite."""
    with peers.trivial_agent() as agent:
        workflows = {"relay": work.RELAY, "ten": work.adding(10)}
        with Dragoman("embedded", {"trivial": {"card": agent.url}}, **workflows) as dragoman:
            for title, name, job in (
                ("Blocking send", "echo", work.echo),
                ("Streamed task of 100 chunks", "count", work.stream),
                ("Relayed call", "relay", work.echo),
                ("Workflow of ten steps", "ten", work.add_ten),
            ):
                target = dragoman.target(name)
                many = measure_warm(target, job, CALLERS, report.turn_seconds)
                one = measure_warm(target, job, 1, report.turn_seconds)
                report.show(title, f"{many.rate:.0f}/s with 32 callers, median {one.median_ms:.1f} ms with 1")


def pages(report: Report) -> None:
    """The admin's pages and the API, on the production stack."""
    with Dragoman(ten=work.adding(10), long=work.adding(500)) as dragoman:
        measure(dragoman.target("ten"), work.add_ten, 8, 2)
        client = _owner_client(dragoman)
        paths = {"Home": "/admin/", "Runs": "/admin/workflows/run/"}
        for name, steps in (("ten", 10), ("long", 500)):
            run = client.post("/api/v1/runs/?wait=60", json={"name": name, "input": {"number": 0}}).json()
            assert run["output"] == steps
            pk = dragoman.sql(f"SELECT id FROM workflows_definition WHERE name = '{name}'")
            paths[f"A run of {steps} steps"] = f"/admin/workflows/run/{run['id']}/change/"
            paths[f"The editor with {steps} steps"] = f"/admin/workflows/workflow/{pk}/change/"
        paths |= {"Audit": "/admin/audit/invocation/", "API: a page of runs": "/api/v1/runs/"}
        for title, path in paths.items():
            report.show(title, f"{_median_ms(partial(client.get, path)):.0f} ms")
        start = partial(client.post, "/api/v1/runs/?wait=30", json={"name": "echo", "input": "hello"})
        report.show("API: start a run and wait for it", f"{_median_ms(start):.0f} ms")


def commands(report: Report) -> None:
    """Commands from start to exit, on the embedded default."""
    with Dragoman("embedded") as dragoman:
        remote = {"DRAGOMAN_URL": dragoman.url, "DRAGOMAN_TOKEN": dragoman.owner_token()}
        run = ("run", "echo", "--text", "hello")
        actions = {
            "--help": partial(dragoman.run, "--help"),
            "export": partial(dragoman.run, "export", "--account", ACCOUNT),
            "run": partial(dragoman.run, *run, "--account", ACCOUNT),
            "run, through the API": partial(dragoman.run, *run, **remote),
            "serve, until it listens": lambda: dragoman.add_web().kill(),
        }
        for title, action in actions.items():
            report.show(title, f"{_median_ms(action, report.rounds):.0f} ms")
