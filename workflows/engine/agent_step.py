"""Calling a registered agent: send, store the remote task's id, and follow it to the end."""

import math
import time
from contextlib import closing, suppress
from functools import cached_property

import msgspec
from django.conf import settings

from accounts.fields import storable
from audit.previews import preview
from protocol.errors import CallError
from protocol.jsontext import dumps
from protocol.tasks import Fold, answer_of, last_words, parts_of
from protocol.types import INTERRUPTED, SETTLED, TERMINAL, Dialect, Message, Part, State, Status, Task, text_of
from registry import trust
from registry.calling import Connection
from registry.directory import find
from registry.exit import Exit
from registry.models import Agent
from registry.sockets import Deadline, deadline_in
from workflows import events
from workflows.engine import people
from workflows.engine.attempts import Attempt, Interrupted
from workflows.engine.effects import Effect
from workflows.engine.relaying import Relay
from workflows.models import InboxItem
from workflows.outcomes import Outcome, StepError

STREAM_SECONDS = 3  # after this a stream is dropped for polling, which holds no thread
POLL_SECONDS = (0.02, 15)  # between these, polls are an eighth of the call's age apart
POLL_TIMEOUT = 60
LAST_LOOK_SECONDS = 3
PAST_HOP_LIMIT = "The task failed: hop_limit."  # as another Dragoman says it


def check_hops(hops: int) -> None:
    if hops > settings.LIMIT_HOPS:
        message = f"This request has passed the limit of {settings.LIMIT_HOPS} hops. Do agents call in a circle?"
        raise StepError("hop_limit", message)


