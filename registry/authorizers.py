"""Putting a credential on the requests of a call, and caching the tokens that credentials are exchanged for."""

import hashlib
import math
import ssl
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import httpx
from django.utils import timezone

from accounts.encryption import WrongKey, decrypt
from plumbing.database import release_connection
from plumbing.periodic import run_periodically
from protocol.a2a.card import Security
from protocol.addresses import origin
from protocol.errors import CallError
from registry import binding, delegation
from registry.credential_types.base import Call, Token
from registry.delegation import PersonToken
from registry.http import tls
from registry.http.connections import Deadline, deadline_in
from registry.http.guard import NetworkPolicy
from registry.http.masking import hidden_address
from registry.http.transport import GuardedTransport
from registry.models import Credential
from registry.specs import Env, value_of

TOKEN_TIMEOUT_SECONDS = 15
RENEW_EARLY_SECONDS = 60
SWEEP_SECONDS = 10


def decrypt_secret(credential: Credential) -> str:
    try:
        return decrypt(credential.secret, credential.account_id).decode()
    except WrongKey as error:
        raise credential_error(credential, str(error)) from None


def credential_error(
    credential: Credential, reason: str, retryable: bool = False, code: str = "credential_error"
) -> CallError:
    message = f"The credential {credential.name} cannot be used. {reason}"
    return CallError(code, message, retryable=retryable, nothing_ran=True)


@dataclass
class _CachedToken:
    """One request to a token server. All the calls that wait for it share its token, or its failure."""

    credential_version: object
    future: Future[str] = field(init=False)
    expires_at: float = math.inf  # a time.monotonic()

    def is_valid_for(self, credential_version: object) -> bool:
        return self.credential_version == credential_version and time.monotonic() < self.expires_at


# Tokens are kept in this process's memory and nowhere else, by account, credential and target origin.
# The key's last part is the digest of the person's token that was exchanged, if one was.
_tokens: dict[tuple[int, str, str, bytes], _CachedToken] = {}
_tokens_lock = threading.Lock()
# Tokens are fetched in other threads, so that each call waits only as long as its own deadline allows.
_token_fetchers = ThreadPoolExecutor(1024, "token")


def _forget_expired_tokens() -> None:
    now = time.monotonic()
    with _tokens_lock:
        for key in [key for key, cached in _tokens.items() if cached.expires_at <= now]:
            del _tokens[key]


@cache
def _start_sweeping() -> None:
    """Exchanged tokens would otherwise pile up, one for each token that any person has called with."""
    run_periodically(_forget_expired_tokens, SWEEP_SECONDS)


class CredentialAuthorizer:
    """The transport's `Authorizer` for one call, and the `Call` that the credential's type works with."""

    def __init__(
        self,
        credential: Credential,
        url: str,
        policy: NetworkPolicy,
        deadline: Deadline,
        schemes: Sequence[Security],
    ) -> None:
        self.credential = credential
        self.origin = origin(url)
        self.policy = policy
        self.deadline = deadline
        self.schemes = schemes
        self._sent_token: _CachedToken | None = None
        self._person_source = delegation.current_source.get()
        self._needs_person = credential.type.acts_for_person and not delegation.is_discovering.get()
        self._person: PersonToken | None = None

    def authorize(self, request: httpx.Request) -> list[str]:
        # The binding is checked for each request: a recipe's path or a redirect can lead anywhere in the origin.
        url = str(request.url)
        if not binding.covers(self.credential.addresses, url):
            raise self.error(f"It is not bound to {binding.address_of(url)}, which would take its secret again.")
        expires_at = self.credential.secret_expires_at
        if expires_at and expires_at < timezone.now():
            raise self.error(f"Its certificate expired on {expires_at:%Y-%m-%d}.")
        if self._needs_person:
            self._person = self._valid_person_token()
        return self.credential.type.authorize(request, self)

    def _valid_person_token(self) -> PersonToken:
        token = self._person_source()
        if token is None:
            reason = (
                "It calls as the person who asked, so it serves only a task that was started with a person's token."
            )
            raise self.error(reason, code=delegation.NO_PERSON)
        if token.expires_at <= time.time():
            raise self.error("The caller's token has expired.", code=delegation.TOKEN_EXPIRED)
        return token

    def person(self) -> PersonToken | None:
        return self._person

    def expire_token(self) -> bool:
        if self._sent_token is None:
            return False
        # Only the refused token expires. Another call may already have fetched a newer one.
        self._sent_token.expires_at = 0
        return True

    def secret(self) -> str:
        return decrypt_secret(self.credential) if self.credential.secret else ""

    def error(self, reason: str, retryable: bool = False, code: str = "credential_error") -> CallError:
        return credential_error(self.credential, reason, retryable, code)

    def cached_token(self, fetch: Callable[[Call], Token]) -> str:
        person = b""
        if self._person:
            person = hashlib.sha256(self._person.text.encode()).digest()
            _start_sweeping()
        key = (self.credential.account_id, self.credential.name, self.origin, person)
        version = (self.credential.secret, self.credential.type)
        with _tokens_lock:
            cached = _tokens.get(key)
            if cached is None or not cached.is_valid_for(version):
                cached = _CachedToken(version)
                cached.future = _token_fetchers.submit(self._fetch_token, fetch, cached)
                _tokens[key] = cached
        self._sent_token = cached

        release_connection()
        while not cached.future.done():
            seconds_left = self.deadline() - time.time()
            if seconds_left <= 0:
                raise self.error("Its token server did not answer in time.", retryable=True)
            wait([cached.future], min(seconds_left, 1))
        return cached.future.result()

    def _fetch_token(self, fetch: Callable[[Call], Token], cached: _CachedToken) -> str:
        try:
            token = fetch(self)
        except BaseException:
            cached.expires_at = 0  # The next call tries again.
            raise
        usable_seconds = max(token.lifetime_seconds - RENEW_EARLY_SECONDS, token.lifetime_seconds / 2)
        if self._person:
            usable_seconds = min(usable_seconds, self._person.expires_at - time.time())
        cached.expires_at = time.monotonic() + usable_seconds
        return token.value

    def post_form(
        self,
        url: str | Env,
        form: dict[str, str],
        headers: dict[str, str] | None = None,
        tls_context: ssl.SSLContext | None = None,
    ) -> httpx.Response:
        extensions = {tls.CONTEXT_EXTENSION: tls_context}
        return self._request("POST", url, self.policy, data=form, headers=headers, extensions=extensions)

    def get_from_platform(self, url: str, headers: dict[str, str]) -> httpx.Response:
        return self._request("GET", url, NetworkPolicy(everything=True), headers=headers)

    def _request(self, method: str, url: str | Env, policy: NetworkPolicy, **options: Any) -> httpx.Response:
        deadline = deadline_in(TOKEN_TIMEOUT_SECONDS)
        try:
            transport = GuardedTransport(policy, deadline, own_agents=False, hidden=hidden_address(url))
            return transport.client().request(method, value_of(url), **options)
        except CallError as error:
            raise self.error(error.message, error.retryable) from None
        except httpx.InvalidURL:
            raise self.error("The address of its token server is not valid.") from None
