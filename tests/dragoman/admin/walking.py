"""For the walk: an account with one of everything, and every route, found in the URL configuration."""

import re
from contextlib import closing
from datetime import timedelta
from typing import NamedTuple

from django.apps import apps
from django.urls import URLResolver, get_resolver, is_valid_path
from django.utils import timezone

from accounts.models import Account, Invitation, Member
from accounts.roles import Role
from audit.models import Change, Invocation
from dragoman import tenants
from dragoman.admin.urls import site  # with every page registered
from hosted.models import Caller, Key
from registry import trust
from registry.channel_models import OutboxMessage
from registry.models import PEERS, Agent, Listing
from tests.harness.tool_servers import ScriptedServer, tool_entry
from workflows.models import Definition, Run
from workflows.runs import external_events
from workflows.runs.starting import Origin

PAYLOAD, SECRET = "PAYLOAD-MARK", "SECRET-MARK"
PARAMETER = re.compile(r"<(?:\w+:)?(\w+)>")
# What workers, and refusals being recorded, change by themselves.
RESTLESS_TABLES = {"Checkpoint", "Tally", "RateWindow", "Invocation", "Webhook", "PushAttempt", "Event", "Step"}
RESTLESS_TABLES |= {"OutboxMessage", "EdgeTally", "UsageTally", "SpendTally"}
RESTLESS_COLUMNS = {"sequence", "last_used_at", "due_at", "leased", "fence", "commits"}


class World:
    """Every name in it is `name`, and every other text holds `mark`."""

    def __init__(self, team, peer, mark):
        self.team, self.mark, self.name = team, mark, f"{mark}-name"
        name, text = self.name, f"{mark} text"
        steps = [
            {"id": "call", "agent": name, "text": "{{ input }}"},
            {"id": "tell", "notify": {"channel": name, "subject": "{{ input }}", "message": "{{ input }}"}},
            {"id": "review", "approval": {"message": text}},
        ]
        team.set(name=text, keep_exchanges="always")
        team.apply(
            {
                "credentials": {name: {"type": "basic", "username": text, "secret": SECRET}},
                "channels": {name: {"type": "email", "to": [f"{mark}@example.com"], "alerts": ["card_held"]}},
                "guardrails": {name: {"description": text, "find": ["iban"]}},
                "agents": {name: {"card": peer.url, "credential": name, "description": text}},
                "models": {name: {"base_url": peer.url, "model": text}},
                "recipes": {f"{name}-recipe": {"description": text, "compute": 1}},
                "workflows": {name: {"description": text, "steps": steps}},
                "hosted": {name: {"title": text, "skills": [name, f"{name}-recipe"]}},
            }
        )
        team.apply({"triggers": {name: {"description": text, "every": "1d", "run": f"{name}-recipe"}}})
        with closing(ScriptedServer(tools=[tool_entry(name, text)])) as tools:
            team.apply({"mcp_servers": {name: {"url": tools.url, "description": text}}})
        self.rpc = team.client(name, name)
        self.task = self.rpc.send(f"{text} {PAYLOAD}", wait=False, metadata={"skillId": name})["id"]
        [item] = team.inbox()
        with team.scope():
            tenants.set_member(team.operator, tenants.get_or_create_user(f"{mark}@{team.slug}.example"), Role.VIEWER)
            for model in PEERS:
                model.objects.update(checked_at=timezone.now() + timedelta(days=1))  # no health check during the walk
            tenants.invite(team.owner, f"{mark}@example.com", Role.VIEWER)
            event = external_events.send_as_member(team.owner, name, PAYLOAD, PAYLOAD, Origin())
            self.token = tenants.create_token(team.owner, Role.VIEWER, text)[1]
            self.run, call = Run.objects.get().pk, Invocation.objects.get(direction="outbound", kind="agent").pk
            self.objects = {model: model.objects.first() for model in site._registry if hasattr(model, "account")}
            self.objects |= {
                Listing: trust.share(team.owner, Agent.objects.get()),
                Invocation: Invocation.objects.get(pk=call),
                Member: Member.objects.get(),
                OutboxMessage: OutboxMessage.objects.get(topic="notify"),
                Change: Change.objects.get(kind="credential"),
            }
            key = Key.objects.get().pk
            self.values = {"name": name, "run_id": self.run, "key": key, "caller": Caller.objects.get().pk}
            self.values |= {"invitation": Invitation.objects.get().pk, "secret": "dgi_unknown", "format": "jsonl"}
            self.values |= {"pk": 0}  # of a passkey
            self.values["number"] = 1  # of a version
            self.api_values = {"recipes": f"{name}-recipe", "callers": name, "keys": key, "runs": self.run}
            self.api_values |= {"inbox": item.pk, "invocations": call, "events": event.event_id}
            self.api_values["changes"] = self.objects[Change].pk
            self.api_values["outbox"] = self.objects[OutboxMessage].pk
            for model, pages in site._registry.items():
                if issubclass(model, Definition):
                    self.objects[model] = pages.get_queryset(None).get()
        self.filters = {"agent": name, "name": name, "hosted": name, "skill": name, "q": name, "caller": name}
        self.filters |= {"run": self.run, "task": self.task}

    def state(self):
        with self.team.scope():
            tables = {
                model.__name__: list(model.objects.order_by("pk").values(*_steady_columns(model)))
                for model in apps.get_models()
                if hasattr(model, "account") and model.__name__ not in RESTLESS_TABLES and not model._meta.proxy
            }
        account = self.team.account.pk
        return tables | {
            "Account": Account.objects.values(*_steady_columns(Account) - {"revision"}).get(pk=account),
            "Listing": list(Listing.objects.filter(shared_by=account).values("pk", "endorsed_by")),
        }


def _steady_columns(model):
    return {field.attname for field in model._meta.concrete_fields} - RESTLESS_COLUMNS


class Route(NamedTuple):
    pattern: str
    methods: list[str]

    def path(self, world):
        """A parameter that `World` has no value for fails the walk."""

        def value(match):
            segment, name = self.pattern[: match.start()].split("/")[-2], match[1]
            if name == "object_id":
                return world.objects[apps.get_model(*self.pattern.split("/")[2:4])].pk
            if self.pattern.startswith("/api/") and segment in world.api_values:
                return world.api_values[segment]
            return world.values[name]

        path = PARAMETER.sub(lambda match: str(value(match)), self.pattern)
        assert is_valid_path(path), path
        return path


def routes(patterns=None, prefix="/"):
    for entry in get_resolver().url_patterns if patterns is None else patterns:
        pattern = prefix + str(entry.pattern).removeprefix("^").removesuffix("/?$")
        if isinstance(entry, URLResolver):
            yield from routes(entry.url_patterns, pattern)
        elif not (actions := getattr(entry.callback, "actions", None)):
            yield Route(pattern, getattr(entry.callback, "methods", ["GET", "POST"]))
        elif pattern.endswith("/"):  # the API has each route with and without
            yield Route(pattern, [method.upper() for method in actions if method != "head"])
