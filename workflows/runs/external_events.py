"""Events that are sent to an account, and giving each to one waiting `event` step.

A wait and an event are each stored first and paired afterwards, under a lock on their name and key, so whichever
comes second finds the other. A paired event is deleted only when its step has completed. If the step fails or is
canceled instead, the event is kept again.
"""

from datetime import timedelta
from typing import Any, NamedTuple
from uuid import UUID, uuid5

from django.conf import settings
from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery
from django.utils import timezone
from uuid_utils.compat import uuid4

from accounts.models import Account
from accounts.polling import has_rows
from accounts.roles import Actor, Right
from accounts.scope import all_accounts, scope
from audit import changes, records
from audit.models import Invocation
from audit.previews import preview
from plumbing.errors import Conflict, Invalid, Problem
from plumbing.json_text import encode
from plumbing.sql import execute, lock_name
from protocol.types import Message, Part, State
from workflows.catalog import Catalog
from workflows.event_specs import EventAddress
from workflows.models import EventWait, ExternalEvent, Step
from workflows.runs import actions, screening
from workflows.runs.starting import Origin

KEEP = timedelta(days=7)
LARGEST_DATA = 2**20  # bytes
# A sender may still be pairing an event with a wait whose step has only just ended.
CLOSED_WAIT_GRACE = timedelta(minutes=1)


class Receipt(NamedTuple):
    event_id: UUID
    run_id: UUID | None  # of the run that was waiting, or None if the event is kept
    is_repeat: bool = False


def kept_events() -> QuerySet[ExternalEvent]:
    return ExternalEvent.objects.filter(wait=None, expires_at__gt=timezone.now())


def open_waits() -> QuerySet[EventWait]:
    is_waiting = Exists(_step_of_wait().filter(status=Step.Status.WAITING))
    goes_on = Q(run__ended_at=None) | Q(is_undoing=True)
    waits = EventWait.objects.filter(is_waiting, goes_on, event=None)
    return waits.exclude(expires_at__lte=timezone.now())


def _step_of_wait() -> QuerySet[Step]:
    return Step.objects.filter(run=OuterRef("run"), path=OuterRef("step"), attempt=OuterRef("attempt"))


def send_as_member(actor: Actor, name: Any, key: Any, data: Any, origin: Origin, idempotency_key: str = "") -> Receipt:
    actor.require(Right.RUN)
    address = EventAddress.read(name, key)
    event_id = uuid4()
    if idempotency_key:
        event_id = uuid5(actions.IDEMPOTENCY, repr(("event", actor.account.pk, *address, idempotency_key)))
    try:
        return send(actions.current_catalog(actor.account), actor.name, address, data, origin, event_id)
    except screening.Blocked:
        screening.record_block(actor.account, origin, address.name, actor.name, [], kind=Invocation.Kind.EVENT)
        raise


def send(catalog: Catalog, sender: str, address: EventAddress, data: Any, origin: Origin, event_id: UUID) -> Receipt:
    """Give an event to the step that has waited longest for it, or else keep it. Its id makes a repeat do nothing."""
    if len(encode(data)) > LARGEST_DATA:
        raise Invalid(Problem(f"An event's data passes the limit of {LARGEST_DATA} bytes.", ("data",)))
    message = Message("user", [Part(data=data)])
    screening.screen_message(catalog, message, origin)
    is_key_found = origin.guard.requests.text(address.key) != address.key
    screening.raise_if_blocked(origin.guard)
    if is_key_found:  # Redacted, different keys would be the same, and the event would go to the wrong run.
        raise Invalid(Problem("A guardrail has found something in the key, which cannot be redacted.", ("key",)))
    return _store(catalog.account, sender, address, message.parts[0].data, origin, event_id)


