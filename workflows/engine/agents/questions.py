"""Putting an agent's questions to a person, and making its next message from the answers."""

from collections.abc import Callable
from itertools import count

from protocol.a2a.questions import Question
from protocol.types import Message, Part, State, text_of, words_of
from workflows.engine import human_input
from workflows.engine.attempts import Attempt
from workflows.models import InboxItem
from workflows.runs import events
from workflows.runs.outcomes import StepError


def answer_questions(
    attempt: Attempt,
    agent: str,
    state: State,
    questions: list[Question],
    on_input: str,
    has_moved_on: Callable[[], bool],
) -> list[Part] | None:
    """The parts to send. None if the agent got its authorisation in another way, and has gone on by itself."""
    parts: list[Part] = []
    names = (f"question-{attempt.idempotency_key[:8]}" + (f"-{number}" if number > 1 else "") for number in count(1))
    for question in questions:
        prompt = _prompt(agent, state, question)
        reply = None
        while reply is None:
            if state == State.AUTH_REQUIRED:
                kind = InboxItem.Kind.AUTHENTICATION
                answer = human_input.ask_member(attempt, next(names), kind, agent, prompt, has_moved_on)
                if not answer.parts:
                    return None
            else:
                answer = ask_as_configured(attempt, next(names), agent, prompt, on_input)
            reply = question.reply(answer.parts)
        parts += reply
    return parts


def ask_as_configured(attempt: Attempt, name: str, asker: str, prompt: human_input.Prompt, on_input: str) -> Message:
    """Put an agent's or a tool's question where the step's `on_input` says."""
    if on_input == "fail":
        raise StepError("input_required", f"{asker} asked: {prompt.text[:2000]}")
    if on_input == "caller":
        return human_input.ask_caller(attempt, name, prompt)
    return human_input.ask_member(attempt, name, InboxItem.Kind.QUESTION, asker, prompt)


def _prompt(agent: str, state: State, question: Question) -> human_input.Prompt:
    attachments = events.attachments_in(question.parts)
    if state == State.AUTH_REQUIRED:
        fallback = f"{agent} needs you to authenticate."
    else:
        fallback = words_of(attachments) or f"{agent} needs more input."  # some ask with data alone, such as a form
    return human_input.Prompt(text_of(question.parts) or fallback, events.schema_in(question.parts), attachments)
