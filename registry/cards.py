"""Fetching an agent's card, and deciding whether a changed one may replace the accepted one."""

import difflib
import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import httpx
import msgspec
from django.conf import settings
from joserfc.jwk import ECKey

from plumbing.json_text import dumps
from protocol import handovers
from protocol.a2a.canonical import served_form
from protocol.a2a.card import Card, Security
from protocol.a2a.card_reader import read_card
from protocol.a2a.discovery import DiscoveredCard, fetch_card
from protocol.a2a.extensions import Extensions
from protocol.a2a.signatures import verify_card
from protocol.addresses import origin
from protocol.errors import CallError
from protocol.fields import Fields
from registry import binding, delegation
from registry.directory import Directory
from registry.http.connections import deadline_in
from registry.models import Agent, Credential
from registry.specs import value_of

TIMEOUT_SECONDS = 10
MAX_HANDOVERS = 100  # each costs the check of a signature

# Says what an agent's new card would break in the account's workflows, which this app cannot see.
Breakages = Callable[[Card], list[str]]


class FetchedCard(msgspec.Struct):
    """A card that has been fetched and verified. `Agent.held` stores it by field name."""

    url: str
    document: dict[str, Any]
    card: Card
    signing_key: dict[str, Any] | None = None
    is_public: bool = False  # it was served without a credential
    succeeds: str = ""  # the thumbprint of the pinned key, if that key has handed over to `signing_key`
    reasons: list[str] = []  # why it is held, if it is


def fetch(
    directory: Directory,
    address: str,
    credential: str | None = None,
    schemes: Sequence[Security] = (),
    pinned: dict[str, Any] | None = None,
) -> FetchedCard:
    """Find, read and verify a card. The credential is sent only if the card cannot be had without it."""
    deadline = deadline_in(TIMEOUT_SECONDS)
    http = directory.transport(address, None, deadline).client()

    def fetch_with_credential() -> DiscoveredCard:
        with delegation.discovering():
            client = directory.transport(address, credential, deadline, schemes).client()
        return fetch_card(client, address, settings.LIMIT_CARD_BYTES)

    public = None
    try:
        public = fetch_card(http, address, settings.LIMIT_CARD_BYTES)
    except CallError as error:
        if credential is None or not _credential_may_help(directory, credential, error):
            raise
        try:
            found = fetch_with_credential()
        except CallError as second_error:
            # The credential may not be bound to the card's address. That matters only if the server asked for it.
            if second_error.code == "credential_error" and error.code != "unauthorized":
                raise error from None
            raise
    else:
        found = public
        # A card found elsewhere may be another agent's, while this agent's own card needs the credential.
        if credential and not _is_at(address, found.url):
            with suppress(CallError):
                found = fetch_with_credential()
    fetched = _verify_signature(FetchedCard(found.url, found.document, found.card), http, pinned)
    fetched.is_public = found is public
    return fetched


def _credential_may_help(directory: Directory, name: str, error: CallError) -> bool:
    if error.code == "unreachable":
        # The handshake may have failed for lack of the credential's certificate or authority.
        return name in directory.credentials and directory.credentials[name].type.needs_tls
    return error.code not in ("private_address", "timeout")


def _is_at(address: str, url: str) -> bool:
    return binding.covers([binding.card_search_base(address)], url)


def _verify_signature(fetched: FetchedCard, http: httpx.Client, pinned: dict[str, Any] | None) -> FetchedCard:
    keys_tried = []
    key_sets: dict[str, _KeySet] = {}

    def find_key(kid: str, jku: str) -> dict[str, Any] | None:
        if jku not in key_sets:
            key_sets[jku] = _fetch_key_set(http, jku)
        key = key_sets[jku].find(kid) or pinned
        keys_tried.append(key)
        return key

    try:
        verified = verify_card(fetched.document, find_key)
    except CallError:
        if any(keys_tried):
            raise
        fetched.card.warnings.append("The card is signed, but its key cannot be found, so it counts as unsigned.")
        return fetched
    if verified is None:
        return fetched
    card = read_card(verified.document, fetched.url)
    signing_key = verified.jwk | {"thumbprint": verified.thumbprint}
    signed = FetchedCard(fetched.url, fetched.document, card, signing_key)
    if pinned and any(key_set.leads(pinned, verified.thumbprint) for key_set in key_sets.values()):
        signed.succeeds = pinned["thumbprint"]
    return signed


class _KeySet(msgspec.Struct):
    keys: list[Any] = []
    handovers: Any = None

    def find(self, kid: str) -> dict[str, Any] | None:
        return next((key for key in self.keys if isinstance(key, dict) and key.get("kid") == kid), None)

    def leads(self, pinned: dict[str, Any], thumbprint: str) -> bool:
        """Whether the handovers lead from the pinned key to the key with this thumbprint."""
        if pinned["kty"] != "EC" or not isinstance(self.handovers, list):
            return False
        successors = handovers.follow(ECKey.import_key(pinned), self.handovers[-MAX_HANDOVERS:])
        return thumbprint in [key.thumbprint() for key in successors]


def _fetch_key_set(http: httpx.Client, jku: str) -> _KeySet:
    """The key set at `jku`. It is empty if the fetch fails in any way."""
    if jku:
        with suppress(CallError, httpx.InvalidURL, ValueError, RecursionError, msgspec.ValidationError):
            return msgspec.convert(http.get(jku).json(), _KeySet)
    return _KeySet()


