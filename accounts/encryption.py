"""AES-GCM at rest. A ciphertext names its key, and opens only for the account that it was made for."""

import base64
import hashlib
import os
from functools import cache

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from django.conf import settings

INSTALLATION = 0  # in place of an account's id, for what belongs to no tenant
NONCE_BYTES = 12


class WrongKey(Exception):
    pass


@cache
def key_id(key: bytes) -> str:
    return hashlib.sha256(b"dragoman key id" + key).hexdigest()[:8]


def encrypt(plain: bytes, account_id: int) -> str:
    key = settings.ENCRYPTION_KEYS[0]
    nonce = os.urandom(NONCE_BYTES)
    sealed = AESGCM(key).encrypt(nonce, plain, b"%d" % account_id)
    return f"{key_id(key)}.{base64.b64encode(nonce + sealed).decode()}"


def decrypt(stored: str, account_id: int) -> bytes:
    name, _, encoded = stored.partition(".")
    key = next((key for key in settings.ENCRYPTION_KEYS if key_id(key) == name), None)
    if key is None:
        raise WrongKey(f"ENCRYPTION_KEYS lacks the key that this was encrypted with (its id is {name}).")
    try:
        sealed = base64.b64decode(encoded)
        return AESGCM(key).decrypt(sealed[:NONCE_BYTES], sealed[NONCE_BYTES:], b"%d" % account_id)
    except (InvalidTag, ValueError):
        raise WrongKey("This was altered, or was encrypted for another account.") from None
