"""On SQLite every other write waits while a bundle is stored, so a large one must take few statements."""

import pytest
from django.db import connection

from audit import verification
from hosted.models import Trigger
from workflows.models import Definition, Version

COUNT = 1100  # more than one batch


def recipes(text):
    return {"recipes": {f"r{number}": {"compute": text} for number in range(COUNT)}}


def test_many_recipes_are_created_changed_and_pruned_in_bulk(team):
    locked_statements = []

    def record(execute, sql, *arguments):
        if connection.in_atomic_block:
            locked_statements.append(sql)
        return execute(sql, *arguments)

    def actions(bundle, **options):
        locked_statements.clear()
        with connection.execute_wrapper(record):
            changes = team.apply(bundle, **options)
        assert 0 < len(locked_statements) < 100
        return [change.action for change in changes]

    assert actions(recipes("first")) == ["created"] * COUNT
    assert actions(recipes("second")) == ["changed"] * COUNT
    live = Definition.objects.values_list("version__number", "edits")
    assert list(live) == [(2, 2)] * COUNT
    assert actions({"recipes": {}}, prune=True) == ["removed"] * COUNT
    assert not Definition.objects.exists()
    assert Version.objects.count() == 2 * COUNT
    assert verification.verify(team.account).intact


@pytest.mark.postgresql
def test_a_bundle_may_have_more_values_than_one_statement_takes(team):
    triggers = {f"t{number}": {"every": "365d", "run": "one"} for number in range(8000)}
    assert len(team.apply({"recipes": {"one": {"compute": 1}}, "triggers": triggers})) == 8001
    assert Trigger.objects.count() == 8000
