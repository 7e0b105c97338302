"""Redacting what an MCP server answers."""

from typing import TypeVar

from msgspec.structs import replace

from protocol.guardrails.screens import Screen
from protocol.mcp.client.results import Reply, ToolResult, ToolTask
from protocol.mcp.elicitation import Elicitation

R = TypeVar("R", bound=Reply)


def screened_reply(screen: Screen, reply: R) -> R:
    if not screen.is_active:
        return reply
    if isinstance(reply, ToolResult):
        return replace(reply, parts=screen.parts(reply.parts))
    fields: dict[str, object] = {
        "questions": {key: screened_question(screen, question) for key, question in reply.questions.items()}
    }
    if isinstance(reply, ToolTask):
        fields["message"] = screen.only_redacting().excerpt(reply.message)
    return replace(reply, **fields)


def screened_question(screen: Screen, question: Elicitation) -> Elicitation:
    return Elicitation(screen.text(question.message), screen.value(question.schema), screen.url(question.url))
