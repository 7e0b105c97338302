"""Tokens from the OpenID Connect issuer that a hosted agent trusts."""

import asyncio
import logging
import time
from collections import defaultdict
from dataclasses import dataclass
from functools import partial

import httpx2
from joserfc import jwt
from joserfc.errors import InvalidKeyIdError, JoseError
from joserfc.jwk import KeySet

from hosted.fronts import Front
from protocol.errors import CallError, Code, ProtocolError
from registry.sockets import deadline_in
from registry.specs import value_of
from workflows.engine.threads import spawn

logger = logging.getLogger(__name__)

ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"]
KEYS_SECONDS = 600
RETRY_SECONDS = 10  # so that made-up key ids cannot make us hammer the issuer


@dataclass
class _Keys:
    fetching: asyncio.Future[None] | None = None
    found: KeySet | None = None
    asked_at: float = 0


_issuers: defaultdict[tuple[int, str], _Keys] = defaultdict(_Keys)


async def subject_of(front: Front, token: str) -> str:
    """The subject of a valid token."""
    assert front.spec.oidc
    expected = jwt.JWTClaimsRegistry(
        leeway=30,
        iss={"essential": True, "value": value_of(front.spec.oidc.issuer)},
        aud={"essential": True, "value": front.spec.oidc.audience},
        sub={"essential": True},
        exp={"essential": True},
    )
    try:
        try:
            claims = jwt.decode(token, await _keys(front, KEYS_SECONDS), ALGORITHMS).claims
        except InvalidKeyIdError:
            claims = jwt.decode(token, await _keys(front, RETRY_SECONDS), ALGORITHMS).claims
        expected.validate(claims)
    except (JoseError, ValueError, TypeError, KeyError, AttributeError) as error:
        reason = error.description or error.error if isinstance(error, JoseError) else "it is malformed"
        raise ProtocolError(Code.UNAUTHENTICATED, f"The token is not valid: {reason}.") from None
    return claims["sub"]


async def _keys(front: Front, max_age: float) -> KeySet:
    """Callers wait for a slow issuer without a thread, so that it holds up nobody else's."""
    assert front.spec.oidc
    issuer = value_of(front.spec.oidc.issuer)
    keys = _issuers[front.account.pk, issuer]
    if time.time() - keys.asked_at > (max_age if keys.found else RETRY_SECONDS):
        keys.asked_at, keys.fetching = time.time(), asyncio.wrap_future(spawn(partial(_fetch, front, issuer, keys)))
    if keys.fetching:
        await asyncio.shield(keys.fetching)
    if keys.found is None:
        raise ProtocolError(Code.UNAVAILABLE, "The token's issuer cannot be reached.", retry_after=RETRY_SECONDS)
    return keys.found


def _fetch(front: Front, issuer: str, keys: _Keys) -> None:
    try:
        http = front.catalog.exit(issuer, None, deadline_in(5)).client()
        discovery = http.get(f"{issuer.rstrip('/')}/.well-known/openid-configuration").json()
        keys.found = KeySet.import_key_set(http.get(discovery["jwks_uri"]).json())
    except (CallError, httpx2.InvalidURL, JoseError, ValueError, TypeError, KeyError) as error:
        logger.warning("The keys of the issuer %s cannot be fetched: %s", issuer, error)
