"""Writing another agent's card under a gateway's address and security."""

import ipaddress
import re
from typing import Any
from urllib.parse import urlsplit

from plumbing.text import with_storable_text
from protocol.a2a.canonical import canonical
from protocol.a2a.card import Card
from protocol.a2a.card_writer import write_card
from protocol.a2a.extensions import HOST_EXTENSIONS
from protocol.a2a.writing import Json, with_optional
from protocol.fields import Fields

# With no bound on the scheme, each word of a text like "a.b.c" would start a search to the end of that text.
_URL = re.compile(r"""\b[a-z][a-z0-9+.-]{0,40}://[^\s"'<>)]*[^\s"'<>).,;]""", re.IGNORECASE)
_NO_MATCH = "(?!)"
_PRIVATE_SUFFIXES = (".internal", ".local", ".localhost", ".lan", ".svc", ".home.arpa")
_MODES = ("defaultInputModes", "defaultOutputModes")


def copied_fields(document: Json) -> list[Any]:
    """The fields of an agent's card from which a gateway's card is written."""
    given = Fields(document)
    return [given.get(key) for key in (*_MODES, "skills", "capabilities", "provider", "documentationUrl", "iconUrl")]


def write_gateway_card(card: Card, document: Json, inner_urls: list[str], *, public: bool) -> Json:
    """`card` is what the gateway announces, and `document` is the agent's own card as it was served.

    Only fields that are known to describe the agent are copied. No address of `inner_urls`' hosts remains.
    """
    given = Fields(with_storable_text(document))
    written = write_card(card, public=public)
    hider = AddressHider(inner_urls, card.interfaces[0].url)
    for key in _MODES:
        written[key] = given.texts(key) or written[key]
    listed = {skill.text("id") or skill.text("name"): skill for skill in reversed(given.children("skills"))}
    written["skills"] = [_with_own_modes(skill, listed.get(skill["id"])) for skill in written["skills"]]
    for key in ("name", "description", "skills"):
        written[key] = hider.hide(written[key])

    capabilities = written["capabilities"]
    ours = [extension for extension in capabilities["extensions"] if extension["uri"] in HOST_EXTENSIONS]
    capabilities["extensions"] = [*_extensions(given, hider), *ours]
    provider = given.section("provider")
    if provider.text("organization"):
        provider_url = hider.public_url(provider.text("url")) or hider.replacement
        written["provider"] = {"organization": hider.hide(provider.text("organization")), "url": provider_url}
    return with_optional(
        written,
        documentationUrl=hider.public_url(given.text("documentationUrl")),
        iconUrl=hider.public_url(given.text("iconUrl")),
    )


def _with_own_modes(written: Json, listed: Fields | None) -> Json:
    skill = {key: value for key, value in written.items() if key not in ("inputModes", "outputModes")}
    if listed is None:
        return skill
    return with_optional(skill, inputModes=listed.texts("inputModes"), outputModes=listed.texts("outputModes"))


def _extensions(given: Fields, hider: "AddressHider") -> list[Json]:
    """An extension whose URI is an inner address is left out, since under another URI it could not be switched on."""
    extensions = []
    for extension in given.section("capabilities").children("extensions"):
        uri = extension.text("uri")
        if uri and uri not in HOST_EXTENSIONS and hider.hide(uri) == uri:
            described = with_optional(
                {"uri": uri},
                description=extension.text("description"),
                required=extension.flag("required"),
                params=_if_signable(extension.mapping("params")),
            )
            extensions.append(hider.hide(described))
    return extensions


def _if_signable(params: Json) -> Json:
    """A card with a number that no double can hold could not be signed, and so not be served."""
    try:
        canonical(params)
    except ValueError:
        return {}
    return params


def _host_of(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _is_private(host: str) -> bool:
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith(_PRIVATE_SUFFIXES)


class AddressHider:
    """Replaces the agent's own addresses, and those of any private host, with the gateway's."""

    def __init__(self, inner_urls: list[str], replacement: str) -> None:
        self.replacement = replacement
        self._hosts = set(map(_host_of, inner_urls))
        # A host of one label, such as `orders`, may be an ordinary word unless its port follows.
        names = {urlsplit(url).netloc for url in inner_urls} | self._hosts
        telling = sorted((name for name in names if "." in name or ":" in name), key=len, reverse=True)
        any_name = "|".join(map(re.escape, telling)) or _NO_MATCH
        self._bare = re.compile(rf"(?<![\w.-])(?:{any_name})(?![\w-])", re.IGNORECASE)

    def _is_inner(self, url: str) -> bool:
        host = _host_of(url)
        return host in self._hosts or (url.lower().startswith(("http", "ws")) and _is_private(host))

    def public_url(self, url: str) -> str:
        return url if _URL.match(url) and not self._is_inner(url) else ""

    def hide(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.hide(key): self.hide(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.hide(item) for item in value]
        if not isinstance(value, str):
            return value
        between = [self._bare.sub(lambda _: self.replacement, text) for text in _URL.split(value)]
        urls = [self.replacement if self._is_inner(url) else url for url in _URL.findall(value)]
        return "".join(text + url for text, url in zip(between, [*urls, ""], strict=True))
