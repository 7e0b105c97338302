"""Handovers: statements in which a signing key names the key that replaces it.

Whoever trusts the older key can follow them to the newer one, with no other source.
"""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec
from joserfc import jws
from joserfc.errors import JoseError
from joserfc.jwk import ECKey

ALGORITHM = "ES256"


class Handover(msgspec.Struct, tag="handover"):
    successor: dict[str, Any]  # a public JWK


def sign(key: ECKey, successor: ECKey) -> str:
    payload = msgspec.json.encode(Handover(dict(successor.as_dict(private=False))))
    return jws.serialize_compact({"alg": ALGORITHM, "kid": key.kid}, payload, key)


def follow(key: ECKey, handovers: Iterable[Any]) -> list[ECKey]:
    """The keys that replaced `key`, in order. The handovers come oldest first, and need not be trusted."""
    successors = []
    for signed in handovers:
        with suppress(JoseError, ValueError, TypeError, KeyError, AttributeError, msgspec.DecodeError):
            payload = jws.deserialize_compact(signed, key, [ALGORITHM]).payload
            # msgspec reads a struct without its tag, but no other statement of ours has a `successor`.
            key = ECKey.import_key(msgspec.json.decode(payload, type=Handover).successor)
            successors.append(key)
    return successors
