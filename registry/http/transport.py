"""The guarded HTTP client. Every request for a card, agent, token, model, HTTP recipe or webhook goes through it."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from functools import lru_cache
from typing import Protocol

import httpcore
import httpx
from django.conf import settings

from accounts.models import Account
from plumbing import memory
from plumbing.database import release_connection
from protocol.addresses import origin
from protocol.errors import CallError
from registry.http import connections, tls
from registry.http.connections import Deadline
from registry.http.decoding import ACCEPT_ENCODING, decoded, ignore_unsafe_charset
from registry.http.guard import NetworkPolicy, is_own
from registry.http.masking import HiddenAddress, mask_stream, spellings

MAX_REDIRECTS = 5
CHUNKS_KEPT = 1000  # for the audit, of a stream that has no limit
BULK_CHUNK = 16 * 1024  # bytes. A reply that comes in such pieces waits for memory; a trickle of tokens does not
_OWN_AGENTS_POLICY = NetworkPolicy(everything=True)
_DEFAULT_HEADERS = {"User-Agent": "Dragoman", "Accept-Encoding": ACCEPT_ENCODING}
_REDIRECTS = (301, 302, 303, 307, 308)
_DROPPED_HEADERS = (b"set-cookie", b"content-encoding", b"content-length")
# The only headers that follow a redirect to another origin.
_CROSS_ORIGIN_HEADERS = ("accept", "accept-encoding", "user-agent", "a2a-version")

_HTTP_ERRORS = (
    httpcore.TimeoutException,
    httpcore.NetworkError,
    httpcore.ProtocolError,
    httpcore.ProxyError,
    httpx.DecodingError,
)

_parsed_url = lru_cache(maxsize=1024)(httpx.URL)


class Authorizer(Protocol):
    origin: str

    def authorize(self, request: httpx.Request) -> list[str]:
        """Add the credential to a request. Returns each secret that it now carries."""

    def expire_token(self) -> bool:
        """Called after a 401. Returns whether another try would carry a new token."""


def outbound_policy(account: Account) -> NetworkPolicy:
    remedy = f"The operator can allow it: dragoman account update {account.slug} --allow-network {{network}}"
    return NetworkPolicy(tuple(account.allowed_networks), remedy)


def webhook_policy(account: Account) -> NetworkPolicy:
    remedy = "A webhook must be public, unless the operator allows its network."
    return NetworkPolicy(tuple(account.webhook_networks), remedy)


class GuardedTransport(httpx.BaseTransport):
    """Sends the requests of one call, under a network policy and a deadline.

    It keeps the last request (`sent`) and its reply (`received`) for the audit, without credentials.
    The `hidden` address appears neither in those copies nor in errors.
    """

    def __init__(
        self,
        policy: NetworkPolicy,
        deadline: Deadline,
        authorizer: Authorizer | None = None,
        *,
        own_agents: bool = True,
        hidden: HiddenAddress | None = None,
    ) -> None:
        self.policy = policy
        self.deadline = deadline
        self.authorizer = authorizer
        self.own_agents = own_agents
        self.hidden = hidden
        self.sent = b""
        self.redirect: httpx.URL | None = None  # where the last reply points, if a GET may go there
        self._received: list[bytes] = []
        self._body: _ResponseBody | None = None

    @property
    def received(self) -> list[bytes]:
        if self.hidden is None:
            return self._received
        text = b"".join(self._received).decode(errors="surrogateescape")
        return [self.hide(text).encode(errors="surrogateescape")]

    def count_afresh(self) -> None:
        """Apply the size limit to what follows, for a stream whose events are stored as they come."""
        if self._body:
            self._body.count_afresh()

    def hide(self, text: str) -> str:
        """Remove the hidden address from text about this call, so that the text may be recorded."""
        return self.hidden.hide(text) if self.hidden else text

    def client(self) -> httpx.Client:
        return httpx.Client(transport=self, trust_env=False, timeout=None, headers=_DEFAULT_HEADERS)

    def stream(
        self, method: str, url: str, *, content: bytes | None, headers: Mapping[str, str]
    ) -> closing[httpx.Response]:
        """Like a client's `stream`, at a fraction of the cost. Of two headers with one name, the later is sent."""
        request = _new_request(method, _parsed_url(url), headers, content or b"")
        response = self.handle_request(request)
        response.request = request
        return closing(response)

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        try:
            return self._send_following_redirects(request)
        except CallError as error:
            _hide_address_in(error, self.hidden)
            raise

    def _send_following_redirects(self, request: httpx.Request) -> httpx.Response:
        body = request.read()
        url = request.url
        self.sent = b"%s %s\n\n%s" % (request.method.encode(), self.hide(str(url)).encode(), body)
        self._received = []
        may_renew_token = True
        for _ in range(MAX_REDIRECTS + 1):
            response, authorizer = self._send(request, url, body)
            self.redirect = self._redirect_target(response, url)
            if response.status_code == 401 and authorizer and may_renew_token and authorizer.expire_token():
                may_renew_token = False
            elif self.redirect and _may_follow_redirect(request.method, response.status_code, url, self.redirect):
                url = self.redirect
            else:
                return response
            response.close()
        raise CallError("bad_reply", f"{request.url.host} redirects more than {MAX_REDIRECTS} times.")

    def _redirect_target(self, response: httpx.Response, url: httpx.URL) -> httpx.URL | None:
        """Where a redirect leads. None if it leaves TLS, or would give a secret address to another origin."""
        if "location" not in response.extensions:
            return None
        try:
            target = url.join(response.extensions["location"])
            leaves_origin = origin(str(target)) != origin(str(url))
        except (ValueError, httpx.InvalidURL):
            response.close()
            raise CallError("bad_reply", f"{url.host} redirects to an address that cannot be used.") from None
        if (url.scheme, target.scheme) == ("https", "http"):
            return None
        if leaves_origin and self.hidden and self.hidden.is_secret and self.hidden.is_repeated_in(target):
            return None
        return target

    def _send(self, original: httpx.Request, url: httpx.URL, body: bytes) -> tuple[httpx.Response, Authorizer | None]:
        try:
            target = origin(str(url))
        except ValueError as error:
            raise CallError("invalid_address", f"The address cannot be used: {error}.", nothing_ran=True) from None
        authorizer = self.authorizer if self.authorizer and self.authorizer.origin == target else None
        # The original is kept free of any credential, since a redirect may follow.
        request = _copy_for(original, url, body) if authorizer or url is not original.url else original
        secrets = authorizer.authorize(request) if authorizer else []
        policy = _OWN_AGENTS_POLICY if self.own_agents and is_own(url) else self.policy
        release_connection()
        connection = connections.acquire(target, policy, self.deadline, request.extensions.get(tls.CONTEXT_EXTENSION))
        try:
            raw = connection.send(request)
        except BaseException as error:
            connection.close()
            if isinstance(error, _HTTP_ERRORS):
                raise _call_error(error, target) from None
            raise
        return self._masked_response(raw, connection, [*secrets, *connection.secrets]), authorizer

    def _masked_response(
        self, raw: httpcore.Response, connection: connections.PooledConnection, secrets: list[str]
    ) -> httpx.Response:
        """Wrap a reply so that its secrets are masked. Servers echo a refused key or an unknown path."""
        self._received = [b"HTTP %d\n\n" % raw.status]
        # In a successful reply, text that equals a short secret may be an ordinary word.
        min_length = 12 if httpx.codes.is_success(raw.status) else 4
        address_secrets = self.hidden.secrets_in(raw.status) if self.hidden else set()
        masked_texts = spellings([*secrets, *address_secrets], min_length)
        headers = [header for header in raw.headers if header[0].lower() not in _DROPPED_HEADERS]
        if masked_texts:
            headers = [(name, b"".join(mask_stream([value], masked_texts))) for name, value in headers]
        # The server's own reason phrase could hold a secret too.
        reason_phrase = httpx.codes.get_reason_phrase(raw.status)
        extensions = {**raw.extensions, "reason_phrase": reason_phrase.encode()}
        location = httpx.Headers(raw.headers).get("location") if raw.status in _REDIRECTS else None
        if location is not None:
            # This copy keeps the hidden address, since the redirect may lead beneath it.
            masked_location = mask_stream([location.encode()], spellings(secrets, min_length))
            extensions["location"] = b"".join(masked_location).decode()
        self._body = _ResponseBody(raw, connection, masked_texts, self._received, self.hidden)
        response = _MaskedResponse(raw.status, headers=headers, stream=self._body, extensions=extensions)
        ignore_unsafe_charset(response)
        return response


