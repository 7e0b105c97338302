"""The `prompt` key of a recipe."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from plumbing.errors import Problem
from plumbing.validation import Name
from workflows.specs import Reference
from workflows.steps.approval import Approval

# Each kind of tool, with the keys that go only with some kinds.
TOOL_KEYS = {
    "recipe": (),
    "workflow": (),
    "agent": ("skill", "on_input"),
    "mcp": ("tool", "on_input"),
}


class ToolApproval(Approval):
    message: str = ""  # shown before the name of the tool


class ToolSpec(Struct, forbid_unknown_fields=True):
    """What a model may call: a recipe, a workflow, an agent's skills or an MCP server's tools."""

    recipe: Name | None = None
    workflow: Name | None = None
    agent: Name | None = None
    skill: str | None = None  # by default, all of the agent's
    mcp: Name | None = None
    tool: str | None = None  # by default, all of the server's
    # Who answers the tool's questions. The default is the caller if the prompt talks to the caller, else the inbox.
    on_input: Literal["inbox", "caller", "fail"] | None = None
    approval: bool | ToolApproval = False

    @property
    def kinds(self) -> list[str]:
        return [kind for kind in TOOL_KEYS if getattr(self, kind) is not None]

    @property
    def needed_approval(self) -> ToolApproval | None:
        return ToolApproval() if self.approval is True else self.approval or None

    def templates(self) -> dict[str, Any]:
        return self.needed_approval.templates() if self.needed_approval else {}

    def problems(self) -> Iterator[Problem]:
        if self.needed_approval:
            yield from self.needed_approval.problems()
        if len(self.kinds) != 1:
            yield Problem(f"A tool needs exactly one of {', '.join(TOOL_KEYS)}.")
            return
        [kind] = self.kinds
        for key in ("skill", "tool", "on_input"):
            if getattr(self, key) is not None and key not in TOOL_KEYS[kind]:
                yield Problem(f"'{key}' does not go with {kind}.", (key,))

    def references(self) -> Iterator[Reference]:
        if self.needed_approval:
            yield from self.needed_approval.references()
        if self.recipe:
            yield Reference(("recipe",), "recipe", self.recipe)
        if self.workflow:
            yield Reference(("workflow",), "workflow", self.workflow)
        if self.agent:
            yield Reference(("agent",), "agent", self.agent)
        if self.skill:
            yield Reference(("skill",), "skill", f"{self.agent}/{self.skill}")
        if self.mcp:
            yield Reference(("mcp",), "MCP server", self.mcp)
            yield Reference(("tool",), "tool", f"{self.mcp}/{self.tool or ''}")


class Prompt(Struct, forbid_unknown_fields=True):
    user: str | None = None  # by default, all that the caller sent
    system: str = ""
    model: Name = "default"
    tools: list[Name | ToolSpec] = []  # a plain name is a recipe or a workflow
    history: bool | None = None  # by default, true if the prompt talks to the caller
    max_turns: Annotated[int, Meta(ge=1, le=50)] = 8
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    max_tokens: Annotated[int, Meta(ge=1)] | None = None
