"""The backend that works directly on the database."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import msgspec
from django.conf import settings

from accounts.installation import has_worker
from accounts.roles import Actor
from dragoman.bundles import versions
from dragoman.bundles.apply import apply
from dragoman.bundles.format import export, report
from dragoman.cli import base
from dragoman.cli.backend import Json
from dragoman.server import startup
from hosted.models import Trigger
from hosted.triggers import schedules
from plumbing.errors import Invalid
from plumbing.validation import suggest
from registry.channels import sending
from registry.models import Guardrail
from workflows import manual_calls
from workflows.engine.worker import Worker
from workflows.guardrail_trials import try_guardrail
from workflows.models import Run
from workflows.rehearsals.replay import DEFAULT_RUNS
from workflows.runs import actions, external_events
from workflows.runs.content import Content
from workflows.runs.starting import Origin


class LocalBackend:
    def __init__(self, actor: Actor, stack: ExitStack, notify: Callable[[str], None]) -> None:
        self.actor = actor
        self.stack = stack
        self.notify = notify

    def apply(self, bundle: Any, *, dry_run: bool, prune: bool, force: bool) -> Json:
        changes = apply(self.actor, bundle, dry_run=dry_run, prune=prune, force=force)
        return report(bundle, changes, dry_run=dry_run, prune=prune)

    def export(self) -> Json:
        return export(self.actor.account)

    def replay(self, name: str, bundle: Any, last: int | None) -> Json:
        # A replay loads every kind of recipe, which the other commands need not wait for.
        from dragoman.bundles import replays

        return msgspec.to_builtins(replays.replay(self.actor, name, bundle, last or DEFAULT_RUNS))

    def versions(self, name: str) -> list[Json]:
        from dragoman.api.versions import VersionSummary

        return list(VersionSummary(versions.listed(name), many=True).data)

    def version(self, name: str, number: int) -> Json:
        from dragoman.api.versions import VersionDetail

        return VersionDetail(versions.find(name, number)).data

    def version_diff(self, name: str, number: int, against: int | None) -> Json:
        return msgspec.to_builtins(versions.compare(name, number, against))

    def roll_back(self, name: str, number: int, *, dry_run: bool, force: bool) -> Json:
        changes = versions.roll_back(self.actor, versions.find(name, number), dry_run=dry_run, force=force)
        return report({}, changes, dry_run=dry_run, prune=False)

    def start(self, name: str, content: Content, key: str) -> Json:
        run = actions.start_run(self.actor, name, content.message(), idempotency_key=key, origin=Origin())
        return self._ensure_worker(run)

    def call(self, agent: str, skill: str | None, content: Content, key: str) -> Json:
        message = content.message()
        run = manual_calls.call_agent(self.actor, agent, message, skill, idempotency_key=key, origin=Origin())
        return self._ensure_worker(run)

    def call_tool(self, server: str, tool: str, content: Content, key: str) -> Json:
        run = manual_calls.call_tool(self.actor, server, tool, content.message(), idempotency_key=key)
        return self._ensure_worker(run)

    def answer(self, run_id: str, content: Content) -> Json:
        run = Run.objects.filter(pk=run_id).first()
        if run is None:
            raise Invalid(f"There is no run {run_id}.")
        manual_calls.answer(self.actor, run, content.message(), Origin())
        return self._ensure_worker(run)

    def get_run(self, run_id: str, wait: float, payloads: bool) -> Json:
        # DRF is slow to load, and `apply` and `export` do not need it.
        from dragoman.api.run_serializers import RunSerializer

        run = actions.wait_for(Run(pk=run_id), wait)
        return RunSerializer(run, context={"actor": self.actor, "payloads": payloads}).data

    def guardrails(self) -> list[Json]:
        from dragoman.api.entries import GuardrailEntry

        return list(GuardrailEntry(Guardrail.objects.all(), many=True).data)

    def try_guardrail(self, name: str, content: Content) -> Json:
        from dragoman.api.guardrails import TrialSerializer

        guardrails = actions.current_catalog(self.actor.account).guardrails
        if name not in guardrails:
            raise Invalid(f"There is no guardrail named {name}.{suggest(name, guardrails)}")
        return TrialSerializer(try_guardrail(self.actor, guardrails[name], content.message())).data

    def triggers(self) -> list[Json]:
        from dragoman.api.entries import TriggerEntry

        return [TriggerEntry(trigger).data for trigger in Trigger.objects.select_related("account")]

    def run_trigger(self, name: str, key: str) -> Json:
        trigger = Trigger.objects.filter(name=name).first()
        if trigger is None:
            hint = suggest(name, Trigger.objects.values_list("name", flat=True))
            raise Invalid(f"There is no trigger named {name}.{hint}")
        return self._ensure_worker(schedules.run_now(self.actor, trigger, Origin(), key))

    def send_event(self, name: str, key: str, data: Any, idempotency_key: str) -> Json:
        from dragoman.api.events import EventReceipt

        return EventReceipt(external_events.send_as_member(self.actor, name, key, data, Origin(), idempotency_key)).data

    def erase(self, subject: Json, *, dry_run: bool, force: bool) -> Json:
        from dragoman.erasure.actions import erase
        from dragoman.erasure.subjects import Subject

        # Without Redis no server may be running, so this process does the work.
        report = erase(self.actor, Subject(**subject), dry_run=dry_run, force=force, as_worker=not settings.REDIS_URL)
        return msgspec.to_builtins(report)

    def _ensure_worker(self, run: Run) -> Json:
        """Make sure that a worker will advance the run, and return the run as it stands."""
        if not settings.REDIS_URL:  # No server may be running, so this process does the work.
            if not has_worker(self.actor.account):
                self.stack.callback(sending.send_now, self.actor.account)
            self.stack.callback(Worker(only=run.pk).start().stop)
        elif not has_worker(self.actor.account):
            command = f"dragoman worker --queues {self.actor.account.queue}"
            self.notify(f"No worker is alive, so run {run.pk} waits for one. Start it: {command}")
        return self.get_run(str(run.pk), 0, payloads=True)


@contextmanager
def open_local_backend(slug: str, notify: Callable[[str], None]) -> Iterator[LocalBackend]:
    with base.using_database(startup.prepare), base.acting_in(slug) as actor, ExitStack() as stack:
        yield LocalBackend(actor, stack, notify)
