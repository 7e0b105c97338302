"""Callers' push configurations."""

import asyncio
import json

import httpx
import msgspec
from django.db import transaction
from django.utils import timezone

from accounts.encryption import decrypt, encrypt
from accounts.models import Account
from accounts.scope import scope
from hosted.a2a.calls import Call
from hosted.following import state_of
from hosted.models import Webhook
from plumbing.ids import derived_id
from plumbing.json_text import dumps
from plumbing.threads import spawn
from protocol.addresses import origin
from protocol.errors import CallError, Code, ProtocolError
from protocol.types import TERMINAL, Dialect, PushConfig
from registry.http.guard import permitted_addresses
from registry.http.transport import webhook_policy
from workflows.runs.reading import EventLog

MAX_WEBHOOKS = 10


async def check(account: Account, config: PushConfig) -> None:
    """Refuse an address that delivery would refuse. A name that does not resolve yet is accepted."""
    host = httpx.URL(config.url).raw_host.decode()
    port = int(origin(config.url).rpartition(":")[2])
    try:
        # A slow name server must not hold one of the few threads that all accounts' requests share.
        await asyncio.wrap_future(spawn(lambda: permitted_addresses(host, port, webhook_policy(account), timeout=1)))
    except CallError as error:
        if not error.retryable:
            raise ProtocolError(Code.INVALID_PARAMS, error.message, field="url") from None


@transaction.atomic
def save(call: Call, event_log: EventLog, config: PushConfig) -> PushConfig:
    """Add a push configuration, or replace the configuration with the same id.

    A new webhook receives the events after `event_log`. If the task has ended, the webhook receives the final event.
    """
    # Without an id, 1.0 gets a configuration for each URL, and the older dialects set the task's only one.
    if config.id:
        config_id = config.id
    elif call.binding.dialect == Dialect.V10:
        config_id = derived_id(event_log.run_id, config.url)
    else:
        config_id = event_log.task_id
    config = msgspec.structs.replace(config, id=config_id, task_id=event_log.task_id)
    details = {
        "origin": origin(config.url),
        "config": encrypt(dumps(msgspec.to_builtins(config)).encode(), call.account.pk),
        "dialect": call.binding.dialect,
        "due_at": timezone.now(),
        "failures": 0,
    }
    has_ended = state_of(event_log.entries) in TERMINAL
    cursor = event_log.last - 1 if has_ended else event_log.last
    with scope(call.account.pk):
        if Webhook.objects.filter(run_id=event_log.run_id).exclude(config_id=config.id).count() >= MAX_WEBHOOKS:
            raise ProtocolError(Code.INVALID_PARAMS, f"A task can have at most {MAX_WEBHOOKS} push configurations.")
        Webhook.objects.update_or_create(
            run_id=event_log.run_id,
            config_id=config.id,
            defaults=details,
            create_defaults=details | {"account": call.account, "cursor": cursor},
        )
    return _without_credentials(config)


def config_of(webhook: Webhook) -> PushConfig:
    return msgspec.convert(json.loads(decrypt(webhook.config, webhook.account_id)), PushConfig)


def list_configs(event_log: EventLog) -> list[PushConfig]:
    return [
        _without_credentials(config_of(webhook))
        for webhook in Webhook.objects.filter(run_id=event_log.run_id).order_by("pk")
    ]


def get(event_log: EventLog, config_id: str) -> PushConfig:
    for config in list_configs(event_log):
        if config_id in ("", config.id):
            return config
    raise ProtocolError(Code.TASK_NOT_FOUND, "The task has no such push configuration.")


def delete(event_log: EventLog, config_id: str) -> None:
    Webhook.objects.filter(run_id=event_log.run_id, config_id=config_id).delete()


def _without_credentials(config: PushConfig) -> PushConfig:
    return msgspec.structs.replace(config, credentials="")
