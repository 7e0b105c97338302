"""The worker process: `dragoman worker`, or `celery -A config worker`."""

import os
from typing import Any

import django
from celery import signals
from django.conf import settings

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")
django.setup()

from config import startup  # noqa: E402  These need the apps to be loaded.
from workflows import live  # noqa: E402
from workflows.queue import WAKE, app  # noqa: E402
from workflows.worker import Worker  # noqa: E402

worker = Worker()


@app.task(name=WAKE)
def wake() -> None:
    live.deliver(live.WORK, [])


@signals.worker_init.connect
def start(**_: Any) -> None:
    """Before Celery has reached Redis: runs are found without it."""
    if not settings.REDIS_URL:
        raise SystemExit(
            "REDIS_URL is not set. Without it there are no separate workers: `dragoman serve` does the work."
        )
    startup.prepare_or_exit()
    startup.allow_many_connections()
    worker.start()


@signals.worker_shutdown.connect
def stop(**_: Any) -> None:
    worker.stop()
