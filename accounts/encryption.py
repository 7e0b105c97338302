"""Encryption at rest, with AES-GCM. A stored value names its key and is bound to one account."""

import base64
import hashlib
import os
from functools import cache

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from django.conf import settings

INSTALLATION = 0  # the account id of values that belong to no account
NONCE_BYTES = 12


class WrongKey(Exception):
    """A value cannot be decrypted with ENCRYPTION_KEYS for this account."""


@cache
def key_id(key: bytes) -> str:
    return hashlib.sha256(b"dragoman key id" + key).hexdigest()[:8]


_cipher = cache(AESGCM)


def encrypt(plain: bytes, account_id: int) -> str:
    key = settings.ENCRYPTION_KEYS[0]
    nonce = os.urandom(NONCE_BYTES)
    ciphertext = _cipher(key).encrypt(nonce, plain, b"%d" % account_id)
    return f"{key_id(key)}.{base64.b64encode(nonce + ciphertext).decode()}"


def decrypt(stored: str, account_id: int) -> bytes:
    stored_key_id, _, encoded = stored.partition(".")
    key = _find_key(stored_key_id)
    try:
        decoded = base64.b64decode(encoded)
        nonce = decoded[:NONCE_BYTES]
        ciphertext = decoded[NONCE_BYTES:]
        return _cipher(key).decrypt(nonce, ciphertext, b"%d" % account_id)
    except (InvalidTag, ValueError):
        raise WrongKey("This was altered, or was encrypted for another account.") from None


def _find_key(wanted: str) -> bytes:
    for key in settings.ENCRYPTION_KEYS:
        if key_id(key) == wanted:
            return key
    raise WrongKey(f"ENCRYPTION_KEYS lacks the key that this was encrypted with (its id is {wanted}).")
