"""Calling a registered agent: send, store the remote task's id, and follow it to the end."""

import re
import time
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import Any

from django.conf import settings
from msgspec.structs import replace

from audit.previews import preview
from plumbing.text import storable
from protocol.a2a.answers import answer_artifacts, artifact_fingerprints, parts_of, reason_of
from protocol.a2a.card import Card, Skill
from protocol.a2a.chunks import Reply
from protocol.a2a.questions import Question, questions_in
from protocol.errors import CallError
from protocol.guardrails.tasks import screen_error, screened_task
from protocol.types import (
    INTERRUPTED,
    SETTLED,
    TERMINAL,
    Dialect,
    Event,
    Message,
    Part,
    SendOptions,
    State,
    Status,
    Task,
    all_data,
    words_of,
)
from registry import health
from registry.agent_client import AgentClient
from registry.models import Agent
from workflows.budgets.limits import BUDGET_EXCEEDED
from workflows.engine import guarding, trust_policy
from workflows.engine.agents import conversations
from workflows.engine.agents.questions import answer_questions
from workflows.engine.agents.relaying import Listener, Relay
from workflows.engine.agents.remote_stream import StreamKeeper
from workflows.engine.agents.remote_task import RemoteTask, fingerprint
from workflows.engine.attempts import Attempt, Interrupted
from workflows.engine.effects import OUTCOME_UNKNOWN, SideEffect
from workflows.engine.targets import Route
from workflows.runs.outcomes import Outcome, StepError
from workflows.schemas import lenient

DRAGOMAN_FAILURE = re.compile(r"The task failed: (\w+)\.")


def check_hops(hops: int) -> None:
    if hops > settings.LIMIT_HOPS:
        message = f"This request has passed the limit of {settings.LIMIT_HOPS} hops. Do agents call in a circle?"
        raise StepError("hop_limit", message)


def raise_if_not_to_be_retried(route: Route[Any], reason: str, *, is_in_doubt: bool) -> None:
    """Pass on the failures of another Dragoman's task that a new task would make worse."""
    inner = DRAGOMAN_FAILURE.match(reason)
    inner_code = inner[1] if inner else ""
    if inner_code == "hop_limit":  # a retry at each hop of a circle would multiply its runs
        check_hops(settings.LIMIT_HOPS + 1)
    if inner_code == "unknown_outcome" or is_in_doubt:
        route.attempt.retry_state.outcome_unknown = True
        route.attempt.retry_state.remote_outcome_unknown = True
        route.stay_with(route.name)
        raise StepError("unknown_outcome", f"{route.name} does not know whether its own calls took effect: {reason}")
    if inner_code == BUDGET_EXCEEDED:  # a retry would spend more, and stop at the same place
        explanation = "An agent that it called has reached a budget or a ceiling."
        raise StepError(BUDGET_EXCEEDED, f"{route.name} stopped: {reason}", explanation=explanation)


def listed_skill(card: Card, skill_id: str | None) -> Skill:
    """The card's entry for the skill that a call reaches. It is blank if the card leaves that open."""
    skills = [skill for skill in card.skills if skill_id in (None, skill.id)]
    return skills[0] if len(skills) == 1 else Skill("")


