"""A pool of guarded keep-alive connections. Each connection serves one request at a time."""

import socket
import ssl
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import httpcore
import httpx
from django.conf import settings

from protocol.errors import CallError
from registry.http import proxy, tls
from registry.http.guard import NetworkPolicy, permitted_addresses
from registry.http.routes import Route, Way, find_route

# Returns a time.time(). It is called again during a wait, so the deadline can move closer.
Deadline = Callable[[], float]
# An origin, the policy under which it was reached, and the context of a client certificate, if one was presented.
PoolKey = tuple[str, NetworkPolicy, ssl.SSLContext | None]

CONNECT_SECONDS = 10
# Shorter than servers' own keep-alive: a request that meets a closing connection has an unknown fate.
IDLE_SECONDS = 1.5
LARGEST_HELD_WRITE = 16 * 1024  # bytes
LONGEST_WAIT = 1  # seconds on a socket, before the deadline is looked at again


def deadline_in(seconds: float) -> Deadline:
    deadline = time.time() + seconds
    return lambda: deadline


class PooledConnection(httpcore.NetworkBackend):
    """A connection to one origin under one policy. Each socket operation ends by the current request's deadline."""

    deadline: Deadline

    def __init__(self, key: PoolKey) -> None:
        self.key = key
        self.origin, self.policy, self._client_context = key
        self.idle_since = 0.0
        self._http: httpcore.HTTPConnection | None = None

    def send(self, request: httpx.Request) -> httpcore.Response:
        """Raises httpcore's errors."""
        url = request.url
        address = httpcore.URL(scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path)
        outgoing = httpcore.Request(request.method, address, headers=request.headers.raw, content=request.read())
        return self._handle(outgoing)

    def _handle(self, request: httpcore.Request) -> httpcore.Response:
        origin = request.url.origin
        if not (self._http and self._http.can_handle_request(origin) and _is_reusable(self._http)):
            self.close()
            context = (self._client_context or tls.default_context()) if origin.scheme == b"https" else None
            self._http = httpcore.HTTPConnection(origin, context, IDLE_SECONDS, network_backend=self)
        return self._http.handle_request(request)

    def close(self) -> None:
        if self._http:
            self._http.close()

    @property
    def secrets(self) -> list[str]:
        """What the connection itself adds to each request, and a reply must not repeat."""
        return []

    def time_left(self, timeout_error: type[Exception]) -> float:
        seconds = self.deadline() - time.time()
        if seconds <= 0:
            raise timeout_error("The deadline has passed.")
        return seconds

    def connect_timeout(self) -> float:
        return min(self.time_left(httpcore.ConnectTimeout), CONNECT_SECONDS)

    def connect_tcp(self, host: str, port: int, *_: Any, **__: Any) -> httpcore.NetworkStream:
        *others, last = self._addresses(host, port)
        for address in others:
            # An address that is not the last gets a third of the time, which leaves some for the rest.
            with suppress(httpcore.ConnectError, httpcore.ConnectTimeout, proxy.TunnelRefused):
                return self._connect(address, port, self.connect_timeout() / 3)
        return self._connect(last, port, self.connect_timeout())

    def _addresses(self, host: str, port: int) -> list[str]:
        return permitted_addresses(host, port, self.policy, self.connect_timeout())

    def _connect(self, address: str, port: int, timeout: float) -> httpcore.NetworkStream:
        stream = httpcore.SyncBackend().connect_tcp(address, port, timeout)
        return _DeadlineStream(stream, self)


def _is_reusable(http: httpcore.HTTPConnection) -> bool:
    return http.is_available() and not http.has_expired()


class RoutedConnection(PooledConnection):
    """A connection when OUTBOUND_PROXY is set. It keeps to the route that was checked when it was made."""

    def __init__(self, key: PoolKey, route: Route) -> None:
        super().__init__(key)
        self.route = route
        self._forwarder: httpcore.HTTPProxy | None = None
        if route.way is Way.FORWARD:
            # A proxy's cache must not give one account the reply to another's request.
            headers = [*proxy.headers(), (b"Cache-Control", b"no-cache, no-store")]
            self._forwarder = httpcore.HTTPProxy(
                proxy.url(), proxy_headers=headers, keepalive_expiry=IDLE_SECONDS, network_backend=self
            )

    def _handle(self, request: httpcore.Request) -> httpcore.Response:
        return self._forwarder.handle_request(request) if self._forwarder else super()._handle(request)

    def close(self) -> None:
        super().close()
        if self._forwarder:
            self._forwarder.close()

    @property
    def secrets(self) -> list[str]:
        """A proxy's error page may quote the request that it was sent."""
        return [proxy.encoded_login()] if self.route.way is Way.FORWARD else []

    def _addresses(self, host: str, port: int) -> list[str]:
        return self.route.hosts

    def _connect(self, address: str, port: int, timeout: float) -> httpcore.NetworkStream:
        if self.route.way is Way.DIRECT:
            return super()._connect(address, port, timeout)
        stream = proxy.connect(timeout)
        if self.route.way is Way.TUNNEL:
            proxy.open_tunnel(stream, address, port, self.origin, min(timeout, self.connect_timeout()))
        return _DeadlineStream(stream, self)