def _new_request(method: str, url: httpx.URL, headers: Mapping[str, str], content: bytes) -> httpx.Request:
    """httpx is slow to add Host and Content-Length, and leaves them to a caller that gives it a stream."""
    defaults = {"Host": url.netloc.decode(), **_DEFAULT_HEADERS}
    if content or method in ("POST", "PUT", "PATCH"):
        defaults["Content-Length"] = str(len(content))
    by_name = {name.lower(): (name, value) for name, value in (*defaults.items(), *headers.items())}
    return httpx.Request(method, url, headers=list(by_name.values()), stream=httpx.ByteStream(content))


def _copy_for(original: httpx.Request, url: httpx.URL, body: bytes) -> httpx.Request:
    headers = original.headers
    is_same_origin = url is original.url or origin(str(url)) == origin(str(original.url))
    if not is_same_origin:
        headers = httpx.Headers({name: headers[name] for name in _CROSS_ORIGIN_HEADERS if name in headers})
    request = httpx.Request(original.method, url, headers=headers, content=body or None)
    if tls.CONTEXT_EXTENSION in original.extensions and is_same_origin:
        request.extensions[tls.CONTEXT_EXTENSION] = original.extensions[tls.CONTEXT_EXTENSION]
    request.headers["Host"] = url.netloc.decode()
    return request


