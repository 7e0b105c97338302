"""A gateway's run: one call of the agent, which gets each of the caller's messages and is heard word for word."""

import time
import weakref
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from audit import records
from audit.previews import masked, preview
from plumbing.text import storable
from protocol.a2a.answers import answer_of, parts_of, reason_of
from protocol.a2a.chunks import Reply, join_artifacts
from protocol.errors import AgentError, CallError, Code
from protocol.guardrails.tasks import screen_error, screened_task
from protocol.types import INTERRUPTED, TERMINAL, Event, Message, Part, SendOptions, State, Status, Task, words_of
from registry.agent_client import AgentClient
from registry.http.connections import deadline_in
from registry.models import Agent
from workflows.engine import human_input, judging, notifying
from workflows.engine.agents import conversations
from workflows.engine.agents.call import AgentCall
from workflows.engine.agents.remote_stream import StreamKeeper
from workflows.engine.agents.remote_task import RemoteTask, fingerprint
from workflows.engine.attempts import Attempt
from workflows.engine.cleanup import CANCEL_SECONDS
from workflows.engine.gateway.ids import Ids
from workflows.engine.gateway.mirror import Mirror
from workflows.engine.targets import Route
from workflows.runs import events
from workflows.runs.events import Entry, Relayed
from workflows.runs.outcomes import Failure, Outcome, StepError

STEP = "call"
TURN_SECONDS = 7 * 86_400
SEND_PAUSES = (0.25, 0.5, 1, 2, 4)  # seconds before each further try at an agent that is certain to have done nothing
LONGEST_RETRY_AFTER = 30
BLOCKED_ANSWER = "A guardrail blocked the answer. The task still waits for one."


def run(root: Attempt) -> Outcome:
    return root.do(STEP, "agent", lambda attempt: GatewayCall(attempt).run(), TURN_SECONDS)


def _summary_of(task: Task) -> tuple[str, str]:
    """A preview of what a settled task says, and its reason if it has failed."""
    joined = join_artifacts(task, {})
    if task.status.state == State.COMPLETED:
        return preview(answer_of(joined)), ""
    parts = reason_of(joined)
    return preview(parts), words_of(parts)[:2000] if task.status.state in TERMINAL else ""


class _VerbatimRemoteTask(RemoteTask):
    """It leaves chunks as the agent stores them, and sees to the caller's wish to cancel between polls."""

    def __init__(self, route: Route[Agent], mirror: Mirror, call: "GatewayCall") -> None:
        super().__init__(route, mirror)
        self._call: GatewayCall = weakref.proxy(call)  # which holds this

    def join_chunks(self, task: Task) -> Task:
        return task

    def pause(self, seconds: float) -> None:
        if self.attempt.wait(self._call.is_cancel_wanted, time.time() + seconds):
            self._call.pass_on_cancel()


