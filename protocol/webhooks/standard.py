"""Signing and verifying Standard Webhooks (standardwebhooks.com), with a shared secret."""

import base64

from protocol.webhooks.signatures import Headers, check_signature, check_timestamp, hmac_sha256, required_header

ID_HEADER = "webhook-id"
TIMESTAMP_HEADER = "webhook-timestamp"
SIGNATURE_HEADER = "webhook-signature"
SECRET_PREFIX = "whsec_"


def sign(secret: str, message_id: str, body: bytes, now: float) -> dict[str, str]:
    """Return the headers of one attempt. Every attempt at the same message must have the same id."""
    timestamp = str(int(now))
    return {
        ID_HEADER: message_id,
        TIMESTAMP_HEADER: timestamp,
        SIGNATURE_HEADER: _signature(secret, message_id, timestamp, body),
    }


def verify(secret: str, headers: Headers, body: bytes, now: float) -> None:
    """Raise BadSignature unless one of the request's signatures is right, and recent."""
    message_id = required_header(headers, ID_HEADER)
    timestamp = required_header(headers, TIMESTAMP_HEADER)
    signatures = required_header(headers, SIGNATURE_HEADER).split()
    check_signature(_signature(secret, message_id, timestamp, body), signatures)
    check_timestamp(timestamp, now)


def _signature(secret: str, message_id: str, timestamp: str, body: bytes) -> str:
    digest = hmac_sha256(_key_of(secret), f"{message_id}.{timestamp}.", body)
    return f"v1,{base64.b64encode(digest).decode()}"


def _key_of(secret: str) -> bytes:
    """The standard writes a key in base64, after an optional prefix. Any other secret is the key itself."""
    encoded = secret.removeprefix(SECRET_PREFIX).rstrip("=")
    padding = "=" * (-len(encoded) % 4)
    try:
        return base64.b64decode(encoded + padding, validate=True) or secret.encode()
    except ValueError:
        return secret.encode()
