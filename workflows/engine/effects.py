"""Doing something outside, at most once by default.

The intent and the audit record are committed first. The send's fate is unknown if a lease finds an intent with no
result, or if an error does not prove that nothing ran. It is repeated, with the same key, only if the target is
idempotent, the step itself asks for retries, or someone resumes the run after being told.
"""

import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, TypeVar
from uuid import UUID

from audit import records
from audit.previews import masked
from plumbing.text import storable
from protocol.claims import name_of
from protocol.errors import CallError
from protocol.guardrails.rules import findings_text
from protocol.guardrails.screens import NO_GUARD, NOT_KEPT, Guard
from protocol.guardrails.tasks import screen_error
from protocol.types import Message, State
from registry.http.transport import GuardedTransport
from workflows.engine import guarding, judging
from workflows.engine.attempts import Attempt
from workflows.engine.metering import Meter, OverBudget
from workflows.engine.targets import Route
from workflows.runs.exchanges import paired
from workflows.runs.outcomes import StepError

T = TypeVar("T")
UNANSWERED = ("timeout", "disconnected", "interrupted")
OUTCOME_UNKNOWN = "outcomeUnknown"  # in the metadata of a failed task's message, for the caller
NOT_KNOWN = "It is not known whether the call took effect."
MAX_REPEATS = 5
GRACE_SECONDS = 2  # for a send that is under way at a cancel to learn its task's id, so as to cancel that too


