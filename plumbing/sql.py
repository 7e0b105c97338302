"""Hand-written SQL that both databases run, on batches of rows."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import lru_cache, partial
from typing import Any, TypeVar
from uuid import UUID

import msgspec
from django.db import connection, connections, models, transaction

from plumbing.database import POSTGRES

Row = TypeVar("Row")
Batch = tuple[str, list[Any]]  # a statement, and its rows
LARGEST_ROWS = 32 * 2**20  # bytes: PostgreSQL copies a parameter several times, and refuses one of a gigabyte
BULK_ROWS = 1000  # for one `bulk_create`: PostgreSQL refuses a statement with more than 65,535 parameters
NOW = "date_part('epoch', statement_timestamp())" if POSTGRES else "((julianday('now') - 2440587.5) * 86400)"

_BINARY_FORMAT = 1
# This always holds, but makes the planner expect one row. Expecting its usual hundred, it would rather read the whole
# of a table that is still small, and go on doing so as that grows.
_EVERY_ROW = "sign(ordinality) = 1"
_column_names: dict[str, list[str]] = {}  # by statement
_encode = msgspec.json.Encoder(uuid_format="hex").encode


def locking(alias: str, *, skip: bool = False) -> str:
    """SQLite needs no row locks: its write transactions run one at a time."""
    if not POSTGRES:
        return ""
    return f"FOR UPDATE OF {alias} SKIP LOCKED" if skip else f"FOR UPDATE OF {alias}"


def in_batches(items: Sequence[Row], size: int = BULK_ROWS) -> Iterator[list[Row]]:
    """A statement can take only so many parameters."""
    for start in range(0, len(items), size):
        yield list(items[start : start + size])


def lock_name(name: str) -> None:
    """Make other transactions that lock the same name wait for this one. On SQLite they wait anyway."""
    if POSTGRES:
        execute("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", name)


def rows_of(model: type[models.Model], columns: str, **others: str) -> str:
    """A table `t` made of a list of dicts or structs, so that one prepared statement serves a batch of any size.

    Its columns are typed as in `model`; `others` gives the SQL types of more. A row's times must be in UTC.
    """
    fields = {field.column: field for field in model._meta.concrete_fields}
    types = {name: fields[name].cast_db_type(connection) for name in columns.replace(",", " ").split()} | others
    if not POSTGRES:
        picks = ", ".join(f"{_sqlite_value(name, fields.get(name))} AS {name}" for name in types)
        return f"(SELECT {picks} FROM json_each(%s)) AS t"
    declared = ", ".join(f"{name} {type}" for name, type in types.items())
    return f"""(
        SELECT *
        FROM ROWS FROM (json_to_recordset(%s::json) AS ({declared})) WITH ORDINALITY AS given
        WHERE {_EVERY_ROW}
    ) AS t"""


def _sqlite_value(name: str, field: object) -> str:
    """SQLite compares times as text, so they must be spelled as Django spells them."""
    value = f"json_extract(value, '$.{name}')"
    if isinstance(field, models.DateTimeField):
        return f"rtrim(replace({value}, 'T', ' '), 'Z')"
    return value


def insert_into(model: type[models.Model], columns: str) -> str:
    """Takes rows as its parameter. It may be followed by ON CONFLICT."""
    return f"INSERT INTO {model._meta.db_table} ({columns}) SELECT {columns} FROM {rows_of(model, columns)} WHERE true"


def _as_parameter(value: Any) -> Any:
    return _encode(value).decode() if isinstance(value, list) else value


def execute(sql: str, *params: Any) -> Sequence[tuple[Any, ...]]:
    """Run a statement, and return the rows that it gives. A list among its parameters is rows for `rows_of`."""
    values = [_as_parameter(param) for param in params]
    wrapper: Any = connections["default"]
    if POSTGRES and wrapper.is_dedicated:
        return wrapper.run_with_kept_cursor(sql, values, partial(_read_rows, sql))
    with wrapper.cursor() as cursor:
        cursor.execute(sql, values)
        return _read_rows(sql, cursor)


def _read_rows(sql: str, cursor: Any) -> Sequence[tuple[Any, ...]]:
    if sql not in _column_names:  # asking the driver each time costs more than a small statement
        _column_names[sql] = [column[0] for column in cursor.description or ()]
    return cursor.fetchall() if _column_names[sql] else []


def fetch(row_type: type[Row], sql: str, *params: Any) -> list[Row]:
    """Like `execute`, but each row comes as a `row_type`, whose fields are named as the columns are."""
    rows = execute(sql, *params)
    names = _column_names[sql]  # as `execute` has noted them
    return [row_type(**dict(zip(names, row, strict=True))) for row in rows]


def fetch_bytes(sql: str, *params: Any) -> list[bytes | None]:
    """The values of a statement's one binary column. As text, PostgreSQL would send them at twice the size."""
    with connection.cursor() as cursor:
        if POSTGRES:
            cursor.cursor.format = _BINARY_FORMAT
        cursor.execute(sql, [_as_parameter(param) for param in params])
        return [row[0] for row in cursor.fetchall()]


def write_runs(row_type: type[Row], runs: Batch, *parts: Batch) -> dict[UUID, Row]:
    """Write some runs, and those rows of the other batches whose `run_id` was written. All are stored, or none.

    The first statement decides which runs are written, and returns a row with the `id` of each. PostgreSQL takes all
    the statements as one, in one round trip and in no known order, so none may touch another's rows.
    """
    parts = tuple((sql, rows) for sql, rows in parts if rows)
    written: list[Any]
    if POSTGRES:
        params = [_as_parameter(rows) for _, rows in (runs, *parts)]
        if sum(map(len, params)) <= LARGEST_ROWS:
            written = fetch(row_type, _as_one_statement(runs[0], *(sql for sql, _ in parts)), *params)
            return {row.id: row for row in written}
        del params
    with transaction.atomic(savepoint=False):
        written = fetch(row_type, *runs)
        by_id = {as_uuid(row.id): row for row in written}
        for sql, rows in parts:
            _execute_in_pieces(sql, [row for row in rows if row.run_id in by_id])
    return by_id


@lru_cache(maxsize=256)
def _as_one_statement(runs: str, *parts: str) -> str:
    of_written_runs = f"{_EVERY_ROW} AND run_id IN (SELECT id FROM written)"
    clauses = [f"written AS ({runs})"]
    clauses += [f"part{number} AS ({sql.replace(_EVERY_ROW, of_written_runs)})" for number, sql in enumerate(parts)]
    return " ".join(f"WITH {', '.join(clauses)} SELECT * FROM written".split())


def _execute_in_pieces(sql: str, rows: list[Any]) -> None:
    parameter = _as_parameter(rows)
    if len(parameter) > LARGEST_ROWS:
        for row in rows:
            execute(sql, [row])
    elif rows:
        execute(sql, parameter)


def sql_timestamp(moment: datetime | None = None) -> str:
    """A time as a parameter of its own, in the spelling that Django gives SQLite. `moment` must be in UTC."""
    return str((moment or datetime.now(UTC)).replace(tzinfo=None))


def as_uuid(value: UUID | str) -> UUID:
    return value if isinstance(value, UUID) else UUID(value)
