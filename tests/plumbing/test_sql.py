"""Batches: what they carry, whom a refused row fails, and what PostgreSQL logs of it."""

import secrets
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from random import Random
from uuid import UUID, uuid4

import pytest
from django.db import DataError, IntegrityError, connection, transaction
from msgspec import Struct

from plumbing import sql
from plumbing.batching import reader
from plumbing.database import release_connection
from plumbing.sql import execute, rows_of
from protocol.types import Message, Part
from tests.harness import services
from workflows.models import Event, Step
from workflows.runs import actions, events
from workflows.runs.intake import PendingRun, insert_runs


@pytest.mark.postgresql
def test_a_value_past_a_limit_of_the_database_fails_alone_in_its_batch(server):
    def store(keys):
        execute("CREATE TEMPORARY TABLE IF NOT EXISTS keys (key text PRIMARY KEY)")
        execute(f"INSERT INTO keys SELECT key FROM {rows_of(Event, '', key='text')}", [{"key": key} for key in keys])

    gathered = threading.Event()
    reader.submit(lambda _: [gathered.wait(10)], None)
    bad, good = reader.submit(store, secrets.token_hex(5000)), reader.submit(store, "short")
    gathered.set()
    assert (type(bad.exception()), good.exception()) == (DataError, None)


@pytest.mark.postgresql
def test_a_statement_that_fails_is_logged_without_its_values(team):
    team.apply({"recipes": {"echo": {"compute": "{{ input }}"}}})
    event = Event.objects.get(run=team.run("echo", text=(private := secrets.token_hex())).pk, number=1)
    with pytest.raises(IntegrityError):
        event.save(force_insert=True)
    log = services.shared_postgres().process.output
    assert (str(event.run_id) in log, private in log) == (True, False)


@pytest.mark.parametrize("largest", [sql.LARGEST_ROWS, 100])
def test_of_runs_with_one_id_only_the_first_is_stored(team, monkeypatch, largest):
    team.apply({"recipes": {"echo": {"compute": "{{ input }}"}}})
    monkeypatch.setattr(sql, "LARGEST_ROWS", largest)

    def intake(text, like=None):
        message = Message("user", [Part(text=text)])
        return PendingRun(
            actions.current_catalog(team.account), message, name="echo", caller="", run_id=like and like.run.id
        )

    old, new = intake("old"), intake("new")
    assert insert_runs([old]) == [True]
    assert insert_runs([intake("copy", old), new, intake("copy", new)]) == [False, True, False]
    stored = [
        events.read(each.payloads, Event.objects.get(run=each.run.id, number=1).entries)[0] for each in (old, new)
    ]
    assert [entry.message.parts[0].text for entry in stored] == ["old", "new"]


def test_payloads_of_any_length_and_script_keep_their_places_in_a_batch(server):
    random = Random(1)

    def text():
        length = random.choice([None, 0, 1, 5, 30_000])
        return None if length is None else "".join(random.choices('a"\\\né日😀', k=length))

    rows = [{"attempt": n, "input": text(), "outcome": text()} for n in range(40)]
    found = execute(
        f"SELECT attempt, input, outcome FROM {rows_of(Step, 'attempt, input, outcome')} ORDER BY attempt", rows
    )
    assert found == [tuple(row.values()) for row in rows]


class Row(Struct):
    id: UUID
    attempt: int = 0
    run_id: UUID | None = None


@pytest.fixture
def make_table(server):
    """Makes a table of `Row`, and gives its name and the statement that inserts into it."""
    names = []

    def make():
        name = f"rows_{secrets.token_hex(4)}"
        names.append(name)
        execute(f"CREATE TABLE {name} (id {'uuid' if sql.POSTGRES else 'text'} PRIMARY KEY, attempt integer)")
        given = rows_of(Step, "attempt, run_id", id="uuid")
        return name, f"INSERT INTO {name} SELECT id, attempt FROM {given} WHERE true"

    yield make
    for name in names:
        execute(f"DROP TABLE {name}")


