"""The credential type that authenticates in the TLS handshake."""

import ssl
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

import httpx
from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm

from plumbing import pem
from plumbing.errors import Problem
from registry.credential_types.base import Call, CredentialType, field, invalid_secret
from registry.http import tls


@dataclass(frozen=True)
class ClientCertificate(CredentialType):
    name = "client_certificate"
    label = "Client certificate (mutual TLS)"
    secret_noun = "private key and certificate in PEM form"

    ca: str = field(
        "The server's authority",
        "Optional: its certificate in PEM form. No other authority is then trusted with this credential.",
        needs_secret_to_change=True,
    )

    @property
    def needs_tls(self) -> bool:
        return True

    def field_problems(self) -> Iterator[Problem]:
        if not self.ca:
            return
        if "PRIVATE KEY" in self.ca:
            yield Problem("Every member could read this private key. Give only certificates here.", ("ca",))
        try:
            pem.certificates(self.ca)
        except ValueError as error:
            yield Problem(f"This cannot be used: {error}.", ("ca",))

    def check_secret(self, secret: str) -> None:
        check_client_certificate(secret, self.ca)

    def expires_at(self, secret: str) -> datetime | None:
        return own_certificate(secret).not_valid_after_utc

    def authorize(self, request: httpx.Request, call: Call) -> list[str]:
        request.extensions[tls.CONTEXT_EXTENSION] = context_for(call, self.ca)
        return []


def has_certificate(secret: str) -> bool:
    return "BEGIN CERTIFICATE" in secret


def own_certificate(secret: str) -> x509.Certificate:
    return pem.chain_of(pem.private_key(secret), secret)[0]


def check_client_certificate(secret: str, authorities: str = "") -> None:
    try:
        tls.client_context(secret, authorities)
    except (ssl.SSLError, UnsupportedAlgorithm):
        raise invalid_secret("The secret cannot be used: its key or a signature is too weak for TLS.") from None
    except ValueError as error:
        raise invalid_secret(f"The secret cannot be used: {error}.") from None
    check_validity(secret)


def check_validity(secret: str) -> None:
    expires_at = own_certificate(secret).not_valid_after_utc
    if expires_at < datetime.now(UTC):
        raise invalid_secret(f"The certificate expired on {expires_at:%Y-%m-%d}.")


def context_for(call: Call, authorities: str = "") -> ssl.SSLContext:
    """The TLS context that presents the certificate in the credential's secret."""
    return tls.client_context(call.secret(), authorities)
