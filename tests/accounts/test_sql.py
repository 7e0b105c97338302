"""Batches: what they carry, whom a refused row fails, and what PostgreSQL logs of it."""

import secrets
import threading
from random import Random

import pytest
from django.db import DataError, IntegrityError

from accounts import sql
from accounts.lanes import reader
from accounts.sql import execute, rows_of
from protocol.types import Message, Part
from tests.harness import services
from workflows import events, runs
from workflows.intake import Intake, accept
from workflows.models import Event, Step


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
        return Intake(runs.current_catalog(team.account), message, name="echo", caller="", run_id=like and like.run.id)

    old, new = intake("old"), intake("new")
    assert accept([old]) == [True]
    assert accept([intake("copy", old), new, intake("copy", new)]) == [False, True, False]
    stored = [events.read(Event.objects.get(run=each.run.id, number=1).entries)[0] for each in (old, new)]
    assert [entry.message.parts[0].text for entry in stored] == ["old", "new"]


def test_payloads_of_any_length_and_script_keep_their_places_in_a_batch(server):
    random = Random(1)

    def text():
        length = random.choice([None, 0, 1, 5, 30_000])
        return None if length is None else "".join(random.choices('a"\\\né日😀', k=length))

    rows = [{"attempt": n, "input": text(), "outcome": text()} for n in range(40)]
    found = execute(f"SELECT * FROM {rows_of(Step, 'attempt, input, outcome')} ORDER BY attempt", rows)
    assert found == [tuple(row.values()) for row in rows]