class _DeadlineStream(httpcore.NetworkStream):
    """A socket that takes its timeouts from the connection's deadline."""

    def __init__(self, stream: httpcore.NetworkStream, connection: PooledConnection) -> None:
        self._stream = stream
        self._socket: socket.socket = stream.get_extra_info("socket")
        self._connection = connection
        self._unsent = b""  # A short request's head and body go together, so that its server wakes only once.

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        if self._unsent:
            with suppress(httpcore.WriteError):  # The server may have answered before it closed its end.
                self._flush()
        while True:
            self._limit_next_wait(httpcore.ReadTimeout)
            try:
                return self._socket.recv(max_bytes)
            except TimeoutError:
                continue
            except OSError as error:
                _raise_if_certificate_refused(error, self._connection.origin)
                raise httpcore.ReadError(error) from error

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        if len(self._unsent) + len(buffer) <= LARGEST_HELD_WRITE:
            self._unsent += buffer
        else:
            self._flush()
            self._send(buffer)

    def _flush(self) -> None:
        unsent = self._unsent
        self._unsent = b""
        self._send(unsent)

    def _send(self, buffer: bytes) -> None:
        view = memoryview(buffer)
        while view:
            self._limit_next_wait(httpcore.WriteTimeout)
            try:
                sent = self._socket.send(view)
                view = view[sent:]
            except TimeoutError:
                continue
            except OSError as error:
                raise httpcore.WriteError(error) from error

    def _limit_next_wait(self, timeout_error: type[Exception]) -> None:
        seconds = min(self._connection.time_left(timeout_error), LONGEST_WAIT)
        if seconds != self._socket.gettimeout():  # Setting it is a system call.
            self._socket.settimeout(seconds)

    def start_tls(self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: Any = None) -> Any:
        # A host may be written with a final dot, which no certificate has.
        hostname = server_hostname and server_hostname.removesuffix(".")
        try:
            stream = self._stream.start_tls(ssl_context, hostname, self._connection.connect_timeout())
        except httpcore.ConnectError as error:
            [cause] = error.args
            _raise_if_certificate_refused(cause, self._connection.origin)
            raise
        return _DeadlineStream(stream, self._connection)

    def get_extra_info(self, info: str) -> Any:
        return self._stream.get_extra_info(info)

    def close(self) -> None:
        self._stream.close()


def _raise_if_certificate_refused(error: Exception, origin: str) -> None:
    """TLS 1.2 refuses a certificate during the handshake. TLS 1.3 does so later, in place of the first reply."""
    alert = getattr(error, "reason", "")
    if alert in tls.CERTIFICATE_ALERTS:
        reason = alert.partition("_ALERT_")[2].replace("_", " ").lower()
        message = f"{origin} wants a client certificate that it trusts ({reason})."
        raise CallError("unauthorized", message, nothing_ran=True) from None


_idle: defaultdict[PoolKey, deque[PooledConnection]] = defaultdict(deque)
_lock = threading.Lock()
_swept_at = 0.0


def acquire(
    origin: str, policy: NetworkPolicy, deadline: Deadline, client_context: ssl.SSLContext | None = None
) -> PooledConnection:
    key = (origin, policy, client_context)
    with _lock:
        idle = _idle.get(key)
        connection = idle.pop() if idle else None
    connection = connection or _new_connection(key, deadline)
    connection.deadline = deadline
    return connection


def _new_connection(key: PoolKey, deadline: Deadline) -> PooledConnection:
    if not settings.OUTBOUND_PROXY:
        return PooledConnection(key)
    origin, policy, _ = key
    timeout = min(deadline() - time.time(), CONNECT_SECONDS)
    return RoutedConnection(key, find_route(origin, policy, timeout))


def release(connection: PooledConnection) -> None:
    connection.idle_since = time.monotonic()
    connection.deadline = time.time  # Drops the reference to the finished call.
    with _lock:
        _idle[connection.key].append(connection)
        stale = _take_stale_connections(connection.idle_since)
    for old in stale:
        old.close()


def _take_stale_connections(now: float) -> list[PooledConnection]:
    """Remove the connections that have been idle too long from the pool. The caller holds the lock."""
    global _swept_at
    if now - _swept_at <= IDLE_SECONDS:
        return []
    _swept_at = now
    stale = []
    for key, idle in list(_idle.items()):
        while idle and now - idle[0].idle_since > IDLE_SECONDS:
            stale.append(idle.popleft())
        if not idle:
            del _idle[key]
    return stale
