"""Each check returns what it found, or raises an error that says what to do."""

from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management.base import CommandError
from django.db import connection

from accounts import installation
from accounts.rotation import known_keys, newest_key, stored_by_key
from accounts.scope import all_accounts
from dragoman.cli import base, network_checks
from dragoman.server import readiness, startup
from plumbing import object_store
from plumbing.database import DB_UNAVAILABLE, POSTGRES
from plumbing.errors import Invalid
from plumbing.redis_client import redis_client
from protocol.errors import CallError
from registry.http.connections import deadline_in
from registry.http.guard import NetworkPolicy
from registry.http.transport import GuardedTransport
from workflows.functions import functions_of
from workflows.models import Payload


def database() -> str:
    startup.prepare_database()
    try:
        readiness.check_database()
    except (readiness.CannotStore, *DB_UNAVAILABLE) as error:
        raise Invalid(str(error)) from None
    name = connection.settings_dict["NAME"]
    version = ".".join(str(part) for part in connection.get_database_version())
    finding = f"{connection.display_name} {version}, {name}, up to date"
    if POSTGRES and connection.connection.is_behind_pooler:
        finding += "; behind a pooler, so statements are not prepared"
    return finding


def keys() -> str:
    startup.check_encryption_keys()
    stored = stored_by_key()
    known = known_keys()
    missing = [f"{name} (for {count})" for name, count in stored.items() if name not in known]
    if missing:
        raise Invalid(f"ENCRYPTION_KEYS lacks keys that stored secrets need: {', '.join(missing)}.")
    finding = "ENCRYPTION_KEYS has every key in use"
    under_older_keys = stored.total() - stored[newest_key()]
    if under_older_keys:
        finding += f"; `dragoman rotate-secrets` would renew {under_older_keys}"
    return finding


def redis() -> str:
    from redis import RedisError

    if not settings.REDIS_URL:
        return "not used, since REDIS_URL is not set"
    try:
        redis_client().set("dragoman.doctor", "", ex=1)  # a replica or a full server would still answer a ping
    except (RedisError, TypeError, ValueError) as error:  # the last two come from options in the URL
        raise Invalid(f"REDIS_URL cannot be used, so every run starts late: {error}") from None
    return "answers"


def payload_store() -> str:
    if not settings.PAYLOAD_STORE_URL:
        with all_accounts():
            if Payload.objects.filter(content__isnull=True).exists():
                raise Invalid("Some payloads are in object storage, but PAYLOAD_STORE_URL is not set.")
        return "not used, since PAYLOAD_STORE_URL is not set"
    object_store.check_settings()
    try:
        object_store.check_access()
    except object_store.StoreUnavailable as error:
        raise Invalid(str(error)) from None
    return f"{settings.PAYLOAD_STORE_URL} can be written, read and deleted from"


def workers() -> str:
    alive = installation.workers_alive()
    if alive and (unserved := installation.unserved_queues()):
        names = ",".join(unserved)
        raise Invalid(f"No worker takes runs from {names}. Start one: dragoman worker --queues {names}")
    if alive:
        return f"{alive} alive"
    if settings.REDIS_URL:
        raise Invalid("None is alive, so runs wait. Start one: dragoman worker")
    return "none is running; `dragoman serve` does the work"


def python_recipes() -> str:
    functions_of("")
    return "PYTHON_RECIPES loads" if settings.PYTHON_RECIPES else "none installed"


def public_url() -> str:
    if not settings.PUBLIC_URL:
        return "not set, so cards announce the address that is served. Behind a proxy, set it"
    url = f"{settings.PUBLIC_URL}/readyz"
    # The request goes out in the same way as a worker's call to one of our own agents.
    transport = GuardedTransport(NetworkPolicy(everything=True), deadline_in(10), own_agents=False)
    try:
        response = transport.client().get(url)
    except CallError as error:
        raise Invalid(f"{url} cannot be reached from here: {error}") from None
    if response.content != b'{"status": "ok"}':
        raise Invalid(f"{url} answers {response.status_code}, and not as a Dragoman that is ready.")
    return f"{settings.PUBLIC_URL} answers"


CHECKS: dict[str, Callable[[], str]] = {
    "database": database,
    "keys": keys,
    "Redis": redis,
    "payload store": payload_store,
    "workers": workers,
    "Python recipes": python_recipes,
    "proxy": network_checks.outbound_proxy,
    "authorities": network_checks.authorities,
    "certificates": network_checks.client_certificates,
    "PUBLIC_URL": public_url,
}
NEED_DATABASE = (keys, payload_store, workers, network_checks.client_certificates)


class Command(base.Command):
    help = "Check the database, keys, Redis, payload store, workers and network. Exits with 1 if any is amiss."

    def prepare(self) -> None:
        """Prepare nothing: what would stop another command is what the doctor must report."""

    def report(self, verdict: str, name: str, finding: str) -> None:
        self.stdout.write(f"{verdict:4}  {name:14}  {finding}")

    def handle(self, **_: Any) -> None:
        failed = []
        for name, check in CHECKS.items():
            if check in NEED_DATABASE and "database" in failed:
                self.report("-", name, "not checked without the database")
                continue
            try:
                self.report("ok", name, check())
            except (Invalid, ImproperlyConfigured) as error:
                self.report("FAIL", name, " ".join(str(error).split()))
                failed.append(name)
        if failed:
            raise CommandError(f"Amiss: {', '.join(failed)}.")
