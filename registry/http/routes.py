"""How a connection reaches a server: directly, or through OUTBOUND_PROXY.

A proxy looks a name up again, and may get another answer than the address guard got. So it is given a name only if
something else keeps the request from a private server: the name's certificate, or the proxy's own rules.
"""

from enum import Enum
from ipaddress import ip_address
from typing import NamedTuple
from urllib.parse import urlsplit

from django.conf import settings

from protocol.errors import CallError
from registry.http import guard
from registry.http.guard import NetworkPolicy, NotFound

# How long a lookup may take when the proxy checks addresses too. This host may have no name server that answers.
OPTIONAL_LOOKUP_SECONDS = 1
_PRIVATE_DOMAINS = ("internal", "local", "localdomain", "localhost")


class Way(Enum):
    DIRECT = "direct"
    TUNNEL = "tunnel"  # the proxy opens a connection, with CONNECT
    FORWARD = "forward"  # the proxy is sent the plain HTTP request


class Route(NamedTuple):
    way: Way
    hosts: list[str]  # the addresses to try in turn, or the name that the proxy is given


def find_route(origin: str, policy: NetworkPolicy, timeout: float) -> Route:
    """Raises CallError if the policy forbids the server, or if the server's address cannot be checked."""
    url = urlsplit(origin)
    host = url.hostname
    port = url.port
    assert host and port
    if not settings.OUTBOUND_PROXY or _is_excepted_name(host):
        return Route(Way.DIRECT, guard.permitted_addresses(host, port, policy, timeout))

    is_tls = url.scheme == "https"
    by_name = Route(Way.TUNNEL if is_tls else Way.FORWARD, [host])
    if settings.OUTBOUND_PROXY_CHECKS_ADDRESSES:
        timeout = min(timeout, OPTIONAL_LOOKUP_SECONDS)
    try:
        resolved = guard.addresses_of(host, port, timeout)
    except NotFound as error:
        _check_unknown_name(host, error, is_tls=is_tls)
        return by_name

    permitted = guard.permitted_among(resolved, host, port, policy)
    direct = [address for address in permitted if _is_excepted_address(address, policy)]
    if direct:
        return Route(Way.DIRECT, direct)
    is_address = permitted == [host]
    is_safe_by_name = is_tls or is_address or settings.OUTBOUND_PROXY_CHECKS_ADDRESSES
    if is_safe_by_name and len(permitted) == len(resolved):
        return by_name
    return Route(Way.TUNNEL, permitted)


def _check_unknown_name(host: str, error: NotFound, *, is_tls: bool) -> None:
    """Raise unless the proxy may be left to find a name that this host cannot find."""
    *labels, top_level = host.removesuffix(".").split(".")
    # A last label that starts with a digit is part of an address, in a spelling that the proxy might read.
    if not labels or top_level in _PRIVATE_DOMAINS or not top_level[:1].isalpha():
        raise error
    if settings.OUTBOUND_PROXY_CHECKS_ADDRESSES:
        return
    if error.timed_out:  # The name server might have answered with a private address.
        raise error
    if not is_tls:
        message = (
            f"{host} was not found, so its address cannot be checked. "
            "Use https, or have the operator set OUTBOUND_PROXY_CHECKS_ADDRESSES."
        )
        raise CallError("unreachable", message, retryable=True, nothing_ran=True)


def _is_excepted_name(host: str) -> bool:
    dotted = "." + host.removesuffix(".")
    return any(dotted.endswith(f".{domain}") for domain in settings.OUTBOUND_NO_PROXY.domains)


def _is_excepted_address(text: str, policy: NetworkPolicy) -> bool:
    address = guard.unwrap_ipv4(ip_address(text))
    # Only the operator's own addresses have this policy. A proxy's loopback is not this host's.
    if policy.everything and not guard.is_public(address):
        return True
    return any(address in network for network in settings.OUTBOUND_NO_PROXY.networks)
