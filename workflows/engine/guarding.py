"""Guardrails in a run: on what it gives its caller, and on the replies to its own calls.

A call's code redacts its reply before anything stores it. `checked_reply` then decides whether the step may have it.
"""

from collections.abc import Callable

from protocol.guardrails.rules import Finding, findings_text, read_findings
from protocol.guardrails.screens import Guard, Screen, block_message, changed
from protocol.types import Message, Part
from workflows.engine import judging
from workflows.engine.attempts import Attempt
from workflows.engine.leases import StepRecord
from workflows.runs.outcomes import Outcome, StepError
from workflows.runs.step_state import HeldReply, StepState


def raise_if_blocked(screen: Screen) -> None:
    if screen.blocker:
        raise _blocked(screen.blocker)


def _blocked(finding: Finding) -> StepError:
    return StepError(judging.CODE, block_message(finding))


def screened_outcome(screen: Screen, outcome: Outcome) -> Outcome:
    if not screen.is_active:
        return outcome
    artifacts = [screen.artifact(artifact) for artifact in outcome.artifacts]
    if artifacts and artifacts == outcome.artifacts:  # the other fields are taken from these
        return outcome
    if artifacts:
        screened = Outcome.of_artifacts(artifacts, outcome.context)
        screened.output = screen.value(outcome.output) if outcome.picked is not None else screened.output
        return screened
    output = screen.value(outcome.output)
    text = output if outcome.text == outcome.output else screen.text(outcome.text)
    return changed(outcome, output=output, text=text, files=screen.value(outcome.files))


def checked_result(root: Attempt, result: Outcome) -> Outcome:
    """The run's result, as its caller may have it."""
    replies = root.execution.guard.replies
    result = screened_outcome(replies, result)
    raise_if_blocked(replies)
    if replies.judges:
        judging.judge(root, replies, Message("agent", result.parts()))
    return result


def checked_reply(
    attempt: Attempt,
    get_guard: Callable[[], Guard],
    call: Callable[[], Outcome],
    *,
    has_effects: bool,
    parts_of: Callable[[Outcome], list[Part]] = Outcome.parts,
) -> Outcome:
    """Make a call, and raise StepError if its reply is blocked. `parts_of` gives what a judge is shown.

    The reply is stored before it is judged, and stays if it is blocked. So neither another lease nor a resumed run
    makes the call again: they ask the guardrails again, as those are by then.
    """
    held = attempt.state.retry_state and attempt.state.retry_state.held_reply
    record = attempt.execution.records.get(attempt.path_of(held.step)) if held else None
    reply = record.outcome if record and record.outcome else call()
    guard = get_guard()
    if record is None:
        if not (guard.replies.blocker or judging.judges_of(attempt, guard.replies)):
            return reply
        held = _hold(attempt, reply, guard.replies)
    assert held
    try:
        blocking = {rule.name for rule in guard.replies.finder.rules if rule.blocks}
        for finding in read_findings(held.findings):
            if finding.guardrail in blocking:
                raise _blocked(finding)
        judging.judge(attempt, guard.replies, Message("agent", parts_of(reply)))
    except StepError:
        if not has_effects:  # a retry may as well ask for another reply
            attempt.retry_state.held_reply = None
        raise
    attempt.retry_state.held_reply = None
    return reply


def _hold(attempt: Attempt, reply: Outcome, screen: Screen) -> HeldReply:
    """The record is written directly, since `Attempt.do` might park the run first, and so lose the reply."""
    execution = attempt.execution
    held = HeldReply(f"_reply-{attempt.record.attempt}", findings_text(screen.findings))
    record = StepRecord(attempt.path_of(held.step), 1, "reply", "completed", StepState(), reply)
    execution.journal.store_payloads(reply.to_store())
    with execution.journal.lock:
        execution.records[record.path] = record
        execution.journal.put_step(record)
        attempt.retry_state.held_reply = held
        attempt.save()
    return held
