"""One inbound request, and its audit record."""

import math
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from django.http import HttpRequest

from accounts.models import Account
from accounts.scope import scope
from audit import records, refusals
from audit.models import Invocation
from audit.previews import masked, preview
from hosted import submission
from hosted.snapshots import AgentSnapshot, Principal
from plumbing.database import DB_UNAVAILABLE, in_bulk_thread, in_thread
from plumbing.text import storable
from protocol.claims import name_of
from protocol.errors import ProtocolError, RelayedError
from protocol.guardrails.screens import NOT_KEPT, block_message
from protocol.types import Message, State
from workflows.runs.starting import Origin

LARGEST_REFUSAL_KEPT = 64 * 1024


@dataclass
class Call(ABC):
    """A request to a hosted agent. Each protocol has a subclass.

    The view sets the later fields one by one, as the request passes its checks.
    """

    MESSAGE_ID_NAME = "message id"  # what the protocol calls it

    request: HttpRequest
    agent: str
    body: bytes
    account: Account = field(init=False)
    snapshot: AgentSnapshot = field(init=False)
    principal: Principal = field(init=False)
    message: Message | None = None  # what the request sends to a task, if anything
    expires_at: float = math.inf  # when its key or token does, in seconds since 1970
    needs_readmission: bool = False  # the account's configuration has changed since it was let in
    repeats_erased: bool = False  # it repeats a message that was erased, which its record must not bring back
    _origin: Origin | None = None

    @property
    @abstractmethod
    def dialect(self) -> str:
        """The audit record's name for the protocol, in three letters at most."""

    @property
    @abstractmethod
    def method(self) -> str:
        """What the request asks for, or "" if that is not known yet."""

    @property
    def resource(self) -> str:
        """The URL that the protocol's clients ask an issuer for a token to, or "" if they name none."""
        return ""

    @property
    def address(self) -> str:
        return storable(self.request.META.get("REMOTE_ADDR", ""), 64)

    @property
    def origin(self) -> Origin:
        if self._origin is None:
            self._origin = Origin.of_request(self.request.META, self.body)
        self._origin.dialect = self.dialect  # a task's id may reveal it late
        return self._origin

    @property
    def is_identified(self) -> bool:
        return hasattr(self, "principal")

    def refusal_record(self, **columns: Any) -> records.NewInvocation:
        caller = self.principal.name if self.is_identified else ""
        return self.origin.invocation(self.account, self.agent, caller, **columns)

    async def refused(self, error: ProtocolError, reply: bytes) -> None:
        if not hasattr(self, "account") or isinstance(error, RelayedError):  # the task's own record has that error
            return
        if self.message:
            await submission.screen(self.principal, self.message, self.origin)
        screen = self.origin.guard.requests
        is_clean = not (self.is_identified and screen.is_active) or await in_bulk_thread(self.origin.may_keep_body)
        explanation = screen.only_redacting().text(error.message)
        if not is_clean:  # The error may quote only a part of a value, which no guardrail would recognise.
            explanation = block_message(screen.blocker) if screen.blocker else "A guardrail withholds the reason."
        reason = masked(f"{error.code.name.lower()}: {explanation}")
        invocation = self.refusal_record(status=State.REJECTED, error=reason)
        if not self.repeats_erased:
            self._add_content(invocation, reply, is_clean)
        with suppress(*DB_UNAVAILABLE):
            await refusals.record(invocation)

    def _add_content(self, invocation: records.NewInvocation, reply: bytes, is_clean: bool) -> None:
        if hasattr(self, "principal"):  # a webhook has none
            invocation.person = name_of(self.principal.person)
        if self.message:
            invocation.message_id = self.message.id
            invocation.input_preview = preview(self.message.parts)
        invocation.input_preview = invocation.input_preview or self.method
        if self.is_identified and len(self.body) <= LARGEST_REFUSAL_KEPT:
            invocation.request = records.exchange_copy(self.account, self.body if is_clean else NOT_KEPT)
            invocation.response = records.exchange_copy(self.account, reply if is_clean else NOT_KEPT)

    def forget_request(self) -> None:
        """Free the message, which is stored by now. It may be large, and this call is in a reference cycle."""
        self.body = b""
        self.origin.body = b""
        if self.message:
            self.message.parts = []
            self.message.metadata = {}
        if self.origin.payloads:
            self.origin.payloads.forget()

    def keeps_reply(self, state: str) -> bool:
        return self.origin.record_id is not None and records.keeps_exchange(self.account, state)

    async def keep_reply(self, reply: bytes) -> None:
        def store() -> None:
            with scope(self.account.pk):
                unsealed = Invocation.objects.filter(pk=str(self.origin.record_id), sequence=None)
                unsealed.update(response=self.origin.copy_of(self.account, reply))

        with suppress(*DB_UNAVAILABLE):
            await in_thread(store)
