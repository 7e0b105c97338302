"""The entries for agents, models and channels, as bundles, the admin and the API write them, and their checks."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from plumbing.errors import Invalid, Path, Problem
from plumbing.validation import Name, quote
from protocol.addresses import origin
from protocol.http import HTTP_TOKEN
from registry.prices import CallPrice, TokenPrice

MAX_ADDRESS_BYTES = 2000
# A mapping under any other key of an entry is an address from the environment.
_NON_ADDRESS_KEYS = ("secret", "headers", "extra_body", "price")
TRANSPORT_HEADERS = ("connection", "content-length", "host", "transfer-encoding", "upgrade")
SECRET_HEADERS = ("authorization", "proxy-authorization", "cookie", "x-api-key", "api-key")


class Env(Struct, forbid_unknown_fields=True):
    """A value from the environment. Only a command reads the variable, and passes it on as `value`."""

    env: str
    value: str | None = None


class TargetSpec(Struct, forbid_unknown_fields=True, kw_only=True):
    """The keys that every kind of target has."""

    enabled: bool = True
    fallback: Name | None = None  # of the same kind. It is called when it is certain that nothing ran here
    max_concurrent: Annotated[int, Meta(ge=1, le=100_000)] | None = None
    guardrails: list[Name] = []


class AgentSpec(TargetSpec):
    card: str | Env
    endpoint: str | Env = ""
    credential: Name | None = None
    trust: Literal["unknown", "self_hosted", "verified"] = "unknown"
    idempotent: bool | None = None  # by default, as its card says
    description: str = ""
    extensions: list[str] = []  # the URIs to switch on with each call
    headers: dict[str, str] = {}
    price: CallPrice | None = None


class McpServerSpec(TargetSpec):
    url: str | Env
    credential: Name | None = None
    trust: Literal["unknown", "self_hosted", "verified"] = "unknown"
    idempotent: bool | list[str] = False  # the tools whose calls may be sent twice, or true for all
    description: str = ""
    headers: dict[str, str] = {}
    price: CallPrice | None = None


class ModelSpec(TargetSpec):
    base_url: str | Env
    model: str | Env
    credential: Name | None = None
    extra_body: dict[str, Any] = {}
    headers: dict[str, str] = {}
    price: TokenPrice | None = None


Alert = Literal["run_failed", "approval_waiting", "agent_unhealthy", "card_held", "budget", "audit_head"]


class ChannelSpec(Struct, forbid_unknown_fields=True):
    """A channel. Its `type` decides which of `url`, `credential` and `to` it takes."""

    type: Literal["slack", "teams", "email", "webhook"]
    url: str | Env = ""
    credential: Name | None = None
    to: list[str] = []
    alerts: list[Alert] = []


def value_of(given: str | Env) -> str:
    if isinstance(given, Env):
        return (given.value or "").strip()
    return given.strip()


def recorded_address(given: str | Env) -> str:
    """An address as records and pages show it: the variable's name, or the address without its query."""
    if isinstance(given, Env):
        return f"{{env: {given.env}}}"
    return given.strip().partition("?")[0]


def recorded_secret_url(credential: str) -> str:
    return f"{{credential: {credential}}}"


def origin_at(key: str, url: str) -> str:
    """Return the URL's origin, or raise Invalid with the problem placed at `key`."""
    if len(url.encode(errors="replace")) > MAX_ADDRESS_BYTES:
        raise Invalid(Problem(f"This address passes the limit of {MAX_ADDRESS_BYTES} bytes.", (key,)))
    try:
        return origin(url)
    except ValueError as error:
        raise Invalid(Problem(f"This address cannot be used: {error}.", (key,))) from None


def unset_variable(key: str, name: str) -> Invalid:
    message = f"{name} has no value. Set it where `dragoman apply` runs: nothing else reads the environment."
    return Invalid(Problem(message, (key,)))


def with_known_addresses(data: dict[str, Any], stored: dict[str, Any] | None) -> dict[str, Any]:
    """Give each `{env: NAME}` that has no value the value that is stored for the same variable."""
    resolved = dict(data)
    for key, given in data.items():
        if key not in _NON_ADDRESS_KEYS and isinstance(given, dict) and not given.get("value"):
            before = (stored or {}).get(key)
            if not isinstance(before, dict) or before["env"] != given["env"]:
                raise unset_variable(key, given["env"])
            resolved[key] = before
    return resolved


def header_problems(names: Iterable[str], path: Path) -> Iterator[Problem]:
    for name in names:
        if not HTTP_TOKEN.fullmatch(name):
            yield Problem(f"{quote(name)} is not a header name.", (*path, name))
        elif name.lower() in TRANSPORT_HEADERS:
            yield Problem("This header is set by the connection.", (*path, name))


def check_fixed_headers(headers: Mapping[str, str]) -> None:
    """Check the `headers` of an agent or a model. Every member can read them, so they hold no secret."""
    problems = list(header_problems(headers, ("headers",)))
    for name, value in headers.items():
        if name.lower() in SECRET_HEADERS:
            problems.append(Problem("Every member could read this secret. Name a 'credential'.", ("headers", name)))
        elif not (value.isascii() and value.isprintable() and value == value.strip()):
            problems.append(Problem("A header holds printable ASCII, with no outer spaces.", ("headers", name)))
    if problems:
        raise Invalid(*problems)
