"""A protocol client for a registered MCP server, using the guarded client and the server's credential."""

import time
from collections.abc import Mapping
from typing import Self

from django.conf import settings
from msgspec.structs import replace

from protocol.mcp.client.client import Client
from protocol.mcp.client.connection import Connection, Session
from registry.directory import Directory
from registry.http.connections import Deadline
from registry.http.transport import GuardedTransport
from registry.models import McpServer
from registry.specs import value_of

PARTING_SECONDS = 2  # after the deadline, to tell the server that a call is canceled
LONGEST_WAIT = 3600  # for one socket operation. A call has no deadline while it waits for a person


class McpClient(Client):
    """Use it in a `with` block. The streams that it leaves open end with that block.

    `transport` keeps the exchange of the call itself, without the handshake around it.
    """

    def __init__(
        self,
        directory: Directory,
        server: McpServer,
        deadline: Deadline,
        headers: Mapping[str, str] = {},
        session: Session | None = None,
    ) -> None:
        self._given_deadline = deadline
        self._is_closed = False

        def open_transport(until: Deadline) -> GuardedTransport:
            return directory.transport(server.spec.url, server.spec.credential, until)

        self.transport = open_transport(self._deadline)
        connection = Connection(
            url=value_of(server.spec.url),
            call_http=self.transport,
            side_http=open_transport(lambda: self._deadline() + PARTING_SECONDS),
            headers={**server.spec.headers, **headers},
            deadline=self._deadline,
            max_depth=settings.LIMIT_NESTING,
            session=replace(session) if session else Session(server.listing.protocol_version),
        )
        super().__init__(connection, has_session=session is not None)

    def _deadline(self) -> float:
        return 0 if self._is_closed else min(self._given_deadline(), time.time() + LONGEST_WAIT)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._is_closed = True
