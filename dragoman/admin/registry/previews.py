"""Looking at an agent or an MCP server before it is registered, and the form values that this suggests."""

from abc import ABC, abstractmethod
from typing import Any
from urllib.parse import urlsplit

from django.utils.text import slugify

from accounts.roles import Actor
from dragoman import tenants
from dragoman.admin.registry.forms import NEW_CREDENTIAL
from plumbing.errors import Invalid
from protocol.a2a.card import Card
from protocol.addresses import origin
from protocol.errors import CallError
from protocol.mcp.client.tools import ToolList
from registry import cards, mcp_servers
from registry.credential_types import CREDENTIAL_TYPES
from registry.directory import Directory
from registry.http.guard import PrivateAddress
from registry.specs import origin_at


class Preview(ABC):
    address_key: str  # the key of an entry that holds the address

    def __init__(self, actor: Actor, address: str, allow: str = "") -> None:
        """`allow` is a private network that the operator has just agreed to open."""
        self.address = address
        self.title = ""  # what it calls itself
        self.needs_credential = False  # even to be looked at
        self.private_network = ""  # the network that the operator would have to allow
        self.error = ""
        account = actor.account
        if allow:
            account = tenants.update_account(actor, allowed_networks=[*account.allowed_networks, allow])
        try:
            origin_at(self.address_key, address)
            self.fetch(Directory(account))
        except Invalid as error:
            self.error = error.problems[0].message
        except CallError as error:
            self.error = error.message
            self.needs_credential = error.code == "unauthorized"
            self.private_network = error.network if isinstance(error, PrivateAddress) else ""

    @abstractmethod
    def fetch(self, directory: Directory) -> None: ...

    @property
    def suggested_name(self) -> str:
        return slugify(self.title)[:60].strip("-_")

    def entry_initial(self) -> dict[str, Any]:
        initial = {self.address_key: self.address, "name": self.suggested_name}
        if self.needs_credential:
            initial["credential"] = NEW_CREDENTIAL
        return initial

    def credential_initial(self) -> dict[str, Any]:
        return {"name": f"{self.suggested_name}-key" if self.suggested_name else ""}


class CardPreview(Preview):
    address_key = "card"
    card: Card | None = None
    is_signed = False
    has_foreign_endpoint = False  # the card announces an endpoint at another origin

    def fetch(self, directory: Directory) -> None:
        fetched = cards.fetch(directory, self.address)
        self.card = fetched.card
        self.title = fetched.card.name
        self.is_signed = bool(fetched.signing_key)
        self.has_foreign_endpoint = bool(cards.foreign_endpoint(fetched))

    def entry_initial(self) -> dict[str, Any]:
        initial = super().entry_initial()
        if self.card and self.card.security:
            initial["credential"] = NEW_CREDENTIAL
        if self.card and self.has_foreign_endpoint:
            # A credential goes to another origin only if the user types that origin in.
            initial["endpoint"] = origin(self.address) + urlsplit(self.card.interfaces[0].url).path
        return initial

    def credential_initial(self) -> dict[str, Any]:
        """The values that fit the first of the card's security schemes that is supported."""
        initial = super().credential_initial()
        schemes = self.card.security if self.card else []
        for scheme in schemes:
            if scheme.type in CREDENTIAL_TYPES:
                initial["type"] = scheme.type
                initial["token_url"] = scheme.token_url
                initial["scopes"] = " ".join(scheme.scopes)
                break
        return initial


class ToolListPreview(Preview):
    address_key = "url"
    listing: ToolList | None = None

    def fetch(self, directory: Directory) -> None:
        self.listing = mcp_servers.preview(directory, self.address)
        self.title = self.listing.name

    def credential_initial(self) -> dict[str, Any]:
        return super().credential_initial() | {"type": "bearer"}
