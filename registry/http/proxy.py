"""Talking to the HTTP proxy that OUTBOUND_PROXY names. No error shows its address or its password."""

import base64
from urllib.parse import unquote_to_bytes, urlsplit

import httpcore
from django.conf import settings

from protocol.errors import CallError

# tinyproxy answers a wrong password with 401.
SIGN_IN_STATUSES = (401, 407)


class TunnelRefused(CallError):
    """The proxy answered CONNECT with an error, so nothing reached the server."""

    def __init__(self, origin: str, status: int) -> None:
        self.status = status
        reason = f"the outbound proxy answered HTTP {status}."
        if status in SIGN_IN_STATUSES:
            reason += " The operator must check the user name and password in OUTBOUND_PROXY."
        retryable = status >= 500 or status in (408, 429)
        super().__init__("unreachable", f"{origin} cannot be reached: {reason}", retryable=retryable, nothing_ran=True)


def url() -> httpcore.URL:
    parts = urlsplit(settings.OUTBOUND_PROXY)
    return httpcore.URL(scheme="http", host=parts.hostname or "", port=parts.port or 80, target="/")


def encoded_login() -> str:
    """The user name and password as Basic authentication sends them. Empty if the proxy has none."""
    parts = urlsplit(settings.OUTBOUND_PROXY)
    if not parts.username:
        return ""
    return base64.b64encode(unquote_to_bytes(f"{parts.username}:{parts.password or ''}")).decode()


def headers() -> list[tuple[bytes, bytes]]:
    login = encoded_login()
    return [(b"Proxy-Authorization", f"Basic {login}".encode())] if login else []


def connect(timeout: float) -> httpcore.NetworkStream:
    """Open a socket to the proxy. The operator named it, so the address guard does not apply."""
    origin = url().origin
    try:
        return httpcore.SyncBackend().connect_tcp(origin.host.decode(), origin.port, timeout)
    except (httpcore.ConnectError, httpcore.ConnectTimeout) as error:
        raise httpcore.ConnectError(f"the outbound proxy takes no connection ({error}).") from None


def open_tunnel(stream: httpcore.NetworkStream, host: str, port: int, origin: str, timeout: float) -> None:
    """Ask the proxy at the end of `stream` to join it to a server. On failure the stream is closed."""
    authority = (f"[{host}]:{port}" if ":" in host else f"{host}:{port}").encode()
    request = httpcore.Request(
        "CONNECT",
        url(),
        headers=[(b"Host", authority), (b"User-Agent", b"Dragoman"), *headers()],
        extensions={"target": authority, "timeout": {"read": timeout, "write": timeout}},
    )
    try:
        response = httpcore.HTTP11Connection(request.url.origin, stream).handle_request(request)
    except httpcore.TimeoutException:
        raise httpcore.ConnectTimeout("the outbound proxy did not answer in time.") from None
    except (httpcore.NetworkError, httpcore.ProtocolError):
        raise httpcore.ConnectError("the outbound proxy gave no HTTP reply.") from None
    if not 200 <= response.status < 300:
        stream.close()
        raise TunnelRefused(origin, response.status)
