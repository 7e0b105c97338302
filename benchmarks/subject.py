"""Dragoman as the benchmarks run it: real processes, synchronous commits, keys, rate limits and audit."""

import threading
import time
from collections.abc import Callable
from functools import cache
from typing import Any, Self

import psutil
import psycopg

from benchmarks.load import Target
from tests.harness.services import Postgres, Process
from tests.harness.stack import Stack

ACCOUNT = "bench"
RECIPES = {"echo": {"compute": "{{ input }}"}, "count": {"python": "count"}, "add_one": {"python": "add_one"}}


@cache
def postgres() -> Postgres:
    """One server for us and for every peer, each with a database of its own."""
    return Postgres(durable=True)


class Dragoman(Stack):
    """One worker. Each recipe and workflow is the only skill of a hosted agent of its name."""

    def __init__(self, kind: str = "production", agents: Any = None, web_processes: int = 1, **workflows: Any) -> None:
        super().__init__(kind, postgres(), PYTHON_RECIPES="benchmarks.functions=*")
        self.run("account", "create", ACCOUNT, "--allow-network", "127.0.0.1/32")
        callers = {"default": {"rate_limit": "100000000/m"}}
        hosted = {name: {"skills": [name], "callers": callers} for name in RECIPES | workflows}
        self.apply(ACCOUNT, {"agents": agents, "recipes": RECIPES, "workflows": workflows, "hosted": hosted})
        if kind == "production":
            self.add_worker()
        self.add_web("--workers", web_processes)

    def target(self, agent: str) -> Target:
        key = self.run("key", "create", agent, "--account", ACCOUNT, "--caller", "default")
        return Target(f"{self.url}/a2a/{ACCOUNT}/{agent}", {"X-API-Key": key})

    def sql(self, statement: str) -> Any:
        return sql(self.env["DATABASE_URL"], statement)

    def memory(self) -> "Peak":
        return Peak(lambda: megabytes(self.webs[0]) + megabytes(self.workers[0]), 0.01)

    def connections(self) -> int:
        others = "datname = current_database() AND pid <> pg_backend_pid() AND backend_type = 'client backend'"
        return self.sql(f"SELECT count(*) FROM pg_stat_activity WHERE {others}")


def sql(url: str, statement: str) -> Any:
    """The first value that a statement gives, if any."""
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchone()[0] if cursor.description else None


def multiply(url: str, table: str, where: str, times: int, **changes: str) -> None:
    """Copy rows, so as not to wait for so many real calls. `changes` are SQL, in which `n` numbers the copies."""
    columns = sql(
        url, f"SELECT array_agg(column_name::text) FROM information_schema.columns WHERE table_name = '{table}'"
    )
    values = ", ".join(changes.get(column, f'"{column}"') for column in columns)
    names = ", ".join(f'"{column}"' for column in columns)
    sql(url, f"INSERT INTO {table} ({names}) SELECT {values} FROM {table}, generate_series(1, {times}) n WHERE {where}")
    sql(url, f"VACUUM ANALYZE {table}")


def usage(process: Process) -> psutil.Process:
    return psutil.Process(process.popen.pid)


def megabytes(process: Process) -> float:
    return usage(process).memory_info().rss / 1e6


def cpu_seconds(process: Process) -> float:
    return sum(usage(process).cpu_times()[:2])


class Peak:
    """The most that `read` gives while the block runs."""

    def __init__(self, read: Callable[[], float], every: float = 0.1) -> None:
        self.read, self.every, self.over = read, every, threading.Event()
        self.watcher = threading.Thread(target=self._watch)

    def __enter__(self) -> Self:
        self.first = self.most = self.read()
        self.started = time.perf_counter()
        self.watcher.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.seconds = time.perf_counter() - self.started
        self.over.set()
        self.watcher.join()
        self.added = max(self.most, self.read()) - self.first

    def _watch(self) -> None:
        while not self.over.wait(self.every):
            self.most = max(self.most, self.read())
