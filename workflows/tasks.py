from uuid import UUID

from celery import shared_task

from audit.retention import cutoffs
from plumbing.tasks import periodic_task
from workflows import health, recipe_tests
from workflows.budgets import alerts as budget_alerts
from workflows.engine.worker import Worker
from workflows.runs import actions, external_events, payload_storage, queue, retention, slots


@shared_task(name=queue.ADVANCE_RUNS)
def advance_runs(run_ids: list[str]) -> None:
    """Advance each run until it ends or reaches a wait that needs no thread. Runs that are not due are skipped."""
    Worker.current().advance([UUID(run_id) for run_id in run_ids])


@periodic_task("workflows.sweep_slots", seconds=2, only_if=slots.exist)
def sweep_slots() -> None:
    slots.sweep()


@periodic_task("workflows.check_agents", seconds=10)
def check_agents() -> None:
    health.check_due()


@periodic_task("workflows.close_abandoned_tests", seconds=60)
def close_abandoned_tests() -> None:
    recipe_tests.close_abandoned()


@periodic_task("workflows.delete_old_runs", seconds=600)
def delete_old_runs() -> None:
    for account, before in cutoffs():
        retention.delete_runs(account, before)


@periodic_task("workflows.delete_orphaned_payloads", seconds=6 * 3600)
def delete_orphaned_payloads() -> None:
    payload_storage.delete_orphans()


@periodic_task("workflows.settle_events", seconds=1, only_if=external_events.is_any_to_settle)
def settle_events() -> None:
    external_events.settle()


@periodic_task("workflows.delete_old_events", seconds=600)
def delete_old_events() -> None:
    external_events.delete_old()


@periodic_task("workflows.check_budgets", seconds=2, only_if=budget_alerts.has_any_grown)
def check_budgets() -> None:
    budget_alerts.check_grown(actions.current_catalog)


@periodic_task("workflows.delete_old_budget_rows", seconds=6 * 3600)
def delete_old_budget_rows() -> None:
    budget_alerts.delete_old()