def _may_follow_redirect(method: str, status: int, url: httpx.URL, target: httpx.URL) -> bool:
    """A GET follows a redirect anywhere. A body follows only within the origin, and only if the method is kept."""
    if method in ("GET", "HEAD"):
        return True
    return status in (307, 308) and origin(str(target)) == origin(str(url))


class _MaskedResponse(httpx.Response):
    @property
    def has_redirect_location(self) -> bool:
        """The transport follows redirects itself. httpx's client would raise for a Location that masking has broken."""
        return False


class _ResponseBody(httpx.SyncByteStream):
    """A reply's body, decompressed and masked, which fails once it passes the size limit."""

    def __init__(
        self,
        raw: httpcore.Response,
        connection: connections.PooledConnection,
        secrets: list[str],
        received: list[bytes],
        hidden: HiddenAddress | None,
    ) -> None:
        self._raw = raw
        self._connection = connection
        self._secrets = secrets
        self._received = received
        self._hidden = hidden
        self._closed = False
        self._bytes_left = settings.LIMIT_REPLY_BYTES

    def count_afresh(self) -> None:
        self._bytes_left = settings.LIMIT_REPLY_BYTES
        del self._received[CHUNKS_KEPT:]

    def __iter__(self) -> Iterator[bytes]:
        encodings = b",".join(value for name, value in self._raw.headers if name.lower() == b"content-encoding")
        try:
            for chunk in mask_stream(decoded(self._raw.iter_stream(), encodings.decode("latin-1")), self._secrets):
                self._bytes_left -= len(chunk)
                if self._bytes_left < 0:
                    del self._received[2:]  # The status and the first chunk are enough for the audit.
                    message = f"The reply passes the limit of {settings.LIMIT_REPLY_BYTES} bytes."
                    raise CallError("reply_too_large", message)
                self._received.append(chunk)
                if len(chunk) >= BULK_CHUNK:
                    memory.current().grow(len(chunk))
                yield chunk
        except _HTTP_ERRORS as error:
            failure = _call_error(error, self._connection.origin)
            _hide_address_in(failure, self._hidden)
            raise failure from None
        except CallError as error:
            _hide_address_in(error, self._hidden)
            raise

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._raw.close()
            connections.release(self._connection)


def _hide_address_in(error: CallError, hidden: HiddenAddress | None) -> None:
    if hidden:
        error.message = hidden.message_of(error)
        error.args = (error.message,)


def _call_error(error: Exception, target: str) -> CallError:
    """Translate one of `_HTTP_ERRORS`. Once connected, its text is dropped: it may quote the request."""
    match error:
        case httpcore.ConnectError() | httpcore.ConnectTimeout():
            message = f"{target} cannot be reached: {str(error) or 'timed out'}"
            return CallError("unreachable", message, retryable=True, nothing_ran=True)
        case httpcore.TimeoutException():
            return CallError("timeout", f"{target} did not answer in time.", retryable=True)
        case httpcore.LocalProtocolError():
            return CallError("invalid_input", "A header holds what HTTP does not allow.", nothing_ran=True)
        case httpx.DecodingError():
            return CallError("bad_reply", f"{target} sent a reply that cannot be decompressed.")
    return CallError("disconnected", f"{target} broke off the connection.", retryable=True)
