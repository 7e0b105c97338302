"""Signing our Agent Cards, and verifying other agents' cards."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from itertools import product
from typing import NamedTuple

from joserfc import jwk, jws
from joserfc.errors import JoseError
from joserfc.util import urlsafe_b64decode, urlsafe_b64encode

from plumbing.json_text import loads
from protocol.a2a.canonical import canonical, sdk_form, served_form, specification_form
from protocol.a2a.writing import Json
from protocol.errors import CallError
from protocol.fields import Fields

# Asymmetric only: with a shared secret, whoever can verify can also sign.
_ALGORITHMS = [f"{family}{bits}" for family in ("ES", "RS", "PS") for bits in (256, 384, 512)] + ["EdDSA", "Ed25519"]
# Each signature may cost a fetch of its keys.
_MAX_SIGNATURES = 8


class _Registry(jws.JWSRegistry):
    """The library's defaults refuse a header with private members, or one long enough to hold a certificate."""

    max_header_length = 16 * 1024
    max_payload_length = 16 * 1024 * 1024
    max_signature_length = 4 * 1024


JWS_REGISTRY = _Registry(algorithms=_ALGORITHMS, strict_check_header=False)


class Verified(NamedTuple):
    jwk: Json
    thumbprint: str
    document: Json  # only what the signature covers


def sign_card(document: Json, key: jwk.ECKey, jku: str, older_keys: Sequence[jwk.ECKey] = ()) -> Json:
    """A copy of the card with two signatures by each key: for the specification's canonical form, and the SDK's."""
    signatures = []
    payloads = [canonical(specification_form(document)), canonical(sdk_form(document))]
    for signer, payload in product([key, *older_keys], dict.fromkeys(payloads)):
        header = {"alg": "ES256", "typ": "JOSE", "kid": signer.kid, "jku": jku}
        protected, _, signature = jws.serialize_compact(header, payload, signer, registry=JWS_REGISTRY).split(".")
        signatures.append({"protected": protected, "signature": signature})
    return {**document, "signatures": signatures}


def _header(signature: Fields) -> Fields:
    with suppress(ValueError):
        header = loads(urlsafe_b64decode(signature.text("protected").rstrip("=").encode()))
        if type(header) is dict:
            return Fields(header)
    return Fields({})


def _verifying_key(signature: Fields, payload: bytes, public_key: Json) -> jwk.Key | None:
    token = f"{signature.text('protected')}.{urlsafe_b64encode(payload).decode()}.{signature.text('signature')}"
    # The header and key are untrusted, and joserfc raises built-in errors for malformed ones.
    with suppress(JoseError, ValueError, TypeError, KeyError, AttributeError):
        key = jwk.import_key(public_key)
        if jws.deserialize_compact(token, key, registry=JWS_REGISTRY).payload == payload:
            return key
    return None


def verify_card(document: Json, find_key: Callable[[str, str], Json | None]) -> Verified | None:
    """Verify a card's signature. Returns None for an unsigned card, and raises CallError if no signature verifies.

    `find_key` is called with a signature's `kid` and `jku`. Its exceptions are not caught.
    """
    if not document.get("signatures"):
        return None
    find_key = cache(find_key)
    listed = Fields(document).children("signatures")[:_MAX_SIGNATURES]
    signatures = [(signature, _header(signature)) for signature in listed]
    reason = "none uses an asymmetric algorithm that we know"
    tried = set()
    # The form that covers most goes first.
    for make_form in (served_form, specification_form, sdk_form):
        form = make_form(document)
        try:
            payload = canonical(form)
        except ValueError:
            reason = "the card has no canonical form (RFC 8785)"
            continue
        if payload in tried:
            continue
        tried.add(payload)
        for signature, header in signatures:
            if header.text("alg") not in _ALGORITHMS:
                continue
            public_key = find_key(header.text("kid"), header.text("jku"))
            if public_key is None:
                reason = f"the key {header.text('kid')[:80]!r} was not found"
                continue
            key = _verifying_key(signature, payload, public_key)
            if key:
                return Verified(dict(key.as_dict(private=False)), key.thumbprint(), form)
            reason = "the card was changed after signing, or signed with another key"
    raise CallError("invalid_signature", f"The card is signed, but no signature verifies: {reason}.")