@pytest.mark.parametrize("largest", [sql.LARGEST_ROWS, 10])
def test_only_the_parts_of_written_runs_are_written(make_table, monkeypatch, largest):
    monkeypatch.setattr(sql, "LARGEST_ROWS", largest)
    _, insert = make_table()
    insert_run = f"{insert} ON CONFLICT DO NOTHING RETURNING id"
    parts, insert_part = make_table()
    old, new = Row(uuid4()), Row(uuid4())
    assert sql.write_runs(Row, (insert_run, [old])).keys() == {old.id}
    first = [Row(uuid4(), 1, old.id), Row(uuid4(), 2, new.id)]
    batches = [(insert_part, first), (insert_part, []), (insert_part, [Row(uuid4(), 3, new.id)])]
    assert sql.write_runs(Row, (insert_run, [old, new]), *batches).keys() == {new.id}
    assert execute(f"SELECT attempt FROM {parts} ORDER BY attempt") == [(2,), (3,)]


@pytest.mark.parametrize(
    "statement", ["WITH one AS (SELECT 7 AS n) SELECT n FROM one", "\n  SELECT 7", "select 7", "VALUES (7)"]
)
def test_a_statement_gives_its_rows_however_it_begins(server, statement):
    assert execute(statement) == [(7,)]


@pytest.mark.postgresql
def test_a_kept_cursor_gives_fresh_rows_after_an_error_and_on_a_new_connection(server):
    def divide(divisors):
        return [execute("SELECT 12 / %s", divisor) for divisor in divisors]

    assert [reader.call(divide, divisor) for divisor in (2, 3, 70_000)] == [[(6,)], [(4,)], [(0,)]]
    with pytest.raises(DataError):
        reader.call(divide, 0)
    assert reader.call(divide, 4) == [(3,)]
    reader.call(lambda _: connection.close(), None)
    assert reader.call(divide, 6) == [(2,)]


@pytest.mark.postgresql
def test_a_large_parameter_is_not_held_after_its_statement(server):
    def measure(sizes):
        return [execute("SELECT length(%s)", "x" * size) for size in sizes]

    tracemalloc.start()
    try:
        assert reader.call(measure, 2**24) == [(2**24,)]
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 2**23


def test_a_statement_that_gives_no_rows_may_mention_returning(make_table):
    table, _ = make_table()
    assert execute(f"DELETE FROM {table} WHERE 'RETURNING' = 'no'") == []


@pytest.mark.parametrize(
    ("microsecond", "spelling"),
    [(0, "2026-03-04 05:06:07"), (120, "2026-03-04 05:06:07.000120"), (500_000, "2026-03-04 05:06:07.500000")],
)
def test_a_time_is_spelled_as_django_spells_it_for_sqlite(microsecond, spelling):
    assert sql.sql_timestamp(datetime(2026, 3, 4, 5, 6, 7, microsecond, UTC)) == spelling


@pytest.mark.parametrize("microsecond", [0, 120, 500_000])
def test_a_time_in_a_row_equals_the_same_time_from_django(server, microsecond):
    moment = datetime(2026, 3, 4, 5, 6, 0, microsecond, UTC)
    from_django = connection.ops.adapt_datetimefield_value(moment)
    statement = f"SELECT count(*) FROM {rows_of(Step, 'ended_at')} WHERE ended_at = %s"
    assert execute(statement, [{"ended_at": moment}, {"ended_at": None}], from_django) == [(1,)]


@pytest.mark.postgresql
def test_a_thread_gives_back_its_connection_unless_it_is_in_a_transaction(server):
    def is_held_after_release():
        execute("SELECT 1")
        release_connection()
        return connection.connection is not None

    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(transaction.atomic(is_held_after_release)).result()
        assert not thread.submit(is_held_after_release).result()
        assert not thread.submit(is_held_after_release).result()
    assert reader.call(lambda _: [is_held_after_release()], None)


@pytest.mark.postgresql
def test_a_thread_gives_back_its_connection_after_it_has_used_a_second(server):
    def is_held_after_release():
        execute("SELECT 1")
        with closing(connection.copy()) as second:
            second.ensure_connection()
        release_connection()
        return connection.connection is not None

    with ThreadPoolExecutor(1) as thread:
        assert not thread.submit(is_held_after_release).result()
