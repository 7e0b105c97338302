"""The credential types that get their tokens from an OAuth 2 token server."""

# ruff: noqa: RUF009 (`field` returns a `dataclasses.field`)

import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from urllib.parse import quote_plus, urlsplit

import httpx

from plumbing.errors import Problem
from protocol.errors import CallError
from registry import delegation
from registry.credential_types import assertions, certificates
from registry.credential_types.base import Call, Token, check_sendable, field
from registry.credential_types.static import encode_basic
from registry.credential_types.tokens import TokenType, error_code, read_token, refusal_of
from registry.delegation import PersonToken
from registry.http import tls
from registry.specs import Env, value_of

PRIVATE_KEY_JWT = "private_key_jwt"
TLS_CLIENT_AUTH = "tls_client_auth"
ON_BEHALF_OF = "on_behalf_of"
TOKEN_TYPE_PREFIX = "urn:ietf:params:oauth:token-type:"
# A token server's clock may be this far ahead of ours.
CLOCK_SKEW_SECONDS = 30
# What a server may answer when it wants the client's secret in another place.
_CLIENT_ERRORS = ("", "invalid_client", "invalid_request", "unauthorized_client")


@dataclass(frozen=True)
class OAuthClient(TokenType):
    """What every grant shares: who the client is, how it proves that, and what it asks for."""

    token_url: str | Env = field("Token URL", required=True, is_address=True, needs_secret_to_change=True)
    client_id: str | Env = field("Client id", required=True)
    auth_method: str = field(
        "The secret is",
        choices={
            "": "A client secret",
            PRIVATE_KEY_JWT: "A private key (private_key_jwt)",
            TLS_CLIENT_AUTH: "A private key and its certificate, for mutual TLS",
        },
        needs_secret_to_change=True,
    )
    key_id: str = field("Key id", "Optional, with private_key_jwt: the id under which the server knows the key.")
    assertion_audience: str = field(
        "Assertion's audience",
        "Optional, with private_key_jwt. By default, the token URL.",
        needs_secret_to_change=True,
    )
    scopes: list[str] | str = field("Scopes", "Optional, separated by spaces.", default=[])
    audience: str = field("Audience", "Optional.", needs_secret_to_change=True)
    resource: str = field("Resource", "Optional: the URI of the service to call.", needs_secret_to_change=True)

    @property
    def needs_tls(self) -> bool:
        return self.auth_method == TLS_CLIENT_AUTH

    def field_problems(self) -> Iterator[Problem]:
        for name in ("key_id", "assertion_audience"):
            if getattr(self, name) and self.auth_method != PRIVATE_KEY_JWT:
                yield Problem(f"This is only for auth_method: {PRIVATE_KEY_JWT}.", (name,))
        if self.resource and not _is_absolute_uri(self.resource):
            yield Problem("Expected an absolute URI with no fragment, such as https://api.example.com.", ("resource",))
        if self.needs_tls and value_of(self.token_url).lower().startswith("http://"):
            yield Problem("Mutual TLS needs an https address.", ("token_url",))

    def check_secret(self, secret: str) -> None:
        if self.auth_method == PRIVATE_KEY_JWT:
            assertions.check_key(secret)
        elif self.auth_method == TLS_CLIENT_AUTH:
            certificates.check_client_certificate(secret)
        else:
            check_sendable(secret, ascii_only=False)

    def expires_at(self, secret: str) -> datetime | None:
        if self.auth_method and certificates.has_certificate(secret):
            return certificates.own_certificate(secret).not_valid_after_utc
        return None

    def authorize(self, request: httpx.Request, call: Call) -> list[str]:
        if self.auth_method == TLS_CLIENT_AUTH:  # The token may be bound to the certificate: see RFC 8705.
            request.extensions[tls.CONTEXT_EXTENSION] = certificates.context_for(call)
        return super().authorize(request, call)

    def fetch_own_token(self, call: Call) -> Token:
        return read_token(self.request_token(call, {"grant_type": "client_credentials"}), "access_token", call)

    def request_token(self, call: Call, grant: dict[str, str]) -> httpx.Response:
        scope = self.scopes if isinstance(self.scopes, str) else " ".join(self.scopes)
        wanted = {"scope": scope, "audience": self.audience, "resource": self.resource}
        form = grant | {name: value for name, value in wanted.items() if value}
        client_id = value_of(self.client_id)
        if self.auth_method == TLS_CLIENT_AUTH:
            context = certificates.context_for(call)
            return call.post_form(self.token_url, form | {"client_id": client_id}, tls_context=context)
        if self.auth_method == PRIVATE_KEY_JWT:
            audience = self.assertion_audience or value_of(self.token_url)
            return call.post_form(
                self.token_url, form | assertions.form(call.secret(), client_id, audience, self.key_id)
            )
        return self._post_with_client_secret(call, form, client_id)

    def _post_with_client_secret(self, call: Call, form: dict[str, str], client_id: str) -> httpx.Response:
        """RFC 6749 lets a server want the secret in a header or in the body, so both are tried."""
        secret = call.secret()
        basic = encode_basic(quote_plus(client_id), quote_plus(secret))
        first = call.post_form(self.token_url, form, {"Authorization": f"Basic {basic}"})
        if first.status_code not in (400, 401):
            return first
        second = call.post_form(self.token_url, form | {"client_id": client_id, "client_secret": secret})
        if second.is_success or error_code(first) in _CLIENT_ERRORS:
            return second
        return first  # The server knew the client the first time, so that reply says what is wrong.


