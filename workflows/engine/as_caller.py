"""Running a step with its caller's token at hand, and asking the caller for a fresh one when that has expired.

A call that finds the token expired fails before anything is sent. The step then waits for a new token, and its body
runs again from its stored state, just as it would on a new lease.
"""

import time
from functools import partial
from typing import TYPE_CHECKING

from uuid_utils.compat import uuid4

from audit import records
from plumbing.ids import new_id
from protocol.errors import CallError
from protocol.types import State
from registry import delegation
from registry.delegation import PersonToken
from workflows.engine import queueing
from workflows.runs import events
from workflows.runs.outcomes import Outcome, StepError
from workflows.runs.step_state import TokenRequest

if TYPE_CHECKING:
    from workflows.engine.attempts import Attempt, Body

LONGEST_WAIT = 30 * 86_400
REQUEST = "Your token has expired. To continue, send any message to this task with a fresh token."


def run(attempt: "Attempt", body: "Body") -> Outcome:
    used: PersonToken | None = None

    def give_token() -> PersonToken | None:
        nonlocal used
        used = attempt.execution.caller_token
        return used

    while True:
        if attempt.state.token_request:
            _get_fresh_token(attempt, attempt.state.token_request)
        try:
            with delegation.acting_for(give_token):
                return body(attempt)
        except (StepError, CallError) as error:
            code = error.code if isinstance(error, CallError) else error.failure.code
            if code != delegation.TOKEN_EXPIRED or used is None or attempt.execution.is_undoing:
                raise
        attempt.state.token_request = TokenRequest(f"token-{uuid4().hex[:8]}", used.expires_at)
        attempt.is_new = False
        queueing.leave(attempt.execution, attempt.state)
        attempt.save("waiting")


def _get_fresh_token(attempt: "Attempt", request: TokenRequest) -> None:
    with attempt.waiting_for_a_person():
        attempt.do(request.step, "question", partial(_ask, request=request))
    attempt.state.token_request = None
    attempt.save("running")


def _ask(attempt: "Attempt", request: TokenRequest) -> Outcome:
    """Steps that wait at the same time take turns to ask, so the first answer serves them all."""
    execution = attempt.execution
    state = attempt.state

    def is_fresh() -> bool:
        token = execution.caller_token
        return token is not None and token.expires_at != request.spent_token_expiry

    def is_answered() -> bool:
        return state.active_question in execution.history.answers

    if not state.active_question:
        question_id = new_id()
        attempt.wait(lambda: is_fresh() or execution.activate_question(question_id))
        if execution.active_question != question_id:
            return Outcome()
        _put_to_caller(attempt, question_id)
    assert state.expires_at
    if not attempt.wait(lambda: is_answered() or is_fresh(), state.expires_at):
        raise StepError("expired", "The caller sent no fresh token in time.")
    with execution.journal.lock:
        execution.active_question = None
        if not is_answered() or execution.waiting_for():  # An answer has set the status to "working" itself.
            execution.report()
    execution.wake_threads()
    return Outcome()


def _put_to_caller(attempt: "Attempt", question_id: str) -> None:
    execution = attempt.execution
    entry = events.status_entry(State.AUTH_REQUIRED, REQUEST, [], question_id)
    entry.asks_for_token = True
    keeps_exchange = records.keeps_exchange(execution.catalog.account, State.AUTH_REQUIRED)
    with execution.journal.lock:
        attempt.state.active_question = question_id
        attempt.state.expires_at = time.time() + LONGEST_WAIT
        execution.set_status(entry, output_preview=REQUEST, request=None if keeps_exchange else "")
        attempt.record.status = "waiting"
        attempt.show_input({"message": REQUEST})
