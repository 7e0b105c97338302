"""Keyed hashes that cannot be forged by someone who has only the database."""

from datetime import datetime
from functools import lru_cache
from hashlib import blake2b

from joserfc.jwk import ECKey

from accounts import signing_keys
from accounts.signing_keys import KeyRing


@lru_cache(maxsize=256)
def _derived_key(private_value: str) -> bytes:
    """The key is derived from a signing key, so rotating ENCRYPTION_KEYS does not change it."""
    return blake2b(private_value.encode(), person=b"audit tags").digest()


def tag(account_id: int, subject: str, key: ECKey | None = None) -> str:
    """By default, under the signing key that this process last read."""
    key = key or signing_keys.cached().current
    derived = _derived_key(str(key["d"]))
    return blake2b(f"{account_id} {subject}".encode(), key=derived, digest_size=16).hexdigest()


def record_tag(account_id: int, record_id: object, key: ECKey | None = None) -> str:
    """The tag that shows the sealer that this installation wrote an invocation or a change."""
    return tag(account_id, f"record {record_id}", key)


def is_current(keys: KeyRing, account_id: int, record_id: object, found: str) -> bool:
    return found == record_tag(account_id, record_id, keys.current)


def retired_at(keys: KeyRing, account_id: int, record_id: object, found: str) -> datetime | None:
    """When the key that made a record's tag was replaced. None if no retired key made it."""
    for retired in reversed(keys.retired):
        if found == record_tag(account_id, record_id, retired.key):
            return retired.retired_at
    return None
