"""Following an agent's task by polling, once its id is known."""

import time
from contextlib import suppress

from msgspec.structs import replace

from protocol.a2a.answers import final_message_parts
from protocol.a2a.chunks import join_artifacts
from protocol.errors import CallError
from protocol.guardrails.tasks import screen_error, screened_task
from protocol.types import (
    INTERRUPTED,
    SETTLED,
    TERMINAL,
    Message,
    Part,
    State,
    Status,
    Task,
    text_of,
)
from registry.agent_client import AgentClient
from registry.http.connections import Deadline, deadline_in
from registry.http.transport import GuardedTransport
from registry.models import Agent
from workflows.engine.agents.relaying import Listener
from workflows.engine.effects import NOT_KNOWN
from workflows.engine.targets import Route
from workflows.runs.outcomes import StepError

POLL_SECONDS = (0.02, 15)  # between these, polls are an eighth of the call's age apart
POLL_TIMEOUT = 60
QUICK_LOOK_SECONDS = 3
CLOSING_MESSAGE_SECONDS = 5  # for a task to move, before the message that ended its stream counts as its answer
# For a task to leave a question that was answered, before that counts as asked again. A timestamp settles it.
SAME_QUESTION_SECONDS = 2
SAME_MESSAGE_SECONDS = 10
# Errors of a poll which say that the agent cannot tell what became of the task.
TASK_LOST = ("task_not_found", "invalid_input", "agent_error", "bad_reply")


def fingerprint(status: Status) -> str:
    message = status.message
    return f"{status.state} {status.timestamp} {message and message.id} {message and text_of(message.parts)[:200]}"


class RemoteTask:
    def __init__(self, route: Route[Agent], relay: Listener) -> None:
        self.attempt = route.attempt
        self.agent_name = route.name
        self.replies = route.guard.replies
        self.relay = relay
        self.last_transport: GuardedTransport | None = None  # that brought the latest word of the task

    def fetch(self, deadline: Deadline | None = None) -> Task:
        """Raises CallError. With no deadline, it waits only a moment."""
        retry_state = self.attempt.retry_state
        deadline = deadline or deadline_in(QUICK_LOOK_SECONDS)
        connection = AgentClient(self.attempt.execution.catalog, self.agent_name, deadline)
        self.last_transport = connection.transport
        try:
            return screened_task(self.replies, self.join_chunks(connection.client.get(retry_state.task_id)))
        except CallError as error:
            screen_error(self.replies, error)
            raise

    def join_chunks(self, task: Task) -> Task:
        part_counts = self.attempt.retry_state.part_counts
        known = len(part_counts)
        task = join_artifacts(task, part_counts)
        if len(part_counts) > known:
            self.attempt.save()
        return task

    def follow(self, task: Task | None) -> Task:
        """Poll until the task ends or asks something. `task` is the last that is known of it."""
        pause = 0.0 if task is None else POLL_SECONDS[0]
        while task is None or not self.is_settled(task):
            self.pause(pause)
            pause = min(max(self._age() / 8, POLL_SECONDS[0]), POLL_SECONDS[1])
            try:
                task = self._poll()
            except CallError as error:
                if not error.retryable:
                    raise
                pause = max(pause, error.retry_after or 0.5)
        return task

    def pause(self, seconds: float) -> None:
        self.attempt.wait(until=time.time() + seconds)

    def _age(self) -> float:
        return time.time() - (self.attempt.state.sent_at or 0)

    def _poll(self) -> Task:
        limit = time.time() + POLL_TIMEOUT
        closing = self.attempt.retry_state.closing_message
        try:
            task = self.fetch(lambda: min(limit, self.attempt.deadline()))
        except CallError as error:
            if error.retryable or error.code not in TASK_LOST:
                raise
            if closing:
                return self._completed_with(closing[0])
            raise self._lost(error) from None
        self.relay.on_task(task)
        if closing is None:
            return task
        parts, came_at = closing
        if task.status.state in SETTLED:
            return task if final_message_parts(task) else replace(task, history=[Message("agent", parts)])
        is_idle = not task.artifacts and time.time() - came_at > CLOSING_MESSAGE_SECONDS
        return self._completed_with(parts) if is_idle else task

    def _completed_with(self, parts: list[Part]) -> Task:
        retry_state = self.attempt.retry_state
        status = Status(State.COMPLETED, Message("agent", parts))
        return Task(retry_state.task_id, retry_state.context_id or "", status)

    def _lost(self, error: CallError) -> StepError:
        self.attempt.retry_state.task_id = ""
        self.attempt.retry_state.outcome_unknown = True
        cause = "has lost the task." if error.code == "task_not_found" else f"cannot give the task: {error.message}"
        return StepError("unknown_outcome", f"{self.agent_name} {cause} {NOT_KNOWN}", retryable=True)

    def is_settled(self, task: Task) -> bool:
        """For a while after an answer, a task may still show the question that was answered."""
        status = task.status
        retry_state = self.attempt.retry_state
        if status.state in INTERRUPTED and retry_state.answered == fingerprint(status):
            has_id = bool(status.message and status.message.id)
            return not status.timestamp and self._age() > (SAME_MESSAGE_SECONDS if has_id else SAME_QUESTION_SECONDS)
        retry_state.answered = ""
        return status.state in SETTLED

    def has_left(self, asked: Status) -> bool:
        """Whether the task has stopped asking this. If it cannot be fetched, it is taken to ask still."""
        try:
            status = self.fetch().status
        except CallError:
            return False
        return status.state not in (asked.state, State.UNKNOWN)

    def ended_in_time(self) -> Task | None:
        """After a timeout: the task, if it finished while no worker was watching."""
        if self.attempt.timed_out and self.attempt.retry_state.task_id:
            with suppress(CallError):
                task = self.fetch()
                if task.status.state in TERMINAL:
                    return task
        return None
