"""The installation itself: its signing key, its living processes and its own addresses."""

import os
import socket
from datetime import timedelta
from functools import cache

from django.conf import settings
from django.db.models.functions import Now
from joserfc.jwk import ECKey

from accounts.encryption import INSTALLATION, decrypt, encrypt
from accounts.models import Installation, Process

HEARTBEAT_SECONDS = 5
ALIVE = timedelta(seconds=20)
REMEMBERED = timedelta(minutes=10)  # so that a restart does not turn our own agents into strangers


@cache
def signing_key() -> ECKey:
    """Signs cards and audit checkpoints. Raises WrongKey if ENCRYPTION_KEYS cannot open it."""
    new = encrypt(ECKey.generate_key("P-256").as_pem(private=True), INSTALLATION)
    row, _ = Installation.objects.get_or_create(pk=1, defaults={"signing_key": new})
    key = ECKey.import_key(decrypt(row.signing_key, INSTALLATION))
    key.ensure_kid()
    return key


def _own_name(is_worker: bool) -> str:
    return f"{'worker' if is_worker else 'web'} {socket.gethostname()}:{os.getpid()}"


def heartbeat(*, is_worker: bool, address: str = "") -> None:
    if not Process.objects.filter(name=_own_name(is_worker)).update(seen_at=Now(), address=address):
        Process.objects.filter(seen_at__lt=Now() - REMEMBERED).delete()
        Process.objects.create(name=_own_name(is_worker), is_worker=is_worker, address=address, seen_at=Now())


def worker_left() -> None:
    Process.objects.filter(name=_own_name(is_worker=True)).delete()


def workers_alive() -> int:
    return Process.objects.filter(is_worker=True, seen_at__gt=Now() - ALIVE).count()


def served_addresses() -> list[str]:
    """Where web processes listen, the latest to be heard of first."""
    recent = Process.objects.filter(is_worker=False, seen_at__gt=Now() - REMEMBERED).exclude(address="")
    return list(recent.order_by("-seen_at").values_list("address", flat=True))


def public_url() -> str:
    """For links made outside a request."""
    return settings.PUBLIC_URL or next(iter(served_addresses()), "http://127.0.0.1:8000")
