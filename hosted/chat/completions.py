"""A chat completions request: it starts a task, answers one, or waits for one."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from functools import partial
from typing import Any

from django.conf import settings

from hosted import following, submission
from hosted.chat import turns
from hosted.chat.calls import Call
from hosted.chat.replies import ChatStream, Reply, finish_reason_of
from hosted.chat.transcripts import Transcript
from hosted.models import ChatTurn
from hosted.repeats import answer_once, refuse_if_erased, submit_once
from plumbing import memory
from plumbing.batching import writer
from plumbing.database import in_bulk_thread, in_thread
from protocol.chat.attachments import with_documents_as_file
from protocol.chat.replies import ChatError, Completion, TaskFailed
from protocol.chat.requests import ChatRequest
from protocol.errors import Code, ProtocolError
from protocol.types import INTERRUPTED, SETTLED, Message, State
from workflows.runs.questions import open_questions
from workflows.runs.reading import EventLog, EventQuery, closing, read_event_log, watching

ALREADY_ANSWERED = (
    "That question has been answered already, and the task has gone on. "
    "To change the answer, edit the message that started the task, or start a new chat."
)


async def complete(call: Call, request: ChatRequest, skill: str | None) -> bytes | AsyncIterator[bytes]:
    is_slow_to_screen = call.snapshot.is_guarded and len(call.body) > submission.LARGEST_SCREENED_AT_ONCE
    if len(call.body) > memory.SMALL or is_slow_to_screen:
        transcript = await in_bulk_thread(Transcript, call, request, skill)
    else:
        transcript = Transcript(call, request, skill)
    turn = await in_thread(turns.begin, call.principal, transcript)
    try:
        event_log = await _perform(call, turn, transcript, skill)
        transcript.forget_messages()
        completion = Completion(turn.pk.hex, request.model or call.agent)
        if request.stream:
            return _stream(call, turn, transcript, completion, event_log)
        return await _wait(call, turn, transcript, completion, event_log)
    except BaseException:  # which includes being canceled when the client hangs up
        writer.submit(turns.abandon, turn.pk)
        raise


async def _perform(call: Call, turn: ChatTurn, transcript: Transcript, skill: str | None) -> EventLog:
    """Each action is safe to repeat, since the turn's id is that of its message and of any run that it starts."""
    message = transcript.message(str(turn.pk), turn.context_id, turn.earlier_count)
    call.message = message
    call.origin.options.stream = transcript.request.stream
    call.origin.is_blocking = not transcript.request.stream
    try:
        if turn.action == ChatTurn.Action.START:
            return await submit_once(call, skill, message, turn.run_id)
        event_log = await read_event_log(EventQuery(turn.run_id))
        refuse_if_erased(call, event_log)
        if not event_log.last:
            raise ProtocolError(Code.TASK_NOT_FOUND, "This conversation's task has been deleted. Start a new chat.")
        if turn.action == ChatTurn.Action.ANSWER and not _needs_no_answer(turn, event_log):
            return await _answer(call, turn, message, event_log)
        await in_thread(submission.renew_token, call.principal, event_log, call.origin)
        return event_log
    except ProtocolError:
        await in_thread(turns.refuse, turn)
        raise


async def _answer(call: Call, turn: ChatTurn, message: Message, event_log: EventLog) -> EventLog:
    await submission.count_message(call.principal, call.origin)
    message.task_id = event_log.task_id
    questions = open_questions(event_log)
    index = min(questions)
    is_passed_on = event_log.is_gateway and questions[index].style == "plain"  # to an agent that may refuse files
    if not is_passed_on:
        message.parts = with_documents_as_file(message.parts)
    # The agent behind a gateway may want its answer in a shape that nobody can type.
    shaped = questions[index].reply(message.parts)
    if shaped is None:
        raise ProtocolError(Code.INVALID_PARAMS, "Answer yes or no.", field="messages")
    message.parts = shaped
    return await answer_once(call, message, event_log, partial(_needs_no_answer, turn), question_index=index)


def _message_ids(event_log: EventLog) -> list[str]:
    return [entry.sent.id for entry in event_log.entries if entry.sent]


def _needs_no_answer(turn: ChatTurn, event_log: EventLog) -> bool:
    """Whether the task has this answer already, or has stopped waiting by itself. Another answer is an error."""
    message_ids = _message_ids(event_log)
    if str(turn.pk) in message_ids:
        return True
    if message_ids[-1] != turn.message_id:
        raise ChatError(Code.INVALID_REQUEST, "already_answered", ALREADY_ANSWERED, field="messages")
    return following.state_of(event_log.entries) not in INTERRUPTED


def _message_to_reply_to(turn: ChatTurn, event_log: EventLog) -> str:
    own = str(turn.pk)
    return own if own in _message_ids(event_log) else turn.message_id


async def _wait(
    call: Call, turn: ChatTurn, transcript: Transcript, completion: Completion, event_log: EventLog
) -> bytes:
    message_id = _message_to_reply_to(turn, event_log)
    reply = Reply(event_log, message_id)
    if reply.task.status.state not in SETTLED:
        with watching(event_log.run_id, event_log.last) as watch:
            watch.notified.set()
            event_log = await following.until_settled(call, event_log, watch, settings.CHAT_WAIT_SECONDS)
        reply = Reply(event_log, message_id)
    state = reply.task.status.state
    if state not in SETTLED and closing.is_set():
        message = "This server is stopping. The task goes on: send the same request again."
        raise ProtocolError(Code.UNAVAILABLE, message, retry_after=1)
    outcome, content = reply.result(transcript.request.wants_json)
    await in_thread(turns.deliver, turn, transcript, outcome, message_id, content)
    if outcome == ChatTurn.Outcome.FAILED:
        raise TaskFailed(state, content)
    body = completion.whole(content, finish_reason_of(outcome))
    if call.keeps_reply(state):
        await call.keep_reply(body)
    return body


async def _stream(
    call: Call, turn: ChatTurn, transcript: Transcript, completion: Completion, event_log: EventLog
) -> AsyncIterator[bytes]:
    try:
        reply = Reply(event_log, _message_to_reply_to(turn, event_log))
        # The task may have gone on to a later turn, whatever its state is now.
        at_rest = set(State) if reply.task.status.state in SETTLED else SETTLED
        chat_stream = ChatStream(completion, reply, turn, transcript)
        frames: Any = following.stream(call, event_log, chat_stream, at_rest)
        async with aclosing(frames):
            async for some in frames:
                yield some
    finally:
        writer.submit(turns.abandon, turn.pk)  # This changes nothing if the reply was delivered.
