"""The turns of a prompt recipe: asking the model, and calling the tools that it asks for."""

from functools import partial
from typing import Any

from django.conf import settings

from plumbing import json_text
from protocol.chat.reasoning import without_blocks
from protocol.types import Part
from workflows.engine.attempts import Attempt
from workflows.engine.frames import CALL_TIMEOUT, Frame
from workflows.engine.models.call import call_model, json_request, parse_or_repair
from workflows.engine.models.object_schemas import unwrap
from workflows.recipes.prompt_messages import first_messages, repeated_turn, tool_message
from workflows.recipes.prompt_spec import Prompt, ToolApproval
from workflows.recipes.prompt_tools import Tool, tools_by_name
from workflows.runs.outcomes import Failure, Outcome, StepError
from workflows.schemas import Validator, lenient

MAX_CALLS_PER_TURN = 16
# A string schema with only these keywords accepts any text, so the model is not asked for JSON.
PLAIN_TEXT_KEYWORDS = {"type", "title", "description", "examples"}
# The model is told of these tool failures. After any other, the tool may have acted and must not be called again.
RECOVERABLE_CODES = (
    "invalid_input",
    "agent_failed",
    "agent_rejected",
    "tool_error",
    "http_400",
    "http_404",
    "http_409",
    "http_422",
)
# What the model is told when a tool was not approved. Who decided, and why, is not for the model or its caller.
NOT_APPROVED = {
    "rejected": "A person refused this. Do not try it again unless the user asks you to.",
    "expired": "This needs a person's decision, and nobody gave one in time.",
}
APPROVAL_STEP = "_approval"  # no step of a workflow can have this id


