"""An account as a test works with it, built through the real actions."""

import uuid

from accounts.roles import Actor, Role
from accounts.scope import scope
from dragoman import tenants
from dragoman.bundles.apply import apply
from hosted import publishing
from hosted.models import HostedAgent
from plumbing import yaml_io
from protocol.types import Message, Part
from registry.channel_models import Channel, OutboxMessage
from tests.harness.rpc import Rpc
from tests.harness.services import eventually
from workflows.models import InboxItem, Run, Step
from workflows.runs import actions


class Team:
    def __init__(self, url, **settings):
        self.url, self.slug = url, f"team-{uuid.uuid4().hex[:10]}"
        self.account = tenants.create_account("test", self.slug, **{"allowed_networks": ["127.0.0.0/8"]} | settings)
        self.operator = tenants.operator(self.account, "operator")
        self.owner = self.actor(Role.OWNER)

    def actor(self, role):
        return Actor(self.account, f"{role}@{self.slug}.example", Role(role))

    def scope(self):
        return scope(self.account.pk)

    def set(self, **settings):
        with self.scope():
            self.account = tenants.update_account(self.operator, **settings)

    def apply(self, bundle, actor=None, **options):
        """`bundle` is data, or YAML."""
        with self.scope():
            return apply(
                actor or self.owner, yaml_io.load(bundle).data if isinstance(bundle, str) else bundle, **options
            )

    def start(self, name, data=None, text=None):
        parts = [Part(data={} if data is None else data)] if text is None else [Part(text=text)]
        with self.scope():
            return actions.start_run(self.owner, name, Message("user", parts))

    def finish(self, run):
        """The run once it has ended and been tidied, with its `output`."""
        with self.scope():
            run = eventually(
                Run.objects.filter(pk=run.pk, ended_at__isnull=False, due_at=None).first, what="the run to end"
            )
            run.output = actions.outcome_of(run).output
        return run

    def run(self, name, data=None, text=None):
        return self.finish(self.start(name, data, text))

    def steps(self, run):
        """The status of each step's last attempt, by path."""
        with self.scope():
            return dict(Step.objects.filter(run=run).order_by("attempt").values_list("path", "status"))

    def inbox(self, count=1):
        """The open items, once there are that many."""
        with self.scope():
            waiting = InboxItem.objects.filter(state="open").order_by("step")
            eventually(lambda: waiting.count() >= count, what="the inbox")
            return list(waiting)

    def stop_messages(self):
        """The worker outlives the test, and must not go on sending to a port that another test's server may get."""
        with self.scope():
            Channel.objects.all().delete()
            OutboxMessage.objects.all().delete()

    def client(self, agent, caller="default"):
        with self.scope():
            key = publishing.create_key(self.owner, HostedAgent.objects.get(name=agent), caller)[1]
        return Rpc(f"{self.url}/a2a/{self.slug}/{agent}", key)
