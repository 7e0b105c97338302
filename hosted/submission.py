"""The one way in which a caller's message starts a task, whatever protocol it came by."""

from collections.abc import Callable
from functools import partial
from typing import Any
from uuid import UUID

from uuid_utils.compat import uuid4

from accounts.scope import scope
from audit import records
from hosted import rates
from hosted.snapshots import Principal
from plumbing import log_ids
from plumbing.database import in_bulk_thread, in_thread
from plumbing.errors import Invalid
from plumbing.text import storable
from plumbing.validation import suggest
from protocol.a2a.extensions import skills_named
from protocol.claims import name_of
from protocol.errors import Code, ProtocolError
from protocol.guardrails.screens import block_message
from protocol.types import Message
from workflows.catalog import Runnable
from workflows.inputs import routing
from workflows.models import Run
from workflows.runs import actions, caller_tokens, screening, starting
from workflows.runs.intake import Gateway, PendingRun
from workflows.runs.reading import EventLog
from workflows.runs.starting import Origin

MAX_REFERENCES = 100  # in a message to a gateway, which looks up each of them
LARGEST_SCREENED_AT_ONCE = 8192  # bytes of a request. A larger one would hold up the event loop


class AlreadySubmitted(Exception):
    """A run has this id already. Nothing was stored."""


async def count_message(principal: Principal, origin: Origin) -> None:
    """Count a message against its caller's rate limit, once. Call it early if costly work comes before `submit`."""
    if not origin.is_counted:
        origin.is_counted = True
        await rates.check(principal, origin.address, "messages")


async def screen(principal: Principal, message: Message, origin: Origin) -> None:
    """Redact a message in place, once. Call it early if the message is compared or recorded before `submit`."""
    if not principal.snapshot.is_guarded or origin.screened is message:
        return
    if len(origin.body) > LARGEST_SCREENED_AT_ONCE:
        await in_bulk_thread(_screen, principal, message, origin)
    else:
        _screen(principal, message, origin)


def _screen(principal: Principal, message: Message, origin: Origin) -> None:
    screening.screen_message(principal.snapshot.catalog, message, origin, principal.snapshot.spec.guardrails)


def _check_guardrails(origin: Origin) -> None:
    blocker = origin.guard.requests.blocker
    if blocker:
        raise ProtocolError(Code.INVALID_PARAMS, block_message(blocker), field="message")


async def submit(
    principal: Principal,
    skill: str | None,
    message: Message,
    origin: Origin,
    *,
    run_id: UUID | None = None,
    also_store: Callable[[EventLog], object] | None = None,
) -> EventLog:
    """Check a message, and store its run with its audit record. A refusal is a ProtocolError, and stores nothing.

    With no `skill`, the message chooses one. A `run_id` that is derived from the message makes a repeat of it raise
    AlreadySubmitted. `also_store` runs in the same transaction.
    """
    snapshot = principal.snapshot
    await screen(principal, message, origin)
    skill = skill and origin.guard.requests.text(skill)  # a gateway stores whatever its caller names
    await count_message(principal, origin)
    _check_enabled(principal)
    _check_guardrails(origin)
    gateway = _gateway(principal, skill, message, origin)
    runnable = None if gateway else _choose_skill(principal, skill, message)
    if runnable:
        try:
            actions.check_data(message.parts, runnable.input)
        except Invalid as error:
            raise data_refusal(error) from error
    if message.context_id and not principal.is_authenticated:
        await in_thread(_check_context, principal, message.context_id)

    run_id = run_id or uuid4()
    task_id = message.task_id or str(run_id)
    name = runnable.name if runnable else ""
    log_ids.add(run_id=run_id, task_id=task_id, trace_id=origin.trace.id)
    skill = gateway.skill if gateway else name
    invocation = _accepted(principal, message, origin, run_id=run_id, task_id=task_id, skill=storable(skill or "", 64))
    choices = [] if runnable else [each.name for each in principal.skills]
    may_exchange = not snapshot.exchanging_skills.isdisjoint([name, *choices])
    pending_run = PendingRun(
        snapshot.catalog,
        message,
        name=name,
        caller=principal.name,
        hosted=snapshot.agent.name,
        person=principal.person,
        run_id=run_id,
        task_id=task_id,
        trace=origin.trace_within(invocation),
        skills=choices,
        model=snapshot.spec.model,
        gateway=gateway,
        token=origin.token if may_exchange else None,
        guardrails=snapshot.spec.guardrails,
        is_blocking=origin.is_blocking,
    )
    pending_run.run.agent = snapshot.agent.name
    pending_run.run.namespace = principal.namespace
    pending_run.invocation = invocation
    event_log = EventLog(run_id, 1, list(pending_run.entries), principal.namespace, task_id, pending_run.run.context_id)
    if also_store:
        pending_run.extra = partial(also_store, event_log)
    if not await starting.start(snapshot.account, pending_run, origin):
        raise AlreadySubmitted
    return event_log