@dataclass(frozen=True)
class OAuth2(OAuthClient):
    name = "oauth2"
    label = "OAuth 2 client credentials"
    secret_noun = "client secret"

    def fetch_token(self, call: Call) -> Token:
        return self.fetch_own_token(call)


@dataclass(frozen=True)
class TokenExchange(OAuthClient):
    """Calls as the person who started the run, with a token that is got in exchange for that person's own."""

    name = "token_exchange"
    label = "OAuth 2 token exchange, as the person who asked"
    secret_noun = "client secret"
    acts_for_person = True

    flow: str = field("Flow", choices={"": "Token exchange (RFC 8693)", ON_BEHALF_OF: "Microsoft Entra's on-behalf-of"})
    subject_token_type: str = field(
        "Callers' tokens are", choices={"": "Access tokens", "id_token": "ID tokens", "jwt": "Other JWTs"}
    )

    def field_problems(self) -> Iterator[Problem]:
        yield from super().field_problems()
        if self.flow != ON_BEHALF_OF:
            return
        if not self.scopes:
            yield Problem("The on-behalf-of flow needs this, such as api://crm/.default.", ("scopes",))
        for name in ("audience", "subject_token_type"):
            if getattr(self, name):
                yield Problem("The on-behalf-of flow does not take this.", (name,))

    def fetch_token(self, call: Call) -> Token:
        person = call.person()
        if person is None:
            return self.fetch_own_token(call)
        response = self.request_token(call, self._grant(person.text))
        if response.status_code in (400, 401, 403):
            raise self._refusal(response, call, person)
        token = read_token(response, "access_token", call)
        if token.value == person.text:
            raise call.error("Its token server gave back the caller's own token, which is never sent on.")
        return token

    def _grant(self, subject_token: str) -> dict[str, str]:
        if self.flow == ON_BEHALF_OF:
            return {
                "grant_type": "urn:ietf:params:oauth:grant-type:jwt-bearer",
                "assertion": subject_token,
                "requested_token_use": "on_behalf_of",
            }
        return {
            "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
            "subject_token": subject_token,
            "subject_token_type": TOKEN_TYPE_PREFIX + (self.subject_token_type or "access_token"),
            "requested_token_type": TOKEN_TYPE_PREFIX + "access_token",
        }

    def _refusal(self, response: httpx.Response, call: Call, person: PersonToken) -> CallError:
        reason = refusal_of(response, call)
        if error_code(response) == "invalid_client":  # The fault is the credential's, and not this person's.
            return call.error(reason)
        if person.expires_at < time.time() + CLOCK_SKEW_SECONDS:
            return call.error(f"The caller's token is about to expire. {reason}", code=delegation.TOKEN_EXPIRED)
        return call.error(reason, code=delegation.EXCHANGE_REFUSED)


def _is_absolute_uri(text: str) -> bool:
    try:
        return bool(urlsplit(text).scheme) and "#" not in text and " " not in text
    except ValueError:
        return False
