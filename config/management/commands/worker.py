from typing import Any

from config.management import base


class Command(base.Command):
    help = "Run a Celery worker, which carries runs, delivers push notifications and does the periodic duties."

    def prepare(self) -> None:
        """The worker does this itself, since `celery` can start it too."""

    def handle(self, **_: Any) -> None:
        from config.celery import app

        app.worker_main(["--quiet", "worker", "--without-gossip", "--without-mingle", "--without-heartbeat"])
