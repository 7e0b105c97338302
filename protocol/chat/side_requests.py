"""The requests that chat windows make for themselves, such as for a title.

They quote the conversation, so an agent that took one would act on the person's words a second time. They are known by
the default prompts of Open WebUI and LibreChat, and answered without the agent.
"""

import json
import re
import textwrap

from protocol.chat.attachments import DOCUMENTS_START
from protocol.chat.replies import ChatError
from protocol.chat.requests import ChatRequest
from protocol.errors import Code
from protocol.types import text_of

TITLE_LENGTH = 50
_FIRST_WORDS = re.compile(r"^(?:USER|User): *(\S.{0,200})", re.MULTILINE)

_OPEN_WEBUI_TASK = "### Task:"
_OPEN_WEBUI_HISTORY = "<chat_history>"
# The key that a task asks for, and the value that means "nothing".
_EMPTY_ANSWERS: dict[str, object] = {"tags": [], "follow_ups": [], "queries": [], "text": ""}
_OPEN_WEBUI_OTHERS = (
    "### Task:\nSummarize the conversation history that will be compacted",
    "Your task is to reflect the speaker's likely facial expression",
    "You have been provided with a set of responses from various models",
)
_OPEN_WEBUI_TOOLS = "Your task is to choose and return the correct tool(s)"
_LIBRECHAT_TITLE = "Provide a concise, 5-word-or-less title for the conversation"
_LIBRECHAT_JSON_TITLE = "Analyze this conversation and provide:\n1. The detected language of the conversation"


def answer_to(request: ChatRequest, declared_task: str) -> str | None:
    """None if the request is a person's own. `declared_task` is the task that the client names in a header."""
    text = text_of(request.messages[-1].parts).strip()
    if len(request.messages) == 1:
        answer = _known_answer(text, request.system)
        if answer is not None:
            return answer
        if _is_open_webui_task(text) or text.startswith(_OPEN_WEBUI_OTHERS):
            raise _refusal()
    if declared_task:
        raise _refusal()
    return None


def _known_answer(text: str, system: str) -> str | None:
    if text.startswith(_LIBRECHAT_TITLE):
        return _title(text)
    if text.startswith(_LIBRECHAT_JSON_TITLE):
        return json.dumps({"language": "", "title": _title(text)})
    if system.startswith("Available Tools:") and _OPEN_WEBUI_TOOLS in system:
        return json.dumps({"tool_calls": []})
    if _is_open_webui_task(text):
        instructions, _, history = text.partition(_OPEN_WEBUI_HISTORY)
        if '"title"' in instructions:
            return json.dumps({"title": _title(history)})
        for key, nothing in _EMPTY_ANSWERS.items():
            if f'"{key}"' in instructions:
                return json.dumps({key: nothing})
    return None


def _is_open_webui_task(text: str) -> bool:
    return text.startswith(_OPEN_WEBUI_TASK) and _OPEN_WEBUI_HISTORY in text and not text.startswith(DOCUMENTS_START)


def _title(conversation: str) -> str:
    """The person's first words."""
    match = _FIRST_WORDS.search(conversation)
    return textwrap.wrap(match[1], TITLE_LENGTH)[0] if match else "New chat"


def _refusal() -> ChatError:
    message = "This is a task of the chat window itself, which an agent does not do. Choose another model for tasks."
    return ChatError(Code.INVALID_REQUEST, "side_request", message)
