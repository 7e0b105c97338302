"""Where an operation is served, and the credential that it needs."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urljoin, urlsplit

from msgspec import Struct, field

from dragoman.bundles.openapi import names
from dragoman.bundles.openapi.document import Document, Operation, Parameter, list_at, mapping_at
from dragoman.bundles.openapi.parameters import PATH_VARIABLE, place_of
from plumbing.errors import Invalid
from plumbing.validation import quote
from protocol.http import HTTP_TOKEN
from registry.specs import origin_at
from workflows.recipes.http_spec import Http

MAX_TITLE_LENGTH = 20
KEY_HEADERS = ("authorization", "x-api-key", "api-key")


class Scheme(Struct):
    type: str
    name: str = ""
    location: str = field(default="", name="in")
    scheme: str = ""
    flows: Any = None


@dataclass
class Credential:
    name: str
    entry: dict[str, Any]
    note: str = ""

    @property
    def places(self) -> list[tuple[str, str]]:
        """The parameters that the credential fills."""
        return [place_of(key, self.entry[key]) for key in ("header", "query", "cookie") if key in self.entry]


def label_of(document: Document, base_url: str) -> str:
    """What tells this service's credentials from another's, which they must never replace.

    A title would not do: many services keep the one that their framework gave them.
    """
    address = base_url or server_of(document.data)
    if is_usable(address):
        return names.slug(urlsplit(address).netloc.lower().removeprefix("api.").removeprefix("www."))
    routes = " ".join(operation.route for operation in document.operations)
    return names.slug(f"{document.title.lower()[:MAX_TITLE_LENGTH]} {names.digest(routes)}")


def server_of(*levels: dict[str, Any]) -> str:
    """The first server of the first level that has any, with its variables' defaults. It may be relative, or empty."""
    servers: list[Any] = next(filter(None, (list_at(level, "servers") for level in levels)), [])
    addresses = [_address(server) for server in servers if isinstance(server, dict)]
    if not addresses:
        return ""
    secure = addresses[0].replace("http://", "https://", 1)
    return secure if secure in addresses else addresses[0]


def _address(server: dict[str, Any]) -> str:
    variables = mapping_at(server, "variables")

    def default(match: Any) -> str:
        value = mapping_at(variables, match[1]).get("default")
        return match[0] if value is None else names.plain_text(value)

    address = PATH_VARIABLE.sub(default, names.plain_text(server.get("url"))).rstrip("/")
    return f"https:{address}" if address.startswith("//") else address


def is_usable(address: str) -> bool:
    with suppress(Invalid):
        return bool(origin_at("base_url", address)) and not list(Http(base_url=address).problems())
    return False


class Credentials:
    """Makes the credentials of one document. `label` starts their names, and those of their variables."""

    def __init__(self, document: Document, label: str) -> None:
        self.document = document
        self.label = label
        self.schemes = mapping_at(mapping_at(document.data, "components"), "securitySchemes")
        taken: dict[str, int] = {}
        self.names = {key: names.unique(names.slug(f"{label} {key}".lower()), taken) for key in self.schemes}

    def needed_by(self, operation: Operation, parameters: list[Parameter], server: str) -> Credential | None:
        """The best of the operation's alternatives that Dragoman can meet."""
        holder = operation.fields if operation.fields.get("security") is not None else self.document.data
        alternatives = [option for option in list_at(holder, "security") if isinstance(option, dict)]
        usable = []
        errors = []
        for option in filter(None, alternatives):
            try:
                usable.append(self._for_requirement(option, server))
            except Invalid as error:
                errors.append(error)
        if usable:
            return min(usable, key=_inconvenience)
        if errors and {} not in alternatives:
            raise errors[0]
        return self._for_key_header(parameters)

    def _for_requirement(self, requirement: dict[str, Any], server: str) -> Credential:
        credentials = [self._for_scheme(key, list_at(requirement, key), server) for key in requirement]
        # Google's documents, for one, require two schemes that both mean the same bearer token.
        if len(credentials) > 1 and any(credential.entry["type"] != "bearer" for credential in credentials):
            keys = " and ".join(map(quote, requirement))
            raise Invalid(f"It needs {keys} together, and a recipe has one credential.")
        return credentials[0]

    def _for_scheme(self, key: str, scopes: list[Any], server: str) -> Credential:
        if key not in self.schemes:
            raise Invalid(f"It needs the security scheme {quote(key)}, which the document does not define.")
        scheme = self.document.read(self.schemes[key], Scheme, "securitySchemes", key)
        name = self.names[key]
        secret = _secret(name)
        match scheme.type, scheme.scheme.lower():
            case "apiKey", _ if _is_place(scheme):
                return Credential(name, {"type": "api_key", scheme.location: scheme.name} | secret)
            case "http", "bearer":
                return Credential(name, {"type": "bearer"} | secret)
            case "http", "basic":
                username = {"env": names.variable(name, "username")}
                return Credential(name, {"type": "basic", "username": username} | secret)
            case "mutualTLS", _ if not server.startswith("http:"):
                return Credential(name, {"type": "client_certificate"} | secret)
            case "oauth2", _ if mapping_at(scheme.flows, "clientCredentials"):
                return _client_credentials(name, scheme.flows["clientCredentials"], scopes, server)
            case "oauth2" | "openIdConnect", _:
                note = f"The secret of {name} is an access token that you obtain and renew yourself."
                return Credential(name, {"type": "bearer"} | secret, note)
        kind = f"{scheme.type} {scheme.scheme}".strip()
        raise Invalid(f"No type of credential fits its security scheme {quote(key)} ({names.plain_text(kind)}).")

    def _for_key_header(self, parameters: list[Parameter]) -> Credential | None:
        """Some documents list a secret as a header, which must not become an input that every record shows."""
        for parameter in parameters:
            if parameter.location == "header" and parameter.name.lower() in KEY_HEADERS:
                name = names.slug(f"{self.label} {parameter.name} header".lower())
                note = f"The secret of {name} is the whole value of the {parameter.name} header."
                return Credential(name, {"type": "api_key", "header": parameter.name} | _secret(name), note)
        return None


def _inconvenience(credential: Credential) -> tuple[bool, bool]:
    """A token that a person must renew comes last. Basic comes before it, as some services want the key as the user."""
    return bool(credential.note), credential.entry["type"] == "basic"


def _secret(name: str) -> dict[str, Any]:
    return {"secret": {"env": names.variable(name, "secret")}}


def _is_place(scheme: Scheme) -> bool:
    if scheme.location == "query":
        return bool(scheme.name) and scheme.name.isprintable()
    return scheme.location in ("header", "cookie") and bool(HTTP_TOKEN.fullmatch(scheme.name))


def _client_credentials(name: str, flow: dict[str, Any], scopes: list[Any], server: str) -> Credential:
    """Each set of scopes has its own credential, so that a later import takes no scope from an earlier recipe."""
    token_url: Any = {"env": names.variable(name, "token url")}
    with suppress(ValueError):
        given = names.plain_text(flow.get("tokenUrl"))
        resolved = urljoin(f"{server}/", given)
        if given and is_usable(resolved.partition("?")[0]):
            token_url = resolved
    entry = {"type": "oauth2", "token_url": token_url, "client_id": {"env": names.variable(name, "client id")}}
    wanted = sorted(set(filter(None, map(names.plain_text, scopes))))
    if wanted:
        entry["scopes"] = wanted
    return Credential(names.slug(" ".join([name, *wanted])), entry | _secret(name))
