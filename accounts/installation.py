"""The installation's signing key, its running processes and its own addresses."""

import os
import socket
from datetime import timedelta

from django.conf import settings
from django.db.models import QuerySet
from django.db.models.functions import Now
from joserfc.jwk import ECKey

from accounts import signing_keys
from accounts.models import Account, Process

HEARTBEAT_SECONDS = 5
# A process counts as running for this long after a heartbeat.
ALIVE = timedelta(seconds=20)
# A web address is remembered for longer, so hosted agents are still recognised during a restart.
REMEMBERED = timedelta(minutes=10)
DEFAULT_URL = "http://127.0.0.1:8000"


def signing_key() -> ECKey:
    """The key that signs cards and checkpoints, as this process last read it. May raise WrongKey."""
    return signing_keys.cached().current


def _process_name(is_worker: bool) -> str:
    kind = "worker" if is_worker else "web"
    return f"{kind} {socket.gethostname()}:{os.getpid()}"


def heartbeat(*, is_worker: bool, address: str = "") -> None:
    """Record that this process is running. Its first heartbeat also deletes long-dead processes.

    The `address` is where work reaches it: a web process's URL, or a worker's queues.
    """
    name = _process_name(is_worker)
    updated = Process.objects.filter(name=name).update(seen_at=Now(), address=address)
    if not updated:
        Process.objects.filter(seen_at__lt=Now() - REMEMBERED).delete()
        Process.objects.create(name=name, is_worker=is_worker, address=address, seen_at=Now())
    signing_keys.latest()  # The key may have been replaced.


def worker_left() -> None:
    Process.objects.filter(name=_process_name(is_worker=True)).delete()


def _running_workers() -> QuerySet[Process]:
    return Process.objects.filter(is_worker=True, seen_at__gt=Now() - ALIVE)


def workers_alive() -> int:
    return _running_workers().count()


def _served_queues() -> set[str]:
    """It holds "" if some worker takes from every queue."""
    return {queue for queues in _running_workers().values_list("address", flat=True) for queue in queues.split(",")}


def has_worker(account: Account) -> bool:
    return bool(_served_queues() & {"", account.queue})


def unserved_queues() -> list[str]:
    """The queues that an account has and that no running worker takes from."""
    served = _served_queues()
    in_use = set(Account.objects.values_list("queue", flat=True))
    return [] if "" in served else sorted(in_use - served)


def served_addresses() -> list[str]:
    """The addresses that web processes listen on, the most recently seen first."""
    recent = Process.objects.filter(is_worker=False, seen_at__gt=Now() - REMEMBERED)
    return list(recent.exclude(address="").order_by("-seen_at").values_list("address", flat=True))


def public_url() -> str:
    """The base URL for links that are made outside a request."""
    if settings.PUBLIC_URL:
        return settings.PUBLIC_URL
    addresses = served_addresses()
    return addresses[0] if addresses else DEFAULT_URL
