"""An OpenAI-compatible server that says what it is told to."""

import json

from tests.harness.servers import Http
from tests.workflows.engine.building import in_turn

USAGE = {"prompt_tokens": 11, "completion_tokens": 5}


def calling(name, arguments, call_id="call_a"):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return {"tool_calls": [{"id": call_id, "type": "function", "function": {"name": name, "arguments": text}}]}


def events(*deltas, finish="stop"):
    """A streamed reply. With no `finish` it breaks off."""

    def lines():
        chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
        chunks += (
            [{"choices": [{"delta": {}, "finish_reason": finish}]}, {"choices": [], "usage": USAGE}] if finish else []
        )
        yield from (f"data: {json.dumps(chunk)}\n\n".encode() for chunk in chunks)
        yield b"data: [DONE]\n\n" if finish else b""

    return 200, lines(), {"Content-Type": "text/event-stream"}


class Model(Http):
    """Each reply is text, an assistant's message, a whole HTTP reply, or a function of the request giving one."""

    def __init__(self, *replies):
        super().__init__(self._respond)
        self.script, self.entry = in_turn(*replies), {"base_url": f"{self.url}/v1", "model": "small"}

    @property
    def asked(self):
        return [request.json for request in self.requests]

    def _respond(self, request):
        assert request.path == "/v1/chat/completions"
        reply = self.script(request.json)
        if not isinstance(reply, str | dict):
            return reply
        message = {"content": reply} if isinstance(reply, str) else dict(reply)
        finish = message.pop("finish_reason", "stop")
        if not request.json.get("stream"):
            return {"choices": [{"message": message, "finish_reason": finish}], "usage": USAGE}
        words = [{"content": word} for word in message.pop("content", "").splitlines(keepends=True)]
        return events(*words, message, finish=finish)
