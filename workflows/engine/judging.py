"""Asking a guardrail's recipe whether something may pass. Each verdict is a step, so a replay does not ask again."""

import re
from collections.abc import Iterator
from functools import partial
from hashlib import sha256
from typing import Any

from plumbing.json_text import encode
from protocol.guardrails import files
from protocol.guardrails.rules import BLOCKED, JUDGE, REQUEST, Finding, Rule
from protocol.guardrails.screens import Screen
from protocol.types import Message, Part, State
from workflows.catalog import Runnable
from workflows.engine import flow
from workflows.engine.attempts import Attempt
from workflows.engine.frames import Frame, Sent, run_names
from workflows.runs.outcomes import Outcome, StepError, files_of

CODE = "guardrail_blocked"
STEP_PREFIX = "_guard-"
TIMEOUT = 60
LONGEST_REASON = 500
_SKILL_NAME = re.compile(r"[\w.:/-]{1,64}")


def judges_of(attempt: Attempt, screen: Screen) -> list[Rule]:
    """A judge's own calls are not judged, whether it runs as a judge or in its tests."""
    if not screen.judges or f"/{STEP_PREFIX}" in f"/{attempt.record.path}":
        return []
    execution = attempt.execution
    return [rule for rule in screen.judges if execution.has_row or rule.recipe != execution.lease.name]


def judge(attempt: Attempt, screen: Screen, message: Message, *, is_callers: bool = False) -> None:
    """Raise StepError unless each judge allows the message. A caller is told why its own message is refused."""
    for rule in judges_of(attempt, screen) if message.parts else ():
        direction = screen.finder.direction
        try:
            ask(attempt, rule, direction, message, is_callers=is_callers)
        except StepError:
            attempt.execution.findings.add(Finding(rule.name, direction, BLOCKED, JUDGE))
            raise


def ask(attempt: Attempt, rule: Rule, direction: str, message: Message, *, is_callers: bool = False) -> None:
    """Raise StepError if the judge refuses, or fails."""
    digest = sha256(encode([message.parts, message.metadata])).hexdigest()[:24]
    body = partial(_verdict, rule, direction, message, is_callers)
    try:
        attempt.do(f"{STEP_PREFIX}{rule.name}-{direction}-{digest}", "recipe", body, TIMEOUT)
    except StepError as error:
        failure = error.failure
        if failure.code == CODE:
            raise
        text = f"The guardrail {rule.name} blocked the {direction}, because its judge failed with {failure.code}"
        raise StepError(CODE, f"{text}: {failure.message}", step=failure.step) from None


def _verdict(rule: Rule, direction: str, message: Message, is_callers: bool, attempt: Attempt) -> Outcome:
    """A refusal fails the step, so that a resumed run asks again."""
    execution = attempt.execution
    recipe = execution.catalog.runnable(rule.recipe)
    text = "\n".join(_words_in(message))
    attached = files_of(message.parts)
    names = run_names(execution.lease, message, attached, message.metadata)
    names["message"]["text"] = text
    frame = Frame(recipe.name, names, execution.lease.options.trace.hops, answering=False, sent=Sent(text))
    given = _input_for(recipe, {"text": text, "direction": direction})
    attempt.show_input(given)
    output = flow.call(attempt, recipe, given, frame).output
    if not (isinstance(output, dict) and isinstance(output.get("allow"), bool)):
        raise StepError("invalid_output", f"The output of {recipe.name} has no 'allow' that is true or false.")
    if output["allow"]:
        return Outcome(output)
    reason = str(output.get("reason") or "")[:LONGEST_REASON]
    refusal = f"The guardrail {rule.name} blocked the {direction}" + (f": {reason}" if reason else ".")
    if is_callers and direction == REQUEST:
        raise StepError(CODE, refusal, public=True, state=State.REJECTED)
    raise StepError(CODE, refusal)


def _input_for(recipe: Runnable, subject: dict[str, str]) -> Any:
    """A recipe with a schema gets only what that asks for."""
    shape = recipe.input.shape
    if shape.types == ["string"]:
        return subject["text"]
    return {name: value for name, value in subject.items() if name in shape.names or not shape.names}


def _words_in(message: Message) -> Iterator[str]:
    for part in message.parts:
        yield from filter(None, [part.filename, _content_of(part), part.metadata and encode(part.metadata).decode()])
    metadata = {key: value for key, value in message.metadata.items() if not _names_a_skill(key, value)}
    if metadata:
        yield encode(metadata).decode()


def _names_a_skill(key: str, value: Any) -> bool:
    """A gateway passes on whatever its caller puts under this key, so anything but a name is judged."""
    return key == "skillId" and isinstance(value, str) and _SKILL_NAME.fullmatch(value) is not None


def _content_of(part: Part) -> str | None:
    if part.is_data:
        return encode(part.data).decode()
    if part.raw is not None:
        file = files.read_text(part.raw, part.media_type)
        return file.text if file else None
    return part.text or part.url
