"""Reading environment variables. A bad value stops the start with an error that names it."""

import ipaddress
import math
import os
import re
import ssl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured

N = TypeVar("N", int, float)


@contextmanager
def _must_be(name: str, wanted: str) -> Iterator[None]:
    """Turn a ValueError into an error that leaves out the value, which may hold a password."""
    try:
        yield
    except ValueError:
        raise ImproperlyConfigured(f"{name} must be {wanted}.") from None


def text(name: str, default: str = "") -> str:
    """An empty variable counts as unset, since Compose passes an unset one on as empty."""
    return os.environ.get(name, "").strip() or default


def words(name: str) -> list[str]:
    return text(name).replace(",", " ").split()


def number(name: str, default: N, least: Any = 1) -> N:
    kind = type(default)
    wanted = "a whole number" if kind is int else "a number"
    with _must_be(name, f"{wanted}, at least {least}"):
        value = kind(text(name, str(default)))
        if not least <= value < math.inf:
            raise ValueError
    return value


def choice(name: str, default: str, choices: Sequence[str]) -> str:
    """One of `choices`, which the variable may give in any case."""
    lowercase = [each.lower() for each in choices]
    with _must_be(name, f"one of {', '.join(choices)}"):
        index = lowercase.index(text(name, default).lower())
    return choices[index]


def flag(name: str) -> bool:
    return choice(name, "false", ["true", "false"]) == "true"


def url(name: str, *schemes: str, default: str = "") -> str:
    value = text(name, default)
    if value:
        check_url(name, value, *schemes)
    return value


def check_url(name: str, value: str, *schemes: str) -> None:
    example = f"{schemes[0]}://HOST:PORT"
    with _must_be(name, f"a URL such as {example}, with any special characters percent-encoded"):
        parts = urlsplit(value)
        lacks_host = parts.scheme.startswith("http") and not parts.hostname
        if parts.scheme not in schemes or parts.port == 0 or lacks_host:
            raise ValueError


def origin(name: str) -> str:
    """A URL that has only a scheme, a host and perhaps a port."""
    value = url(name, "https", "http").rstrip("/")
    with _must_be(name, "a URL with no path, query or user name, such as https://agents.example.com"):
        if any(character in value.partition("://")[2] for character in "/?#@"):
            raise ValueError
    return value


def proxy_url(name: str) -> str:
    value = url(name, "http")
    parts = urlsplit(value)
    with _must_be(name, "a URL with no path or query, such as http://USER:PASSWORD@HOST:3128"):
        if parts.path not in ("", "/") or parts.query or parts.fragment or not value.isascii():
            raise ValueError
    return value


class Hosts(NamedTuple):
    domains: list[str]
    networks: list[ipaddress.IPv4Network | ipaddress.IPv6Network]


def hosts(name: str) -> Hosts:
    """Domains and networks. As in NO_PROXY, a domain may be written with a dot or `*.` before it."""
    found = Hosts([], [])
    with _must_be(name, "domains, addresses or networks with no port, such as corp.example.com,10.0.0.0/8"):
        for word in words(name):
            domain = re.fullmatch(r"(?:\*?\.)?((?:[\w-]+\.)*[a-z][\w-]*)\.?", word.lower(), re.ASCII)
            if domain:
                found.domains.append(domain[1])
            else:
                found.networks.append(ipaddress.ip_network(word, strict=False))
    return found


def certificates_file(name: str) -> str:
    path = text(name)
    if path:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(path)
        except OSError as error:
            raise ImproperlyConfigured(f"{name} must be a file of PEM certificates: {error.strerror}.") from None
    return path


def networks(name: str) -> list[str]:
    with _must_be(name, "addresses or networks, such as 127.0.0.1,10.0.0.0/8"):
        return [str(ipaddress.ip_network(word, strict=False)) for word in words(name)]
