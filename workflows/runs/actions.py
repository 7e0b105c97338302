"""What can be done to a run from outside: start it, answer it, cancel it, resume it."""

import time
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any
from uuid import UUID, uuid5

import msgspec
from django.db import transaction
from django.db.models import Case, Exists, F, OuterRef, Q, When
from django.db.models.expressions import RawSQL
from msgspec import UNSET

from accounts.models import Account
from accounts.roles import Actor, Right
from audit import changes, records
from audit.models import Invocation
from plumbing.database import release_connection
from plumbing.errors import Conflict, Invalid
from plumbing.ids import new_id
from plumbing.sql import NOW, execute
from plumbing.validation import suggest
from protocol.errors import Code, ProtocolError
from protocol.types import INTERRUPTED, TERMINAL, Message, Part, SendOptions, State, all_data, same_parts
from workflows.budgets.limits import BUDGET_EXCEEDED
from workflows.catalog import Catalog, Runnable, catalog_at
from workflows.inputs import routing
from workflows.models import InboxItem, Run, Step
from workflows.runs import events, pubsub, questions, queue, screening, starting, statements
from workflows.runs.events import Entry, HeldAnswer
from workflows.runs.inheritance import inherit
from workflows.runs.intake import PendingRun, RunOptions
from workflows.runs.outcomes import Outcome
from workflows.runs.payloads import Payloads
from workflows.runs.reading import EventLog, EventQuery, read_event_logs
from workflows.runs.spending import report_of
from workflows.runs.starting import Origin
from workflows.runs.step_state import OPEN_CALL_STEP, TO_CALLER_STEP, state_of
from workflows.runs.undo_paths import is_compensation
from workflows.schemas import Validator

IDEMPOTENCY = UUID("5d0c4a4e-6f0e-4b53-9a43-2f3f8f6f1d21")


class Overloaded(Invalid):
    pass


def current_catalog(account: Account) -> Catalog:
    return catalog_at(account.pk, Account.objects.values_list("revision", flat=True).get(pk=account.pk))


def check_data(parts: list[Part], validator: Validator) -> None:
    """Refuse a data part that breaks a schema. Prose that does is asked about instead."""
    data = routing.data_for(parts, validator)
    if data is not UNSET and (problems := validator.problems(data)):
        count = len(all_data(parts))
        if count > 1 and isinstance(data, list) and validator.shape.types == ["object"]:
            raise Invalid(f"There are {count} data parts, and exactly one must fit or have the skill's media type.")
        raise Invalid(*problems)


def start_run(
    actor: Actor,
    name: str,
    message: Message,
    *,
    draft: tuple[str, Any] | None = None,
    idempotency_key: str = "",
    origin: Origin | None = None,
    inspected: bool = False,
) -> Run:
    """Start a released recipe or workflow, or a `draft`: its kind, and a definition that has passed its checks.

    The API and the commands give an `origin`, and so leave an inbound audit record.
    """
    actor.require(Right.RUN)
    catalog = current_catalog(actor.account)
    screened_by = origin or Origin()
    screening.screen_message(catalog, message, screened_by)
    run_id = uuid5(IDEMPOTENCY, f"{actor.account.pk} {name} {idempotency_key}") if idempotency_key else None
    if run_id and (run := Run.objects.filter(pk=run_id).first()):  # whatever would stop a new run by now
        return _repeated(run, message)
    if not draft and name not in catalog.versions:
        raise Invalid(f"There is no released recipe or workflow named {name}.{suggest(name, catalog.versions)}")
    screening.record_block(actor.account, screened_by, name, actor.name, message.parts, kind=Invocation.Kind.RUN)
    screening.raise_if_blocked(screened_by.guard)
    check_data(message.parts, (Runnable(catalog.account, name, *draft) if draft else catalog.runnable(name)).input)
    pending_run = starting.direct_run(
        catalog, message, origin, name=name, caller=actor.name, run_id=run_id, draft=draft, inspected=inspected
    )
    is_new = start_for_member(catalog.account, pending_run, origin or Origin())
    run = Run.objects.get(pk=pending_run.run.id)
    return run if is_new else _repeated(run, message)


def start_for_member(account: Account, pending_run: PendingRun, origin: Origin) -> bool:
    """`starting.start`, with a refusal raised as the API, the commands and the admin report one."""
    try:
        return starting.start_blocking(account, pending_run, origin)
    except ProtocolError as error:
        refusal = Overloaded if error.code == Code.RATE_LIMITED else Invalid
        raise refusal(error.message) from None


def _refuse_if_erased(run: Run) -> None:
    if run.erasure is not None:
        raise Conflict(f"The run {run.pk} has been erased, so it does not run again.")


def _repeated(run: Run, message: Message) -> Run:
    _refuse_if_erased(run)
    if not same_parts(first_message(run), message):
        raise Conflict("This idempotency key was used with another input.")
    return run


def event_log_of(run: Run, *, artifacts: bool = True) -> EventLog:
    return read_event_logs([EventQuery(run.pk, artifacts=artifacts)])[0]


