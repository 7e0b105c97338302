"""Signed assertions with which an OAuth 2 client proves who it is: `private_key_jwt`, from RFC 7523."""

import time
from functools import lru_cache
from typing import Any

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from joserfc import jws, jwt
from joserfc.jwk import ECKey, RSAKey
from joserfc.util import urlsafe_b64encode

from plumbing import pem
from plumbing.ids import new_id
from registry.credential_types import certificates
from registry.credential_types.base import invalid_secret

LIFETIME_SECONDS = 60
SMALLEST_RSA_BITS = 2048
_CURVE_ALGORITHMS = {"secp256r1": "ES256", "secp384r1": "ES384", "secp521r1": "ES512"}


def check_key(secret: str) -> None:
    try:
        _signer(secret)
    except ValueError as error:
        raise invalid_secret(f"The secret cannot be used: {error}.") from None
    if certificates.has_certificate(secret):
        certificates.check_validity(secret)


def form(secret: str, client_id: str, audience: str, key_id: str) -> dict[str, str]:
    """The fields that authenticate one request to a token server."""
    key, header = _signer(secret)
    if key_id:
        header = header | {"kid": key_id}
    now = int(time.time())
    claims = {
        "iss": client_id,
        "sub": client_id,
        "aud": audience,
        "jti": new_id(),
        "iat": now,
        "nbf": now,
        "exp": now + LIFETIME_SECONDS,
    }
    registry = jws.JWSRegistry(algorithms=[header["alg"]])
    return {
        "client_id": client_id,
        "client_assertion_type": "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
        "client_assertion": jwt.encode(header, claims, key, registry=registry),
    }


@lru_cache(maxsize=128)
def _signer(secret: str) -> tuple[RSAKey | ECKey, dict[str, Any]]:
    """The key, and the header of what it signs. Raises ValueError."""
    private_key = pem.private_key(secret)
    header = {}
    has_certificate = certificates.has_certificate(secret)
    if has_certificate:  # Microsoft Entra finds the key by its certificate's thumbprint, and asks for PS256.
        thumbprint = certificates.own_certificate(secret).fingerprint(hashes.SHA256())
        header["x5t#S256"] = urlsafe_b64encode(thumbprint).decode()
    if isinstance(private_key, rsa.RSAPrivateKey) and private_key.key_size >= SMALLEST_RSA_BITS:
        return RSAKey.import_key(private_key), header | {"alg": "PS256" if has_certificate else "RS256"}
    if isinstance(private_key, ec.EllipticCurvePrivateKey) and private_key.curve.name in _CURVE_ALGORITHMS:
        return ECKey.import_key(private_key), header | {"alg": _CURVE_ALGORITHMS[private_key.curve.name]}
    raise ValueError(f"its key must be RSA of {SMALLEST_RSA_BITS} bits or more, or on the curve P-256, P-384 or P-521")
