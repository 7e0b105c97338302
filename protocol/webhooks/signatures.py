"""What the signature schemes of webhooks have in common."""

import hmac
from collections.abc import Iterable, Mapping

TOLERANCE_SECONDS = 300  # the libraries of Stripe, Slack and Standard Webhooks all use this
Headers = Mapping[str, str]  # with names in lower case


class BadSignature(Exception):
    """A request is not signed as its scheme requires. The message can be shown to the sender."""


def required_header(headers: Headers, name: str) -> str:
    value = headers.get(name.lower(), "").strip()
    if not value:
        raise BadSignature(f"The header {name} is missing.")
    return value


def hmac_sha256(key: bytes, prefix: str, body: bytes) -> bytes:
    mac = hmac.new(key, prefix.encode(), "sha256")
    mac.update(body)
    return mac.digest()


def is_among(expected: str, given: Iterable[str]) -> bool:
    return any(hmac.compare_digest(expected.encode(), candidate.encode()) for candidate in given)


def check_signature(expected: str, given: Iterable[str]) -> None:
    if not is_among(expected, given):
        raise BadSignature("The signature does not match. Check that the sender has the same secret.")


def check_timestamp(timestamp: str, now: float) -> None:
    """Refuse an old request, since it may have been recorded and sent again by someone else."""
    if not (timestamp.isascii() and timestamp.isdigit() and len(timestamp) <= 15):
        raise BadSignature("The timestamp is not a whole number of seconds since 1970.")
    if abs(now - int(timestamp)) > TOLERANCE_SECONDS:
        raise BadSignature(f"The timestamp is more than {TOLERANCE_SECONDS} seconds from this server's time.")
