"""Waiting for a run on a client's behalf, and ending the wait in the best way that the client supports."""

import math
import time
from collections.abc import AsyncIterator, Iterable
from itertools import takewhile

from django.conf import settings

from hosted import following
from hosted.following import StreamWriter, Update
from hosted.mcp import questions, results, tasks
from hosted.mcp.calls import Call, Reply
from plumbing.database import DB_UNAVAILABLE
from plumbing.json_text import encode
from protocol.errors import Code, ProtocolError
from protocol.event_stream import write_event
from protocol.mcp.names import Json
from protocol.types import SETTLED, TERMINAL, State, Status, StatusUpdate
from workflows.runs.payload_storage import PayloadLost
from workflows.runs.reading import EventLog, EventQuery, Watch, read_event_log

# A run that ends this soon gets a plain reply, even where the client could take a task or a stream.
QUICK_SECONDS = 0.5
FORM_SECONDS = 3600  # how long a stream stays open for a person to fill in a form


async def reply(call: Call, event_log: EventLog, watch: Watch) -> Reply:
    client = call.client
    wants_progress = call.posted.progress_token is not None and not client.takes_tasks
    seconds = QUICK_SECONDS if client.takes_tasks or wants_progress else call.seconds_left
    event_log = await following.until_settled(call, event_log, watch, seconds)
    state = following.state_of(event_log.entries)
    if wants_progress and (state not in SETTLED or _progress_so_far(event_log)):
        return _stream(ResultStream(call, event_log, settings.MCP_WAIT_SECONDS), event_log)
    if not client.is_stateless and questions.questions_to_elicit(call, event_log):
        return _stream(ResultStream(call, event_log, settings.MCP_WAIT_SECONDS), event_log)
    result = _result(call, event_log)
    if call.keeps_reply(state):
        await call.keep_reply(encode(call.posted.result(result)))
    return result


async def task_result(call: Call) -> Reply:
    """2025-11-25's `tasks/result`, which waits as long as the task takes."""
    event_log = await tasks.find(call)
    if tasks.has_ended(call, event_log):
        return _result(call, event_log)
    return _stream(ResultStream(call, event_log, math.inf), event_log)


def _result(call: Call, event_log: EventLog) -> Json:
    client = call.client
    asked = questions.questions_to_elicit(call, event_log) if client.is_stateless else []
    if asked:
        return {
            "resultType": "input_required",
            "inputRequests": {question.key: question.elicitation(client.version) for question in asked},
            "requestState": asked[0].reference,
        }
    if client.takes_tasks and following.state_of(event_log.entries) not in SETTLED:
        return {"resultType": "task"} | tasks.describe(call, event_log)
    result = results.tool_result(call, event_log)
    result["_meta"] |= _related_task(call, event_log)
    return result


def _related_task(call: Call, event_log: EventLog) -> Json:
    if call.method != "tasks/result":
        return {}
    return {tasks.RELATED_TASK_KEY: {"taskId": tasks.id_of(call, event_log)}}


def _progress_in(statuses: Iterable[Status]) -> list[str]:
    texts = (results.status_text(status) for status in statuses if status.state == State.WORKING)
    return [text for text in texts if text]


def _progress_so_far(event_log: EventLog) -> list[str]:
    """What the run has reported since the caller's last message."""
    newest_first = takewhile(lambda entry: entry.message is None, reversed(event_log.entries))
    return _progress_in(entry.status for entry in newest_first if entry.status)[::-1]


class ResultStream(StreamWriter):
    """Progress, and then the result. In the handshake's generation, a question is a request on the same stream."""

    def __init__(self, call: Call, event_log: EventLog, seconds: float) -> None:
        self.call = call
        self.deadline = time.monotonic() + seconds
        self.asking: EventLog | None = None  # the task, if the last frame was a question
        self._run_id = event_log.run_id
        self._seconds = seconds
        self._progress_count = 0
        self._last_asked = 0  # the round of the last questions that were sent
        self._waits_for_answer = False

    def first_frames(self, event_log: EventLog, is_over: bool) -> bytes:
        return b"" if self._waits_for_answer else self._progress_frames(_progress_so_far(event_log))

    def frames(self, updates: list[Update]) -> bytes:
        statuses = [update.status for update in updates if isinstance(update, StatusUpdate)]
        if statuses and self._waits_for_answer:
            self._waits_for_answer = False
            self.deadline = time.monotonic() + self._seconds
        return self._progress_frames(_progress_in(statuses))

    def _progress_frames(self, texts: list[str]) -> bytes:
        if self.call.posted.progress_token is None:
            return b""
        numbered = enumerate(texts, self._progress_count + 1)
        self._progress_count += len(texts)
        return b"".join(write_event(self.call.posted.progress(count, text)) for count, text in numbered)

    async def last_frames(self) -> bytes:
        call = self.call
        try:
            event_log = await read_event_log(EventQuery(self._run_id))
        except (PayloadLost, *DB_UNAVAILABLE):
            raise ProtocolError(Code.UNAVAILABLE, "The result cannot be read now.") from None
        asked = [] if call.client.is_stateless else questions.questions_to_elicit(call, event_log)
        if not asked or asked[0].round == self._last_asked:
            call.is_answered = True
            return write_event(call.posted.result(_result(call, event_log)))
        self.asking = event_log
        self.deadline = time.monotonic() + (FORM_SECONDS if call.method == "tools/call" else math.inf)
        self._last_asked = asked[0].round
        self._waits_for_answer = True
        return b"".join(self._request_frame(event_log, question) for question in asked)

    def _request_frame(self, event_log: EventLog, question: questions.Question) -> bytes:
        request = question.elicitation(self.call.client.version)
        request["params"]["_meta"] = _related_task(self.call, event_log)
        return write_event({"jsonrpc": "2.0", "id": f"{question.reference}/{question.id}"} | request)

    def error_frame(self, error: ProtocolError) -> bytes:
        self.call.is_answered = True
        return write_event(self.call.posted.error(error))


async def _stream(writer: ResultStream, event_log: EventLog) -> AsyncIterator[bytes]:
    async for frames in following.stream(writer.call, event_log, writer):
        yield frames
    while writer.asking:
        event_log = writer.asking
        writer.asking = None
        async for frames in following.stream(writer.call, event_log, writer, at_rest=TERMINAL):
            yield frames
