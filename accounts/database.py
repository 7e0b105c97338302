"""Hand-written SQL that both databases run, and who holds a connection when."""

import asyncio
import gc
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from datetime import UTC, datetime
from typing import Any, TypeVar
from uuid import UUID

import msgspec
from django.db import DataError, InterfaceError, OperationalError, connection, connections, models, transaction
from django.db.backends.signals import connection_created
from django.dispatch import receiver

T = TypeVar("T")
Batch = tuple[str, list[Any]]  # a statement, and its rows
DATABASE_AWAY = (OperationalError, InterfaceError)
LARGEST_ROWS = 32 * 2**20  # bytes: PostgreSQL copies a parameter several times, and refuses one of a gigabyte

POSTGRES = connection.vendor == "postgresql"
NOW = "date_part('epoch', statement_timestamp())" if POSTGRES else "((julianday('now') - 2440587.5) * 86400)"

_encode = msgspec.json.Encoder(uuid_format="hex").encode
_threads = ThreadPoolExecutor(8, "database")
_written = 0


def locking(alias: str, *, skip: bool = False) -> str:
    """SQLite needs no row locks: its write transactions run one at a time."""
    return f"FOR UPDATE OF {alias}{' SKIP LOCKED' if skip else ''}" if POSTGRES else ""


def rows_of(model: type[models.Model], columns: str, **others: str) -> str:
    """A table `t` made of one JSON parameter, so that a single prepared statement serves a batch of any size.

    Its columns are typed as in `model`; `others` gives the SQL types of more.
    """
    fields = {field.column: field for field in model._meta.concrete_fields}
    types = {name: fields[name].cast_db_type(connection) for name in columns.replace(",", " ").split()} | others
    if POSTGRES:
        # The condition always holds, but makes the planner expect one row. Expecting its usual hundred, it would
        # rather read the whole of a table that is still small, and go on doing so as that grows.
        rows = f"json_to_recordset(%s::json) AS ({', '.join(f'{name} {type}' for name, type in types.items())})"
        return f"(SELECT * FROM ROWS FROM ({rows}) WITH ORDINALITY AS j WHERE sign(ordinality) = 1) AS t"
    picks = ", ".join(f"json_extract(value, '$.{name}') AS {name}" for name in types)
    return f"(SELECT {picks} FROM json_each(%s)) AS t"


def insert_into(model: type[models.Model], columns: str) -> str:
    """Takes rows as its parameter. It may be followed by ON CONFLICT."""
    return f"INSERT INTO {model._meta.db_table} ({columns}) SELECT {columns} FROM {rows_of(model, columns)} WHERE true"


def execute(sql: str, *params: Any) -> Sequence[tuple[Any, ...]]:
    """Run a statement. A list among its parameters is rows for `rows_of`."""
    with connection.cursor() as cursor:
        cursor.execute(sql, [_encode(param).decode() if isinstance(param, list) else param for param in params])
        return cursor.fetchall() if "RETURNING" in sql or sql.startswith("SELECT") else []


def write(*batches: Batch) -> None:
    """Run statements, all or none, each on its rows if it has any.

    PostgreSQL takes them as one, in which only the first has a known place. So none may touch another's rows.
    """
    given, size = _encoded(batches)
    if POSTGRES and len(given) > 1 and size <= LARGEST_ROWS:
        first, *others = given
        execute(
            f"WITH {', '.join(f'w{n} AS ({sql})' for n, sql in enumerate(others))} {first}",
            *map(given.get, (*others, first)),
        )
    elif given:
        with transaction.atomic(savepoint=False):
            for sql, rows in batches:
                for part in [given[sql]] if 0 < len(given.get(sql, "")) <= LARGEST_ROWS else ([row] for row in rows):
                    execute(sql, part)


