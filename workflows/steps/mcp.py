"""The `mcp` step: call a tool of a registered MCP server."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

from msgspec import UNSET

from plumbing.errors import Problem
from plumbing.validation import Name
from protocol.mcp.client.tools import Tool
from workflows.checks.scopes import Known, Scope
from workflows.editor_forms import Editor
from workflows.engine.attempts import Attempt
from workflows.engine.frames import CALL_TIMEOUT, Frame
from workflows.engine.mcp.arguments import without_refused_nulls
from workflows.engine.mcp.call import ToolCall
from workflows.runs.outcomes import Outcome, within_limits
from workflows.schemas import Shape
from workflows.specs import Reference, Step


class McpStep(Step, kw_only=True):
    key = "mcp"
    editor = Editor(
        label="MCP tool",
        icon="handyman",
        group="Call",
        help="Call a tool of a registered MCP server",
        initial="",
        id_prefix="tool",
        summary=(("mcp",), ("tool",)),
        color="violet",
        empty_messages={("mcp",): "Choose an MCP server."},
    )
    is_call = True
    is_external = True
    default_timeout = CALL_TIMEOUT

    mcp: Name
    tool: str = ""  # `type_problems` requires it, so that the editor can check the rest of a draft without it
    input: Any = UNSET
    on_input: Literal["inbox", "caller", "fail"] = "inbox"

    def templates(self) -> dict[str, Any]:
        return {"input": self.input}

    def references(self) -> Iterator[Reference]:
        yield Reference(("mcp",), "MCP server", self.mcp)
        if self.tool:
            yield Reference(("tool",), "tool", f"{self.mcp}/{self.tool}")

    def _listed_tool(self, known: Known) -> Tool | None:
        tools = known.mcp_servers.get(self.mcp) or {}
        return tools.get(self.tool)

    def type_problems(self, scope: Scope, known: Known) -> Iterable[Problem]:
        if not self.tool:
            return [Problem("Choose one of the server's tools.", ("tool",))]
        tool = self._listed_tool(known)
        if tool is None or isinstance(self.input, str):  # text is read as the arguments when the step runs
            return ()
        wanted = scope.validator(tool.input_schema)
        given = {} if self.input in (UNSET, None) else self.input
        return scope.mismatches(without_refused_nulls(given, wanted), wanted, ("input",))

    def output_shape(self, scope: Scope, known: Known) -> Shape:
        tool = self._listed_tool(known)
        return scope.shape(tool.output_schema if tool else None)

    def run(self, attempt: Attempt, frame: Frame) -> Outcome:
        given = {} if self.input is UNSET else frame.value("input", self.input)
        within_limits(Outcome(given))
        if attempt.is_new:
            attempt.show_input({"input": given})
        if self.timeout:
            attempt.state.question_timeout = float(self.timeout)
        return ToolCall(attempt, self.mcp, self.tool, given, hops=frame.hops, on_input=self.on_input).run()
