"""The authorities that outbound calls trust, and the certificates that they present."""

import secrets
import ssl
import tempfile
from functools import cache, lru_cache

from cryptography.hazmat.primitives import serialization
from django.conf import settings

from plumbing import pem

# The key of the request extension in which a credential puts its own context.
CONTEXT_EXTENSION = "tls_context"
# The alerts with which a server turns down a client's certificate, or the lack of one.
CERTIFICATE_ALERTS = {
    "SSLV3_ALERT_BAD_CERTIFICATE",
    "SSLV3_ALERT_CERTIFICATE_EXPIRED",
    "SSLV3_ALERT_CERTIFICATE_REVOKED",
    "SSLV3_ALERT_CERTIFICATE_UNKNOWN",
    "SSLV3_ALERT_UNSUPPORTED_CERTIFICATE",
    "TLSV13_ALERT_CERTIFICATE_REQUIRED",
    "TLSV1_ALERT_ACCESS_DENIED",
    "TLSV1_ALERT_UNKNOWN_CA",
}


@cache
def default_context() -> ssl.SSLContext:
    return _new_context()


@lru_cache(maxsize=128)
def client_context(key_and_certificates: str, authorities: str = "") -> ssl.SSLContext:
    """A context that presents a client certificate. With `authorities`, it trusts only those."""
    context = _new_context(authorities)
    key = pem.private_key(key_and_certificates)
    # The ssl module reads a key only from a file, so the key goes there under a password that is never stored.
    password = secrets.token_hex().encode()
    encryption = serialization.BestAvailableEncryption(password)
    with tempfile.NamedTemporaryFile() as file:
        file.write(key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption))
        file.write(pem.dump_certificates(pem.chain_of(key, key_and_certificates)).encode())
        file.flush()
        context.load_cert_chain(file.name, password=password)
    return context


def _new_context(authorities: str = "") -> ssl.SSLContext:
    if authorities:
        context = ssl.create_default_context(cadata=pem.dump_certificates(pem.certificates(authorities)))
    else:
        context = ssl.create_default_context()
        if settings.OUTBOUND_CA_FILE:
            context.load_verify_locations(settings.OUTBOUND_CA_FILE)
    # An issuing authority is enough without its root, as it is by default from Python 3.13.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context
