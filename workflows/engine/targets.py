"""Choosing the target of a call, and admitting the call: `enabled`, rests, `fallback` and `max_concurrent`.

This is the same for every kind of `Target`. A step makes a `Route`, gives it to its `SideEffect`, and does its work
inside `follow`:

    route = Route(attempt, Agent, name)
    return route.follow(lambda: call(route.target, SideEffect(attempt, route=route, ...)))
"""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import takewhile
from typing import Generic, TypeVar

from django.utils import timezone

from plumbing.database import DB_UNAVAILABLE
from protocol.errors import CallError
from protocol.guardrails.screens import Guard
from protocol.types import Part
from registry import delegation, fallbacks, resting
from registry.directory import find
from registry.models import Target
from workflows.engine import guarding, queueing
from workflows.engine.attempts import Attempt, Interrupted
from workflows.runs.outcomes import Outcome, StepError
from workflows.runs.step_state import FixedTarget

T = TypeVar("T", bound=Target)
# These refusals are about the request, its person or the account's policy, so no other target is asked.
FINAL_REFUSALS = (
    "invalid_input",
    "task_not_found",
    "refused",
    "denied",
    "budget_exceeded",
    *delegation.PERSONAL_ERRORS,
)
PROBE_POLL_SECONDS = 0.1  # or half the probe's age, if that is longer


