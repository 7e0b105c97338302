"""The sessions that a run has with MCP servers that shake hands.

A server may keep state in a session, such as an open browser, so a run's calls to it share one. Calls that are open at
the same time each have their own, since a question in a session does not say which call it is about. No session is
shared between runs, and each is ended with its run.
"""

import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from zlib import crc32

from plumbing.threads import spawn
from protocol.errors import CallError
from protocol.mcp.client.connection import Session
from registry import delegation
from registry.directory import Directory
from registry.http.connections import deadline_in
from registry.mcp_client import McpClient
from registry.models import McpServer
from workflows.engine.execution import Execution
from workflows.runs.step_state import McpSession, ToolCallState

ENDING_SECONDS = 5


def _peer(server: McpServer) -> int:
    """An entry that gets another address or credential must not use the old one's sessions."""
    return crc32(ascii((server.name, server.url, server.spec.credential)).encode())


def session_of(call: ToolCallState, server: McpServer) -> Session | None:
    if call.session and call.session.peer == _peer(server):
        return call.session.agreed
    return None


def keep(call: ToolCallState, server: McpServer, client: McpClient) -> None:
    if client.session.is_stateless or not client.has_session:
        call.session = None
    elif client.session != session_of(call, server):
        call.session = McpSession(_peer(server), client.session, time.time())


def take_free_session(execution: Execution, call: ToolCallState, server: McpServer) -> None:
    """Give the call the newest of the run's sessions with this server that no open call has."""
    if session_of(call, server) or Session(server.listing.protocol_version).is_stateless:
        return
    peer = _peer(server)
    with execution.journal.lock:
        sessions = [(path, other.session) for path, other in _calls(execution) if other.session]
        taken = {session.agreed.id for path, session in sessions if path in execution.open and session.agreed.id}
        free = [session for _, session in sessions if session.peer == peer and session.agreed.id not in taken]
        call.session = max(free, key=lambda session: session.opened_at, default=None)


def _calls(execution: Execution) -> Iterator[tuple[str, ToolCallState]]:
    for path, record in list(execution.records.items()):
        retry_state = record.state.retry_state
        if retry_state and retry_state.tool_call:
            yield path, retry_state.tool_call


def end_all(execution: Execution) -> None:
    """Tell the servers that the run's sessions are over. Nothing waits for that."""
    calls = {call.session.agreed.id: call for _, call in _calls(execution) if call.session and call.session.agreed.id}
    for call in calls.values():
        spawn(partial(_end, execution.catalog, call, execution.caller_token))


def _end(directory: Directory, call: ToolCallState, token: delegation.PersonToken | None) -> None:
    server = directory.mcp_servers.get(call.server)
    session = session_of(call, server) if server else None
    if server is None or session is None:
        return
    with (
        suppress(CallError),
        delegation.acting_for(lambda: token),
        McpClient(directory, server, deadline_in(ENDING_SECONDS), session=session) as client,
    ):
        client.connection.end_session()