def insert_new(parents: Batch, link: str, *children: Batch) -> set[UUID]:
    """Insert the parents whose ids are not taken, and give those ids. A child goes in only if its `link` is one.

    The statements are as `insert_into` makes them. All are run or none.
    """
    insert = f"{parents[0]} ON CONFLICT DO NOTHING RETURNING id"
    if POSTGRES:
        given, size = _encoded([parents, *children])
        if size <= LARGEST_ROWS:
            others = [f", w{n} AS ({sql} AND {link} IN (TABLE new))" for n, sql in enumerate(list(given)[1:])]
            return {row[0] for row in execute(f"WITH new AS ({insert}){''.join(others)} TABLE new", *given.values())}
        del given
    with transaction.atomic(savepoint=False):
        new = {as_uuid(row[0]) for row in execute(insert, parents[1])}
        write(*((sql, [row for row in rows if getattr(row, link) in new]) for sql, rows in children))
    return new


def _encoded(batches: Sequence[Batch]) -> tuple[dict[str, str], int]:
    """The parameter of each statement that has rows, and the size of them all."""
    global _written
    given = {sql: _encode(rows).decode() for sql, rows in batches if rows}
    _written += (size := sum(map(len, given.values())))
    # The collector counts objects, not bytes, so it would leave earlier calls' large payloads in their cycles.
    if _written > LARGEST_ROWS:
        _written = 0
        gc.collect()
    return given, size


def stamp(moment: datetime | None = None) -> str:
    """A time for a row, in the spelling that Django gives SQLite."""
    return str((moment or datetime.now(UTC)).replace(tzinfo=None))


def as_uuid(value: UUID | str) -> UUID:
    return value if isinstance(value, UUID) else UUID(value)


def release() -> None:
    """Give this thread's connection back to the pool, before a wait."""
    if POSTGRES and connection.connection and not connection.in_atomic_block and connection.pool:  # type: ignore[attr-defined]
        connection.close()


@contextmanager
def borrowed() -> Iterator[None]:
    """Around ORM work in a thread that lives on."""
    try:
        yield
    finally:
        release()


async def in_thread(function: Callable[..., T], *args: Any) -> T:
    """Run ORM work for async code, which then holds neither a thread nor a connection."""
    work = borrowed()(function)
    return await asyncio.get_running_loop().run_in_executor(_threads, copy_context().run, work, *args)


def dedicate() -> None:
    """Give this thread a connection of its own, outside the pool, tuned for the hot statements."""
    if POSTGRES:
        shared = connection.settings_dict
        options = {name: value for name, value in shared["OPTIONS"].items() if name != "pool"}
        # A prepared plan outlives the days when its table was small, so it must use the indexes from the start.
        # The timeout frees the rows that a frozen process has locked.
        tuning = (
            "-c enable_seqscan=off -c enable_bitmapscan=off -c enable_hashjoin=off -c enable_mergejoin=off -c jit=off "
            "-c plan_cache_mode=force_generic_plan -c idle_in_transaction_session_timeout=10s"
        )
        options |= {"prepare_threshold": 0, "options": f"{options.get('options', '')} {tuning}"}
        connections["default"] = type(connections["default"])(
            shared | {"OPTIONS": options, "CONN_HEALTH_CHECKS": False}
        )


def _blame_the_data(execute: Callable[..., Any], *statement: Any) -> Any:
    """A value that passes one of PostgreSQL's own limits would be taken for an outage, and be tried without end."""
    try:
        return execute(*statement)
    except OperationalError as error:
        if (getattr(error.__cause__, "sqlstate", None) or "").startswith("54"):
            raise DataError(*error.args) from error
        raise


@receiver(connection_created)
def _tell_errors_apart(connection: Any, **_: Any) -> None:
    if POSTGRES and _blame_the_data not in connection.execute_wrappers:
        connection.execute_wrappers.insert(0, _blame_the_data)


@receiver(connection_created)
def _compress_quickly(connection: Any, **_: Any) -> None:
    """PostgreSQL's default method takes longer over a large payload than all the rest of its call."""
    if POSTGRES and not connection.pool:
        connection.connection.execute(
            "SELECT set_config(name, 'lz4', false) FROM pg_settings "
            "WHERE name = 'default_toast_compression' AND 'lz4' = ANY(enumvals)"
        )