def guardrails_of(run: Run) -> list[str]:
    return msgspec.convert(run.options, RunOptions).guardrails


def first_message(run: Run) -> Message:
    return event_log_of(run, artifacts=False).messages[0]


def outcome_of(run: Run) -> Outcome:
    """What a completed run gave."""
    event_log = event_log_of(run)
    return Outcome.of_result(event_log.result_parts(), event_log.entries[-1].picked)


def waiting_for_a_person() -> Q:
    """Select only runs that are parked, with nothing due: just after an answer, the question is still showing.

    A run whose MCP call stays open for a question cannot park. For it, an answer at once ends the item or the state.
    """
    idle = Q(due_at=None) | Q(due_at__gt=RawSQL(NOW, []))
    is_asking_caller = Q(state__in=INTERRUPTED)
    open_items = InboxItem.objects.filter(run=OuterRef("pk"), state=InboxItem.State.OPEN)
    in_open_call = open_items.filter(step__contains=f"/{OPEN_CALL_STEP}")
    is_parked = idle & Q(leased=False) & (is_asking_caller | Q(Exists(open_items)))
    holds_call_for_caller = is_asking_caller & Q(Exists(in_open_call))
    holds_call_for_member = Q(Exists(in_open_call.exclude(step__contains=f"/{TO_CALLER_STEP}")))
    return is_parked | holds_call_for_caller | holds_call_for_member


def waits_for_a_person(run: Run) -> bool:
    return Run.objects.filter(waiting_for_a_person(), pk=run.pk, last_event=run.last_event).exists()


def wait_for(run: Run, seconds: float = float("inf")) -> Run:
    """Block until a run has ended or waits for a person, or the time is up."""
    started = time.monotonic()
    while True:
        run = Run.objects.get(pk=run.pk)
        waited = time.monotonic() - started
        if run.state in TERMINAL or waited >= seconds or waits_for_a_person(run):
            return run
        release_connection()
        time.sleep(min(0.005 + waited / 8, 0.25, seconds - waited))


def signal_run(run: Run, entries: list[Entry] | None = None, **columns: Any) -> None:
    """Tell a run that something was stored for it. To add `entries`, hold its row's lock."""
    if entries:
        payloads = Payloads(run.account_id, run.pk)
        rows = events.rows(run.account_id, run.pk, run.last_event, events.pack(payloads, entries))
        columns["size"] = F("size") + payloads.added
        execute(statements.INSERT_EVENTS, rows)
        columns["last_event"] = run.last_event + len(rows)
        status = entries[-1].status
        if status:
            columns |= {"state": status.state, "changed_at": status.timestamp}
    # A leased run hears of it from its worker, which parks it only if this counter has not moved.
    due_at = Case(
        When(leased=True, then=F("due_at")), default=RawSQL(NOW, []), output_field=Run._meta.get_field("due_at")
    )
    Run.objects.filter(pk=run.pk).update(signals=F("signals") + 1, due_at=due_at, **columns)
    transaction.on_commit(partial(_announce, queue.DueRun(run.pk, run.account.queue)))


def _announce(run: queue.DueRun) -> None:
    pubsub.publish(pubsub.SIGNALS, [run.run_id])
    queue.enqueue([run])
    pubsub.publish(pubsub.EVENTS, [run.run_id])


def lock_run(run_id: UUID) -> Run:
    return Run.objects.select_for_update().get(pk=run_id)


@transaction.atomic
def answer_run(
    run_id: UUID,
    message: Message,
    invocation: records.NewInvocation | None = None,
    known: EventLog | None = None,
    options: SendOptions | None = None,
    question_index: int | None = None,
) -> EventLog:
    """Continue a run that has asked its caller something. `known` saves reading its events again, if it is current.

    With `question_index`, the message answers only that one of the open questions.
    """
    run = lock_run(run_id)
    message.id = message.id or new_id()
    if run.state in TERMINAL:
        raise Conflict(f"The task is {run.state}, so it takes no more messages. Start a new task in the same context.")
    if run.state not in INTERRUPTED:
        raise Conflict("The task is not waiting for input. Wait for it, or start a new task.")
    event_log = known if known and known.last == run.last_event else event_log_of(run)
    entries = event_log.entries
    added = [Entry(message=message), events.status_entry(State.WORKING)]
    asked = next(entry for entry in reversed(entries) if entry.status)
    if event_log.is_gateway and not asked.asks_for_token:  # its agent gets the answer, and checks it
        added[0].options = options or SendOptions()
        if question_index is not None:
            added = _held_or_joined(event_log, HeldAnswer(question_index, message), added)
    else:
        question = next(entry.status.message for entry in reversed(entries) if entry.status and entry.status.message)
        check_data(message.parts, Validator(events.schema_in(question.parts)))
    if invocation:
        invocation.skill = run.name
        execute(records.INSERT_INVOCATIONS, [invocation])
    signal_run(run, added)
    state = State.WORKING if added[-1].status else State(run.state)
    return replace(event_log, entries=entries + added, last=event_log.last + 1, state=state)


