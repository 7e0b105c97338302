"""Starting a run: for a hosted agent's caller, a trigger, the API, a command or the admin. All pass through `admit`."""

import asyncio
from collections.abc import Mapping
from contextvars import copy_context
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from msgspec.structs import replace
from uuid_utils.compat import uuid4

from accounts.models import Account
from audit import records
from audit.models import Invocation
from audit.previews import preview
from audit.trace import Trace, span_of
from plumbing import memory
from plumbing.batching import writer
from plumbing.database import in_bulk_thread, release_connection
from plumbing.json_text import encode
from plumbing.text import storable
from plumbing.threads import spawn
from protocol import ceilings
from protocol.errors import Code, ProtocolError
from protocol.guardrails.screens import NO_GUARD, NOT_KEPT, Guard
from protocol.types import Message, SendOptions
from registry.delegation import PersonToken
from workflows.catalog import Catalog
from workflows.runs import backlog, budget_check, screening
from workflows.runs.intake import PendingRun, insert_runs
from workflows.runs.payloads import Payloads


@dataclass
class Origin:
    """How a request came, for its limits and its audit record."""

    dialect: str = ""  # three letters at most, such as "1.0"
    address: str = ""
    user_agent: str = ""
    trace: Trace = field(default_factory=Trace)
    body: bytes = b""
    options: SendOptions = field(default_factory=SendOptions)  # which a gateway passes on
    ceiling: str = ""  # the header that limits what its run may spend
    token: PersonToken | None = None  # that the caller authenticated with, if it is an identity provider's
    is_blocking: bool = False  # its caller waits for the result, and so does not see a quick task at work
    is_counted: bool = False  # against its caller's rate limit
    record_id: UUID | None = None  # of the audit record, once the message is accepted
    payloads: Payloads | None = None  # the message's, likewise
    guard: Guard = NO_GUARD  # see `screening`
    screened: Message | None = None
    _may_keep_body: bool | None = None

    @classmethod
    def of_request(cls, meta: Mapping[str, Any], body: bytes) -> "Origin":
        return cls(
            address=storable(meta.get("REMOTE_ADDR", ""), 64),
            user_agent=storable(meta.get("HTTP_USER_AGENT", ""), 300),
            trace=Trace.read(meta),
            ceiling=meta.get("HTTP_DRAGOMAN_CEILING", ""),
            body=body,
        )

    def may_keep_body(self) -> bool:
        screen = self.guard.requests
        if screen.is_active and self._may_keep_body is None:
            self._may_keep_body = screen.may_keep(self.body)
        return not screen.is_active or bool(self._may_keep_body and not screen.findings)

    def request_copy(self, account: Account) -> str:
        """The request, as the audit record keeps it."""
        return self.copy_of(account, self.body if not self.body or self.may_keep_body() else NOT_KEPT)

    def copy_of(self, account: Account, body: bytes) -> str:
        """A request or a reply, as the audit record keeps it."""
        if account.keep_exchanges == Account.Keep.NEVER:
            return ""
        return records.exchange_copy(account, self.payloads.shorten(body) if self.payloads else body)

    def invocation(self, account: Account, agent: str, caller: str, **columns: Any) -> records.NewInvocation:
        return records.NewInvocation(
            account_id=account.pk,
            direction="inbound",
            agent=agent,
            caller=caller,
            source_ip=self.address,
            user_agent=self.user_agent,
            dialect=self.dialect,
            trace_id=self.trace.id,
            parent_span=self.trace.span,
            guardrails=self.guard.findings_text,
            **columns,
        )

    def accepted(
        self, account: Account, agent: str, caller: str, message: Message, **columns: Any
    ) -> records.NewInvocation:
        """The record of a message that starts or continues a run."""
        input_preview = preview(message.parts)
        invocation = self.invocation(
            account, agent, caller, message_id=message.id, input_preview=input_preview, **columns
        )
        self.record_id = invocation.id
        return invocation

    def trace_within(self, invocation: records.NewInvocation) -> Trace:
        """The trace for the calls that the recorded call leads to."""
        return replace(self.trace, span=span_of(invocation.id))


def direct_run(
    catalog: Catalog,
    message: Message,
    origin: Origin | None,
    *,
    name: str,
    caller: str,
    run_id: UUID | None = None,
    **options: Any,
) -> PendingRun:
    """A run that comes through no hosted agent. With an origin, it has an inbound audit record.

    Raises Invalid if one of the account's guardrails blocks the message.
    """
    screened_by = origin or Origin()
    screening.screen_message(catalog, message, screened_by)
    screening.raise_if_blocked(screened_by.guard)
    if origin is None:
        return PendingRun(catalog, message, name=name, caller=caller, run_id=run_id, **options)
    run_id = run_id or uuid4()
    invocation = origin.accepted(catalog.account, name, caller, message, kind=Invocation.Kind.RUN, run_id=run_id)
    options["trace"] = origin.trace_within(invocation)
    pending_run = PendingRun(catalog, message, name=name, caller=caller, run_id=run_id, **options)
    pending_run.invocation = invocation
    return pending_run


async def admit(account: Account, pending_run: PendingRun, origin: Origin) -> None:
    """Hold a new run to its account's limits. A refusal is a ProtocolError.

    This must not write to the database, because `start_blocking` may be holding SQLite's lock.
    """
    if origin.ceiling:
        try:
            pending_run.set_ceiling(ceilings.read_header(origin.ceiling))
        except ValueError as error:
            raise ProtocolError(Code.INVALID_REQUEST, str(error)) from None
    if pending_run.is_refusable:
        await budget_check.check(pending_run)
    await backlog.check(account)


async def start(account: Account, pending_run: PendingRun, origin: Origin) -> bool:
    """Admit a run, and store it with its audit record. Returns False, and stores nothing, if its id is taken."""
    await admit(account, pending_run, origin)
    origin.payloads = pending_run.payloads
    if len(origin.body) <= memory.SMALL and len(encode(pending_run.entries)) <= memory.SMALL:
        pending_run.payloads.unwritten = []  # they are written with the run
        _prepare(account, pending_run, origin)
    else:
        await in_bulk_thread(_prepare, account, pending_run, origin)
    is_new = await writer.ask(insert_runs, pending_run)
    pending_run.payloads.unwritten = None
    if not is_new:
        origin.payloads = None  # they may be another message's, and are not stored
    return is_new


def start_blocking(account: Account, pending_run: PendingRun, origin: Origin) -> bool:
    """`start`, for a thread that may wait. The run is stored in the thread's transaction, if it has one."""
    context = copy_context()
    release_connection()
    # The event loop gets a thread of its own, because this thread may have one already.
    spawn(lambda: context.run(asyncio.run, admit(account, pending_run, origin))).result()
    origin.payloads = pending_run.payloads
    _prepare(account, pending_run, origin)
    [is_new] = insert_runs([pending_run])
    return is_new


def _prepare(account: Account, pending_run: PendingRun, origin: Origin) -> None:
    """Store the message's large parts. The request is kept in case the run fails."""
    pending_run.pack()
    if pending_run.invocation:
        pending_run.invocation.request = origin.request_copy(account)
