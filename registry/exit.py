"""The one exit to the network: cards, agents, tokens, models, HTTP recipes and webhooks all leave here."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Protocol
from urllib.parse import quote, quote_plus

import httpx2
from django.conf import settings

from accounts.database import release
from accounts.models import Account
from protocol.addresses import origin
from protocol.errors import CallError
from registry import sockets
from registry.guard import Permit, is_own
from registry.sockets import Deadline

MOST_REDIRECTS = 5
_OWN = Permit(everything=True)
_DROPPED_HEADERS = (b"set-cookie", b"content-encoding", b"content-length")
_HARMLESS_HEADERS = ("accept", "accept-encoding", "user-agent", "a2a-version")  # all that follows to another origin


class Authorizer(Protocol):
    origin: str

    def apply(self, request: httpx2.Request, deadline: Deadline) -> list[str]:
        """Add the credential to a request. Returns each secret that it now carries."""

    def refused(self) -> bool:
        """Told of a 401. Returns whether another try would carry something new."""


def permit_of(account: Account) -> Permit:
    remedy = f"The operator can allow it: dragoman account update {account.slug} --allow-network {{network}}"
    return Permit(tuple(account.allowed_networks), remedy)


def webhook_permit_of(account: Account) -> Permit:
    return Permit(tuple(account.webhook_networks), "A webhook must be public, unless the operator allows its network.")


class Exit(httpx2.BaseTransport):
    """Carries the requests of one call. It keeps the first request and the last reply, without credentials."""

    def __init__(
        self, permit: Permit, deadline: Deadline, authorizer: Authorizer | None = None, *, own_agents: bool = True
    ) -> None:
        self.permit, self.deadline, self.authorizer, self.own_agents = permit, deadline, authorizer, own_agents
        self.sent = b""
        self.received: list[bytes] = []

    def client(self) -> httpx2.Client:
        return httpx2.Client(transport=self, trust_env=False, timeout=None, headers={"User-Agent": "Dragoman"})

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        body, url = request.read(), request.url
        self.sent = self.sent or b"%s %s\n\n%s" % (request.method.encode(), str(url).encode(), body)
        renewable = True
        for _ in range(MOST_REDIRECTS + 1):
            response, authorized = self._send(request, url, body)
            if response.status_code == 401 and authorized and renewable and authorized.refused():
                renewable = False
            elif target := _redirected(request.method, url, response):
                url = target
            else:
                return response
            response.close()
        raise CallError("bad_reply", f"{request.url.host} redirects more than {MOST_REDIRECTS} times.")

    def _send(self, asked: httpx2.Request, url: httpx2.URL, body: bytes) -> tuple[httpx2.Response, Authorizer | None]:
        try:
            target = origin(str(url))
        except ValueError as error:
            raise CallError("invalid_address", f"The address cannot be used: {error}.", nothing_ran=True) from None
        given = asked.headers
        if url is not asked.url and target != origin(str(asked.url)):
            given = httpx2.Headers({name: given[name] for name in _HARMLESS_HEADERS if name in given})
        request = httpx2.Request(asked.method, url, headers=given, content=body or None)
        request.headers["Host"] = url.netloc.decode()
        authorizer = self.authorizer if self.authorizer and self.authorizer.origin == target else None
        secrets = authorizer.apply(request, self.deadline) if authorizer else []
        permit = _OWN if self.own_agents and is_own(url) else self.permit
        release()
        line = sockets.borrow(target, permit, self.deadline)
        try:
            with _as_call_errors(target):
                raw = line.handle_request(request)
        except BaseException:
            line.close()
            raise
        self.received = [b"HTTP %d\n\n" % raw.status_code]
        # Servers echo a key that they refuse. A short one is left in a good reply, where it may be an ordinary word.
        echoes = _spellings(secret for secret in secrets if len(secret) >= (12 if raw.is_success else 4))
        headers = [
            (name, b"".join(_without([value], echoes)))
            for name, value in raw.headers.raw
            if name.lower() not in _DROPPED_HEADERS
        ]
        stream = _Body(raw, line, echoes, self.received)
        extensions = raw.extensions | {"reason_phrase": httpx2.codes.get_reason_phrase(raw.status_code).encode()}
        return httpx2.Response(raw.status_code, headers=headers, stream=stream, extensions=extensions), authorizer


def _redirected(method: str, url: httpx2.URL, response: httpx2.Response) -> httpx2.URL | None:
    """A GET may be sent on anywhere but out of TLS. A body goes only to the same origin, and only with its method."""
    if not response.has_redirect_location:
        return None
    try:
        target = url.join(response.headers["Location"])
        same_origin = origin(str(target)) == origin(str(url))
    except (ValueError, httpx2.InvalidURL):
        response.close()
        raise CallError("bad_reply", f"{url.host} redirects to an address that cannot be used.") from None
    if (url.scheme, target.scheme) == ("https", "http"):
        return None
    return target if method in ("GET", "HEAD") or (same_origin and response.status_code in (307, 308)) else None


class _Body(httpx2.SyncByteStream):
    """A reply's decoded bytes, up to the limit."""

    def __init__(self, raw: httpx2.Response, line: sockets.Line, secrets: list[bytes], copy: list[bytes]) -> None:
        self._raw, self._line, self._secrets, self._copy = raw, line, secrets, copy
        self._closed = False

    def __iter__(self) -> Iterator[bytes]:
        room = settings.LIMIT_REPLY_BYTES
        with _as_call_errors(self._line.key[0]):
            for chunk in _without(self._raw.iter_bytes(), self._secrets):
                if (room := room - len(chunk)) < 0:
                    del self._copy[2:]  # its beginning tells the audit enough
                    raise CallError(
                        "reply_too_large", f"The reply passes the limit of {settings.LIMIT_REPLY_BYTES} bytes."
                    )
                self._copy.append(chunk)
                yield chunk

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._raw.close()
            sockets.give_back(self._line)


