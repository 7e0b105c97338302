"""A step's place in the queue of a target that has `max_concurrent`. A step that waits there holds no thread."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from django.db import transaction
from uuid_utils.compat import uuid4

from accounts.scope import scope
from plumbing.database import releasing_connection
from plumbing.periodic import logging_failures
from plumbing.threads import spawn
from registry.models import Target
from workflows.engine.execution import Execution
from workflows.engine.leases import StepRecord
from workflows.runs import slots
from workflows.runs.step_state import StepState

T = TypeVar("T")


def _patiently(execution: Execution, work: Callable[[], T]) -> T:
    with scope(execution.lease.account_id), releasing_connection():
        return execution.journal.patiently(work)


def join(execution: Execution, record: StepRecord, target: Target) -> None:
    """Commit a slot together with the step's note of it, and take a place if one is free."""
    token = uuid4().hex
    journal = execution.journal
    with journal.lock:
        record.state.slot = token
        journal.put_step(record)
        journal.edit().extras.append(partial(slots.add, target, execution.lease.run_id, token))
    journal.save()
    _patiently(execution, partial(slots.grant_free, target.account_id, target._meta.label, target.name, token))


def has_place(execution: Execution, state: StepState) -> bool | None:
    """False while the step is queued, and None if it has no slot."""
    if not state.slot:
        return None
    execution.dequeued.discard(state.slot)
    return _patiently(execution, partial(slots.is_granted, state.slot))


def leave(execution: Execution, state: StepState) -> None:
    """Give up the step's slot, if it has one, with the next commit."""
    if not state.slot:
        return
    with execution.journal.lock:
        execution.journal.edit().extras.append(partial(_pass_on, state.slot))
    execution.dequeued.discard(state.slot)
    state.slot = ""
    state.is_queued = False


def _pass_on(token: str) -> None:
    slot = slots.remove(token)
    if slot and slot.granted:
        # Granting locks other runs, which a checkpoint's transaction must not do.
        grant = partial(slots.grant_free, slot.account_id, slot.target_model, slot.target_name)
        transaction.on_commit(partial(spawn, logging_failures(grant, "Granting a slot")))