def _accepted(principal: Principal, message: Message, origin: Origin, **columns: Any) -> records.NewInvocation:
    snapshot = principal.snapshot
    person = name_of(principal.person)
    return origin.accepted(snapshot.account, snapshot.agent.name, principal.name, message, person=person, **columns)


def answer(
    principal: Principal, task: EventLog, message: Message, origin: Origin, question_index: int | None = None
) -> EventLog:
    """Continue one of the principal's tasks that has asked something. Raises Conflict or Invalid."""
    _screen(principal, message, origin)
    _check_enabled(principal)
    _check_guardrails(origin)
    if task.is_gateway:
        _check_references(message)
        _check_gateway_skill(principal, None, message, origin)
    invocation = _accepted(principal, message, origin, run_id=task.run_id, task_id=task.task_id)
    invocation.request = origin.request_copy(principal.snapshot.account)
    renew_token(principal, task, origin)
    return actions.answer_run(task.run_id, message, invocation, task, origin.options, question_index)


def renew_token(principal: Principal, task: EventLog, origin: Origin) -> None:
    """Give one of the principal's tasks the token that this request came with, if the task keeps one."""
    if origin.token:
        caller_tokens.renew(principal.snapshot.account.pk, task.run_id, origin.token)


def _check_enabled(principal: Principal) -> None:
    if not principal.snapshot.spec.enabled:
        raise ProtocolError(Code.UNAVAILABLE, "This agent has been switched off.")


def _gateway(principal: Principal, skill: str | None, message: Message, origin: Origin) -> Gateway | None:
    """Where the message goes, if the hosted agent is a gateway. The message is given the name of its skill."""
    agent = principal.snapshot.spec.agent
    if agent is None:
        return None
    _check_references(message)
    named = _check_gateway_skill(principal, skill, message, origin)
    if skill is None and principal.allowed is not None and len(principal.card_skills) == 1:
        skill = principal.card_skills[0].id
    if skill and not named:
        message.metadata = message.metadata | {"skillId": skill}
    return Gateway(agent, named[0] if named else skill, origin.options)


def _check_references(message: Message) -> None:
    if len(message.reference_task_ids) > MAX_REFERENCES:
        text = f"A message may refer to at most {MAX_REFERENCES} tasks."
        raise ProtocolError(Code.INVALID_PARAMS, text, field="message.referenceTaskIds")


def _check_gateway_skill(principal: Principal, skill: str | None, message: Message, origin: Origin) -> list[str]:
    """Refuse a message that asks for a skill which its caller may not use. Return the skills that it names itself."""
    named = skills_named(message, origin.options.metadata, principal.snapshot.card_skills)
    if principal.allowed is not None:
        allowed = [each.id for each in principal.card_skills]
        for name in filter(None, [skill, *named]):
            if name not in allowed:
                raise ProtocolError(Code.PERMISSION_DENIED, f"The caller {principal.name} may not use {name[:80]}.")
        if not allowed:
            raise ProtocolError(Code.PERMISSION_DENIED, f"The caller {principal.name} may not use any skill.")
    return named


def _choose_skill(principal: Principal, name: str | None, message: Message) -> Runnable | None:
    """None leaves the choice to the run, which can ask."""
    allowed = {skill.name: skill for skill in principal.skills}
    if name is None and allowed:
        return routing.choose(message.parts, principal.skills)
    if name in allowed:
        return allowed[name]
    if name is None or name in principal.snapshot.spec.skills:
        raise ProtocolError(Code.PERMISSION_DENIED, f"The caller {principal.name} may not use {name or 'any skill'}.")
    text = f"There is no skill {name[:80]!r}.{suggest(name[:80], allowed)} The skills are: {', '.join(allowed)}."
    raise ProtocolError(Code.INVALID_PARAMS, text, field="message.metadata.skillId")


def _check_context(principal: Principal, context_id: str) -> None:
    """Callers without a key share one namespace, so an id of their own choosing could be another's."""
    with scope(principal.snapshot.account.pk):
        if not Run.objects.filter(namespace=principal.namespace, context_id=context_id).exists():
            text = "Without a key, a contextId must be one that this agent gave. Leave it out to get one."
            raise ProtocolError(Code.INVALID_PARAMS, text, field="message.contextId")


def data_refusal(error: Invalid) -> ProtocolError:
    problems = "; ".join(map(str, error.problems[:10]))
    place = error.problems[0].place or "data"
    return ProtocolError(Code.INVALID_PARAMS, f"The data does not fit the schema: {problems}", field=place)
