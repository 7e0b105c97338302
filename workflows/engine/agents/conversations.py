"""Which remote conversation an agent call continues: the one that it had earlier in the run's own context."""

from collections.abc import Iterator
from typing import Any
from zlib import crc32

from plumbing.batching import reader
from plumbing.json_text import decode
from plumbing.sql import execute
from protocol.claims import name_of
from registry.models import Agent
from workflows.engine.attempts import Attempt
from workflows.engine.targets import Route
from workflows.runs import statements
from workflows.runs.step_state import Conversation, StepState, state_of
from workflows.specs import AnyStep

MAX_STEPS_READ = 100


def _peer(agent: Agent) -> str:
    """A name that is pointed at another server stands for another peer, which must not get the old one's ids."""
    return f"{agent.name} {crc32(agent.interface.url.rstrip('/').encode())}"


def remember(attempt: Attempt, agent: Agent, context_id: str) -> None:
    if context_id:
        attempt.state.conversation = Conversation(_peer(agent), context_id)


def earlier_context(attempt: Attempt, agent: Agent, *, as_tool: bool) -> str:
    """The context of the same step, or of the same prompt's last call of this agent. Empty if there was none."""
    for state in _earlier_calls(attempt, as_tool):
        if state.conversation and state.conversation.peer == _peer(agent):
            return state.conversation.context_id
    return ""


def stay_with_beginner(route: Route[Agent], context: str | None, *, as_tool: bool) -> None:
    """If the call continues a conversation, fix it to the agent that began it: no other agent knows what was said.

    `context` is as `AgentCall` takes it. An id that this run's context has not seen belongs to the named agent.
    """
    if route.is_fixed or context == "":
        return
    candidates = route.candidates()
    if len(candidates) > 1:
        name_by_peer = {_peer(agent): agent.name for agent in candidates}
        attempt = route.attempt
        for state in _earlier_calls(attempt, as_tool) if context is None else _calls_of_any_step(attempt):
            conversation = state.conversation
            if conversation and conversation.peer in name_by_peer and context in (None, conversation.context_id):
                route.stay_with(name_by_peer[conversation.peer])
                return
    if context:
        route.stay_with(route.asked_name)


def _calls_of_any_step(attempt: Attempt) -> Iterator[StepState]:
    """Newest first."""
    yield from (record.state for record in reversed(list(attempt.execution.records.values())))
    yield from _in_earlier_runs(attempt, "", is_prefix=True)


def _earlier_calls(attempt: Attempt, as_tool: bool) -> Iterator[StepState]:
    """Newest first."""
    execution = attempt.execution
    prefix = attempt.record.path
    if as_tool:
        prefix = prefix.rpartition("/")[0] + "/tool-"
        records = reversed(list(execution.records.values()))
        yield from (record.state for record in records if record.path.startswith(prefix))
    # Inside a loop, a position may stand for another item in each run.
    if execution.message.context_id and not _is_in_loop(attempt):
        yield from _in_earlier_runs(attempt, prefix, is_prefix=as_tool)


def _is_in_loop(attempt: Attempt) -> bool:
    kinds = (AnyStep.kinds().get(outer.record.kind) for outer in attempt.lineage)
    return any(kind and kind.is_loop for kind in kinds)


def _in_earlier_runs(attempt: Attempt, path: str, *, is_prefix: bool) -> Iterator[StepState]:
    """The same caller's calls at this path that have a conversation, newest first. The first is mostly enough."""
    lease = attempt.execution.lease
    query = {
        "id": lease.run_id,
        "account_id": lease.account_id,
        "context_id": lease.context_id,
        "namespace": lease.namespace,
        "name": lease.name,
        "caller": lease.caller,
        "person": name_of(lease.options.person),
        "path": path,
        "is_prefix": is_prefix,
    }
    for skipped in range(MAX_STEPS_READ):
        memo = attempt.execution.journal.patiently(reader.call, _read_calls, query | {"skipped": skipped})
        if memo is None:
            return
        yield state_of(decode(memo))


def _read_calls(queries: list[dict[str, Any]]) -> list[str | None]:
    """The queries that skip equally many calls share a statement."""
    memos: dict[int, str | None] = {}
    for skipped in {query["skipped"] for query in queries}:
        rows = [query | {"query": index} for index, query in enumerate(queries) if query["skipped"] == skipped]
        memos.update(execute(statements.EARLIER_CALL, skipped, rows))
    return [memos[index] for index in range(len(queries))]
