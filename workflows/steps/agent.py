"""The `agent` step: call a registered agent, and follow its task to the end."""

from collections.abc import Iterator
from typing import Any, Literal

from msgspec import UNSET

from plumbing.errors import Problem
from plumbing.validation import Name, quote
from protocol.a2a.card import Skill
from protocol.types import Part, part_of
from workflows.checks.scopes import Known, Scope
from workflows.editor_forms import Editor
from workflows.engine.agents.call import AgentCall, listed_skill
from workflows.engine.attempts import Attempt
from workflows.engine.frames import CALL_TIMEOUT, Frame
from workflows.runs.outcomes import Outcome, StepError, file_part, within_limits
from workflows.schemas import Shape
from workflows.specs import Reference
from workflows.steps.call import CallStep


class AgentStep(CallStep, kw_only=True):
    key = "agent"
    editor = Editor(
        label="Agent",
        icon="smart_toy",
        group="Call",
        help="Send a task to a registered agent",
        initial="",
        summary=(("agent",), ("skill",)),
        color="violet",
        empty_messages={("agent",): "Choose an agent."},
    )
    default_timeout = CALL_TIMEOUT
    view_fields = ("context",)

    agent: Name
    skill: str | None = None
    metadata: Any = UNSET
    # The remote conversation to continue. The default is this step's earlier conversation; `false` starts a new one.
    context: str | bool | None = None
    on_input: Literal["inbox", "caller", "fail"] = "inbox"

    def templates(self) -> dict[str, Any]:
        return super().templates() | {"metadata": self.metadata, "context": self.context}

    def references(self) -> Iterator[Reference]:
        yield Reference(("agent",), "agent", self.agent)
        if self.skill:
            yield Reference(("skill",), "skill", f"{self.agent}/{self.skill}")

    def type_problems(self, scope: Scope, known: Known) -> Iterator[Problem]:
        yield from scope.mismatches(self.metadata, scope.validator({"type": ["object", "null"]}), ("metadata",))
        if not isinstance(self.input, str):  # a string goes as text, which any skill may read
            yield from self.input_problems(scope, self._listed_skill(known).input_schema)

    def output_shape(self, scope: Scope, known: Known) -> Shape:
        return scope.shape(self._listed_skill(known).output_schema)

    def _listed_skill(self, known: Known) -> Skill:
        card = known.agents.get(self.agent)
        return listed_skill(card, self.skill) if card else Skill("")

    def check(self, frame: Frame) -> None:
        self._files(frame)
        self._metadata(frame)

    def run(self, attempt: Attempt, frame: Frame) -> Outcome:
        given = self.render(attempt, frame)
        parts = []
        if given.output not in (UNSET, None):
            parts.append(part_of(given.output))
        if given.text:
            parts.append(Part(text=given.text))
        parts += map(file_part, given.files)
        return AgentCall(
            attempt,
            self.agent,
            parts or [Part(data={})],
            hops=frame.hops,
            skill=self.skill,
            metadata=self._metadata(frame),
            context=self._context(frame),
            on_input=self.on_input,
            answering=frame.answering,
        ).run()

    def _metadata(self, frame: Frame) -> dict[str, Any]:
        metadata = None if self.metadata is UNSET else frame.value("metadata", self.metadata)
        if not isinstance(metadata, dict | None):
            raise StepError("invalid_input", f"metadata must give a mapping, not {quote(metadata)}.")
        return within_limits(Outcome(metadata or {})).output

    def _context(self, frame: Frame) -> str | None:
        """The id of the remote conversation. "" starts a new conversation, and None continues the earlier one."""
        context = frame.value("context", self.context)
        if self.context is None or context is True:
            return None
        if context is False or context is None:
            return ""
        return str(context)
