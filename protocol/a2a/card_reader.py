"""Reading other agents' cards. Any card whose agent can be called is accepted, with warnings about its faults."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import urljoin, urlsplit

from plumbing.text import with_storable_text
from protocol.a2a.card import Card, Interface, Skill
from protocol.a2a.extensions import Extensions
from protocol.a2a.reading import read_dialect
from protocol.a2a.rest03 import is_rest03
from protocol.a2a.security import read_security
from protocol.addresses import origin
from protocol.errors import CallError
from protocol.fields import Fields
from protocol.types import Dialect

_MAX_WARNINGS = 20
_REQUIRED_FIELDS = (
    "name",
    "description",
    "version",
    "capabilities",
    "skills",
    "defaultInputModes",
    "defaultOutputModes",
)
# Many other files have a name, a URL and capabilities. Only a skill or one of these fields marks an A2A card.
_A2A_ONLY_FIELDS = ("supportedInterfaces", "protocolVersion", "preferredTransport", "defaultInputModes")
_CAPABILITIES = ("streaming", "pushNotifications", "stateTransitionHistory", "extendedAgentCard")
# The path of a health check or a document, neither of which takes messages.
_READ_ONLY_PATH = re.compile(r"(/(healthz?|health-?check|livez|readyz)|\.(txt|md|xml|html?))/?$", re.I)
_PLACEHOLDER = re.compile(r"[<>{}\s]|^(https?://)?[A-Z]+(_[A-Z0-9]+)+(/|$)")


class NotACard(CallError):
    """The document is another kind of file, as opposed to a faulty card."""


def _invalid_card(reason: str) -> CallError:
    return CallError("invalid_card", reason)


def _version(holder: Fields) -> str:
    version = holder.get("protocolVersion")
    return str(version) if type(version) in (str, float, int) else ""


def _announced_interfaces(card: Fields, warnings: list[str]) -> Iterator[tuple[Fields, Dialect]]:
    """Each endpoint on the card, with our first guess at its dialect."""
    version = _version(card)
    modern = card.children("supportedInterfaces")
    for entry in modern:
        given = _version(entry) or version
        dialect = read_dialect(given)
        if dialect is None:
            warnings.append(f"An interface has no protocolVersion that we know ({given[:40]!r}); we try 1.0 first.")
        yield entry, dialect or Dialect.V10

    entries = card.children("additionalInterfaces")
    if card.text("url"):
        entries.insert(0, Fields({"url": card.text("url"), "transport": card.text("preferredTransport")}))
    dialect = read_dialect(version) or _guess_legacy_dialect(card)
    if dialect is Dialect.V10 and not modern:
        warnings.append("The card says 1.0 but has the older shape, with no supportedInterfaces; we try 0.3 first.")
        dialect = Dialect.V03
    for entry in entries:
        yield entry, dialect


def _guess_legacy_dialect(card: Fields) -> Dialect:
    has_later_fields = _version(card) or card.get("securitySchemes") or card.get("preferredTransport")
    if card.child("authentication") and not has_later_fields:
        return Dialect.V01
    return Dialect.V03


def _read_binding(entry: Fields, warnings: list[str]) -> str:
    """Raises ValueError for a binding that we do not speak."""
    given = entry.text("protocolBinding") or entry.text("transport") or entry.text("type") or "JSONRPC"
    letters = re.sub("[^A-Z]", "", given.upper())
    if "JSONRPC" in letters or letters in ("HTTP", "HTTPS"):
        binding = "JSONRPC"
    elif "REST" in letters or "HTTPJSON" in letters:
        binding = "HTTP+JSON"
    else:
        kind = "gRPC" if "GRPC" in letters else repr(given[:80])
        raise ValueError(f"{kind} is not a binding that we speak; offer JSONRPC or HTTP+JSON")
    if given != binding:
        warnings.append(f"The binding {given[:80]!r} is taken to mean {binding}.")
    return binding


def _read_interface(entry: Fields, dialect: Dialect, card_url: str, warnings: list[str]) -> Interface:
    """Raises ValueError with the reason why the endpoint cannot be called."""
    binding = _read_binding(entry, warnings)
    address = entry.text("url").strip()
    if not address:
        raise ValueError("an interface has no url")
    if _PLACEHOLDER.search(address):
        raise ValueError(f"the url {address[:200]!r} is a placeholder; put the agent's real address there")
    try:
        url = urljoin(card_url, address)
        origin(url)
    except ValueError as error:
        shown = address.rpartition("@")[2][:200]
        raise ValueError(f"the url {shown!r} cannot be called: {error}") from None
    methods = entry.texts("methods") or [entry.text("method") or "POST"]
    names_binding = binding in (entry.text("protocolBinding"), entry.text("transport"))
    looks_read_only = _READ_ONLY_PATH.search(urlsplit(url).path) and not names_binding
    if "POST" not in map(str.upper, methods) or looks_read_only:
        raise ValueError(f"the url {address[:200]!r} is a health check or a page, which takes no messages")
    if not urlsplit(address).scheme:
        warnings.append(f"The url {address[:200]!r} is relative; it is read against the card's address.")
    if binding == "HTTP+JSON" and dialect is Dialect.V01:
        dialect = Dialect.V03  # 0.1 has no such binding
    return Interface(url, dialect, binding, entry.text("tenant"))


def _read_interfaces(card: Fields, card_url: str, warnings: list[str]) -> list[Interface]:
    interfaces = []
    reasons = []
    for entry, dialect in _announced_interfaces(card, warnings):
        try:
            interfaces.append(_read_interface(entry, dialect, card_url, warnings))
        except ValueError as error:
            reasons.append(str(error))
    if not interfaces and not reasons:
        raise _invalid_card("The card names no endpoint: add supportedInterfaces (A2A 1.0) or url (earlier versions).")
    if not interfaces:
        distinct_reasons = list(dict.fromkeys(reasons))
        raise _invalid_card(f"The card has no endpoint that we can call: {'; '.join(distinct_reasons[:3])}.")

    try:
        card_origin = origin(card_url)
    except ValueError:  # a card that did not come from the network
        card_origin = ""

    # Endpoints at the card's origin come first. HTTP+JSON 0.3 comes last, since servers disagree on its shapes.
    interfaces.sort(key=lambda interface: (origin(interface.url) != card_origin, is_rest03(interface)))
    best = interfaces[0]
    if card_origin and origin(best.url) != card_origin:
        warnings.append(f"The card is at {card_origin}, but its endpoint is at {origin(best.url)}.")
    return list(dict.fromkeys(interfaces))


def _read_skills(card: Fields, extensions: Extensions, warnings: list[str]) -> list[Skill]:
    skills: dict[str, Skill] = {}
    for position, item in enumerate(card.typed("skills", list) or ()):
        entry = Fields(item if type(item) is dict else {"id": item})
        skill_id = entry.id("id") or entry.text("name")
        if not skill_id or skill_id in skills:
            warnings.append(f"skills[{position}] is left out: it has no id of its own.")
            continue
        missing = [name for name in ("id", "name", "description", "tags") if entry.get(name) is None]
        if missing:
            warnings.append(f"The skill {skill_id[:80]!r} lacks {', '.join(missing)}.")
        skill = Skill(
            id=skill_id,
            name=entry.text("name") or skill_id,
            description=entry.text("description"),
            tags=entry.texts("tags"),
            examples=entry.texts("examples"),
        )
        extensions.describe(skill, entry)
        skills[skill_id] = skill
    return list(skills.values())


def _check_is_card(card: Fields) -> None:
    if card.get("skills") or any(card.get(name) is not None for name in _A2A_ONLY_FIELDS):
        return
    capabilities = card.section("capabilities")
    if any(capabilities.get(name) is not None for name in _CAPABILITIES):
        return
    if card.get("skills") == [] and card.get("capabilities") in ({}, ["streaming"]):
        return
    endpoint = "" if card.text("url") else "no endpoint (supportedInterfaces or url), "
    lacks = f"{endpoint}no skills, no protocolVersion and none of A2A's capabilities"
    raise NotACard("invalid_card", f"This is not an A2A Agent Card: it has {lacks}.")


def read_card(document: Any, card_url: str) -> Card:
    """Raises CallError `invalid_card`, with a reason that the card's author can act on."""
    if type(document) is not dict:
        raise NotACard("invalid_card", "An Agent Card must be a JSON object.")
    card = Fields(with_storable_text(document))
    capabilities = card.section("capabilities")
    _check_is_card(card)
    warnings = []
    missing = [name for name in _REQUIRED_FIELDS if card.get(name) is None]
    if missing:
        warnings.append(f"The card lacks {', '.join(missing)}.")
    streaming = capabilities.flag("streaming")
    if card.typed("capabilities", list) is not None:
        warnings.append("capabilities should be an object, not a list.")
        streaming = "streaming" in card.texts("capabilities")
    interfaces = _read_interfaces(card, card_url, warnings)
    extensions = Extensions(capabilities)
    security = read_security(card, warnings)
    skills = _read_skills(card, extensions, warnings)
    return Card(
        name=card.text("name").strip() or origin(interfaces[0].url),
        interfaces=interfaces,
        description=card.text("description"),
        version=card.id("version"),
        skills=skills,
        streaming=streaming,
        security=security,
        deduplicates=extensions.deduplicates,
        takes_ceiling=extensions.takes_ceiling,
        required_extensions=extensions.required,
        warnings=list(dict.fromkeys(warnings))[:_MAX_WARNINGS],
    )
