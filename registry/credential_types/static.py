"""The credential types whose secret is sent as it is."""

import base64
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from urllib.parse import unquote_plus, urlencode

import httpx

from plumbing.errors import Problem
from protocol.a2a.card import BEARER, X_API_KEY, Security
from protocol.http import HTTP_TOKEN
from registry.credential_types.base import Call, CredentialType, check_sendable, field, invalid_secret
from registry.specs import Env, origin_at, value_of


@dataclass(frozen=True)
class ApiKey(CredentialType):
    name = "api_key"
    label = "API key"
    secret_noun = "key"

    header: str = field("In this header", "Leave this and the next two empty to send it where the agent's card says.")
    query: str = field("Or in this query parameter")
    cookie: str = field("Or in this cookie")

    def field_problems(self) -> Iterator[Problem]:
        if len(self._chosen_places()) > 1:
            yield Problem("Give only one of header, query and cookie.")
        if self.header and not HTTP_TOKEN.fullmatch(self.header):
            yield Problem("This is not a valid header name.", ("header",))
        if self.cookie and not HTTP_TOKEN.fullmatch(self.cookie):
            yield Problem("This is not a valid cookie name.", ("cookie",))

    def check_secret(self, secret: str) -> None:
        check_sendable(secret, ascii_only=True)

    def authorize(self, request: httpx.Request, call: Call) -> list[str]:
        secret = call.secret()
        places = self._chosen_places() or _announced_places(call.schemes) or [BEARER, X_API_KEY]
        for place in places:
            _add_key(request, place, secret)
        return [secret]

    def _chosen_places(self) -> list[Security]:
        names = {"header": self.header, "query": self.query, "cookie": self.cookie}
        return [Security("api_key", location, name) for location, name in names.items() if name]


@dataclass(frozen=True)
class Bearer(CredentialType):
    name = "bearer"
    label = "Bearer token"
    secret_noun = "token"

    def check_secret(self, secret: str) -> None:
        check_sendable(secret, ascii_only=True)

    def authorize(self, request: httpx.Request, call: Call) -> list[str]:
        secret = call.secret()
        request.headers["Authorization"] = f"Bearer {secret}"
        return [secret]


@dataclass(frozen=True)
class Basic(CredentialType):
    name = "basic"
    label = "User name and password"
    secret_noun = "password"

    username: str | Env = field("User name", required=True)  # noqa: RUF009

    def field_problems(self) -> Iterator[Problem]:
        if ":" in value_of(self.username):
            yield Problem("A user name cannot hold a colon.", ("username",))

    def check_secret(self, secret: str) -> None:
        check_sendable(secret, ascii_only=False)

    def authorize(self, request: httpx.Request, call: Call) -> list[str]:
        secret = call.secret()
        encoded = encode_basic(value_of(self.username), secret)
        request.headers["Authorization"] = f"Basic {encoded}"
        return [encoded, secret]


@dataclass(frozen=True)
class SecretUrl(CredentialType):
    name = "secret_url"
    label = "Secret address, such as a Slack webhook"
    secret_noun = "address"
    secret_is_address = True

    def check_secret(self, secret: str) -> None:
        origin_at("secret", secret)
        if not secret.isprintable() or " " in secret or "#" in secret:
            raise invalid_secret("An address cannot hold a space, a line break or '#'.")

    def authorize(self, request: httpx.Request, call: Call) -> list[str]:
        """The request's own address is the secret, so there is nothing to add."""
        return []


def encode_basic(username: str, password: str) -> str:
    return base64.b64encode(f"{username}:{password}".encode()).decode()


def _announced_places(schemes: Sequence[Security]) -> list[Security]:
    """The first API key scheme that the server announces, or else its bearer scheme."""
    for wanted in ("api_key", "bearer"):
        for scheme in schemes:
            if scheme.type == wanted:
                return [scheme]
    return []


def _add_key(request: httpx.Request, place: Security, key: str) -> None:
    if place.type == "bearer":
        request.headers["Authorization"] = f"Bearer {key}"
    elif place.location == "query":
        request.url = _with_parameter(request.url, place.name, key)
    elif place.location == "cookie":
        cookies = [cookie.strip() for cookie in request.headers.get("Cookie", "").split(";")]
        others = [cookie for cookie in cookies if cookie and cookie.partition("=")[0] != place.name]
        request.headers["Cookie"] = "; ".join([*others, f"{place.name}={key}"])
    else:  # Cards spell the location freely, and a header is the protocol's default.
        request.headers[place.name] = key


def _with_parameter(url: httpx.URL, name: str, value: str) -> httpx.URL:
    """Set one query parameter. Unlike `copy_set_param`, this leaves the rest of the query as it was written."""
    pairs = url.query.decode().split("&") if url.query else []
    others = [pair for pair in pairs if unquote_plus(pair.partition("=")[0]) != name]
    query = "&".join([*others, urlencode({name: value})])
    return url.copy_with(query=query.encode())
