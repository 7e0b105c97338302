"""Which addresses a tenant may reach."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import NamedTuple

import httpx
from django.conf import settings

from accounts.installation import served_addresses
from accounts.networks import AllowedNetwork
from plumbing.database import releasing_connection
from protocol.addresses import origin
from protocol.errors import CallError

Address = IPv4Address | IPv6Address

_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# Ranges that `is_global` lets through on some Python versions, and Azure's host agent.
_RESERVED_NETWORKS = [ip_network(cidr) for cidr in ("192.0.0.0/24", "192.88.99.0/24", "168.63.129.16/32", "2002::/16")]
# Where clouds hand out the machine's own identity. A wide allowance, such as 0.0.0.0/0, does not open these.
_METADATA_NETWORKS = [
    ip_network(cidr)
    for cidr in (
        "169.254.0.0/16",
        "100.100.100.200/32",
        "168.63.129.16/32",
        "fe80::/10",
        "fd00:ec2::/32",
        "fd20:ce::/32",
    )
]
# Where hosted agents are served, in each protocol.
_HOSTED_PATHS = (b"/a2a/", b"/mcp/", b"/openai/")

# getaddrinfo has no timeout, so it runs in another thread.
# Threads are made as needed, so one slow name server holds up no other name.
_resolvers = ThreadPoolExecutor(2048, "resolver")
# When the installation's own origins were last read, and what they were.
_served: tuple[float, frozenset[str]] = (0, frozenset())


class NetworkPolicy(NamedTuple):
    """The networks that a call may reach besides public addresses."""

    networks: tuple[str, ...] = ()
    remedy: str = ""  # how to get a refused address allowed; {network} stands for it
    everything: bool = False


class PrivateAddress(CallError):
    """The guard refused an address that is not public."""

    def __init__(self, host: str, address: Address, port: int, remedy: str) -> None:
        self.host = host
        self.network = str(AllowedNetwork(ip_network(address), port))
        self._remedy = remedy
        subject = host if host == str(address) else f"{host} ({address})"
        super().__init__("private_address", self.about(subject, self.network), nothing_ran=True)

    def about(self, subject: str, network: str) -> str:
        return f"{subject} is not a public address. {self._remedy.format(network=network)}"


class NotFound(CallError):
    """A name has no address, or its name server did not answer."""

    def __init__(self, host: str, *, timed_out: bool) -> None:
        self.timed_out = timed_out
        super().__init__("unreachable", f"{host} was not found.", retryable=True, nothing_ran=True)


def unwrap_ipv4(address: Address) -> Address:
    """Return the IPv4 address that a mapped or NAT64 address stands for, and any other address unchanged."""
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address


def is_public(address: Address) -> bool:
    if address.version == 6 and address not in _GLOBAL_UNICAST:
        return False
    if any(address in network for network in _RESERVED_NETWORKS):
        return False
    return address.is_global and not address.is_multicast


def resolve(host: str, port: int) -> list[str]:
    results = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    return [str(socket_address[0]) for *_, socket_address in results]


def permitted_addresses(host: str, port: int, policy: NetworkPolicy, timeout: float) -> list[str]:
    """Resolve a host once, and return the addresses that the policy permits. The caller must connect to one of them."""
    return permitted_among(addresses_of(host, port, timeout), host, port, policy)


def permitted_among(resolved: list[Address], host: str, port: int, policy: NetworkPolicy) -> list[str]:
    """Raises PrivateAddress if the policy permits none of the host's addresses."""
    permitted = [str(address) for address in resolved if _is_permitted(unwrap_ipv4(address), port, policy)]
    if not permitted:
        refused = min(map(unwrap_ipv4, resolved), key=lambda address: address.version)
        raise PrivateAddress(host, refused, port, policy.remedy)
    return permitted


def addresses_of(host: str, port: int, timeout: float) -> list[Address]:
    with suppress(ValueError):
        return [ip_address(host)]
    try:
        resolved = _resolvers.submit(resolve, host, port).result(timeout)
    except (OSError, UnicodeError) as error:
        raise NotFound(host, timed_out=isinstance(error, TimeoutError)) from None
    return [ip_address(address) for address in resolved]


def _is_permitted(address: Address, port: int, policy: NetworkPolicy) -> bool:
    if policy.everything or is_public(address):
        return True
    # An allowance opens a metadata address only if it is no wider than the metadata network itself.
    min_prefix = next((network.prefixlen for network in _METADATA_NETWORKS if address in network), 0)
    return any(
        allowance.covers(address, port) and allowance.network.prefixlen >= min_prefix
        for allowance in map(AllowedNetwork.parse, policy.networks)
    )


def is_own(url: httpx.URL) -> bool:
    """Whether the URL is that of one of the installation's hosted agents, which need no allowance."""
    global _served
    path = url.raw_path.partition(b"?")[0]
    if not path.startswith(_HOSTED_PATHS) or b"%" in path or b".." in path:
        return False
    target = origin(str(url))
    if settings.PUBLIC_URL:
        return target == origin(settings.PUBLIC_URL)
    read_at, origins = _served
    # An unknown origin is looked up again sooner, since a web process may just have started there.
    max_age_seconds = 30 if target in origins else 0.5
    if time.monotonic() - read_at > max_age_seconds:
        with releasing_connection():
            served = {origin(address) for address in served_addresses()}
        aliases = {address.replace("//127.0.0.1:", "//localhost:") for address in served}
        origins = frozenset(served | aliases)
        _served = (time.monotonic(), origins)
    return target in origins
