"""When a run that has outlived workers is trusted again. `test_leases` has workers that really die."""

import threading

import pytest
from django.db import transaction

from tests.harness.agents import echo
from tests.workflows.building import define
from workflows.engine.worker import Worker
from workflows.models import Run


@pytest.mark.parametrize(("lease_age", "crashes_left"), [(0, 3), (3600, 0)])
def test_finishing_a_step_clears_the_count_only_in_a_lease_that_has_lasted(team, make_agent, lease_age, crashes_left):
    arrived = threading.Semaphore(0)
    may_answer = threading.Semaphore(0)

    def script(message):
        arrived.release()
        may_answer.acquire(timeout=60)
        return echo(message)

    calls = [{"id": name, "agent": "peer", "text": name} for name in ("one", "two")]
    define(team, {"id": "quick", "set": 1}, *calls, agent=make_agent(script))
    with transaction.atomic():
        run = team.start("flow")
        Run.objects.update(crashes=3)
    assert arrived.acquire(timeout=60)
    [execution] = [each for each in Worker.current()._capacity.executions() if each.lease.run_id == run.pk]
    execution.journal.leased_at -= lease_age
    may_answer.release()

    assert arrived.acquire(timeout=60)
    assert team.steps(run) == {"quick": "completed", "one": "completed", "two": "running"}
    assert Run.objects.get().crashes == crashes_left
    may_answer.release()
    assert team.finish(run).state == "completed"
