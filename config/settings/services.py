"""Turning DATABASE_URL and REDIS_URL into the settings of their clients."""

import re
import sqlite3
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import environ
from django.core.exceptions import ImproperlyConfigured

from config.settings import environment as env

OLDEST_SQLITE = (3, 35)  # the first with RETURNING
POSTGRESQL_URL = re.compile(r"(?P<start>postgres(ql)?://([^/?#]*@)?)(?P<hosts>[^/?#]*)(?P<end>.*)")
# Celery would check nothing by default.
REDIS_TLS_OPTIONS = {"ssl_cert_reqs": "required", "ssl_check_hostname": "true"}


def sqlite_database(file: Path) -> dict[str, Any]:
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        oldest = ".".join(map(str, OLDEST_SQLITE))
        raise ImproperlyConfigured(
            f"Dragoman needs SQLite {oldest} or later, and this Python has {sqlite3.sqlite_version}. "
            "Use a newer Python build, or set DATABASE_URL to use PostgreSQL.",
        )
    return {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": file,
        "OPTIONS": {
            "transaction_mode": "IMMEDIATE",
            "timeout": 20,
            # Without `secure_delete`, what is erased or purged would stay in the file's free pages.
            "init_command": "PRAGMA journal_mode=WAL; PRAGMA secure_delete=ON",
        },
    }


def postgresql_database(url: str) -> dict[str, Any]:
    urls = _url_of_each_host(url)
    for each in urls:
        env.check_url("DATABASE_URL", each, "postgresql", "postgres")
    database = environ.Env.db_url_config(urls[0], engine="plumbing.postgresql")
    options = {
        "connect_timeout": 3,
        # Otherwise PostgreSQL would log a failed statement with the payloads in it.
        "server_side_binding": True,
        # A server that vanished without closing its sockets is noticed in seconds, not in hours.
        "keepalives_idle": 10,
        "keepalives_interval": 5,
        "tcp_user_timeout": 20_000,
        "pool": {
            "min_size": 1,
            "max_size": env.number("DATABASE_POOL_SIZE", 8),
            "timeout": 5,
            # The pool doubles its pause between attempts up to this time, so a longer one would
            # delay the recovery from an outage.
            "reconnect_timeout": 2,
        },
    }
    if len(urls) > 1:
        addresses = [urlsplit(each) for each in urls]
        database["HOST"] = ",".join(unquote(address.hostname or "") for address in addresses)
        database["PORT"] = ",".join(str(address.port or "") for address in addresses)
    if "," in database.get("OPTIONS", {}).get("host", database["HOST"]):
        options["target_session_attrs"] = "read-write"
    database["OPTIONS"] = options | database.get("OPTIONS", {})
    database["CONN_HEALTH_CHECKS"] = True
    return database


def _url_of_each_host(url: str) -> list[str]:
    match = POSTGRESQL_URL.fullmatch(url)
    if not match:
        return [url]
    return [match["start"] + host + match["end"] for host in match["hosts"].split(",")]


def redis_url() -> str:
    url = env.url("REDIS_URL", "redis", "rediss")
    parts = urlsplit(url)
    if not re.fullmatch("/?[0-9]*", parts.path):
        raise ImproperlyConfigured("The path of REDIS_URL must be a database's number, as in redis://HOST:PORT/0.")
    if parts.scheme != "rediss":
        return url
    options = REDIS_TLS_OPTIONS | dict(parse_qsl(parts.query))
    if options["ssl_cert_reqs"] not in ("required", "optional", "none"):
        raise ImproperlyConfigured("In REDIS_URL, ssl_cert_reqs must be required, optional or none.")
    return parts._replace(query=urlencode(options)).geturl()