class Route(Generic[T]):
    """One step's way to the target that it names, or to a fallback of that target.

    A call is fixed to its target from the moment that its intent is committed. Only an error which proves that nothing
    ran frees it again, and only a free call falls back. Both the choice and the fixing are in the step's state.
    """

    def __init__(self, attempt: Attempt, model: type[T], name: str, guardrails: Sequence[str] = ()) -> None:
        """`guardrails` apply besides the target's own."""
        self.attempt = attempt
        self.execution = attempt.execution
        self.state = attempt.state
        self.model = model
        self.asked_name = name
        self.name = self.state.fallback or name
        self._was_fixed = False  # before the send that is under way
        self._error: CallError | None = None  # of the last send
        self._sent_to: T | None = None  # until it is known how the send went
        self._is_probe = False
        self._guardrails = guardrails
        self._guards: dict[str, Guard] = {}  # by the name of the target

        retry_state = attempt.retry_state
        if retry_state.target and retry_state.target.asked_name == name:
            self.stay_with(retry_state.target.name)
        elif model.has_effects and (retry_state.task_id or retry_state.outcome_unknown or self.state.sending):
            self.stay_with(name)  # 0.1.0 stored this step, or a resumed run's definition names another target
        else:
            retry_state.target = None

    @property
    def target(self) -> T:
        """The chosen target, as it is configured now."""
        return find(self._targets(), self.model.kind, self.name)

    @property
    def guard(self) -> Guard:
        """A fallback gets the guardrails of the targets that it stands in for, as well as its own."""
        if self.name not in self._guards:
            names = [*self._guardrails, *self.target.spec.guardrails]
            for target in takewhile(lambda target: target.name != self.name, self.candidates()):
                names += target.spec.guardrails
            self._guards[self.name] = self.execution.catalog.guard(names)
        return self._guards[self.name]

    def _targets(self) -> dict[str, T]:
        return getattr(self.execution.catalog, self.model.section)

    # Choosing

    @property
    def is_fixed(self) -> bool:
        return bool(self.state.retry_state and self.state.retry_state.target)

    def candidates(self) -> list[T]:
        """The target that the step names, and its fallbacks."""
        return fallbacks.chain(self._targets(), self.asked_name)

    def stay_with(self, name: str) -> None:
        """Fix the call to this target, as when it continues a conversation that the target began."""
        self._choose(name)
        self.attempt.retry_state.target = FixedTarget(self.asked_name, name)

    def _choose(self, name: str) -> None:
        self.name = name
        self.state.fallback = "" if name == self.asked_name else name

    def follow(self, call: Callable[[], Outcome], parts_of: Callable[[Outcome], list[Part]] = Outcome.parts) -> Outcome:
        """Run `call`, and run it again for each fallback that takes over. It must read `target` anew each time.

        `call` redacts its reply with `guard`. `parts_of` gives what a judge is shown of that reply.
        """
        return guarding.checked_reply(
            self.attempt,
            lambda: self.guard,
            partial(self._call_with_fallbacks, call),
            has_effects=self.model.has_effects,
            parts_of=parts_of,
        )

    def _call_with_fallbacks(self, call: Callable[[], Outcome]) -> Outcome:
        # A replay keeps its choice, since it may be waiting for an approval to call that target.
        if self.attempt.is_new and not self.is_fixed:
            self._skip_if_closed()
        while True:
            try:
                result = call()
            except (StepError, Interrupted) as error:
                fallback = self.next_fallback() if isinstance(error, StepError) else None
                if fallback is None:
                    self._free_next_attempt()
                    raise
                self._move_to(fallback)
            else:
                self.leave_queue()
                if self.model.has_effects and self.state.fallback and self.guard:
                    self.stay_with(self.name)  # whose guardrails a retry asks again, if they block the reply
                return result

    def _skip_if_closed(self) -> None:
        refusal = self._refusal(self.target)
        if refusal is None:
            return
        fallback = self._open_fallback()
        if fallback is None:
            raise refusal
        self._move_to(fallback)

    def next_fallback(self) -> T | None:
        """The target that may take over after the last send's failure."""
        error = self._error
        if error is None or not error.nothing_ran or error.code in FINAL_REFUSALS:
            return None
        return self._open_fallback()

    def _open_fallback(self) -> T | None:
        if self.is_fixed or self.attempt.deadline() <= time.time():
            return None
        others = fallbacks.chain(self._targets(), self.name)[1:]
        return next((target for target in others if self._refusal(target) is None), None)

    def _move_to(self, fallback: T) -> None:
        self._choose(fallback.name)
        self._error = None
        self.attempt.reset_retry_state()
        self.state.forget_target()
        with self.execution.journal.lock:
            self.leave_queue()
            self.attempt.save("running")

    def _free_next_attempt(self) -> None:
        """A retry starts with the named target again, unless the call may have had effects elsewhere."""
        retry_state = self.state.retry_state
        if retry_state is None or (self.is_fixed and self.model.has_effects):
            return
        retry_state.target = None
        if self.state.fallback:
            retry_state.idempotency_key = ""

    # Admitting. `SideEffect` calls these around each send.

    def admit(self) -> None:
        """Return once a send may be made, or raise CallError."""
        self._was_fixed = self.is_fixed
        self._error = None
        self._is_probe = False
        if self.execution.has_row:
            self._wait_for_place()
        self._raise_if_closed()
        if self._obeys_rests:
            self._probe_if_resting()
        self.stay_with(self.name)

    def withdraw(self) -> None:
        """Undo `admit`, since a budget keeps the send back. Other calls get its place, and its probe."""
        if not self._was_fixed:
            self.attempt.retry_state.target = None
        if self._is_probe:
            self._is_probe = False
            with suppress(*DB_UNAVAILABLE):
                resting.give_up_probe(self.target)
        self.leave_queue()

    def confirm(self) -> None:
        """Look again, now that the commit of the intent has brought the configuration up to date."""
        self._sent_to = self.target
        self._raise_if_closed()

    def note_answer(self) -> None:
        target = self._sent_to
        self._sent_to = None
        if target is None:
            return
        target.failed_steps.clear()
        if self._is_probe:
            with suppress(*DB_UNAVAILABLE):  # the call's result matters more, and another probe will come
                resting.note_recovery(target)

    def note_error(self, error: CallError) -> None:
        self._error = error
        if error.nothing_ran and not self._was_fixed:
            self.attempt.retry_state.target = None
        is_outage = resting.is_outage(error) and not self._was_cut_short()
        if not is_outage and (error.http_status or error.rpc_code):
            self.note_answer()
        target = self._sent_to
        self._sent_to = None
        if target is None or not self.execution.has_row:
            return
        with suppress(*DB_UNAVAILABLE):
            if is_outage and self._is_probe:
                resting.note_failed_probe(target, error)
            elif is_outage:
                resting.note_failure(target, error, (self.execution.lease.run_id, self.attempt.record.path))
            elif self._is_probe:
                resting.give_up_probe(target)

    def _was_cut_short(self) -> bool:
        """Whether a cancel ended the send, which then says nothing about the target."""
        attempt = self.attempt
        return attempt.deadline() <= time.time() and not any(outer.timed_out for outer in attempt.lineage)

    @property
    def _obeys_rests(self) -> bool:
        """A probe goes ahead, and so does a message to a task that is under way. Recipe tests always do."""
        retry_state = self.state.retry_state
        has_task = bool(retry_state and retry_state.task_id)
        return self.execution.has_row and not has_task and not self._is_probe

    def _refusal(self, target: T) -> CallError | None:
        if self._obeys_rests:
            return self.execution.journal.patiently(resting.refusal, target)
        return None if target.spec.enabled else resting.switched_off(target)

    def _raise_if_closed(self) -> None:
        refusal = self._refusal(self.target)
        if refusal:
            raise refusal

    def _probe_if_resting(self) -> None:
        """Become the probe, or else wait a moment for another call's probe to end the rest."""
        patiently = self.execution.journal.patiently
        while True:
            target = self.target
            rest = patiently(resting.current_rest, target)
            if rest is None:
                return
            now = timezone.now()
            if rest.probe_at <= now:
                self._is_probe = patiently(resting.claim_probe, target, rest)
                if self._is_probe:
                    return
            elif rest.probe_began_at and resting.is_probing(rest) and self._open_fallback() is None:
                age = (now - rest.probe_began_at).total_seconds()
                self.attempt.wait(until=time.time() + max(PROBE_POLL_SECONDS, age / 2))
            else:
                raise resting.resting_error(target, rest)

    # Queueing

    def _wait_for_place(self) -> None:
        while self.state.slot or self.target.spec.max_concurrent:
            has_place = queueing.has_place(self.execution, self.state)
            if has_place is False:
                self._wait_in_queue()
                continue
            if self.state.is_queued:
                self.state.is_queued = False
                self.attempt.restart_clock()  # or the call might be sent with too little time to end
            if has_place:
                return
            self.state.slot = ""
            self._raise_if_closed()
            if self.target.spec.max_concurrent:
                queueing.join(self.execution, self.attempt.record, self.target)

    def _wait_in_queue(self) -> None:
        if not self.state.is_queued:
            self.state.is_queued = True
            self.attempt.save("waiting")
        try:
            self.attempt.wait(lambda: self.state.slot in self.execution.dequeued)
        except Interrupted:
            if not self.attempt.timed_out:
                raise
            message = f"It waited {self.state.timeout:g}s in the queue of the {self.model.kind} {self.name}"
            raise CallError("timeout", f"{message}, and nothing was sent.", retryable=True, nothing_ran=True) from None

    def leave_queue(self) -> None:
        """Free the call's place, as while its target waits for an answer. The next send queues again."""
        queueing.leave(self.execution, self.state)
