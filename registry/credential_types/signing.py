"""The credential type whose secret signs requests, and is itself never sent."""

import time
from dataclasses import dataclass

import httpx

from plumbing.ids import new_id
from protocol.webhooks import standard
from registry.credential_types.base import Call, CredentialType, check_sendable


@dataclass(frozen=True)
class SigningSecret(CredentialType):
    """A webhook trigger checks deliveries with it. A request that is sent with it is signed as a Standard Webhook."""

    name = "signing_secret"
    label = "Signing secret, for webhooks"
    secret_noun = "signing secret"

    def check_secret(self, secret: str) -> None:
        check_sendable(secret, ascii_only=False)

    def authorize(self, request: httpx.Request, call: Call) -> list[str]:
        headers = request.headers
        message_id = headers.get(standard.ID_HEADER) or headers.get("Idempotency-Key") or new_id()
        secret = call.secret()
        headers.update(standard.sign(secret, message_id, request.read(), time.time()))
        return [secret]
