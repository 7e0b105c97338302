"""The `http` key of a recipe, and the checks of its address and headers."""

import re
from collections.abc import Iterator
from typing import Any, Literal
from urllib.parse import urlsplit

from msgspec import UNSET, Struct

from plumbing.errors import Problem
from plumbing.validation import Name, quote, suggest
from registry.specs import Env, header_problems, unset_variable, value_of

# How a list or a mapping is written in a query or a form.
Style = Literal["repeat", "comma", "space", "pipe", "brackets", "spread", "json"]


class Http(Struct, forbid_unknown_fields=True):
    base_url: str | Env = ""  # empty if a `secret_url` credential gives the address
    method: Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"] = "GET"
    path: str = ""
    query: dict[str, Any] = {}
    query_styles: dict[str, Style] = {}
    headers: dict[str, Any] = {}
    body: Any = UNSET
    body_styles: dict[str, Style] = {}
    optional_body: bool = False  # whether a null `body` sends no body, in place of JSON's null
    credential: Name | None = None
    idempotent: bool = False

    @property
    def repeatable(self) -> bool:
        return self.idempotent or self.method in ("GET", "HEAD")

    def problems(self) -> Iterator[Problem]:
        problem = self._address_problem()
        if problem:
            yield Problem(problem, ("http", "base_url"))
        yield from header_problems(self.headers, ("http", "headers"))
        yield from _unknown_fields("query", self.query, self.query_styles)
        if isinstance(self.body, dict):
            yield from _unknown_fields("body", self.body, self.body_styles)

    def _address_problem(self) -> str:
        address = value_of(self.base_url)
        if address:
            return _base_url_problem(address)
        if isinstance(self.base_url, Env):
            return unset_variable("base_url", self.base_url.env).problems[0].message
        return "" if self.credential else "Give an address, or a 'credential' of type secret_url."


def _unknown_fields(key: str, fields: dict[str, Any], styles: dict[str, Style]) -> Iterator[Problem]:
    for name in styles:
        if name not in fields:
            message = f"'{key}' has no field {quote(name)}.{suggest(name, fields)}"
            yield Problem(message, ("http", f"{key}_styles", name))


def _base_url_problem(address: str) -> str:
    if "{" in address:
        return "The address is fixed, so it cannot hold a template. Put what varies in 'path' or 'query'."
    try:
        url = urlsplit(address)
        usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        usable = False
    if not usable or re.search(r"[\s\\]", address) or not address.isprintable():
        return "Expected an address such as https://api.example.com/v1."
    if "@" in url.netloc:
        return "Keep the user and password out of the address: name a 'credential'."
    if re.search("[?#]", address):
        return "The address cannot hold '?' or '#'. Put parameters in 'path' or 'query'."
    return ""