class PromptRun:
    def __init__(self, attempt: Attempt, prompt: Prompt, frame: Frame, output: Validator) -> None:
        self.attempt = attempt
        self.prompt = prompt
        self.frame = frame
        self.output = output
        schema = output.schema
        self.wants_json = schema is not None and (
            schema.get("type") != "string" or not schema.keys() <= PLAIN_TEXT_KEYWORDS
        )
        self.tools = tools_by_name(attempt, frame, prompt.tools)

    def run(self) -> Outcome:
        request = self._request()
        messages = request["messages"]
        request_with_tools = self._with_tools(request)
        stream = self.frame.answering and not self.wants_json
        for turn in range(1, self.prompt.max_turns + 1):
            reply = self.attempt.do(f"model-{turn}", "model", partial(self._ask, request_with_tools, stream)).output
            if "tool_calls" not in reply:
                return self._answer(f"model-{turn}", request, reply["content"])
            if turn == self.prompt.max_turns or len(reply["tool_calls"]) > MAX_CALLS_PER_TURN:
                break
            repeated = repeated_turn(reply, turn, messages)
            messages.append(repeated)
            for index, tool_call in enumerate(reply["tool_calls"]):
                result = self._call_tool(f"tool-{turn}-{index + 1}", **tool_call["function"])
                messages.append(result | {"tool_call_id": repeated["tool_calls"][index]["id"]})
        limits = f"{self.prompt.max_turns} turns of at most {MAX_CALLS_PER_TURN} tool calls"
        raise StepError("too_many_turns", f"The model gave no answer within {limits}.")

    def _request(self) -> dict[str, Any]:
        messages = first_messages(self.attempt, self.prompt, self.frame)
        request = json_request(self.output, messages) if self.wants_json else {"messages": messages}
        tuning = {"temperature": self.prompt.temperature, "max_tokens": self.prompt.max_tokens}
        return request | {name: value for name, value in tuning.items() if value is not None}

    def _with_tools(self, request: dict[str, Any]) -> dict[str, Any]:
        if not self.tools:
            return request
        request_with_tools = dict(request)
        request_with_tools.pop("response_format", None)  # many servers cannot combine it with tools
        functions = [
            {"name": name, "description": tool.description, "parameters": tool.parameters}
            for name, tool in self.tools.items()
        ]
        request_with_tools["tools"] = [{"type": "function", "function": function} for function in functions]
        return request_with_tools

    def _ask(self, request: dict[str, Any], stream: bool, attempt: Attempt) -> Outcome:
        return Outcome(call_model(attempt, self.prompt.model, request, self.frame.hops, stream))

    def _answer(self, step: str, request: dict[str, Any], text: str) -> Outcome:
        if not self.wants_json:
            return Outcome(without_blocks(text))  # 0.1.0 stored answers with their reasoning
        return Outcome(
            parse_or_repair(self.attempt, step, self.prompt.model, request, text, self.output, self.frame.hops)
        )

    def _call_tool(self, step: str, name: str, arguments: str) -> dict[str, Any]:
        """Call a tool that the model asked for, and return the message with the result or the error."""
        tool = self.tools.get(name)
        if tool is None:
            return _tool_error(f"There is no tool named {name}.")
        try:
            value = json_text.loads(arguments.strip() or "{}", settings.LIMIT_NESTING)
        except ValueError as error:
            return _tool_error(f"The arguments are not JSON: {error}. They were: {arguments[:2000]}")
        value = unwrap({} if value is None else value, tool.input_schema, "message")

        def body(attempt: Attempt) -> Outcome:
            attempt.show_input({"tool": name, "input": value})
            if tool.approval:
                self._get_approval(attempt, tool, tool.approval, value)
            return tool.run(value, attempt)

        timeout = None if tool.kind == "workflow" else CALL_TIMEOUT  # a workflow's steps have their own
        try:
            outcome = self.attempt.do(step, tool.kind, body, timeout)
        except StepError as error:
            path = self.attempt.path_of(step)
            problem = _problem_for_model(tool, path, error.failure)
            if problem is None or self._has_doubt_inside(path):
                raise
            record = self.attempt.execution.records[path]
            record.state.tolerated = True  # later turns build on this answer, so no retry may change it
            self.attempt.execution.journal.put_step(record)
            return _tool_error(problem)
        return tool_message(outcome.parts())

    def _get_approval(self, attempt: Attempt, tool: Tool, approval: ToolApproval, value: Any) -> None:
        validator = lenient(tool.schema)
        if tool.kind in ("recipe", "workflow"):  # nobody is asked about a call that cannot be made
            value = validator.normalise(value)
            problems = "; ".join(map(str, validator.problems(value)[:10]))
            if problems:
                raise StepError("invalid_input", f"The input of {tool.label} does not fit its schema: {problems}")
        note = f"The model of {self.frame.name} wants to call {tool.label} with these arguments."
        ask = partial(approval.request, frame=self.frame, note=note, attachments=[Part(data=value)])
        attempt.do(APPROVAL_STEP, "approval", ask)

    def _has_doubt_inside(self, path: str) -> bool:
        """Whether a call inside the tool may have taken effect, as when a failure cut off a parallel branch."""
        records = list(self.attempt.execution.records.values())
        inside = [record for record in records if record.path.startswith(f"{path}/") and record.kind != "model"]
        return any(record.state.outcome_unknown and not record.state.tolerated for record in inside)


def _problem_for_model(tool: Tool, path: str, failure: Failure) -> str | None:
    """What the model is told of the failure of the tool's step at `path`. None if the prompt must fail."""
    is_workflow = tool.kind == "workflow"
    if failure.public:
        return failure.message
    if failure.code in NOT_APPROVED and (is_workflow or failure.step == f"{path}/{APPROVAL_STEP}"):
        return NOT_APPROVED[failure.code]
    if is_workflow and failure.step != path:  # calling it again would repeat its earlier steps
        return None
    return failure.message if failure.code in RECOVERABLE_CODES else None


def _tool_error(problem: str) -> dict[str, Any]:
    return {"role": "tool", "content": json_text.dumps({"error": problem})}
