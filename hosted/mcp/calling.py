"""A call of a tool: it starts a run, continues one, or repeats a call that we have had."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from uuid import UUID, uuid5

from uuid_utils.compat import uuid4

from hosted import following, rates, repeats, submission
from hosted.mcp import questions, replies, runs, tasks, tools
from hosted.mcp.calls import Call, Reply, ToolError
from hosted.mcp.questions import Responses
from plumbing.database import in_thread
from plumbing.json_text import dumps, encode
from plumbing.validation import suggest
from protocol.a2a.card import Skill
from protocol.errors import Code, ProtocolError
from protocol.fields import Fields
from protocol.mcp.names import Json
from protocol.mcp.param_headers import header_text
from protocol.mcp.server import check_header
from protocol.types import Message, SendOptions
from workflows.runs.reading import EventLog, Watch, watching

IDEMPOTENCY_HEADER = "Idempotency-Key"
IDEMPOTENCY_KEY = "dragoman/idempotencyKey"  # in `_meta`, for clients that cannot set a header on one call
# The refusals that a model can do something about.
_CORRECTABLE = (Code.INVALID_PARAMS, Code.TASK_NOT_FOUND, Code.UNSUPPORTED_OPERATION, Code.CONTENT_TYPE_NOT_SUPPORTED)


async def call_tool(call: Call) -> Reply:
    params = call.posted.params
    name = params.text("name")
    arguments = params.mapping("arguments")
    state = params.text("requestState")
    responses = call.posted.input_responses()
    if call.posted.progress_token is not None:
        call.origin.options = SendOptions(stream=True)
    tool = tools.tool_named(call.principal, name)
    if tool and call.client.is_stateless:
        for header, path in tool.mirrored.items():
            check_header(call.posted.headers, header, header_text(arguments, path))
    if tool and not state:
        if _wants_task(call):  # the client expects a task or an error, and no result
            return await _start(call, tool.skill, arguments, responses)
        with _as_tool_errors():
            return await _start(call, tool.skill, arguments, responses)
    await rates.check(call.principal, call.address, "requests")
    if state:
        return await _retry_with_answer(call, name, state, responses)
    if name != tools.toolset_of(call.snapshot).follow_up:
        hint = suggest(name[:80], tools.tools_of(call.principal))
        raise ProtocolError(Code.INVALID_PARAMS, f"There is no tool {name[:80]!r}.{hint}")
    with _as_tool_errors():
        return await _reply(call, await _follow_up(call, arguments))


@contextmanager
def _as_tool_errors() -> Iterator[None]:
    try:
        yield
    except ProtocolError as error:
        if error.code not in (*_CORRECTABLE, Code.BUDGET_EXCEEDED):  # The model can tell its user of that too.
            raise
        raise ToolError(error.code, error.message) from None


def _wants_task(call: Call) -> bool:
    return call.client.version == tasks.BUILT_IN_VERSION and call.posted.params.child("task") is not None


def _idempotency_key(call: Call) -> str:
    """Callers without a key share a namespace, so an id of their own choosing could be another's."""
    key = call.posted.meta.get(IDEMPOTENCY_KEY) or call.posted.headers.get(IDEMPOTENCY_HEADER)
    if not key or not call.principal.is_authenticated:
        return ""
    return Fields({IDEMPOTENCY_KEY: key}, strict=True).id(IDEMPOTENCY_KEY)


def _run_id_in_session(call: Call, request_id: object) -> UUID:
    """A session never uses a request's id twice, so the two name a call. Only its client knows the session's id."""
    return uuid5(call.principal.namespace, f"mcp {call.client.session_id} {dumps(request_id)}")


