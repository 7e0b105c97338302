"""An A2A agent with the skills that the MCP kit's scenario `tasks-mrtr-input` calls. It asks as Google's ADK does."""

import time

from protocol.a2a.card import Card, Skill
from protocol.a2a.extensions import write_extensions
from tests.harness.agents import Agent, adk_asking, task

QUESTIONS = {"confirm_delete": ["Delete it?"], "multi_input": ["The first?", "The second?"]}
ANSWER_SCHEMA = {"type": "object", "properties": {"confirm": {"type": "boolean"}}}


def asking_agent():
    skills = [Skill(name, input_schema={"type": "object"}) for name in QUESTIONS]
    extensions = write_extensions(Card("Asking", interfaces=[], skills=skills))
    return Agent(_reply, QUESTIONS, capabilities={"extensions": extensions})


def _reply(message):
    if message.get("taskId"):
        return task("completed", {"text": "Done."})
    time.sleep(1)  # A quicker call would not become a task.
    calls = [
        {"id": text, "name": "adk_request_input", "args": {"message": text, "response_schema": ANSWER_SCHEMA}}
        for text in QUESTIONS[message["metadata"]["skillId"]]
    ]
    return adk_asking(*calls)
