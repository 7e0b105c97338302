"""Performing an A2A operation for a caller that has been identified."""

from collections.abc import AsyncIterator, Callable
from typing import Any, TypeVar

from accounts.scope import scope
from hosted import following, gateways, rates
from hosted.a2a import sending, task_queries, webhooks
from hosted.a2a.calls import Call
from hosted.a2a.cards import card_of
from hosted.a2a.streams import TaskStream
from hosted.views import base_url_of
from plumbing.database import in_thread
from protocol.a2a import operations as op
from protocol.a2a.server import Result
from protocol.errors import Code, ProtocolError
from protocol.types import TERMINAL, Dialect

T = TypeVar("T")


async def perform(call: Call) -> bytes | AsyncIterator[bytes]:
    """The body of the reply, or its stream."""
    operation = call.operation
    has_no_key = not call.principal.is_authenticated
    is_anonymous_legacy_call = has_no_key and call.binding.dialect == Dialect.V01
    if isinstance(operation, op.Send) and not is_anonymous_legacy_call:
        return await sending.send(call, operation)
    await rates.check(call.principal, call.address, "requests")
    if is_anonymous_legacy_call:
        raise _needs_key("A2A 0.1, whose callers choose their own task ids,")
    if has_no_key and isinstance(operation, op.ListTasks | op.GetExtendedCard):
        raise _needs_key(call.binding.method)
    if isinstance(operation, op.Subscribe):
        event_log = await task_queries.find(call, operation.task_id)
        if call.binding.dialect == Dialect.V10:
            state = following.state_of(event_log.entries)
            if state in TERMINAL:
                message = f"The task is {state}, so nothing more will happen. Get it."
                raise ProtocolError(Code.UNSUPPORTED_OPERATION, message)
        # The stream stays open while the task waits for input.
        return following.stream(call, event_log, TaskStream(call.binding), TERMINAL)
    return call.binding.result(await _result(call))


async def _result(call: Call) -> Result:
    async def scoped(function: Callable[..., T], *args: Any) -> T:
        with scope(call.account.pk):
            return await in_thread(function, *args)

    match call.operation:
        case op.GetTask(task_id, history_length):
            event_log = await task_queries.find(call, task_id)
            return task_queries.shortened(event_log.a2a_task(), history_length)
        case op.ListTasks() as wanted:
            return await in_thread(task_queries.page, call.principal.namespace, wanted)
        case op.CancelTask(task_id):
            return (await gateways.cancel(call, await task_queries.find(call, task_id))).a2a_task()
        case op.SetPush(config):
            event_log = await task_queries.find(call, config.task_id)
            await webhooks.check(call.account, config)
            return await in_thread(webhooks.save, call, event_log, config)
        case op.GetPush(task_id, config_id):
            return await scoped(webhooks.get, await task_queries.find(call, task_id), config_id)
        case op.ListPush(task_id):
            return await scoped(webhooks.list_configs, await task_queries.find(call, task_id))
        case op.DeletePush(task_id, config_id):
            await scoped(webhooks.delete, await task_queries.find(call, task_id), config_id)
            return None
        case op.GetExtendedCard():
            skills = tuple(skill.id for skill in call.principal.card_skills)
            card = await in_thread(card_of, call.snapshot, base_url_of(call.request), skills)
            return card.document
    raise TypeError(f"{type(call.operation).__name__} has no single result.")


def _needs_key(what: str) -> ProtocolError:
    return ProtocolError(Code.UNAUTHENTICATED, f"{what} needs a key.")
