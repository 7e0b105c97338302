"""The shape of a credential, a registered agent and a model, as bundles, the admin and the API all write them."""

import re
from typing import Any, Literal

from msgspec import Struct

from accounts.problems import Invalid, Problem
from accounts.shapes import Name
from protocol.addresses import origin

LONGEST_ADDRESS = 2000
HTTP_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)  # the name of a header or a cookie


class Env(Struct, forbid_unknown_fields=True):
    """A value from the environment. Only the command reads one, and it passes what it found as `value`."""

    env: str
    value: str | None = None


class CredentialSpec(Struct, forbid_unknown_fields=True):
    type: Literal["api_key", "bearer", "basic", "oauth2", "google_id_token"]
    secret: str | Env | None = None
    header: str = ""
    query: str = ""
    cookie: str = ""
    username: str = ""
    token_url: str | Env = ""
    client_id: str = ""
    scopes: list[str] | str = []
    audience: str = ""


class AgentSpec(Struct, forbid_unknown_fields=True):
    card: str | Env
    endpoint: str | Env = ""
    credential: Name | None = None
    trust: Literal["unknown", "self_hosted", "verified"] = "unknown"
    idempotent: bool | None = None  # by default, as its card says
    description: str = ""


class ModelSpec(Struct, forbid_unknown_fields=True):
    base_url: str | Env
    model: str
    credential: Name | None = None


def value_of(given: str | Env) -> str:
    return (given if isinstance(given, str) else given.value or "").strip()


def origin_at(key: str, url: str) -> str:
    if len(url.encode(errors="replace")) > LONGEST_ADDRESS:
        raise Invalid(Problem(f"This address passes the limit of {LONGEST_ADDRESS} bytes.", (key,)))
    try:
        return origin(url)
    except ValueError as error:
        raise Invalid(Problem(f"This address cannot be used: {error}.", (key,))) from None


def unset_variable(key: str, name: str) -> Invalid:
    message = f"{name} has no value. Set it where `dragoman apply` runs: nothing else reads the environment."
    return Invalid(Problem(message, (key,)))


def with_known_addresses(data: dict[str, Any], stored: dict[str, Any] | None) -> dict[str, Any]:
    """Give each unresolved address the value that the same reference had before."""
    settled = dict(data)
    for key, given in data.items():
        if key != "secret" and isinstance(given, dict) and not given.get("value"):
            before = (stored or {}).get(key)
            if not isinstance(before, dict) or before["env"] != given["env"]:
                raise unset_variable(key, given["env"])
            settled[key] = before
    return settled
