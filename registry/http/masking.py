"""Keeping secrets, and addresses that may hold one, out of replies, errors and records."""

import json
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote, quote_plus, unquote

import httpx
from django.utils.functional import cached_property

from audit.previews import MASK
from protocol.addresses import origin
from protocol.errors import CallError
from registry import binding
from registry.http.guard import PrivateAddress
from registry.specs import Env, recorded_address, value_of

# Shorter text may be an ordinary word, so it is left alone.
MIN_PATH_LENGTH = 8  # of a whole path or query
MIN_TOKEN_LENGTH = 16  # of one path segment or query value, which a server may repeat alone


class HiddenAddress:
    """An address from the environment or a `secret_url` credential. Records show `name` in its place."""

    def __init__(self, url: str, name: str, *, is_secret: bool = False) -> None:
        self.url = url
        self.name = name
        self.is_secret = is_secret
        self._parsed = httpx.URL(url)

    @cached_property
    def _url_forms(self) -> set[str]:
        forms = {self.url, str(self._parsed), binding.address_of(self.url)}
        forms |= {form.partition("?")[0] for form in forms}
        return {form.rstrip("/") for form in forms}

    @cached_property
    def _host_forms(self) -> set[str]:
        """The ways to write the server. A bare host with no dot is left out: it may be a word such as `orders`."""
        netloc = self._parsed.netloc.decode()
        forms = {origin(self.url), f"{self._parsed.scheme}://{netloc}", netloc, self._parsed.host}
        return {form for form in forms if "." in form or ":" in form}

    @cached_property
    def _path_and_query_parts(self) -> set[str]:
        path, _, query = self._parsed.raw_path.decode().partition("?")
        path = path.partition("/.well-known/")[0].rstrip("/")
        pairs = query.split("&")
        values = [pair.rpartition("=")[2] for pair in pairs]
        pieces = [*path.split("/"), *values, *pairs]
        tokens = {piece for piece in pieces if len(piece) >= MIN_TOKEN_LENGTH and not piece.isdecimal()}
        parts = {part for part in (path, query, *tokens) if len(part) >= MIN_PATH_LENGTH}
        return parts | {unquote(part) for part in parts}

    def secrets_in(self, status: int) -> set[str]:
        """The texts to mask in a reply with this status. A successful reply, such as a card, may need its address."""
        if status >= 400:
            return self._url_forms | self._host_forms | self._path_and_query_parts
        if self.is_secret:
            return self._url_forms | self._path_and_query_parts
        return set()

    def is_repeated_in(self, url: httpx.URL) -> bool:
        return any(part in str(url) for part in self._path_and_query_parts)

    def hide(self, text: str) -> str:
        for spelling in spellings(self._url_forms | self._host_forms):
            text = text.replace(spelling, self.name)
        for spelling in spellings(self._path_and_query_parts):
            text = text.replace(spelling, MASK)
        return text

    def message_of(self, error: CallError) -> str:
        """The error's message, without this address."""
        if isinstance(error, PrivateAddress) and error.host == self._parsed.raw_host.decode():
            return error.about(self.name, "NETWORK")
        # Our own messages about a host begin with the host.
        message = re.sub(rf"^{re.escape(self._parsed.host)}(?= )", lambda _: self.name, error.message)
        return self.hide(message)


def hidden_address(given: str | Env) -> HiddenAddress | None:
    if isinstance(given, str):
        return None
    return HiddenAddress(value_of(given), recorded_address(given))


def spellings(secrets: Iterable[str], min_length: int = 1) -> list[str]:
    """Each secret as it is, and as a URL or JSON would spell it.

    The longest spellings come first, since they may contain shorter ones.
    """
    found = set()
    for secret in secrets:
        if len(secret) >= min_length:
            in_json = json.dumps(secret)[1:-1]
            found |= {secret, quote(secret), quote(secret, ""), quote_plus(secret)}
            found |= {in_json, in_json.replace("/", "\\/")}
    return sorted(found, key=len, reverse=True)


def mask_stream(chunks: Iterable[bytes], secrets: list[str]) -> Iterator[bytes]:
    """Mask secrets in a stream. The end of a chunk is held back only if a secret could start there."""
    encoded = [secret.encode() for secret in secrets]
    held = b""
    for chunk in chunks:
        text = held + chunk
        for secret in encoded:
            text = text.replace(secret, MASK.encode())
        cut = min((_start_of_prefix(text, secret) for secret in encoded), default=len(text))
        held = text[cut:]
        yield text[:cut]
    if held:
        yield held


def _start_of_prefix(text: bytes, secret: bytes) -> int:
    """Where an unfinished copy of `secret` starts at the end of `text`, or else the length of `text`."""
    start = text.find(secret[:1], max(0, len(text) - len(secret)))
    while start >= 0 and not secret.startswith(text[start:]):
        start = text.find(secret[:1], start + 1)
    return len(text) if start < 0 else start