@transaction.atomic
def _store(account: Account, sender: str, address: EventAddress, data: Any, origin: Origin, event_id: UUID) -> Receipt:
    _lock(account.pk, address)
    earlier = receipt_of(event_id)
    if earlier:
        return earlier
    ExternalEvent.objects.create(
        id=event_id,
        account=account,
        name=address.name,
        key=address.key,
        data=data,
        sender=sender,
        expires_at=timezone.now() + KEEP,
    )
    run_id = _pair(address)
    if run_id is None and kept_events().count() > settings.LIMIT_KEPT_EVENTS:
        limit = settings.LIMIT_KEPT_EVENTS
        raise actions.Overloaded(f"No run waits for this event, and the account keeps its limit of {limit} events.")
    invocation = origin.invocation(
        account,
        address.name,
        sender,
        id=event_id,
        kind=Invocation.Kind.EVENT,
        run_id=run_id,
        status=State.COMPLETED,
        input_preview=preview([Part(data={"key": address.key, "data": data})]),
    )
    if records.keeps_exchange(account, invocation.status):
        invocation.request = origin.request_copy(account)
    execute(records.INSERT_ENDED, [records.ended_row(invocation)])
    return Receipt(event_id, run_id)


def receipt_of(event_id: UUID) -> Receipt | None:
    """The receipt of an event that was sent before. The audit record outlives the event, so it is what knows."""
    record = Invocation.objects.filter(pk=event_id).only("run_id").first()
    return Receipt(event_id, record.run_id, is_repeat=True) if record else None


def pair_kept_events(account_id: int, address: EventAddress) -> None:
    """Call this once a new wait is committed."""
    while True:
        # Each pair has a transaction of its own: locking several runs in one could deadlock with a checkpoint.
        with transaction.atomic():
            _lock(account_id, address)
            if _pair(address) is None:
                return


def _lock(account_id: int, address: EventAddress) -> None:
    lock_name(f"event {account_id} {address.name} {address.key}")


def _pair(address: EventAddress) -> UUID | None:
    """Give the oldest kept event to the oldest open wait, and return the id of its run. Hold the address's lock."""
    event_id = kept_events().filter(**address._asdict()).order_by("created_at").values_list("pk", flat=True).first()
    if event_id is None:
        return None
    wait = open_waits().filter(**address._asdict()).order_by("created_at").first()
    if wait is None:
        return None
    run = actions.lock_run(wait.run_id)
    ExternalEvent.objects.filter(pk=event_id).update(wait=wait)
    actions.signal_run(run)
    return run.pk


@transaction.atomic
def discard(actor: Actor, event: ExternalEvent) -> None:
    actor.require(Right.RUN)
    _lock(event.account_id, EventAddress(event.name, event.key))
    deleted, _ = ExternalEvent.objects.filter(pk=event.pk, wait=None).delete()
    if not deleted:
        raise Conflict("A run has taken this event.")
    changes.log_action(actor, "discarded", "event", str(event.pk), before={"name": event.name})


# What workers do periodically


def _paired_waits_that_ended() -> QuerySet[EventWait]:
    paired = ExternalEvent.objects.filter(wait__isnull=False).values("wait")
    waits = EventWait.objects.filter(pk__in=paired).annotate(status=Subquery(_step_of_wait().values("status")))
    return waits.exclude(status=Step.Status.WAITING)


def is_any_to_settle() -> bool:
    return has_rows(_paired_waits_that_ended)


def settle() -> None:
    """Delete the events that steps have stored, and keep again those whose step did not complete."""
    with all_accounts():
        waits = _paired_waits_that_ended()
        completed = list(waits.filter(status=Step.Status.COMPLETED).values_list("pk", flat=True)[:1000])  # type: ignore[misc]
        EventWait.objects.filter(pk__in=completed).delete()
        abandoned = list(waits.exclude(status=Step.Status.COMPLETED))  # type: ignore[misc]
    for wait in abandoned:
        address = EventAddress(wait.name, wait.key)
        with scope(wait.account_id), transaction.atomic():
            _lock(wait.account_id, address)
            if ExternalEvent.objects.filter(wait=wait).update(wait=None):
                _pair(address)


def delete_old() -> None:
    """Delete the events that nothing took in time, and the waits that ended without an event."""
    now = timezone.now()
    has_ended = Exists(_step_of_wait().filter(ended_at__lt=now - CLOSED_WAIT_GRACE))
    with all_accounts():
        ExternalEvent.objects.filter(wait=None, expires_at__lte=now).delete()
        EventWait.objects.filter(has_ended, event=None).delete()
