"""The exact request and response of a call.

An invocation has a column for each. If an agent's task was polled, the first column holds the message with its
reply, and the second holds the last poll with its reply. Neither then needs the other to be written.
"""

import json
from typing import Any, NamedTuple

import msgspec

from accounts.encryption import decrypt
from accounts.roles import Actor, Right
from audit import changes
from audit.models import Invocation
from audit.previews import MASK
from workflows.runs.payloads import Payloads

WEBHOOK_SECRETS = ("token", "authentication")
_PAIR = b"\0pair\0"  # an outbound request starts with its method, and a reply with its status


class StoredExchange(NamedTuple):
    """A request or response that was not kept is empty."""

    request: str
    response: str
    poll_request: str = ""
    poll_response: str = ""


def paired(request: bytes, response: bytes) -> bytes:
    """A request and its reply, to be stored in one column."""
    return _PAIR + msgspec.msgpack.encode([request, response])


def open_exchange(actor: Actor, invocation: Invocation) -> StoredExchange:
    """Decrypt a call's exchange, and log who opened it."""
    actor.require(Right.READ_EXCHANGES)
    # Decrypting for the actor's account makes another account's exchange fail to open.
    first = _bodies_in(invocation, invocation.request, actor.account.pk)
    second = _bodies_in(invocation, invocation.response, actor.account.pk)
    if len(first) == 1 and len(second) == 2:  # the reply to the message was not kept
        first.append(b"")
    request, *others = [_as_text(invocation, body) for body in first + second]
    changes.log_action(actor, "opened", "exchange", str(invocation.pk))
    return StoredExchange(_mask_webhook_secrets(request), *others)


def stored_bodies(invocation: Invocation) -> list[bytes]:
    """The exchange's bodies, for a search. Payloads are left as marks, and secrets are masked as for a reader."""
    request, *others = _bodies_in(invocation, invocation.request, invocation.account_id)
    text = request.decode(errors="surrogateescape")
    masked = _mask_webhook_secrets(text).encode(errors="surrogateescape")
    return [masked, *others, *_bodies_in(invocation, invocation.response, invocation.account_id)]


def _bodies_in(invocation: Invocation, encrypted: str, account_id: int) -> list[bytes]:
    """The one body in a column, or the two of a pair."""
    content = decrypt(encrypted, account_id) if encrypted else b""
    if invocation.direction == Invocation.Direction.OUTBOUND and content.startswith(_PAIR):
        return msgspec.msgpack.decode(content.removeprefix(_PAIR), type=list[bytes])
    return [content]


def _as_text(invocation: Invocation, body: bytes) -> str:
    if invocation.run_id:
        body = Payloads(invocation.account_id, invocation.run_id).restore(body)
    return body.decode(errors="backslashreplace")


def _mask_webhook_secrets(request: str) -> str:
    """Mask the secrets of push configurations, the only credentials that A2A puts in a body.

    A request without such secrets is returned exactly as it came.
    """
    has_secrets = False

    def mask(fields: dict[str, Any]) -> dict[str, Any]:
        nonlocal has_secrets
        for name in WEBHOOK_SECRETS:
            if "url" in fields and name in fields:
                fields[name] = MASK
                has_secrets = True
        return fields

    try:
        masked = json.loads(request, object_hook=mask)
    except (ValueError, RecursionError):
        return request
    return json.dumps(masked) if has_secrets else request