class SideEffect:
    def __init__(
        self,
        attempt: Attempt,
        *,
        idempotent: bool,
        hops: int = 0,
        route: Route[Any] | None = None,
        guard: Guard = NO_GUARD,
        **audit: str,
    ) -> None:
        """`audit` describes the call for its invocation. Without it, the call leaves none.

        A call to a registered target gives its `route`, which admits each send and learns how it went. Such a call
        is also priced, and held to the budgets. The route has its guardrails, and any other call gives its `guard`.
        """
        self.route = route
        self.meter = Meter(route) if route else None
        self.guard = route.guard if route else guard
        self.attempt = attempt
        self.execution = attempt.execution
        self.state = attempt.state
        self.idempotent = idempotent
        self.hops = hops
        self.audit = audit
        self.transport: GuardedTransport | None = None  # whose exchange the invocation keeps

    def check_request(self, message: Message, *, is_callers: bool = False) -> None:
        """Record the call and raise StepError if it is blocked. `message` is what `guard.requests` has redacted."""
        try:
            guarding.raise_if_blocked(self.guard.requests)
            judging.judge(self.attempt, self.guard.requests, message, is_callers=is_callers)
        except StepError as error:
            if not self.state.invocation:
                self.open_record("")
                self.close(State.REJECTED, error=f"{error.failure.code}: {error.failure.message}")
            raise

    def send(self, deliver: Callable[[], T]) -> T:
        """Call `deliver` once the intent is committed."""
        attempt = self.attempt
        self.execution.before_send(attempt)
        if self.state.sending:
            attempt.restart_clock()
            self._failed(CallError("interrupted", "Its worker stopped before any answer came.", retryable=True))
        # If the doubt is the other side's own, its task is over, and another send would be a new task.
        is_safe = self.idempotent and not attempt.retry_state.remote_outcome_unknown
        if self.state.outcome_unknown and not (is_safe or self.state.may_repeat):
            raise StepError("unknown_outcome", "It is not known whether an earlier try took effect.")
        while True:
            if self.state.repeat_at is not None:
                attempt.wait(until=self.state.repeat_at)
            try:
                self._prepare()
                result = deliver()
            except CallError as error:
                screen_error(self.guard.replies, error)
                if self.route:
                    self.route.note_error(error)
                self._failed(error)
            else:
                self.arrived()
                return result

    def _prepare(self) -> None:
        if self.meter:
            self.meter.admit(is_idempotent=self.idempotent)
        else:
            self.attempt.check()
        self._commit_intent()
        if self.route:
            self.route.confirm()

    def arrived(self) -> None:
        """The other side has the call, so its outcome can be learnt."""
        if self.route:
            self.route.note_answer()
        self.state.sending = False
        retry_state = self.attempt.retry_state
        retry_state.outcome_unknown = False
        retry_state.remote_outcome_unknown = False

    def deadline(self) -> float:
        return self.attempt.deadline(GRACE_SECONDS)

    def headers(self) -> dict[str, str]:
        headers = self.execution.lease.options.trace.headers(UUID(self.state.invocation), self.hops)
        return headers | self.meter.headers() if self.meter else headers

    def _commit_intent(self) -> None:
        journal = self.execution.journal
        with journal.lock:
            if self.audit:
                self._add_invocation(self.attempt.idempotency_key)
            self.state.sending = True
            self.attempt.save("running")
        journal.save()
        if self.attempt.deadline() <= time.time():  # the commit found that the run is canceled
            self.state.sending = False
            self._refund()
            self.attempt.check()

    def _refund(self) -> None:
        if self.meter:
            self.meter.refund()

    def _failed(self, error: CallError) -> None:
        """Raise, unless the send is to be repeated."""
        attempt = self.attempt
        if error.nothing_ran:
            self._refund()
        if not error.nothing_ran and (error.code in UNANSWERED or not self.idempotent):
            attempt.retry_state.outcome_unknown = True
        self.state.sending = False
        if not attempt.timed_out:
            attempt.check()  # a cancel may be why it failed
        is_unknown = self.state.outcome_unknown
        if isinstance(error, OverBudget):
            raise StepError(error.code, error.message, explanation=error.message)
        if is_unknown and not self.idempotent:
            error = _in_doubt(error)
        self.close(State.FAILED, error=f"{error.code}: {error.message}")
        may_repeat = is_unknown and self.idempotent and error.retryable and self.state.repeats < MAX_REPEATS
        if not may_repeat or attempt.timed_out:
            raise StepError(error.code, error.message, retryable=error.retryable, retry_after=error.retry_after)
        self.state.repeat_at = time.time() + (error.retry_after or 0.1 * 2**self.state.repeats)
        self.state.repeats += 1
        attempt.save()

    # The invocation

    def open_record(self, message_id: str) -> None:
        if self.audit:
            with self.execution.journal.lock:
                self._add_invocation(message_id)
                self.attempt.save()

    def _add_invocation(self, message_id: str) -> None:
        """Hold the journal's lock, and save the step before releasing it."""
        lease = self.execution.lease
        details: dict[str, Any] = {name: storable(value, 2000) for name, value in self.audit.items()}
        if self.meter:
            details |= self.meter.record_columns()
        invocation = records.NewInvocation(
            account_id=lease.account_id,
            direction="outbound",
            caller=lease.caller,
            person=name_of(lease.options.person),
            run_id=lease.run_id,
            step=self.attempt.record.path,
            message_id=message_id,
            trace_id=lease.options.trace.id,
            parent_span=lease.options.trace.span,
            guardrails=findings_text(self.guard.requests.findings),
            **details,
        )
        self.execution.journal.edit().invocations.append(invocation)
        self.state.invocation = invocation.id.hex

    def update(self, status: str, **columns: Any) -> None:
        """Bring the open invocation up to date, keeping the request in case the call fails later."""
        assert self.state.invocation
        update = records.OutboundUpdate(id=self.state.invocation, status=status, **columns)
        update.request = self._copy(self.transport.sent) if self.transport else None
        with self.execution.journal.lock:
            self.execution.journal.put_charged_update(update, self.state.spending)
            self.attempt.save()

    def keep_reply(self) -> None:
        """Keep the request with its reply before polling starts, since another lease may end the invocation."""
        if self.state.invocation and self.transport:
            update = records.OutboundUpdate(id=self.state.invocation, status=State.WORKING)
            update.request = self._copy_pair(self.transport)
            self.execution.journal.put_charged_update(update, self.state.spending)

    def close(self, status: str, *, error: str = "", reply: GuardedTransport | None = None, **columns: Any) -> None:
        """End the open invocation. `reply` is the transport of the last answer, which may be a poll's."""
        if not self.state.invocation:
            return
        reply = reply or self.transport
        if reply:  # the other side's words may repeat an address that records must not hold
            error = reply.hide(error)
            if columns.get("output_preview"):
                columns["output_preview"] = reply.hide(columns["output_preview"])
        update = records.OutboundUpdate(
            id=self.state.invocation, status=status, error=masked(error), ended_at=datetime.now(UTC), **columns
        )
        update.guardrails = findings_text(self.guard.replies.findings) or None
        self.state.invocation = ""
        is_inspected = self.execution.lease.options.inspected
        if not (is_inspected or records.keeps_exchange(self.execution.catalog.account, status)):
            update.request = ""
        elif reply and reply is self.transport:
            update.request = self._copy(reply.sent)
            update.response = self._copy(self._received(reply))
        elif reply:
            update.request = self._copy_pair(self.transport) if self.transport else None
            update.response = self._copy_pair(reply)
        self.execution.journal.put_charged_update(update, self.state.spending)

    def _received(self, transport: GuardedTransport) -> bytes:
        reply = b"".join(transport.received)
        if not self.guard.replies.is_active:
            return reply
        status, separator, body = reply.partition(b"\n\n")
        return reply if self.guard.replies.may_keep(body) else status + separator + NOT_KEPT

    def _copy(self, body: bytes) -> str:
        return records.exchange_copy(self.execution.catalog.account, self.execution.journal.payloads.shorten(body))

    def _copy_pair(self, transport: GuardedTransport) -> str:
        shorten = self.execution.journal.payloads.shorten
        pair = paired(shorten(transport.sent), shorten(self._received(transport)))
        return records.exchange_copy(self.execution.catalog.account, pair)


def _in_doubt(error: CallError) -> CallError:
    # An error that no retry could mend keeps its code, which says what has to be mended.
    code = "unknown_outcome" if error.retryable or error.nothing_ran else error.code
    message = f"{error.message.rstrip('.')}. {NOT_KNOWN}"
    return CallError(code, message, retryable=error.retryable, retry_after=error.retry_after)
