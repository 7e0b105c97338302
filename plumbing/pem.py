"""Reading keys and certificates from PEM text. Each function raises ValueError with a reason that quotes nothing."""

from collections.abc import Iterable
from functools import lru_cache

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes


@lru_cache(maxsize=128)  # Loading an RSA key checks its primes, which takes tens of milliseconds.
def private_key(text: str) -> PrivateKeyTypes:
    try:
        return serialization.load_pem_private_key(text.encode(), password=None)
    except TypeError:
        raise ValueError("its private key has a password, which must be removed first") from None
    except (ValueError, UnsupportedAlgorithm):
        raise ValueError("it holds no private key in PEM form") from None


def certificates(text: str) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(text.encode())
    except (ValueError, x509.InvalidVersion):
        raise ValueError("it holds no certificate in PEM form") from None


def chain_of(key: PrivateKeyTypes, text: str) -> list[x509.Certificate]:
    """The certificates in the text, with the key's own certificate first."""
    found = certificates(text)
    for certificate in found:
        if certificate.public_key() == key.public_key():
            return [certificate, *(other for other in found if other != certificate)]
    raise ValueError("none of its certificates belongs to its private key")


def dump_certificates(found: Iterable[x509.Certificate]) -> str:
    return "".join(certificate.public_bytes(serialization.Encoding.PEM).decode() for certificate in found)
