"""Following a request across agents: W3C trace context, and a hop count that stops loops."""

import re
from collections.abc import Mapping
from uuid import UUID

from msgspec import Struct, field
from uuid_utils.compat import uuid4

HOPS_HEADER = "Dragoman-Hops"
_TRACEPARENT = re.compile(r"[0-9a-f]{2}-(?!0{32})(?P<id>[0-9a-f]{32})-(?P<span>[0-9a-f]{16})-(?P<flags>[0-9a-f]{2})")
_TRACESTATE = re.compile(r"[!-~][ -~]{0,510}[!-~]")


def span_of(invocation_id: UUID) -> str:
    return invocation_id.hex[:16]


class Trace(Struct, omit_defaults=True):
    id: str = field(default_factory=lambda: uuid4().hex)
    span: str = ""  # the span of the call that caused this work
    flags: str = "01"
    state: str = ""
    hops: int = 0

    @classmethod
    def read(cls, meta: Mapping[str, str]) -> "Trace":
        """Read the trace headers in a request's `META`. Invalid headers are ignored."""
        trace = cls()
        hops = meta.get("HTTP_DRAGOMAN_HOPS", "")
        if hops.isascii() and hops.isdigit():
            trace.hops = int(hops[:6])
        parent = _TRACEPARENT.match(meta.get("HTTP_TRACEPARENT", ""))
        if parent:
            trace.id = parent["id"]
            trace.span = parent["span"]
            trace.flags = parent["flags"]
            state = meta.get("HTTP_TRACESTATE", "")
            if _TRACESTATE.fullmatch(state):
                trace.state = state
        return trace

    def headers(self, invocation_id: UUID, hops: int) -> dict[str, str]:
        """The headers that carry this trace on an outbound call."""
        headers = {
            "traceparent": f"00-{self.id}-{span_of(invocation_id)}-{self.flags}",
            HOPS_HEADER: str(hops),
        }
        if self.state:
            headers["tracestate"] = self.state
        return headers
