"""What makes a Celery worker a Dragoman worker: its pool of threads, the engine, and the periodic tasks."""

import logging
import os
import threading
import time
from concurrent.futures import Future
from functools import partial
from typing import Any
from uuid import UUID

from celery import bootsteps, current_app, signals
from celery.app.trace import build_tracer
from celery.apps.worker import install_worker_term_handler
from celery.concurrency.base import BasePool, apply_target
from celery.worker.request import Request
from celery.worker.state import task_reserved
from django.conf import settings
from kombu import Message
from kombu.serialization import dumps

from dragoman.server import startup
from plumbing import affinity
from plumbing.ids import new_id
from plumbing.tasks import load_tasks, start_periodic_tasks
from plumbing.threads import spawn
from workflows.engine.worker import Worker
from workflows.runs.queue import ADVANCE_RUNS

logger = logging.getLogger(__name__)
RECONNECT_PAUSE_SECONDS = 2
EXIT_SECONDS = 8  # how long Celery may take to stop, once the runs are handed over
_stop_lock = threading.Lock()
load_tasks()


class ThreadPool(BasePool):
    """Gives each task a thread at once. The engine limits the runs, and finishes them when the worker stops."""

    body_can_be_buffer = True
    signal_safe = False

    def on_apply(
        self, target: Any, args: Any, kwargs: Any, callback: Any, accept_callback: Any, **_: Any
    ) -> Future[None]:
        affinity.share_core()
        return spawn(partial(apply_target, target, args, kwargs, callback, accept_callback))


def run_here(controller: Any, name: str, *args: Any) -> Future[None]:
    """Run a task in this worker without sending it through Redis. Monitors see it like any other."""
    sent = controller.app.amqp.as_task_v2(new_id(), name, args)
    content_type, content_encoding, body = dumps(sent.body, "json")
    message = Message(body, content_type=content_type, content_encoding=content_encoding, headers=sent.headers)
    events = controller.consumer.event_dispatcher
    request = Request(message, app=controller.app, hostname=controller.hostname, eventer=events)
    request.send_event("task-received", name=name, args=request.argsrepr, kwargs=request.kwargsrepr)
    task_reserved(request)
    return request.execute_using_pool(controller.pool)


@signals.setup_logging.connect
def keep_our_logging(**_: Any) -> None:
    """Celery leaves logging alone once this signal has a receiver."""


@signals.worker_init.connect
def prepare(sender: Any, **_: Any) -> None:
    if not settings.REDIS_URL:
        message = "REDIS_URL is not set. Without it there are no separate workers: `dragoman serve` does the work."
        raise SystemExit(message)
    startup.prepare_or_exit()
    sender.pool_cls = ThreadPool  # runs share the process's leases and batches, so no other pool can advance them
    sender.app.events.dispatcher_cls = "dragoman.server.celery_events:BufferingDispatcher"
    sender.quiet = True  # the banner would break a stream of JSON


class Engine(bootsteps.StartStopStep):
    """It starts before Celery has reached Redis, because due runs are found in the database too."""

    requires = ("celery.worker.components:Pool",)

    def start(self, parent: Any) -> None:
        def start_task(run_ids: list[UUID]) -> None:
            run_here(parent, ADVANCE_RUNS, [str(run_id) for run_id in run_ids])

        install_worker_term_handler(parent, verbose=False)
        startup.tune_process()
        for name, task in parent.app.tasks.items():  # Celery would do this only once it has reached Redis
            task.__trace__ = build_tracer(name, task, parent.app.loader, parent.hostname, app=parent.app)
        worker = Worker(queues=parent.app.amqp.queues.consume_from, start_task=start_task).start()
        start_periodic_tasks(worker.stopping, lambda task: run_here(parent, task.name).result())
        signals.worker_shutting_down.connect(begin_stopping)
        signals.worker_shutdown.connect(stop)
        logger.info("Worker started", extra={"queues": list(worker.queues)})


class PauseBeforeReconnecting(bootsteps.StartStopStep):
    """Celery reconnects at once to a Redis that accepts connections but refuses commands, and floods the log."""

    def stop(self, parent: Any) -> None:
        if parent.blueprint.state == bootsteps.RUN:  # otherwise the worker is stopping
            time.sleep(RECONNECT_PAUSE_SECONDS)


def stop(**_: Any) -> None:
    _stop_engine()
    logger.info("Worker stopped")


def begin_stopping(exitcode: int, **_: Any) -> None:
    """On a signal, stop without waiting for Celery, which takes minutes to close connections to a frozen Redis."""

    def stop_in_time() -> None:
        _stop_engine()
        time.sleep(EXIT_SECONDS)
        logger.warning("Worker stopped without closing its connections to Redis")
        os._exit(exitcode)

    threading.Thread(target=stop_in_time, name="stopper", daemon=True).start()


def _stop_engine() -> None:
    with _stop_lock:
        worker = Worker.current()
        if not worker.stopping.is_set():
            worker.stop()


current_app.steps["worker"].add(Engine)
current_app.steps["consumer"].add(PauseBeforeReconnecting)
