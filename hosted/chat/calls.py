from dataclasses import dataclass

from hosted import calls
from protocol.chat.replies import TaskFailed
from protocol.errors import ProtocolError


@dataclass
class Call(calls.Call):
    """A request from an OpenAI client."""

    @property
    def dialect(self) -> str:
        return "oai"

    @property
    def method(self) -> str:
        return "chat/completions" if self.request.method == "POST" else "models"

    async def refused(self, error: ProtocolError, reply: bytes) -> None:
        if not isinstance(error, TaskFailed):  # The task's own record has that error.
            await super().refused(error, reply)
