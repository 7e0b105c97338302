import json
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management.base import CommandError

from accounts.installation import workers_alive
from config.management import base, messages
from protocol.types import State
from workflows import runs
from workflows.models import Run, Step
from workflows.worker import Worker

WAITING = 3


class Command(base.Command):
    help = (
        "Run a workflow or recipe, and print its output as JSON. Exits with 1 if it fails, 3 if it waits for a person."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", metavar="NAME")
        base.add_account(parser)
        messages.add_arguments(parser)

    def handle(self, *, name: str, account: str, **options: Any) -> None:
        self.shown: set[tuple[str, int, str]] = set()
        with base.acting_in(account) as actor:
            run = runs.start(actor, name, messages.message_from(options))
            worker = None if settings.REDIS_URL else Worker(only=run.pk).start()
            if not worker and not workers_alive():
                self.stderr.write(f"No worker is alive, so run {run.pk} waits for one. Start it: dragoman worker")
            try:
                run = runs.wait_for(run, on_look=self.show_progress)
            except KeyboardInterrupt:
                self.stderr.write(f"Run {run.pk} goes on with the next worker or server. The admin can cancel it.")
                raise
            finally:
                if worker:
                    worker.stop()
            if run.state == State.COMPLETED:
                self.stdout.write(json.dumps(runs.outcome_of(run).output, indent=2))
            elif run.ended_at:
                raise CommandError(
                    f"Run {run.pk} {run.state}. {run.error_code}: {run.error_message}".removesuffix(" : ")
                )
            else:
                self.stdout.write(json.dumps({"run_id": str(run.pk), "state": run.state}))
                raise CommandError(f"Run {run.pk} waits for a person, in the admin's inbox.", returncode=WAITING)

    def show_progress(self, run: Run) -> None:
        # The steps inside a loop could be tens of thousands.
        steps = Step.objects.filter(run=run).exclude(path__regex=r"/[0-9]+/").order_by("started_at")
        for step in steps.values_list("path", "attempt", "status"):
            if step not in self.shown:
                self.shown.add(step)
                self.stderr.write(f"{step[0]}: {step[2]}" + (f" (attempt {step[1]})" if step[1] > 1 else ""))
