"""The admin's addresses. A page of an account is under `/admin/@SLUG/`."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from django.urls import URLPattern, URLResolver, get_resolver, include, path

ROOT = "/admin/"
_ADDRESS = re.compile(rf"{ROOT}(?:@([^/]+)/?)?(.*)", re.DOTALL)
# The pages that belong to no account, and that someone who is signed out may open.
_PUBLIC_PAGES = ("login", "logout", "invitation", "set_password")


class Address(NamedTuple):
    slug: str  # empty if the address names no account
    page: str

    @property
    def path(self) -> str:
        return f"{ROOT}@{self.slug}/{self.page}" if self.slug else f"{ROOT}{self.page}"

    @property
    def is_public(self) -> bool:
        return not self.slug and self.page.partition("/")[0] in _PUBLIC_PAGES


def parse(request_path: str) -> Address | None:
    """Return None for a path outside the admin."""
    match = _ADDRESS.fullmatch(request_path)
    return Address(match[1] or "", match[2]) if match else None


def home_of(slug: str) -> str:
    return Address(slug, "").path


@dataclass(frozen=True)
class AccountUrls:
    """The URL configuration of a request in one account: the admin's pages, under that account's address."""

    slug: str
    handler500 = "dragoman.server.errors.server_error"

    @property
    def urlpatterns(self) -> list[URLResolver]:
        pages = self._in_account("dragoman.admin.urls")
        sign_in_pages = self._in_account("dragoman.admin.sign_in.urls")
        return [path("admin/", include((pages, "admin"))), path("admin/", include(sign_in_pages))]

    def _in_account(self, module: str) -> list[URLPattern | URLResolver]:
        pages = get_resolver(module).url_patterns
        public = [url for url in pages if Address("", str(url.pattern)).is_public]
        private = [url for url in pages if url not in public]
        return [*public, path(f"@{self.slug}/", include(private))]
