"""Waiting for a member in the inbox, or for the caller."""

import math
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple
from uuid import UUID

import msgspec

from accounts.scope import scope
from audit import records
from audit.previews import masked
from plumbing.database import releasing_connection
from plumbing.ids import new_id
from plumbing.text import storable
from protocol.guardrails.screens import Screen
from protocol.types import SCHEMA_MEDIA_TYPE, Message, Part, State, part_of
from workflows.engine import announcements, guarding, judging
from workflows.engine.attempts import Attempt, Interrupted
from workflows.engine.cleanup import withdraw_item
from workflows.engine.execution import Execution
from workflows.models import InboxItem
from workflows.runs import events
from workflows.runs.outcomes import Outcome, StepError

LONGEST_MESSAGE = 20_000
LONGEST_SILENCE = 30 * 86_400  # a question that nobody answers must not keep a run, and its remote tasks, for ever
LOOK_SECONDS = (0.5, 60)  # between these, looks at whether a question still stands are an eighth of its age apart


class Prompt(NamedTuple):
    """What a person is asked."""

    text: str
    schema: Any = None  # that an answer which is data must fit
    attachments: Sequence[Part] = ()  # data and files

    @property
    def beside_text(self) -> list[Part]:
        schema = [] if self.schema is None else [Part(data=self.schema, media_type=SCHEMA_MEDIA_TYPE)]
        return [*self.attachments, *schema]


def approval(
    attempt: Attempt,
    asker: str,
    message: str,
    *,
    role: str = "approver",
    expires: float | None = None,
    to: list[str] | None = None,
    channel: str | None = None,
    attachments: Sequence[Part] = (),
) -> Outcome:
    prompt = Prompt(message, attachments=attachments)
    asked = _new_item(attempt, InboxItem.Kind.APPROVAL, asker, prompt, role=role, to=to)
    with attempt.waiting_for_a_person():
        item = _from_inbox(attempt, asked, expires, channel=channel)
    assert item and item.decided_at
    return Outcome({"by": item.decided_by, "at": item.decided_at.isoformat(), "comment": item.comment})


def ask_member(
    parent: Attempt, name: str, kind: str, asker: str, prompt: Prompt, is_obsolete: Callable[[], bool] | None = None
) -> Message:
    """`is_obsolete` is asked now and then. Once it holds, the question is withdrawn, and the answer has no parts."""

    def body(attempt: Attempt) -> Outcome:
        item = _from_inbox(attempt, _new_item(attempt, kind, asker, prompt), _question_timeout(attempt), is_obsolete)
        return _stored(_answer_in(item) if item else Message("user", []))

    return _as_step(parent, name, body)


def ask_caller(parent: Attempt, name: str, prompt: Prompt) -> Message:
    if parent.execution.is_undoing:  # the task is over for its caller
        return ask_member(parent, name, InboxItem.Kind.QUESTION, parent.execution.lease.name, prompt)
    prompt = _checked_prompt(parent, prompt, parent.execution.guard.replies)
    return _as_step(parent, name, lambda attempt: _stored(_from_caller(attempt, prompt)))


def _checked_prompt(parent: Attempt, prompt: Prompt, screen: Screen) -> Prompt:
    """A question, as the run's guardrails let its caller have it."""
    prompt = Prompt(screen.text(prompt.text), screen.value(prompt.schema), screen.parts(list(prompt.attachments)))
    guarding.raise_if_blocked(screen)
    judging.judge(parent, screen, Message("agent", [Part(text=prompt.text), *prompt.attachments]))
    return prompt


def _question_timeout(attempt: Attempt) -> float | None:
    """How long a question may wait in the inbox. None leaves it to the timeout of a block around it."""
    timeouts = [outer.state.question_timeout for outer in attempt.lineage if outer.state.question_timeout]
    if timeouts:
        return min(timeouts)
    return LONGEST_SILENCE if attempt.deadline() == math.inf else None


def _as_step(parent: Attempt, name: str, body: Callable[[Attempt], Outcome]) -> Message:
    """Each question is a step of its own, so that its answer is there for every replay."""
    with parent.waiting_for_a_person():
        answer = msgspec.convert(parent.do(name, "question", body).output, Message)
    judging.judge(parent, parent.execution.guard.requests, answer, is_callers=True)
    return answer


def _stored(answer: Message) -> Outcome:
    return Outcome(msgspec.to_builtins(answer))


def _answer_in(item: InboxItem) -> Message:
    return Message("user", [part_of(item.answer)])


def _new_item(attempt: Attempt, kind: str, asker: str, prompt: Prompt, **more: Any) -> InboxItem:
    lease = attempt.execution.lease
    return InboxItem(
        account_id=lease.account_id,
        run_id=lease.run_id,
        step=attempt.record.path,
        kind=kind,
        asker=asker,
        message=storable(prompt.text, LONGEST_MESSAGE),
        schema=prompt.schema,
        attachments=msgspec.to_builtins(list(prompt.attachments)) or None,
        **more,
    )