class GatewayCall(AgentCall):
    def __init__(self, attempt: Attempt) -> None:
        options = attempt.execution.lease.options
        super().__init__(
            attempt, options.gateway, [], hops=options.trace.hops, skill=options.skill, guardrails=options.guardrails
        )
        self.state = attempt.state
        self.ids = Ids(self.execution, STEP)
        self.mirror = Mirror(attempt, self.ids)
        self.relay = self.mirror
        self._outgoing = Message("user", [])
        self._error: AgentError | None = None  # that the agent gave for the latest send
        self._canceled: Task | None = None  # as the agent's reply to a cancel had it

    @property
    def _turn(self) -> Entry:
        """The caller's message that is being dealt with."""
        return self.execution.history.turns[self.state.turn]

    def _converse(self) -> Outcome:
        self.remote = _VerbatimRemoteTask(self.route, self.mirror, self)
        self.mirror.use_screen(self.route.guard.replies)
        retry_state = self.retry_state
        while True:
            if retry_state.question:
                self._await_caller(retry_state.question[0])
            try:
                task = self._next_settled()
            except StepError as error:
                refusal = self._error or self._undelivered_answer(error.failure)
                if refusal is None or self.route.next_fallback():
                    raise
                self._relay_error(refusal, error)
                continue
            conversations.remember(self.attempt, self.agent, task.context_id)
            self._check_reply(task)
            if task.status.state in TERMINAL:
                return self._end(task)
            self._keep_question(task)

    def _check_reply(self, task: Task) -> None:
        replies = self.route.guard.replies
        self.mirror.raise_if_blocked()
        if not replies.judges:
            return
        self._close_record(task, *_summary_of(task))  # This frees its share of a budget, which the judge may need.
        said = [message for message in (*(task.history or ()), task.status.message) if message]
        parts = [part for message in said if message.role == "agent" for part in message.parts]
        parts += parts_of(join_artifacts(task, {}).artifacts or [])
        # Another lease cannot fetch an answer that came with no task, and must not send the message again.
        self.retry_state.outcome_unknown = not self.retry_state.task_id
        judging.judge(self.attempt, replies, Message("agent", parts))
        self.retry_state.outcome_unknown = False

    # Sending

    def _send(self) -> Task | None:
        """An agent that is briefly away is tried again, as long as it is certain that nothing ran."""
        state = self.state
        while True:
            if state.busy_until:
                self.attempt.wait(until=state.busy_until)
            self._prepare_turn()
            try:
                return super()._send()
            except StepError as error:
                if not self._is_worth_waiting(error.failure):
                    raise
                state.busy_until = time.time() + max(SEND_PAUSES[state.busy_waits], error.failure.retry_after or 0)
                state.busy_waits += 1
                self.attempt.save()

    def _is_worth_waiting(self, failure: Failure) -> bool:
        if self._error or self.state.outcome_unknown or self.state.busy_waits == len(SEND_PAUSES):
            return False
        is_brief = failure.retryable and failure.code != "resting" and (failure.retry_after or 0) <= LONGEST_RETRY_AFTER
        return is_brief and self.route.next_fallback() is None

    def _prepare_turn(self) -> None:
        given = self._turn.message
        assert given
        self._outgoing = replace(given, reference_task_ids=self.ids.their_tasks(given.reference_task_ids))
        self.retry_state.idempotency_key = self.ids.their_message(given.id)
        self.metadata = given.metadata
        self.route.guard.requests.findings.clear()  # of the turn before
        options = self._turn.options or SendOptions()
        self.options = replace(options, metadata=self.route.guard.requests.value(options.metadata))
        self.mirror.is_urgent = self.options.stream
        self.mirror.begin_turn()
        self._error = None

    def _parts_to_send(self) -> list[Part]:
        return self._outgoing.parts

    def _may_have_forgotten(self, error: StepError) -> bool:
        return False  # the caller gets the agent's refusal

    def _message(self, parts: list[Part]) -> Message:
        """A conversation that the caller has named itself gets an id of ours, which its other tasks will get too."""
        addressed = super()._message(parts)
        named = self.execution.message.context_id
        context_id = addressed.context_id or (named and self.ids.private("context", named))
        outgoing = replace(self._outgoing, parts=parts, metadata=self.metadata)
        return replace(outgoing, id=addressed.id, task_id=addressed.task_id, context_id=context_id)

    def _new_keeper(self) -> StreamKeeper:
        keeper = super()._new_keeper()
        keeper.may_make_room = not self.options.stream
        keeper.on_tick = self._look_for_cancel
        return keeper

    def _read_reply(self, connection: AgentClient, message: Message, reply: Reply, keeper: StreamKeeper) -> None:
        try:
            super()._read_reply(connection, message, reply, keeper)
        except CallError as error:
            screen_error(self.route.guard.replies, error)
            self._error = error.agent_error
            raise

    def _on_event(self, event: Event, reply: Reply, connection: AgentClient) -> None:
        if not self.state.has_relayed:
            self.mirror.extensions = connection.client.activated
        self.state.remote_task_id = self.retry_state.task_id
        connection.transport.count_afresh()
        super()._on_event(event, reply, connection)

    def _needs_no_answer(self) -> bool:
        return False  # the caller gets the agent's refusal

    def _with_earlier_artifacts(self, reply: Reply, task: Task) -> Task:
        return task  # the caller has had them

    # Canceling

    def is_cancel_wanted(self) -> bool:
        return self.execution.history.cancel_requests > self.state.cancels_passed_on

    def _look_for_cancel(self, keeper: StreamKeeper) -> None:
        self.execution.read_signals()
        if keeper.is_attached and self.is_cancel_wanted() and self.pass_on_cancel():
            keeper.end_soon()

    def pass_on_cancel(self) -> bool:
        """Ask the agent to cancel its task, and say whether that has ended it. The caller gets any refusal."""
        relayed = Relayed(answers_cancel=True)
        try:
            client = AgentClient(self.execution.catalog, self.name, deadline_in(CANCEL_SECONDS)).client
            task = screened_task(self.route.guard.replies, client.cancel(self.retry_state.task_id))
        except CallError as error:
            screen_error(self.route.guard.replies, error)
            if error.agent_error is None or error.code == "task_not_found":
                raise StepError("canceled", "It was canceled.", state=State.CANCELED, public=True) from None
            relayed.error = error.agent_error
        else:
            self._canceled = task if task.status.state in TERMINAL else None
        self.state.cancels_passed_on = self.execution.history.cancel_requests
        if self._canceled is None:
            with self.execution.journal.lock:
                self.execution.journal.edit().entries.append(Entry(relayed=relayed))
                self.attempt.save()
        return self._canceled is not None

    def _follow(self, task: Task | None) -> Task:
        if self._canceled and not (task and task.status.state in TERMINAL):
            task = self._canceled
            self.mirror.on_task(task)
        return super()._follow(task)

    # Questions

    def _keep_question(self, task: Task) -> None:
        self._settle(task, self.mirror.settling_entry(task), partial(self._note_question, task.status))

    def _note_question(self, status: Status) -> None:
        self.retry_state.question = (replace(status, message=None), [])
        self.retry_state.answered = fingerprint(status)
        self.state.asked_at = time.time()
        self.route.leave_queue()
        self.attempt.save("waiting")

    def _await_caller(self, asked: Status) -> None:
        """Wait for the caller's next message, or until the task has gone on without one."""
        history = self.execution.history
        expires_at = self.state.asked_at + human_input.LONGEST_SILENCE
        may_move_on = asked.state == State.AUTH_REQUIRED  # the agent may get its authorisation in another way

        def is_answered() -> bool:
            return len(history.turns) > self.state.turn + 1

        with self.attempt.waiting_for_a_person():
            while not is_answered():
                if self.is_cancel_wanted() and (self.pass_on_cancel() or self.remote.has_left(asked)):
                    break
                if may_move_on and self.remote.has_left(asked):
                    break
                if expires_at <= time.time():
                    raise StepError("expired", "Nobody answered in time.")
                look_at = human_input.next_look(self.attempt) if may_move_on else expires_at
                self.attempt.wait(lambda: is_answered() or self.is_cancel_wanted(), look_at)
        self.retry_state.question = None
        if is_answered():
            self.state.turn += 1
            self.state.busy_waits = 0
            self.retry_state.answer = []  # the message is read from the run's events
        else:
            self._go_back_to_task()

    # The end of a turn

    def _end(self, task: Task) -> Outcome:
        state = task.status.state
        entry = self.mirror.settling_entry(task)
        if self._error and state == State.FAILED:  # its stream ended with this error
            self.mirror.store(Entry(relayed=Relayed(error=self._error)))
        reason = self._settle(task, entry, self.attempt.reset_retry_state)
        if state != State.COMPLETED:
            raise StepError(f"agent_{state}", reason, state=state)
        return Outcome()

    def _settle(self, task: Task, entry: Entry, then: Callable[[], None]) -> str:
        """Store the status with the audit records and the step's state, in one commit. Return any reason to fail."""
        state = task.status.state
        shown, reason = _summary_of(task)
        has_failed = state in TERMINAL and state != State.COMPLETED
        self.mirror.prepare(entry)
        with self.execution.journal.lock:
            self._close_record(task, shown, reason)
            self._put_status(entry, shown, f"agent_{state}" if has_failed else "", reason)
            then()
        return reason

    def _put_status(self, entry: Entry, shown: str, code: str, reason: str) -> None:
        assert entry.status
        is_kept = records.keeps_exchange(self.execution.catalog.account, entry.status.state)
        error = masked(self.agent.hide(f"{code}: {reason}")) if code else None
        self.mirror.put(entry, output_preview=self.agent.hide(shown), error=error, request=None if is_kept else "")
        if code and entry.status.state in TERMINAL:
            columns = {"error_code": code, "error_message": storable(self.agent.hide(reason), 4000)}
            self.execution.journal.edit().run |= columns
            notifying.alert_of_failure(
                self.execution, Failure(code, columns["error_message"], state=entry.status.state)
            )

    def _relay_error(self, error: AgentError, failure: StepError) -> None:
        """Give the caller the agent's error. Raises `failure`, unless the agent still has the task."""
        self._error = None
        remote_state = self._state_after_refused_answer(error)
        question = self.mirror.last_question
        self.mirror.store(Entry(relayed=Relayed(error=error)))
        with self.execution.journal.lock:
            if remote_state == State.UNKNOWN or question is None:
                is_refusal = not (self.state.outcome_unknown or self.state.remote_task_id)
                entry = events.status_entry(State.REJECTED if is_refusal else State.FAILED, error.message)
                self._put_status(entry, "", failure.failure.code, failure.failure.message)
                raise failure
            self.retry_state.answer = None
            self.retry_state.outcome_unknown = False
            if remote_state in INTERRUPTED:
                question = replace(question, timestamp=events.now())
                self._put_status(Entry(status=question), "", failure.failure.code, failure.failure.message)
                self._note_question(question)
            else:  # The task has gone on without the answer.
                self._go_back_to_task()

    def _undelivered_answer(self, failure: Failure) -> AgentError | None:
        """An agent that cannot be reached with an answer still has the task, so the caller may answer again."""
        if self.retry_state.answer is None or self.state.outcome_unknown:
            return None
        if failure.code == judging.CODE:
            return AgentError(Code.INVALID_PARAMS.rpc, failure.message if failure.public else BLOCKED_ANSWER)
        text = f"The answer could not be delivered: {failure.code}. Send it again later, as a new message."
        return AgentError(Code.INTERNAL_ERROR.rpc, text)

    def _state_after_refused_answer(self, error: AgentError) -> State:
        if self.retry_state.answer is None or error.code == Code.TASK_NOT_FOUND.rpc:
            return State.UNKNOWN
        try:
            return self.remote.fetch().status.state
        except CallError:
            return State.UNKNOWN if self.state.outcome_unknown else State.INPUT_REQUIRED