class AgentCall:
    def __init__(
        self,
        attempt: Attempt,
        name: str,
        parts: list[Part],
        *,
        hops: int,
        skill: str | None = None,
        metadata: Mapping[str, Any] = {},
        context: str | None = None,
        on_input: str = "inbox",
        answering: bool = False,
        as_tool: bool = False,
        guardrails: Sequence[str] = (),
    ) -> None:
        """With no `context` it continues its earlier conversation, and with an empty one it starts a new one."""
        self.attempt = attempt
        self.execution = attempt.execution
        self.route = Route(attempt, Agent, name, guardrails)
        self.hops = hops + 1
        self.parts = parts
        self.skill = skill
        self.metadata = {**metadata, "skillId": skill} if skill else dict(metadata)
        self.context = context
        self.on_input = on_input
        self.as_tool = as_tool
        self.options = SendOptions()
        self.relay: Listener = Relay(self.route, answering)
        self.approved = False

    @property
    def name(self) -> str:
        """The name of the agent that is called, which may be a fallback."""
        return self.route.name

    @property
    def agent(self) -> Agent:
        return self.route.target

    def run(self) -> Outcome:
        check_hops(self.hops)
        conversations.stay_with_beginner(self.route, self.context, as_tool=self.as_tool)
        return self.route.follow(self._call_chosen_agent)

    def _call_chosen_agent(self) -> Outcome:
        self.retry_state = self.attempt.retry_state
        self.side_effect = SideEffect(
            self.attempt,
            idempotent=self.agent.idempotent,
            hops=self.hops,
            route=self.route,
            agent=self.name,
            skill=self.skill or "",
            address=self.agent.recorded_address,
        )
        return self._converse()

    def _converse(self) -> Outcome:
        self.remote = RemoteTask(self.route, self.relay)
        retry_state = self.retry_state
        is_following = retry_state.task_id and not retry_state.question and retry_state.answer is None
        if is_following and self.attempt.state.sent_at is None:
            self._go_back_to_task()  # this is a retry, and the task is an earlier attempt's
        while True:
            if retry_state.question:
                self._get_answer(*retry_state.question)
            task = self._next_settled()
            conversations.remember(self.attempt, self.agent, task.context_id)
            if task.status.state == State.COMPLETED:
                return self._completed(task)
            if task.status.state in TERMINAL:
                raise self._failed(task)
            self._keep_question(task)

    def _next_settled(self) -> Task:
        must_send = self.retry_state.answer is not None or not self.retry_state.task_id
        try:
            task = self._send() if must_send else None
            if must_send and (task is None or task.status.state != State.COMPLETED):
                self.side_effect.keep_reply()
            return self._follow(task)
        except Interrupted:
            if task := self.remote.ended_in_time():
                return task
            raise

    def _follow(self, task: Task | None) -> Task:
        return self.remote.follow(task)

    def _go_back_to_task(self) -> None:
        self.attempt.state.sent_at = time.time()
        self.side_effect.transport = None  # what it sent belongs to an earlier invocation
        self.side_effect.open_record(self.attempt.idempotency_key)

    # The end

    def _close_record(self, task: Task, output_preview: str, error: str = "") -> None:
        assert self.side_effect.meter
        self.side_effect.meter.take_report(task)
        self.side_effect.close(
            task.status.state,
            task_id=storable(task.id, 200),
            output_preview=output_preview,
            error=error,
            reply=self.remote.last_transport,
        )

    def _completed(self, task: Task) -> Outcome:
        artifacts = answer_artifacts(task, self.retry_state.seen_artifacts)
        parts = parts_of(artifacts)
        self._close_record(task, preview(parts))
        self.attempt.reset_retry_state()
        wanted = None
        if len(all_data(parts)) > 1:
            skill = listed_skill(self.agent.card, self.skill)
            wanted = lenient(skill.output_schema, skill.output_mode)
        return Outcome.of_artifacts(artifacts, task.context_id, wanted)

    def _failed(self, task: Task) -> StepError:
        state = task.status.state
        parts = reason_of(task)
        reason = words_of(parts)[:2000]
        self._close_record(task, preview(parts), reason)
        self.attempt.reset_retry_state()  # the remote task is over, so a retry may use a new message id
        if self.context is None and self.execution.message.context_id:
            self.attempt.retry_state.context_id = task.context_id or None  # a resumed run could not find it again
            if task.context_id:
                self.route.stay_with(self.name)
        metadata = task.status.message.metadata if task.status.message else {}
        raise_if_not_to_be_retried(self.route, reason, is_in_doubt=metadata.get(OUTCOME_UNKNOWN) is True)
        message = f"{self.name}'s task ended as {state}" + (f": {reason}" if reason else ".")
        return StepError(f"agent_{state}", message, retryable=state == State.FAILED)

    # Sending

    def _send(self) -> Task | None:
        """The task as the reply leaves it, or None if it has to be fetched."""
        retry_state = self.retry_state
        parts = self._checked_parts()
        self.approved = retry_state.answer is not None or self._obey_policy()
        if self.context is None and retry_state.context_id is None:
            # It is stored, since a repeated message must be the same message.
            retry_state.context_id = conversations.earlier_context(self.attempt, self.agent, as_tool=self.as_tool)
        if retry_state.context_id:
            self.route.stay_with(self.name)
        try:
            return self.side_effect.send(partial(self._deliver, parts))
        except StepError as error:
            if not self._may_have_forgotten(error):
                raise
        retry_state.context_id = ""
        retry_state.idempotency_key = ""
        return self.side_effect.send(partial(self._deliver, parts))

    def _may_have_forgotten(self, error: StepError) -> bool:
        """Whether a refusal may be about a conversation that we chose to continue, and that the agent has dropped."""
        retry_state = self.retry_state
        is_ours = self.context is None and bool(retry_state.context_id) and not retry_state.task_id
        is_refusal = error.failure.code in ("invalid_input", "task_not_found") and not retry_state.outcome_unknown
        return is_ours and is_refusal

    def _obey_policy(self) -> bool:
        return trust_policy.obey(self.side_effect, self.agent, self._approval_question)

    def _approval_question(self) -> str:
        return f"Call {trust_policy.describe(self.agent)}, with this?\n\n{self.side_effect.audit['input_preview']}"

    def _checked_parts(self) -> list[Part]:
        requests = self.route.guard.requests
        message = requests.message(Message("user", self._parts_to_send(), metadata=self.metadata))
        self.metadata = message.metadata
        self.side_effect.audit["input_preview"] = preview(message.parts)
        judged = message
        if self.options.metadata:  # which a gateway passes on beside the message
            judged = replace(message, parts=[*message.parts, Part(text="", metadata=self.options.metadata)])
        self.side_effect.check_request(judged, is_callers=bool(self.execution.lease.options.gateway))
        return message.parts

    def _parts_to_send(self) -> list[Part]:
        """The answer to a question, or else the call's parts, with the media type that selects the skill."""
        if self.retry_state.answer is not None:
            return self.retry_state.answer
        media_type = listed_skill(self.agent.card, self.skill).input_mode if self.skill else ""
        return [replace(part, media_type=media_type) if part.is_data else part for part in self.parts]

    def _deliver(self, parts: list[Part]) -> Task | None:
        trust_policy.confirm(self.execution, self.agent, approved=self.approved)
        message = self._message(parts)
        keeper = self._new_keeper()
        connection = AgentClient(self.execution.catalog, self.name, keeper.deadline, self.side_effect.headers())
        self.side_effect.transport = connection.transport
        reply = Reply(self.retry_state.part_counts)
        try:
            self._read_reply(connection, message, reply, keeper)
        except CallError as error:
            screen_error(self.route.guard.replies, error)
            health.note_failed_call(connection.agent, error)
            if keeper.is_attached:
                return None  # polling takes over
            if message.task_id and error.nothing_ran and self._needs_no_answer():
                return None
            if not keeper.has_hung_up:
                raise
        finally:
            self.remote.last_transport = connection.transport
            connection.transport.deadline = time.time  # The keeper refers to this call, which would make a cycle.
        if not (keeper.is_attached or reply.messages):
            raise CallError("disconnected", f"{self.name} ended its reply without a task or a message.", retryable=True)
        connection.remember()
        return screened_task(self.route.guard.replies, self._task_after(reply, is_later_turn=bool(message.task_id)))

    def _message(self, parts: list[Part]) -> Message:
        retry_state = self.retry_state
        context_id = self.context if retry_state.context_id is None else retry_state.context_id
        key = self.attempt.idempotency_key
        return Message("user", parts, key, retry_state.task_id, context_id or "", self.metadata)

    def _new_keeper(self) -> StreamKeeper:
        return StreamKeeper(self.side_effect, lambda: self.remote.is_settled(self.remote.fetch()))

    def _needs_no_answer(self) -> bool:
        """After an answer is refused: drop it, if the task has stopped waiting for one."""
        with suppress(CallError):
            if self.remote.fetch().status.state not in {*INTERRUPTED, State.UNKNOWN}:
                self.retry_state.answer = None
                self.attempt.state.sent_at = time.time()
                return True
        return False

    def _read_reply(self, connection: AgentClient, message: Message, reply: Reply, keeper: StreamKeeper) -> None:
        with closing(connection.client.send(message, new_task_id=message.id, options=self.options)) as events:
            for event in events:
                reply.add(event)
                task = None if keeper.is_attached else reply.task
                if task and (task.id or task.status.state in TERMINAL):
                    dialect = connection.client.interface.dialect
                    self._attach(task, dialect)
                    keeper.attach(may_poll=dialect != Dialect.V01)  # those agents tend to work only while they stream
                keeper.on_event(reply.messages)
                self._on_event(event, reply, connection)

    def _on_event(self, event: Event, reply: Reply, connection: AgentClient) -> None:
        self.relay.on_event(event, reply)
        self.execution.journal.save_if_behind()

    def _attach(self, task: Task, dialect: Dialect) -> None:
        """Store the task's id, so that nothing is sent again from here on."""
        self.side_effect.arrived()
        retry_state = self.retry_state
        retry_state.answer = None
        retry_state.closing_message = None
        retry_state.agent = self.name
        retry_state.task_id = task.id
        retry_state.context_id = task.context_id
        self.attempt.state.sent_at = time.time()
        conversations.remember(self.attempt, self.agent, task.context_id)
        self.side_effect.update(State.WORKING, task_id=storable(task.id, 200), dialect=dialect)

    def _task_after(self, reply: Reply, *, is_later_turn: bool) -> Task:
        """What a reply that was read to its end comes to."""
        task = reply.task
        if task is None or not (task.id or task.status.state in TERMINAL):
            return reply.as_answer()
        if task.status.state not in SETTLED and reply.closing_message:
            self.retry_state.closing_message = (
                self.route.guard.replies.parts(reply.closing_message.parts),
                time.time(),
            )
            self.attempt.save()
        if is_later_turn and task.id and task.status.state == State.COMPLETED:
            task = self._with_earlier_artifacts(reply, task)
        return reply.with_messages(task)

    def _with_earlier_artifacts(self, reply: Reply, task: Task) -> Task:
        with suppress(CallError):
            return reply.with_earlier_artifacts(self.remote.fetch(self.attempt.deadline))
        return task

    # Its questions

    def _keep_question(self, task: Task) -> None:
        questions = questions_in(task, self.retry_state.seen_artifacts)
        self._close_record(task, preview([part for question in questions for part in question.parts]))
        guarding.raise_if_blocked(self.route.guard.replies)
        self.retry_state.question = (task.status, [])
        self.retry_state.agent_questions = questions
        self.retry_state.seen_artifacts = artifact_fingerprints(task)
        self.route.leave_queue()
        self.attempt.save("waiting")

    def _get_answer(self, status: Status, parts: list[Part]) -> None:
        retry_state = self.retry_state
        questions = retry_state.agent_questions or [Question(parts)]
        has_moved_on = partial(self.remote.has_left, status)
        answer = answer_questions(self.attempt, self.name, status.state, questions, self.on_input, has_moved_on)
        needs_no_answer = answer is None or (status.state == State.AUTH_REQUIRED and has_moved_on())
        retry_state.question = None
        retry_state.agent_questions = []
        retry_state.idempotency_key = ""
        if needs_no_answer:
            self._go_back_to_task()
        else:
            retry_state.answer = answer
            retry_state.answered = fingerprint(status)
