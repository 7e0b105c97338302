"""A hosted agent's Agent Card."""

import hashlib
from functools import lru_cache
from typing import Any, NamedTuple

from django.utils.http import http_date
from msgspec.structs import replace

from accounts import signing_keys
from accounts.signing_keys import KeyRing, public_jwk
from hosted.snapshots import AgentSnapshot
from hosted.specs import HostedSpec
from plumbing.json_text import dumps
from protocol.a2a.card import BEARER, X_API_KEY, Card, Interface, Security
from protocol.a2a.card_writer import write_card
from protocol.a2a.gateway_card import write_gateway_card
from protocol.a2a.signatures import sign_card
from registry.models import Agent


class SignedCard(NamedTuple):
    document: dict[str, Any]
    body: bytes
    validators: dict[str, str]  # the headers that caches compare


def _security(spec: HostedSpec, *, extended: bool) -> list[Security]:
    if spec.oidc:
        return [BEARER, X_API_KEY, Security("openid", discovery_url=spec.oidc.discovery_url)]
    return [] if spec.public and not extended else [BEARER, X_API_KEY]


def _own_card(
    snapshot: AgentSnapshot, url: str, security: list[Security], skills: tuple[str, ...] | None
) -> dict[str, Any]:
    spec = snapshot.spec
    shown = [skill for skill in snapshot.skills if skills is None or skill.name in skills]
    card = Card(
        name=spec.title or snapshot.agent.name,
        description=spec.description or " ".join(skill.spec.description for skill in shown).strip(),
        version=snapshot.version,
        interfaces=[Interface(url)],
        skills=[skill.skill for skill in shown],
        streaming=True,
        security=security,
        deduplicates=True,
        takes_ceiling=True,
    )
    return write_card(card, public=spec.public)


def _gateway_card(
    snapshot: AgentSnapshot, agent: Agent, url: str, security: list[Security], skills: tuple[str, ...] | None
) -> dict[str, Any]:
    spec = snapshot.spec
    card = replace(
        agent.card,
        name=spec.title or agent.card.name,
        description=spec.description or agent.card.description,
        interfaces=[Interface(url)],
        skills=[skill for skill in agent.card.skills if skills is None or skill.id in skills],
        security=security,
        deduplicates=True,
        takes_ceiling=True,
    )
    return write_gateway_card(card, agent.document, snapshot.inner_urls, public=spec.public)


def card_of(snapshot: AgentSnapshot, base_url: str, skills: tuple[str, ...] | None = None) -> SignedCard:
    """The public card. With `skills`, the extended card of a caller who may use those skills."""
    keys = signing_keys.cached()
    return _signed_card(snapshot, base_url, skills, keys, len(keys.card_signers()))


@lru_cache(maxsize=256)
def _signed_card(
    snapshot: AgentSnapshot, base_url: str, skills: tuple[str, ...] | None, keys: KeyRing, signer_count: int
) -> SignedCard:
    """`signer_count` falls when an older key stops signing, and the card is then made again."""
    spec = snapshot.spec
    url = base_url + snapshot.agent.path
    security = _security(spec, extended=skills is not None)
    if snapshot.gateway:
        unsigned = _gateway_card(snapshot, snapshot.gateway, url, security, skills)
        changes = [snapshot.gateway.updated_at]
    else:
        unsigned = _own_card(snapshot, url, security, skills)
        changes = [snapshot.catalog.versions[name].created_at for name in spec.skills]
    signers = keys.all[:signer_count]
    document = sign_card(unsigned, keys.current, f"{url}.well-known/jwks.json", signers[1:])
    # The ETag is weak, because each process signs the card itself and every signature differs.
    content = dumps([unsigned, [key.kid for key in signers]])
    etag = f'W/"{hashlib.sha256(content.encode()).hexdigest()[:24]}"'
    changed_at = max(snapshot.agent.updated_at, *changes)
    validators = {"ETag": etag, "Last-Modified": http_date(changed_at.timestamp())}
    return SignedCard(document, dumps(document).encode(), validators)


def public_keys() -> dict[str, Any]:
    """The key set. Its `handovers` lead a peer from the key that it pinned to the current one."""
    keys = signing_keys.cached()
    key_set: dict[str, Any] = {"keys": [public_jwk(key, use="sig", alg="ES256") for key in keys.card_signers()]}
    if keys.handovers:
        key_set["handovers"] = keys.handovers
    return key_set
