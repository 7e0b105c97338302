"""A caller's message: it starts a task, continues one, or repeats one that we have had."""

from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from functools import partial
from uuid import UUID

from hosted import following, rates, submission
from hosted.a2a import gateway_replies, repeats, task_queries, webhooks
from hosted.a2a.calls import Call
from hosted.a2a.streams import TaskStream
from hosted.repeats import answer_once, run_id_for
from plumbing.database import in_thread
from plumbing.ids import new_id
from protocol.a2a.extensions import extensions_in, skill_hint
from protocol.a2a.operations import Send
from protocol.errors import Code, ProtocolError, RelayedError
from protocol.types import Dialect, Message, SendOptions, same_parts
from workflows.runs.reading import EventLog, EventQuery, Watch, read_event_log, watching


async def send(call: Call, request: Send) -> bytes | AsyncIterator[bytes]:
    message = request.message
    if call.binding.dialect == Dialect.V01 and (message.task_id or not message.id):
        message.task_id = message.task_id or new_id()  # the caller may leave the choice to us
        message.id = repeats.legacy_message_id(call, message)
    if call.snapshot.gateway:
        extensions = extensions_in(call.request.headers)
        call.origin.options = SendOptions(request.metadata, request.output_modes, extensions, request.stream)
    await submission.screen(call.principal, message, call.origin)
    try:
        return await _take(call, request)
    except RelayedError:
        raise
    except ProtocolError:
        # A refusal tells its caller that nothing ran, which is untrue of a message that we took before.
        if (event_log := await _taken_before(call, request)) is None:
            raise
    with watching(event_log.run_id, event_log.last) as watch:
        watch.notified.set()
        return await _reply(call, request, event_log, watch)


async def _take(call: Call, request: Send) -> bytes | AsyncIterator[bytes]:
    await submission.count_message(call.principal, call.origin)
    if request.push:
        await webhooks.check(call.account, request.push)
    event_log = await _task_named(call, request.message)
    run_id = event_log.run_id if event_log else _run_id(call, request.message)
    with watching(run_id, event_log.last if event_log else 1) as watch:
        event_log = await (_continue(call, request, event_log) if event_log else _start(call, request, run_id))
        return await _reply(call, request, event_log, watch)


async def _taken_before(call: Call, request: Send) -> EventLog | None:
    """These look-ups are rate-limited too, so that a throttled caller cannot flood the database."""
    message = request.message
    with suppress(ProtocolError):
        await rates.check(call.principal, call.address, "repeats")
        event_log = await _task_named(call, message)
        if event_log is None:
            event_log = await read_event_log(EventQuery(_run_id(call, message)))
        if event_log.last and await in_thread(repeats.is_repeat, call, request, event_log):
            return event_log
    return None


async def _reply(call: Call, request: Send, event_log: EventLog, watch: Watch) -> bytes | AsyncIterator[bytes]:
    if event_log.is_gateway and (request.message.id == event_log.messages[-1].id or not request.stream):
        return await gateway_replies.reply(call, request, event_log, watch)
    if request.stream:
        return following.stream(call, event_log, TaskStream(call.binding, request.history_length))
    if request.wait:
        event_log = await following.until_settled(call, event_log, watch)
    task = task_queries.shortened(event_log.task(), request.history_length)
    reply = call.binding.result(task)
    if call.keeps_reply(task.status.state):
        await call.keep_reply(reply)
    return reply


async def _task_named(call: Call, message: Message) -> EventLog | None:
    if not message.task_id:
        return None
    if call.binding.dialect == Dialect.V01:  # there, an id that we do not know names a new task
        return await task_queries.look_up(call, message.task_id)
    return await task_queries.find(call, message.task_id)


def _run_id(call: Call, message: Message) -> UUID:
    if message.task_id and call.principal.is_authenticated:
        return task_queries.run_id_for_task(call.principal.namespace, message.task_id)
    return run_id_for(call.principal, message)


async def _start(call: Call, request: Send, run_id: UUID) -> EventLog:
    skill = skill_hint(request, call.snapshot.card_skills)
    call.origin.is_blocking = request.wait and not (request.stream or request.push or request.message.task_id)
    try:
        return await submission.submit(
            call.principal, skill, request.message, call.origin, run_id=run_id, also_store=_webhook_saver(call, request)
        )
    except submission.AlreadySubmitted:  # by an earlier copy of this message, or by another message with its id
        return await _continue(call, request, await read_event_log(EventQuery(run_id)))


async def _continue(call: Call, request: Send, event_log: EventLog) -> EventLog:
    is_repeat = partial(_is_repeated_answer, call, request, event_log)
    return await answer_once(call, request.message, event_log, is_repeat, _webhook_saver(call, request))


def _is_repeated_answer(call: Call, request: Send, on_arrival: EventLog, event_log: EventLog) -> bool:
    message = request.message
    if repeats.is_repeat(call, request, event_log):
        return True
    if call.binding.dialect == Dialect.V01:
        # A message cannot answer a question that was asked only after it came.
        return any(same_parts(message, rival) for rival in event_log.messages[len(on_arrival.messages) :])
    if message.context_id not in ("", event_log.context_id):
        raise ProtocolError(Code.INVALID_PARAMS, "The task belongs to another context.", field="message.contextId")
    return False


def _webhook_saver(call: Call, request: Send) -> Callable[[EventLog], object] | None:
    return partial(webhooks.save, call, config=request.push) if request.push else None
