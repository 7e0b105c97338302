"""One request to an A2A endpoint."""

from collections.abc import Sequence

from hosted import calls
from protocol.a2a.operations import Operation
from protocol.a2a.server import Binding


class Call(calls.Call):
    MESSAGE_ID_NAME = "messageId"

    binding: Binding
    operation: Operation
    extensions: Sequence[str] = ()  # that the agent behind a gateway has switched on

    @property
    def dialect(self) -> str:
        return self.binding.dialect

    @property
    def method(self) -> str:
        return self.binding.method

    def forget_request(self) -> None:
        super().forget_request()
        self.binding.forget_body()