def _held_or_joined(event_log: EventLog, answer: HeldAnswer, to_continue: list[Entry]) -> list[Entry]:
    """Hold an answer while other questions are open. The last answer's message takes the held ones along."""
    if len(questions.open_questions(event_log)) > 1:
        return [Entry(held_answer=answer)]
    answers = sorted([*questions.held_answers(event_log), answer], key=attrgetter("index"))
    answer.message.parts = [part for each in answers for part in each.message.parts]
    return to_continue


def _lock_to_cancel(run_id: UUID) -> Run:
    run = lock_run(run_id)
    if run.state in TERMINAL:
        raise Conflict(f"The task is {run.state} already, so it cannot be canceled.")
    return run


@transaction.atomic
def ask_to_cancel(run_id: UUID) -> int:
    """Have a gateway's run ask its agent to cancel. Return the number of the event that holds the request."""
    run = _lock_to_cancel(run_id)
    signal_run(run, [Entry(asks_to_cancel=True)])
    return run.last_event + 1


@transaction.atomic
def stop_run(run_id: UUID) -> None:
    """Cancel a run. It is canceled from this moment; a worker then cancels what it had going on."""
    run = _lock_to_cancel(run_id)
    entry = events.status_entry(State.CANCELED)
    assert entry.status
    if run.options.get("ceiling"):
        memos = dict(Step.objects.filter(run=run).order_by("attempt").values_list("path", "memo"))
        entry.spent = report_of((state_of(memo).spending for memo in memos.values()), run.options["ceiling"])
    kept = records.keeps_exchange(run.account, State.CANCELED)
    turn = records.InboundUpdate(
        run_id=run.pk,
        status=State.CANCELED,
        skill=run.name or None,
        ended_at=events.changed_at(entry.status),
        request=None if kept else "",
    )
    execute(records.UPDATE_INBOUND, [turn])
    open_items = run.inbox.filter(state=InboxItem.State.OPEN)
    lapsed = [pk for pk, step in open_items.values_list("pk", "step") if not is_compensation(step)]
    open_items.filter(pk__in=lapsed).update(state=InboxItem.State.WITHDRAWN)
    signal_run(run, [entry], ended_at=entry.status.timestamp)


@transaction.atomic
def cancel_run(actor: Actor, run: Run) -> None:
    actor.require(Right.RUN)
    stop_run(run.pk)
    changes.log_action(actor, "canceled", "run", str(run.pk))


@transaction.atomic
def resume_run(actor: Actor, failed: Run, origin: Origin | None = None) -> Run:
    """A new run, on today's versions, that inherits the finished steps. The failed one stays as it is."""
    actor.require(Right.RUN)
    _refuse_if_erased(lock_run(failed.pk))
    if failed.state != State.FAILED:
        raise Conflict(f"Only a failed run can be resumed, and this one is {failed.state}.")
    catalog = current_catalog(actor.account)
    options = msgspec.convert(failed.options, RunOptions)
    if options.gateway:
        raise Conflict("This run passed a caller's message on to an agent, so only the caller can send it again.")
    if failed.name and not options.draft and failed.name not in catalog.versions:
        raise Conflict(f"{failed.name} has been removed, so its runs cannot be resumed.")
    # Two resumptions would each do the remaining steps, so the second collides with the first.
    pending_run = starting.direct_run(
        catalog,
        first_message(failed),
        origin and replace(origin, trace=options.trace),
        name=failed.name,
        caller=failed.caller,
        hosted=options.hosted or failed.agent,
        person=options.person,
        run_id=uuid5(failed.pk, "resumed"),
        trace=options.trace,
        skills=options.skills,
        model=options.model,
        draft=options.draft,
        first_run=options.first_run or failed.pk,
        guardrails=options.guardrails,
    )
    if pending_run.invocation:
        pending_run.invocation.caller = actor.name
    pending_run.is_refusable = failed.error_code == BUDGET_EXCEEDED  # Another run may have no call left that costs.
    pending_run.run.resumed_from = failed.pk
    pending_run.run.size = failed.size
    pending_run.run.context_id = failed.context_id
    if not start_for_member(catalog.account, pending_run, origin or Origin()):
        raise Conflict(f"This run has been resumed already, as {pending_run.run.id}.")
    inherit(catalog, failed, options.draft, pending_run.run.id)
    changes.log_action(actor, "resumed", "run", str(failed.pk), after=str(pending_run.run.id))
    return Run.objects.get(pk=pending_run.run.id)


def run_again(actor: Actor, run: Run) -> Run:
    """A new run from the start, with the same message."""
    _refuse_if_erased(run)
    if not run.name:
        raise Conflict("No skill was ever chosen for this run, so there is nothing to run again.")
    first = first_message(run)
    message = Message("user", first.parts, metadata=first.metadata)
    return start_run(actor, run.name, message, draft=msgspec.convert(run.options, RunOptions).draft)