class AgentCall:
    """`carry` holds the remote `task_id` and `context_id`, and an `answer` that is yet to be sent to that task."""

    def __init__(
        self,
        attempt: Attempt,
        name: str,
        parts: list[Part],
        *,
        hops: int,
        skill: str | None = None,
        context: str = "",
        on_input: str = "inbox",
        answering: bool = False,
    ) -> None:
        self.attempt, self.execution, self.carry = attempt, attempt.execution, attempt.carry
        self.name, self.parts, self.skill, self.context, self.on_input = name, parts, skill, context, on_input
        audit = {"agent": name, "skill": skill or "", "address": self.agent.interface.url.partition("?")[0]}
        self.effect = Effect(attempt, idempotent=self.agent.idempotent, hops=hops + 1, **audit)
        self.last_exit: Exit | None = None
        self.relay = Relay(attempt, answering)
        self.approved = False
        self.stream_until = math.inf
        self.dialect = self.agent.interface.dialect

    @property
    def agent(self) -> Agent:
        return find(self.execution.catalog.agents, "agent", self.name)

    def run(self) -> Outcome:
        check_hops(self.effect.hops)
        following = self.carry.get("task_id") and not self.carry.keys() & {"question", "answer"}
        if following and "sent_at" not in self.attempt.memo:
            self.attempt.memo["sent_at"] = time.time()  # a retry that goes back to an earlier attempt's task
            self.effect.open_record(self.attempt.key)
        while True:
            if "question" in self.carry:
                self._get_answer()
            try:
                task = self._follow(self._send() if "answer" in self.carry or not self.carry.get("task_id") else None)
            except Interrupted:
                task = self._last_look()
            parts = answer_of(task) if task.status.state == State.COMPLETED else _said(task)
            problem = "" if task.status.state not in TERMINAL - {State.COMPLETED} else text_of(parts)
            self.effect.close(
                task.status.state,
                task_id=storable(task.id, 200),
                output_preview=preview(parts),
                error=problem,
                reply=self.last_exit,
            )
            if task.status.state in TERMINAL:
                return self._ended(task, parts)
            self.carry["question"] = msgspec.to_builtins([task.status, parts])
            self.attempt.note("waiting")

    def _ended(self, task: Task, parts: list[Part]) -> Outcome:
        self.carry.clear()  # the remote task is over, so a retry may use a new message id
        if (state := task.status.state) == State.COMPLETED:
            return Outcome.of_parts(parts, task.context_id)
        if text_of(parts).startswith(PAST_HOP_LIMIT):  # a retry at each hop of a circle would multiply its runs
            check_hops(settings.LIMIT_HOPS + 1)
        said = f": {text_of(parts)[:2000]}" if text_of(parts) else "."
        raise StepError(f"agent_{state}", f"{self.name}'s task ended as {state}{said}", retryable=state == State.FAILED)

    # Sending

    def _send(self) -> Task:
        answering = "answer" in self.carry
        parts = msgspec.convert(self.carry["answer"], list[Part]) if answering else self._hinted(self.parts)
        self.effect.audit["input_preview"] = preview(parts)
        self.approved = answering or self._obey_policy()
        return self.effect.send(lambda: self._deliver(parts))

    def _obey_policy(self) -> bool:
        try:
            needed = trust.needs_approval(self.execution.catalog.account, self.agent)
        except CallError:
            if "invocation" not in self.attempt.memo:
                self.effect.open_record("")  # the refusal goes into it as the step fails
            raise
        if needed or self.attempt.path_of("policy") in self.execution.records:
            level, shown = self.agent.get_trust_display().lower(), self.effect.audit["input_preview"]
            message = f"Call {self.name}, whose trust level is {level}, with this?\n\n{shown}"
            with self.attempt.waiting_for_a_person():
                self.attempt.do(
                    "policy", "approval", lambda step: people.approval(step, self.execution.lease.name, message)
                )
        return needed

    def _hinted(self, parts: list[Part]) -> list[Part]:
        mode = next((skill.input_mode for skill in self.agent.card.skills if skill.id == self.skill), "")
        return [msgspec.structs.replace(part, media_type=mode) if part.is_data else part for part in parts]

    def _deliver(self, parts: list[Part]) -> Task:
        # The commit of the intent has just brought the configuration up to date.
        if trust.needs_approval(self.execution.catalog.account, self.agent) and not self.approved:
            raise CallError("denied", "The account's policy has just changed.", retryable=True, nothing_ran=True)
        carry, key = self.carry, self.attempt.key
        message = Message("user", parts, key, carry.get("task_id", ""), carry.get("context_id", self.context))
        if self.skill:
            message.metadata = {"skillId": self.skill}
        self.stream_until = math.inf
        connection = Connection(self.execution.catalog, self.name, self._send_deadline, self.effect.headers())
        self.effect.exit = self.last_exit = connection.exit
        fold = Fold()
        try:
            with closing(connection.client.send(message, new_task_id=key)) as stream:
                for event in stream:
                    fold.add(event)
                    task = fold.task if self.stream_until == math.inf else None
                    if task and (task.id or task.status.state in TERMINAL):
                        self._attach(task, connection)
                    self.relay.hear(event, fold)
        except CallError:
            if self.stream_until == math.inf:  # otherwise the task is known, and polling takes over
                raise
        if fold.task is None or self.stream_until == math.inf:
            raise CallError("disconnected", f"{self.name} ended its reply without a task or a message.", retryable=True)
        connection.remember()
        if message.task_id and fold.task.id and fold.task.status.state == State.COMPLETED:
            with suppress(CallError):  # this turn's stream lacks the artifacts of earlier turns
                return connection.client.get(fold.task.id)
        return fold.task

    def _send_deadline(self) -> float:
        if self.stream_until == math.inf:
            return self.effect.deadline()
        if self.execution.leaving:
            return 0
        deadline = self.attempt.deadline()
        if self.stream_until <= time.time() < deadline and not self._can_come_back:
            return deadline
        return min(self.stream_until, deadline)

    @cached_property
    def _can_come_back(self) -> bool:
        """Some agents keep no tasks, and 0.1 ones tend to work only while they stream. Theirs is read to its end."""
        if self.dialect == Dialect.V01:
            return False
        connection = Connection(self.execution.catalog, self.name, deadline_in(LAST_LOOK_SECONDS))
        with suppress(CallError):
            return bool(connection.client.get(self.carry["task_id"]))
        return False

    def _attach(self, task: Task, connection: Connection) -> None:
        self.stream_until, self.dialect = time.time() + STREAM_SECONDS, connection.client.interface.dialect
        self.effect.arrived()
        self.carry.pop("answer", None)
        self.carry |= {"agent": self.name, "task_id": task.id, "context_id": task.context_id}
        self.attempt.memo["sent_at"] = time.time()
        with self.execution.journal.lock:
            self.attempt.note()
            self.effect.update(State.WORKING, task_id=storable(task.id, 200), dialect=self.dialect)

    # Following

    def _follow(self, task: Task | None) -> Task:
        pause = 0.0 if task is None else POLL_SECONDS[0]
        while task is None or not self._settled(task):
            self.attempt.wait(until=time.time() + pause)
            age = time.time() - self.attempt.memo["sent_at"]
            pause = min(max(age / 8, POLL_SECONDS[0]), POLL_SECONDS[1])
            limit = time.time() + POLL_TIMEOUT
            try:
                task = self._get(lambda: min(limit, self.attempt.deadline()))  # noqa: B023
            except CallError as error:
                if error.code == "task_not_found":
                    self.carry.pop("task_id")
                    self.carry["doubt"] = True
                    message = f"{self.name} has lost the task. It is not known whether the call took effect."
                    raise StepError("unknown_outcome", message, retryable=True) from None
                if not error.retryable:
                    raise
                pause = max(pause, error.retry_after or 0.5)
            else:
                self.relay.see(task)
        return task

    def _get(self, deadline: Deadline) -> Task:
        connection = Connection(self.execution.catalog, self.name, deadline)
        self.last_exit = connection.exit
        return connection.client.get(self.carry["task_id"])

    def _settled(self, task: Task) -> bool:
        """For a while after an answer, a task may still show the question that was answered."""
        status, answered = task.status, self.carry.get("answered")
        if status.state in INTERRUPTED and answered == _mark(task.status):
            told_apart = status.timestamp or (status.message and status.message.id)
            return not told_apart and time.time() - self.attempt.memo["sent_at"] > 2
        self.carry.pop("answered", None)
        return status.state in SETTLED

    def _last_look(self) -> Task:
        """The task may have finished in time while no worker was watching."""
        if self.attempt.timed_out and self.carry.get("task_id"):
            with suppress(CallError):
                if (task := self._get(deadline_in(LAST_LOOK_SECONDS))).status.state in TERMINAL:
                    return task
        raise Interrupted

    # Its questions

    def _get_answer(self) -> None:
        status, parts = msgspec.convert(self.carry["question"], tuple[Status, list[Part]])
        schema, name = events.schema_in(parts), f"question-{self.attempt.key[:8]}"
        # Some ask with data alone, such as a form.
        text = text_of(parts) or "\n".join(dumps(part.data) for part in parts if part.is_data and schema is None)
        if status.state == State.AUTH_REQUIRED:
            text = text or f"{self.name} needs you to authenticate."
            answer = people.ask_member(self.attempt, name, InboxItem.Kind.AUTHENTICATION, self.name, text, None)
        elif self.on_input == "fail":
            raise StepError("input_required", f"{self.name} asked: {text[:2000]}")
        elif self.on_input == "caller":
            answer = people.ask_caller(self.attempt, name, text, schema)
        else:
            text = text or preview(parts) or f"{self.name} needs more input."
            answer = people.ask_member(self.attempt, name, InboxItem.Kind.QUESTION, self.name, text, schema)
        del self.carry["question"], self.carry["key"]
        self.carry |= {"answer": msgspec.to_builtins(answer.parts), "answered": _mark(status)}


def _said(task: Task) -> list[Part]:
    """Its question, or why it ended."""
    if task.status.state in INTERRUPTED:
        return last_words(task) or parts_of((task.artifacts or [])[-1:])
    return task.status.message.parts if task.status.message else []


def _mark(status: Status) -> str:
    message = status.message
    return f"{status.state} {status.timestamp} {message and message.id} {message and text_of(message.parts)[:200]}"