def _end_of_wait(attempt: Attempt) -> datetime | None:
    ends_at = min(attempt.state.expires_at or math.inf, attempt.deadline())
    return datetime.fromtimestamp(ends_at, UTC) if ends_at < math.inf else None


def _add_to_inbox(attempt: Attempt, item: InboxItem, expires: float | None = None, channel: str | None = None) -> None:
    journal = attempt.execution.journal
    with journal.lock:
        if expires is not None:
            attempt.state.expires_at = time.time() + expires
        item.expires_at = _end_of_wait(attempt)
        attempt.state.inbox_item = str(item.pk)
        attempt.state.asked_at = time.time()
        journal.edit().extras.append(lambda: item.save(force_insert=True))
        announcements.begin(attempt, item, channel)
        attempt.record.status = "waiting"
        attempt.show_input({"message": item.message})


def _from_inbox(
    attempt: Attempt,
    asked: InboxItem,
    expires: float | None,
    is_obsolete: Callable[[], bool] | None = None,
    channel: str | None = None,
) -> InboxItem | None:
    """The item once it is decided, or None if `is_obsolete` came to hold first."""
    execution = attempt.execution
    if attempt.state.inbox_item:
        asked.pk = UUID(attempt.state.inbox_item)
        asked.expires_at = _end_of_wait(attempt)
        announcements.finish_interrupted(attempt, asked, channel)
    else:
        _add_to_inbox(attempt, asked, expires, channel)
        execution.report()
    item_id = attempt.state.inbox_item
    expires_at = attempt.state.expires_at or math.inf
    item = None
    while item is None:
        if is_obsolete and is_obsolete():
            break
        look_at = next_look(attempt) if is_obsolete else math.inf
        wake_at = min(expires_at, look_at, announcements.next_at(attempt))
        if attempt.wait(lambda: item_id in execution.decisions, wake_at):
            item = execution.decisions[item_id]
        elif expires_at <= time.time():
            item = _expire(execution, item_id)
        else:
            announcements.make_due(attempt, asked, channel)
    withdraw_item(execution, item_id)
    attempt.state.inbox_item = ""
    execution.report()
    return item and _unless_refused(item)


def next_look(attempt: Attempt) -> float:
    age = time.time() - attempt.state.asked_at
    return time.time() + min(max(age / 8, LOOK_SECONDS[0]), LOOK_SECONDS[1])


def _expire(execution: Execution, item_id: str) -> InboxItem:
    execution.journal.save()
    with scope(execution.lease.account_id), releasing_connection():
        InboxItem.objects.filter(pk=item_id, state=InboxItem.State.OPEN).update(state=InboxItem.State.EXPIRED)
        return InboxItem.objects.get(pk=item_id)  # a decision at the last moment stands


def _unless_refused(item: InboxItem) -> InboxItem:
    if item.state == InboxItem.State.WITHDRAWN:  # the run was canceled as the item expired
        raise Interrupted
    if item.state == InboxItem.State.EXPIRED:
        raise StepError("expired", "Nobody decided in time.")
    if item.state == InboxItem.State.REJECTED:
        raise StepError("rejected", f"Rejected by {item.decided_by}" + (f": {item.comment}" if item.comment else "."))
    return item


def _from_caller(attempt: Attempt, prompt: Prompt) -> Message:
    execution = attempt.execution
    state = attempt.state
    if not state.active_question:
        _put_to_caller(attempt, prompt)

    def is_answered() -> bool:
        return state.active_question in execution.history.answers or state.inbox_item in execution.decisions

    if not attempt.wait(is_answered, state.expires_at or math.inf):
        raise StepError("expired", "Nobody answered in time.")
    from_caller = execution.history.answers.get(state.active_question)
    answer = from_caller or _answer_in(_unless_refused(execution.decisions[state.inbox_item]))
    with execution.journal.lock:
        if state.inbox_item:
            withdraw_item(execution, state.inbox_item)
            state.inbox_item = ""
        execution.active_question = None
        if not from_caller or execution.waiting_for():  # a caller's answer has set the status to "working" itself
            execution.report()
    execution.wake_threads()
    return answer


def _put_to_caller(attempt: Attempt, prompt: Prompt) -> None:
    """Waits until no other question to the caller is active."""
    execution = attempt.execution
    question_id = new_id()
    attempt.wait(lambda: execution.activate_question(question_id))
    text = prompt.text or "More is needed."
    keeps_exchange = records.keeps_exchange(execution.catalog.account, State.INPUT_REQUIRED)
    with execution.journal.lock:
        attempt.state.active_question = question_id
        if attempt.deadline() == math.inf:
            attempt.state.expires_at = time.time() + LONGEST_SILENCE
        entry = events.status_entry(State.INPUT_REQUIRED, text, prompt.beside_text, question_id)
        execution.set_status(entry, output_preview=masked(text), request=None if keeps_exchange else "")
        attempt.record.status = "waiting"
        attempt.show_input({"message": text})
        if execution.lease.namespace is None:  # there is no A2A caller, so a member can answer too
            _add_to_inbox(attempt, _new_item(attempt, InboxItem.Kind.QUESTION, execution.lease.name, prompt))