def _spellings(secrets: Iterable[str]) -> list[bytes]:
    """Each as it is, and as a URL or JSON would repeat it. The longest come first, as they may hold the others."""
    found = set()
    for secret in secrets:
        in_json = json.dumps(secret)[1:-1]
        found |= {secret, quote(secret), quote(secret, ""), quote_plus(secret), in_json, in_json.replace("/", "\\/")}
    return sorted((spelling.encode() for spelling in found), key=len, reverse=True)


def _without(chunks: Iterable[bytes], secrets: list[bytes]) -> Iterator[bytes]:
    """Mask secrets, also across chunks. Only what could begin one is held back."""
    held = b""
    for chunk in chunks:
        text = held + chunk
        for secret in secrets:
            text = text.replace(secret, b"***")
        cut = min((_start_of_prefix(text, secret) for secret in secrets), default=len(text))
        held = text[cut:]
        yield text[:cut]
    if held:
        yield held


def _start_of_prefix(text: bytes, secret: bytes) -> int:
    start = text.find(secret[:1], max(0, len(text) - len(secret)))
    while start >= 0 and not secret.startswith(text[start:]):
        start = text.find(secret[:1], start + 1)
    return len(text) if start < 0 else start


@contextmanager
def _as_call_errors(target: str) -> Iterator[None]:
    # No error's own text is passed on once a request is under way: it may quote the request.
    try:
        yield
    except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
        message = f"{target} cannot be reached: {str(error) or 'timed out'}"
        raise CallError("unreachable", message, retryable=True, nothing_ran=True) from None
    except httpx2.TimeoutException:
        raise CallError("timeout", f"{target} did not answer in time.", retryable=True) from None
    except httpx2.LocalProtocolError:
        raise CallError("invalid_input", "A header holds what HTTP does not allow.", nothing_ran=True) from None
    except httpx2.DecodingError:
        raise CallError("bad_reply", f"{target} sent a reply that cannot be decompressed.") from None
    except httpx2.TransportError:
        raise CallError("disconnected", f"{target} broke off the connection.", retryable=True) from None
