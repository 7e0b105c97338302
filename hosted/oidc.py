"""Tokens from the OpenID Connect issuer that a hosted agent trusts."""

import asyncio
import logging
import sys
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import httpx
from joserfc import jwt
from joserfc.errors import InvalidKeyIdError, JoseError
from joserfc.jwk import KeySet

from hosted.snapshots import AgentSnapshot
from hosted.specs import Issuer
from plumbing.threads import spawn
from plumbing.validation import quote
from protocol.a2a.signatures import JWS_REGISTRY
from protocol.errors import CallError, Code, ProtocolError
from registry.delegation import PersonToken
from registry.http.connections import deadline_in

logger = logging.getLogger(__name__)

LEEWAY_SECONDS = 30
KEYS_SECONDS = 600
RETRY_SECONDS = 10  # the least time between fetches, so that invented key ids cannot flood the issuer

_REQUIRED_CLAIMS = jwt.JWTClaimsRegistry(
    leeway=LEEWAY_SECONDS, iss={"essential": True}, sub={"essential": True}, exp={"essential": True}
)


class Token(NamedTuple):
    claims: jwt.Claims
    expires_at: float  # in seconds since 1970
    for_exchange: PersonToken


@dataclass
class _CachedKeys:
    fetching: asyncio.Future[None] | None = None
    key_set: KeySet | None = None
    requested_at: float = 0
    identifier: str = ""  # the issuer's URL, as its own metadata spells it


_issuers: defaultdict[tuple[int, str], _CachedKeys] = defaultdict(_CachedKeys)


async def verify(snapshot: AgentSnapshot, text: str, resource: str = "") -> Token:
    """Raises ProtocolError unless the agent's issuer signed this token for the agent, and it is in force.

    `resource` is the URL that was called, if that may stand in the token for the agent's audience.
    """
    issuer = snapshot.spec.oidc
    assert issuer
    try:
        try:
            token = jwt.decode(text, await _keys(snapshot, issuer, KEYS_SECONDS), registry=JWS_REGISTRY)
        except InvalidKeyIdError:
            token = jwt.decode(text, await _keys(snapshot, issuer, RETRY_SECONDS), registry=JWS_REGISTRY)
        _REQUIRED_CLAIMS.validate(token.claims)
    except JoseError as error:
        raise _invalid(error.description or error.error) from None
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise _invalid("it is malformed") from None
    claims = token.claims
    _check_issuer(claims, issuer)
    _check_audience(claims, [*issuer.audiences, resource] if resource else issuer.audiences)
    expires_at = min(claims["exp"], sys.float_info.max)
    if expires_at <= time.time():  # the token was accepted within the leeway, so the issuer's clock may be behind ours
        expires_at += LEEWAY_SECONDS
    return Token(claims, expires_at, PersonToken(text, expires_at))


async def issuer_identifier(snapshot: AgentSnapshot) -> str:
    """The issuer's URL, with a final slash only if the issuer itself writes one. Clients compare the two exactly."""
    issuer = snapshot.spec.oidc
    assert issuer
    with suppress(ProtocolError):
        await _keys(snapshot, issuer, KEYS_SECONDS)
    return _issuers[snapshot.account.pk, issuer.url].identifier or issuer.url


def _invalid(reason: str) -> ProtocolError:
    return ProtocolError(Code.UNAUTHENTICATED, f"The token is not valid: {reason}.")


def _check_issuer(claims: jwt.Claims, issuer: Issuer) -> None:
    """Check `iss`. Auth0 and Entra end it with a slash, which users leave out, and Google may omit the scheme."""
    if issuer.url not in (claims["iss"].rstrip("/"), f"https://{claims['iss']}"):
        raise _invalid(f"its iss, {quote(claims['iss'])}, is not this agent's issuer")


def _check_audience(claims: jwt.Claims, audiences: list[str]) -> None:
    """Check `aud`. A token without `aud`, such as Cognito's access token, is checked by its `client_id`."""
    name = "aud" if "aud" in claims else "client_id"
    if name not in claims:
        raise _invalid("it has no aud")
    named = claims[name] if isinstance(claims[name], list) else [claims[name]]
    if not any(audience in named for audience in audiences):
        raise _invalid(f"its {name} is not this agent's audience")


async def _keys(snapshot: AgentSnapshot, issuer: Issuer, max_age: float) -> KeySet:
    """The issuer's keys, fetched if older than `max_age`. Waiting takes no thread, so it delays no other agent."""
    keys = _issuers[snapshot.account.pk, issuer.url]
    if time.time() - keys.requested_at > (max_age if keys.key_set else RETRY_SECONDS):
        keys.requested_at = time.time()
        keys.fetching = asyncio.wrap_future(spawn(partial(_fetch, snapshot, issuer, keys)))
    if keys.fetching:
        await asyncio.shield(keys.fetching)
    if keys.key_set is None:
        raise ProtocolError(Code.UNAVAILABLE, "The token's issuer cannot be reached.", retry_after=RETRY_SECONDS)
    return keys.key_set


def _fetch(snapshot: AgentSnapshot, issuer: Issuer, keys: _CachedKeys) -> None:
    try:
        http = snapshot.catalog.transport(issuer.url, None, deadline_in(5)).client()
        discovery = http.get(issuer.discovery_url).json()
        keys_url = discovery["jwks_uri"]
        if discovery.get("issuer") in (issuer.url, f"{issuer.url}/"):
            keys.identifier = discovery["issuer"]
        keys.key_set = KeySet.import_key_set(http.get(keys_url).json())
    except (CallError, httpx.InvalidURL, JoseError, ValueError, TypeError, KeyError) as error:
        logger.warning("The keys of the issuer %s cannot be fetched: %s", issuer.url, error)
