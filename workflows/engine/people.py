"""Waiting for a member in the inbox, or for the caller."""

import math
import time
from datetime import UTC, datetime
from typing import Any
from uuid import uuid4

import msgspec
from msgspec import UNSET

from accounts.database import borrowed
from accounts.fields import storable
from accounts.scope import scope
from audit import records
from audit.previews import masked
from protocol.types import Message, State, part_of
from workflows import events
from workflows.engine.attempts import Attempt, Interrupted
from workflows.engine.tidying import withdraw
from workflows.models import InboxItem
from workflows.outcomes import Outcome, StepError

LONGEST_MESSAGE = 20_000
LONGEST_SILENCE = 30 * 86_400  # a caller who has gone away must not keep a run, and its remote tasks, for ever


def approval(
    attempt: Attempt, asker: str, message: str, role: str = "approver", expires: float | None = None
) -> Outcome:
    item = _from_inbox(attempt, InboxItem.Kind.APPROVAL, asker, message, role=role, expires=expires)
    assert item.decided_at
    return Outcome({"by": item.decided_by, "at": item.decided_at.isoformat(), "comment": item.comment})


def ask_member(parent: Attempt, name: str, kind: str, asker: str, text: str, schema: Any) -> Message:
    def body(attempt: Attempt) -> Outcome:
        return _stored(_answer_in(_from_inbox(attempt, kind, asker, text, schema=schema)))

    return _asked(parent, name, body)


def ask_caller(parent: Attempt, name: str, text: str, schema: Any = None) -> Message:
    return _asked(parent, name, lambda attempt: _stored(_from_caller(attempt, text, schema)))


def _asked(parent: Attempt, name: str, body: Any) -> Message:
    """Each question is a step of its own, so that its answer is there for every replay."""
    with parent.waiting_for_a_person():
        return msgspec.convert(parent.do(name, "question", body).output, Message)


def _stored(answer: Message) -> Outcome:
    return Outcome(msgspec.to_builtins(answer))


def _answer_in(item: InboxItem) -> Message:
    return Message("user", [part_of(item.answer)])


def _post(attempt: Attempt, kind: str, asker: str, message: str, expires: float | None = None, **more: Any) -> None:
    execution = attempt.execution
    item = InboxItem(
        account_id=execution.lease.account_id,
        run_id=execution.lease.run_id,
        step=attempt.record.path,
        kind=kind,
        asker=asker,
        message=storable(message, LONGEST_MESSAGE),
        **more,
    )
    with execution.journal.lock:
        if expires is not None:
            attempt.memo["expires_at"] = time.time() + expires
        if "expires_at" in attempt.memo:
            item.expires_at = datetime.fromtimestamp(attempt.memo["expires_at"], UTC)
        attempt.memo["item"] = str(item.pk)
        execution.journal.edit().extras.append(lambda: item.save(force_insert=True))
        attempt.record.status = "waiting"
        attempt.show_input({"message": message})


def _from_inbox(attempt: Attempt, kind: str, asker: str, message: str, **more: Any) -> InboxItem:
    execution = attempt.execution
    if "item" not in attempt.memo:
        _post(attempt, kind, asker, message, **more)
        execution.report()
    item_id = attempt.memo["item"]
    if attempt.wait(lambda: item_id in execution.decisions, attempt.memo.get("expires_at", math.inf)):
        item = execution.decisions[item_id]
    else:
        execution.journal.save()
        with scope(execution.lease.account_id), borrowed():
            InboxItem.objects.filter(pk=item_id, state=InboxItem.State.OPEN).update(state=InboxItem.State.EXPIRED)
            item = InboxItem.objects.get(pk=item_id)  # a decision at the last moment stands
    del attempt.memo["item"]
    execution.report()
    return _accepted(item)


def _accepted(item: InboxItem) -> InboxItem:
    if item.state == InboxItem.State.WITHDRAWN:  # the run was canceled as the item expired
        raise Interrupted
    if item.state == InboxItem.State.EXPIRED:
        raise StepError("expired", "Nobody decided in time.")
    if item.state == InboxItem.State.REJECTED:
        raise StepError("rejected", f"Rejected by {item.decided_by}" + (f": {item.comment}" if item.comment else "."))
    return item


def _from_caller(attempt: Attempt, text: str, schema: Any) -> Message:
    execution, memo = attempt.execution, attempt.memo
    if "floor" not in memo:
        question = str(uuid4())

        def take_floor() -> bool:
            execution.floor = execution.floor or question
            return execution.floor == question

        attempt.wait(take_floor)
        kept = records.keeps_exchange(execution.catalog.account, State.INPUT_REQUIRED)
        with execution.journal.lock:
            memo["floor"] = question
            if attempt.deadline() == math.inf:
                memo["expires_at"] = time.time() + LONGEST_SILENCE
            entry = events.status_entry(State.INPUT_REQUIRED, text or "More is needed.", schema, question)
            execution.set_status(entry, output_preview=masked(text), request=None if kept else "")
            attempt.record.status = "waiting"
            attempt.show_input({"message": text})
            if execution.lease.namespace is None:  # no A2A caller, so a member can answer too
                _post(attempt, InboxItem.Kind.QUESTION, execution.lease.name, text, schema=schema)

    def answered() -> bool:
        return memo["floor"] in execution.answers or memo.get("item", UNSET) in execution.decisions

    if not attempt.wait(answered, memo.get("expires_at", math.inf)):
        raise StepError("expired", "Nobody answered in time.")
    answer = execution.answers.get(memo["floor"]) or _answer_in(_accepted(execution.decisions[memo["item"]]))
    with execution.journal.lock:
        if "item" in memo:
            withdraw(execution, memo.pop("item"))
        execution.floor = None
        if memo["floor"] not in execution.answers or execution.waiting_for():  # an answer has said "working" itself
            execution.report()
    execution.stir()
    return answer
