"""Trying one guardrail on a message. No run is stored, though a judge's own calls are made and recorded."""

from typing import NamedTuple

from accounts.roles import Actor, Right
from protocol.guardrails.rules import BLOCKED, JUDGE, Finding
from protocol.guardrails.screens import Guardrails, block_message
from protocol.types import Message, Part
from registry.models import Guardrail
from workflows import recipe_tests
from workflows.engine import judging
from workflows.engine.attempts import Attempt
from workflows.engine.execution import Parked
from workflows.engine.leases import StepRecord
from workflows.runs.actions import current_catalog
from workflows.runs.outcomes import StepError
from workflows.runs.step_state import StepState


class Trial(NamedTuple):
    parts: list[Part]  # redacted
    findings: list[Finding]
    refusal: str = ""  # empty if the message would pass


def try_guardrail(actor: Actor, guardrail: Guardrail, message: Message) -> Trial:
    """The message counts as a request, unless the guardrail is only for replies."""
    actor.require(Right.RUN)
    guard = Guardrails([guardrail.rule]).new_guard()
    screen = guard.requests if guard.requests.finder.rules else guard.replies
    if guardrail.spec.recipe:
        direction = screen.finder.direction
        refusal = _refusal_of_judge(actor, guardrail, direction, message)
        return Trial(message.parts, [Finding(guardrail.name, direction, BLOCKED, JUDGE)] if refusal else [], refusal)
    parts = screen.parts(message.parts)
    return Trial(parts, sorted(screen.findings), block_message(screen.blocker) if screen.blocker else "")


def _refusal_of_judge(actor: Actor, guardrail: Guardrail, direction: str, message: Message) -> str:
    catalog = current_catalog(actor.account)
    recipe = catalog.runnable(guardrail.rule.recipe)
    with recipe_tests.unstored_execution(catalog, recipe, actor.name, message) as execution:
        root = Attempt(execution, StepRecord("", 1, "run", "running", StepState()))
        try:
            judging.ask(root, guardrail.rule, direction, message)
        except StepError as error:
            return error.failure.message
        except Parked:
            return "The judge waits for a person, which a trial cannot do."
    return ""
