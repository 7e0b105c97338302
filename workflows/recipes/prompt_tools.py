"""The tools that a prompt offers its model, and the names under which the model knows them."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Any

from msgspec import structs

from protocol.types import part_of
from registry.directory import find
from workflows.engine.agents.call import AgentCall, check_hops
from workflows.engine.attempts import Attempt
from workflows.engine.flow import call
from workflows.engine.frames import Frame, Sent
from workflows.engine.mcp.call import ToolCall
from workflows.engine.models.object_schemas import object_schema
from workflows.recipes.prompt_messages import talks_to_caller
from workflows.recipes.prompt_spec import ToolApproval, ToolSpec
from workflows.runs.outcomes import Outcome

MAX_NAME_LENGTH = 64


@dataclass
class Tool:
    kind: str  # of its step
    target: str  # the name of the recipe, workflow, agent or MCP server
    member: str  # the agent's skill or the server's tool, if it is one of those
    description: str
    schema: dict[str, Any] | None
    run: Callable[[Any, Attempt], Outcome]
    approval: ToolApproval | None = None

    @property
    def label(self) -> str:
        return f"{self.member} of {self.target}" if self.member else self.target

    @property
    def input_schema(self) -> dict[str, Any]:
        return {"type": "string"} if self.schema is None else self.schema

    @property
    def parameters(self) -> dict[str, Any]:
        """The schema that the model is given. It always has `properties`, because OpenAI requires that key."""
        schema = object_schema(self.input_schema, "message")
        return schema | {"properties": schema.get("properties", {})}


def tools_by_name(attempt: Attempt, frame: Frame, entries: list[str | ToolSpec]) -> dict[str, Tool]:
    """Several entries may offer one tool. The entry that names it counts, and so does any entry's approval."""
    tools: dict[tuple[str, str, str], Tool] = {}
    for entry in entries:
        spec = ToolSpec(recipe=entry) if isinstance(entry, str) else entry
        approval = spec.needed_approval
        for tool in _tools_of(attempt, frame, spec):
            tool.approval = approval
            key = (tool.kind, tool.target, tool.member)
            if key not in tools:
                tools[key] = tool
            elif spec.skill or spec.tool:
                tools[key] = replace(tool, approval=approval or tools[key].approval)
            else:
                tools[key].approval = tools[key].approval or approval

    named: dict[str, Tool] = {}
    for tool in tools.values():
        name = next(name for name in _possible_names(tool) if name not in named)
        named[name] = tool
    return named


def _possible_names(tool: Tool) -> Iterator[str]:
    """Providers take only these characters, so two tools may come to the same name."""
    name = re.sub(r"[^A-Za-z0-9_-]", "_", f"{tool.target}_{tool.member}" if tool.member else tool.target)
    yield name[-MAX_NAME_LENGTH:]
    for number in count(2):
        yield f"{name}_{number}"[-MAX_NAME_LENGTH:]


def _tools_of(attempt: Attempt, frame: Frame, spec: ToolSpec) -> list[Tool]:
    on_input = spec.on_input or ("caller" if talks_to_caller(attempt, frame) else "inbox")
    if spec.agent:
        return _agent_tools(attempt, frame, spec.agent, spec.skill, on_input)
    if spec.mcp:
        return _mcp_tools(attempt, frame, spec.mcp, spec.tool, on_input)
    return [_definition_tool(attempt, frame, spec.recipe or spec.workflow or "")]


def _definition_tool(prompt: Attempt, frame: Frame, name: str) -> Tool:
    runnable = prompt.execution.runnable(name)

    def run(value: Any, attempt: Attempt) -> Outcome:
        check_hops(frame.hops + 1)
        outer = structs.replace(frame, hops=frame.hops + 1, answering=False, sent=Sent())
        return call(attempt, runnable, value, outer)

    return Tool(runnable.kind, name, "", runnable.spec.description, runnable.spec.input_schema, run)


def _agent_tools(prompt: Attempt, frame: Frame, name: str, wanted: str | None, on_input: str) -> list[Tool]:
    card = find(prompt.execution.catalog.agents, "agent", name).card

    def run(skill: str | None, value: Any, attempt: Attempt) -> Outcome:
        parts = [part_of(value)]
        return AgentCall(attempt, name, parts, hops=frame.hops, skill=skill, on_input=on_input, as_tool=True).run()

    tools = [
        Tool("agent", name, skill.id, skill.description, skill.input_schema, partial(run, skill.id))
        for skill in card.skills
        if wanted in (None, skill.id)
    ]
    return tools or [Tool("agent", name, "", card.description, None, partial(run, wanted))]


def _mcp_tools(prompt: Attempt, frame: Frame, name: str, wanted: str | None, on_input: str) -> list[Tool]:
    server = find(prompt.execution.catalog.mcp_servers, "MCP server", name)

    def run(tool: str, value: Any, attempt: Attempt) -> Outcome:
        return ToolCall(attempt, name, tool, value, hops=frame.hops, on_input=on_input).run()

    offered = [server.tool(wanted)] if wanted else server.listing.in_order
    return [
        Tool("mcp", name, tool.name, tool.description, tool.input_schema, partial(run, tool.name)) for tool in offered
    ]
