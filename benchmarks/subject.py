"""Dragoman as the benchmarks run it: real processes, synchronous commits, keys, rate limits and audit."""

import time
from functools import cache
from typing import Any

import psutil
import psycopg

from benchmarks.load import Target
from benchmarks.processes import Peak, cpu_seconds, megabytes, usage
from tests.harness.services import Postgres, eventually
from tests.harness.stack import Stack

ACCOUNT = "bench"
CAP_MEGABYTES = 600  # of growth in a process's data, where new threads' stacks count in full
CALLERS = {"default": {"rate_limit": "100000000/m"}}
RECIPES = {
    "echo": {"compute": "{{ input }}"},
    "count": {"python": "count"},
    "add_one": {"python": "add_one"},
    "stream_random_text": {"python": "stream_random_text"},
}


@cache
def postgres() -> Postgres:
    """One server for Dragoman and for every peer, each with a database of its own."""
    return Postgres(durable=True)


class Dragoman(Stack):
    """An installation with one worker and one account."""

    def __init__(self, kind: str = "production", agents: Any = None, web_processes: int = 1, **workflows: Any) -> None:
        super().__init__(kind, postgres(), PYTHON_RECIPES="benchmarks.functions=*")
        self.add_account(ACCOUNT, agents, **workflows)
        if kind == "production":
            self.add_worker()
        self.add_web("--workers", web_processes)

    def add_account(self, account: str, agents: Any = None, **workflows: Any) -> None:
        """Each recipe and workflow becomes the only skill of a hosted agent of the same name."""
        self.run("account", "create", account, "--allow-network", "127.0.0.1/32")
        hosted = {name: {"skills": [name], "callers": CALLERS} for name in RECIPES | workflows}
        self.apply(account, {"agents": agents, "recipes": RECIPES, "workflows": workflows, "hosted": hosted})

    def add_gateways(self, agents: dict[str, Target]) -> None:
        """Register each agent, and publish a gateway of the same name."""
        registered = {name: {"card": agent.url} for name, agent in agents.items()}
        hosted = {name: {"agent": name, "callers": CALLERS} for name in agents}
        self.apply(ACCOUNT, {"agents": registered, "hosted": hosted})

    def target(self, agent: str, account: str = ACCOUNT) -> Target:
        key = self.run("key", "create", agent, "--account", account, "--caller", "default")
        return Target(f"{self.url}/a2a/{account}/{agent}", {"X-API-Key": key})

    def owner_token(self) -> str:
        return self.run("token", "create", "--account", ACCOUNT, "--role", "owner")

    def sql(self, statement: str) -> Any:
        return sql(self.env["DATABASE_URL"], statement)

    def memory(self) -> Peak:
        return Peak(lambda: megabytes(self.webs[0]) + megabytes(self.workers[0]), 0.01)

    def cap_memory(self) -> None:
        for process in map(usage, (*self.webs, *self.workers)):
            cap = process.memory_info().data + CAP_MEGABYTES * 10**6
            process.rlimit(psutil.RLIMIT_DATA, (cap, cap))

    def cpu_seconds(self) -> dict[str, float]:
        """The processor time that each part has used so far. "load" is the benchmark's own process."""
        return {
            "web": cpu_seconds(self.webs[0]),
            "worker": cpu_seconds(self.workers[0]),
            "PostgreSQL": cpu_seconds(self.postgres.process),
            "Redis": cpu_seconds(self.redis.process),
            "load": time.process_time(),
        }

    def wait_until_idle(self) -> None:
        """Wait until no run is leased or due, and check the audit trail's seal."""
        busy = "SELECT count(*) FROM workflows_run WHERE leased OR due_at < date_part('epoch', now())"
        eventually(lambda: not self.sql(busy), 300)
        self.run("audit", "verify", "--account", ACCOUNT)

    def compact(self) -> None:
        """Free the space of dead rows, which PostgreSQL would otherwise reuse later."""
        self.sql("VACUUM FULL")

    def stored_bytes(self) -> int:
        """The size of the whole database and the data folder."""
        folder_bytes = sum(path.stat().st_size for path in self.home.rglob("*") if path.is_file())
        return self.sql("SELECT pg_database_size(current_database())") + folder_bytes

    def connections(self) -> int:
        others = "datname = current_database() AND pid <> pg_backend_pid() AND backend_type = 'client backend'"
        return self.sql(f"SELECT count(*) FROM pg_stat_activity WHERE {others}")


def sql(url: str, statement: str) -> Any:
    """Run a statement, and give its first value if it has one."""
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchone()[0] if cursor.description else None


def copy_rows(url: str, table: str, times: int, **changes: str) -> None:
    """Copy a table's rows, which is quicker than real calls. `changes` are SQL, in which `n` numbers the copies."""
    columns = sql(
        url, f"SELECT array_agg(column_name::text) FROM information_schema.columns WHERE table_name = '{table}'"
    )
    values = ", ".join(changes.get(column, f'"{column}"') for column in columns)
    names = ", ".join(f'"{column}"' for column in columns)
    sql(url, f"INSERT INTO {table} ({names}) SELECT {values} FROM {table}, generate_series(1, {times}) n")
    sql(url, f"VACUUM ANALYZE {table}")
