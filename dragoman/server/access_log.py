"""Each request's id, and its line in the log."""

import logging
import re
import time
from random import randbytes

from audit.previews import masked
from hosted.asgi import Scope, Send
from plumbing import log_ids

logger = logging.getLogger(__name__)
REQUEST_ID_HEADER = b"x-request-id"
VALID_REQUEST_ID = re.compile(rb"[\w.:=-]{1,128}")
CLIENT_CLOSED_REQUEST = 499  # nginx's status for a caller that left before any answer


class AccessLog:
    """Wraps a request's `send`, to note the status and add the request's id to the response."""

    def __init__(self, scope: Scope, send: Send) -> None:
        self.scope = scope
        self._send = send
        self.request_id = _request_id(scope)
        self.started = time.monotonic()
        self.status = CLIENT_CLOSED_REQUEST
        log_ids.begin(request_id=self.request_id.decode())

    async def send(self, message: Scope) -> None:
        if message["type"] == "http.response.start":
            self.status = message["status"]
            message["headers"] = [*message["headers"], (REQUEST_ID_HEADER, self.request_id)]
        await self._send(message)

    def write(self) -> None:
        if not logger.isEnabledFor(logging.INFO):
            return
        client = self.scope["client"]
        fields = {
            "method": self.scope["method"],
            # The raw path is still percent-encoded, so it cannot break the line.
            "path": masked(self.scope["raw_path"].decode("latin-1")),
            "status": self.status,
            "duration_ms": round((time.monotonic() - self.started) * 1000, 1),
            "source_ip": client[0] if client else "",
        }
        # `logger.info` would search the stack for this line.
        logger.handle(logger.makeRecord(logger.name, logging.INFO, __file__, 0, "Request", (), None, extra=fields))


def _request_id(scope: Scope) -> bytes:
    """The id that a proxy or the caller sent, if it is safe to log, or else a new one."""
    sent = next((value for name, value in scope["headers"] if name == REQUEST_ID_HEADER), b"")
    if VALID_REQUEST_ID.fullmatch(sent):
        return sent
    return randbytes(16).hex().encode()
