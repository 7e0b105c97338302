"""Telling the workers that runs are due. If the message is lost, a worker's next sweep finds them in the database."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple
from uuid import UUID

from django.conf import settings
from django.utils.module_loading import import_string

from plumbing.redis_client import warn_of_outage
from workflows.runs import pubsub

ADVANCE_RUNS = "workflows.advance_runs"  # the name of the Celery task
_SEND_OPTIONS = {"kwargsrepr": "{}", "retry": False, "declare": ()}  # A queue in Redis needs no declaring.


class DueRun(NamedTuple):
    run_id: UUID
    queue: str  # its account's


def enqueue(runs: Iterable[DueRun]) -> None:
    """Never waits, and never fails. Runs that fall due together share a task."""
    if settings.REDIS_URL:
        pubsub.publisher.submit(_send_tasks, list(runs))
    else:
        pubsub.publish(pubsub.DUE, [run.run_id for run in runs])


def _send_tasks(batches: list[list[DueRun]]) -> None:
    by_queue = defaultdict(list)
    for batch in batches:
        for run in batch:
            by_queue[run.queue].append(str(run.run_id))
    app = import_string(settings.CELERY_APP)  # the embedded default starts sooner without Celery
    try:
        producer = _producer(app)
        for queue, run_ids in by_queue.items():
            shown = repr([run_ids])  # for monitors. Celery's own way to write this takes a quarter of a send's time
            app.send_task(ADVANCE_RUNS, [run_ids], argsrepr=shown, queue=queue, producer=producer, **_SEND_OPTIONS)
    except Exception as error:
        _producer.cache_clear()  # the next connection may reach a new primary
        warn_of_outage(error)


@cache
def _producer(app: Any) -> Any:
    """Only the publisher's thread uses it."""
    return app.amqp.Producer(app.connection_for_write(transport_options={"max_retries": 0}), auto_declare=False)
