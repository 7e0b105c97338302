"""Delivering a run's stored events to its webhooks: in order, at least once, and again after a failure."""

import logging
import time
from collections import Counter
from collections.abc import Iterator
from datetime import timedelta
from functools import partial

import msgspec
from django.db.models import F, QuerySet
from django.utils import timezone

from accounts.polling import has_due_rows
from accounts.scope import all_accounts, scope
from audit.previews import masked
from hosted import snapshots
from hosted.a2a.webhooks import config_of
from hosted.models import PushAttempt, Webhook
from plumbing.claims import claim_due, still_claimed
from plumbing.threads import spawn
from protocol.a2a.server import push_request
from protocol.errors import CallError
from protocol.failures import error_for_status
from protocol.task_builder import TaskBuilder
from protocol.types import TERMINAL, Dialect, Message, State, Status, StatusUpdate, Task
from registry.http.connections import deadline_in
from registry.http.transport import GuardedTransport, webhook_policy
from workflows.catalog import catalog_at
from workflows.models import Event
from workflows.runs import events
from workflows.runs.intake import RunOptions
from workflows.runs.payload_storage import PayloadLost
from workflows.runs.payloads import Payloads

logger = logging.getLogger(__name__)
TIMEOUT_SECONDS = 10
TURN_SECONDS = 10
LEASE = timedelta(seconds=TURN_SECONDS + TIMEOUT_SECONDS + 5)
LONGEST_BACKOFF = 3600
MAX_FAILURES = 36  # about a day
AT_ONCE_PER_ACCOUNT = 32

_delivering: dict[int, int] = {}  # webhook to account


def backlog() -> QuerySet[Webhook]:
    return Webhook.objects.filter(run__last_event__gt=F("cursor"), due_at__isnull=False)


def is_any_due() -> bool:
    return has_due_rows(backlog, "due_at")


def deliver_due() -> None:
    """Start a delivery for each webhook that is due. It does not wait for them, so a slow receiver delays no other."""
    busy = Counter(list(_delivering.values()))
    full_accounts = [account for account, count in busy.items() if count >= AT_ONCE_PER_ACCOUNT]
    with all_accounts():
        due = backlog().filter(due_at__lte=timezone.now()).exclude(account__in=full_accounts)
        oldest = due.select_related("account", "run").order_by("due_at")[:200]
        with_room = (webhook for webhook in oldest if busy[webhook.account_id] < AT_ONCE_PER_ACCOUNT)
        for webhook in claim_due(with_room, "due_at", timezone.now() + LEASE):
            busy[webhook.account_id] += 1
            _delivering[webhook.pk] = webhook.account_id
            spawn(partial(_deliver_in_scope, webhook))


def _deliver_in_scope(webhook: Webhook) -> None:
    try:
        with scope(webhook.account_id):
            _deliver(webhook)
    except Exception:
        logger.exception("The webhook of run %s is left to its lease", webhook.run_id)
    finally:
        _delivering.pop(webhook.pk, None)


def _deliver(webhook: Webhook) -> None:
    claimed = still_claimed(webhook, "due_at")
    attempt = PushAttempt(account=webhook.account, webhook=webhook, delivered=0)
    stop_at = time.time() + TURN_SECONDS
    due_at = timezone.now()
    failures = 0
    try:
        _check_caller(webhook)
        for change, task in _pending(webhook):
            if time.time() > stop_at or not claimed.update(cursor=webhook.cursor, offset=webhook.offset):
                break
            _post(webhook, change, task)
            attempt.delivered += 1
    except CallError as error:
        failures = 1 if attempt.delivered else webhook.failures + 1
        pause = min(max(2 ** (failures - 1), error.retry_after or 0), LONGEST_BACKOFF)
        # A receiver's reply is not kept: it may repeat the token.
        attempt.error = f"HTTP {error.http_status}" if error.http_status else masked(error.message)
        due_at = timezone.now() + timedelta(seconds=pause)
    is_all_sent = webhook.run.state in TERMINAL and webhook.cursor >= webhook.run.last_event
    is_done = is_all_sent or failures >= MAX_FAILURES
    was_claimed = claimed.update(
        cursor=webhook.cursor,
        offset=webhook.offset,
        failures=failures,
        due_at=None if is_done else due_at,
    )
    if was_claimed and (attempt.delivered or attempt.error):
        attempt.save()


def _post(webhook: Webhook, change: events.Change, task: Task) -> None:
    config = config_of(webhook)
    headers, body = push_request(config, Dialect(webhook.dialect), change, task)
    transport = GuardedTransport(webhook_policy(webhook.account), deadline_in(TIMEOUT_SECONDS), own_agents=False)
    with transport.client().stream("POST", config.url, headers=headers, content=body) as response:
        if not response.is_success:
            raise error_for_status(response)


def _check_caller(webhook: Webhook) -> None:
    """A caller who could not ask for the task is not sent it. This fails like a delivery, as a new key may follow."""
    snapshot = snapshots.load(catalog_at(webhook.account_id, webhook.account.revision), webhook.run.agent)
    person = msgspec.convert(webhook.run.options, RunOptions).person
    if snapshot is None or not snapshot.is_open_to(webhook.run.namespace, person):
        raise CallError("denied", "The task's caller has no access to the agent at present.")


def _entries_of(row: Event, payloads: Payloads) -> list[events.Entry]:
    """A lost payload fails like a delivery, so that the reason is shown and the webhook is given up in the end."""
    try:
        return events.read(payloads, row.entries)
    except PayloadLost as error:
        raise CallError("payload_lost", str(error)) from None


def _pending(webhook: Webhook) -> Iterator[tuple[events.Change, Task]]:
    """What is still to be sent, moving the cursor past each once the next is asked for."""
    run = webhook.run
    rows = Event.objects.filter(run=run, number__lte=run.last_event).order_by("number")
    # The older dialects are sent the whole task at each change of status, so they need its past too.
    whole = webhook.dialect != Dialect.V10
    payloads = Payloads(run.account_id, run.pk)
    builder = TaskBuilder(Task(run.task_id, run.context_id, Status(State.SUBMITTED)))
    for row in list(rows if whole else rows.filter(number__gt=webhook.cursor)):
        for index, change in enumerate(events.changes(_entries_of(row, payloads), run.task_id, run.context_id)):
            if whole:
                builder.add(change)
            if row.number > webhook.cursor and index >= webhook.offset:
                if isinstance(change, StatusUpdate) or not (whole or isinstance(change, Message)):
                    assert builder.task
                    yield change, builder.task
                webhook.offset = index + 1
        if row.number > webhook.cursor:
            webhook.cursor = row.number
            webhook.offset = 0
