"""Calling a tool of a registered MCP server: send, get its questions answered, and follow its task to the end."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from audit.previews import preview
from plumbing.database import release_connection
from plumbing.ids import new_id
from plumbing.text import storable
from protocol.errors import CallError
from protocol.guardrails.tasks import screen_error
from protocol.mcp.client.open_calls import OpenQuestion
from protocol.mcp.client.results import InputRequired, Reply, ToolResult, ToolTask
from protocol.mcp.elicitation import Elicitation
from protocol.mcp.names import Json
from protocol.types import Message, Part, State, words_of
from registry import health
from registry.http.connections import Deadline, deadline_in
from registry.http.transport import GuardedTransport
from registry.mcp_client import McpClient
from registry.models import McpServer
from workflows.engine import guarding, mcp_sessions, trust_policy
from workflows.engine.agents.call import check_hops, raise_if_not_to_be_retried
from workflows.engine.agents.remote_task import POLL_SECONDS, QUICK_LOOK_SECONDS
from workflows.engine.attempts import Attempt, Interrupted
from workflows.engine.effects import NOT_KNOWN, SideEffect
from workflows.engine.mcp.arguments import checked_arguments, checked_outcome
from workflows.engine.mcp.questions import Questioner
from workflows.engine.mcp.screening import screened_question, screened_reply
from workflows.engine.targets import Route
from workflows.runs.outcomes import Outcome, StepError
from workflows.runs.step_state import ToolCallState

MAX_ROUNDS = 50
MAX_QUESTIONS = 20  # in one round
LONGEST_POLL_PAUSE = 300  # that a server may ask for
# Errors of a poll which say that the server cannot tell what became of the task.
TASK_LOST = ("invalid_input", "server_error", "bad_reply")
STALE_STATE = re.compile(r"request.?state", re.IGNORECASE)


class ToolCall:
    def __init__(self, attempt: Attempt, server: str, tool: str, given: Any, *, hops: int, on_input: str) -> None:
        self.attempt = attempt
        self.execution = attempt.execution
        self.route = Route(attempt, McpServer, server)
        self.tool_name = tool
        self.given = given
        self.hops = hops + 1
        self.on_input = on_input
        self.approved = False
        self.last_transport: GuardedTransport | None = None  # that brought the latest word of the call

    @property
    def server(self) -> McpServer:
        """The server that is called, which may be a fallback."""
        return self.route.target

    @property
    def task_id(self) -> str:
        return self.attempt.retry_state.task_id

    def run(self) -> Outcome:
        check_hops(self.hops)
        return self.route.follow(self._call_chosen_server)

    def _call_chosen_server(self) -> Outcome:
        self.tool = self.server.tool(self.tool_name)
        self.guard = self.route.guard
        self.arguments = checked_arguments(self.tool, self.guard.requests.value(self.given))
        self.state = self._stored_state()
        self.side_effect = self._new_side_effect()
        self.questioner = Questioner(self.attempt, self.server.name, self.on_input)
        if not self.attempt.is_new:
            self.questioner.withdraw_open_questions()  # their call ended with the last lease
        elif self.task_id and not (self.state.questions or self.state.responses):
            self._go_back_to_task()
        while True:
            if self.state.questions:
                self._get_answers()
            reply = self._next_reply()
            if isinstance(reply, ToolResult):
                return self._finish(reply)
            if isinstance(reply, InputRequired):
                self.state.request_state = reply.request_state
                self._keep_questions(reply.questions)
            elif reply.status == "input_required":
                self._keep_questions(self._unanswered(reply))
            else:
                self._end_without_result(reply)

    def _stored_state(self) -> ToolCallState:
        """A resumed run's step may name another tool than the one that its state is about."""
        retry_state = self.attempt.retry_state
        stored = retry_state.tool_call
        if stored is None or (stored.server, stored.tool) != (self.server.name, self.tool.name):
            stored = ToolCallState(self.server.name, self.tool.name)
            retry_state.tool_call = stored
            retry_state.task_id = ""
        return stored

    def _new_side_effect(self) -> SideEffect:
        return SideEffect(
            self.attempt,
            idempotent=bool(self.task_id) or self.server.is_idempotent(self.tool.name),  # a task takes an answer once
            hops=self.hops,
            route=self.route,
            kind=McpServer.invocation_kind,
            agent=self.server.name,
            skill=self.tool.name,
            address=self.server.recorded_url,
        )

    def _next_reply(self) -> Reply:
        """A result, the next questions, or a task that has ended."""
        if self.task_id and not self.state.responses:
            return self._follow_task(None)
        reply = self._send()
        if isinstance(reply, ToolResult | InputRequired):
            return reply
        self.side_effect.keep_reply()
        return self._follow_task(reply)

    @contextmanager
    def _client(self, deadline: Deadline, headers: dict[str, str] | None = None) -> Iterator[McpClient]:
        server = self.server
        mcp_sessions.take_free_session(self.execution, self.state, server)
        session = mcp_sessions.session_of(self.state, server)
        release_connection()
        with McpClient(self.execution.catalog, server, deadline, headers or {}, session) as client:
            self.last_transport = client.transport
            try:
                yield client
            except CallError as error:
                screen_error(self.guard.replies, error)
                health.note_failed_call(server, error)
                raise
            finally:
                mcp_sessions.keep(self.state, server, client)

    # Sending

    def _send(self) -> Reply | None:
        """None if the answers have gone to a task, which has to be fetched."""
        self.side_effect = self._new_side_effect()
        self.state.responses = self.guard.requests.value(self.state.responses)
        shown = [Part(data=self.state.responses or self.arguments)]
        self.side_effect.audit["input_preview"] = preview(shown)
        self.side_effect.check_request(Message("user", shown))
        attachments = [Part(data=self.arguments)]
        self.approved = trust_policy.obey(self.side_effect, self.server, self._approval_question, attachments)
        try:
            return self.side_effect.send(self._deliver)
        except StepError as error:
            if error.failure.code != "invalid_input" or self.attempt.state.outcome_unknown:
                raise
            if not self._has_state_expired(error.failure.message):
                self._forget_call()  # or a resumed run would send the refused answers again
                raise
        self._start_again_with_the_same_answers()
        return self._send()

    def _approval_question(self) -> str:
        return f"Call {self.tool.name} of {trust_policy.describe(self.server)}, with these arguments?"

    def _deliver(self) -> Reply | None:
        trust_policy.confirm(self.execution, self.server, approved=self.approved)
        state = self.state
        headers = self.side_effect.headers() | {"Idempotency-Key": self.attempt.idempotency_key}
        reply = None
        with self._client(self.side_effect.deadline, headers) as client:
            self.side_effect.transport = client.transport
            if self.task_id:
                self._answer_task(client)
            else:
                answer = self._answer_during_call
                reply = client.call_tool(self.tool, self.arguments, answer, state.responses, state.request_state)
                reply = screened_reply(self.guard.replies, reply)
        with self.execution.journal.lock:
            self.side_effect.arrived()
            state.responses = {}
            state.request_state = None
            if reply is None or isinstance(reply, ToolTask):
                self._attach(reply.id if reply else self.task_id)
        return reply

    def _answer_task(self, client: McpClient) -> None:
        try:
            client.answer_task(self.task_id, self.state.responses)
        except CallError as error:
            if error.code != "invalid_input":  # The next poll shows whether the task has ended or still asks.
                raise
        else:
            self.state.answered_keys += self.state.responses

    def _attach(self, task_id: str) -> None:
        """Store the task's id, so that the call is not sent again from here on."""
        self.attempt.retry_state.task_id = task_id
        self.attempt.state.sent_at = time.time()
        self.attempt.save()
        self.side_effect.update(State.WORKING, task_id=storable(task_id, 200))

    def _has_state_expired(self, refusal: str) -> bool:
        """Servers let their `requestState` lapse within minutes, and a person may take days to answer."""
        is_about_state = self.state.request_state is not None and STALE_STATE.search(refusal) is not None
        return is_about_state and self.state.has_new_answers

    def _start_again_with_the_same_answers(self) -> None:
        state = self.state
        state.spare_answers = state.answers
        state.answers = []
        state.has_new_answers = False
        state.responses = {}
        state.request_state = None
        self.attempt.retry_state.idempotency_key = ""

    # Its questions

    def _keep_questions(self, questions: dict[str, Elicitation]) -> None:
        state = self.state
        state.rounds += 1
        if state.rounds > MAX_ROUNDS or len(questions) > MAX_QUESTIONS:
            limits = f"{MAX_ROUNDS} rounds of at most {MAX_QUESTIONS} questions"
            raise StepError("too_many_rounds", f"{self.tool.name} gave no result within {limits}.")
        self._close_record(State.INPUT_REQUIRED, [Part(text=question.message) for question in questions.values()])
        guarding.raise_if_blocked(self.guard.replies)
        state.questions = questions
        self.attempt.retry_state.idempotency_key = new_id()  # each round is a request of its own
        if not questions:  # The server only wants to be asked again.
            self.attempt.state.repeat_at = time.time() + min(POLL_SECONDS[0] * 2**state.rounds, POLL_SECONDS[1])
        self.attempt.save("waiting")
        self.route.leave_queue()

    def _get_answers(self) -> None:
        state = self.state
        step_prefix = f"question-{self.attempt.idempotency_key[:8]}"
        spare = list(state.spare_answers)
        responses = {}
        for number, (key, question) in enumerate(state.questions.items(), 1):
            earlier = next((pair for pair in spare if pair[0] == question), None)
            if earlier:
                spare.remove(earlier)
                responses[key] = earlier[1]
            else:
                responses[key] = self.questioner.ask(f"{step_prefix}-{number}", question)
                state.has_new_answers = True
        with self.execution.journal.lock:
            state.answers += [(state.questions[key], response) for key, response in responses.items()]
            state.spare_answers = spare
            state.responses = responses
            state.questions = {}

    def _answer_during_call(self, question: OpenQuestion) -> Json | None:
        try:
            asked = replace(question, elicitation=screened_question(self.guard.replies, question.elicitation))
            guarding.raise_if_blocked(self.guard.replies)
            response = self.guard.requests.value(self.questioner.ask_during_call(asked))
            self.side_effect.check_request(Message("user", [Part(data=response)]))
            return response
        except StepError:
            self.side_effect.arrived()  # The tool stands at its question, and is about to be told to stop.
            raise

    # Its task

    def _go_back_to_task(self) -> None:
        """This is a retry, and the task is an earlier attempt's."""
        self.attempt.state.sent_at = time.time()
        self.side_effect.audit["input_preview"] = preview([Part(data=self.arguments)])
        self.side_effect.open_record(self.attempt.idempotency_key)

    def _unanswered(self, task: ToolTask) -> dict[str, Elicitation]:
        """For a while after an answer, a task may still show its question."""
        return {key: question for key, question in task.questions.items() if key not in self.state.answered_keys}

    def _follow_task(self, created: ToolTask | None) -> ToolResult | ToolTask:
        """Poll until the task ends or asks something."""
        pause = self._pause_after(created) if created and created.status == "working" else 0.0
        while True:
            try:
                self.attempt.wait(until=time.time() + pause)
                found = self._fetch_task(self.attempt.deadline)
            except Interrupted:
                result = self._result_in_time()
                if result is None:
                    raise
                return result
            except CallError as error:
                if not error.retryable:
                    raise self._lost(error) if error.code in TASK_LOST else error from None
                pause = max(self._pause_after(None), error.retry_after or 0.5)
                continue
            if isinstance(found, ToolResult) or found.status in ("failed", "cancelled"):
                return found
            if found.status == "input_required" and self._unanswered(found):
                return found
            pause = self._pause_after(found)

    def _pause_after(self, task: ToolTask | None) -> float:
        if task and task.poll_seconds:
            return min(max(task.poll_seconds, POLL_SECONDS[0]), LONGEST_POLL_PAUSE)
        age = time.time() - (self.attempt.state.sent_at or 0)
        return min(max(age / 8, POLL_SECONDS[0]), POLL_SECONDS[1])

    def _fetch_task(self, deadline: Deadline) -> ToolResult | ToolTask:
        with self._client(deadline) as client:
            return screened_reply(self.guard.replies, client.get_task(self.task_id, self._answer_during_call))

    def _result_in_time(self) -> ToolResult | None:
        """After a timeout: the result, if the task finished while no worker was watching."""
        if self.attempt.timed_out:
            with suppress(CallError), self._client(deadline_in(QUICK_LOOK_SECONDS)) as client:
                found = client.get_task(self.task_id)
                if isinstance(found, ToolResult):
                    return screened_reply(self.guard.replies, found)
        return None

    def _lost(self, error: CallError) -> StepError:
        self._forget_call()
        self.route.stay_with(self.route.name)
        self.attempt.retry_state.outcome_unknown = True
        message = f"{self.server.name} cannot give the task: {error.message.rstrip('.')}. {NOT_KNOWN}"
        return StepError("unknown_outcome", message, retryable=True)

    # The end

    def _close_record(self, status: State, parts: list[Part], error: str = "") -> None:
        self.side_effect.close(status, output_preview=preview(parts), error=error, reply=self.last_transport)

    def _forget_call(self) -> None:
        """The call is over, so a retry is a new call."""
        self.attempt.state.retry_state = self.attempt.retry_state.after_call()

    def _finish(self, result: ToolResult) -> Outcome:
        self._forget_call()
        if result.is_error:
            reason = self.server.hide(words_of(result.parts)[:2000]) or "It gave no reason."
            self._close_record(State.FAILED, result.parts, f"tool_error: {reason}")
            raise_if_not_to_be_retried(self.route, reason, is_in_doubt=result.is_in_doubt)
            raise StepError("tool_error", f"{self.tool.name} failed: {reason}", retryable=True)
        self._close_record(State.COMPLETED, result.parts)
        return checked_outcome(self.tool, result.parts)

    def _end_without_result(self, task: ToolTask) -> None:
        """Raise, unless it is an earlier attempt that canceled the task. The call then starts again."""
        was_canceled_by_us = task.status == "cancelled" and self.state.cancel_requested
        is_failure = task.status == "failed"
        self._forget_call()
        self._close_record(State.FAILED if is_failure else State.CANCELED, [], task.message)
        if was_canceled_by_us:
            self.state = self._stored_state()
            return
        reason = f": {self.server.hide(task.message)}" if task.message else "."
        if is_failure:
            raise StepError("tool_error", f"The task of {self.tool.name} failed{reason}", retryable=True)
        raise StepError("tool_canceled", f"{self.server.name} canceled the task of {self.tool.name}{reason}")