async def _start(call: Call, skill: Skill, arguments: Json, responses: Responses) -> Reply:
    try:
        if skill.id in call.snapshot.spec.require_mcp_tasks and not _wants_task(call):
            tasks.require(call)
        message = tools.message_for(call.snapshot, skill, arguments)
    except ProtocolError:
        await submission.count_message(call.principal, call.origin)
        raise
    call.message = message
    call.origin.is_blocking = not _wants_task(call)
    message.id = _idempotency_key(call)
    run = partial(_run, call, skill, message, responses)
    if message.id:
        return await run(repeats.run_id_for(call.principal, message))
    if not call.client.session_id:
        run_id = uuid4()
        if call.client.is_stateless:
            runs.cancel_if_abandoned(call, run_id)
        return await run(run_id)
    run_id = _run_id_in_session(call, call.posted.id)
    try:
        return await run(run_id)
    except repeats.ReusedId:  # some clients give all their requests the same id
        digest = hashlib.sha256(encode([skill.id, message.parts, message.context_id])).hexdigest()
        return await run(uuid5(run_id, digest))


async def _run(call: Call, skill: Skill, message: Message, responses: Responses, run_id: UUID) -> Reply:
    message.id = message.id or str(run_id)
    with watching(run_id, 1) as watch:
        event_log = await repeats.submit_once(call, skill.id or None, message, run_id)
        if _wants_task(call):
            return {"task": tasks.describe(call, event_log)}
        if responses:
            event_log = await _answer_in_advance(call, event_log, watch, responses)
        return await replies.reply(call, event_log, watch)


async def _answer_in_advance(call: Call, event_log: EventLog, watch: Watch, responses: Responses) -> EventLog:
    """A client that knows what a tool asks first may send the answer with its call."""
    event_log = await following.until_settled(call, event_log, watch, call.seconds_left)
    first = [question for question in questions.questions_in(event_log) if question.round == 1 and question.is_alone]
    return await questions.answer_with_forms(call, event_log, first, responses)


async def _retry_with_answer(call: Call, name: str, state: str, responses: Responses) -> Reply:
    """The same call again, with an answer. If the question has been answered already, the call only waits."""
    await rates.check(call.principal, call.address, "requests")
    event_log, asked = await questions.find_referenced(call, state)
    toolset = tools.toolset_of(call.snapshot)
    if name != toolset.follow_up:
        if name not in toolset.tools or toolset.tools[name] is not tools.tool_that_started(call.snapshot, event_log):
            raise ProtocolError(Code.INVALID_PARAMS, "The requestState belongs to a call of another tool.")
        if call.client.is_stateless and not _idempotency_key(call):
            runs.cancel_if_abandoned(call, event_log.run_id)
    return await _reply(call, await questions.answer_with_forms(call, event_log, asked, responses))


async def _follow_up(call: Call, arguments: Json) -> EventLog:
    given = tools.without_nulls(arguments)
    for name in ("question", "answer"):
        if not isinstance(given.get(name, ""), str):
            given[name] = dumps(given[name])
    tools.check_arguments(given, tools.FOLLOW_UP_ARGUMENTS)
    event_log = await runs.find(call, given["task_id"])
    if given.get("cancel"):
        return await runs.cancel(call, event_log)
    asked = questions.questions_in(event_log)
    if not asked or not given.get("answer"):
        return event_log
    if "question" not in given:
        raise ProtocolError(Code.INVALID_PARAMS, f"Give `question` with `answer`. The open one is {asked[0].id}.")
    question = next((question for question in asked if question.id == given["question"]), None)
    if question is None:
        return event_log
    return await questions.answer_with_text(call, event_log, question, given["answer"]) or event_log


async def _reply(call: Call, event_log: EventLog) -> Reply:
    with watching(event_log.run_id, event_log.last) as watch:
        watch.notified.set()
        return await replies.reply(call, event_log, watch)


async def cancel_call(call: Call) -> None:
    """`notifications/cancelled`. The run's id comes from the session, so any process can cancel the call."""
    if call.client.session_id:
        run_id = _run_id_in_session(call, call.posted.params.get("requestId"))
        await in_thread(runs.stop, call.account.pk, run_id)