def foreign_endpoint(fetched: FetchedCard) -> str | None:
    """Return a warning if the card sends callers to another origin than its own."""
    announced = fetched.card.interfaces[0].url
    if origin(announced) == origin(fetched.url):
        return None
    return (
        f"The card is at {origin(fetched.url)} but announces {announced}. "
        "Set `endpoint` to the address that should get the messages and the credential."
    )


def other_agents_card(address: str, fetched: FetchedCard) -> str | None:
    """Return a warning if neither the card nor its endpoint is at `address`, so that it may be another agent's."""
    announced = fetched.card.interfaces[0].url
    if _is_at(address, fetched.url) or _is_at(address, announced):
        return None
    return (
        f"No card can be had at this address. The one at {binding.address_of(fetched.url)} announces {announced}, "
        "which may be another agent. If that should get the credential, give that card's address."
    )


def missing_extensions(agent: Agent, card: Card) -> list[str]:
    return [uri for uri in card.required_extensions if uri not in agent.spec.extensions]


def accept(agent: Agent, fetched: FetchedCard) -> None:
    # The round trip through JSON makes the reading comparable with the stored one.
    reading = json.loads(dumps(msgspec.to_builtins(fetched.card)))
    if reading != agent.reading:
        agent.learned = None
    agent.card_url = fetched.url
    agent.document = fetched.document
    agent.signing_key = fetched.signing_key
    agent.reading = reading
    agent.card = fetched.card
    agent.held = None


def accept_or_hold(agent: Agent, fetched: FetchedCard, breakages: Breakages, credential: Credential | None) -> None:
    """Accept a newer card of the same agent, or hold it if it changes something that the account relies on."""
    reasons = _reasons_to_hold(agent, fetched, breakages, credential)
    fetched.reasons = [agent.hide(reason) for reason in reasons]
    if fetched.reasons:
        agent.held = msgspec.to_builtins(fetched)
    else:
        accept(agent, fetched)


def _reasons_to_hold(
    agent: Agent, fetched: FetchedCard, breakages: Breakages, credential: Credential | None
) -> Iterator[str]:
    old = agent.card
    new = fetched.card
    if not value_of(agent.spec.endpoint):
        old_url = old.interfaces[0].url
        new_url = new.interfaces[0].url
        if origin(old_url) != origin(new_url):
            yield f"Its endpoint moves from {origin(old_url)} to {origin(new_url)}."
        elif credential and not credential.secret_given and not binding.covers(credential.addresses, new_url):
            yield f"Its endpoint moves to {new_url}, which {credential.name} is not bound to."

    if fetched.url != agent.card_url:
        yield f"It was found at another address, {fetched.url}."

    if _authentication_changes(old, new):
        old_schemes = _describe_schemes(old.security)
        new_schemes = _describe_schemes(new.security)
        yield f"Its authentication changes from {old_schemes} to {new_schemes}."

    if agent.signing_key:
        if not fetched.signing_key:
            yield "It has lost its signature."
        elif agent.signing_key["thumbprint"] not in (fetched.signing_key["thumbprint"], fetched.succeeds):
            yield f"It is signed with another key, {fetched.signing_key['thumbprint']}."

    required_before = Extensions(Fields(agent.document).section("capabilities")).required
    for uri in missing_extensions(agent, new):
        if uri not in required_before:
            yield f"It now requires the extension {uri}, which its entry does not list."

    if new.skills != old.skills:
        yield from breakages(new)


def _authentication_changes(old: Card, new: Card) -> bool:
    """An OpenID issuer beside a bearer scheme is no change: it only says where bearer tokens may come from."""
    changed = set(old.security) ^ set(new.security)
    if Security("bearer") in old.security:
        changed.discard(Security("openid"))
    return bool(changed)


def _describe_schemes(schemes: Sequence[Security]) -> str:
    descriptions = []
    for scheme in schemes:
        words = [scheme.type, scheme.location, scheme.name, scheme.token_url, *scheme.scopes]
        descriptions.append(" ".join(word for word in words if word))
    return " or ".join(descriptions) or "none"


def difference(agent: Agent) -> list[str]:
    """The lines of a unified diff from the accepted card to the held one."""
    if not agent.held:
        return []
    accepted = _json_lines(agent.document)
    held = _json_lines(agent.held["document"])
    return list(difflib.unified_diff(accepted, held, "accepted", "held", lineterm=""))


def held_summary(agent: Agent) -> list[str]:
    """The reasons for the hold, and a line that identifies the held card. Whoever accepts it must quote them."""
    if not agent.held:
        return []
    # Signatures differ each time that a card is signed.
    document = {key: value for key, value in agent.held["document"].items() if key != "signatures"}
    content = dumps([agent.held["url"], agent.held["signing_key"], _json_lines(document)])
    digest = hashlib.sha256(content.encode()).hexdigest()[:16]
    return [*agent.held["reasons"], f"The held card has the digest {digest}."]


def _json_lines(document: dict[str, Any]) -> list[str]:
    return json.dumps(served_form(document), indent=2, sort_keys=True).splitlines()
