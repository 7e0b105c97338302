"""Writes that the database will not take: whom they fail, and what is kept of them."""

import secrets
import threading

import pytest
from django.db import DataError, IntegrityError

from accounts import database
from accounts.database import execute
from accounts.lanes import reader
from protocol.types import Message, Part
from tests.harness import services
from workflows import events, runs
from workflows.intake import Intake, accept
from workflows.models import Event


@pytest.mark.postgresql
def test_a_value_past_a_limit_of_the_database_fails_alone_in_its_batch(server):
    def store(keys):
        execute("CREATE TEMPORARY TABLE IF NOT EXISTS keys (key text PRIMARY KEY)")
        execute("INSERT INTO keys SELECT json_array_elements_text(%s::json)", keys)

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


@pytest.mark.parametrize("largest", [database.LARGEST_ROWS, 100])
def test_of_runs_with_one_id_only_the_first_is_stored(team, monkeypatch, largest):
    team.apply({"recipes": {"echo": {"compute": "{{ input }}"}}})
    monkeypatch.setattr(database, "LARGEST_ROWS", largest)

    def intake(text, like=None):
        message = Message("user", [Part(text=text)])
        return Intake(runs.current_catalog(team.account), message, name="echo", caller="", run_id=like and like.run.id)

    old, new = intake("old"), intake("new")
    assert accept([old]) == [True]
    assert accept([intake("copy", old), new, intake("copy", new)]) == [False, True, False]
    stored = [events.read(Event.objects.get(run=each.run.id, number=1).entries)[0] for each in (old, new)]
    assert [entry.message.parts[0].text for entry in stored] == ["old", "new"]
