"""Reading environment variables, so that a bad value stops the start with its name."""

import ipaddress
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar
from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured

N = TypeVar("N", int, float)


@contextmanager
def _must_be(name: str, wanted: str) -> Iterator[None]:
    """The value is not repeated, since it may hold a password."""
    try:
        yield
    except ValueError:
        raise ImproperlyConfigured(f"{name} must be {wanted}.") from None


def text(name: str, default: str = "") -> str:
    """An empty variable counts as unset: that is how a compose file passes on one that it was not given."""
    return os.environ.get(name, "").strip() or default


def words(name: str) -> list[str]:
    return text(name).replace(",", " ").split()


def number(name: str, default: N, least: Any = 1) -> N:
    kind = type(default)
    with _must_be(name, f"a {'whole ' if kind is int else ''}number, at least {least}"):
        value = kind(text(name, str(default)))
        if not least <= value < math.inf:
            raise ValueError
    return value


def choice(name: str, default: str, among: Sequence[str]) -> str:
    with _must_be(name, f"one of {', '.join(among)}"):
        return among[[one.lower() for one in among].index(text(name, default).lower())]


def url(name: str, *schemes: str, default: str = "") -> str:
    if given := text(name, default):
        with _must_be(name, f"a URL such as {schemes[0]}://HOST:PORT, with any special characters percent-encoded"):
            parts = urlsplit(given)
            if (
                parts.scheme not in schemes
                or parts.port == 0
                or (parts.scheme.startswith("http") and not parts.hostname)
            ):
                raise ValueError
    return given


def networks(name: str) -> list[str]:
    with _must_be(name, "addresses or networks, such as 127.0.0.1,10.0.0.0/8"):
        return [str(ipaddress.ip_network(word, strict=False)) for word in words(name)]
