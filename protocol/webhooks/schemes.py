"""How each kind of sender signs its webhooks, and how it marks a delivery that it sends again."""

import hashlib
from abc import ABC, abstractmethod
from typing import Any

from protocol.webhooks import standard
from protocol.webhooks.signatures import (
    BadSignature,
    Headers,
    check_signature,
    check_timestamp,
    hmac_sha256,
    is_among,
    required_header,
)


class Scheme(ABC):
    label: str
    proof_headers: tuple[str, ...]  # whoever reads one of these could send the delivery, or any other, again
    json_form_field = ""  # the one field of a form in which the sender may put its JSON

    @abstractmethod
    def verify(self, secret: str, headers: Headers, content: bytes, now: float) -> None:
        """Raise BadSignature unless the request comes from someone who has the secret."""

    @abstractmethod
    def delivery_id(self, headers: Headers, content: bytes, body: Any) -> str | None:
        """What a redelivery has in common with the first attempt. None if the request has nothing of the kind."""

    def handshake(self, headers: Headers, body: Any) -> dict[str, Any] | None:
        """The reply to a request that only tests the address. None for any other request."""
        return None


class Standard(Scheme):
    label = "Standard Webhooks"
    proof_headers = (standard.SIGNATURE_HEADER,)

    def verify(self, secret: str, headers: Headers, content: bytes, now: float) -> None:
        standard.verify(secret, headers, content, now)

    def delivery_id(self, headers: Headers, content: bytes, body: Any) -> str:
        return required_header(headers, standard.ID_HEADER)


class GitHub(Scheme):
    label = "GitHub"
    proof_headers = ("x-hub-signature-256", "x-hub-signature")
    json_form_field = "payload"

    def verify(self, secret: str, headers: Headers, content: bytes, now: float) -> None:
        expected = f"sha256={hmac_sha256(secret.encode(), '', content).hex()}"
        check_signature(expected, [required_header(headers, "X-Hub-Signature-256")])

    def delivery_id(self, headers: Headers, content: bytes, body: Any) -> str:
        return headers.get("x-github-delivery") or _digest(content)

    def handshake(self, headers: Headers, body: Any) -> dict[str, Any] | None:
        return {} if headers.get("x-github-event") == "ping" else None


class Stripe(Scheme):
    label = "Stripe"
    proof_headers = ("stripe-signature",)

    def verify(self, secret: str, headers: Headers, content: bytes, now: float) -> None:
        """While a secret is being replaced, the header has a `v1` for each secret."""
        items = [item.strip().partition("=") for item in required_header(headers, "Stripe-Signature").split(",")]
        timestamp = next((value for name, _, value in items if name == "t"), "")
        expected = hmac_sha256(secret.encode(), f"{timestamp}.", content).hex()
        check_signature(expected, [value for name, _, value in items if name == "v1"])
        check_timestamp(timestamp, now)

    def delivery_id(self, headers: Headers, content: bytes, body: Any) -> str:
        return _text_field(body, "id") or _digest(content)


class Slack(Scheme):
    label = "Slack"
    proof_headers = ("x-slack-signature",)
    json_form_field = "payload"

    def verify(self, secret: str, headers: Headers, content: bytes, now: float) -> None:
        timestamp = required_header(headers, "X-Slack-Request-Timestamp")
        expected = f"v0={hmac_sha256(secret.encode(), f'v0:{timestamp}:', content).hex()}"
        check_signature(expected, [required_header(headers, "X-Slack-Signature")])
        check_timestamp(timestamp, now)

    def delivery_id(self, headers: Headers, content: bytes, body: Any) -> str:
        return _text_field(body, "event_id") or _digest(content)

    def handshake(self, headers: Headers, body: Any) -> dict[str, Any] | None:
        if _text_field(body, "type") == "url_verification":
            return {"challenge": _text_field(body, "challenge")}
        return None


class Token(Scheme):
    label = "Bearer token"
    proof_headers = ()  # `Authorization` is withheld under every scheme

    def verify(self, secret: str, headers: Headers, content: bytes, now: float) -> None:
        scheme, _, token = required_header(headers, "Authorization").partition(" ")
        if scheme.lower() != "bearer" or not is_among(secret, [token.strip()]):
            raise BadSignature("Send the trigger's secret as `Authorization: Bearer`.")

    def delivery_id(self, headers: Headers, content: bytes, body: Any) -> str | None:
        return headers.get("idempotency-key") or headers.get(standard.ID_HEADER)


SCHEMES: dict[str, Scheme] = {
    "standard": Standard(),
    "github": GitHub(),
    "stripe": Stripe(),
    "slack": Slack(),
    "token": Token(),
}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _text_field(body: Any, name: str) -> str:
    value = body.get(name) if isinstance(body, dict) else None
    return value if isinstance(value, str) else ""
